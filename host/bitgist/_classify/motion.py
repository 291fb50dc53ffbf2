"""Frames of steady motion, and the varied and made-up windows that they are learned from."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input

PLENTY = 1000  # rows
_STRETCH, _STRETCH_OF_PLENTY = 0.15, 0.4  # the most that a copy's speed differs, as a logarithm
_SLIDE = 0.05  # the most that it is early or late, as a share of the window
_VIGOUR = 0.2  # the deviation of the whole movement's size, as a logarithm
_GAIN = 0.1  # and of each channel's
_DRIFT = 0.35  # of each channel's level, in deviations of that level within a class
_NOISE = 0.25  # in mean steps from frame to frame
_TURN = np.radians(15)  # about each axis


def augment(
    input: Input, windows: Array, labels: Array, sources: Array, rng: np.random.Generator
) -> Array:
    """The int16 frames of a varied copy of each window in `sources`."""
    front = input.front_end
    assert isinstance(front, Motion)
    parts = (windows[sources[part]] for part in chunks(len(sources), 2 * windows[0].size))
    stretch = _STRETCH_OF_PLENTY if len(windows) >= PLENTY else _STRETCH
    frames = np.vstack([_retimed(part, front.frame_samples, stretch, rng) for part in parts])
    if spatial := spatial_channels(windows, input.units):
        turns = Rotation.from_rotvec(rng.normal(0, _TURN, (len(frames), 3))).as_matrix()
        for axes in spatial:
            frames[:, :, axes] = frames[:, :, axes] @ turns.astype(np.float32)

    def each(count: int) -> Array:
        return rng.standard_normal((len(frames), 1, count), np.float32)

    levels, means = windows.mean(axis=1, dtype=np.float32), frames.mean(axis=1, keepdims=True)
    centre = levels.mean(axis=0)
    for axes in spatial:
        centre[axes] = 0
    frames = means - centre + (frames - means) * np.exp(_VIGOUR * each(1))
    frames = centre + frames * np.exp(_GAIN * each(input.channels))
    if len(windows) < PLENTY:  # more windows show their own drift and noise
        spreads = [levels[labels == label].var(axis=0) for label in np.unique(labels)]
        frames += _DRIFT * np.sqrt(np.mean(spreads, axis=0)) * each(input.channels)
        steps = np.abs(np.diff(frames, axis=1)).mean(axis=1, keepdims=True)
        frames += _NOISE * steps * rng.standard_normal(frames.shape, np.float32)
    return saturate(np.floor(frames * (front.frame_samples / 2**front.shift)))


def spatial_channels(windows: Array, units: tuple[str, ...]) -> list[slice]:
    """Runs of three channels that look like one sensor's axes: of one unit, and of like size."""
    channels = windows.shape[2]
    sample = windows[:: 1 + len(windows) // 500].reshape(-1, channels)
    spread, level = sample.std(axis=0), np.abs(sample.mean(axis=0))
    runs = [slice(first, first + 3) for first in range(0, channels - 2, 3)]
    return [
        axes
        for axes in runs
        if (len(set(units[axes])) == 1 if any(units) else channels in (3, 6, 9))
        # Otherwise a small turn would drown one channel in another, or in its level.
        and 4 * spread[axes].min() > max(spread[axes].max(), level[axes].max() / 2)
    ]


def synthetic_negatives(frames: Array, count: int, rng: np.random.Generator) -> Array:
    """Frames of no class: anything from stillness to wild shaking, about a known level."""
    levels = frames[rng.integers(len(frames), size=count)].mean(axis=1, keepdims=True)
    spectrum = np.fft.rfft(rng.standard_normal((count, *frames.shape[1:])), axis=1)
    bins = np.arange(spectrum.shape[1])[:, None]
    peaks, widths = len(bins) ** rng.random((2, count, 1, 1))
    spectrum *= np.exp(-(((bins - peaks) / (2 * widths)) ** 2))
    noise = np.fft.irfft(spectrum, frames.shape[1], axis=1)
    sizes = np.exp(rng.normal(-0.5, 1.5, (count, 1, 1)) + rng.normal(0, 0.5, levels.shape))
    noise *= sizes * frames.std(axis=1).mean(axis=0) / noise.std(axis=(1, 2), keepdims=True)
    return saturate(levels + noise)


def _retimed(windows: Array, frame_samples: int, stretch: float, rng: np.random.Generator) -> Array:
    """Each frame is the mean over its stretch of time. Beyond the ends, the end samples hold."""
    count, length, _ = windows.shape
    speed = np.exp(rng.uniform(-stretch, stretch, (count, 1)))
    middle = length * (0.5 + rng.uniform(-_SLIDE, _SLIDE, (count, 1)))
    edges = (np.arange(length // frame_samples + 1) * frame_samples - length / 2) * speed + middle
    rows, whole = np.arange(count)[:, None], np.clip(edges, 0, length - 1).astype(int)
    totals = windows.cumsum(axis=1, dtype=np.int32)[rows, whole]
    integrals = totals + (edges - whole - 1)[:, :, None] * windows[rows, whole]
    return np.asarray(np.diff(integrals, axis=1) / (frame_samples * speed[:, :, None]), np.float32)


def motion_input(input: Input, *, summary: bool) -> Input:
    front = input.suited("motion", input.window, input.hop).front_end
    assert isinstance(front, Motion)
    return replace(input, front_end=replace(front, summary=summary))
