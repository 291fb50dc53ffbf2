"""Which of the firmware's modules one board gets: those that it can use, and has room for."""

import re
import struct
import zlib
from collections.abc import Iterable
from itertools import accumulate
from pathlib import PurePosixPath
from typing import NamedTuple

from bitgist._board.catalog import MODELS_IN_FLASH, Kind
from bitgist._board.flash import build
from bitgist._board.flash.build import Target
from bitgist._board.flash.files import Space
from bitgist._errors import BitgistError
from bitgist._paths import BOARDS

# What a board can do without, in the order in which a small one gives it up. A pattern matches the
# paths of a part's modules. No module may import an earlier part, or the firmware's core any part.
OPTIONAL = {
    "viper": r"/viper",
    "vibration": r"/(vibration|state_list|learning|lesson)\b",
    "sound": r"/(sound|spectrum)\b",
    "motion": r"/(motion|gesture|trigger|motifs|ladders|event|peak)\b",
}
_FLEET = r"/(fleet|bitgist_network)\b"
_DRIVERS = "lib/bitgist_device/sensors/"
_SMALL_FILES = 4  # settings, the receipt, the self-tests and main.py

OLDEST_MICROPYTHON = [1, 21]  # that can unpack
_WINDOW_BITS = 10
_ENTRY = struct.Struct("<II")
_PACKAGES = ("lib/bitgist_device/", "lib/bitgist_shared/")


class Selection(NamedTuple):
    files: dict[str, bytes]
    without: list[str]  # the parts for which there was no room
    free_bytes: int  # of flash, for models and sums


def select(
    kind: Kind, target: Target, space: Space, driver: str, fleet: bool = False, pack: bool = True
) -> Selection:
    """If flash is short the firmware is packed, given `pack`; then parts go while it still is."""
    # A user's main.py may import the first two of these.
    sources, drivers = build.sources(kind), ["__init__", "function", driver]
    for name in drivers:  # which grows by the modules that they import
        source = sources.get(f"{_DRIVERS}{name}.py", b"").decode()
        drivers += set(re.findall(r"from bitgist_device\.sensors\.(\w+)", source)) - set(drivers)
    usable = {
        name: data
        for name, data in build.build(kind, target, lean=True).items()
        if (PurePosixPath(name).stem in drivers or not name.startswith(_DRIVERS))
        and (fleet or not re.search(_FLEET, name))
        and (kind.limits.baud or "/paced." not in name)
    }
    wanted = max(space.stored, MODELS_IN_FLASH * (kind.budget + space.block))
    is_packed = pack and _left(space, usable) < wanted
    optional = [part for part in OPTIONAL if part != kind.tier]
    for count in range(len(optional) + 1):
        without = optional[:count]
        files = {name: data for name, data in usable.items() if not is_left_out(name, without)}
        files = _packed(files, target) if is_packed else files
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
    folders = {folder for name in files for folder in PurePosixPath(name).parents}
    blocks = sum(-(-len(data) // space.block) for data in files.values())
    return space.room - space.block * (blocks + len(folders) + _SMALL_FILES)


def _packed(files: dict[str, bytes], target: Target) -> dict[str, bytes]:
    """The packages as one file, beside boards/packed.py, which describes and reads it."""
    modules = {
        PurePosixPath(name.removeprefix("lib")): zlib.compress(data, 9, -_WINDOW_BITS)
        for name, data in files.items()
        if name.startswith(_PACKAGES)
    }
    offsets = dict.fromkeys(sorted({path.parent for path in modules}), 0)
    first = _ENTRY.size * (len(offsets) + len(modules) + 1)
    offsets |= zip(modules, accumulate(map(len, modules.values()), initial=first), strict=False)
    index = b"".join(_ENTRY.pack(zlib.crc32(bytes(path)), at) for path, at in offsets.items())
    return {
        "lib/bitgist.pack": index + bytes(_ENTRY.size) + b"".join(modules.values()),
        **build.module("lib/bitgist_device.py", (BOARDS / "packed.py").read_bytes(), target),
        **{name: data for name, data in files.items() if not name.startswith(_PACKAGES)},
    }
