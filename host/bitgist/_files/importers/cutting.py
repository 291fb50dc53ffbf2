"""Cuts a table into takes, a piece at a time, and fills its short runs of empty cells."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgist._files.importers import clock
from bitgist._files.importers.notes import counted
from bitgist._files.importers.reading import Notify
from bitgist._files.importers.table import Block, Column, Floats, Table

FILLED_ROWS = 5  # a longer run of empty cells ends the take
_MEASURED_ROWS = 1 << 14  # a take's rate is that of so many first rows


class Rows(NamedTuple):
    take: int  # counts up from one take to the next
    label: str | None  # None when the table has no label column
    group: str
    values: Floats
    times: Floats | None = None
    rate_hz: float | None = None


def cut(table: Table, notify: Notify) -> Iterator[Rows]:
    if table.vectors:
        return _vectors(table.blocks, notify)
    return _timed(_filled(_stretches(table, notify), notify), notify)


def _vectors(blocks: Iterable[Block], notify: Notify) -> Iterator[Rows]:
    """One take for each label and group. A vector has no neighbours to fill its cells from."""
    takes: dict[tuple[object, ...], int] = {}
    incomplete = 0
    for block in blocks:
        whole = np.isfinite(block.values.sum(axis=1))
        incomplete += len(whole) - int(whole.sum())
        labels = [None] * len(whole) if block.labels is None else block.labels.tolist()
        groups = [""] * len(whole) if block.groups is None else block.groups.tolist()
        members: dict[tuple[Any, ...], list[int]] = {}
        for row, key in enumerate(zip(labels, groups, *block.parts, strict=True)):
            members.setdefault(key, []).append(row)
        for key, rows in members.items():
            kept = np.array(rows)[whole[rows]]
            if len(kept):
                yield Rows(takes.setdefault(key, len(takes)), key[0], key[1], block.values[kept])
    if incomplete:
        notify(f"skipped {counted(incomplete, 'row')} with empty cells")


def _stretches(table: Table, notify: Notify) -> Iterator[Rows]:
    """Rows between one change of label, group or part, or one gap in time, and the next."""
    take = gaps = 0
    before: list[object] = []
    last_time, longest = math.nan, math.inf
    for block in table.blocks:
        keys = [key for key in (block.labels, block.groups, *block.parts) if key is not None]
        starts = np.zeros(len(block.values), bool)
        for key in keys:
            starts[1:] |= key[1:] != key[:-1]
        starts[0] = [key[0] for key in keys] != before
        before = [key[-1] for key in keys]
        times = None if block.times is None else _without_holes(block.times, last_time)
        if times is not None:
            longest = clock.longest_step(times) if longest == math.inf else longest
            steps = np.diff(times, prepend=last_time)
            jumps = (np.abs(steps) > max(longest, table.clock_slack)) & ~starts
            gaps += int(jumps.sum())
            starts |= jumps
            last_time = times[-1]
        for start, stop in pairwise(sorted({0, *np.flatnonzero(starts).tolist(), len(starts)})):
            take += bool(starts[start])
            yield Rows(
                take,
                _at(block.labels, start),
                _at(block.groups, start) or "",
                block.values[start:stop],
                None if times is None else times[start:stop],
            )
    if gaps:
        notify(f"cut at {counted(gaps, 'gap')} in time")


def _at(column: Column | None, row: int) -> str | None:
    return None if column is None else str(column[row])


def _without_holes(times: Floats, last: float) -> Floats:
    known = np.flatnonzero(~np.isnan(times))
    if len(known) == len(times):
        return times
    if not len(known):
        return np.full(len(times), np.nan_to_num(last))
    return np.interp(np.arange(len(times)), known, times[known])


def _joined(first: Rows, second: Rows) -> Rows:
    timed = first.times is not None and second.times is not None
    return first._replace(
        values=np.concatenate([first.values, second.values]),
        times=np.concatenate([first.times, second.times]) if timed else None,
    )


def _part(rows: Rows, start: int, stop: int | None) -> Rows:
    times = None if rows.times is None else rows.times[start:stop]
    return rows._replace(values=rows.values[start:stop], times=times)


def _in_context(pieces: Iterator[Rows]) -> Iterator[tuple[Rows, int, int]]:
    """Overlapping runs of one stretch, with the range in each that sees far enough both ways."""
    reach = FILLED_ROWS + 1
    held, start = next(pieces), 0
    for piece in pieces:
        stop = len(held.values) - reach
        if stop > max(start, reach):
            yield held, start, stop
            held, start = _part(held, stop - reach, None), reach
        held = _joined(held, piece)
    yield held, start, len(held.values)


def _filled(stretches: Iterator[Rows], notify: Notify) -> Iterator[Rows]:
    take = filled = dropped = 0
    for _, pieces in groupby(stretches, attrgetter("take")):
        take += 1
        for rows, start, stop in _in_context(pieces):
            empty = np.isnan(rows.values)
            if not empty.any():
                yield _part(rows, start, stop)._replace(take=take)
                continue
            values, lost = _fill(rows.values, empty)
            rows, lost = _part(rows._replace(values=values), start, stop), lost[start:stop]
            filled += int(empty[start:stop][~lost].sum())
            dropped += int(lost.sum())
            edges = [0, *(np.flatnonzero(np.diff(lost)) + 1).tolist(), len(lost)]
            for first, last in pairwise(edges):
                if lost[first]:
                    take += 1
                else:
                    yield _part(rows, first, last)._replace(take=take)
    if filled:
        notify(f"filled {counted(filled, 'empty cell')} from the rows on either side")
    if dropped:
        notify(f"skipped {counted(dropped, 'row')} in long runs of empty cells, which end a take")


def _fill(values: Floats, empty: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.bool_]]:
    """The values interpolated, and which rows lie in a run too long for that."""
    values, lost = values.copy(), np.zeros(len(values), bool)
    for channel in np.flatnonzero(empty.any(axis=0)):
        holes, known = np.flatnonzero(empty[:, channel]), np.flatnonzero(~empty[:, channel])
        if not len(known):
            return values, np.ones(len(values), bool)
        runs = np.diff([-1, *known.tolist(), len(values)]) - 1
        lost[holes] |= runs[np.searchsorted(known, holes)] > FILLED_ROWS
        values[holes, channel] = np.interp(holes, known, values[known, channel])
    return values, lost


def _timed(stream: Iterator[Rows], notify: Notify) -> Iterator[Rows]:
    """Gives each take the rate that its times show."""
    rate = None
    uneven = False
    for _, group in groupby(stream, attrgetter("take")):
        pieces = iter(group)
        first = next(pieces)
        if first.times is None:
            yield first
            yield from pieces
            continue
        while len(first.values) < _MEASURED_ROWS and (piece := next(pieces, None)):
            first = _joined(first, piece)
        assert first.times is not None
        own = clock.measure_rate(first.times[:_MEASURED_ROWS])
        # A few ticks of a clock say less than the takes before did.
        if rate is None or len(np.unique(first.times[:_MEASURED_ROWS])) > 16:
            rate = own or rate
        yield first._replace(rate_hz=rate)
        uneven |= _strays_from(first.times, rate)
        for piece in pieces:
            yield piece._replace(rate_hz=rate)
            uneven |= piece.times is not None and _strays_from(piece.times, rate)
    if uneven:
        notify("its rate changes by over 20% within a take; rows are taken as evenly spaced")


def _strays_from(times: Floats, rate: float | None) -> bool:
    if not rate or len(times) < 128:
        return False
    quarters = [quarter for quarter in np.array_split(times, 4) if len(np.unique(quarter)) > 16]
    return any(abs((clock.measure_rate(part) or rate) / rate - 1) > 0.2 for part in quarters)
