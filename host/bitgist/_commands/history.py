"""A machine's history since its baseline: its intervals, their trend, and its alarms."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bitgist._board.client import Client
from bitgist._cluster.alarm_log import Alarm, read_log
from bitgist._cluster.baseline import Baseline, learn
from bitgist._cluster.decode import describe, solve
from bitgist._cluster.drift import Comparison, compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands import baseline as baselines
from bitgist._commands import slots
from bitgist._core.arrays import Array
from bitgist._core.merging import merge
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace, read_stored
from bitgist._words import Notify

_FIRST_SNAPSHOTS = 7  # that stand in for a baseline, at most
_TIME = "%Y-%m-%dT%H:%M:%SZ"

_MOST_POINTS = 40  # each takes a decode; beyond this many, neighbours are joined
_MOST_BOARDS = 7  # that are followed one by one
_FEWEST_WINDOWS = 20


class Interval(NamedTuple):
    path: Path  # of the snapshot that ends it
    time: str | None
    board: str  # empty for files
    sketch: Sketch


def snapshots(workspace: Workspace, notify: Notify) -> dict[Path, Sketch]:
    found = {}
    for path in workspace.sketch_paths():
        try:
            found[path] = read_stored(path, "sketch")
        except BitgistError as error:
            notify(f"Left out of the history: {error}")
    return found


def time_of(path: Path, sketch: Sketch) -> str | None:
    """When it was pulled from its board, or else when it was put in sketches/."""
    if sketch.taken:
        return datetime.fromtimestamp(sketch.taken.time, UTC).strftime(_TIME)
    try:
        return datetime.strptime(path.stem.partition("-")[2], "%Y%m%dT%H%M%SZ").strftime(_TIME)
    except ValueError:
        return None


def intervals(found: dict[Path, Sketch], encoder: str) -> list[Interval]:
    """What each snapshot adds to the one before it of the same stream. Oldest first."""
    latest: dict[tuple[bytes, ...], Sketch] = {}
    added = []
    for path, sketch in found.items():
        if sketch.hash == encoder and sketch.windows:
            earlier = latest.get(key := tuple(sorted(sketch.provenance.streams)))
            latest[key] = sketch
            end = path, time_of(path, sketch), sketch.taken.board.hex() if sketch.taken else ""
            if not earlier:
                added.append(Interval(*end, sketch))
            elif sketch.follows(earlier) and sketch.sums.without(earlier.sums).possible:
                added.append(Interval(*end, sketch - earlier))
    return added


def stand_in(old: Sequence[Sketch]) -> Baseline | None:
    """With no frozen baseline, a machine's first few sketches serve as one."""
    if not feature_space(old[0].sketcher.input, old[0].sketcher.projection).is_machine:
        return None
    return learn(earliest(old))[0]


