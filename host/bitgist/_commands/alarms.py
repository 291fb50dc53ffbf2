"""`alarms`, `accept` and `states`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._cluster import alarm_log, editing
from bitgist._cluster.baseline import Baseline, Centroids, span, too_short
from bitgist._cluster.decode import describe
from bitgist._cluster.drift import compare, departure
from bitgist._commands import baseline, history, slots
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.takes import checked_label
from bitgist._folder.windows import integers
from bitgist._importers import ReadOptions
from bitgist_shared.alarm_log import ENTRIES


def alarms(session: Session) -> dict[str, Any]:
    baseline.aim(session)
    pulled = history.pull_alarms(session.workspace, session.client)
    status = session.client.status()
    if problem := status["problems"].get("centroids"):
        session.reporter.warn(f"the board is not armed: its centroids are {problem}")
    elif not session.client.armed():
        session.reporter.warn("the board is not armed; run `bitgist cluster --deploy`")
    if status.get("unsaved"):
        session.reporter.warn(
            "the board's flash is full or failing, so alarms and windows may have been lost; "
            "run `bitgist doctor`"
        )
    if lost := history.lost(pulled):
        session.reporter.warn(
            f"alarms lost: {lost:,}; the board keeps its last {ENTRIES}, so pull its log more often"
        )
    return {"alarms": pulled, "lost": lost}


def accept(
    session: Session,
    *,
    name: str | None = None,
    replay: Path | None = None,
    options: ReadOptions | None = None,
    owner: str | None = None,
) -> dict[str, Any]:
    """Add what the board sees now to its baseline, or what a recording holds."""
    if owner and not replay:
        raise BitgistError("--baseline takes --replay; a board's alarm is accepted by --port")
    record, attached = baseline.chosen(session, owner, by_board=not replay or baseline.aim(session))
    version, say = record.current, session.reporter.say
    old = version.centroids
    seen = _recorded(session, old, replay, options) if replay else _lately(session, old)
    new = editing.widened(old, *seen) if seen else old
    count = len(new.names) - len(old.names)
    if name and count:
        given = [name, *(f"{name} {number + 2}" for number in range(count - 1))]
        new = editing.named(new, [*old.names, *map(checked_label, given)])
    assert new.baseline and old.baseline
    learnt = rows_of(new.baseline, new.baseline.windows())
    for state, row in list(enumerate(learnt))[len(old.names) :]:
        time = span(row["samples"], new.baseline.space.hop_s)
        change = departure(old.baseline, new.baseline.state(state).means[0])[1]
        say(f"To be added as `{row['name']}`: {time} in which {change}.")
    if count and not session.reporter.agrees("Is that healthy?"):
        raise BitgistError("nothing was accepted")
    accepts = version.accepts + [max(version.accepts) + 1] * count
    baseline.change(
        session, record, replace(version, blob=new.to_bytes(), accepts=accepts), attached
    )
    if added := new.names[len(old.names) :]:
        say(f"Now healthy too: {', '.join(added)}.")
    elif seen:
        say("All of that counts as healthy already, so nothing has changed.")
    else:
        say("The alarm is over, so nothing has changed. Accept a state while it raises the alarm.")
    for text in too_short(new.baseline, len(old.names), "accept again when it has run longer"):
        session.reporter.warn(text)
    return {"states": list(new.names), "added": list(added), "baseline": learnt}


def undo_accept(session: Session, owner: str | None = None) -> dict[str, Any]:
    record, attached = baseline.chosen(session, owner, by_board=baseline.aim(session))
    version, old = record.current, record.current.centroids
    if not (last := max(version.accepts)):
        raise BitgistError("nothing has been accepted since `bitgist cluster --deploy`")
    kept = [state for state, number in enumerate(version.accepts) if number != last]
    new, accepts = editing.only(old, kept), [version.accepts[state] for state in kept]
    baseline.change(
        session, record, replace(version, blob=new.to_bytes(), accepts=accepts), attached
    )
    removed = [name for name in old.names if name not in new.names]
    session.reporter.say(f"No longer healthy: {', '.join(removed)}.")
    assert new.baseline
    learnt = rows_of(new.baseline, new.baseline.windows())
    return {"states": list(new.names), "added": [], "removed": removed, "baseline": learnt}


def states(
    session: Session, names: Mapping[str, str] | None = None, owner: str | None = None
) -> dict[str, Any]:
    """Times are over all the snapshots. `names` maps a name or a number to a new name."""
    record, attached = baseline.chosen(
        session, owner, by_board=bool(session.port or (names and baseline.aim(session)))
    )
    centroids = record.current.centroids
    if names:
        centroids = editing.renamed(centroids, {a: checked_label(b) for a, b in names.items()})
        baseline.change(
            session, record, replace(record.current, blob=centroids.to_bytes()), attached
        )
    assert centroids.baseline
    windows = centroids.baseline.windows()
    found = history.snapshots(session.workspace, session.reporter.note)
    found = baseline.own_snapshots(session.workspace, record, found)
    if intervals := history.intervals(found, centroids.sketcher):
        sketch = Sketch.chained([interval.sketch for interval in intervals])
        windows = compare(centroids.baseline, sketch).shares * sketch.windows
    return {"states": rows_of(centroids.baseline, windows)}


def _recorded(
    session: Session, centroids: Centroids, path: Path, options: ReadOptions | None
) -> tuple[Array, int]:
    input, takes = centroids.input, session.read([path], options)
    with session.notes() as notify:
        scans = [input.scan(integers(take, input, notify)) for take in takes]
    return np.concatenate([centroids.reduce(scan.observed.features) for scan in scans]), 1


def _lately(session: Session, centroids: Centroids) -> tuple[Array, int] | None:
    if not (blob := session.client.read("alarms")):
        return np.empty((0, centroids.centres.shape[1]), np.int16), 1
    return slots.parsed("log of alarms", lambda data: alarm_log.recent(data, centroids), blob)


def rows_of(baseline: Baseline, windows: Array) -> list[dict[str, Any]]:
    hop_s = baseline.space.hop_s
    return [
        {
            "name": name,
            "share": count / windows.sum(),
            "samples": round(count),
            "hours": hop_s and count * hop_s / 3600,
            "description": text,
        }
        for name, count, text in zip(
            baseline.names, windows.tolist(), describe(baseline), strict=True
        )
    ]
