"""`drift`: a sketch against its baseline or its past, and the trend of all the intervals."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster.baseline import Baseline, learn
from bitgist._cluster.decode import solve
from bitgist._cluster.drift import Comparison, compare, detect, interval
from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands.baseline import summary
from bitgist._commands.history import FEWEST_WINDOWS, History, Interval
from bitgist._commands.session import Session
from bitgist._commands.sketch import read_all
from bitgist._core.arrays import Array
from bitgist._core.merging import check_alike, merge
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace, read_stored

_FIRST_SNAPSHOTS = 7  # that stand in for a baseline, at most
_MOST_POINTS = 40  # each takes a decode; beyond this many, neighbours are joined
_MOST_BOARDS = 7  # that are followed one by one


def drift(
    session: Session, old: Path | None = None, new: Path | None = None, baseline: bool = True
) -> dict[str, Any]:
    """Test whether the newest windows differ from the baseline, or else from earlier intervals.

    With one sketch, or none for the folder's latest, they are those since the snapshot before.
    """
    workspace = session.workspace
    history = History(workspace, session.reporter.note)
    if not (old and new):
        if not baseline:
            raise BitgistError("without the baseline, name two sketches: `bitgist drift OLD NEW`")
        return _since_last(workspace, history, old)
    files, sketch = read_all([old], "sketch"), read_stored(new, "sketch")
    earlier = list(files.values())
    check_alike([sketch, *earlier], [str(new), *files])
    data = detect(earlier, sketch, list(history.snapshots.values()))
    record = Baselines.load(workspace).for_sketch(sketch) if baseline else None
    if record and record.judging and record.current.centroids.sketcher == sketch.hash:
        healthy, whose = record.judging, "this folder"
    elif feature_space(sketch.sketcher.input, sketch.sketcher.projection).is_machine:
        healthy, whose = learn(_earliest(earlier))[0], str(old)
    else:
        return data
    session.reporter.note(f"The baseline is {whose}'s.")
    return data | _against(healthy, interval(earlier, sketch)[1])


def _since_last(workspace: Workspace, history: History, path: Path | None) -> dict[str, Any]:
    sketch = read_stored(path, "sketch") if path else workspace.latest_sketch()
    record = Baselines.load(workspace).for_sketch(sketch)
    if not (record and record.judging):
        raise BitgistError(
            f"there is no baseline for this sketch in {workspace.where}; "
            "run `bitgist cluster --deploy` first"
        )
    if sketch.hash != (encoder := record.current.centroids.sketcher):
        raise BitgistError(
            f"the sketch was made with encoder {sketch.hash} and the baseline with "
            f"{encoder}; run `bitgist sketch`, or `bitgist cluster --deploy`"
        )
    if not sketch.windows:
        raise BitgistError("the sketch holds no windows; let the board run, and sketch again")
    if not path and sketch.taken and history.copies(sketch) > 1:
        raise BitgistError(
            "the board has counted no window since the snapshot before; check that its sensor "
            "works with `bitgist doctor`, let it run, and sketch again"
        )
    before = history.before(sketch)
    return _against(record.judging, sketch - before if before else sketch)


def _against(baseline: Baseline, new: Sketch) -> dict[str, Any]:
    found, hop_s, usual = compare(baseline, new), baseline.space.hop_s, baseline.windows()
    states = []
    for index, share in enumerate(found.shares.tolist()):
        worst = next((shift for shift in found.shifts if shift.state == index), None)
        states.append(
            {
                "name": baseline.names[index],
                "share": share,
                "baseline_share": float(usual[index] / usual.sum()),
                "hours": hop_s and share * new.windows * hop_s / 3600,
                "severity": worst and worst.severity,
                "change": worst.words if worst and worst.severity >= 1 else None,
            }
        )
    keys = "drifted", "p_value", "severity", "duty_changed", "summary"
    verdict = {key: getattr(found, key) for key in keys}
    return {"new_samples": new.windows, **verdict, "states": states}


def _earliest(old: Sequence[Sketch]) -> Sketch:
    """The sum of the first third of these, or of the first week's, to stand in for a baseline."""
    held = [sketch for sketch in old if sketch.windows]
    if all(sketch.provenance.shared(held[0].provenance) for sketch in held):
        held.sort(key=lambda sketch: sketch.windows)
    first: Sketch = merge(held[: min(_FIRST_SNAPSHOTS, -(-len(held) // 3))])[0]
    return first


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
        """The windows in each state, over all the intervals."""
        seen = [point.windows * point.comparison.shares for point in self.points]
        return np.asarray(np.sum(seen, axis=0)) if seen else self.baseline.windows()


def trend(workspace: Workspace) -> Trend | None:
    """Every interval against the baseline. Until `cluster` has run, the first snapshots are one."""
    history = History(workspace)
    held = [sketch for sketch in history.snapshots.values() if sketch.windows >= FEWEST_WINDOWS]
    record = Baselines.load(workspace).for_sketch(held[-1] if held else None)
    if record and (baseline := record.judging):
        encoder = record.current.centroids.sketcher
        descriptions = summary(baseline, record.current.facts)["descriptions"]
    elif held and not workspace.find_json("clusters"):
        record, encoder = None, held[-1].hash
        states = solve(_earliest([each for each in held if each.hash == encoder]), None)
        baseline, descriptions = states.centroids.baseline, states.descriptions
    else:
        return None
    assert baseline
    points = [
        Point(each.time, each.board, each.sketch.windows, compare(baseline, each.sketch))
        for each in _joined(history.intervals(encoder, record))
    ]
    return Trend(baseline, bool(record), descriptions, points)


def _joined(intervals: list[Interval]) -> list[Interval]:
    """Each board's neighbouring intervals, joined until they are few enough to decode."""
    size, boards = -(-len(intervals) // _MOST_POINTS), defaultdict(list)
    many = len({each.board for each in intervals}) > _MOST_BOARDS
    for each in intervals:
        board = "" if many else each.board
        boards[board].append(each._replace(board=board))
    groups = [
        own[max(0, end - size) : end]
        for own in boards.values()
        for end in range(len(own), 0, -size)
    ]
    groups.sort(key=lambda group: group[-1].path)
    return [g[-1]._replace(sketch=Sketch.chained([each.sketch for each in g])) for g in groups]