def earliest(old: Sequence[Sketch]) -> Sketch:
    """The sum of the first third of these, or of the first week's."""
    held = [sketch for sketch in old if sketch.windows]
    if all(sketch.provenance.shared(held[0].provenance) for sketch in held):
        held.sort(key=lambda sketch: sketch.windows)
    first: Sketch = merge(held[: min(_FIRST_SNAPSHOTS, -(-len(held) // 3))])[0]
    return first


def pull_alarms(workspace: Workspace, client: Client) -> list[dict[str, Any]]:
    """The board's log joins alarms.json, which keeps what the board has since forgotten."""
    status, blob, now = client.status(), client.read("alarms"), datetime.now(UTC)
    # A log is saved for reading only if the board has judged something since it started.
    running = bool(status["windows"] or (status["sensor"] or {}).get("error"))
    known = Baselines.load(workspace).known()
    logged: list[Alarm] = []
    if blob:
        logged = slots.parsed("log of alarms", lambda data: read_log(data, known, running), blob)
    with workspace.locked():
        kept = {alarm["id"]: alarm for alarm in stored_alarms(workspace)}
        for alarm in logged:
            fields = alarm._asdict()
            age, time = fields.pop("age"), kept.get(alarm.id, {}).get("time")
            if time is None and age is not None:
                time = (now - timedelta(seconds=age)).strftime(_TIME)
            lasted = age if alarm.end is None else alarm.end - alarm.start
            more = {"time": time, "seconds": lasted and round(lasted, 3), "board": status["id"]}
            kept[alarm.id] = fields | more
        if logged:
            workspace.save_json("alarms", {"alarms": list(kept.values())})
    return [alarm for alarm in kept.values() if alarm.get("board") == status["id"]]


def lost(alarms: Sequence[dict[str, Any]]) -> int:
    """How many of a board's alarms left its log unread. An id ends in the alarm's number."""
    numbers = defaultdict(set)
    for origin, _, number in (alarm["id"].partition("-") for alarm in alarms):
        numbers[origin].add(int(number) if number.isdecimal() else 1)
    return sum(max(each) - len(each) for each in numbers.values())


def stored_alarms(workspace: Workspace) -> list[dict[str, Any]]:
    alarms = (workspace.find_json("alarms") or {}).get("alarms", [])
    texts, numbers = ("id", "state", "cause", "kind"), ("start", "run")
    if not isinstance(alarms, list) or not all(
        isinstance(alarm, dict)
        and all(isinstance(alarm.get(key), str) for key in texts)
        and all(isinstance(alarm.get(key), int | float) for key in numbers)
        and isinstance(alarm.get("seconds"), int | float | None)
        for alarm in alarms
    ):
        raise BitgistError(f"alarms.json in {workspace.where} is damaged; restore it, or remove it")
    return alarms


class Point(NamedTuple):
    time: str | None  # of its end
    board: str  # empty for files, and for many boards together
    windows: int
    comparison: Comparison


class Trend(NamedTuple):
    baseline: Baseline
    frozen: bool  # if not, the first snapshots stand in for one
    descriptions: list[str]
    points: list[Point]  # oldest first

    @property
    def windows(self) -> Array:
        """In each state."""
        seen = [point.windows * point.comparison.shares for point in self.points]
        return np.asarray(np.sum(seen, axis=0)) if seen else self.baseline.windows()


def trend(workspace: Workspace) -> Trend | None:
    """None without a baseline, unless the folder has snapshots and has found no states yet."""
    found = snapshots(workspace, lambda note: None)
    held = [sketch for sketch in found.values() if sketch.windows >= _FEWEST_WINDOWS]
    record = baselines.for_sketch(workspace, held[-1] if held else None)
    centroids = baselines.judging(record)
    if record and centroids and (baseline := centroids.baseline):
        found = baselines.own_snapshots(workspace, record, found)
        encoder, descriptions = centroids.sketcher, describe(baseline)
        if not baseline.space.is_machine:
            descriptions = baselines.summary(baseline, record.current.facts)["descriptions"]
    elif held and not workspace.find_json("clusters"):
        encoder = held[-1].hash
        states = solve(earliest([each for each in held if each.hash == encoder]), None)
        baseline, descriptions = states.centroids.baseline, states.descriptions
    else:
        return None
    assert baseline
    points = [
        Point(last.time, last.board, sketch.windows, compare(baseline, sketch))
        for last, sketch in _joined(intervals(found, encoder))
    ]
    return Trend(baseline, bool(centroids), descriptions, points)


def _joined(intervals: list[Interval]) -> list[tuple[Interval, Sketch]]:
    """Each board's neighbouring intervals in groups, with the last of each and their sum."""
    size, boards = -(-len(intervals) // _MOST_POINTS), defaultdict(list)
    many = len({interval.board for interval in intervals}) > _MOST_BOARDS
    for interval in intervals:
        board = "" if many else interval.board
        boards[board].append(interval._replace(board=board))
    groups = [
        own[max(0, end - size) : end]
        for own in boards.values()
        for end in range(len(own), 0, -size)
    ]
    groups.sort(key=lambda group: group[-1].path)
    return [(g[-1], Sketch.chained([each.sketch for each in g])) for g in groups]
