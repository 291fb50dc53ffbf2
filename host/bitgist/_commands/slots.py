"""Putting a folder's encoders on a board, and fetching the sums that they make."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from bitgist._board import catalog
from bitgist._board.client import Client, Installable, Progress
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.design import board_bytes
from bitgist._core.encoder import Encoder, TapEncoder
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Workspace
from bitgist._words import note
from bitgist_shared import container

_Item = TypeVar("_Item")
KINDS: dict[str, Any] = {"encoder": Encoder, "centroids": Centroids, "model": Model}
KINDS |= {"sketcher": Sketcher, "tallier": Encoder}


def ensure(
    client: Client, slot: str, item: Installable, progress: Progress = lambda _: None
) -> None:
    if not client.holds(slot, item):
        client.install(slot, item, progress)


def fetch(client: Client, workspace: Workspace | None, slot: str) -> Any:
    """What the board holds in a slot. The folder's copy saves reading it when they are the same."""
    if not (held := client.status()["slots"].get(slot)):
        return None
    with suppress(FileNotFoundError, container.FormatError):
        blob = workspace.path(slot).read_bytes() if workspace else b""
        if container.header(blob)[3] == held["crc"]:
            return KINDS[slot].from_bytes(blob)
    return parsed(slot, KINDS[slot].from_bytes, client.read(slot) or b"")


def running(client: Client, workspace: Workspace | None, slot: str) -> Any:
    """What a slot holds, unless it is idle."""
    return None if slot in client.status()["problems"] else fetch(client, workspace, slot)


def parsed(slot: str, parse: Callable[[bytes], _Item], blob: bytes) -> _Item:
    try:
        return parse(blob)
    except container.FormatError as error:
        raise BitgistError(f"the board's {slot} is {error}; send it again") from None


def pull_sketch(client: Client, workspace: Workspace | None) -> Sketch | None:
    """None when the board has no sketcher."""
    if not (sketcher := fetch(client, workspace, "sketcher")):
        return None

    def parse(blob: bytes) -> Sketch:
        # An earlier sketcher's sums stay in flash until this one has a window to save.
        made_by = container.unpack(blob, "sums")[b"FROM"].hex()
        ours = made_by.startswith(sketcher.hash)
        return Sketch.from_board(sketcher, blob) if ours else Sketch.empty(sketcher)

    blob = client.read("sketch")
    return parsed("sketch", parse, blob) if blob else Sketch.empty(sketcher)


def start_sketching(
    client: Client, workspace: Workspace, sketcher: Sketcher, needed: bool = False
) -> None:
    """Install a sketcher. Sums that another one made are fetched first, since they end here.

    A board that is too small for a model and a sketch gets one only if that is `needed`.
    """
    if client.holds("sketcher", sketcher):
        return
    board = catalog.load_installation(workspace.folder)
    if board and not needed and not _has_room(board, client, workspace, sketcher):
        return note(
            f"the {board.kind.title} has no room for a sketch beside a model, so it keeps none; "
            "`bitgist sketch` starts one on a board that has no model"
        )
    old = pull_sketch(client, workspace)
    if old and old.windows and old.hash != sketcher.hash:
        path = workspace.retire(f"sketch-{old.hash}-{old.windows}", old)
        note(f"the board's sketch was made with another encoder; it is kept as {path}")
    client.install("sketcher", sketcher)


def _has_room(
    board: catalog.Installation, client: Client, workspace: Workspace, sketcher: Sketcher
) -> bool:
    """For a sketch beside the board's model, or else the one that `train` would make, if any."""
    model = fetch(client, workspace, "model")
    front = (model or sketcher).input.front_end
    size = len(model.to_bytes()) if model else 0 if front.for_machine else board.budget(front.name)
    return board.holds_a_sketch_beside(size, front.name, board_bytes(sketcher))


@contextmanager
def with_window_shape(client: Client, input: Input) -> Iterator[None]:
    """Have the board make this input's windows meanwhile, by installing an encoder of one bit."""
    client.install("encoder", TapEncoder(input, np.zeros(1, np.int16), 1, np.zeros((1, 1), int)))
    try:
        yield
    except (KeyboardInterrupt, GeneratorExit):
        client.drop("encoder")  # whatever the board ran before takes over again
        raise
    client.drop("encoder")
