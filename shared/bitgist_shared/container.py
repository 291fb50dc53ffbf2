"""The envelope of every binary file, the same on disk, on the wire and in flash.

A header (magic, kind, version, section count, length, CRC-32) is followed by sections: a 4-byte
tag, a 32-bit length, and data padded to a multiple of 4, so that kernels can read it in place.
"""

import struct
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    Bytes = bytes | bytearray | memoryview

MAGIC = b"BGST"
VERSION = 2  # the newest
HEADER = "<4sBBHII"
HEADER_BYTES = 16
SECTION_BYTES = 8
CRC_AT = 12

# A kind is stored as its position here: append only.
KINDS = ("encoder", "model", "sketcher", "centroids", "sums", "sketch", "tally", "take")

# A container is version 1, which every release reads, if it has only these sections.
_FIRST_TAGS = b"INPTENCDHASHTABLLAYRNAMERULEGARDPROJFREQCALICENTFROMSUMSWITHINFOSAMPCODE"


class FormatError(ValueError):
    """Bytes that are not what they claim to be."""


class NotInstalled(FormatError):
    """It needs a part of the firmware that a small board lacks."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise FormatError(problem)


def expect(condition: object, part: str) -> None:
    if not condition:
        raise FormatError("malformed (%s)" % part)


def padded(length: int) -> int:
    return (length + 3) & ~3


def allocate(kind: str, sections: "list[tuple[bytes, int]]") -> bytearray:
    """An unsealed container whose sections have these tags and lengths, and hold zeros."""
    blob = bytearray(HEADER_BYTES + sum(SECTION_BYTES + padded(size) for _, size in sections))
    version = VERSION if any(_FIRST_TAGS.find(tag) % 4 for tag, _ in sections) else 1
    struct.pack_into(
        HEADER, blob, 0, MAGIC, KINDS.index(kind), version, len(sections), len(blob), 0
    )
    at = HEADER_BYTES
    for tag, size in sections:
        struct.pack_into("<4sI", blob, at, tag, size)
        at += SECTION_BYTES + padded(size)
    return blob


def seal(blob: bytearray) -> None:
    struct.pack_into("<I", blob, CRC_AT, _checksum(memoryview(blob)))


def pack(kind: str, sections: "dict[bytes, bytes]") -> bytes:
    blob = allocate(kind, [(tag, len(data)) for tag, data in sections.items()])
    for tag, place in split(blob).items():
        place[:] = sections[tag]
    seal(blob)
    return bytes(blob)


def header(blob: "Bytes") -> "tuple[str, int, int, int]":
    """Kind, version, length and CRC, from the first HEADER_BYTES."""
    require(bytes(blob[:4]) == MAGIC, "not a bitgist file")
    require(len(blob) >= HEADER_BYTES, "truncated in its header")
    _, kind, version, _, length, crc = struct.unpack_from(HEADER, blob)
    require(
        kind < len(KINDS) and 1 <= version <= VERSION,
        "damaged, or made by a newer bitgist (kind %d, format version %d)" % (kind, version),
    )
    return KINDS[kind], version, length, crc


def unpack(blob: "Bytes", kind: str) -> "Sections":
    """Check a whole container and return views of its sections, without copying."""
    found, _, length, crc = header(blob)
    require(len(blob) >= length, "truncated (%d of %d bytes)" % (len(blob), length))
    require(len(blob) == length, "longer than its header says")
    require(_checksum(memoryview(blob)) == crc, "damaged (its checksum is wrong)")
    require(found == kind, "of kind '%s' where '%s' is needed" % (found, kind))
    return Sections(split(blob))


def split(blob: "Bytes") -> "dict[bytes, memoryview]":
    view = memoryview(blob)
    sections = {}
    at = HEADER_BYTES
    for _ in range(struct.unpack_from(HEADER, blob)[3]):
        expect(at + SECTION_BYTES <= len(view), "a section is missing")
        tag, size = struct.unpack_from("<4sI", blob, at)
        at += SECTION_BYTES
        expect(at + size <= len(view), "a section runs past the end")
        sections[tag] = view[at : at + size]
        at += padded(size)
    return sections


class Sections:
    def __init__(self, parts: "Mapping[bytes, Bytes]") -> None:
        self._parts = parts

    def __contains__(self, tag: bytes) -> bool:
        return tag in self._parts

    def __getitem__(self, tag: bytes) -> memoryview:
        expect(tag in self._parts, "no %s section" % tag.decode())
        return memoryview(self._parts[tag])


class Reader:
    """Cuts a section into fields, each starting on a multiple of 4 bytes."""

    def __init__(self, sections: Sections, tag: bytes) -> None:
        self._view = sections[tag]
        self._at = 0
        self._problem = "its %s section has the wrong length" % tag.decode()

    def take(self, size: int) -> memoryview:
        start = self._at
        expect(start + size <= len(self._view), self._problem)
        self._at += padded(size)
        return self._view[start : start + size]

    def last(self, size: int) -> memoryview:
        """The field with which the section must end."""
        field = self.take(size)
        self.finish()
        return field

    def numbers(self, layout: str) -> "tuple[int, ...]":
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def named(self, layout: str) -> "tuple[str, int]":
        """A name, padded with zeros, and its version."""
        name, version = struct.unpack(layout, self.take(struct.calcsize(layout)))
        return text(name.rstrip(b"\0")), version

    def finish(self) -> None:
        expect(self._at >= len(self._view), self._problem)


def fields(*parts: bytes) -> bytes:
    """The section that a Reader cuts back into these parts."""
    return b"".join(part + bytes(-len(part) % 4) for part in parts)


def text(data: "Bytes") -> str:
    try:
        return bytes(data).decode()
    except UnicodeError:
        raise FormatError("malformed (a name is not UTF-8)")


def _checksum(view: memoryview) -> int:
    checksum: int = crc32(view[HEADER_BYTES:], crc32(view[:CRC_AT]))
    return checksum
