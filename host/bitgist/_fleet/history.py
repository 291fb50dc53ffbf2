"""A board's stored snapshots as sketches: all that it has seen, its first day and its last."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bitgist._errors import BitgistError
from bitgist._files.baselines import Baselines
from bitgist._files.stored import read_stored
from bitgist._files.workspace import Workspace
from bitgist._fleet.store import Board, Snapshot, Store
from bitgist._learn.centroids import Centroids
from bitgist._learn.monitoring.baseline import Baseline
from bitgist._learn.sketch import Sketch
from bitgist._learn.sketcher import Sketcher
from bitgist_shared.container import FormatError, header
from bitgist_shared.sums import HASH_BYTES

_DAY_S = 86_400


class Designs:
    """The folder's sketchers and centroids, present and retired: they give sums a meaning."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.folder
        self._read: set[tuple[Path, int]] = set()
        self._sketchers: dict[str, Sketcher] = {}
        self.present = ""  # the hash of the sketcher that is not retired
        self.centroids: dict[int, Centroids] = {}  # by the checksum that a board reports
        self.refresh()

    def refresh(self) -> None:
        """Take up what other commands have written meanwhile."""
        names = "baselines.json", "baseline.bitgist", "centroids.bitgist"
        with suppress(BitgistError, OSError):  # the commands that need a file say what is wrong
            if [path for name in names for path in self._unread(name)]:
                known = Baselines.load(self._workspace).known()
                self.centroids |= {header(each.to_bytes())[3]: each for each in known}
        for path in [
            *self._unread("retired/sketcher-*.bitgist"),
            *self._unread("sketcher.bitgist"),
        ]:
            with suppress(BitgistError, OSError):
                sketcher = read_stored(path, "sketcher")
                self._sketchers[sketcher.hash] = sketcher
                if path.parent == self._folder:
                    self.present = sketcher.hash

    def sketcher(self, stream: bytes) -> Sketcher | None:
        return self._sketchers.get(stream[:HASH_BYTES].hex())

    def baseline(self, board: Board, sketcher: Sketcher) -> Baseline | None:
        """What a board is armed with, if this folder has it and can compare its sketch with it."""
        held = self.centroids.get(board.status.get("slots", {}).get("centroids"))
        return held.baseline if held and held.sketcher == sketcher.hash else None

    def _unread(self, pattern: str) -> Iterator[Path]:
        for path in sorted(self._folder.glob(pattern)):
            if (version := (path, path.stat().st_mtime_ns)) not in self._read:
                self._read.add(version)
                yield path


class Ends(NamedTuple):
    """A board younger than two days has halves in place of days."""

    first: Sketch | None  # None while there is but one snapshot
    last: Sketch


class History:
    def __init__(self, store: Store, designs: Designs, board: str) -> None:
        self._store, self._board = store, board
        self._snapshots = store.snapshots(board)
        self.counted = bool(self._snapshots)
        # Of its latest snapshot; None if this folder does not have it.
        self.sketcher = designs.sketcher(self._snapshots[-1].stream) if self.counted else None

    def whole(self) -> Sketch | None:
        """All that it has counted with its present sketcher."""
        if not self.sketcher:
            return None
        in_order = sorted(self._snapshots, key=lambda snapshot: snapshot.windows)
        fullest = {snapshot.stream: snapshot for snapshot in in_order}
        parts = [sketch for each in fullest.values() if (sketch := self._sketch(each))]
        return Sketch.merged(parts, [self._board] * len(parts))[0] if parts else None

    def ends(self) -> Ends | None:
        if not self.sketcher:
            return None
        stream = self._snapshots[-1].stream
        *earlier, newest = sorted(each for each in self._snapshots if each.stream == stream)
        if not (whole := self._sketch(newest)):
            return None
        input = self.sketcher.input
        day = _DAY_S * input.rate_hz / input.hop if input.rate_hz else newest.windows
        length = min(day, newest.windows / 2)

        def nearest(windows: float) -> Sketch | None:
            return self._sketch(min(earlier, key=lambda each: abs(each.windows - windows)))

        if earlier and (before := nearest(newest.windows - length)):
            try:
                return Ends(nearest(length), whole - before)
            except BitgistError:
                pass  # its flash was put back to an older copy
        return Ends(None, whole)

    def _sketch(self, snapshot: Snapshot) -> Sketch | None:
        assert self.sketcher
        try:
            return Sketch.from_board(self.sketcher, self._store.sums(self._board, snapshot))
        except (FormatError, BitgistError):  # of another sketcher, or stored without being checked
            return None
