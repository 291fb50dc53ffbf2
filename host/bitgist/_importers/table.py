"""The options of a reader, and the tables and recordings that pass between the steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Role = Literal["", "channel", "time", "label", "mark", "group", "take", "device", "ignored"]
Array = NDArray[Any]  # a table's cells are floats, or str objects


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    rate: float | None = None
    columns: tuple[str, ...] = ()  # a name for each column, or the headings to keep
    vectors: bool = False
    windows: tuple[str, ...] = ()  # each row is one window of these channels
    units: tuple[str, ...] = ()  # one for all, one a sensor or one a channel
    decimal: str | None = None
    encoding: str | None = None
    part: str = "train"  # or "test": which to read of a data set that comes split
    roles: tuple[tuple[str, Role], ...] = ()  # a column, by heading or number, and its role
    label_from: str = ""  # a candidate, as `labels` names them, or the path of a table
    group_from: str = ""
    needs_labels: bool = False  # so spans cut recordings, and a doubt about labels is refused
    show: Callable[[str, list[dict[str, Any]]], None] | None = None  # is told a file's columns
    show_labels: Callable[[list[dict[str, Any]]], None] | None = None  # is told the candidates


class Rows(NamedTuple):
    """A block of a table."""

    columns: list[Array]
    lines: Array  # each row's number in the file
    others: Sequence[tuple[int, str]] = ()  # the lines that are no rows, with their numbers

    @classmethod
    def of(cls, columns: Iterable[Array]) -> "Rows":
        cells = [*map(cells_of, columns)]
        return cls(cells, 1 + np.arange(len(cells[0])))

    def pick(self, index: Any) -> "Rows":
        return Rows([cells[index] for cells in self.columns], self.lines[index], self.others)


@dataclass
class Table:
    """Columns that have no meaning yet."""

    headings: list[str]  # "" where a column has none
    blocks: Callable[[], Iterable[Rows]]
    rate_hz: float | None = None  # where the file states it
    name: str = ""  # among the tables of one file
    stamped: bool = False  # the last column is the time at which a serial monitor got the line
    openers: Sequence[str] = ()  # the header and the line above the rows: again, they start a take

    @classmethod
    def of(cls, headings: Iterable[str], columns: Iterable[Array], rate: float | None) -> "Table":
        blocks = [Rows.of(columns)]
        return cls([*headings], lambda: blocks, rate)


class Samples(NamedTuple):
    """A block of a recording."""

    values: Array  # (rows, channels); NaN where a cell is empty
    times: Array | None = None  # seconds
    labels: Array | None = None
    groups: Array | None = None
    parts: Array | None = None  # a change of part or group breaks the recording
    spans: Array | None = None  # a change of span or label only ends a take

    def pick(self, index: Any) -> "Samples":
        return Samples._make(None if one is None else one[index] for one in self)

    def then(self, other: "Samples") -> "Samples":
        pairs: Any = zip(self, other, strict=True)
        return Samples._make(None if pair[0] is None else np.concatenate(pair) for pair in pairs)


@dataclass
class Recording:
    names: list[str]
    units: list[str]
    blocks: Iterable[Samples]
    rate_hz: float | None = None
    vectors: bool = False
    label: str = ""  # the name of its table, where a file has several


def cells_of(array: Array) -> Array:
    """Values as numbers, or else as text, with dates written as a clock is."""
    if array.dtype.kind in "biuf":
        return finite(array.astype(np.float64))
    if array.dtype.kind in "mM":
        array = np.datetime_as_string(array.astype(f"{array.dtype.kind}8[ns]").view("M8[ns]"))
    cells = (one.decode(errors="replace") if type(one) is bytes else one for one in array.tolist())
    return np.array(["" if cell is None else str(cell) for cell in cells], object)


def finite(values: Array) -> Array:
    """The values, with NaN for those near the largest float, which mark a failed reading."""
    return np.where(np.abs(values) < 1e30, values, np.nan)
