"""Turns a sheet into a table of channels, times and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers import clock, windows
from bitgist._files.importers.channels import SECONDS, axis_of
from bitgist._files.importers.columns import assign_roles
from bitgist._files.importers.exporting import export_roles
from bitgist._files.importers.fields import CHANNEL, GROUP, LABEL, PART, TIME, Field, read_fields
from bitgist._files.importers.notes import counted
from bitgist._files.importers.numbers import read_numbers
from bitgist._files.importers.reading import NoDataError, Notify, ReadOptions
from bitgist._files.importers.table import Block, Cells, Column, Floats, Sheet, Table
from bitgist_shared import limits

_SHORTEST_TAKE = 4  # rows between blank lines; fewer are a matter of spacing
_RECEIVING_SECONDS = 0.5  # a busy computer may take this long to note a line's arrival
_TOTALS = 6  # rows
_SUMMARY = re.compile("totals?|sum|summe|mean|average|avg|median|min|max|std|stdev|count")
_GUARDED = re.compile(r"^'(?='*[-=+@])")  # the quote that keeps a spreadsheet from computing a cell


def table_of(sheet: Sheet, options: ReadOptions, notify: Notify) -> Table:
    sheet.headings = [_GUARDED.sub("", heading) for heading in sheet.headings]
    fields = read_fields(sheet, options.decimal)
    exported = not options.columns and export_roles(fields)
    if not exported:
        assign_roles(fields, sheet.stamped, options, notify)
    channels = [one for one in fields if one.role == CHANNEL]
    if not channels:
        raise NoDataError("has no column of sensor values; name its columns with --columns")
    names, units = [one.name for one in channels], [one.unit for one in channels]
    if exported:
        layout, vectors = None, options.vectors or fields[3].name == "vector"
    else:
        layout = None if options.vectors else windows.row_layout(names, options)
        vectors = not layout and _holds_vectors(fields, channels, options, notify)
    if vectors and not options.label and not any(one.role == LABEL for one in fields):
        notify("has no label column; if its last column is one, give --columns ...,label")
    time = None if vectors or layout else _choose_time(fields, options, notify)
    reader = _Reader(sheet, fields, time, notify, not vectors and not layout, exported)
    slack = _RECEIVING_SECONDS if sheet.stamped and fields[-1].role == TIME else 0.0
    table = Table(names, units, reader.blocks(), sheet.rate_hz, vectors, slack)
    return windows.unfold(table, layout, notify) if layout else table


def texts(column: Column, verbatim: bool = False) -> Column:
    """Labels as text: trimmed, and 3 where a float array or a spreadsheet has 3.0."""
    cells = column.tolist()
    spelled = {
        cell: _GUARDED.sub("", str(cell)) if verbatim else _text(cell) for cell in set(cells)
    }
    return np.array([spelled[cell] for cell in cells], object)


def _text(cell: object) -> str:
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    text = re.sub(r"^(-?\d+)\.0$", r"\1", text.replace("\t", " "))
    return "" if text in ("nan", "NaN", "<NA>", "#N/A") else _GUARDED.sub("", text)


def _has_digit(cell: object) -> bool:
    return any(map(str.isdigit, str(cell)))


def _holds_vectors(
    fields: list[Field], channels: list[Field], options: ReadOptions, notify: Notify
) -> bool:
    if options.vectors:
        return True
    if options.rate or any(one.role == TIME for one in fields):
        return False
    label = next((one for one in fields if one.role == LABEL), None)
    if len(channels) > limits.CHANNELS:
        reason = f"it has {len(channels):,} columns"
    elif label and label.changes > 0.25:
        reason = "its label changes from row to row"
    elif label and not any(axis_of(one.name) for one in channels) and _unrelated(channels, label):
        reason = "its rows are no more like their neighbours than like any others"
    else:
        return False
    notify(f"each row is read as a vector, since {reason}; --rate or --windows says otherwise")
    return True


def _unrelated(channels: list[Field], label: Field) -> bool:
    values = np.stack([one.values for one in channels], axis=1)
    values = values[(label.cells == label.cells[0]) & ~np.isnan(values).any(axis=1)]
    if len(values) < 8:
        return True
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-30)
    likeness = np.abs(np.mean(values[1:] * values[:-1], axis=0))
    return bool(likeness.max() < 0.15 + 2 / np.sqrt(len(values)))


def _choose_time(
    fields: list[Field], options: ReadOptions, notify: Notify
) -> Callable[[Cells], Floats] | None:
    """A function that reads the best time column, in seconds."""
    times = [one for one in fields if one.role == TIME]
    rising = [one for one in times if one.rises]
    if not rising:
        for one in times:
            if np.any(one.steps < 0):
                raise BitgistError(
                    f"is not in order of time ({one.title}); sort it with the oldest row first, "
                    "or give --vectors if each row is an example of its own"
                )
            if len(one.values) > 1 and not options.rate:
                notify(f"{one.title} never changes, so it gives no rate; --rate does")
        return None
    # The finest clock, and of equals the one that states its unit.
    best = max(rising, key=lambda one: (round(one.changes, 1), bool(one.time_unit)))
    if best.kind == "clock":
        reader = clock.ClockReader()
        return lambda cells: reader.read(cells.columns[best.at])
    unit = best.time_unit
    if not unit:
        unit = clock.unit_by_size(best.values[~np.isnan(best.values)])
        if not options.rate:
            notify(
                f"{best.title} has no unit; by the size of its values it is taken to be in "
                f"{clock.UNIT_NAMES[unit]} (--rate corrects the rate)"
            )
    scale = SECONDS.get(unit, 86400.0)
    return lambda cells: read_numbers(cells.columns[best.at], best.spelling)[0] * scale


class _Reader:
    def __init__(
        self,
        sheet: Sheet,
        fields: list[Field],
        time: Callable[[Cells], Floats] | None,
        notify: Notify,
        cut: bool,
        exported: bool,
    ) -> None:
        self._sheet, self._time, self._notify, self._cut = sheet, time, notify, cut
        self._roles = {
            role: [one for one in fields if one.role == role]
            for role in (CHANNEL, TIME, LABEL, GROUP, PART)
        }
        self._numeric = {
            one.at
            for one in fields
            if one.role in (CHANNEL, TIME) and one.kind == "number" and one.spelling.plain
        }
        self._rows = 0
        self._strays = _Count()  # lines that are no rows
        self._garbled = _Count()  # cells that are no numbers
        self._blanks_cut: bool | None = None
        self._part = 0
        self._spellings: dict[str, str] = {}
        self._exported = exported

    def blocks(self) -> Iterator[Block]:
        for cells in self._sheet.blocks(self._numeric):
            cells = self._without_totals(cells)
            self._rows += len(cells.lines)
            if cells.skipped:
                self._strays.add(len(cells.skipped), *cells.skipped[0])
            block = self._block(cells)
            self._check()
            if len(cells.lines):
                yield block
        if self._strays.total:
            total = counted(self._strays.total, "line")
            self._notify(f"skipped {total} unlike the table's rows, such as {self._strays.first}")
        if self._garbled.total:
            total = counted(self._garbled.total, "cell")
            self._notify(f"took {total} with no number as empty, such as {self._garbled.first}")

    def _without_totals(self, cells: Cells) -> Cells:
        """Spreadsheets sum a table up in its last rows, which have a word or nothing for a time."""
        marks = [one for one in self._roles[TIME] if not np.isnan(one.values[:-_TOTALS]).any()]
        first, end = cells.columns[0], len(cells.lines)
        labelled = any(one.at == 0 for one in self._roles[LABEL])
        while end > max(0, len(cells.lines) - _TOTALS):
            word = str(first[end - 1]).strip(" :").lower()
            timeless = any(not _has_digit(cells.columns[one.at][end - 1]) for one in marks)
            if not (timeless or word == "total" or (_SUMMARY.fullmatch(word) and not labelled)):
                break
            end -= 1
            cells.skipped.append((int(cells.lines[end]), f"{first[end]},..."))
        return replace(cells, columns=[one[:end] for one in cells.columns], lines=cells.lines[:end])

    def _check(self) -> None:
        """A few faults are noise on a wire. Many mean that the file is not understood."""
        if self._strays.total > 10 + self._rows // 4:
            raise BitgistError(
                f"has {self._strays.total:,} lines unlike its other rows, such as "
                f"{self._strays.first}; give every row the same columns"
            )
        if self._garbled.total > 1 + self._rows // 100:
            raise BitgistError(
                f"has {self._garbled.total:,} cells that are not numbers, such as "
                f"{self._garbled.first}; write them as -12.5, or leave them out with --columns"
            )

    def _block(self, cells: Cells) -> Block:
        values = np.empty((len(cells.lines), len(self._roles[CHANNEL])), order="F")
        for channel, one in enumerate(self._roles[CHANNEL]):
            column = cells.columns[one.at]
            values[:, channel], garbled = read_numbers(column, one.spelling)
            if garbled:
                self._garbled.add(len(garbled), int(cells.lines[garbled[0]]), column[garbled[0]])
        labels, groups, parts = (
            [texts(cells.columns[one.at], self._exported) for one in self._roles[role]]
            for role in (LABEL, GROUP, PART)
        )
        return Block(
            values,
            self._time(cells) if self._time else None,
            self._one_spelling(labels[0]) if labels else None,
            groups[0] if groups else None,
            [*parts, *groups[1:], self._numbered(cells)] if self._cut else parts,
        )

    def _one_spelling(self, labels: Column) -> Column:
        """Walk, WALK and "walk." in one column are one label, though A and a are two."""
        if self._exported:
            return labels
        for label, _ in Counter(labels.tolist()).most_common():
            key = unicodedata.normalize("NFKC", label).rstrip(".")
            usual = self._spellings.setdefault(key.casefold() if len(key) > 1 else key, label)
            if usual != label and key:
                labels[labels == label] = usual
                self._notify(f"the label {label!r} is taken to be {usual!r}")
        return labels

    def _numbered(self, cells: Cells) -> Column:
        """Counts up at each repeated header, and at blank lines if those separate takes."""
        starts = cells.restarts
        if cells.blanks and self._time is None:
            if self._blanks_cut is None:
                self._blanks_cut = self._evenly_spaced()
            starts = starts + cells.blanks * self._blanks_cut
        marks = np.bincount(np.array(starts, np.int64), minlength=len(cells.lines) + 1)
        numbers = self._part + np.cumsum(marks)
        self._part = int(numbers[-1])
        return numbers[: len(cells.lines)]

    def _evenly_spaced(self) -> bool:
        """Whether blank lines cut the whole file into equal blocks. Reads it once more."""
        lengths: set[int] = set()
        blocks = rows = begun = 0
        for cells in self._sheet.blocks(self._numeric):
            edges = np.unique([begun, *(rows + row for row in cells.blanks)])
            lengths.update(np.diff(edges).tolist())
            blocks, begun = blocks + len(edges) - 1, int(edges[-1])
            rows += len(cells.lines)
        if rows > begun:
            lengths.add(rows - begun)
            blocks += 1
        if blocks < 2 or max(lengths) < _SHORTEST_TAKE:
            return False
        if len(lengths) == 1:
            self._notify(f"blank lines separate {blocks:,} takes of {max(lengths):,} rows")
        else:
            self._notify(
                f"skipped its blank lines, since the blocks between them are not equally long "
                f"({min(lengths):,} to {max(lengths):,} rows); if they are takes, give each a file"
            )
        return len(lengths) == 1


class _Count:
    """How often a fault came, and where first."""

    def __init__(self) -> None:
        self.total = 0
        self.first = ""

    def add(self, count: int, line: int, text: str) -> None:
        self.total += count
        self.first = self.first or f"{text.strip()[:40]!r} on line {line}"
