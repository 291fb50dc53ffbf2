"""Varied copies of gestures, and made-up motions that are none."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from bitgist._core.arrays import Array
from bitgist._core.front_ends.gesture import levels_of, segment_frames
from bitgist_shared.front_ends.gesture import Layout

_MARGIN = 10  # ticks before and after the longest motion
_PACE = 0.2  # these are standard deviations: of the logarithm of the duration,
_WARP = 0.12  # of the pace within a motion,
_SIZE = 0.25  # of the logarithm of the size,
_AXIS_SIZE = 0.15  # of that of each channel,
_JITTER = 1.5  # and of a segment's ends, in ticks
_WOBBLE = 0.5  # the most that a path strays, as a share of the motion's size


class Motions(NamedTuple):
    ticks: Array  # float (motions, time, channels)
    starts: Array  # of each one's segment
    ends: Array

    @property
    def posture(self) -> Array:
        return self.ticks[:, :1]

    @property
    def size(self) -> Array:
        """(motions, 1, 1)"""
        return np.asarray(np.sqrt(self.ticks.var(axis=1).mean(axis=1)))[:, None, None]


class Augmenter:
    """`triples` are the channels that mix when the board is turned."""

    def __init__(self, layout: Layout, triples: Sequence[slice], rng: np.random.Generator) -> None:
        self.layout, self.triples, self.rng = layout, triples, rng
        self.length = layout.longest + 2 * _MARGIN
        self._channels = len(layout.gains)

    def copies(self, sources: Sequence[Array], degrees: float) -> Motions:
        """One of each source's ticks: warped, resized, strayed from and turned."""
        ticks = self._warped(sources)
        plain = Motions(ticks, np.empty(0), np.empty(0))
        sizes = self.spread(len(ticks), _SIZE) * self.spread(len(ticks), _AXIS_SIZE, each=True)
        motion = uniform_filter1d(levels_of(ticks), 9, axis=1)[..., None]
        wobble = self.noise(self.rng.uniform(1, 10, len(ticks))) * self.share(len(ticks), _WOBBLE)
        wobble *= plain.size * motion / (motion.max(axis=1, keepdims=True) + 1)
        ticks = plain.posture + (ticks - plain.posture) * sizes + wobble
        return self._segmented(self.turned(ticks, degrees))

    def frames(self, motions: Motions) -> Array:
        """What a board makes of them, with a sensor's noise."""
        noise = self.share(len(motions.ticks), self.layout.floor / (4 * self._channels))
        ticks = motions.ticks + noise * self.rng.standard_normal(motions.ticks.shape, np.float32)
        starts = np.clip(np.rint(motions.starts), 0, self.length - 4).astype(int)
        ends = np.clip(np.rint(motions.ends), starts + 4, self.length).astype(int)
        whole = np.clip(ticks, -32768, 32767).astype(np.int32)
        return segment_frames(whole, starts, ends, self.layout)

    def turned(self, ticks: Array, degrees: float) -> Array:
        """Each about its own axis; `degrees` is the deviation about x, y and z."""
        return self.turned_by(ticks, self.rng.normal(0, np.radians(degrees), (len(ticks), 3)))

    def turned_by(self, ticks: Array, rotations: Array) -> Array:
        matrices, ticks = Rotation.from_rotvec(rotations).as_matrix(), ticks.copy()
        for three in self.triples:
            ticks[..., three] = ticks[..., three] @ matrices.astype(np.float32)
        return ticks

    def noise(self, widths: Array) -> Array:
        """Of unit size, for each width: the ticks over which it is smooth."""
        shape = len(widths), self.length // 2 + 1, self._channels, 2
        spectra = self.rng.standard_normal(shape, np.float32).view(np.complex64)[..., 0]
        frequencies = np.fft.rfftfreq(self.length)
        spectra *= np.exp(-6 * (frequencies * widths[:, None]) ** 2)[..., None]
        noise = np.fft.irfft(spectra, self.length, axis=1)
        return np.asarray(noise / noise.std(axis=(1, 2), keepdims=True))

    def spread(self, count: int, deviation: float, each: bool = False) -> Array:
        """Log-normal factors: one a motion, or one for each of its channels."""
        shape = count, 1, self._channels if each else 1
        return np.asarray(np.exp(deviation * self.rng.standard_normal(shape, np.float32)))

    def share(self, count: int, most: float) -> Array:
        return most * self.rng.random((count, 1, 1), np.float32)

    def _warped(self, sources: Sequence[Array]) -> Array:
        count, lengths = len(sources), np.array(list(map(len, sources)))[:, None]
        durations = np.minimum(lengths * self.spread(count, _PACE)[:, 0], self.layout.longest)
        done = np.clip((np.arange(self.length) - _MARGIN) / durations, 0, 1)
        done = done + sum(
            self.rng.normal(0, _WARP / turns, (count, 1)) * np.sin(turns * done)
            for turns in np.pi * np.arange(1, 4)
        )
        places = np.clip(done, 0, 1) * (lengths - 1) + (np.cumsum(lengths)[:, None] - lengths)
        joined, grid = np.concatenate(sources), np.arange(lengths.sum())
        return np.stack([np.interp(places, grid, each) for each in joined.T], 2, dtype=np.float32)

    def _segmented(self, ticks: Array) -> Motions:
        """With the ends that a trigger might find, in more or less noise."""
        levels, count = levels_of(ticks), len(ticks)
        peaks, floors = levels.max(axis=1), self.layout.floor * self.rng.uniform(0.6, 2.4, count)
        thresholds = np.maximum(peaks * self.rng.uniform(0.1, 0.33, count), floors)
        active = levels >= np.minimum(thresholds, peaks / 2)[:, None]
        starts, ends = active.argmax(axis=1), self.length - active[:, ::-1].argmax(axis=1)
        jitter = self.rng.normal(0, _JITTER, (2, count))
        return Motions(ticks, starts + jitter[0], ends + jitter[1])


