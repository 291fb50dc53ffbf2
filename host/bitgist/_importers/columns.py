"""A table's cells as numbers or labels, and what each column's name and first rows show."""

import math
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import cached_property, lru_cache
from statistics import mode
from typing import Literal

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import SECONDS, axis_of, key_of, known_unit, split_unit, words
from bitgist._importers import clock
from bitgist._importers.sources import NoDataError
from bitgist._importers.table import Array, Role, Table, cells_of, finite
from bitgist._words import note

PLAIN = re.compile(r"\s*[-+]?\d{1,30}(\.\d*)?([eE][-+]?\d+)?\s*")
DECIMAL_POINT = re.compile(r"\.(?!\d{3}(?!\d))|(?<!\d)0\.|\d{4}\.")  # sets off no thousands

_GUARD = re.compile(r"^'(?='*[-=+@])")  # the quote that keeps a spreadsheet from computing a cell
_EMPTY = re.compile(
    r"(?i)[-+]?(nan|inf|infinity|∞)|n/?a|nat|null|none|ovf|<na>|#[a-z/0]+[!?]?|[-\u2013\u2014?.]*"
)
_NUMBER = re.compile(
    r"([-+]?[.,]?\d(?:[\d.,'\u2019]|(?<=\d) (?=\d{3}))*(?:[eE][-+]?\d+)?) ?(.{0,20})"
)
_MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_FREQUENCY = re.compile(r"(?i)([1-9]\d{0,9}(?:\.\d+)?) ?([km]?)hz")
# How a number with its thousands grouped looks, for each decimal mark.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?"),
}

Hint = Role | Literal["counter", "status"]  # a column of these two kinds is ignored

# Matched against a heading's key.
_NAMES: dict[Hint, str] = {
    "label": "labels?|class|activity|gesture|target|category|species|exercise|action|annotation"
    "|gt|stimulus|klasse|classe|clase|aktivität|activité|actividad|etiqueta|étiquette",
    "group": "group|subject|user|person|participant|volunteer",
    "take": "take|recording|session|trial|segment|series|run|rep|repetition|window|file",
    "device": "(sensor|device|dev|node|board|imu|mac|ble|bt)(addr|address|serial)?"
    "|addr|address|serial",
    "counter": "(sample|packet|pkt|frame|row|line|record|measurement|seq|sequence|msg|message)s?"
    r"(count|counter|cnt)?|index|idx|id|i|n|no|nr|count|counter|cnt|unnamed\d+|(index)?level0",
    "status": r"(rssi|snr|batt?|battery|vbatt?|status|flags?|accuracy|crc|checksum|version|port"
    "|year|quarter|month|day|weekday|hour|minute|range|gain|unit|fs|odr|(sample|output)(rate|hz))"
    "(level|voltage|percent|pct|dbm|m?v)?|(dt|delta|deltat|deltatime|timedelta|interval)(s|ms|us)?",
}
_TIME_WORD = re.compile(
    r"times?|\w*stamps?\w*|datetime|date|elapsed|epoch|uptime|clock|ticks?|utc|unix"
    "|zeit|zeitstempel|temps|tiempo|tempo|tijd|czas|čas|время|时间|時間|시간"
)


@lru_cache(maxsize=1 << 12)
def role_of_name(name: str) -> Hint:
    for role, form in _NAMES.items() if not axis_of(name) else ():
        if re.fullmatch(f"({form})(id|name|label|type|no|nr|num|number|index)?", key_of(name)):
            return role
    timely = key_of(name) in ("t", "ts") or any(map(_TIME_WORD.fullmatch, words(name)))
    return "counter" if name == "#" else "time" if timely else ""


def texts(cells: Array, verbatim: bool = False) -> Array:
    """Labels as text: trimmed, and 3 where a float array or a spreadsheet has 3.0."""

    def spell(text: str) -> str:
        if not verbatim:
            text = re.sub(r"^(-?\d+)\.0$", r"\1", text.strip().replace("\t", " "))
            text = "" if text in ("nan", "NaN", "<NA>", "#N/A") else text
        return _GUARD.sub("", text)

    listed = (cells_of(cells) if cells.dtype.kind == "S" else cells).tolist()
    spelled = {cell: spell(str(cell)) for cell in set(listed)}
    return np.array([spelled[cell] for cell in listed], object)


