"""`learn`, `alarms`, `accept` and `states`: a board's healthy states, and its log of alarms."""

import math
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import RecordStream, require_sensor
from bitgist._cluster import alarm_log
from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._cluster.drift import compare, departure
from bitgist._cluster.learning import too_short, widened
from bitgist._commands import baseline, slots
from bitgist._commands.baseline import Chosen, has_board
from bitgist._commands.history import History
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines, Version
from bitgist._folder.inputs import Shape, fit_input
from bitgist._folder.takes import checked_label
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace
from bitgist._importers.table import ReadOptions
from bitgist._words import duration, note, span, timestamp
from bitgist_shared import messages
from bitgist_shared.alarm_log import ENTRIES

_LOG = "log of alarms"
_FIELDS: dict[str, Any] = dict.fromkeys(("id", "state", "cause", "kind"), str)
_FIELDS |= {"start": int | float, "run": int | float, "seconds": int | float | None}
_MOST_MINUTES = 525_600


def alarms(session: Session) -> dict[str, Any]:
    """Pull the board's log, and return all of its alarms that the folder has seen."""
    has_board(session)
    pulled = pull_alarms(session.workspace, session.client)
    status, warn = session.client.status(), session.reporter.warn
    if problem := status["problems"].get("centroids"):
        warn(f"the board is not armed: its centroids are {problem}")
    elif not session.client.armed():
        warn("the board is not armed; run `bitgist cluster --deploy`")
    if status.get("unsaved"):
        warn("the board's flash is full or failing, so alarms may be lost; run `bitgist doctor`")
    if lost := alarm_log.lost(pulled):
        warn(f"alarms lost: {lost:,}; the board keeps its last {ENTRIES}, so pull them more often")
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
    known = list(Baselines(workspace).known().values())
    read = partial(alarm_log.read_log, centroids=known, running=running)
    logged = slots.parsed(_LOG, read, blob) if blob else []
    with workspace.locked():
        kept = {alarm["id"]: alarm for alarm in stored_alarms(workspace)}
        latest = max((path.name for path in workspace.sketch_paths()), default="")
        for alarm in logged:
            fields, old = alarm._asdict(), kept.get(alarm.id, {})
            age, rose = fields.pop("age"), old.get("time")
            if rose is None and age is not None:
                rose = timestamp(now - age)
            lasted = age if alarm.end is None else alarm.end - alarm.start
            more = {"time": rose, "seconds": lasted and round(lasted, 3), "board": status["id"]}
            if accepted and alarm is logged[-1] and alarm.ending != "cleared":
                more["accepted"] = True
            if alarm.end != old.get("end") or old.get("snapshot") is None:
                more["snapshot"] = None if alarm.end is None else latest  # later ones follow it
            kept[alarm.id] = old | fields | more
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
    if owner and not (replay or undo):
        raise BitgistError("--baseline takes --replay; a board's alarm is accepted by --port")
    chosen = Chosen(session, owner, by_board=has_board(session) or not (replay or undo))
    old, say = chosen.centroids, session.reporter.say
    if undo:
        new, seen = _undone(chosen.record.current), None
    else:
        seen = _seen(session, old, replay, options)
        new = _agreed(session, old, widened(old, *seen), name) if seen else old
    chosen.change(new)
    added = [state for state in new.names if state not in old.names]
    removed = [state for state in old.names if state not in new.names]
    if added and not replay:
        pull_alarms(session.workspace, session.client, accepted=True)
    if added or removed:
        say(f"{'No longer healthy' if undo else 'Now healthy too'}: {', '.join(added + removed)}.")
    elif seen:
        say("All of that counts as healthy already, so nothing has changed.")
    else:
        say("The alarm is over, so nothing has changed. Accept a state while it raises the alarm.")
    for text in too_short(chosen.baseline, len(old.names), "accept again when it has run longer"):
        session.reporter.warn(text)
    learnt = rows_of(chosen.baseline)
    return {"states": list(new.names), "added": added, "removed": removed, "baseline": learnt}


