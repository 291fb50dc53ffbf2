"""One message as one line of text: `#`, base64 of (header, payload, CRC-32), newline.

Text keeps Ctrl-C free for the REPL, and whatever lies outside a frame is skipped.
"""

import struct
from binascii import a2b_base64, b2a_base64, crc32

PROTOCOL = 1
REQUEST_BYTES = 172  # of payload: 242 on the wire, within the 260 that an ESP32 buffers
REQUEST_LINE = 240
REPLY_LINE = 4096

_HEADER = "<BBH"  # direction and protocol, command or status, sequence number
_REPLY = 0x80  # a REPL echoes requests, so a frame says which way it goes


class Frame:
    def __init__(self, body: bytes) -> None:
        first, self.code, self.sequence = struct.unpack_from(_HEADER, body)
        self.is_reply = bool(first & _REPLY)
        self.protocol = first & ~_REPLY
        self.payload = body[4:-4]


def encode(is_reply: bool, code: int, sequence: int, payload: bytes = b"") -> bytes:
    body = struct.pack(_HEADER, PROTOCOL | (_REPLY if is_reply else 0), code, sequence) + payload
    return b"#" + b2a_base64(body + struct.pack("<I", crc32(body)))


def decode(line: bytes) -> "Frame | None":
    """The frame between `#` and the newline, or None if it is damaged."""
    try:
        body = a2b_base64(line)
    except ValueError:
        return None
    if len(body) < 8 or struct.unpack("<I", body[-4:])[0] != crc32(body[:-4]):
        return None
    return Frame(body)


class Splitter:
    """Cuts a stream into the lines that might be frames, holding at most one line."""

    def __init__(self, longest: int) -> None:
        self._longest = longest + 2  # the mark, and a terminal's carriage return
        self._pending = b""

    def feed(self, data: bytes) -> "list[bytes]":
        lines = (self._pending + data).split(b"\n")
        tail = lines.pop()
        start = tail.rfind(b"#")
        self._pending = tail[start:] if 0 <= start >= len(tail) - self._longest else b""
        return [line[line.rfind(b"#") + 1 :] for line in lines if b"#" in line]
