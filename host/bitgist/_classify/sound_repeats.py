"""Finding where something is heard in a recording."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, chunks
from bitgist._core.front_ends.sound import FULL_RATE
from bitgist._core.input import Input

Span = tuple[int, int]

_STEPS_A_SECOND = 100
_ONE_CLIP_S = 1.6  # a recording this short holds one repeat at most
_LONGEST_S = 4  # a sound that lasts longer is no event
_GAPS = (30, 12)  # steps that part repeats; the second is for what the first leaves too long
_CONTRAST_DB = 9  # of a repeat over the background
_RANGE_DB = 28  # a repeat ends this far under the usual peak
_FAINT_DB = 15  # a sound this far under the usual peak is a breath or a rustle
_LOOSE_S = 0.9  # a clip this long may hold some background
_PADDING_DB = 36  # under a tight clip's peak
_LOUD_DB = 45  # over one count


def find_repeats(samples: Array, rate_hz: float) -> list[Span]:
    """The start and end of each repeat in int16 (time,)."""
    step = round(rate_hz / _STEPS_A_SECOND)
    level = _decibels(samples, step)
    if len(level) < 3:
        return []
    brief = len(samples) <= _ONE_CLIP_S * rate_hz
    background = np.quantile(level, 0.1)
    if level.max() < background + _CONTRAST_DB:
        # A tight clip has no background to stand out from. The shortest were surely trimmed.
        least = _LOUD_DB if len(samples) >= _LOOSE_S * rate_hz else _CONTRAST_DB
        return [(0, len(samples))] if brief and level.max() > least else []

    peaks = np.array([level[a:b].max() for a, b in runs(level > background + _CONTRAST_DB, 12)])
    usual = level.max()
    if len(peaks) and not brief:  # a median that neither many faint sounds nor one bang can move
        usual = np.quantile(peaks, 0.6, weights=(peaks - background) ** 2, method="inverted_cdf")
    heard = level > max(background + _CONTRAST_DB * 2 / 3, usual - _RANGE_DB)
    spans = []
    for first, end in runs(heard, _GAPS[0]):
        gap = _GAPS[end - first > _ONE_CLIP_S * _STEPS_A_SECOND]
        spans += [(first + a, first + b) for a, b in runs(heard[first:end], gap)]
    least = max(background + _CONTRAST_DB, usual - _FAINT_DB)
    spans = [(a, b) for a, b in spans if level[a:b].max() >= least]
    if brief and spans:
        spans = [(spans[0][0], spans[-1][1])]
    return [(a * step, b * step) for a, b in spans if b - a <= _LONGEST_S * _STEPS_A_SECOND]


def middle(samples: Array, rate_hz: float) -> int:
    """Where the sound in int16 (time,) balances, or its loudest part if it has several."""
    step = round(rate_hz / _STEPS_A_SECOND)
    size = 10 ** (_decibels(samples, step) / 20)
    if len(size) < 3:
        return len(samples) // 2
    weights = np.maximum(size - np.quantile(size, 0.3) - 0.05 * np.ptp(size), 0) + 1e-9
    loudest = np.convolve(weights, np.hanning(_STEPS_A_SECOND // 2)).argmax() - _STEPS_A_SECOND // 4
    times = np.arange(len(size))
    weights *= np.abs(times - loudest) <= _STEPS_A_SECOND
    return round(step * (float(np.average(times, weights=weights)) + 0.5))


def around(samples: Array, centre: int, length: int, rate_hz: float) -> Array:
    """`length` samples. Where the recording has none, its own quiet goes on, as in a stream."""
    first = centre - length // 2
    piece = samples[max(first, 0) : first + length]
    if len(piece) == length:
        return piece
    quiet = _quiet(samples[max(first - length, 0) : first + 2 * length], rate_hz)
    whole = np.resize(np.concatenate([quiet, quiet[::-1]]), length)
    whole[max(-first, 0) :][: len(piece)] = piece
    return whole


def centred(input: Input, clips: "Array | list[Array]") -> Array:
    """Windows (clips, time, 1) with the sound of each int16 clip, of any length, in the middle."""
    windows = np.empty((len(clips), input.window, 1), np.int16)
    for window, clip in zip(windows, clips, strict=True):
        samples, rate_hz = clip.ravel(), input.rate_hz or FULL_RATE
        window[:, 0] = around(samples, middle(samples, rate_hz), input.window, rate_hz)
    return windows


def _quiet(samples: Array, rate_hz: float) -> Array:
    """The quietest fifth. In a tight clip that is part of the sound, so it is turned down."""
    step = round(rate_hz / _STEPS_A_SECOND)
    level = _decibels(samples, step)
    if len(level) < 5:
        return np.zeros(1, samples.dtype)
    stretches = sliding_window_view(level, len(level) // 5)
    first = int(stretches.max(axis=1).argmin())
    quiet, own = samples[first * step :][: stretches.shape[1] * step], stretches[first].max()
    if len(samples) >= _LOOSE_S * rate_hz and np.median(level) < own + _CONTRAST_DB:
        return quiet
    gain = min(1, 10 ** ((level.max() - _PADDING_DB - own) / 20))
    return np.asarray(np.rint(quiet.mean() + gain * (quiet - quiet.mean())), samples.dtype)


def _decibels(samples: Array, step: int) -> Array:
    """Of each step and its neighbours, without hum and rumble."""
    steps = samples[: len(samples) // step * step].reshape(-1, step)
    power = np.empty(len(steps))
    for part in chunks(*steps.shape):
        values = steps[part].astype(np.float32)
        power[part] = (values[:, 1:] - 0.9 * values[:, :-1]).var(axis=1)
    if len(power) >= 3:
        power = np.convolve(np.pad(power, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    return np.asarray(10 * np.log10(power + 1))


def runs(active: Array, gap: int) -> list[Span]:
    """Runs of true, joined across shorter gaps."""
    times = np.flatnonzero(active)
    pieces = np.split(times, np.flatnonzero(np.diff(times) > gap) + 1)
    return [(int(piece[0]), int(piece[-1]) + 1) for piece in pieces if len(piece)]


def windows_of(input: Input, X: Array) -> Array:
    """int16 (rows, window, channels). A clip of sound may have any length."""
    if input.front_end.hears and X.ndim > 1 and X.shape[2:] in ((), (1,)):
        return centred(input, input.quantise(np.atleast_3d(X)))
    return input.quantise(input.shaped(X))
