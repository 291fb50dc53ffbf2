"""`learn`, `alarms`, `accept` and `states`: a board's healthy states, and its log of alarms."""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import RecordStream, require_sensor
from bitgist._cluster import alarm_log, editing
from bitgist._cluster.baseline import Baseline, Centroids, too_short
from bitgist._cluster.decode import describe
from bitgist._cluster.drift import compare, departure
from bitgist._commands import baseline, slots
from bitgist._commands.history import History
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines, Record, Version, board_key
from bitgist._folder.inputs import Shape, fit_input
from bitgist._folder.takes import checked_label
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace
from bitgist._importers.table import ReadOptions
from bitgist._words import duration, span, timestamp
from bitgist_shared import messages
from bitgist_shared.alarm_log import ENTRIES

_LOG = "log of alarms"
_FIELDS: dict[str, Any] = dict.fromkeys(("id", "state", "cause", "kind"), str)
_FIELDS |= {"start": int | float, "run": int | float, "seconds": int | float | None}
_MOST_MINUTES = 525_600


def alarms(session: Session) -> dict[str, Any]:
    """Pull the board's log, and return all of its alarms that the folder has seen."""
    baseline.has_board(session)
    pulled = pull_alarms(session.workspace, session.client)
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
    if lost := alarm_log.lost(pulled):
        session.reporter.warn(
            f"alarms lost: {lost:,}; the board keeps its last {ENTRIES}, so pull its log more often"
        )
    return {"alarms": pulled, "lost": lost}


def pull_alarms(
    workspace: Workspace, client: Client, accepted: bool = False
) -> list[dict[str, Any]]:
    """Add the board's log to alarms.json, which outlasts it, and return this board's alarms.

    `accepted` marks the last of them, unless it had cleared.
    """
    status, blob, now = client.status(), client.read("alarms"), time.time()
    # A log is saved for reading only if the board has judged something since it started.
    running = bool(status["windows"] or (status["sensor"] or {}).get("error"))
    known = Baselines.load(workspace).known()
    logged: list[alarm_log.Alarm] = []
    if blob:
        logged = slots.parsed(_LOG, lambda data: alarm_log.read_log(data, known, running), blob)
    with workspace.locked():
        kept = {alarm["id"]: alarm for alarm in stored_alarms(workspace)}
        for alarm in logged:
            fields = alarm._asdict()
            age, rose = fields.pop("age"), kept.get(alarm.id, {}).get("time")
            if rose is None and age is not None:
                rose = timestamp(now - age)
            lasted = age if alarm.end is None else alarm.end - alarm.start
            more = {"time": rose, "seconds": lasted and round(lasted, 3), "board": status["id"]}
            if accepted and alarm is logged[-1] and alarm.ending != "cleared":
                more["accepted"] = True
            kept[alarm.id] = kept.get(alarm.id, {}) | fields | more
        if logged:
            workspace.save_json("alarms", {"alarms": list(kept.values())})
    return [alarm for alarm in kept.values() if alarm.get("board") == status["id"]]


def stored_alarms(workspace: Workspace) -> list[dict[str, Any]]:
    return workspace.parse_json("alarms", _checked, "restore it, or remove it") or []


def _checked(data: dict[str, Any]) -> list[dict[str, Any]]:
    alarms = [dict(alarm) for alarm in data.get("alarms", [])]
    if not all(isinstance(a.get(key), kind) for a in alarms for key, kind in _FIELDS.items()):
        raise TypeError
    return alarms


def accept(
    session: Session,
    *,
    name: str | None = None,
    replay: Path | None = None,
    options: ReadOptions | None = None,
    undo: bool = False,
    owner: str | None = None,
) -> dict[str, Any]:
    """Add what the board sees now to its baseline, or what a recording holds; or take that back."""
    if undo and (replay or name):
        raise BitgistError("undo takes neither a replay nor a name")
    if undo:
        return _undo_accept(session, owner)
    if owner and not replay:
        raise BitgistError("--baseline takes --replay; a board's alarm is accepted by --port")
    record, attached = baseline.chosen(session, owner, not replay or baseline.has_board(session))
    version, say = record.current, session.reporter.say
    old = version.centroids
    seen = _recorded(session, old, replay, options) if replay else _lately(session, old)
    new = editing.widened(old, *seen) if seen else old
    count = len(new.names) - len(old.names)
    if name and count:
        given = [name, *(f"{name} {number + 2}" for number in range(count - 1))]
        new = editing.named(new, [*old.names, *map(checked_label, given)])
    assert new.baseline and old.baseline
    learnt = rows_of(new.baseline)
    for state, row in list(enumerate(learnt))[len(old.names) :]:
        lasted = span(row["samples"], new.baseline.space.hop_s)
        change = departure(old.baseline, new.baseline.state(state).means[0])[1]
        say(f"To be added as `{row['name']}`: {lasted} in which {change}.")
    if count and not session.reporter.agrees("Is that healthy?"):
        raise BitgistError("nothing was accepted")
    accepts = version.accepts + [max(version.accepts) + 1] * count
    baseline.change(session, record, version.changed(new, accepts), attached)
    if count and not replay:
        pull_alarms(session.workspace, session.client, accepted=True)
    if added := new.names[len(old.names) :]:
        say(f"Now healthy too: {', '.join(added)}.")
    elif seen:
        say("All of that counts as healthy already, so nothing has changed.")
    else:
        say("The alarm is over, so nothing has changed. Accept a state while it raises the alarm.")
    for text in too_short(new.baseline, len(old.names), "accept again when it has run longer"):
        session.reporter.warn(text)
    return {"states": list(new.names), "added": list(added), "baseline": learnt}


