"""Rows and arrays that hold whole windows, or batches of samples."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, named
from bitgist._folder.overlaps import related
from bitgist._importers.table import Array, ReadOptions, Recording, Samples
from bitgist._words import note
from bitgist_shared import limits

_NUMBERED = re.compile(r"(.*?)[\W_]*t?(\d+)\]?|t?(\d+)[\W_]*(.+)")  # a heading such as x0
_SHORTEST = 4  # samples of a window


class RowLayout(NamedTuple):
    names: list[str]
    places: Array | None  # (time, channel) to column; None if the values must tell
    batches: bool = False  # of one recording, and not windows that each stand alone


def row_layout(headings: list[str], options: ReadOptions, rows: Array) -> RowLayout | None:
    """How a row holds several samples, if headings such as x0, y0, z0, x1 or the options say so."""
    series: dict[str, dict[int, int]] = {}
    unnamed = not any(headings) and len(headings) > 8 and len(rows) > 32 and not options.windows
    for column, heading in enumerate(headings):
        heading = f"{'xyz'[column % 3]}{column // 3}" if unnamed else heading
        if found := _NUMBERED.fullmatch(heading):
            series.setdefault(found[4] or found[1], {})[int(found[2] or found[3])] = column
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
                note(f"each row is read as a batch of {len(places)} samples")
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


def unfold(recording: Recording, layout: RowLayout) -> Recording:
    """The recording with a row for each sample."""

    def windows(places: Array | None) -> Iterator[Samples]:
        for block in recording.blocks:
            places = _smoother(block.values, len(layout.names)) if places is None else places
            yield block._replace(values=block.values[:, places])

    names, units = named(len(layout.names), layout.names)
    if layout.places is not None:
        units = [recording.units[column] for column in layout.places[0]]
    blocks = windows(layout.places)
    blocks = map(_flat, blocks) if layout.batches else each_a_take(blocks)
    return Recording(names, units, blocks, recording.rate_hz)


def _smoother(rows: Array, channels: int) -> Array:
    """Of x, y, z, x, y, z and x, x, y, y, z, z, the order in which the signals are smoother."""
    columns = np.arange(rows.shape[1])
    interleaved, in_turn = columns.reshape(-1, channels), columns.reshape(channels, -1).T
    if channels == 1:
        return interleaved
    sample = np.nan_to_num(rows[:200])
    # Read wrongly, a channel jumps between sensors, or moves several samples at a time.
    rough = [np.abs(np.diff(sample[:, order], axis=1)).mean() for order in (interleaved, in_turn)]
    if max(rough) < 1.15 * min(rough):
        raise BitgistError("does not show the order in a row; head its columns x0, y0, x1, y1, ...")
    order = "sample by sample" if rough[0] <= rough[1] else "channel by channel"
    note(f"a row is read {order}, which gives the smoother signals")
    return interleaved if rough[0] <= rough[1] else in_turn


def each_a_take(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Blocks of samples from blocks whose values are (window, time, channel)."""
    count = 0
    for values, _, labels, groups, *_ in blocks:
        if not count:
            note(f"holds windows of {values.shape[1]:,} samples; each becomes a take")
        if groups is None and len(set(firsts := related(list(values), 24))) < len(values):
            note("its windows overlap; each run of them is held out as one")
            runs = [f"run {hashlib.sha256(values[at].tobytes()).hexdigest()[:8]}" for at in firsts]
            groups = np.array(runs, object)
        yield _flat(Samples(values, None, labels, groups, count + np.arange(len(values))))
        count += len(values)


def _flat(block: Samples) -> Samples:
    windows, length, channels = block.values.shape
    each = block._replace(values=np.empty(windows)).pick(np.arange(windows).repeat(length))
    return each._replace(values=block.values.reshape(-1, channels))
