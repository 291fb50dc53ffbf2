"""Text with separators, as a sheet."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers import printed
from bitgist._files.importers.layout import (
    MIXED,
    SINGLE,
    SPACES,
    Layout,
    find_layout,
    is_blank,
    is_row,
    split,
)
from bitgist._files.importers.notes import counted
from bitgist._files.importers.reading import NoDataError, Notify, ReadOptions
from bitgist._files.importers.table import HEAD_ROWS, Cells, Column, Sheet
from bitgist._files.importers.text import Lines
from bitgist_shared import limits

_QUOTED_LINES = 8  # that one quoted cell may run over


def text_sheet(read: Callable[[], Iterator[Lines]], options: ReadOptions, notify: Notify) -> Sheet:
    """`read` starts from the top each time that it is called."""
    start = next(read(), None)
    if start is None:
        raise NoDataError("is empty; export it again")
    if sheet := printed.sheet(start, read):
        return sheet
    layout = find_layout(
        [line or "" for line in _rejoined(start.texts[: 2 * HEAD_ROWS])], options.decimal
    )
    if layout.width > limits.FEATURES + 8:
        raise BitgistError(
            f"has {layout.width:,} values in a row, and the limit is {limits.FEATURES:,}; "
            "give each sample a line"
        )
    if layout.remarks:
        notify(f"skipped {counted(layout.remarks, 'line')} above the table")
    stamped = start.stamps is not None

    def below_header(lines: Lines, rows: int | None = None) -> Lines:
        kept = slice(layout.start, rows and layout.start + rows)
        return Lines(1 + layout.start, lines.texts[kept], lines.stamps and lines.stamps[kept])

    def blocks(numeric: Collection[int]) -> Iterator[Cells]:
        stream = read()
        for lines in chain([below_header(next(stream))], stream):
            yield _cells(lines, layout, numeric, stamped)

    head = _cells(below_header(start, HEAD_ROWS), layout, (), stamped)
    return Sheet(layout.headings + [""] * stamped, head, blocks, stamped, layout.rate_hz)


def _cells(lines: Lines, layout: Layout, numeric: Collection[int], stamped: bool) -> Cells:
    columns = _parse_at_once(lines.texts, layout, numeric)
    if columns is None:
        cells = _parse_by_line(lines, layout)
    else:
        cells = Cells(columns, lines.first + np.arange(len(lines.texts)))
    if stamped:
        stamps = np.array(lines.stamps or [""] * len(lines.texts), object)
        cells.columns.append(stamps[cells.lines - lines.first])
    return cells


def _parse_at_once(
    texts: list[str], layout: Layout, numeric: Collection[int]
) -> list[Column] | None:
    """NumPy's parser, for a block in which every line is a row. It takes a third of the time."""
    if layout.separator in (MIXED, SINGLE) or not numeric or not texts or "" in texts:
        return None
    if layout.separator != ";" and texts[0].endswith(";"):
        texts = [line.rstrip(";") for line in texts]
    kinds = [(str(at), np.float64 if at in numeric else object) for at in range(layout.width)]
    separator = None if layout.separator == SPACES else layout.separator
    # NumPy takes a quote after a space as text, and warns of a block with no rows.
    if texts[0].strip() and (separator is None or f'{separator} "' not in "".join(texts)):
        with suppress(ValueError):
            rows = np.loadtxt(texts, kinds, None, separator, quotechar='"', ndmin=1)
            if len(rows) == len(texts):
                return [rows[name] for name, _ in kinds]
    return None


def _parse_by_line(lines: Lines, layout: Layout) -> Cells:
    separator, width, texts = layout.separator, layout.width, _rejoined(lines.texts)
    cells = Cells([], np.empty(0, np.int64))
    rows: list[list[str]] = []
    numbers = []
    witness = layout.numeric[-1]
    for number, line in enumerate(texts, lines.first):
        if line is None:
            continue
        row = split(line, separator)
        # Nearly every line passes this cheap test, and only the others are looked at closely.
        if len(row) != width or not row[witness][-1:].isdigit() or row[witness][0].isalpha():
            if is_blank(line):
                cells.blanks.append(len(rows))
                continue
            if len(row) > width and not "".join(row[width:]).strip():
                del row[width:]
            if len(row) != width or not is_row(row, layout.numeric):
                if _is_header(row, number, layout):
                    cells.restarts.append(len(rows))
                elif not line.startswith("```"):
                    cells.skipped.append((number, line))
                continue
        rows.append(row)
        numbers.append(number)
    table = np.array(list(chain.from_iterable(rows)), object).reshape(len(rows), width)
    cells.columns, cells.lines = list(table.T), np.array(numbers, np.int64)
    return cells


def _is_header(row: list[str], number: int, layout: Layout) -> bool:
    """Whether the header comes again, as when a board restarts or files are joined."""
    row = [cell.strip() for cell in row]
    if row == layout.header:
        return True
    if len(row) >= layout.width > 1 and len({*row} & {*layout.header} - {""}) > 0:
        raise BitgistError(
            f"has a different header on line {number}; put each table in a file of its own"
        )
    return False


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
