"""A text file's lines, without what a terminal or a serial monitor adds to them."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from charset_normalizer import from_bytes

from bitgist._errors import BitgistError
from bitgist._importers.sources import NoDataError, Source
from bitgist._words import note
from bitgist_shared import container

BLOCK_CHARACTERS = 1 << 20
LINE_CHARACTERS = 1 << 22
WHOLE_BYTES = 1 << 28  # of a format that is held whole, at about ten times its size

_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_TERMINAL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\x1a\ufeff]")
_CLOCK = r"(?:(?:\d{4}-)?\d\d-\d\d[ T])?\d\d?:\d\d:\d\d"
_STAMPS = (
    rf"({_CLOCK}[.:]\d+) -?>",  # the Arduino IDE, PlatformIO
    rf"\[(?:[A-Za-z]+ [A-Za-z]+ +\d+ )?({_CLOCK}(?:[.:]\d+)?)[ ,\d]*\]",  # terminals, Zephyr
    rf"({_CLOCK}[.,]\d+)(?: +\d+ +\d+ [DIV]| [- \[]*(?:INFO|DEBUG)\]?(?: -|:)?)",  # logcat, Python
    r"\[ *(\d+\.\d+)\](?= +\S)",  # seconds, as the Linux kernel gives them
    r"[EWIDV] \((\d+)\)",  # milliseconds, as ESP-IDF gives them
)
_STAMP = re.compile(f"^(?:{'|'.join(_STAMPS)})(?: |$)", re.MULTILINE)
_STAMP_UNITS = ("", "", "", " s", " ms")


class Lines(NamedTuple):
    first: int  # the number of the first line
    texts: list[str]
    stamps: list[str]  # when a serial monitor received each, if it did
    last: bool = False  # known to be the end of the file


@contextmanager
def _decoded(source: Source, encoding: str | None) -> Iterator[IO[str]]:
    with source.open() as file:
        encoding = encoding or _encoding_of(file.read(BLOCK_CHARACTERS))
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            raise BitgistError(f"is not {encoding} text throughout; give --encoding") from None


def _encoding_of(start: bytes) -> str:
    if start.startswith((container.MAGIC, b"PK\3\4")):
        raise NoDataError("is bitgist's own, or a workbook or archive under another name")
    if len(start) == BLOCK_CHARACTERS:
        start = start.rstrip(bytes(range(128, 256)))  # no half of a character
    # A table has too few words to score encodings by, so none are scored.
    match = from_bytes(start, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False).best()
    controls = len(start) - len(start.translate(None, bytes(range(1, 7))))
    wide = match is not None and match.encoding in ("utf_16", "utf_32") and match.bom
    if not wide and (50 * controls > len(start) or (match is None and b"\0" in start)):
        raise NoDataError("is binary, in no format that is read; export it as CSV")
    if match is None:
        raise NoDataError("is not text in a common encoding; give --encoding")
    if match.encoding == "cp1252":
        note("read as Windows-1252 text; if names look wrong, give --encoding")
    return match.encoding


def whole_text(source: Source, encoding: str | None) -> str:
    with _decoded(source, encoding) as file:
        text = file.read(WHOLE_BYTES + 1)
    if len(text) > WHOLE_BYTES:
        raise BitgistError(f"is over {WHOLE_BYTES >> 20} MB; export it as CSV")
    return text.lstrip("\ufeff")


def read_lines(source: Source, encoding: str | None) -> Iterator[Lines]:
    first = 1
    with _decoded(source, encoding) as file:
        while text := file.read(BLOCK_CHARACTERS):
            rest = file.readline(LINE_CHARACTERS)
            if len(rest) == LINE_CHARACTERS:
                raise BitgistError("has a line of over 4 MB; give each sample a line")
            lines = split_lines(text + rest, first)
            yield lines._replace(last=not rest.endswith("\n"))
            first += len(lines.texts)


def split_lines(text: str, first: int = 1) -> Lines:
    if any(mark in text for mark in "\x1b\x00\x1a\ufeff"):
        text = _TERMINAL.sub("", text)
    texts = text.removesuffix("\n").split("\n")
    if " " not in text or not _STAMP.search(text):
        return Lines(first, texts, [])
    stamps = [""] * len(texts)
    for at, found in enumerate(map(_STAMP.match, texts)):
        if found and found.lastindex:
            texts[at] = texts[at][found.end() :]
            stamps[at] = found[found.lastindex] + _STAMP_UNITS[found.lastindex - 1]
    return Lines(first, texts, stamps)
