"""The supported boards: every folder in boards/ that has a board.toml."""

import ast
import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from bitgist._errors import BitgistError
from bitgist._paths import BOARDS


@dataclass(frozen=True)
class Image:
    """How MicroPython gets onto a board."""

    image: str  # the URL of an official release
    method: Literal["uf2", "esptool", "dfu"]
    drive: str = ""  # uf2: the bootloader's Board-ID
    family: int = 0  # uf2: the family id in the image's blocks
    offset: int = 0  # esptool: where the image goes
    # esptool: how to leave the bootloader. A reset over the chip's own USB does not sample BOOT
    # again, so a chip that was started with it held would come back to its bootloader.
    after: str = "hard-reset"


@dataclass(frozen=True)
class Limits:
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


@dataclass(frozen=True)
class Kind:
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
    radio_pins: list[int] = field(default_factory=list)  # GPIOs that are wired to its Wi-Fi chip

    @property
    def module(self) -> Path:
        return BOARDS / self.name / "board.py"

    @property
    def defaults(self) -> dict[str, Any]:
        """The module's DEFAULTS, read without running it."""
        for statement in ast.parse(self.module.read_bytes()).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id="DEFAULTS")], value=value):
                    return dict(ast.literal_eval(value))
        return {}


@cache
def kinds() -> dict[str, Kind]:
    found = {}
    for path in sorted(BOARDS.glob("*/board.toml")):
        facts = tomllib.loads(path.read_text(encoding="utf-8"))
        image, limits = Image(**facts.pop("micropython")), Limits(**facts.pop("limits"))
        found[path.parent.name] = Kind(path.parent.name, micropython=image, limits=limits, **facts)
    return found


def kind(name: str) -> Kind:
    if name not in kinds():
        raise BitgistError(f"there is no board {name!r}; choose from {', '.join(kinds())}")
    return kinds()[name]


def identify(machine: str) -> Kind | None:
    """The board that MicroPython calls `machine`. The longest match wins: a Pico W is no Pico."""
    matches = [(len(m[0]), k) for k in kinds().values() if (m := re.search(k.machine, machine))]
    return max(matches, key=lambda match: match[0])[1] if matches else None
