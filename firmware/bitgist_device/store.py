"""Containers in flash that survive a power cut at any write, if the file system does.

A slot alternates between two files, because renaming is not atomic on FAT. A file counts once it
ends in a seal: a counter that rises across all slots, and a check that ties it to the container.

A Pyboard's own flash is the exception. To change one block it erases a sector of 16 KB or more,
with the FAT or other files in it, and no order of writes helps.
"""

import os
import struct
from binascii import crc32

from bitgist_device.hints import BinaryIO
from bitgist_shared import container

FOLDER = "bitgist"
MARK = FOLDER + "/restart.json"
_SEAL = "<II"
SEAL_BYTES = 8
_PIECE = 512


class File:
    _reserved: "bytearray | None" = None

    def __init__(self, path: str, length: int, crc: int, counter: int = 0) -> None:
        self.path, self.length, self.crc, self.counter = path, length, crc, counter

    def reserve(self) -> None:
        """Take the RAM for the next `load` now, before other things split the free heap."""
        self._reserved = bytearray(self.length)

    def load(self) -> bytearray:
        blob, self._reserved = self._reserved or bytearray(self.length), None
        with open(self.path, "rb") as file:
            file.readinto(blob)
        return blob

    def read(self, offset: int, size: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(min(offset, self.length))
            data: bytes = file.read(max(0, min(size, self.length - offset)))
        return data

    def seal(self) -> bytes:
        return struct.pack(_SEAL, self.counter, crc32(struct.pack(_SEAL, self.counter, self.crc)))


class Store:
    def __init__(self, slots: "tuple[str, ...]") -> None:
        try:
            os.mkdir(FOLDER)
        except OSError:
            pass
        self.files: dict[str, File] = {}
        self.unsaved: set[str] = set()  # slots that the flash has no room for, or fails to take
        self.receiving = ""  # the slot whose spare file holds an upload
        for slot in slots:
            for path in _paths(slot):
                file = _sealed(path)
                if file and (slot not in self.files or file.counter > self.files[slot].counter):
                    self.files[slot] = file

    def spare(self, slot: str) -> str:
        first, second = _paths(slot)
        return second if slot in self.files and self.files[slot].path == first else first

    def room(self, wanted: int) -> int:
        """The free bytes, once older files have made way if fewer than `wanted` were."""
        if _free_bytes() < wanted:
            self._remove_older()
        return _free_bytes()

    def save(self, slot: str, blob: bytearray) -> None:
        container.seal(blob)
        self.unsaved.add(slot)
        try:
            self._write(slot, blob)
        except OSError:  # asking beforehand would take littlefs a walk through every file
            self._remove_older()
            self._write(slot, blob)
        self.unsaved.discard(slot)

    def _remove_older(self) -> None:
        for slot in self.files:
            if slot != self.receiving:
                remove(self.spare(slot))

    def _write(self, slot: str, blob: bytearray) -> None:
        file = File(self.spare(slot), len(blob), container.header(blob)[3])
        view = memoryview(blob)
        with open(file.path, "wb") as out:
            for at in range(0, len(blob), _PIECE):
                out.write(view[at : at + _PIECE])
            self._seal(file, out)
        self.files[slot] = file

    def adopt(self, slot: str, file: File) -> None:
        """Make an uploaded spare the slot's file."""
        with open(file.path, "ab") as out:
            self._seal(file, out)
        self.files[slot] = file

    def drop(self, slot: str) -> None:
        # The older file goes first, or a cut between the two would bring it back.
        remove(self.spare(slot))
        if slot in self.files:
            remove(self.files.pop(slot).path)

    def _seal(self, file: File, out: "BinaryIO") -> None:
        file.counter = 1 + max([0] + [other.counter for other in self.files.values()])
        out.write(file.seal())


def remove(path: str) -> None:
    try:
        os.remove(path)
    except OSError:
        pass


def unsealed_bytes(file: File) -> int:
    """How much of this container an interrupted upload left."""
    try:
        size = os.stat(file.path)[6]
        if size <= file.length:
            found = container.header(file.read(0, container.HEADER_BYTES))
            if found[2:] == (file.length, file.crc):
                return size
    except (OSError, ValueError):
        pass
    return 0


def _free_bytes() -> int:
    facts = os.statvfs(FOLDER)
    return facts[1] * facts[4]


def _paths(slot: str) -> "tuple[str, str]":
    return "%s/%s.a" % (FOLDER, slot), "%s/%s.b" % (FOLDER, slot)


def _sealed(path: str) -> "File | None":
    try:
        with open(path, "rb") as source:
            head = source.read(container.HEADER_BYTES)
            file = File(path, *container.header(head)[2:])
            if os.stat(path)[6] != file.length + SEAL_BYTES or file.length < len(head):
                return None
            crc = crc32(head[: container.CRC_AT])
            for at in range(len(head), file.length, _PIECE):
                crc = crc32(source.read(min(_PIECE, file.length - at)), crc)
            seal = source.read(SEAL_BYTES)
    except (OSError, ValueError):
        return None
    file.counter = struct.unpack(_SEAL, seal)[0]
    return file if crc == file.crc and seal == file.seal() else None
