"""The learner of gestures: motifs on a sliding window say which one has just ended."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from bitgist._classify.examples import Budget, EventDataset, Progress, part_of, rate_of
from bitgist._classify.gesture_augment import Augmenter, Stream, variety
from bitgist._classify.motifs import MotifConfig, fit_motifs
from bitgist._classify.sound_repeats import runs
from bitgist._core.arrays import Array, saturate
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing, background_of
from bitgist_shared import limits

_COARSE_HZ = 50
_SMOOTHING_S = 0.3
_CONTRAST = 3.5  # a take whose peak is not this many times its calmest has no rest in it
_LONGEST_TIGHT_S = 6  # a longer take with no rest is an activity
_PAUSE_S = 0.45  # of rest between repeats, less what smoothing takes
_STRONG = 0.15  # of the peak within a second or so
_FAINTEST = 0.25  # of a usual repeat's peak; less is a fidget
_EDGES = 0.12, 0.25  # of a repeat's peak: it ends between these, by how calm the take is

_FRAMES = 36  # less a projection's span, they fit a plane of 32 bits
_WINDOW_S = 1.5, 5.0  # the shortest and longest; a longer gesture is known by its end
_HOP_S = 0.16  # or two frames, if they are longer
_ENDED_S = 0.1, 0.5  # after a gesture's end, a window is taught as that gesture
# Windows around those are not taught at all: from this share of the gesture until so long after it.
_NEARLY, _LATELY_S = 0.8, 1.2

_STREAMS = 10
_COPIES, _NEGATIVES = 1000, 1800  # pieces in each stream
_OTHER_WINDOWS = 1500  # from anywhere in each stream, beside those in which a piece has just ended
_STILL = 0.05  # of the usual size; a copy of such a clip would teach that rest is a gesture
_MOTIFS = MotifConfig(
    grown=700,
    random=1100,
    projections=192,
    span=5,
    recent=0.85,
    rows=700,
    candidates=40,
    epochs=18,
    decay=5e-4,
)
_POSTURE_S = 0.12  # at a clip's end, over which its posture is measured
_UNTAUGHT_STREAMS, _UNTAUGHT_S = 12, 600  # and the length of each


def find_repeats(samples: Array, rate_hz: float) -> list[tuple[int, int]]:
    """Start and end of each. A short take with no rest in it is one repeat."""
    step = max(1, round(rate_hz / _COARSE_HZ))
    count, rate_hz = len(samples) // step, rate_hz / step
    if count < 3 or not np.ptp(samples, axis=0).any():
        return []
    width = max(3, round(_SMOOTHING_S * rate_hz) | 1)
    motion = _motion(samples[: count * step].reshape(count, step, -1).mean(axis=1), width)
    calm, peak = np.quantile(motion, 0.05), motion.max()
    if peak <= _CONTRAST * calm:
        return [(0, len(samples))] if count <= _LONGEST_TIGHT_S * rate_hz else []

    # Strong motion marks the repeats. Each then reaches out as far as the motion lasts.
    nearby = maximum_filter1d(motion, round(2.5 * rate_hz) | 1)
    cores = runs(motion > np.maximum(2 * calm, _STRONG * nearby), round(_PAUSE_S * rate_hz))
    peaks = np.array([motion[start:end].max() for start, end in cores])
    usual = np.quantile(peaks, 0.5, weights=peaks, method="inverted_cdf")
    least = min(usual, max(_FAINTEST * usual, _CONTRAST * calm))
    cores = [core for core, peak in zip(cores, peaks, strict=True) if peak >= least]
    found = []
    for index, (start, end) in enumerate(cores):
        first = (cores[index - 1][1] + start) // 2 if index else 0
        last = (end + cores[index + 1][0]) // 2 if index + 1 < len(cores) else count
        edge = np.clip(2 * calm, *np.multiply(_EDGES, motion[start:end].max()))
        calms = first + np.flatnonzero(motion[first:last] <= max(edge, 1.3 * calm))
        blur = min(width // 3, (end - start) // 3)
        before, after = calms[calms < start], calms[calms >= end]
        start = before[-1] + 1 + blur if len(before) else first
        end = after[0] - blur if len(after) else last
        found.append((int(start) * step, int(end) * step))
    return found


def _motion(samples: Array, width: int) -> Array:
    """The spread of the samples around each moment, which motion of any speed raises."""
    samples = samples - samples.mean(axis=0)
    mean, square = (
        uniform_filter1d(values, width, axis=0, mode="reflect") for values in (samples, samples**2)
    )
    return np.asarray(np.sqrt(np.maximum(square - mean**2, 0).sum(axis=1)))


def make_examples(dataset: EventDataset, rng: np.random.Generator) -> tuple[Array, Array]:
    """int16 windows of frames, and their labels."""
    augmenter = Augmenter(_without_still(dataset), rng)
    streams = (augmenter.lesson(_COPIES, _NEGATIVES) for _ in range(_STREAMS))
    parts = [_taught(stream, dataset, augmenter.frame_hz, rng) for stream in streams]
    windows, labels = zip(*parts, strict=True)
    return np.concatenate(windows), np.concatenate(labels)


def _without_still(dataset: EventDataset) -> EventDataset:
    clips = dataset.clips
    labels = np.array([clip.label for clip in clips])
    sizes = np.array([clip.samples[clip.start : clip.end].std(axis=0).mean() for clip in clips])
    least = {label: _STILL * np.median(sizes[labels == label]) for label in set(labels.tolist())}
    kept = (dataset.background[label] or sizes[i] >= least[label] for i, label in enumerate(labels))
    return dataset._replace(clips=list(compress(clips, kept)))


def _taught(
    stream: Stream, dataset: EventDataset, frame_hz: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The windows to learn from, and their labels."""
    gesture, count = ~np.array(dataset.background)[stream.labels], len(stream.frames)
    free = np.arange(count + 1) >= _FRAMES
    nearly = np.ceil(stream.starts + _NEARLY * (stream.ends - stream.starts)).astype(int)
    lately = np.ceil(stream.ends + max(3, _LATELY_S * frame_hz)).astype(int)
    for first, last in zip(nearly[gesture], lately[gesture], strict=True):
        free[first:last] = False

    ended = np.rint(stream.ends + frame_hz * rng.uniform(*_ENDED_S, len(gesture))).astype(int)
    ended = np.clip(ended, _FRAMES, count)
    # Otherwise any motion that stops would pass for a gesture.
    kept = gesture | free[ended]
    anywhere = rng.choice(np.flatnonzero(free), _OTHER_WINDOWS)
    around = stream.labels[np.searchsorted(stream.starts, anywhere).clip(1) - 1]
    around = np.where(np.array(dataset.background)[around], around, dataset.nothing)
    windows = _windows(stream.frames)[np.append(ended[kept], anywhere) - _FRAMES]
    return windows, np.append(stream.labels[kept], around)


