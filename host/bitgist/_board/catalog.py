"""The supported boards, what fits in their heaps, and which one a folder is for.

The heaps are from benchmarks/heaps.py, and tests/system/test_heaps.py holds them on QEMU.
"""

import re
import runpy
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bitgist._core.front_ends import named
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Workspace
from bitgist._paths import BOARDS
from bitgist_shared.limits import TLS_PIECES

SKETCH_BYTES = 23_000  # the usual sketcher, with its sums and its own buffers

# The heap of a running board, on the thumb tier and on viper; what loading takes more, before the
# network has its share; and the heap that each byte of a model takes, with its buffers.
_NEEDS = {
    "summary": (80_000, 90_000, 0, 1.0),
    "motion": (84_000, 102_000, 8000, 1.3),
    "gesture": (89_000, 104_000, 8000, 1.6),
    "sound": (126_000, 145_000, 14_000, 2.0),  # with a microphone
    "vibration": (130_000, 155_000, 0, 1.0),  # enough to learn, which is done in place
}
FRONT_ENDS = tuple(_NEEDS)
_THUMB_CODE_BYTES = 5000
_BROKER_BYTES = 25_000
_I2S_BYTES = 18_000  # that `machine.I2S` takes more than the Pico family's ring of one channel
_ENCODER_BYTES = 8192  # of the one that `record` leaves in flash
_ROOMY_FLASH = 256 * 1024  # a smaller one holds no front end but the summary

_DEFAULTS = {"rate_hz": 100, "checkpoint_minutes": 10}
MODELS_IN_FLASH = 3  # a model, its replacement, and the encoder that recorded its takes
_SMALLEST_USEFUL = 4096  # model
_SMALLEST_BESIDE_A_SKETCH = 16_384  # of sound, where a smaller model costs accuracy
_SMALLEST_BUDGET = 1024


class Image(NamedTuple):
    """How MicroPython gets onto a board."""

    image: str  # the URL of an official release
    method: Literal["uf2", "esptool", "dfu"]
    drive: str = ""  # uf2: the bootloader's Board-ID
    family: int = 0  # uf2: the family id in the image's blocks
    offset: int = 0  # esptool: where the image goes
    # esptool: how to leave the bootloader. A reset over the chip's own USB does not sample BOOT
    # again, so a chip that was started with it held would come back to its bootloader.
    after: str = "hard-reset"


class Limits(NamedTuple):
    """What MicroPython leaves of a board, and how its serial port behaves."""

    heap_bytes: int
    flash_bytes: int
    block_bytes: int  # a file takes a whole number of them
    input_bytes: int  # that wait to be read
    flow_control: bool = False  # True: the sender waits for room. False: the excess may be lost
    baud: int = 0  # if replies go through a UART
    tick_ms: int = 0  # if sleeps end only on such a tick
    code_apart: bool = False  # True: machine code has a RAM of its own, and takes no heap
    radio_bytes: int = 0  # that Wi-Fi takes from the heap once it is on


class Kind(NamedTuple):
    name: str
    title: str
    chip: str
    machine: str  # a regular expression for MicroPython's name for the board
    usb: list[str]  # "vendor:product", in hex
    architecture: str  # of the official image, as mpy-cross spells it
    clock_hz: int
    tier: str  # the fastest that it can run
    budget: int  # bytes of model
    micropython: Image
    limits: Limits
    led: int | str | None  # its pin
    defaults: dict[str, Any]  # of the settings
    radio_pins: Sequence[int] = ()  # GPIOs that are wired to its Wi-Fi chip


@cache
def kinds() -> dict[str, Kind]:
    found = {}
    for path in sorted(BOARDS.glob("*/board.toml")):
        name, facts = path.parent.name, tomllib.loads(path.read_text(encoding="utf-8"))
        wiring = runpy.run_path(str(BOARDS / facts.pop("wired_as", name) / "defaults.py"))
        facts |= {"led": wiring["LED"], "defaults": _DEFAULTS | wiring["DEFAULTS"]}
        facts |= {"micropython": Image(**facts["micropython"]), "limits": Limits(**facts["limits"])}
        found[name] = Kind(name, **facts)
    return found


