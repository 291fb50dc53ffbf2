"""Choosing how a user's numbers become 16-bit integers."""

from collections.abc import Callable

import numpy as np

from bitgist._errors import BitgistError
from bitgist._learn.arrays import Array, chunks

SENSOR_UNITS = ("g", "dps", "counts")
_PEAK = 8192  # where the largest value kept lands: four times that still fits
_SMALLEST, _LARGEST = 1e-30, 1e30  # of a peak, so that its scale is a float32
_GLITCH_SHARE = 0.02  # of the rows, at most
_GLITCH_GAP = 32  # a glitch is this many times farther out than the next value
_ROUNDING = 16  # spans by which a stored offset may be off: that leaves a span about 256 steps
_FEWEST_ROWS = 10  # to tell a glitch from a signal


def scaling(
    samples: Array,
    windowed: bool,
    units: tuple[str, ...],
    uniform: bool,
    notify: Callable[[str], None],
) -> tuple[Array, Array]:
    """Scale and offset of each channel. Glitches are left to clip, and `notify` hears of them."""
    low, high = samples.min(axis=0).astype(float), samples.max(axis=0).astype(float)
    if not np.isfinite([low, high]).all():
        raise BitgistError("the data holds NaN or infinity; fill or remove those rows")
    countable = not {"g", "dps"} & set(units)
    if not (countable and _are_counts(samples, low, high)):
        low, high = _without_glitches(samples, low, high, notify)
    if countable and _are_counts(samples, low, high):
        return np.ones(1), np.zeros(1)

    largest = np.maximum(-low, high).max()
    if largest > _LARGEST or 0 < largest < _SMALLEST:
        raise BitgistError(
            f"the data's largest value is {largest:.3g}, and a board can scale only what lies "
            f"between {_SMALLEST:g} and {_LARGEST:g}; multiply it by a power of ten"
        )
    span, middle = high - low, (low + high) / 2
    # An offset saves the precision of a channel that sits far from zero. A sensor has none.
    distant = np.maximum(-low, high) > 8 * span
    if units:
        distant &= ~np.isin(units, SENSOR_UNITS)
    offset = np.float32(np.where(distant, middle, 0)).astype(float)
    peak = np.maximum(offset - low, high - offset)
    if faint := np.count_nonzero((span > 0) & (peak < _SMALLEST)):
        notify(f"{faint} channels vary by less than {_SMALLEST:g}, which a board cannot resolve")

    moving = span[span > 0]
    alike = not moving.size or np.quantile(moving, 0.1) * 8 >= moving.max()
    if uniform or (alike and not windowed):
        peak[:], span[:] = peak.max(), span.max()
    if (blurred := distant & (span > 0) & (np.abs(offset - middle) > _ROUNDING * span)).any():
        raise BitgistError(
            f"column {blurred.argmax() + 1} stays so near {middle[blurred][0]:.15g} that a board's "
            "32-bit floats would lose the data's differences; subtract that from it first"
        )
    for unit in set(units) - {""}:
        same = np.equal(units, unit)
        peak[same] = peak[same].max()
    peak = np.maximum(np.where(peak > 0, peak, 1), _SMALLEST)
    return np.exp2(np.floor(np.log2(_PEAK / peak))), offset


def _are_counts(samples: Array, low: Array, high: Array) -> bool:
    """Whether the samples are whole numbers, and these bounds within 16 bits."""
    if low.min() < -32768 or high.max() > 32767:
        return False
    return samples.dtype.kind in "iub" or all(
        (samples[part] == np.rint(samples[part])).all() for part in chunks(*samples.shape)
    )


def _without_glitches(
    samples: Array, low: Array, high: Array, notify: Callable[[str], None]
) -> tuple[Array, Array]:
    """The bounds without the few values that a wide gap parts from all the others."""
    rows = len(samples)
    if rows < _FEWEST_ROWS:
        return low, high
    most = max(1, int(_GLITCH_SHARE * rows))
    centre = np.median(samples[:: max(1, rows // 999)].astype(float), axis=0)
    farthest = np.empty((most + 1, len(centre)))  # rising; the first is never a glitch
    for part in chunks(len(centre), rows):
        distances = np.abs(samples[:, part] - centre[part])
        farthest[:, part] = np.sort(np.partition(distances, -most - 1, axis=0)[-most - 1 :], axis=0)
    # A channel that is otherwise constant has no spread of its own to be measured by.
    below = np.where(farthest[:-1] > 0, farthest[:-1], farthest[0].max() or np.inf)
    gaps = farthest[1:] / _GLITCH_GAP > below
    low, high, glitches = low.copy(), high.copy(), np.zeros(rows, bool)
    for channel in np.flatnonzero(gaps.any(axis=0)):
        values = samples[:, channel]
        kept = np.abs(values - centre[channel]) <= farthest[gaps[:, channel].argmax(), channel]
        low[channel], high[channel] = values[kept].min(), values[kept].max()
        glitches |= ~kept
    if glitches.any():
        first, count = samples[glitches.argmax()], int(glitches.sum())
        notify(
            f"clipped {count} row{'s' * (count > 1)} with values far beyond all the others, such "
            f"as {first[np.abs(first - centre).argmax()]:.10g}; if those are glitches, remove them"
        )
    return low, high
