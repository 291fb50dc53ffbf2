"""The learner of steady motion: motifs, alone or joined with tables, and its augmentation."""

from dataclasses import replace

import numpy as np

from bitgist._classify.examples import (
    Candidate,
    Examples,
    Progress,
    bare_model_bytes,
    class_weights,
    part_of,
    remembering,
)
from bitgist._classify.motifs import MOTIFS, NO_CLASS, MotifConfig, MotifLearner
from bitgist._classify.tables import SoftmaxLearner
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist_shared.motifs import MOST_GAIN

_STRETCH = 0.15  # the most that a copy's speed differs, as a logarithm
_SLIDE = 0.05  # the most that it is early or late, as a share of the window
_GAIN = 0.18  # the deviation of each channel's size, as a logarithm
_DRIFT = 0.5  # of each channel's level, in deviations of that level within a class
_NOISE = 0.25  # in mean steps from frame to frame
_TURN = np.radians(10)  # about each axis

TABLES = "tables of summary features"
_COPIES = (1000, 7000)  # the fewest and the most
_MOST_WINDOWS = 12_000  # more teach a model this small nothing new
_STRANGER_SHARE = 0.05
_FEWEST_TUPLES = 16  # in half of the budget; with fewer, joining only starves the tables
# How far the motifs count, against the tables. The last is the favourite.
_SHARES = {
    TABLES: 0.0,
    MOTIFS: 1.0,
    "tables, with some motifs": 0.35,
    "motifs, with some tables": 0.87,
    "motifs and tables": 0.7,
}


def augment(
    windows: Array,
    labels: Array,
    sources: Array,
    frame_samples: int,
    spatial: list[slice],
    rng: np.random.Generator,
) -> Array:
    """float32 frames, in the samples' units, of a copy of each window in `sources`.

    `spatial` are the runs of three channels that turn with the sensor.
    """
    parts = chunks(len(sources), 2 * windows[0].size)
    frames = np.concatenate([_retimed(windows[sources[p]], frame_samples, rng) for p in parts])
    if spatial:
        from scipy.spatial.transform import Rotation  # slow to import

        turns = Rotation.from_rotvec(rng.normal(0, _TURN, (len(frames), 3))).as_matrix()
        for axes in spatial:
            frames[:, :, axes] = frames[:, :, axes] @ turns.astype(np.float32)

    def each_channel() -> Array:
        return rng.standard_normal((len(frames), 1, frames.shape[2]), np.float32)

    levels = windows.mean(axis=1, dtype=np.float32)
    drift = np.sqrt(np.mean([levels[labels == c].var(axis=0) for c in np.unique(labels)], axis=0))
    centre = levels.mean(axis=0)
    frames = centre + (frames - centre) * np.exp(_GAIN * each_channel())
    frames += _DRIFT * drift * each_channel()
    steps = np.abs(np.diff(frames, axis=1)).mean(axis=1, keepdims=True)
    return np.asarray(frames + _NOISE * steps * rng.standard_normal(frames.shape, np.float32))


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


def _retimed(windows: Array, frame_samples: int, rng: np.random.Generator) -> Array:
    """Each frame is the mean over its stretch of time. Beyond the ends, the end samples hold."""
    count, length, _ = windows.shape
    speed = np.exp(rng.uniform(-_STRETCH, _STRETCH, (count, 1)))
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


def room_for_both(examples: Examples, budget: int | None) -> bool:
    tuple_bytes = 8 * len(examples.classes) + 48
    fixed = bare_model_bytes(examples.input, examples.classes) + 4 * examples.input.n_features
    return budget is None or budget - fixed >= 2 * _FEWEST_TUPLES * tuple_bytes


class MotionLearner(MotifLearner):
    def _choose_config(self) -> MotifConfig:
        """Few windows would only be learned by heart by many grown motifs."""
        windows, frames = len(self._examples.labels), self._examples.input.layout.frames
        return MotifConfig(
            grown=int(np.clip(windows // 4, 80, 350)),
            random=1200,
            tap_shares=(0.35, 0.4, 0.25),
            span=frames // 4 if frames > 36 else 5,
            lags=frames // 3 + 1,
            candidates=64,
            rows=int(np.clip(windows, 400, 1000)),
            epochs=10,
            dropout=0.4,
            decay=8e-3,
        )

    def _frames(self, windows: Array) -> Array:
        return self._front.frames(windows)

    def _augmented(self, rows: Array) -> tuple[Array, Array]:
        rng, front = self._rng, self._front
        weights = class_weights(self._examples.labels[rows])
        if len(rows) > _MOST_WINDOWS:
            kept = rng.choice(len(rows), _MOST_WINDOWS, replace=False, p=weights / weights.sum())
            rows = rows[kept]
            weights = class_weights(self._examples.labels[rows])
        windows, labels = self._samples(rows), self._examples.labels[rows]

        count = int(np.clip(3 * len(rows), *_COPIES))
        sources = np.searchsorted(
            weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum()
        )
        spatial = spatial_channels(windows, self._examples.input.units)
        copies = augment(windows, labels, sources, front.frame_samples, spatial, rng)
        copies = saturate(np.floor(copies * front.frame_samples / 2**front.shift))
        known = np.concatenate([self.frames[rows], copies])
        others = synthetic_negatives(known, int(_STRANGER_SHARE * len(known)), rng)
        labels = np.concatenate([labels, labels[sources], np.full(len(others), NO_CLASS)])
        return np.concatenate([known, others]), labels

    @property
    def _front(self) -> Motion:
        front = self._examples.input.front_end
        assert isinstance(front, Motion)
        return front


class JoinedLearner:
    """Its variants weigh the same two fits differently, so all but the first cost nothing."""

    def __init__(
        self, examples: Examples, budget: int | None, reserved: int, rng: np.random.Generator
    ) -> None:
        self.variants = {name: 0.01 if share else 1.0 for name, share in _SHARES.items()}
        half = 0 if budget is None else (budget - reserved) // 2
        self._motifs = MotionLearner(examples, budget, reserved + half, rng)
        self._tables = SoftmaxLearner(examples, budget, reserved + half + 1, rng)
        self._fitted: tuple[Array, Candidate, Candidate] | None = None

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        if not self._fitted or self._fitted[0] is not rows:
            motifs = self._motifs.fit(MOTIFS, rows, part_of(progress, 0, 0.5))
            favourite = list(self._tables.variants)[-1]
            tables = self._tables.fit(favourite, rows, part_of(progress, 0.5, 1))
            self._fitted = rows, motifs, replace(tables, patterns=remembering(tables.patterns))
        _, motifs, tables = self._fitted
        share = _SHARES[variant]
        if share in (0, 1):
            return motifs if share else tables
        assert motifs.model.motifs
        unit = share * motifs.model.temperature
        gain = int(np.clip(round((1 - share) * tables.model.temperature / unit), 1, MOST_GAIN))
        joined = replace(motifs.model.motifs, table_gain=gain)
        model = replace(tables.model, motifs=joined, temperature=unit)
        return Candidate(model, tables.patterns, motifs.values)
