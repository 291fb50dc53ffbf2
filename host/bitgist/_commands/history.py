"""History: a folder's snapshots, and the intervals between them."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from bitgist._cluster.drift import intervals
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Baselines, Record
from bitgist._folder.workspace import Workspace, read_stored
from bitgist._words import Notify, timestamp

FEWEST_WINDOWS = 20  # from which states can be learnt


class Interval(NamedTuple):
    path: Path  # of the snapshot that ends it
    time: str | None
    board: str  # empty for files
    sketch: Sketch


class History:
    def __init__(self, workspace: Workspace, notify: Notify = lambda note: None) -> None:
        self._workspace = workspace
        self.snapshots: dict[Path, Sketch] = {}  # oldest first
        for path in workspace.sketch_paths():
            try:
                self.snapshots[path] = read_stored(path, "sketch")
            except BitgistError as error:
                notify(f"Left out of the history: {error}")

    def copies(self, sketch: Sketch) -> int:
        """How many snapshots have the sums of this sketch."""
        return sum(each.name == sketch.name for each in self.snapshots.values())

    def before(self, sketch: Sketch) -> Sketch | None:
        """The fullest snapshot that this sketch continues."""
        earlier = filter(sketch.continues, self.snapshots.values())
        return max(earlier, key=lambda each: each.windows, default=None)

    def intervals(self, encoder: str, record: Record | None = None) -> list[Interval]:
        """What each snapshot adds, oldest first, without boards that belong to another record."""
        others = Baselines.load(self._workspace).boards - {*record.boards} if record else set()
        ends = [
            Interval(path, time_of(path, sketch), board_of(sketch), sketch)
            for path, sketch in self.snapshots.items()
            if sketch.hash == encoder and board_of(sketch) not in others
        ]
        added = intervals([each.sketch for each in ends])
        return [ends[at]._replace(sketch=added[at]) for at in sorted(added)]


def board_of(sketch: Sketch) -> str:
    """The key of the board that a snapshot was pulled from, or nothing."""
    return sketch.taken.board.hex() if sketch.taken else ""


def time_of(path: Path, sketch: Sketch) -> str | None:
    """When a snapshot was pulled from its board, or else when it was put in sketches/."""
    if sketch.taken:
        return timestamp(sketch.taken.time)
    try:
        return timestamp(datetime.strptime(path.stem.split("-")[-1], "%Y%m%dT%H%M%S%z").timestamp())
    except ValueError:
        return None
