"""board.json: which board a working folder is for, and what `flash` left room for on it."""

import json
from pathlib import Path
from typing import NamedTuple

from bitgist._board import catalog, heap
from bitgist._errors import BitgistError
from bitgist._files.atomic import write_atomically

FILE_NAME = "board.json"
FORMAT_VERSION = 1
MODELS_IN_FLASH = 3  # a model, its replacement, and the encoder that recorded its takes
_SMALLEST_USEFUL = 4096  # model
_SMALLEST_BUDGET = 1024


class Installation(NamedTuple):
    board: str
    flash_bytes: int  # for models and sums
    without: list[str]  # the firmware's parts that had no room in flash
    broker: bool = False
    tls: bool = False

    @property
    def kind(self) -> catalog.Kind:
        return catalog.kind(self.board)

    def runs(self, front_end: str) -> bool:
        return front_end not in self.without and self._for_model(front_end) >= _SMALLEST_USEFUL

    @property
    def lacks(self) -> list[str]:
        """The front ends for which its flash or its heap has no room."""
        return [name for name in heap.FRONT_ENDS if not self.runs(name)]

    def budget(self, front_end: str) -> int:
        """The default model's size. It leaves room for its replacement, and a sketch if it can."""
        room = self._for_model(front_end if self.runs(front_end) else "summary")
        in_flash = self.flash_bytes // 2 - self.kind.limits.block_bytes
        return max(_SMALLEST_BUDGET, min(self.kind.budget, room, in_flash) // 1024 * 1024)

    def holds_a_sketch_beside(self, model_bytes: int, front_end: str, sketch_bytes: int) -> bool:
        in_flash = 2 * sketch_bytes + MODELS_IN_FLASH * model_bytes
        in_ram = model_bytes + heap.SKETCH_BYTES
        return in_ram <= self._room(front_end) and in_flash <= self.flash_bytes

    def misfits(self, model_bytes: int, front_end: str) -> list[str]:
        """Why `deploy` would be refused, if it would."""
        title = self.kind.title
        if not self.runs(front_end):
            other = ", or steady labels with --features summary" * self.runs("summary")
            return [
                f"the {title} has no room for the {front_end} front end, so expect deploy to "
                f"refuse this model; use a larger board{other}"
            ]
        if model_bytes > (room := min(self._room(front_end), self.flash_bytes)):
            return [
                f"the model takes {model_bytes:,} bytes and the {title} has room for about "
                f"{room:,}; train with --budget {self.budget(front_end) // 1024}k"
            ]
        return []

    def _for_model(self, front_end: str) -> int:
        sketched = "summary" if front_end == "motion" else front_end  # from before it is trained
        has_sketch = self._room(sketched) - heap.SKETCH_BYTES >= _SMALLEST_USEFUL
        return self._room(front_end) - has_sketch * heap.SKETCH_BYTES

    def _room(self, front_end: str) -> int:
        return heap.room(self.kind, front_end, self.broker, self.tls)

    def save(self, folder: Path) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **self._asdict()}, indent=2)
        write_atomically(folder / FILE_NAME, text.encode() + b"\n")


def target(folder: Path, board: str | None) -> Installation:
    """The board that is named; or else the folder's, or else a Pico."""
    known = load(folder)
    if known and board in (None, known.board):
        return known
    kind = catalog.kind(board or "pico")
    return Installation(kind.name, kind.limits.flash_bytes, [])


def load(folder: Path) -> Installation | None:
    path = folder / FILE_NAME
    if not path.exists():
        return None
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        found = None
    match found:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise BitgistError(
                f"{path} has format version {version} and this bitgist reads {FORMAT_VERSION}; "
                "upgrade bitgist"
            )
        case {"board": str(board), "flash_bytes": int(room), "without": list(without)}:
            if board in catalog.kinds():
                network = bool(found.get("broker")), bool(found.get("tls"))
                return Installation(board, room, list(map(str, without)), *network)
    raise BitgistError(f"{path} is damaged; remove it, or run `bitgist flash` to write it again")
