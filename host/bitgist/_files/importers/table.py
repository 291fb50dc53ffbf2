"""The two stages between a file and its takes.

A format's reader makes a Sheet, whose columns have no meaning yet, or else a Table at once.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Column = NDArray[Any]  # of numbers, or of str objects

HEAD_ROWS = 2000  # what the meaning of a column is judged by
BLOCK_VALUES = 1 << 18  # read at once


@dataclass
class Cells:
    """Some rows of a sheet."""

    columns: list[Column]
    lines: NDArray[np.int64]  # each row's number in the file
    blanks: list[int] = field(default_factory=list)  # rows that follow a blank line
    restarts: list[int] = field(default_factory=list)  # rows that follow a repeated header
    skipped: list[tuple[int, str]] = field(default_factory=list)  # lines that are no rows


@dataclass
class Sheet:
    headings: list[str]  # "" where a column has none
    head: Cells
    blocks: Callable[[Collection[int]], Iterator[Cells]]  # given the columns that hold numbers
    stamped: bool = False  # the last column is the time at which a serial monitor got the line
    rate_hz: float | None = None


@dataclass
class Block:
    """Some rows of a table. A take ends wherever a label, group or part changes."""

    values: Floats  # (rows, channels); NaN where a cell is empty
    times: Floats | None = None  # seconds
    labels: Column | None = None
    groups: Column | None = None
    parts: list[Column] = field(default_factory=list)


@dataclass
class Table:
    names: list[str]
    units: list[str]
    blocks: Iterable[Block]
    rate_hz: float | None = None  # where the file states it
    vectors: bool = False
    clock_slack: float = 0.0  # seconds by which a time may be late with no row missing


def sheet_of(headings: list[str], columns: list[Column], rate_hz: float | None = None) -> Sheet:
    """A sheet of columns that are in memory already."""
    rows, step = len(columns[0]), max(64, BLOCK_VALUES // len(columns))

    def cells(start: int, stop: int) -> Cells:
        lines = np.arange(start, min(stop, rows)) + 1
        return Cells([column[start:stop] for column in columns], lines)

    def blocks(_: Collection[int]) -> Iterator[Cells]:
        return (cells(start, start + step) for start in range(0, rows, step))

    return Sheet(headings, cells(0, HEAD_ROWS), blocks, rate_hz=rate_hz)
