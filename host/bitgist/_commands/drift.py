"""`drift`: a sketch against its baseline or its past, and the trend of all the intervals."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster.baseline import Baseline
from bitgist._cluster.decode import solve
from bitgist._cluster.drift import Comparison, compare, detect, interval
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.learning import learn
from bitgist._commands.baseline import summary
from bitgist._commands.history import FEWEST_WINDOWS, History, board_of, time_of
from bitgist._commands.session import Session
from bitgist._commands.sketch import read_all
from bitgist._core.arrays import Array
from bitgist._core.merging import check_alike, merge
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace, read_stored
from bitgist._words import note

_FIRST_SNAPSHOTS = 7  # that stand in for a baseline, at most
_MOST_POINTS = 40  # each takes a decode; beyond this many, neighbours are joined
_MOST_BOARDS = 7  # that are followed one by one


def drift(
    session: Session, old: Path | None = None, new: Path | None = None, baseline: bool = True
) -> dict[str, Any]:
    """Test whether the newest windows differ from the baseline, or else from earlier intervals.

    With one sketch, or none for the folder's latest, they are those since the snapshot before.
    """
    workspace, history = session.workspace, History(session.workspace)
    if not (baseline or new):
        raise BitgistError("without the baseline, name two sketches: `bitgist drift OLD NEW`")
    sketch = read_stored(path, "sketch") if (path := new or old) else workspace.latest_sketch()
    record = Baselines(workspace).for_sketch(sketch) if baseline else None
    ours = record.judging if record and record.current.centroids.sketcher == sketch.hash else None
    if old and new:
        files = read_all([old], "sketch")
        earlier = list(files.values())
        check_alike([sketch, *earlier], [str(new), *files])
        data = detect(earlier, sketch, list(history.snapshots.values()))
        if not (ours or feature_space(sketch.sketcher.input).is_machine):
            return data
        note(f"The baseline is {'this folder' if ours else old}'s.")
        return data | _against(ours or learn(_earliest(earlier))[0], interval(earlier, sketch)[1])
    if not ours:
        raise BitgistError(
            f"there is no baseline in {workspace.where} for this sketch, which was made with "
            f"encoder {sketch.hash}; run `bitgist sketch`, or `bitgist cluster --deploy`"
        )
    if not sketch.windows:
        raise BitgistError("the sketch holds no windows; let the board run, and sketch again")
    if not old and sketch.taken and history.copies(sketch) > 1:
        raise BitgistError(
            "the board has counted no window since the snapshot before; check that its sensor "
            "works with `bitgist doctor`, let it run, and sketch again"
        )
    before = history.before(sketch)
    return _against(ours, sketch - before if before else sketch)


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
    record = Baselines(workspace).for_sketch(held[-1] if held else None)
    if record and (baseline := record.judging):
        encoder = record.current.centroids.sketcher
        descriptions = summary(record.current)["descriptions"]
    elif held and not workspace.find_json("clusters"):
        record, encoder = None, held[-1].hash
        states = solve(_earliest([each for each in held if each.hash == encoder]), None)
        baseline, descriptions = states.centroids.baseline, states.descriptions
    else:
        return None
    assert baseline
    points = _points(history, history.intervals(encoder, record), baseline)
    return Trend(baseline, bool(record), descriptions, list(points))


def _points(history: History, added: dict[Path, Sketch], baseline: Baseline) -> Iterator[Point]:
    """Each board's neighbouring intervals are joined, until they are few enough to decode."""
    boards = {path: board_of(history.snapshots[path]) for path in added}
    if len(set(boards.values())) > _MOST_BOARDS:
        boards = dict.fromkeys(boards, "")
    size, groups = -(-len(added) // _MOST_POINTS), []
    for board in set(boards.values()):
        own = [path for path in added if boards[path] == board]
        groups += [own[max(0, end - size) : end] for end in range(len(own), 0, -size)]
    for group in sorted(groups, key=max):
        last, sketch = group[-1], Sketch.chained([added[path] for path in group])
        time = time_of(last, history.snapshots[last])
        yield Point(time, boards[last], sketch.windows, compare(baseline, sketch))
