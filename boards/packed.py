"""Stands in for `bitgist_device` on a board that has the firmware as one compressed file.

The file begins with an entry for each module and folder: the CRC-32 of its path, and the offset of
its raw deflate stream or 0. An entry of zeros ends them. Nothing here allocates a large piece,
which a small heap soon lacks.
"""

import gc
import os
import sys
from binascii import crc32

import deflate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE = __file__.rpartition("/")[0] + "/bitgist.pack"
_MOUNT = "/bitgist-pack"
_WINDOW_BITS = 10
_ENOENT = 2
_A_FILE, _A_FOLDER = (0x8000,) + (0,) * 9, (0x4000,) + (0,) * 9


class _Pack:
    """As much of a file system as `import` needs."""

    def __init__(self) -> None:
        self._starved = False

    def mount(self, *_: object) -> None:
        pass

    def stat(self, path: str) -> "tuple[int, ...]":
        try:
            if not self._starved:
                with open(_FILE, "rb") as file:
                    return _A_FILE if _offset(file, path) else _A_FOLDER
        except MemoryError:  # `import` would take it for a missing module, so `open` raises it
            self._starved = True
        return _A_FILE

    def open(self, path: str, _: str) -> "Any":
        if self._starved:
            self._starved = False
            raise MemoryError
        gc.collect()  # or the module would land beyond the garbage, and split the free heap
        file = open(_FILE, "rb")
        file.seek(_offset(file, path))
        return deflate.DeflateIO(file, deflate.RAW, _WINDOW_BITS, True)


def _offset(file: "Any", path: str) -> int:
    wanted, entry = crc32(path.encode()).to_bytes(4, "little"), bytearray(8)
    while file.readinto(entry) and any(entry):
        if entry.startswith(wanted):
            return int.from_bytes(entry[4:], "little")
    raise OSError(_ENOENT)


gc.threshold(2048)  # more often than other boards, since this one has least heap to spare
os.mount(_Pack(), _MOUNT)
sys.path.append(_MOUNT)
__path__ = _MOUNT + "/bitgist_device"

_package = __import__("bitgist_device.__init__", None, None, ("_",))
VERSION, __getattr__ = _package.VERSION, _package.__getattr__
