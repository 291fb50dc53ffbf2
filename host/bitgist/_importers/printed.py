"""What a program prints, such as `ax:1.0 ay:2.0`, as a table.

The patterns that keep coming back, one or several to a sample, give the columns and their names.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain

import numpy as np

from bitgist._folder.channels import axis_of, known_unit
from bitgist._importers.table import Rows, Table
from bitgist._importers.text import Lines

Pattern = tuple[str, ...]  # the text around the numbers of a line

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


def printed_table(start: Lines, read: Callable[[], Iterable[Lines]]) -> Table | None:
    """The table in a file's lines, or None unless most of those at its start are printed ones."""
    filled = [*filter(str.strip, start.texts[:2000])]
    sample = filled[:: len(filled) // 37 + 1]
    printed = [line for line in sample if _PRINTED.search(_ADDRESS.sub("", line[:200]))]
    if 2 * len(printed) <= len(sample):
        return None
    # Under a header, it is a table in which some cell has a text such as "battery: 80".
    header, row = re.split("[,;\t]", filled[0]), re.split("[,;\t]", filled[-1])
    headed = not _VALUE.search(filled[0]) and 2 < len(header) <= len(row)
    if headed and any(map(_VALUE.fullmatch, row[:4])):
        return None
    counts = Counter(pattern for pattern, values in map(_parse, filled) if values)
    most = max(counts.values(), default=0)
    patterns = [pattern for pattern, count in counts.items() if 2 * count > most][:64]
    if not patterns or most < 2 < len(counts):
        return None
    stamped = bool(start.stamps)
    headings = [*chain(*map(_headings, patterns)), *[""] * stamped]
    return Table(headings, lambda: _rows(read(), patterns, stamped), stamped=stamped)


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
        units.append(unit)
        name = (rest if unit else text).strip(_PUNCTUATION)
        tag, _, own = name.rpartition(": ")
        name = own if tag and (axis := axis_of(own)) and axis.sensor else name  # "imu: ax"
        names.append(re.sub(r"[:=]\s*[(\[]?\s*|^[()\[\]]+|[(\[]$", " ", name).strip(_PUNCTUATION))
    names, units = names[:-1], units[1:]
    if len(names) > 1 and not any(names[1:]):  # one name for the whole line: "Accel: 1, 2, 3"
        title, _, unit = names[0].partition("(")
        triple = len(names) == 3 and (axis := axis_of(f"{title} x")) and axis.sensor
        names = [f"{title.strip()} {letter}" for letter in "xyz"] if triple else [""] * len(names)
        units[-1] = units[-1] or (known_unit(unit) if triple else None)
    for at in range(1, len(names)):  # the words before x hold for y and z too
        if names[at].lower() in ("x", "y", "z") and re.search(r"\s[xXyY]$", names[at - 1]):
            names[at] = f"{names[at - 1][:-1].strip()} {names[at]}"
    for at in reversed(range(len(names) - 1)):  # and so does a unit after z for x and y
        this, following = axis_of(names[at]), axis_of(names[at + 1])
        if this and following and this[:2] == following[:2]:
            units[at] = units[at] or units[at + 1]
    return [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]


def _rows(stream: Iterable[Lines], patterns: list[Pattern], stamped: bool) -> Iterator[Rows]:
    *starts, width = accumulate((len(pattern) - 1 for pattern in patterns), initial=0)
    places = dict(zip(patterns, starts, strict=True))
    rows: list[list[object]] = []  # the cells, the stamp and the number of the line
    filled = width  # of the newest row
    for lines in chain(stream, [Lines(0, [], [])]):  # the empty one lets a half row out
        others = []
        for at, line in enumerate(lines.texts):
            pattern, values = _parse(line)
            if (place := places.get(pattern)) is None:
                others.append((lines.first + at, line))
                continue
            if place < filled:
                rows.append([*[""] * width, "".join(lines.stamps[at : at + 1]), lines.first + at])
            filled = place + len(values)
            rows[-1][place:filled] = values
        done = len(rows) - bool(filled < width and lines.texts)
        columns, rows = np.array(rows[:done], object).reshape(done, width + 2).T, rows[done:]
        yield Rows([*columns[: width + stamped]], columns[-1].astype(int), others)
