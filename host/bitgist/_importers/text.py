"""Text files as tables: delimited text, and what programs print.

pandas parses the lines that the layout shows to be rows. A block of nothing but plain numbers goes
to NumPy instead, since pandas takes longer to start on a small file than NumPy to finish it.

In what a program prints, the patterns that keep coming back, one or several to a sample, give the
columns and their names.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, compress, islice
from typing import IO, NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, known_unit
from bitgist._importers.columns import DECIMAL_POINT, role_of_name
from bitgist._importers.layout import MIXED, SPACES, Layout, find_layout, split
from bitgist._importers.table import (
    Floats,
    NoDataError,
    ReadOptions,
    Rows,
    Table,
    UnreadError,
    cells_of,
    finite,
    parsing,
)
from bitgist._words import Notify, counted
from bitgist_shared import container, limits

Opener = Callable[[], IO[bytes]]
Pattern = tuple[str, ...]  # the text around the numbers of a printed line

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
    r"\[ *(\d+\.\d+)\](?= \S)",  # seconds, as the Linux kernel gives them
    r"[EWIDV] \((\d+)\)",  # milliseconds, as ESP-IDF gives them
)
_STAMP = re.compile(f"^(?:{'|'.join(_STAMPS)})(?: |$)", re.MULTILINE)
_STAMP_UNITS = ("", "", "", " s", " ms")

# Over each column, the date of its first row and its rate, as Empatica's wristbands write them.
_START_AND_RATE = re.compile(r"(1\d{9}\.0+)(, ?\1)*\n(\d{1,4}\.0+)(, ?\3)*")
_FRACTION = re.compile(r"-0|\b0\d")  # after a decimal comma
_LAYOUT_LINES = 4000
_QUOTED_LINES = 8  # that one quoted cell may run over

_VALUE = re.compile(
    r"""(
        ^(?:[\d/.-]{8,10}[ T])?\d\d?:\d\d:\d\d(?:\.\d+)?     # a time at the start
      | (?<=\blabel[:=])[^\s,;]+
      | (?<![\w.^])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?:nan|inf|ovf)\b)
    )""",
    re.VERBOSE,
)
_PRINTED = re.compile(
    r"""\b[^\W\d]\w{0,30}["')\]]?\s*[:=][\s(\[]*[-+]?\.?\d    # ax: 1
      | ^\s*[(\[]\s*[-+]?\.?\d.*[)\]],?\s*$                   # (1, 2)
      | ^(?i:acc|accel|gyr|gyro|mag)[\s,;]+[-+]?\d            # GYR,1,2
    """,
    re.VERBOSE,
)
_ADDRESS = re.compile(r"\w\w(:\w\w){5}")
_DECIMAL_COMMA = re.compile(r"(?<=[:=])( ?[-+]?\d+),(?=\d+(?![\d.]|,[-\d]))")
_PUNCTUATION = " \t,;|:=>{}\"'"


class Lines(NamedTuple):
    first: int  # the number of the first line
    texts: list[str]
    stamps: list[str] | None  # when a serial monitor received each
    last: bool = False  # known to be the end of the file


@contextmanager
def _decoded(opener: Opener, encoding: str | None, notify: Notify) -> Iterator[IO[str]]:
    with opener() as file:
        if not encoding:
            start = file.read(BLOCK_CHARACTERS)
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
            if (encoding := match.encoding) == "cp1252":
                notify("read as Windows-1252 text; if names look wrong, give --encoding")
            file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            raise BitgistError(f"is not {encoding} text throughout; give --encoding") from None


def whole_text(opener: Opener, encoding: str | None, notify: Notify) -> str:
    with _decoded(opener, encoding, notify) as file:
        text = file.read(WHOLE_BYTES + 1)
    if len(text) > WHOLE_BYTES:
        raise BitgistError(f"is over {WHOLE_BYTES >> 20} MB; export it as CSV")
    return text.lstrip("\ufeff")


def read_lines(opener: Opener, encoding: str | None, notify: Notify) -> Iterator[Lines]:
    first = 1
    with _decoded(opener, encoding, notify) as file:
        while text := file.read(BLOCK_CHARACTERS):
            text += (rest := file.readline(LINE_CHARACTERS))
            if len(rest) == LINE_CHARACTERS:
                raise BitgistError(
                    f"has a line of over {LINE_CHARACTERS:,} characters; give each sample a line"
                )
            yield (lines := split_lines(text, first)._replace(last=not rest.endswith("\n")))
            first += len(lines.texts)


def split_lines(text: str, first: int = 1) -> Lines:
    if any(mark in text for mark in "\x1b\x00\x1a\ufeff"):
        text = _TERMINAL.sub("", text)
    texts = text.removesuffix("\n").split("\n")
    if " " not in text or not _STAMP.search(text):
        return Lines(first, texts, None)
    found = [_STAMP.match(line) for line in texts]
    return Lines(
        first,
        [line[stamp.end() :] if stamp else line for line, stamp in zip(texts, found, strict=True)],
        [one[at] + _STAMP_UNITS[at - 1] if one and (at := one.lastindex) else "" for one in found],
    )


def text_table(read: Callable[[], Iterator[Lines]], options: ReadOptions, notify: Notify) -> Table:
    """The table in a file's lines. `read` starts from the top each time that it is called."""
    start = next(read(), None)
    if start is None:
        raise UnreadError("is empty; export it again")
    if start.last and not (options.vectors or options.windows):
        start = _folded(start, options, notify)
    if found := _START_AND_RATE.fullmatch("\n".join(start.texts[:2])):
        start.texts[:2] = "", f"# sample rate {float(found[3]):g} Hz"
    numbers = None if options.decimal == "comma" else _plain_numbers(start.texts[1:])
    plain = numbers is not None
    if not plain and (table := _printed_table(start, read)):
        return table
    top = [line or "" for line in _rejoined(start.texts[: 4 if plain else _LAYOUT_LINES])]
    if plain and "." in top[1] and re.search(r"[.a-z].*[,;\t ]", top[0], re.IGNORECASE):
        # Their digits cannot matter, and without them a folder's files share one layout.
        headed = int(bool(re.search("[a-df-z]", top[0], re.IGNORECASE)))
        top[headed:] = [re.sub(r"-?\d+", "1", row) for row in top[headed:]]
    layout = find_layout(tuple(top), options.decimal)
    if layout.width > limits.FEATURES + 8:
        raise BitgistError(
            f"has {layout.width:,} values in a row, and the limit is {limits.FEATURES:,}; "
            "give each sample a line"
        )
    if layout.remarks:
        notify(f"skipped {counted(layout.remarks, 'line')} above the table")
    at, stamped = layout.start, start.stamps is not None
    # Labels such as 1.10 are text, however plain they look.
    named = {*map(role_of_name, layout.headings)}
    plain &= not stamped and named.isdisjoint(("label", "group", "device"))

    def parse(lines: Lines, numeric: Collection[int]) -> Rows:
        known = lines.first == 2  # under one line of header, as is usual
        values = None if not plain else numbers if known else _plain_numbers(lines.texts)
        if values is None or len(values) != layout.width:
            return _rows(lines, layout, numeric, stamped)
        return Rows([*values], lines.first + np.arange(len(lines.texts)))

    head = parse(Lines(1 + at, start.texts[at:], start.stamps and start.stamps[at:]), ())

    def blocks(numeric: Collection[int]) -> Iterator[Rows]:
        yield head
        for lines in () if start.last else islice(read(), 1, None):
            yield parse(lines, numeric)

    openers = [layout.header, *[line for line in top[:at] if line.strip()][-1:]]
    return Table(layout.headings + [""] * stamped, blocks, layout.rate_hz, "", stamped, openers)


def _folded(lines: Lines, options: ReadOptions, notify: Notify) -> Lines:
    """The lines with a row for each sample, if they are one long line of numbers."""
    filled = [*islice(filter(str.strip, lines.texts), 2)]
    cells = split(filled[0], MIXED) if len(filled) == 1 else []
    if len(cells) <= 4 * limits.CHANNELS or not all(map(_VALUE.fullmatch, cells)):
        return lines
    values, widths = np.array(cells, object)[:4096].astype(str), range(1, limits.CHANNELS + 1)
    with parsing("a line of numbers", "give each sample a line"):
        steps = {
            width: values[width:].astype(float) - values[:-width].astype(float) for width in widths
        }
    timed = (w for w in widths if any(np.all(steps[w][at::w] > 0) for at in range(w)))
    if not (width := len(options.columns) or next(timed, 0)):
        if np.abs(steps[1]).mean() > 2 * min(np.abs(own).mean() for own in steps.values()):
            raise BitgistError("is one line of numbers; name those of a sample with --columns")
        width = 1
    notify(f"is one line, read as {counted(width, 'value')} a sample (see --columns, --vectors)")
    rows = ["\t".join(cells[at : at + width]) for at in range(0, len(cells) - width + 1, width)]
    return Lines(1, rows, None, last=True)


def _plain_numbers(texts: list[str]) -> Floats | None:
    """The columns, if these are equally long rows of numbers that can only be read in one way."""
    body = "\n".join(texts)
    certain = DECIMAL_POINT.search(body) if "." in body else not _FRACTION.search(body)
    if not certain or len(texts) < 3 or "" in texts:
        return None
    mark = next((mark for mark in ",;\t " if mark in texts[0]), ",")
    try:
        return finite(np.loadtxt(texts, delimiter=mark, comments=None, ndmin=2).T.copy())
    except ValueError:
        return None


def _rows(lines: Lines, layout: Layout, numeric: Collection[int], stamped: bool) -> Rows:
    import pandas as pd

    texts, width = _rejoined(lines.texts), layout.width
    separator = SPACES if layout.separator == MIXED else layout.separator
    if separator != ";" and "".join(lines.texts[:1]).endswith(";"):  # as some loggers end lines
        texts = [line and line.rstrip(";") for line in texts]
    usual, others = _usual_row(layout), []
    for at in [at for at, line in enumerate(texts) if line is not None and not usual(line)]:
        row = split(line := texts[at] or "", layout.separator)
        row = row if "".join(row[width:]).strip() else row[:width]
        # Dashes in every cell are a rule between takes, and not a row of missing values.
        if len(row) == width and layout.is_row(row) and re.search(r"[^-\W]|#", line):
            texts[at] = separator.join('"{}"'.format(cell.replace('"', '""')) for cell in row)
            continue
        names = {*map(str.strip, row)} & {*map(str.strip, split(layout.header, layout.separator))}
        if len(row) >= width > 1 and any(names) and line.strip() != layout.header.strip():
            raise BitgistError(
                f"has a different header on line {lines.first + at}; give each table a file"
            )
        others.append((lines.first + at, line))
        texts[at] = None
    kept = np.flatnonzero(np.array(texts, bool))
    columns = [np.empty(0, object)] * width
    if len(kept):
        frame = pd.read_csv(
            io.StringIO("\n".join(compress(texts, texts))),  # type: ignore[arg-type]
            sep=r"\s+" if separator == SPACES else separator,
            header=None,
            dtype={at: object for at in range(width) if at not in numeric} if numeric else object,
            na_filter=False,
            skip_blank_lines=False,
            low_memory=False,
        )
        columns = [own.to_numpy() for _, own in frame.items()] if numeric else [*frame.to_numpy().T]
        columns = [cells if cells.dtype == object else cells_of(cells) for cells in columns]
    if stamped:
        columns.append(np.array(lines.stamps or [""] * len(texts), object)[kept])
    return Rows(columns, lines.first + kept, others)


def _usual_row(layout: Layout) -> Callable[[str], object]:
    """A quick test that nearly every row passes, so that only the rest is looked at closely."""
    before, after = layout.numeric[-1], layout.width - layout.numeric[-1] - 1
    if layout.separator in (SPACES, MIXED):
        edge, mark, cell = "[ \t]*+", "[ \t]++", r'[^\s",;|]++'
    else:
        edge, mark = "", re.escape(layout.separator)
        cell = f'(?:"[^"]*+"|[^{mark}";]*+)'
    row = rf'(?:{cell}{mark}){{{before}}}(?=[ "]*-?\d){cell}(?:{mark}{cell}){{{after}}}'
    return re.compile(edge + row + edge).fullmatch


def _rejoined(texts: list[str]) -> list[str | None]:
    """Lines, with those that a quoted cell runs over made one."""
    joined: list[str | None] = [*texts]
    if '"' in "".join(texts):
        odd = [at for at, line in enumerate(texts) if line.count('"') % 2]
        for first, last in zip(odd[::2], odd[1::2], strict=False):
            opens = texts[first].rpartition('"')[0].replace('""', "")[-1:] in ",;\t "
            if opens and last - first < _QUOTED_LINES:
                joined[first] = " ".join(texts[first : last + 1])
                joined[first + 1 : last + 1] = [None] * (last - first)
    return joined


def _printed_table(start: Lines, read: Callable[[], Iterator[Lines]]) -> Table | None:
    """The table in what a program printed, or None unless most lines are of that kind."""
    texts = start.texts[:2000]
    filled = [line for line in texts if line.strip()]
    sample = filled[:: len(filled) // 37 + 1]
    printed = [line for line in sample if _PRINTED.search(_ADDRESS.sub("", line[:200]))]
    if 2 * len(printed) <= len(sample) or _is_under_header(filled[0], filled[-1]):
        return None
    counts = Counter(pattern for pattern, values in map(_parse, texts) if values)
    most = max(counts.values(), default=0)
    patterns = [pattern for pattern, count in counts.items() if 2 * count > most][:64]
    if not patterns or most < 2 < len(counts):
        return None
    headings = [heading for pattern in patterns for heading in _headings(pattern)]
    stamped = start.stamps is not None
    headings += [""] * stamped
    return Table(headings, lambda _: _printed_rows(read(), patterns, stamped), stamped=stamped)


def _is_under_header(first: str, row: str) -> bool:
    """Whether this is a table after all, in which some cell has a text such as "battery: 80"."""
    headings, cells = re.split("[,;\t]", first), re.split("[,;\t]", row)
    is_header = not _VALUE.search(first) and 2 < len(headings) <= len(cells)
    return is_header and any(map(_VALUE.fullmatch, cells[:4]))


def _parse(line: str) -> tuple[Pattern, list[str]]:
    line = " ".join(line.split())
    if "." not in line and line.count(":") + line.count("=") > 1:
        line = _DECIMAL_COMMA.sub(r"\1.", line)
    parts = _VALUE.split(line)
    return tuple(map(str.strip, parts[::2])), parts[1::2]


def _headings(pattern: Pattern) -> list[str]:
    """A pattern's headings: "Gyro X (rad/s)" and "Gyro Y (rad/s)" for `Gyro X: 1 Y: 2 rad/s`."""
    names, units = [], []
    for at, text in enumerate(pattern):
        first, rest = [*re.split(r"[\s,;|]+", text.strip(" ,;|)]"), maxsplit=1), ""][:2]
        unit = known_unit(first) if at else None
        units.append(unit or "")
        name = (rest if unit else text).strip(_PUNCTUATION)
        tag, _, own = name.rpartition(": ")
        name = own if tag and (axis := axis_of(own)) and axis.sensor else name  # "imu: ax"
        names.append(re.sub(r"[:=]\s*[(\[]?\s*|^[()\[\]]+|[(\[]$", " ", name).strip(_PUNCTUATION))
    names, units = names[:-1], units[1:]
    if len(names) > 1 and not any(names[1:]):
        # One name for the whole line: "Accel: 1, 2, 3".
        title, _, unit = names[0].partition("(")
        axis = axis_of(f"{title} x")
        triple = len(names) == 3 and axis and axis.sensor
        names = [f"{title.strip()} {letter}" for letter in "xyz"] if triple else [""] * len(names)
        units[-1] = units[-1] or (known_unit(unit) if triple else "") or ""
    title = ""
    for at, name in enumerate(names):
        if name.lower() in ("x", "y", "z"):
            names[at] = f"{title} {name}".strip()
        else:
            title = name[:-1].strip() if re.search(r"\s[xX]$", name) else ""
    for at in reversed(range(len(names) - 1)):  # a unit after z holds for x and y too
        this, following = axis_of(names[at]), axis_of(names[at + 1])
        if this and following and this[:2] == following[:2]:
            units[at] = units[at] or units[at + 1]
    return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]


def _printed_rows(
    stream: Iterable[Lines], patterns: list[Pattern], stamped: bool
) -> Iterator[Rows]:
    ends = np.cumsum([len(pattern) - 1 for pattern in patterns]).tolist()
    places = {pattern: end - len(pattern) + 1 for pattern, end in zip(patterns, ends, strict=True)}
    width = ends[-1] + stamped
    rows: list[list[str]] = []
    numbers: list[int] = []
    filled = width  # of the newest row
    for lines in chain(stream, [Lines(0, [], None)]):  # the empty one lets a half row out
        others = []
        for at, line in enumerate(lines.texts):
            pattern, values = _parse(line)
            if (place := places.get(pattern)) is None:
                others.append((lines.first + at, line))
                continue
            if place < filled:
                rows.append([""] * width)
                numbers.append(lines.first + at)
                if lines.stamps and stamped:
                    rows[-1][-1] = lines.stamps[at]
            filled = place + len(values)
            rows[-1][place:filled] = values
        done = len(rows) - bool(rows and filled < ends[-1] and lines.texts)
        table = np.array(rows[:done], object).reshape(done, width)
        yield Rows(list(table.T), np.array(numbers[:done], np.int64), others)
        rows, numbers = rows[done:], numbers[done:]
