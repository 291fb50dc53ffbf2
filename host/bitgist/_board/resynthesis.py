"""Samples for frames of sound that were recorded without them."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, saturate
from bitgist._core.front_ends.sound import STEPS, Sound, smoothed
from bitgist._core.spectrum import band_runs

_ROUNDS = 10
_MOST_CHANGE = 8  # octaves in one round
_PIECE = 16  # frames; a multiple of any hop
_CONTEXT = 4  # frames on each side of a piece


def resynthesised(front: Sound, frames: Array, noise: Array) -> Array:
    """A whisper, int16 (time,), that has nearly these frames (frames, bands).

    Noise is shaped, measured and shaped again, so that all which takes samples can take it too.
    `noise` is the standard normal noise to begin with.
    """
    centres = [runs[:, :2].mean() - 0.5 for runs in band_runs(front.table)]
    bins = np.arange(front.size // 2 + 1)
    to_bins = np.array([np.interp(bins, centres, one) for one in np.eye(len(centres))])
    middles = front.size / 2 + front.stride * np.arange(len(frames))
    times = np.arange(0, len(noise) + 1, front.size // 4)

    samples = 100 * noise
    for _ in range(_ROUNDS):
        found = smoothed(front.levels(saturate(np.rint(samples))))
        lacking = np.clip((frames - found) / STEPS, -_MOST_CHANGE, _MOST_CHANGE)
        octaves = np.transpose([np.interp(times, middles, band) for band in lacking.T]) @ to_bins
        samples = _filtered(samples, np.exp2(octaves / 2), front.size)
    return saturate(np.rint(samples))


def _filtered(samples: Array, gains: Array, size: int) -> Array:
    """Through a gain for each bin of blocks a quarter apart. SciPy's is twenty times slower."""
    hop, taper = size // 4, np.hanning(size + 1)[:-1]
    blocks = sliding_window_view(np.pad(samples, size // 2), size)[::hop]
    blocks = np.fft.irfft(np.fft.rfft(blocks * taper) * gains) * (taper / 1.5)
    total = np.zeros((len(blocks) + 3, hop))
    for quarter, part in enumerate(np.split(blocks, 4, axis=1)):
        total[quarter : quarter + len(blocks)] += part
    return total.ravel()[size // 2 : -size // 2]


class FrameResynthesiser:
    """Gives `front.stride` int16 samples for each frame, up to half a second late.

    Pieces overlap, and shape the same noise where they do, so they join without a seam.
    """

    def __init__(self, front: Sound) -> None:
        self._front, self._rng = front, np.random.default_rng(0)
        self._frames: list[Array] = []
        self._noise: Array = np.empty(0)
        self._given = 0  # of the frames that are held

    def add(self, frames: Iterable[Array], last: bool = False) -> Array:
        """After the `last` frames of a stretch, the next have nothing to do with them."""
        self._frames.extend(frames)
        front, first, held = self._front, self._given, len(self._frames)
        end = held if last else first + (held - first - _CONTEXT) // _PIECE * _PIECE
        if end <= first:
            return np.empty(0, np.int16)
        lacking = front.length(held) - len(self._noise)
        self._noise = np.append(self._noise, self._rng.normal(size=lacking))
        samples = resynthesised(front, np.array(self._frames), self._noise)
        spent = end if last else max(end - _CONTEXT, 0)
        del self._frames[:spent]
        self._noise, self._given = self._noise[spent * front.stride :], end - spent
        return samples[first * front.stride : end * front.stride]
