"""History: the snapshots that were pulled or collected, whose they are, and their intervals."""

from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from pathlib import Path

from bitgist._cluster.drift import intervals
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet.ranking import oddness
from bitgist._fleet.store import Board, members, open_store
from bitgist._folder.baselines import Baselines, Record
from bitgist._folder.workspace import Workspace, read_stored
from bitgist._words import note, timestamp

FEWEST_WINDOWS = 20  # from which states can be learnt


class History:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.snapshots: dict[Path, Sketch] = {}  # in sketches/, oldest first
        for path in workspace.sketch_paths():
            try:
                self.snapshots[path] = read_stored(path, "sketch")
            except BitgistError as error:
                note(f"Left out of the history: {error}")

    @cached_property
    def members(self) -> dict[str, Board]:
        return members(self._workspace)

    def copies(self, sketch: Sketch) -> int:
        """How many snapshots have the sums of this sketch."""
        return sum(each.name == sketch.name for each in self.snapshots.values())

    def before(self, sketch: Sketch) -> Sketch | None:
        """The fullest snapshot that this sketch continues."""
        earlier = filter(sketch.continues, self.snapshots.values())
        return max(earlier, key=lambda each: each.windows, default=None)

    def intervals(self, encoder: str, record: Record | None) -> dict[Path, Sketch]:
        """What each snapshot adds, oldest first, without boards that belong to another record."""
        armed = Baselines(self._workspace).armed
        paths = [
            path
            for path, sketch in self.snapshots.items()
            if sketch.hash == encoder
            and (not record or armed.get(board_of(sketch)) in (None, record.owner))
        ]
        added = intervals([self.snapshots[path] for path in paths])
        return {paths[at]: added[at] for at in sorted(added)}

    def collected(self, boards: Collection[str]) -> tuple[dict[str, Sketch], set[str]]:
        """These members' sketches by the folder's encoder, and those whose last day is odd.

        A fault of a few days hardly shows in a year's sums.
        """
        with open_store(self._workspace, "optional") as store:
            ours = [key for key in boards if self.members[key].encoder == store.designs.present]
            sketches = {key: store.whole(self.members[key]) for key in ours}
            sizes = oddness(store, [self.members[key] for key in ours]).values()
        odd = {key for key, size in zip(ours, sizes, strict=True) if (size or 0) >= 1}
        return {key: each for key, each in sketches.items() if each and each.windows}, odd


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
