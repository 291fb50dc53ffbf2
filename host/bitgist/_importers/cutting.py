"""Step 3: a recording's rows, or its ready-made windows, to takes."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, axis_order, known_unit, split_unit, unit_for, unit_of
from bitgist._folder.overlaps import related
from bitgist._folder.takes import Take
from bitgist._importers import clock
from bitgist._importers.sources import Source
from bitgist._importers.table import Cells, Floats, Mask, ReadOptions, Recording, Samples
from bitgist._words import Notify, counted
from bitgist_shared import limits

_Counts = defaultdict[str, Any]
_Pieces = Iterator[tuple[int, Samples, float | None, int]]  # number, rows, rate, first row

FILLED_ROWS = 5  # a longer run of empty cells ends the take
_RATES_HZ = 1e-6, 1e7  # outside these, a rate is a mistake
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
_NUMBERED = re.compile(r"(.*?)[\W_]*t?(\d+)\]?|t?(\d+)[\W_]*(.+)")  # a heading such as x0
_SHORTEST = 4  # samples of a window


def cut(
    recordings: list[Recording], source: Source, options: ReadOptions, notify: Notify
) -> Iterator[tuple[int, Take]]:
    """Pieces, each with its take's number. Rows that the file does not label have the label ""."""
    taken = 0
    by_table = source.origin in ("name", "file") and any(one.label for one in recordings)
    for recording in recordings:
        order, names, units = stored_channels(recording, options.units, notify)
        label = (recording.label or source.label) if by_table else ""
        counts: _Counts = defaultdict(int)
        first, pieces = taken + 1, _vectors if recording.vectors else _stretches
        for number, piece, measured, first_row in pieces(recording.blocks, counts):
            rate = _rate(measured or recording.rate_hz, options.rate, notify)
            take = Take(
                label if piece.labels is None else str(piece.labels[0]),
                piece.values if order == sorted(order) else piece.values[:, order],
                names=names,
                units=units,
                rate_hz=None if recording.vectors else rate,
                vectors=recording.vectors,
                source=source.name,
                group=("" if piece.groups is None else str(piece.groups[0])) or source.group,
                first_row=first_row,
            )
            taken = max(taken, first + number)
            yield first + number, take
        for what, note in _NOTES.items():
            if counts[what]:
                notify(note.format(counted(int(counts[what]), what)))
        if taken < first:
            raise BitgistError("has no row with all its channels; pick some with --columns")


def _rate(own: float | None, given: float | None, notify: Notify) -> float | None:
    if given and own and abs(own / given - 1) > 0.05:
        notify(f"shows {own:g} Hz, but is taken to be at {given:g} Hz, as --rate says")
    if (rate := given or own) is not None and not _RATES_HZ[0] <= rate <= _RATES_HZ[1]:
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


def _with_times(block: Samples) -> tuple[Samples, Mask]:
    """The rows that are samples, each with a time, and which rows those were."""
    assert block.times is not None
    times, values = block.times, block.values
    timed = ~np.isnan(times)
    kept = np.ones(len(times), bool)
    if np.count_nonzero(times[timed]) > 2 and (strays := clock.find_strays(times[timed])).any():
        at, sound = np.flatnonzero(timed)[strays], values[timed][~strays]
        kept[at] = np.nan_to_num(values[at]).any(axis=1)
        # A row whose values are as wrong as its time is left to be cut off.
        timed[at] = far_from(values[at], sound) & kept[at]
    if not timed.all():
        block, known = block.pick(kept), np.flatnonzero(timed[kept])
        rows = np.arange(len(block.values))
        block = block._replace(
            times=np.interp(rows, known, times[timed]) if len(known) else np.zeros(len(rows))
        )
    return block, kept


def far_from(rows: Floats, others: Floats) -> Mask:
    """The rows that lie beyond the others by half their range, in any channel."""
    low, high = np.fmin.reduce(others, initial=np.inf), np.fmax.reduce(others, initial=-np.inf)
    return np.asarray(np.any(np.abs(rows - (low + high) / 2) > high - low, axis=1))


def _filled(values: Floats, starts: Mask, own: slice, counts: _Counts) -> tuple[Floats, Mask]:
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
            too_long = runs[np.searchsorted(known, holes)] > FILLED_ROWS
            lost[start + holes] |= too_long | (not len(known))
            column[holes] = np.interp(holes, known, column[known]) if len(known) else 0
    counts["empty cell"] += empty[own][~lost[own]].sum()
    counts["row"] += lost[own].sum()
    return values, lost


