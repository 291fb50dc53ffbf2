"""A table's cells as numbers, and what each column's name and first rows show."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from statistics import mode
from typing import Any, Literal, NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import SECONDS, axis_of, known_unit, split_unit, words
from bitgist._importers import clock
from bitgist._importers.table import GUARD, Cells, Floats, NoDataError, Role, Table, finite

_EMPTY = re.compile(
    r"[-+]?(nan|inf|infinity|∞)|n/?a|nat|null|none|ovf|<na>|#[a-z/0]+[!?]?|[-\u2013\u2014?.]*",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"([-+]?[.,]?\d(?:[\d.,'\u2019]|(?<=\d) (?=\d{3}))*(?:[eE][-+]?\d+)?) ?(.{0,20})"
)
_MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_PLAIN = re.compile(r"\s*[-+]?\d{1,30}(\.\d*)?([eE][-+]?\d+)?\s*")
_DIGITS = re.compile(r"[-+\d\s]*")
_FREQUENCY = re.compile(r"(?i)([1-9]\d{0,9}(?:\.\d+)?) ?([km]?)hz")
DECIMAL_POINT = re.compile(r"\.(?!\d{3}(?!\d))|(?<!\d)0\.|\d{4}\.")
# How a number with its thousands grouped looks, for each decimal mark.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '\u2019]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '\u2019]\d{3})+(,\d*)?"),
}

Hint = Role | Literal["counter", "status"]  # a column of these two kinds is ignored

# Matched against a heading's words in lower case, run together.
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


class Spelling(NamedTuple):
    """How one column writes its numbers."""

    mark: str = "."
    unit: str = ""
    plain: bool = True  # NumPy's own parser reads them


def is_empty(cell: str) -> bool:
    return bool(_EMPTY.fullmatch(cell.strip()))


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell)) or not (
        math.isnan(_value(digits := _parts(cell)[0], ".")) and math.isnan(_value(digits, ","))
    )


def _parts(cell: str) -> tuple[str, str]:
    """A cell's digits and its unit. No digits if it is anything else."""
    text = unicodedata.normalize("NFKC", cell).strip().translate(_MINUS_SIGNS)
    found = _NUMBER.fullmatch(text) if len(text) < 400 else None
    unit = found and found[2] and ("%" if found[2] == "%" else known_unit(found[2]))
    return (found[1], unit or "") if found and unit is not None else ("", "")


def _value(digits: str, mark: str) -> float:
    if _GROUPED[mark].fullmatch(digits):
        digits = re.sub(rf"[^-\d{mark}]", "", digits)
    try:
        return float(digits.replace(mark, "."))
    except ValueError:
        return math.nan


def find_spellings(columns: Sequence[Cells], decimal: str | None) -> list[Spelling]:
    """Each column's decimal mark is the one its own cells prove, or else the one the file's do."""
    if all(cells.dtype != object for cells in columns):
        return [Spelling()] * len(columns)
    samples = [_sample(cells) if cells.dtype == object else [] for cells in columns]
    proofs = [_proof([digits for digits, _ in sample]) for sample in samples]
    spellings = []
    for sample, proof in zip(samples, proofs, strict=True):
        numbers, units = zip(*sample or [("", "")], strict=True)
        mark = {"point": ".", "comma": ","}.get(decimal or "", proof)
        mark, unit = mark or _likely(numbers, {*proofs} - {""}), mode(units)
        spellings.append(
            Spelling(mark, unit, mark == "." and not unit and "," not in "".join(numbers))
        )
    return spellings


def _sample(cells: Cells) -> list[tuple[str, str]]:
    """The parts of a column's first numbers. Bare digits and plain points need no closer look."""
    text = "\n".join(cells)
    if "," not in text and DECIMAL_POINT.search(text) and _PLAIN.fullmatch(cells[0]):
        return [("0.0", "")]
    return [] if _DIGITS.fullmatch(text) else [_parts(one) for one in cells[:400] if is_number(one)]


def _proof(numbers: Sequence[str]) -> str:
    """The mark that most numbers can only be using for decimals."""
    votes = [
        mark
        for digits in numbers
        for mark, other in (".,", ",.")
        if digits.rfind(mark) > digits.rfind(other) and not _GROUPED[other].fullmatch(digits)
    ]
    return mode(votes or [""])


def _likely(numbers: Sequence[str], proven: set[str]) -> str:
    """The mark of a column whose marked numbers all look like 1,234 or 1.234."""
    if len(proven) == 1:
        return next(iter(proven))
    marked = [digits for digits in numbers if "." in digits or "," in digits]
    if not marked:
        return "."
    if any(digits.count(mark) > 1 for digits in marked for mark in ".,"):
        return "." if "," in marked[0] else ","
    if any(re.fullmatch(r"[-+]?\d{3}", digits) for digits in numbers):
        raise BitgistError(
            f"has {marked[0]} among whole numbers, so its mark may set off decimals or "
            "thousands; say which mark is the decimal one with --decimal point or --decimal comma"
        )
    return "," if "," in marked[0] else "."