def _seen(
    session: Session, centroids: Centroids, replay: Path | None, options: ReadOptions | None
) -> tuple[Array, int] | None:
    """A recording's vectors or else the board's latest, and the windows for each of them."""
    if replay:
        input, takes = centroids.input, session.read([replay], options)
        scans = [input.scan(integers(take, input)) for take in takes]
        return np.concatenate([centroids.reduce(scan.observed.features) for scan in scans]), 1
    if not (blob := session.client.read("alarms")):
        return np.empty((0, centroids.centres.shape[1]), np.int16), 1
    return slots.parsed(_LOG, lambda data: alarm_log.recent(data, centroids), blob)


def _agreed(session: Session, old: Centroids, new: Centroids, name: str | None) -> Centroids:
    """The new centroids under this name, once the user has been told what they add, and agrees."""
    count = len(new.names) - len(old.names)
    if name and count:
        given = [name, *(f"{name} {number + 2}" for number in range(count - 1))]
        new = new.named([*old.names, *map(checked_label, given)])
    assert new.baseline and old.baseline
    for state in range(len(old.names), len(new.names)):
        lasted = span(new.baseline.windows()[state], new.baseline.space.hop_s)
        change = departure(old.baseline, new.baseline.states().means[state])[1]
        session.reporter.say(f"To be added as `{new.names[state]}`: {lasted} in which {change}.")
    if count and not session.reporter.agrees("Is that healthy?"):
        raise BitgistError("nothing was accepted")
    return new


def _undone(version: Version) -> Centroids:
    if not (last := max(version.accepts)):
        raise BitgistError("nothing has been accepted since the baseline was learnt")
    kept = [state for state, number in enumerate(version.accepts) if number != last]
    return version.centroids.only(kept)


def states(
    session: Session, names: Iterable[tuple[str, str]] = (), owner: str | None = None
) -> dict[str, Any]:
    """The time in each state, over all the snapshots. `names` pairs old names with new ones."""
    changes = {old: checked_label(new) for old, new in names}
    chosen, windows = Chosen(session, owner, bool(changes) and has_board(session)), None
    if changes:
        chosen.change(chosen.centroids.renamed(changes))
    if intervals := History(session.workspace).intervals(chosen.centroids.sketcher, chosen.record):
        sketch = Sketch.chained([*intervals.values()])
        windows = compare(chosen.baseline, sketch).shares * sketch.windows
    return {"states": rows_of(chosen.baseline, windows)}


def rows_of(baseline: Baseline, windows: Array | None = None) -> list[dict[str, Any]]:
    """A row for each state, with these windows in it, or else those that it was learnt from."""
    hop_s, windows = baseline.space.hop_s, baseline.windows() if windows is None else windows
    states = zip(baseline.names, windows.tolist(), baseline.descriptions(), strict=True)
    return [
        {"name": name, "share": count / windows.sum(), "samples": round(count)}
        | {"hours": hop_s and count * hop_s / 3600, "description": text}
        for name, count, text in states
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
    pins, played = baseline.pins(session.workspace.folder, pin=pin, danger_pin=danger_pin), None
    if takes := session.replayed(replay, options):
        played = session.replay_of(takes, fit_input(takes, Shape(features="vibration")))
    with session.playing(played) as client:
        store = Baselines(session.workspace)
        before = store.armed_on(board := baseline.attach(session, store))
        run_lesson(session, math.ceil(60 * minutes), pin or "", danger_pin or "")
        if not (learnt := client.armed()):
            raise BitgistError(
                "no state lasted for 30 windows, so the board is not armed; let the machine run "
                "steadily, and learn for longer"
            )
        record = store.adopt(board, learnt)
        if old := before and before.last_alarm:  # which a board forgets if a lesson fails
            learnt = learnt.inheriting(old.centroids).configured(**pins)
        baseline.enforce(session, store, record, Version.of(learnt), board)
    assert learnt.baseline
    for text in too_short(learnt.baseline, remedy="learn for longer"):
        session.reporter.warn(text)
    return {"states": list(learnt.names), "baseline": rows_of(learnt.baseline)}


def run_lesson(session: Session, seconds: int, pin: str, danger_pin: str) -> None:
    """Start a lesson, and return when the board has ended it."""
    client = session.client
    require_sensor(client.status())
    client.learn(seconds, pin, danger_pin)
    note(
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
