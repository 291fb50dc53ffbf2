"""What the first rows of a sheet show about each of its columns."""

from dataclasses import dataclass, field

import numpy as np

from bitgist._files.importers.channels import SECONDS, known_unit, split_unit, words
from bitgist._files.importers.clock import ClockReader, is_clock
from bitgist._files.importers.numbers import Spelling, find_spellings, read_numbers
from bitgist._files.importers.reading import NoDataError
from bitgist._files.importers.table import Column, Floats, Sheet

CHANNEL, TIME, LABEL, GROUP, PART, SKIP = "channel", "time", "label", "group", "part", "skip"


@dataclass(eq=False)
class Field:
    at: int
    name: str
    unit: str
    spelling: Spelling
    cells: Column
    values: Floats  # NaN where a cell is no number
    kind: str  # "number", "clock", "text" or "empty"
    role: str = ""
    given: bool = False  # by --columns, so nothing is to be guessed
    key: str = field(init=False, default="")

    def __post_init__(self) -> None:
        self.key = "".join(words(self.name))

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else f"column {self.at + 1}"

    @property
    def steps(self) -> Floats:
        return np.diff(self.values[~np.isnan(self.values)])

    @property
    def rises(self) -> bool:
        """As time does, which may stand still or start again."""
        up, down = np.sum(self.steps > 0), np.sum(self.steps < 0)
        return bool(up > 0 and up >= 4 * down)

    @property
    def is_steady(self) -> bool:
        """Rises by about the same on every row."""
        steps = self.steps
        if len(steps) < 5 or np.mean(steps > 0) < 0.95:
            return False
        return bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.5) > 0.7)

    @property
    def is_whole(self) -> bool:
        return not np.any(self.values % 1 > 0)

    @property
    def changes(self) -> float:
        """The share of rows that differ from the one before."""
        return float(np.mean(self.cells[1:] != self.cells[:-1])) if len(self.cells) > 1 else 0.0

    @property
    def time_unit(self) -> str:
        units = (self.unit, *map(known_unit, words(self.name)))
        return next((unit for unit in units if unit in SECONDS), "")


def read_fields(sheet: Sheet, decimal: str | None) -> list[Field]:
    if not len(sheet.head.lines):
        raise NoDataError("has no rows; export it again")
    columns = sheet.head.columns
    spellings = find_spellings(columns, decimal)
    return list(map(_field, range(len(columns)), sheet.headings, spellings, columns))


def _field(at: int, heading: str, spelling: Spelling, cells: Column) -> Field:
    name, unit = split_unit(heading)
    values, unreadable = read_numbers(cells, spelling)
    numbers = int(np.sum(~np.isnan(values)))
    kind = "number" if 3 * numbers > len(unreadable) else "text" if unreadable else "empty"
    if kind == "text" and 2 * sum(map(is_clock, cells[unreadable[:9]])) > len(unreadable[:9]):
        kind, values = "clock", ClockReader().read(cells)
    return Field(at, name, unit or spelling.unit, spelling, cells, values, kind)
