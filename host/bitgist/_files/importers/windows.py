"""Data that comes cut into windows already: a window to a row, or a 3-D array."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bitgist._errors import BitgistError
from bitgist._files.importers.channels import axis_of, split_unit
from bitgist._files.importers.reading import Notify, ReadOptions
from bitgist._files.importers.table import Block, Column, Floats, Table
from bitgist_shared import limits

_NUMBERED = re.compile(r"(.*?)[\W_]*t?(\d+)\]?|t?(\d+)[\W_]*(.+)")
_SHORTEST = 4  # samples


class RowLayout(NamedTuple):
    names: list[str]
    places: NDArray[np.intp] | None  # (time, channel) to column; None if the values must tell


def row_layout(headings: list[str], options: ReadOptions) -> RowLayout | None:
    """How a row holds a whole window, if headings such as x0, y0, z0, x1 or the options say so."""
    series: dict[str, dict[int, int]] = {}
    for column, heading in enumerate(headings):
        if found := _NUMBERED.fullmatch(heading):
            name = found[4] if found[1] is None else found[1]
            series.setdefault(name, {})[int(found[2] or found[3])] = column
    lengths = {len(columns) for columns in series.values()}
    whole = len(lengths) == 1 and max(lengths) * len(series) == len(headings)
    if whole and len(series) > 1 and max(lengths) >= _SHORTEST:
        by_axes = all(map(axis_of, series)) and len(headings) > limits.CHANNELS
        if by_axes or len(series) == len(options.windows):
            places = [[columns[time] for time in sorted(columns)] for columns in series.values()]
            return RowLayout(list(series), np.array(places).T)
    if not options.windows:
        return None
    if len(headings) % len(options.windows) or len(headings) == len(options.windows):
        raise BitgistError(
            f"has {len(headings):,} values in a row, which do not make a window of "
            f"{len(options.windows)} channels; check --windows, or leave some out with --columns"
        )
    return RowLayout(list(options.windows), None)


def unfold(table: Table, layout: RowLayout, notify: Notify) -> Table:
    """The table in which each of these rows is a take."""

    def windows() -> Iterator[tuple[Floats, Column | None, Column | None]]:
        places = layout.places
        for block in table.blocks:
            if places is None:
                places = _smoother(block.values, len(layout.names), notify)
            yield block.values[:, places], block.labels, block.groups

    names, units = zip(*map(split_unit, layout.names), strict=True)
    if layout.places is not None:
        units = tuple(table.units[column] for column in layout.places[0])
    return Table(list(names), list(units), window_blocks(windows(), notify), table.rate_hz)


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
    batches: Iterable[tuple[Floats, Column | None, Column | None]], notify: Notify
) -> Iterator[Block]:
    """Blocks from batches of (window, time, channel) values with their labels and groups."""
    count, overlaps = 0, _Overlaps()
    for values, labels, groups in batches:
        windows, length, channels = values.shape
        if not count:
            notify(f"holds windows of {length:,} samples; each becomes a take")
        if groups is None:
            groups = overlaps.groups(values)
        yield Block(
            values.reshape(-1, channels),
            labels=None if labels is None else np.repeat(labels, length),
            groups=None if groups is None else np.repeat(groups, length),
            parts=[np.repeat(count + np.arange(windows), length)],
        )
        count += windows
    if overlaps.hop:
        notify(f"its windows overlap ({overlaps.hop} apart); each run of them is held out as one")


class _Overlaps:
    """Groups windows that share samples, which must never stand on both sides of a test."""

    def __init__(self) -> None:
        self.hop: int | None = None
        self._previous: Floats | None = None
        self._group = ""

    def groups(self, windows: Floats) -> Column | None:
        if self.hop is None:
            pairs = pairwise(windows[:9])
            self.hop = next(filter(None, (_hop(*pair) for pair in pairs)), 0)
        if not self.hop:
            return None
        groups = []
        for window in windows:
            if self._previous is None or not _follows(self._previous, window, self.hop):
                self._group = f"run {hashlib.sha256(window.tobytes()).hexdigest()[:8]}"
            self._previous = window
            groups.append(self._group)
        return np.array(groups, object)


def _hop(first: Floats, second: Floats) -> int:
    hops = np.flatnonzero((first[1:-_SHORTEST] == second[0]).all(axis=1)) + 1
    moving = (int(hop) for hop in hops if np.ptp(first[hop:], axis=0).any())
    return next((hop for hop in moving if _follows(first, second, hop)), 0)


def _follows(first: Floats, second: Floats, hop: int) -> bool:
    return np.array_equal(first[hop:], second[:-hop])