def _is_uneven(steps: Floats) -> bool:
    quarters = steps[: len(steps) // 4 * 4].reshape(4, -1).sum(axis=1)
    return len(steps) > 128 and bool(np.ptp(quarters) > 0.4 * quarters.mean() + 2 * steps.max())


class RowLayout(NamedTuple):
    names: list[str]
    places: NDArray[np.intp] | None  # (time, channel) to column; None if the values must tell
    batches: bool = False  # of one recording, and not windows that each stand alone


def row_layout(headings: list[str], options: ReadOptions, rows: Floats) -> RowLayout | None:
    """How a row holds several samples, if headings such as x0, y0, z0, x1 or the options say so."""
    series: dict[str, dict[int, int]] = {}
    unnamed = not any(headings) and len(headings) > 8 and len(rows) > 32 and not options.windows
    for column, heading in enumerate(headings):
        heading = f"{'xyz'[column % 3]}{column // 3}" if unnamed else heading
        if found := _NUMBERED.fullmatch(heading):
            name = found[4] if found[1] is None else found[1]
            series.setdefault(name, {})[int(found[2] or found[3])] = column
    lengths = {len(columns) for columns in series.values()}
    if len(series) > 1 and len(lengths) == 1 and max(lengths) * len(series) == len(headings):
        places = np.array([[own[time] for time in sorted(own)] for own in series.values()]).T
        by_axes = all(map(axis_of, series))
        if by_axes and len(places) > 1 and len(rows) > 8:
            # The batches of one signal run on from row to row. Numbered sensors do not.
            batches = np.nan_to_num(rows[:, places])
            within, over = np.diff(batches, axis=1), batches[1:, 0] - batches[:-1, -1]
            slow = np.abs(np.diff(batches, axis=0)).mean()
            if max(np.abs(within).mean(), np.abs(over).mean()) < 0.85 * slow:
                return RowLayout(list(series), places, batches=True)
        wide = by_axes and not unnamed and len(headings) > limits.CHANNELS
        if len(places) >= _SHORTEST and (wide or len(series) == len(options.windows)):
            return RowLayout(list(series), places)
    if not options.windows:
        return None
    if len(headings) % len(options.windows) or len(headings) == len(options.windows):
        raise BitgistError(
            f"has {len(headings):,} values in a row, which do not make a window of "
            f"{len(options.windows)} channels; check --windows, or leave some out with --columns"
        )
    return RowLayout(list(options.windows), None)


def unfold(recording: Recording, layout: RowLayout, notify: Notify) -> Recording:
    """The table with a row for each sample."""

    def windows() -> Iterator[tuple[Floats, Cells | None, Cells | None]]:
        places = layout.places
        for block in recording.blocks:
            if places is None:
                places = _smoother(block.values, len(layout.names), notify)
            yield block.values[:, places], block.labels, block.groups

    names, units = zip(*map(split_unit, layout.names), strict=True)
    if layout.places is not None:
        units = tuple(recording.units[column] for column in layout.places[0])
    blocks = window_blocks(windows(), notify)
    if layout.batches and (places := layout.places) is not None:
        notify(f"each row is read as a batch of {len(places)} samples")
        blocks = (
            block.pick(np.arange(len(block.values)).repeat(len(places)))._replace(
                values=block.values[:, places].reshape(-1, len(names))
            )
            for block in recording.blocks
        )
    return Recording(list(names), list(units), blocks, recording.rate_hz)


def _smoother(rows: Floats, channels: int, notify: Notify) -> NDArray[np.intp]:
    """Of x, y, z, x, y, z and x, x, y, y, z, z, the order in which the signals are smoother."""
    columns = np.arange(rows.shape[1])
    interleaved, in_turn = columns.reshape(-1, channels), columns.reshape(channels, -1).T
    if channels == 1:
        return interleaved
    sample = np.nan_to_num(rows[:200])
    # Read wrongly, a channel jumps between sensors, or moves several samples at a time.
    rough = [np.abs(np.diff(sample[:, order], axis=1)).mean() for order in (interleaved, in_turn)]
    if max(rough) < 1.15 * min(rough):
        raise BitgistError(
            "does not show whether a row goes sample by sample or channel by channel; head its "
            "columns x0, y0, z0, x1 and so on, in their order"
        )
    by_sample = rough[0] <= rough[1]
    order = "sample by sample" if by_sample else "channel by channel"
    notify(f"a row is read {order}, which gives the smoother signals")
    return interleaved if by_sample else in_turn


def window_blocks(
    batches: Iterable[tuple[Floats, Cells | None, Cells | None]], notify: Notify
) -> Iterator[Samples]:
    """Blocks from batches of (window, time, channel) values with their labels and groups."""
    count = 0
    for values, labels, groups in batches:
        windows, length, channels = values.shape
        if not count:
            notify(f"holds windows of {length:,} samples; each becomes a take")
        if groups is None and len(set(firsts := related(list(values), 24))) < windows:
            notify("its windows overlap; each run of them is held out as one")
            runs = [f"run {hashlib.sha256(values[at].tobytes()).hexdigest()[:8]}" for at in firsts]
            groups = np.array(runs, object)
        each = Samples(np.empty(windows), None, labels, groups, count + np.arange(windows))
        yield each.pick(np.arange(windows).repeat(length))._replace(
            values=values.reshape(-1, channels)
        )
        count += windows


def stored_channels(
    recording: Recording, given: tuple[str, ...], notify: Notify
) -> tuple[list[int], tuple[str, ...], tuple[str, ...]]:
    """The order in which the channels are stored, with their names and units in that order."""
    names, limit = recording.names, limits.FEATURES if recording.vectors else limits.CHANNELS
    if len(names) > limit:
        raise BitgistError(
            f"has {len(names):,} channels, and the limit is {limit:,}; pick some with --columns, "
            "or give --vectors or --windows if a row is a whole example"
        )
    pairs = list(zip(_given_units(names, given), recording.units, strict=True))
    if any(new and old and new != old for new, old in pairs):
        notify("--units overrides the units that it states")
    units = [unit_for(name, new or old) for name, (new, old) in zip(names, pairs, strict=True)]
    in_place = recording.vectors and not all(map(axis_of, names))
    order = list(range(len(names))) if in_place else axis_order(tuple(names))
    return order, tuple(names[at] for at in order), tuple(units[at] for at in order)


def _given_units(names: list[str], given: tuple[str, ...]) -> list[str]:
    """--units, spread over the channels in the file's order."""
    if not given:
        return [""] * len(names)
    units = [unit_of(unit) for unit in given]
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