def one_spelling(labels: Array, usual: dict[str, str]) -> Array:
    """The labels with one spelling for Walk, WALK and "walk.", though A and a stay two."""
    for label, _ in Counter(labels.tolist()).most_common():
        key = unicodedata.normalize("NFKC", label).rstrip(".")
        spelled = usual.setdefault(key.casefold() if len(key) > 1 else key, label)
        if spelled != label and key:
            labels[labels == label] = spelled
            note(f"the label {label!r} is taken to be {spelled!r}")
    return labels


def is_empty(cell: str) -> bool:
    return bool(_EMPTY.fullmatch(cell.strip()))


def is_number(cell: str) -> bool:
    if PLAIN.fullmatch(cell):
        return True
    digits = _parts(cell)[0]
    return any(not math.isnan(_value(digits, mark)) for mark in ".,")


def _parts(cell: str) -> tuple[str, str]:
    """A cell's digits and its unit. No digits if it is anything else."""
    text = unicodedata.normalize("NFKC", cell).strip().translate(_MINUS_SIGNS)
    found = _NUMBER.fullmatch(text) if len(text) < 400 else None
    unit = found and found[2] and ("%" if found[2] == "%" else known_unit(found[2]))
    return (found[1], unit or "") if found and unit is not None else ("", "")


def _value(digits: str, mark: str) -> float:
    if _GROUPED[mark].fullmatch(digits):
        digits = re.sub(rf"[^-\d{mark}]", "", digits)
    with suppress(ValueError):
        return float(digits.replace(mark, "."))
    return math.nan


def _spelling(cells: Array) -> tuple[list[str], str, str]:
    """A column's first numbers, the decimal mark that most of them prove, and their unit."""
    if cells.dtype != object:
        return [], "" if all(map(float.is_integer, cells[:9])) else ".", ""
    text = "\n".join(cells)
    if "," not in text and DECIMAL_POINT.search(text) and PLAIN.fullmatch(cells[0]):
        return [], ".", ""
    parts = [_parts(cell) for cell in dict.fromkeys(cells[:400]) if is_number(cell)]
    numbers, units = zip(*parts or [("", "")], strict=True)
    votes = [
        mark
        for digits in numbers
        for mark, other in (".,", ",.")
        if digits.rfind(mark) > digits.rfind(other) and not _GROUPED[other].fullmatch(digits)
    ]
    return [*numbers], mode(votes or [""]), mode(units)


def _likely_mark(numbers: list[str]) -> str:
    """The decimal mark of a column whose marked numbers all look like 1,234 or 1.234."""
    marked = [digits for digits in numbers if "." in digits or "," in digits]
    if any(digits.count(mark) > 1 for digits in marked for mark in ".,"):
        return "." if "," in marked[0] else ","
    if marked and any(re.fullmatch(r"[-+]?\d{3}", digits) for digits in numbers):
        raise BitgistError(
            f"has {marked[0]} among whole numbers, so its mark may set off decimals or "
            "thousands; say which mark is the decimal one with --decimal point or --decimal comma"
        )
    return "," if marked and "," in marked[0] else "."


