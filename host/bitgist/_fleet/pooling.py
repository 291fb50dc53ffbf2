"""The sketches of a fleet to learn from. A faulty machine among them would pass for normal."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from bitgist._files.baselines import board_key
from bitgist._files.workspace import Workspace
from bitgist._fleet.history import Designs, History
from bitgist._fleet.store import FILE_NAME, open_store
from bitgist._learn import peers
from bitgist._learn.merging import check_alike
from bitgist._learn.provenance import distinct
from bitgist._learn.sketch import Sketch
from bitgist._learn.sums import Sums


class Member(NamedTuple):
    name: str
    held: int | None  # the checksum of its centroids
    in_alarm: bool
    has_alarmed: bool


def members(workspace: Workspace) -> dict[str, Member]:
    """The boards that have been collected, by their keys."""
    if not (path := workspace.folder / FILE_NAME).exists():
        return {}
    with open_store(path) as store:
        return {
            board_key(board.id): Member(
                board.name,
                board.status.get("slots", {}).get("centroids"),
                bool(board.state.get("alarm")),
                bool(store.alarms(board.id)),
            )
            for board in store.boards()
        }


def odd_ones(sketches: Sequence[Sketch], names: Sequence[str]) -> set[int]:
    """Which of these to leave out: the odd machines' sketches, their earlier snapshots included."""
    if len(sketches) < peers.FEWEST:
        return set()
    check_alike(sketches, names)
    latest = [sketches[index] for index in distinct([s.provenance for s in sketches], names)[0]]
    found = peers.oddness(len(latest), lambda index: latest[index].sums)
    odd = [each.provenance for each, size in zip(latest, found, strict=True) if (size or 0) >= 1]
    return {at for at, it in enumerate(sketches) if any(o.shared(it.provenance) for o in odd)}


def collected(
    workspace: Workspace, wanted: Collection[str], keep_odd: bool
) -> Iterator[tuple[str, Sketch | None]]:
    """The key and sketch of each wanted board that uses the folder's sketcher; None if odd."""
    path, sketcher = workspace.folder / FILE_NAME, workspace.find("sketcher")
    if not (sketcher and path.exists()):
        return
    with open_store(path) as store:
        designs = Designs(workspace)

        def history(index: int) -> History:
            return History(store, designs, boards[index].id)

        def in_all(index: int) -> Sums | None:
            return whole.sums if (whole := history(index).whole()) else None

        def lately(index: int) -> Sums | None:
            return ends.last.sums if (ends := history(index).ends()) else None

        boards = [
            board
            for board in store.boards()
            if board_key(board.id) in wanted
            and (used := History(store, designs, board.id).sketcher)
            and used.hash == sketcher.hash
        ]
        # A fault of a few days hardly shows in a year's sums, but it fills their far list.
        odd = {
            index
            for sums_of in (() if keep_odd else (in_all, lately))
            for index, size in enumerate(peers.oddness(len(boards), sums_of))
            if (size or 0) >= 1
        }
        for index, board in enumerate(boards):
            if (whole := history(index).whole()) and whole.windows:
                yield board_key(board.id), None if index in odd else whole
