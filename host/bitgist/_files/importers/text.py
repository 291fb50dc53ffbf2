"""A file's lines, a block at a time, without what terminals and serial monitors add to them."""

import io
import math
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from charset_normalizer import from_bytes

from bitgist._errors import BitgistError
from bitgist._files.importers.reading import NoDataError, Notify

Opener = Callable[[], IO[bytes]]

BLOCK_CHARACTERS = 1 << 20
LINE_CHARACTERS = 1 << 22

# A table has too few words to score encodings by, so the first of these that fits is taken.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_TERMINAL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\x1a\ufeff]")
_CLOCK = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d[.:]\d+"
# "12:00:00.123 -> " of the Arduino IDE, "12:00:00.123 > " of PlatformIO, "[12:00:00.123] ".
_STAMP = re.compile(rf"(?:({_CLOCK}) -?>|\[({_CLOCK})\])(?: |$)", re.MULTILINE)


class Lines(NamedTuple):
    first: int  # the number of the first line
    texts: list[str]
    stamps: list[str] | None  # when a serial monitor received each


def find_encoding(opener: Opener, notify: Notify) -> str:
    with opener() as file:
        start = file.read(BLOCK_CHARACTERS)
    if len(start) == BLOCK_CHARACTERS:
        start = start[: (start.rfind(b"\n") + 1) & ~3 or None]
        start = start.rstrip(bytes(range(128, 256)))  # no half of a character
    fits = from_bytes(start, steps=1, cp_isolation=_ENCODINGS, threshold=math.inf)
    found = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default=None)
    if found is None:
        raise NoDataError(
            "is not text in a common encoding; save it as UTF-8 CSV, or give --encoding"
        )
    if found == "cp1252":
        notify("read as Windows-1252 text; if names look wrong, give --encoding")
    return found


def read_text(opener: Opener, encoding: str) -> Iterator[str]:
    """Whole lines, a block at a time."""
    with io.TextIOWrapper(opener(), encoding) as file:
        try:
            while text := file.read(BLOCK_CHARACTERS):
                yield text + file.readline(LINE_CHARACTERS)
        except UnicodeError:
            raise BitgistError(
                f"is not {encoding} text throughout; save it as UTF-8, or give --encoding"
            ) from None


def read_lines(opener: Opener, encoding: str) -> Iterator[Lines]:
    first = 1
    for text in read_text(opener, encoding):
        if len(text) - text.rfind("\n", 0, -1) >= LINE_CHARACTERS:
            raise BitgistError(
                f"has a line of over {LINE_CHARACTERS:,} characters; give each sample a line"
            )
        lines = split_lines(text, first)
        first += len(lines.texts)
        yield lines


def split_lines(text: str, first: int = 1) -> Lines:
    if any(mark in text for mark in "\x1b\x00\x1a\ufeff"):
        text = _TERMINAL.sub("", text)
    texts = text.removesuffix("\n").split("\n")
    if not ((">" in text or "]" in text) and _STAMP.search(text)):
        return Lines(first, texts, None)
    found = [_STAMP.match(line) for line in texts]
    return Lines(
        first,
        [line[stamp.end() :] if stamp else line for line, stamp in zip(texts, found, strict=True)],
        [stamp[1] or stamp[2] if stamp else "" for stamp in found],
    )
