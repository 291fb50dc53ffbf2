"""A recording's rows to takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, axis_order, known_unit, unit_for, unit_of
from bitgist._folder.takes import Take
from bitgist._importers import clock
from bitgist._importers.sources import Source
from bitgist._importers.table import Array, ReadOptions, Recording, Samples
from bitgist._words import counted, note
from bitgist_shared import limits

_Counts = defaultdict[str, Any]
_Pieces = Iterator[tuple[int, Samples, float | None, int]]  # number, rows, rate, first row

_FILLED_ROWS = 5  # a longer run of empty cells ends the take
_REACH = 1024  # rows on either side by which a row is judged
_NOTES = {
    "gap": "cut at {} in time",
    "hiccup": "kept rows together over {}, where a few are lost",
    "stray row": "skipped {} of zeros with no time",
    "empty cell": "filled {} from the rows on either side",
    "row": "skipped {} in long runs of empty cells, which end a take",
    "uneven take": "its rate changes by over 20% within {}; rows are taken as evenly spaced",
    "vector": "skipped {} with empty cells",
}


def cut(recording: Recording, source: Source, options: ReadOptions) -> Iterator[tuple[int, Take]]:
    """Pieces, each with its take's number. Rows that the file does not label have the label ""."""
    names, vectors = recording.names, recording.vectors
    if len(names) > (limit := limits.FEATURES if vectors else limits.CHANNELS):
        raise BitgistError(
            f"has {len(names):,} channels, and the limit is {limit:,}; pick some with --columns, "
            "or give --vectors or --windows if a row is a whole example"
        )
    units = list(zip(_given_units(names, options.units), recording.units, strict=True))
    if any(given and own and given != own for given, own in units):
        note("--units overrides the units that it states")
    in_place = vectors and not all(map(axis_of, names))
    order = list(range(len(names))) if in_place else axis_order(tuple(names))
    stored_names = tuple(names[at] for at in order)
    stored_units = tuple(unit_for(names[at], units[at][0] or units[at][1]) for at in order)
    counts: _Counts = defaultdict(int)
    number, pieces = None, _vectors if vectors else _stretches
    for number, piece, measured, first_row in pieces(recording.blocks, counts):
        rate = _rate(measured or recording.rate_hz, options.rate)
        take = Take(
            label=recording.label if piece.labels is None else str(piece.labels[0]),
            samples=piece.values if order == sorted(order) else piece.values[:, order],
            names=stored_names,
            units=stored_units,
            rate_hz=None if vectors else rate,
            vectors=vectors,
            source=source.name,
            group=("" if piece.groups is None else str(piece.groups[0])) or source.group,
            first_row=first_row,
        )
        yield number, take
    for what, text in _NOTES.items():
        if counts[what]:
            note(text.format(counted(int(counts[what]), what)))
    if number is None:
        raise BitgistError("has no row with all its channels; pick some with --columns")


def _rate(own: float | None, given: float | None) -> float | None:
    if given and own and abs(own / given - 1) > 0.05:
        note(f"shows {own:g} Hz, but is taken to be at {given:g} Hz, as --rate says")
    if (rate := given or own) is not None and not 1e-6 <= rate <= 1e7:
        raise BitgistError(f"cannot be at {rate:g} Hz; give its true rate with --rate")
    return rate


def _vectors(blocks: Iterable[Samples], counts: _Counts) -> _Pieces:
    """One take for each label and group. A vector has no neighbours to fill its cells from."""
    takes: dict[tuple[object, ...], int] = {}
    for block in blocks:
        whole = np.isfinite(block.values.sum(axis=1))
        counts["vector"] += np.sum(~whole)
        keys, members = [key for key in block[2:] if key is not None], defaultdict(list)
        for row in np.flatnonzero(whole):
            members[takes.setdefault(tuple(key[row] for key in keys), len(takes))].append(row)
        yield from ((take, block.pick(rows), None, 0) for take, rows in members.items())


def _in_context(blocks: Iterable[Samples]) -> Iterator[tuple[Samples, int, int]]:
    """Overlapping runs of rows, with the range in each that sees far enough both ways."""
    held, start = None, 0
    for block in blocks:
        if held is not None and (stop := len(held.values) - _REACH) > start + _REACH:
            yield held, start, stop
            held, start = held.pick(slice(stop - _REACH, None)), _REACH
        held = block if held is None else held.then(block)
    if held is not None:
        yield held, start, len(held.values)