class Column:
    role: Role = ""
    reason = ""
    given = False  # by a flag, so nothing is to be guessed
    kind = "number"  # or "clock", "text" or "empty"

    def __init__(self, at: int, heading: str, cells: Array, mark: str, cell_unit: str) -> None:
        self.at, self.cells, self._mark, self._cell_unit = at, cells, mark, cell_unit
        self._days: dict[str, int] = {}
        self.rename(_GUARD.sub("", heading), cell_unit)
        values, garbled = self.read(cells)
        if 3 * np.count_nonzero(~np.isnan(values)) <= len(garbled):
            self.kind = "text" if garbled else "empty"
        if self.kind == "text" and np.mean([*map(clock.is_clock, cells[garbled[:9]])]) > 0.5:
            self.kind = "clock"
            values = clock.Unwrapper(of_day=True)(self.read(cells)[0])
        if self.hint == "time" and 20 * np.count_nonzero(values == 0) > len(values):
            set_times = values[values > 0]
            if len(set_times) > 8 and set_times.min() > 20 * clock.middle(np.diff(set_times)) > 0:
                values = np.where(values == 0, np.nan, values)  # left at 0 for want of a time
        self.values, self.known = values, values[~np.isnan(values)]
        self.steps = self.known[1:] - self.known[:-1]

    def rename(self, heading: str, usual_unit: str) -> None:
        self.name, unit = split_unit(heading)
        self.unit, self.key = unit or usual_unit, key_of(self.name)
        self.title = repr(self.name) if self.name else f"column {self.at + 1}"
        self.hint = role_of_name(self.name)

    def read(self, cells: Array) -> tuple[Array, list[int]]:
        """The values of a block, with NaN where a cell has none, and the rows that are garbled."""
        if cells.dtype != object:
            return cells, []
        if self.kind == "clock":
            return np.array([clock.seconds_in(cell, self._days) for cell in cells]), []
        with suppress(ValueError):
            if self._mark == "." or "." not in "".join(cells):
                pointed = [cell.replace(self._mark, ".") or "nan" for cell in cells.tolist()]
                return finite(np.array(pointed, float)), []
        values = np.array([*map(self._cell_value, cells)])
        lacking = np.flatnonzero(np.isnan(values)).tolist()
        return finite(values), [row for row in lacking if not is_empty(cells[row])]

    def _cell_value(self, cell: str) -> float:
        if self._mark == "." or "." not in cell:
            with suppress(ValueError):
                return float(cell.replace(self._mark, "."))
        digits, unit = _parts(cell)
        return _value(digits, self._mark) if unit in ("", self._cell_unit) else math.nan

    def described(self) -> dict[str, object]:
        name, first = self.name or str(self.at + 1), [*map(str, self.cells[:3].tolist())]
        return {"column": name, "role": self.role, "reason": self.reason, "first": first}

    @property
    def tick(self) -> float | None:
        """The seconds in one of its units, if its cells or its heading tell."""
        if self.kind == "clock":
            return 1.0
        if self.hint == "time" and (found := _FREQUENCY.fullmatch(self.unit)):
            return 1 / float(found[1]) / {"": 1, "k": 1e3, "m": 1e6}[found[2].lower()]
        units = (self.unit, *map(known_unit, words(self.name)))
        return next((SECONDS[unit] for unit in units if unit in SECONDS), None)

    @cached_property
    def rises(self) -> bool:
        return clock.rises(self.steps)

    @cached_property
    def is_whole(self) -> bool:
        return not np.any(self.known % 1)

    @cached_property
    def changes(self) -> float:
        """The share of rows that differ from the one before."""
        return np.count_nonzero(self.cells[1:] != self.cells[:-1]) / max(1, len(self.cells) - 1)

    @cached_property
    def climb(self) -> str:
        """Whether it only climbs, restarts aside: "evenly", "unevenly" or ""."""
        up, down = self.steps[self.steps > 0], self.steps[self.steps < 0]
        rows = np.diff(np.flatnonzero(self.steps))
        if len(up) < 5 + 3 * (self.changes < 0.9):
            batched = len(up) > 3 and not len(down) and not np.ptp(rows)
            return "evenly" if batched and (rows[0] <= 64 or up.max() == 1) else ""
        span = np.ptp(self.known)
        wraps = self.is_whole and np.all(down < -span / 2) and span > 2 * up.max()
        if len(down) > len(up) / (3 if wraps else 19):
            return ""
        if min(clock.evenness(up), clock.evenness(rows)) > 0.7:
            return "evenly"
        steady = len(up) >= 20 and (self.changes > 0.2 or not len(down))
        return "unevenly" if steady or (not len(down) and clock.is_paced(up, rows)) else ""


def read_columns(table: Table, decimal: str | None) -> list[Column]:
    """The columns of the first block. One that proves no decimal mark has that of the others."""
    if not (head := next((rows.columns for rows in table.blocks() if len(rows.lines)), None)):
        raise NoDataError("has no rows; export it again")
    spellings = [*map(_spelling, head)]
    proven = "".join({mark for _, mark, _ in spellings})
    columns = []
    for at, (numbers, own, unit) in enumerate(spellings):
        mark = {"point": ".", "comma": ","}.get(decimal or "", own)
        mark = mark or (proven if len(proven) == 1 else _likely_mark(numbers))
        columns.append(Column(at, table.headings[at], head[at], mark, unit))
    return columns
