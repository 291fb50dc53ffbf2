"""Choosing the vibration front end's blocks and bands for a rate. A host or a board can do it."""

import struct
from math import pi, sin

from bitgist_shared.container import fields
from bitgist_shared.front_ends.vibration import MM_S2, MOST_HOPS, SETTINGS, SLOWEST_HZ
from bitgist_shared.spectrum import SMALLEST, WHOLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Runs = list[tuple[int, int, int]]

_BANDS = 24
_HOPS, _TRIM = 9, 2
_LARGEST_BLOCK = 1024
_UNDECIMATED_HZ = 4000
_VELOCITY_HZ = 10, 1000
_STAIR = 1.06  # each step of the velocity's weights spans this ratio of frequencies


def is_process(rate: float, names: "Sequence[str]", units: "Sequence[str]") -> bool:
    """Returns whether channels are slow, and by their units and names no motion sensor's."""
    accelerations = sum(unit in MM_S2 for unit in units)
    ends = ["".join(name[at].lower() for name in names[:3] if name) for at in (0, -1)]
    axes = accelerations >= 3 or 0 < accelerations == len(units) or "xyz" in ends
    return rate < SLOWEST_HZ and not axes


def design(
    rate: float, units: "Sequence[str]", window: int = 0, hop: int = 0
) -> "tuple[int, int, bytes]":
    """Returns the window, the hop and the settings, or raises ValueError with the remedy."""
    if 0 < window < SMALLEST:
        raise ValueError("a window of vibration has at least %d samples" % SMALLEST)
    decimation = 1
    while decimation < 64 and decimation * _UNDECIMATED_HZ < rate:
        decimation *= 2
    if window:
        decimation = _power_of_two(window / _LARGEST_BLOCK, 1, decimation)
    size = _power_of_two(min(rate, window or rate) / decimation, SMALLEST, _LARGEST_BLOCK)
    if rate < SLOWEST_HZ:
        hop = hop or (0 if window else size // 2)
        low, high = band_table([[(2, size // 2, WHOLE)]] * 2), band_table([])
    else:
        low, high = _tables(size, decimation, rate)
    window, hop, blocks, hops = _shape(size * decimation, rate, window, hop)
    axes = [index for index, unit in enumerate(units) if unit in MM_S2] or range(len(units))
    trim = min((hops - 1) // 2, hops * _TRIM // _HOPS)
    return window, hop, settings((size, decimation, blocks, hops, trim), axes, low, high)


def settings(
    shape: "tuple[int, ...]", axes: "Sequence[int]", low: "Sequence[int]", high: "Sequence[int]"
) -> bytes:
    """Returns what the front end's Layout reads."""
    used = sum(1 << axis for axis in axes)
    head = struct.pack(SETTINGS, *(shape + (used, len(low), len(high))))
    return fields(head, *[struct.pack("<%dH" % len(table), *table) for table in (low, high)])


def _power_of_two(most: float, smallest: int, largest: int) -> int:
    while 2 * smallest <= min(most, largest):
        smallest *= 2
    return smallest


def _shape(span: int, rate: float, window: int, hop: int) -> "tuple[int, int, int, int]":
    """Window, hop, blocks in a hop, and hops in a window. A hop is a second unless told."""
    if not hop:
        wanted = max(span // 2, (window - span // 2) // _HOPS) if window else max(span, round(rate))
        parts = -(-wanted // (span // 2))
        hop = wanted // parts * parts
    for blocks in range(min(int(hop / (0.45 * span) + 1), 1024), 0, -1):
        if hop % blocks == 0 and (blocks == 1 or 3 * hop >= blocks * span):
            spare = max(0, span - hop // blocks)
            hops = (window - spare) // hop if window else _HOPS
            if hops > MOST_HOPS:
                raise ValueError(
                    "a window of vibration spans at most %d hops; give a longer --hop" % MOST_HOPS
                )
            if hops >= 1:
                return window or hops * hop + spare, hop, blocks, hops
    raise ValueError("a hop of %d is longer than the window; give a shorter --hop" % hop)


def _tables(size: int, decimation: int, rate: float) -> "tuple[list[int], list[int]]":
    """Bands widen with frequency, and none is under two bins. Gravity leaks into bin 1."""
    end, edges = size * decimation // 2, [2]
    for left in range(min(_BANDS, (end - 2) // 2), 0, -1):
        edges.append(max(edges[-1] + 2, round(edges[-1] * (end / edges[-1]) ** (1 / left))))
    low, high = edges, []
    if decimation > 1:
        low = [edge for edge in edges if edge <= size // 3]
        high = [round(edge / decimation) for edge in edges[len(low) - 1 :]]
        low[-1] = high[0] * decimation
    bands = [[[(each[at], end, WHOLE)] for at, end in enumerate(each[1:])] for each in (low, high)]
    velocity = _velocity_runs(size, decimation, rate / (size * decimation))
    return band_table([velocity] + bands[0]), band_table(bands[1])


def band_table(bands: "list[Runs]") -> "list[int]":
    """Returns the table that `spectrum.check_bands` describes."""
    return [number for runs in bands for number in sum(runs, (len(runs),))]


def _velocity_runs(size: int, decimation: int, bin_hz: float) -> "Runs":
    first = max(2, min(round(_VELOCITY_HZ[0] / bin_hz), size // 2 - 1))
    end = max(first + 1, min(round(_VELOCITY_HZ[1] / bin_hz) + 1, size // 2))
    runs, start = [], first
    while start < end:
        stop, total = min(end, max(start + 1, round(start * _STAIR))), 0.0
        for at in range(start, stop):
            # Taking means of samples dims the higher bins, so they weigh that much more.
            dimmed = sin(pi * at / size) / (decimation * sin(pi * at / (size * decimation)))
            total += WHOLE * (first / (at * dimmed)) ** 2
        runs.append((start, stop, max(1, min(round(total / (stop - start)), WHOLE))))
        start = stop
    return runs
