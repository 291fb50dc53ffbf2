"""A folder's snapshots, interval by interval, beside its baseline."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bitgist._files.workspace import Workspace
from bitgist._learn.arrays import Array
from bitgist._learn.monitoring.baseline import Baseline
from bitgist._learn.monitoring.drift import Comparison, compare
from bitgist._learn.monitoring.states import describe, solve
from bitgist._learn.sketch import Sketch
from bitgist._workflow import baselines, history

_MOST_POINTS = 40  # each takes a decode; beyond this many, neighbours are joined
_MOST_BOARDS = 7  # that are followed one by one
_FEWEST_WINDOWS = 20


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
    found = history.snapshots(workspace, lambda note: None)
    held = [sketch for sketch in found.values() if sketch.windows >= _FEWEST_WINDOWS]
    record = baselines.for_sketch(workspace, held[-1] if held else None)
    centroids = baselines.judging(record)
    if record and centroids and (baseline := centroids.baseline):
        found = baselines.own_snapshots(workspace, record, found)
        encoder, descriptions = centroids.sketcher, describe(baseline)
        if not baseline.gauge.tight:
            descriptions = baselines.summary(baseline, record.current.facts)["descriptions"]
    elif held and not workspace.find_json("clusters"):
        encoder = held[-1].hash
        states = solve(history.earliest([each for each in held if each.hash == encoder]), None)
        baseline, descriptions = states.centroids.baseline, states.descriptions
    else:
        return None
    assert baseline
    points = [
        Point(last.time, last.board, sketch.windows, compare(baseline, sketch))
        for last, sketch in _joined(history.intervals(found, encoder))
    ]
    return Trend(baseline, bool(centroids), descriptions, points)


def _joined(intervals: list[history.Interval]) -> list[tuple[history.Interval, Sketch]]:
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