def wandering(augmenter: Augmenter, like: Motions) -> Motions:
    widths = np.exp(augmenter.share(len(like.ticks), 3)).ravel()
    return _burst(augmenter, like, augmenter.noise(widths))


def swinging(augmenter: Augmenter, like: Motions) -> Motions:
    """To and fro, or round and round, from a slow sway to a shake."""
    rng, count, channels = augmenter.rng, len(like.ticks), like.ticks.shape[2]
    drifts = augmenter.noise(np.full(count, 15))
    paces = np.exp(rng.uniform(np.log(0.1), np.log(1.8), (count, 1, 1)) + 0.2 * drifts[..., :1])
    phases = np.cumsum(paces, axis=1) + rng.uniform(0, 2 * np.pi, (count, 1, channels))
    roughness = augmenter.noise(rng.uniform(1, 8, count)) * augmenter.share(count, 0.6)
    return _burst(augmenter, like, np.sin(phases) * np.exp(0.3 * drifts[:, ::-1]) + roughness)


def tilting(augmenter: Augmenter, like: Motions) -> Motions:
    """To another posture, or there and back."""
    count = len(like.ticks)
    done = (np.arange(augmenter.length) - like.starts[:, None]) / _durations(like)[:, None]
    halves = augmenter.rng.integers(1, 3, (count, 1))
    tilt = np.sin(np.pi / 2 * halves * np.clip(done, 0, 1))[..., None] ** 2
    move = augmenter.turned(like.posture, 35) - like.posture
    move += like.size * augmenter.rng.normal(size=like.posture.shape)
    roughness = augmenter.noise(augmenter.rng.uniform(1, 8, count)) * augmenter.share(count, 0.8)
    return like._replace(ticks=like.posture + move * tilt + roughness * like.size)


def fragment(augmenter: Augmenter, like: Motions) -> Motions:
    count, whole = len(like.ticks), _durations(like)
    lengths = whole * augmenter.rng.uniform(0.2, 0.55, count)
    starts = like.starts + (whole - lengths) * np.clip(
        augmenter.rng.uniform(-0.7, 1.4, count), 0, 1
    )
    return like._replace(starts=starts, ends=starts + lengths)


def beginning(augmenter: Augmenter, like: Motions) -> Motions:
    """What the trigger offers when a gesture slows down half-way."""
    shares = augmenter.rng.uniform(0.3, 0.62, len(like.ticks))
    return like._replace(ends=like.starts + _durations(like) * shares)


def scrambled(augmenter: Augmenter, like: Motions) -> Motions:
    """The same speeds and directions, in no order."""
    spectra = np.fft.rfft(like.ticks - like.posture, axis=1)
    spectra *= np.exp(2j * np.pi * augmenter.rng.random((*spectra.shape[:2], 1)))
    return like._replace(ticks=like.posture + 1.6 * np.fft.irfft(spectra, augmenter.length, axis=1))


def turned_away(augmenter: Augmenter, like: Motions) -> Motions:
    count = len(like.ticks)
    axes = augmenter.rng.normal(size=(count, 3))
    axes *= augmenter.rng.uniform(1.4, np.pi, (count, 1)) / np.linalg.norm(
        axes, axis=1, keepdims=True
    )
    motion = like.ticks - like.posture
    turned = augmenter.turned_by(motion, axes) if augmenter.triples else -motion
    return like._replace(ticks=like.posture + turned)


def backwards(augmenter: Augmenter, like: Motions) -> Motions:
    last = augmenter.length + 4  # a segment lags its motion
    return Motions(like.ticks[:, ::-1], last - like.ends, last - like.starts)


def drowned(augmenter: Augmenter, like: Motions) -> Motions:
    """Under another motion that is larger."""
    count = len(like.ticks)
    other = augmenter.noise(np.exp(augmenter.rng.uniform(0, 2.5, count)))
    return like._replace(ticks=like.ticks + other * like.size * (1.5 + augmenter.share(count, 1.5)))


KINDS = (
    wandering,
    swinging,
    tilting,
    fragment,
    beginning,
    scrambled,
    turned_away,
    backwards,
    drowned,
)


def _durations(motions: Motions) -> Array:
    return np.asarray(np.maximum(motions.ends - motions.starts, 4))


def _burst(augmenter: Augmenter, like: Motions, signal: Array) -> Motions:
    """The signal in some direction, about as large and as long as a gesture."""
    count, time = len(signal), np.arange(augmenter.length)
    signal = augmenter.turned(signal * augmenter.spread(count, 0.5, each=True), 90)
    durations = _durations(like) * augmenter.spread(count, 0.45)[:, 0, 0]
    ends = np.minimum(like.starts + durations, augmenter.length - 2)
    inside = np.minimum(time - like.starts[:, None] + 3, ends[:, None] - time)
    envelope = np.clip(inside / augmenter.rng.uniform(2, 10, (count, 1)), 0, 1)[..., None]
    size = 1.5 * like.size * augmenter.spread(count, 0.9)
    return Motions(like.posture + signal * size * envelope, like.starts, ends)