def read_numbers(cells: Cells, spelling: Spelling) -> tuple[Floats, list[int]]:
    """The values, with NaN for a cell that has none, and the rows whose cell makes no sense."""
    if cells.dtype != object:
        return cells, []
    with suppress(ValueError):
        if spelling.mark == ".":
            return finite(cells.astype(np.float64)), []
        if "." not in (text := "\0".join(cells)):
            return finite(np.array(text.replace(",", ".").split("\0"), np.float64)), []
    values = np.array([_cell_value(cell, spelling) for cell in cells], np.float64)
    lacking = np.flatnonzero(np.isnan(values)).tolist()
    return finite(values), [row for row in lacking if not is_empty(cells[row])]


def _cell_value(cell: str, spelling: Spelling) -> float:
    if spelling.mark == "." or "." not in cell:
        with suppress(ValueError):
            return float(cell.replace(spelling.mark, "."))
    digits, unit = _parts(cell)
    return _value(digits, spelling.mark) if unit in ("", spelling.unit) else math.nan


@lru_cache(maxsize=1 << 12)
def role_of_name(name: str) -> Hint:
    key = "".join(words(name))
    for role, form in _NAMES.items() if not axis_of(name) else ():
        if re.fullmatch(f"({form})(id|name|label|type|no|nr|num|number|index)?", key):
            return role
    timely = key in ("t", "ts") or any(map(_TIME_WORD.fullmatch, words(name)))
    return "counter" if name == "#" else "time" if timely else ""


class Column:
    role: Role = ""
    reason = ""
    given = False  # by a flag, so nothing is to be guessed

    def __init__(self, at: int, heading: str, spelling: Spelling, cells: Cells) -> None:
        self.at, self.spelling, self.cells = at, spelling, cells
        self.name, unit = split_unit(GUARD.sub("", heading))
        self.unit = unit or spelling.unit
        values, garbled = read_numbers(cells, spelling)
        numbers = len(cells) - np.count_nonzero(np.isnan(values))
        self.kind = "number" if 3 * numbers > len(garbled) else "text" if garbled else "empty"
        if self.kind == "text" and np.mean([*map(clock.is_clock, cells[garbled[:9]])]) > 0.5:
            self.kind, values = "clock", clock.ClockReader().read(cells)
        if role_of_name(self.name) == "time" and 20 * np.count_nonzero(values == 0) > len(values):
            set_times = values[values > 0]
            if len(set_times) > 8 and set_times.min() > 20 * clock.middle(np.diff(set_times)) > 0:
                values = np.where(values == 0, np.nan, values)  # left at 0 for want of a time
        self.values = values  # NaN where a cell is no number
        self.known = (
            values if numbers == len(cells) and values is cells else values[~np.isnan(values)]
        )
        self.steps = self.known[1:] - self.known[:-1]

    def described(self) -> dict[str, Any]:
        name, first = self.name or str(self.at + 1), [*map(str, self.cells[:3].tolist())]
        return {"column": name, "role": self.role, "reason": self.reason, "first": first}

    @property
    def key(self) -> str:
        return "".join(words(self.name))

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else f"column {self.at + 1}"

    @property
    def hint(self) -> Hint:
        return role_of_name(self.name)

    @cached_property
    def tick(self) -> float | None:
        """The seconds in one of its units, if its heading gives a unit of time or a frequency."""
        if self.hint == "time" and (found := _FREQUENCY.fullmatch(self.unit)):
            return 1 / float(found[1]) / {"": 1, "k": 1e3, "m": 1e6}[found[2].lower()]
        units = (self.unit, *map(known_unit, words(self.name)))
        return next((SECONDS[unit] for unit in units if unit in SECONDS), None)

    @cached_property
    def rises(self) -> bool:
        return rises(self.steps)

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
        wraps = (
            self.is_whole and len(down) <= len(up) / 3 and np.all(down < -np.ptp(self.known) / 2)
        )
        if len(down) > len(up) / 19 and not (wraps and np.ptp(self.known) > 2 * up.max()):
            return ""
        if min(evenness(up), evenness(rows)) > 0.7:
            return "evenly"
        steady = len(up) >= 20 and (self.changes > 0.2 or not len(down))
        return "unevenly" if steady or (not len(down) and clock.is_paced(up, rows)) else ""


def rises(steps: Floats) -> bool:
    """Whether these steps rise as time does, which may stand still or start again."""
    up = np.count_nonzero(steps > 0)
    return bool(up > 0 and up >= 4 * np.count_nonzero(steps < 0))


def evenness(steps: Floats | Cells) -> float:
    usual = clock.middle(steps)
    return np.count_nonzero(np.abs(steps - usual) < 0.5 * usual) / max(1, len(steps))


def read_columns(table: Table, decimal: str | None) -> list[Column]:
    if not (cells := table.head.columns):
        raise NoDataError("has no rows; export it again")
    return [*map(Column, range(len(cells)), table.headings, find_spellings(cells, decimal), cells)]