def kind_named(name: str) -> Kind:
    if name not in kinds():
        raise BitgistError(f"there is no board {name!r}; choose from {', '.join(kinds())}")
    return kinds()[name]


def identify(machine: str) -> Kind | None:
    """The board that MicroPython calls `machine`. The longest match wins: a Pico W is no Pico."""
    matches = [(len(m[0]), k) for k in kinds().values() if (m := re.search(k.machine, machine))]
    return max(matches, key=lambda match: match[0])[1] if matches else None


class Installation(NamedTuple):
    board: str
    flash_bytes: int  # for models and sums
    without: list[str]  # the firmware's parts that had no room in flash
    broker: bool = False
    tls: bool = False

    @property
    def kind(self) -> Kind:
        return kind_named(self.board)

    def runs(self, front_end: str) -> bool:
        part = front_end.replace("gesture", "motion")
        return part not in self.without and self._for_model(front_end) >= _SMALLEST_USEFUL

    def budget(self, front_end: str) -> int:
        """The default model's size. It leaves room for its replacement, and a sketch if it can."""
        room = self._for_model(front_end if self.runs(front_end) else "summary")
        in_flash = (self.flash_bytes - _ENCODER_BYTES) // 2 - self.kind.limits.block_bytes
        return max(_SMALLEST_BUDGET, min(self.kind.budget, room, in_flash) // 1024 * 1024)

    def holds_a_sketch_beside(self, model_bytes: int, front_end: str, sketch_bytes: int) -> bool:
        in_flash = 2 * sketch_bytes + MODELS_IN_FLASH * model_bytes
        return model_bytes <= self._room(front_end, sketch=True) and in_flash <= self.flash_bytes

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
        sketched = named(front_end).sketched_as or front_end  # from before it is trained
        if sketched == "summary" and self._room("motion") >= _SMALLEST_USEFUL:
            sketched = "motion"  # which a sketch must not shut out
        least = _SMALLEST_BESIDE_A_SKETCH if named(front_end).hears else _SMALLEST_USEFUL
        return self._room(front_end, sketch=self._room(sketched, sketch=True) >= least)

    def _room(self, front_end: str, sketch: bool = False) -> int:
        free, growth = self.heap(front_end)
        return int((free - sketch * SKETCH_BYTES) / growth)

    def heap(self, front_end: str) -> tuple[int, float]:
        """The heap that the firmware leaves, perhaps below zero, and what a byte of model takes."""
        thumb, viper, loading, growth = _NEEDS.get(front_end, _NEEDS["summary"])
        kind, network = self.kind, _BROKER_BYTES + self.tls * sum(TLS_PIECES)
        firmware = thumb if kind.tier == "thumb" else viper
        if kind.limits.code_apart:
            firmware = thumb - _THUMB_CODE_BYTES
        firmware += max(loading, self.broker * network) + self.broker * kind.limits.radio_bytes
        if named(front_end).hears and not kind.chip.startswith("RP2"):
            firmware += _I2S_BYTES
        return kind.limits.heap_bytes - firmware, growth

    def save(self, folder: Path) -> None:
        Workspace(folder).save_json("board", self._asdict())


def target(folder: Path, board: str | None) -> Installation:
    """The board that is named; or else the folder's, or else a Pico."""
    known = load_installation(folder)
    if known and board in (None, known.board):
        return known
    kind = kind_named(board or "pico")
    without = [] if kind.limits.flash_bytes >= _ROOMY_FLASH else list(FRONT_ENDS[1:])
    return Installation(kind.name, kind.limits.flash_bytes, without)


def load_installation(folder: Path) -> Installation | None:
    def parse(found: dict[str, Any]) -> Installation:
        board, without = kinds()[found["board"]].name, [str(part) for part in found["without"]]
        network = bool(found.get("broker")), bool(found.get("tls"))
        return Installation(board, int(found["flash_bytes"]), without, *network)

    return Workspace(folder).parse_json("board", parse, "remove it, or run `bitgist flash` again")
