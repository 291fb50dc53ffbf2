"""What a program prints for people to read, as a sheet: `ax:1.0 ay:2.0`, or `(1.0, 2.0)`.

A line's pattern is the text around its numbers. The patterns that keep coming back, one or
several to a sample, give the columns and their names.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from bitgist._files.importers.channels import axis_of, known_unit
from bitgist._files.importers.table import HEAD_ROWS, Cells, Sheet
from bitgist._files.importers.text import Lines

Pattern = tuple[str, ...]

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
_DECIMAL_COMMA = re.compile(r"(?<=[:=])( ?[-+]?\d+),(?=\d+(?![\d.]|,[-\d]))")
_PUNCTUATION = " \t,;|:=>{}\"'"


def sheet(start: Lines, read: Callable[[], Iterator[Lines]]) -> Sheet | None:
    """None unless most lines are of this kind."""
    texts = start.texts[:HEAD_ROWS]
    filled = [line for line in texts if line.strip()]
    sample = filled[:: len(filled) // 37 + 1]
    if 2 * sum(bool(_PRINTED.search(line[:200])) for line in sample) <= len(sample):
        return None
    if _is_under_header(filled[0], filled[-1]):
        return None
    patterns = _recurring([pattern for pattern, values in map(_parse, texts) if values])
    if not patterns:
        return None
    headings = [heading for pattern in patterns for heading in _headings(pattern)]
    stamped = start.stamps is not None

    def blocks(_: Collection[int]) -> Iterator[Cells]:
        return _rows(read(), patterns, stamped)

    head = next(_rows([start._replace(texts=texts)], patterns, stamped))
    return Sheet(headings + [""] * stamped, head, blocks, stamped)


def _is_under_header(first: str, row: str) -> bool:
    """Whether this is a table after all, in which some cell has a text such as "battery: 80"."""
    headings, cells = re.split("[,;\t]", first), re.split("[,;\t]", row)
    is_header = not _VALUE.search(first) and 2 < len(headings) <= len(cells)
    return is_header and bool(_VALUE.fullmatch(cells[0]))


def _parse(line: str) -> tuple[Pattern, list[str]]:
    line = " ".join(line.split())
    if "." not in line and line.count(":") + line.count("=") > 1:
        line = _DECIMAL_COMMA.sub(r"\1.", line)
    parts = _VALUE.split(line)
    return tuple(map(str.strip, parts[::2])), parts[1::2]


def _matcher(pattern: Pattern) -> re.Pattern[str]:
    """Reads the usual lines of a pattern several times as fast as `_parse`."""
    number = r"\s*+(?<![\w.^])(-?\d++(?:\.\d++)?+)\s*+"
    return re.compile(number.join(re.escape(text).replace("\\ ", r"\s+") for text in pattern))


def _parse_known(
    line: str, matchers: list[tuple[Pattern, re.Pattern[str]]]
) -> tuple[Pattern, Sequence[str]]:
    for pattern, matcher in matchers:
        if found := matcher.fullmatch(line):
            return pattern, found.groups()
    return _parse(line)


def _recurring(patterns: list[Pattern]) -> list[Pattern]:
    """The patterns that make up a sample, in the order in which they are printed."""
    counts = Counter(patterns)
    most = max(counts.values(), default=0)
    if most < 2 < len(patterns):
        return []
    return [pattern for pattern, count in counts.items() if 2 * count > most][:64]


def _headings(pattern: Pattern) -> list[str]:
    """`Gyro X: 1 Y: 2 rad/s` has the headings "Gyro X (rad/s)" and "Gyro Y (rad/s)"."""
    names, units = [], []
    for at, text in enumerate(pattern):
        first, rest = [*re.split(r"[\s,;|]+", text.strip(" ,;|)]"), maxsplit=1), ""][:2]
        unit = known_unit(first) if at else None
        units.append(unit or "")
        name = (rest if unit else text).strip(_PUNCTUATION)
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


def _rows(stream: Iterable[Lines], patterns: list[Pattern], stamped: bool) -> Iterator[Cells]:
    ends = np.cumsum([len(pattern) - 1 for pattern in patterns]).tolist()
    places = {pattern: end - len(pattern) + 1 for pattern, end in zip(patterns, ends, strict=True)}
    width = ends[-1] + stamped
    quick = [(pattern, _matcher(pattern)) for pattern in patterns[:4]]
    rows: list[list[str]] = []
    numbers: list[int] = []
    filled = width  # of the newest row
    for lines, is_last in _with_last(stream):
        cells = Cells([], np.empty(0, np.int64))
        for at, line in enumerate(lines.texts):
            pattern, values = _parse_known(line, quick)
            place = places.get(pattern)
            if place is None:
                if line.strip():
                    cells.skipped.append((lines.first + at, line))
                else:
                    cells.blanks.append(len(rows))
                continue
            if place < filled:
                rows.append([""] * width)
                numbers.append(lines.first + at)
                if lines.stamps and stamped:
                    rows[-1][-1] = lines.stamps[at]
            filled = place + len(values)
            rows[-1][place:filled] = values
        done = len(rows) - (bool(rows) and filled < ends[-1] and not is_last)
        table = np.array(list(chain.from_iterable(rows[:done])), object).reshape(done, width)
        cells.columns, cells.lines = list(table.T), np.array(numbers[:done], np.int64)
        rows, numbers = rows[done:], numbers[done:]
        yield cells


def _with_last(stream: Iterable[Lines]) -> Iterator[tuple[Lines, bool]]:
    previous = None
    for lines in stream:
        if previous is not None:
            yield previous, False
        previous = lines
    if previous is not None:
        yield previous, True
