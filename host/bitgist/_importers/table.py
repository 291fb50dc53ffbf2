"""The options of a reader, and the tables, recordings and pieces that pass between the steps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from errno import EACCES, ENOSPC
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgist._errors import BitgistError
from bitgist._words import Notify

Role = Literal["", "channel", "time", "label", "mark", "group", "take", "device", "ignored"]

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Cells = NDArray[Any]  # of one column: floats, or str objects

BLOCK_VALUES = 1 << 18  # read at once
GUARD = re.compile(r"^'(?='*[-=+@])")  # the quote that keeps a spreadsheet from computing a cell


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


class NoDataError(BitgistError):
    """A file holds no recording. One that merely lies in a folder is passed over."""


class UnreadError(NoDataError):
    """A file is meant to be a recording, and cannot be read. Its class may not be passed over."""


def optional_reader(module: str, extra: str, kind: str, remedy: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UnreadError(
            f'{kind}, whose reader is not installed; run `pip install ".[{extra}]"` in the folder '
            f"of bitgist's source, or {remedy}"
        ) from None


@contextmanager
def parsing(kind: str, remedy: str, raised: type[BitgistError] = BitgistError) -> Iterator[None]:
    """Turns any failure of a library's reader into an error about the file."""
    try:
        yield
    except BitgistError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (EACCES, ENOSPC):
            raise  # no fault of the file's
        if "pickle" in str(error) or "Python objects" in str(error):
            raise BitgistError(
                "holds Python objects, which are unsafe to load; save arrays of numbers or of str"
            ) from None
        raise raised(f"is damaged, or is not {kind}; {remedy}") from None


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts a file's name in front of errors, which say what it is or has."""
    try:
        yield
    except BitgistError as error:
        raise BitgistError(f"{name} {error}") from None


class Rows(NamedTuple):
    """A block of a table."""

    columns: list[Cells]
    lines: NDArray[np.int64]  # each row's number in the file
    others: Sequence[tuple[int, str]] = ()  # the lines that are no rows, with their numbers

    def pick(self, index: Any) -> "Rows":
        return Rows([cells[index] for cells in self.columns], self.lines[index], self.others)


@dataclass
class Table:
    """Columns that have no meaning yet."""

    headings: list[str]  # "" where a column has none
    blocks: Callable[[Collection[int]], Iterator[Rows]]  # given the columns that hold numbers
    rate_hz: float | None = None  # where the file states it
    name: str = ""  # among the tables of one file
    stamped: bool = False  # the last column is the time at which a serial monitor got the line
    openers: Sequence[str] = ()  # the header and the line above the rows: again, they start a take

    @cached_property
    def head(self) -> Rows:
        """The first block, by which the meaning of each column is judged."""
        filled = (rows for rows in self.blocks(()) if len(rows.lines))
        return next(filled, Rows([], np.empty(0, np.int64)))


class Samples(NamedTuple):
    """A block of a recording. A take ends wherever the label, group or part changes."""

    values: Floats  # (rows, channels); NaN where a cell is empty
    times: Floats | None = None  # seconds
    labels: Cells | None = None
    groups: Cells | None = None
    parts: Cells | None = None
    spans: Cells | None = None  # like a label, a change ends a take but not the recording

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


def cells_of(values: Any) -> Cells:
    """Any library's values as numbers, or else as text, with dates written as a clock is."""
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return finite(array.astype(np.float64))
    if array.dtype.kind in "mM":
        array = np.datetime_as_string(array.astype(f"{array.dtype.kind}8[ns]").view("M8[ns]"))
    cells = (one.decode(errors="replace") if type(one) is bytes else one for one in array.tolist())
    return np.array(["" if cell is None else str(cell) for cell in cells], object)


def finite(values: Floats) -> Floats:
    """The values, with NaN for those near the largest float, which mark a failed reading."""
    return np.where(np.abs(values) < 1e30, values, np.nan)


def texts(cells: Cells, verbatim: bool = False) -> Cells:
    """Labels as text: trimmed, and 3 where a float array or a spreadsheet has 3.0."""

    def spell(text: str) -> str:
        if not verbatim:
            text = re.sub(r"^(-?\d+)\.0$", r"\1", text.strip().replace("\t", " "))
            text = "" if text in ("nan", "NaN", "<NA>", "#N/A") else text
        return GUARD.sub("", text)

    listed = (cells_of(cells) if cells.dtype.kind == "S" else cells).tolist()
    spelled = {cell: spell(str(cell)) for cell in set(listed)}
    return np.array([spelled[cell] for cell in listed], object)


def one_spelling(labels: Cells, usual: dict[str, str], notify: Notify) -> Cells:
    """The labels with one spelling for Walk, WALK and "walk.", though A and a stay two."""
    for label, _ in Counter(labels.tolist()).most_common():
        key = unicodedata.normalize("NFKC", label).rstrip(".")
        spelled = usual.setdefault(key.casefold() if len(key) > 1 else key, label)
        if spelled != label and key:
            labels[labels == label] = spelled
            notify(f"the label {label!r} is taken to be {spelled!r}")
    return labels


def table_of(headings: list[str], columns: list[Cells], rate_hz: float | None = None) -> Table:
    """A table of columns that are in memory already."""
    rows = Rows(columns, 1 + np.arange(len(columns[0])))
    return Table(headings, lambda _: iter([rows]), rate_hz)