def _stretches(blocks: Iterable[Samples], counts: _Counts) -> _Pieces:
    take, rate, began, played = 0, None, 0, 0
    for block, first, last in _in_context(blocks):
        steps = None if block.times is None else block.times[1:] - block.times[:-1]
        if irregular := steps is not None and not clock.is_even(steps):
            block, kept = _with_times(block)
            counts["stray row"] += np.sum(~kept[first:last])
            first, last = int(kept[:first].sum()), int(kept[:last].sum())
        own, breaks = slice(first, last), np.arange(len(block.values)) == 0
        for cells in (one for one in (block.groups, block.parts) if one is not None):
            breaks[1:] |= cells[1:] != cells[:-1]
        starts = breaks.copy()  # a new label starts a take, and does not break the recording
        if (key := block.labels if block.spans is None else block.spans) is not None:
            starts[1:] |= key[1:] != key[:-1]
        if irregular and block.times is not None:
            steps = np.diff(block.times)
            gaps, hiccups = (np.r_[False, one] for one in clock.find_gaps(block.times))
            counts["gap"] += (gaps & ~starts)[own].sum()
            counts["hiccup"] += (hiccups & ~starts)[own].sum()
            starts, breaks = starts | gaps, breaks | gaps
        # A few ticks of a clock say less than the whole file does.
        usual = steps is not None and starts[1:].any() and clock.measure_rate(steps[~starts[1:]])
        values, lost = _filled(block.values, starts, own, counts)
        starts[1:] |= lost[1:] != lost[:-1]
        for start, stop in pairwise([*np.flatnonzero(starts).tolist(), len(starts)]):
            if lost[start] or max(start, first) >= min(stop, last):
                continue
            if start >= first:
                take += 1
                played = began = 0 if breaks[start] or lost[start - 1] else played
                if steps is not None:
                    within = steps[start : stop - 1]
                    long = np.count_nonzero(within) > 16
                    rate = (not long and usual) or clock.measure_rate(within)
                    counts["uneven take"] += irregular and long and _is_uneven(within)
            rows = slice(max(start, first), min(stop, last))
            played += rows.stop - rows.start
            yield take, block._replace(values=values).pick(rows), rate, began
        if counts["gap"] > 20 and counts["gap"] * 8 > counts["rows"] + last - first:
            raise BitgistError(
                "has a clock that jumps every few rows; if several devices take turns, give "
                "--device-column, or else --time-column, or --ignore-columns with --rate"
            )
        counts["rows"] += last - first


def _with_times(block: Samples) -> tuple[Samples, Array]:
    """The rows that are samples, each with a time, and which rows those were."""
    assert block.times is not None
    times, values = block.times, block.values
    timed, kept = ~np.isnan(times), np.ones(len(times), bool)
    if np.count_nonzero(times[timed]) > 2 and (strays := clock.find_strays(times[timed])).any():
        at, sound = np.flatnonzero(timed)[strays], values[timed][~strays]
        kept[at] = np.nan_to_num(values[at]).any(axis=1)
        # A row whose values are as wrong as its time is left to be cut off.
        timed[at] = far_from(values[at], sound) & kept[at]
    if not timed.all():
        block, known = block.pick(kept), np.flatnonzero(timed[kept])
        rows = np.arange(len(block.values))
        times = np.interp(rows, known, times[timed]) if len(known) else np.zeros(len(rows))
        block = block._replace(times=times)
    return block, kept


def far_from(rows: Array, others: Array) -> Array:
    """The rows that lie beyond the others by half their range, in any channel."""
    low, high = np.fmin.reduce(others, initial=np.inf), np.fmax.reduce(others, initial=-np.inf)
    return np.asarray(np.any(np.abs(rows - (low + high) / 2) > high - low, axis=1))


def _filled(values: Array, starts: Array, own: slice, counts: _Counts) -> tuple[Array, Array]:
    """Empty cells interpolated within their take, and which rows lie in a run too long for that."""
    empty, lost = np.isnan(values), np.zeros(len(values), bool)
    if not empty.any():
        return values, lost
    values = values.copy()
    for start, stop in pairwise([*np.flatnonzero(starts).tolist(), len(starts)]):
        for channel in np.flatnonzero(empty[start:stop].any(axis=0)):
            column = values[start:stop, channel]
            holes, known = np.flatnonzero(np.isnan(column)), np.flatnonzero(~np.isnan(column))
            runs = np.diff(known, prepend=-1, append=len(column)) - 1
            too_long = runs[np.searchsorted(known, holes)] > _FILLED_ROWS
            lost[start + holes] |= too_long | (not len(known))
            column[holes] = np.interp(holes, known, column[known]) if len(known) else 0
    counts["empty cell"] += empty[own][~lost[own]].sum()
    counts["row"] += lost[own].sum()
    return values, lost


def _is_uneven(steps: Array) -> bool:
    quarters = steps[: len(steps) // 4 * 4].reshape(4, -1).sum(axis=1)
    return len(steps) > 128 and bool(np.ptp(quarters) > 0.4 * quarters.mean() + 2 * steps.max())


def _given_units(names: list[str], given: tuple[str, ...]) -> list[str]:
    """--units, spread over the channels in the file's order."""
    units = [unit_of(unit) for unit in given] or [""] * len(names)
    if len(units) == len(names):
        return units
    if unknown := [unit for unit in given if unit and not known_unit(unit)]:
        raise BitgistError(
            f"cannot be in {unknown[0]!r}, which is no known unit; use g, mg, m/s^2, dps, rad/s or "
            "counts, or give a unit for every channel"
        )
    sensors = [axis[:2] if (axis := axis_of(name)) else name for name in names]
    if not any(names) and len(names) % 3 == 0:
        sensors = [str(at // 3) for at in range(len(names))]
    distinct = list(dict.fromkeys(sensors))
    if len(units) == len(distinct):
        return [units[distinct.index(sensor)] for sensor in sensors]
    mixed = len({axis.sensor for axis in map(axis_of, names) if axis}) > 1
    if len(units) == 1 and (units[0] == "counts" or not mixed):
        return units * len(names)
    raise BitgistError(
        f"has {len(names)} channels, which --units {','.join(given)} does not fit; give a unit "
        "for each sensor, as in g,dps, or for each channel"
    )