def _windows(frames: Array) -> Array:
    """A view of the window that starts at each frame."""
    return sliding_window_view(frames, _FRAMES, axis=0).swapaxes(1, 2)


class Gestures:
    rest_s = (3.0, 4.0)
    timing = Timing(threshold=0.75, refractory_s=0.6, patience=6, dip=1.0, smoothing=1)
    false_per_hour, highest_threshold, untaught_minutes = 10.0, 2.5, 60.0

    def input(self, plain: Input, lengths: list[list[int]]) -> Input:
        """The window holds nine repeats in ten, and the moment after."""
        rate_hz = rate_of(plain)
        seconds = np.quantile(np.concatenate(lengths), 0.9) / rate_hz + _ENDED_S[1] + _HOP_S
        samples = np.clip(seconds, *_WINDOW_S) * rate_hz
        frame = int(np.clip(round(samples / _FRAMES), 1, limits.WINDOW // _FRAMES))
        hop = frame * int(np.clip(np.ceil(_HOP_S * rate_hz / frame), 2, _FRAMES // 4))
        return replace(plain, window=_FRAMES * frame, hop=hop, front_end=Motion(frame, False))

    def repeats(self, input: Input, samples: Array) -> list[tuple[int, int]]:
        return find_repeats(samples, rate_of(input))

    def pause(
        self, input: Input, before: Array, after: Array, rows: int, rng: np.random.Generator
    ) -> Array:
        """A slow turn from one posture to the other, with the noise of the calmer end."""
        count = max(3, round(_POSTURE_S * rate_of(input)))
        ends = before[-count:], after[:count]
        noise = np.minimum(*(end.std(axis=0) for end in ends))
        done = np.sin(np.linspace(0, np.pi / 2, rows))[:, None] ** 2
        postures = (1 - done) * ends[0].mean(axis=0) + done * ends[1].mean(axis=0)
        return saturate(np.rint(rng.normal(postures, noise)))

    def fit(self, dataset: EventDataset, budget: Budget, seed: int, progress: Progress) -> Model:
        rng = np.random.default_rng(seed)
        config = replace(_MOTIFS, dropout=_MOTIFS.dropout * variety(dataset))
        frames, labels = make_examples(dataset, rng)
        return fit_motifs(dataset, frames, labels, config, budget, rng, part_of(progress, 0.2, 1))

    def untaught(self, dataset: EventDataset, rng: np.random.Generator) -> Iterator[Array]:
        augmenter = Augmenter(dataset, rng)
        hop = _FRAMES * dataset.input.hop // dataset.input.window
        for _ in range(_UNTAUGHT_STREAMS):
            yield _windows(augmenter.handling(_UNTAUGHT_S).frames)[::hop]

    def best_classes(self, model: Model, clips: list[Array]) -> Array:
        """That of the window in which a gesture leads most, with rest around the clip."""
        background, called = np.array(background_of(model)), []
        rest = (model.input.window, round(_LATELY_S * rate_of(model.input))), (0, 0)
        for samples in clips:
            scan = model.input.scan(np.pad(samples, rest, "edge"))
            scores = model.judge_observed(scan.observed).scores
            leads = scores[:, ~background].max(axis=1) - scores[:, background].max(axis=1)
            # A stored model with a trigger may find nothing to judge.
            called.append(scores[leads.argmax()].argmax() if len(leads) else background.argmax())
        return np.array(called, int)


LEARNER = Gestures()
