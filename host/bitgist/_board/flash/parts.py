"""Which of the firmware's modules one board gets: those that it can use, and has room for."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bitgist._board.catalog import MODELS_IN_FLASH, Kind
from bitgist._board.flash import build
from bitgist._board.flash.files import Space
from bitgist._errors import BitgistError

# What a board can do without, in the order in which a small one gives it up. A pattern matches the
# paths of a part's modules. No module may import an earlier part, or the firmware's core any part.
OPTIONAL = {
    "viper": r"/viper",
    "vibration": r"/(vibration|state_list|learning|lesson)\b",
    "sound": r"/(sound|spectrum)\b",
    "motion": r"/(motion|gesture|trigger|motifs|ladders|rows|sliding|event|peak)\b",
}
_FLEET = r"/(fleet|bitgist_network)\b"
_PACED = "lib/bitgist_device/paced."
_DRIVERS = "lib/bitgist_device/sensors/"
_ALWAYS = ("__init__", "function")  # a user's main.py may import these
_SMALL_FILES = 4  # settings, the receipt, the self-tests and main.py


class Selection(NamedTuple):
    files: dict[str, bytes]
    without: list[str]  # the parts for which there was no room
    free_bytes: int  # of flash, for models and sums


def select(
    kind: Kind,
    target: build.Target,
    space: Space,
    driver: str,
    fleet: bool = False,
    may_pack: bool = True,
) -> Selection:
    """If flash is short the firmware is packed, and then parts are left out while it still is."""
    drivers = _with_imports(build.sources(kind), (*_ALWAYS, driver))
    usable = {
        name: data
        for name, data in build.build(kind, target, lean=True).items()
        if (Path(name).stem in drivers or not name.startswith(_DRIVERS))
        and (fleet or not re.search(_FLEET, name))
        and (kind.limits.baud or not name.startswith(_PACED))
    }
    wanted = max(space.stored, MODELS_IN_FLASH * (kind.budget + space.block))
    is_packed = may_pack and _left(space, usable) < wanted
    optional = [part for part in OPTIONAL if part != kind.tier]
    for count in range(len(optional) + 1):
        without = optional[:count]
        files = {name: data for name, data in usable.items() if not is_left_out(name, without)}
        files = build.packed(files, target) if is_packed else files
        if (free := _left(space, files)) >= wanted:
            break
    if free < space.stored:
        raise BitgistError(
            f"the board's flash is {space.stored - free:,} bytes too full for the firmware, so "
            "nothing was changed; remove some of your files from it, or give a Pyboard an SD card"
        )
    return Selection(files, without, free)


def is_left_out(path: str, without: Iterable[str]) -> bool:
    return any(re.search(OPTIONAL[part], path) for part in without if part in OPTIONAL)


def _left(space: Space, files: dict[str, bytes]) -> int:
    folders = {folder for name in files for folder in Path(name).parents}
    blocks = sum(-(-len(data) // space.block) for data in files.values())
    return space.room - space.block * (blocks + len(folders) + _SMALL_FILES)


def _with_imports(sources: dict[str, bytes], drivers: Iterable[str]) -> set[str]:
    """These modules of `sensors`, and those that they import from it."""
    found, waiting = set(), set(drivers)
    while waiting:
        name = waiting.pop()
        if name not in found and (source := sources.get(f"{_DRIVERS}{name}.py")):
            found.add(name)
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ImportFrom) and ".sensors" in (module := node.module or ""):
                    waiting |= {module.rpartition(".")[2], *(each.name for each in node.names)}
    return found