def _undo_accept(session: Session, owner: str | None) -> dict[str, Any]:
    record, attached = baseline.chosen(session, owner, by_board=baseline.has_board(session))
    version, old = record.current, record.current.centroids
    if not (last := max(version.accepts)):
        raise BitgistError("nothing has been accepted since the baseline was learnt")
    kept = [state for state, number in enumerate(version.accepts) if number != last]
    new, accepts = editing.only(old, kept), [version.accepts[state] for state in kept]
    baseline.change(session, record, version.changed(new, accepts), attached)
    removed = [name for name in old.names if name not in new.names]
    session.reporter.say(f"No longer healthy: {', '.join(removed)}.")
    assert new.baseline
    learnt = rows_of(new.baseline)
    return {"states": list(new.names), "added": [], "removed": removed, "baseline": learnt}


def states(
    session: Session, names: Iterable[tuple[str, str]] = (), owner: str | None = None
) -> dict[str, Any]:
    """The time in each state, over all the snapshots. `names` pairs old names with new ones."""
    changes = {old: checked_label(new) for old, new in names}
    by_board = bool(session.port or (changes and baseline.has_board(session)))
    record, attached = baseline.chosen(session, owner, by_board)
    centroids = record.current.centroids
    if changes:
        centroids = editing.renamed(centroids, changes)
        baseline.change(session, record, record.current.changed(centroids), attached)
    assert centroids.baseline
    history, windows = History(session.workspace, session.reporter.note), None
    if intervals := history.intervals(centroids.sketcher, record):
        sketch = Sketch.chained([interval.sketch for interval in intervals])
        windows = compare(centroids.baseline, sketch).shares * sketch.windows
    return {"states": rows_of(centroids.baseline, windows)}


def _recorded(
    session: Session, centroids: Centroids, path: Path, options: ReadOptions | None
) -> tuple[Array, int]:
    input, takes = centroids.input, session.read([path], options)
    scans = [input.scan(integers(take, input)) for take in takes]
    return np.concatenate([centroids.reduce(scan.observed.features) for scan in scans]), 1


def _lately(session: Session, centroids: Centroids) -> tuple[Array, int] | None:
    if not (blob := session.client.read("alarms")):
        return np.empty((0, centroids.centres.shape[1]), np.int16), 1
    return slots.parsed(_LOG, lambda data: alarm_log.recent(data, centroids), blob)


def rows_of(baseline: Baseline, windows: Array | None = None) -> list[dict[str, Any]]:
    """A row for each state, with these windows in it, or else those that it was learnt from."""
    hop_s, windows = baseline.space.hop_s, baseline.windows() if windows is None else windows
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


def learn(
    session: Session,
    minutes: float,
    *,
    pin: str | None = None,
    danger_pin: str | None = None,
    replay: Path | None = None,
    options: ReadOptions | None = None,
) -> dict[str, Any]:
    """Have the board learn for this long, and wait for it. It goes on if the host does not."""
    if not 0 < minutes <= _MOST_MINUTES:
        raise BitgistError(f"--minutes is above 0, and at most {_MOST_MINUTES:,}")
    folder, played = session.workspace.folder, None
    given = {"pin": pin, "danger_pin": danger_pin}
    pins: dict[str, Any] = {k: baseline.free_pin(folder, name) for k, name in given.items() if name}
    if takes := session.replayed(replay, options):
        played = session.replay_of(takes, fit_input(takes, Shape(features="vibration")))
    with session.playing(played) as client:
        before = baseline.on_board(session)
        run_lesson(session, math.ceil(60 * minutes), pin or "", danger_pin or "")
        if not (learnt := client.armed()):
            raise BitgistError(
                "no state lasted for 30 windows, so the board is not armed; let the machine run "
                "steadily, and learn for longer"
            )
        record = Record.brought(board_key(client.status()["id"]), learnt, before)
        if old := before and before.last_alarm:  # which a board forgets if a lesson fails
            learnt = editing.configured(editing.inheriting(learnt, old.centroids), **pins)
        baseline.change(session, record, Version.of(learnt), attached=True)
    assert learnt.baseline
    for text in too_short(learnt.baseline, remedy="learn for longer"):
        session.reporter.warn(text)
    return {"states": list(learnt.names), "baseline": rows_of(learnt.baseline)}


def run_lesson(session: Session, seconds: int, pin: str, danger_pin: str) -> None:
    """Start a lesson, and return when the board has ended it."""
    client = session.client
    require_sensor(client.status())
    client.learn(seconds, pin, danger_pin)
    session.reporter.note(
        f"The board learns for {duration(seconds)}, and then arms itself. Take the "
        "machine through all its healthy states. Ctrl-C or a power cut does not stop the board."
    )
    if not (input := client.lesson()):  # a replay can be over already
        return
    windows, done = seconds * (input.rate_hz or 0) / input.hop, 0
    try:
        with (
            session.reporter.progress("Learning") as update,
            RecordStream(client, messages.TICKS, 0, input) as stream,
        ):
            for records in stream:
                update((done := done + len(records)) / windows)
                if records and "learning" not in client.status()["sums"]:
                    return
    except BitgistError:
        # A board in which nothing lasted may have nothing left to sample for.
        if "learning" in client.status()["slots"]:
            raise
    client.learn(0)  # the recording has ended
