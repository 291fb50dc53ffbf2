"""The learner of gestures: finding repeats, setting the front end, and fitting motifs."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from bitgist._classify.examples import (
    Clip,
    EventDataset,
    EventLearner,
    bare_model_bytes,
    part_of,
    rate_of,
)
from bitgist._classify.gesture_augment import KINDS, Augmenter
from bitgist._classify.motifs import MotifConfig, fit_motifs
from bitgist._classify.unknown import with_confidence
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.front_ends import Observed
from bitgist._core.front_ends.gesture import (
    Gesture,
    find_segments,
    layout_of,
    levels_of,
    segment_frames,
)
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing
from bitgist_shared.front_ends.gesture import (
    GAIN_BITS,
    LARGEST_FLOOR,
    LARGEST_GAIN,
    LONGEST_TICK,
    MEMORY,
)

_COARSE_HZ = 50
_SMOOTHING_S = 0.3
_CONTRAST = 3.5  # a take whose peak is not this many times its calmest has no rest in it
_LONGEST_TIGHT_S = 6  # a longer take with no rest is an activity
_PAUSE_S = 0.45  # of rest between repeats, less what smoothing takes
_STRONG = 0.15  # of the peak within a second or so
_FAINTEST = 0.25  # of a usual repeat's peak; less is a fidget
_EDGES = 0.12, 0.25  # of a repeat's peak: it ends between these, by how calm the take is

_TICK_RATES_HZ = (25, 50, 100)
_FEWEST_TICKS = 12  # of a usual repeat
_QUIET_S = 0.16
_GAP_S = 0.28  # beyond the quiet
_LONGEST = 750  # ticks
_PEAK = 8192  # where the largest tick lands
_FLOOR = 1 / 20  # of the usual peak level of the faintest class
_LULL = 0.15  # of a repeat's peak level
_LONGEST_LULL = 1.7  # times the usual

_COPIES = 2400  # of the gestures; more when there are many classes
_LEAST_COPIES = 400  # of each
_MOST_COPIES = 8000
_NEGATIVES = 0.19  # of each kind, for each copy
_BACKGROUND = 0.4  # copies of background motions, for each copy
_DEGREES = 12  # about each axis, which is 20 in all
_BACKGROUND_DEGREES = 25
_SCREENING = MotifConfig(grown=150, random=250, span=4, rows=1000, candidates=48, epochs=8)
_LEAST_LIKE = 0.1  # a negative is like a class if it outscores this share of that class's copies
_MOST_ALIKE = 0.4  # of the negatives of one origin
_REAL = 0  # the origin of what is not made up

_MOTIFS = MotifConfig(
    grown=2200, random=600, projections=256, span=4, rows=700, candidates=48, epochs=24, dropout=0.5
)
_MARGIN_S = 0.25  # of rest around a repeat
_POSTURE_S = 0.12  # at a clip's end, over which its posture is measured
_REFRACTORY_S = 0.5
_THRESHOLD = 1.75  # in log-odds
# A few repeats show less variety than use will, and leave a model that fires falsely far less.
# So the gestures' log-odds are raised: by the second pair, at the first pair's repeats a gesture.
_LENIENCY = (5, 30), (0.75, 0)
_EDGE = 0.15  # of a clip's peak level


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
    cores = _runs(motion > np.maximum(2 * calm, _STRONG * nearby), round(_PAUSE_S * rate_hz))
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
        found.append(
            (
                int(before[-1] + 1 + blur if len(before) else first) * step,
                int(after[0] - blur if len(after) else last) * step,
            )
        )
    return found


def _runs(active: Array, gap: int) -> list[tuple[int, int]]:
    """Start and end of each run of true values. A break shorter than `gap` ends no run."""
    places = np.flatnonzero(active)
    parts = np.split(places, np.flatnonzero(np.diff(places) > gap) + 1)
    return [(int(part[0]), int(part[-1]) + 1) for part in parts if len(part)]


def _motion(samples: Array, width: int) -> Array:
    """The spread of the samples around each moment, which motion of any speed raises."""
    samples = samples - samples.mean(axis=0)
    mean, square = (
        uniform_filter1d(values, width, axis=0, mode="reflect") for values in (samples, samples**2)
    )
    return np.asarray(np.sqrt(np.maximum(square - mean**2, 0).sum(axis=1)))


def triples(input: Input) -> list[slice]:
    """The channels that are x, y and z of one sensor, and so mix when the board is turned."""
    blank = ("",) * input.channels
    names, units = [name.lower() for name in input.names or blank], input.units or blank
    found: list[slice] = []
    for first in range(input.channels - 2):
        three = slice(first, first + 3)
        axes = all(axis in name for axis, name in zip("xyz", names[three], strict=True))
        nameless = not any(names) and first % 3 == input.channels % 3 == 0
        free = not found or found[-1].stop <= first
        if (axes or nameless) and free and len(set(units[three])) == 1:
            found.append(three)
    return found


def design(input: Input, classes: list[list[Array]]) -> Gesture:
    """`classes` has each class's repeats, as int16 samples with a little rest around them."""
    rate_hz = rate_of(input)
    ticks = [int(np.clip(round(rate_hz / hz), 1, LONGEST_TICK)) for hz in _TICK_RATES_HZ]
    front = Gesture(ticks[0], gains=_gains(input, [r for own in classes for r in own], ticks[0]))
    for tick in sorted(set(ticks), reverse=True)[1:]:
        finer = replace(front, tick=tick)
        if any(_needs(finer, front, own) for own in classes):
            front = finer

    levels = [[_levels(front, repeat) for repeat in own] for own in classes]
    lengths = [_active(each, 0.1) for own in levels for each in own]
    floor = _FLOOR * min(np.median([each.max() for each in own]) for own in levels)
    # A gesture that has a lull in it, such as a double tap, must not be judged at the lull.
    lull = max(np.median([_longest_lull(each) for each in own]) for own in levels)
    tick_hz = rate_hz / front.tick
    quiet = min(max(2, round(_QUIET_S * tick_hz), round(_LONGEST_LULL * lull) + 1), round(tick_hz))
    longest = int(np.clip(1.6 * np.quantile(lengths, 0.98), 4 * MEMORY, _LONGEST))
    return replace(
        front,
        quiet=max(1, quiet),
        gap=max(1, quiet) + max(2, round(_GAP_S * tick_hz)),
        shortest=int(np.clip(0.4 * np.quantile(lengths, 0.05), MEMORY - 2, longest // 4)),
        longest=longest,
        floor=int(np.clip(floor, 1, LARGEST_FLOOR)),
    )


def _gains(input: Input, repeats: list[Array], tick: int) -> tuple[int, ...]:
    """Each sensor gets an equal say in the motion, unless what it shows is mostly noise."""
    plain = Gesture(tick, gains=(1 << GAIN_BITS,) * input.channels)
    scales = np.broadcast_to(input.scale, input.channels)
    ticks = [plain.ticks(_at_least(repeat, tick)) / scales for repeat in repeats]
    sensors = {first: slice(first, first + 1) for first in range(input.channels)}
    for three in triples(input):
        sensors |= dict.fromkeys(range(three.start, three.stop), three)
    gains = np.zeros(input.channels)
    for channel, sensor in sensors.items():
        levels = np.concatenate([levels_of(each[:, sensor]) for each in ticks])
        if (moving := levels[levels > 0]).size:
            size = max(np.quantile(moving, 0.9), 20 * np.quantile(moving, 0.05))
            gains[channel] = (sensor.stop - sensor.start) / size / scales[channel]
    peak = max(np.abs(each * scales * gains).max() for each in ticks)
    if not peak:
        return plain.gains
    gains *= min((_PEAK << GAIN_BITS) / peak, LARGEST_GAIN / gains.max())
    return tuple(np.rint(gains).astype(int).tolist())


def _needs(finer: Gesture, front: Gesture, repeats: list[Array]) -> bool:
    """Whether a class is too brief for these ticks, or so quick that they average it away."""
    peaks = [np.median([_levels(each, r).max() for r in repeats]) for each in (front, finer)]
    ticks = np.median([_active(_levels(front, repeat), 0.1) for repeat in repeats])
    return bool(ticks < _FEWEST_TICKS or peaks[1] > 2.5 * peaks[0])


def _at_least(repeat: Array, rows: int) -> Array:
    return np.pad(repeat, ((0, max(0, rows - len(repeat))), (0, 0)), "edge")


def _levels(front: Gesture, repeat: Array) -> Array:
    return levels_of(front.ticks(_at_least(repeat, len(repeat) + MEMORY * front.tick)))


def _active(levels: Array, share: float) -> int:
    return int(np.ptp(np.flatnonzero(levels >= share * levels.max()))) + 1


def _longest_lull(levels: Array) -> int:
    return int(np.diff(np.flatnonzero(levels >= _LULL * levels.max())).max(initial=1)) - 1


class Examples(NamedTuple):
    frames: Array
    labels: Array


def make_examples(dataset: EventDataset, rng: np.random.Generator) -> Examples:
    input, layout = dataset.input, layout_of(dataset.input)
    augmenter = Augmenter(layout, triples(input), rng)
    gestures: dict[int, list[Array]] = {}
    others: dict[int, list[Array]] = {}
    for clip in dataset.clips:
        if not dataset.background[clip.label]:
            gestures.setdefault(clip.label, []).append(ticks_of(input, clip))
    lengths = [len(ticks) for own in gestures.values() for ticks in own]
    for clip in dataset.clips:
        if dataset.background[clip.label]:
            others.setdefault(clip.label, []).extend(_motions_in(input, clip, lengths, rng))
    for label, own in gestures.items():
        # What would not wake the trigger would teach that stillness is a gesture.
        gestures[label] = [each for each in own if levels_of(each).max() > layout.floor] or own

    def drawn(classes: dict[int, list[Array]], count: float) -> tuple[list[list[Array]], Array]:
        """Sources in batches, and their labels. Every class has the same share."""
        labels = np.resize(list(classes), round(count))
        sources = [classes[label][rng.integers(len(classes[label]))] for label in labels]
        cells = 8 * augmenter.length * input.channels
        return [sources[part] for part in chunks(len(sources), cells)], labels

    frames, labels, origins = [], [], []
    copies = min(max(_COPIES, _LEAST_COPIES * len(gestures)), _MOST_COPIES)
    real = (gestures, copies, _DEGREES), (others, _BACKGROUND * copies, _BACKGROUND_DEGREES)
    for classes, count, degrees in real[: 1 + bool(others)]:
        batches, own_labels = drawn(classes, count)
        frames += [augmenter.frames(augmenter.copies(batch, degrees)) for batch in batches]
        labels.append(own_labels)
        origins.append(np.full(len(own_labels), _REAL))
    for number, kind in enumerate(KINDS):
        batches, own_labels = drawn(gestures, _NEGATIVES * copies)
        frames += [
            augmenter.frames(kind(augmenter, augmenter.copies(batch, _DEGREES)))
            for batch in batches
        ]
        labels.append(np.full(len(own_labels), dataset.nothing))
        origins.append(1 + number * len(dataset.classes) + own_labels)
    examples = Examples(np.concatenate(frames), np.concatenate(labels))
    return _screened(examples, np.concatenate(origins), dataset, rng)


def ticks_of(input: Input, clip: Clip) -> Array:
    """Of a clip's repeat and the moments around it. There is at least one."""
    front = input.front_end
    assert isinstance(front, Gesture)
    margin = MEMORY * front.tick
    samples = clip.samples[max(0, clip.start - margin) : clip.end + margin]
    return front.ticks(np.pad(samples, ((0, -len(samples) % front.tick), (0, 0)), "edge"))


def _motions_in(
    input: Input, clip: Clip, lengths: list[int], rng: np.random.Generator
) -> list[Array]:
    """What the trigger finds in a background clip, and pieces of it as long as gestures."""
    ticks, layout = ticks_of(input, clip), layout_of(input)
    found = [ticks[max(0, start - MEMORY) : end] for _, start, end in find_segments(ticks, layout)]
    if len(ticks) <= layout.longest:
        found.append(ticks)
    for length in rng.choice(lengths, len(ticks) // int(np.median(lengths))):
        start = rng.integers(max(1, len(ticks) - length))
        found.append(ticks[start : start + length])
    return found


def _screened(
    examples: Examples, origins: Array, dataset: EventDataset, rng: np.random.Generator
) -> Examples:
    """Without the negatives that are gestures after all, as a shake played backwards is.

    An origin is one kind made from one class. It goes if a small model, taught with all of them,
    scores most of it as it scores real gestures.
    """
    motifs = fit_motifs(*examples, len(dataset.classes), budget=None, rng=rng, config=_SCREENING)[0]
    scores = motifs.scores(examples.frames)
    margins, alike = scores - scores[:, [dataset.nothing]], np.zeros(len(scores), bool)
    for label in np.flatnonzero(~np.array(dataset.background)):
        if (own := examples.labels == label).any():
            alike |= margins[:, label] > np.quantile(margins[own, label], _LEAST_LIKE)
    shares = np.bincount(origins, alike) / np.maximum(1, np.bincount(origins))
    kept = (origins == _REAL) | (shares[origins] <= _MOST_ALIKE)
    return Examples(examples.frames[kept], examples.labels[kept])


class Gestures:
    rest_s = (3.0, 4.0)
    timing = Timing(1, 0, _REFRACTORY_S, rearm=False, disjoint=True, threshold=_THRESHOLD)

    def input(self, plain: Input, takes: list[list[Array]]) -> Input:
        margin = round(_MARGIN_S * rate_of(plain))
        classes = [
            [
                samples[max(0, start - margin) : end + margin]
                for samples in own
                for start, end in self.repeats(plain, samples)
            ]
            for own in takes
        ]
        return replace(plain, front_end=design(plain, [own for own in classes if own] or takes))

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

    def fit(
        self, dataset: EventDataset, budget: int, seed: int, progress: Callable[[float], None]
    ) -> Model:
        rng = np.random.default_rng(seed)
        motifs, temperature = fit_motifs(
            *make_examples(dataset, rng),
            len(dataset.classes),
            budget=budget - bare_model_bytes(dataset.input, dataset.classes),
            rng=rng,
            config=_MOTIFS,
            progress=part_of(progress, 0.3, 1),
        )
        fires = ~np.array(dataset.background)
        repeats = sum(fires[clip.label] for clip in dataset.clips) / fires.sum()
        raised = round(np.interp(repeats, *_LENIENCY) / temperature) * fires.astype(np.int32)
        motifs = replace(motifs, biases=motifs.biases + raised)
        model = Model.of_motifs(dataset.input, motifs, dataset.classes, temperature)
        return with_confidence(model, 1, np.empty((0, len(dataset.classes))))

    def best_classes(self, model: Model, clips: list[Array]) -> Array:
        layout, frames = layout_of(model.input), []
        for samples in clips:
            start, end = (self.repeats(model.input, samples) or [(0, len(samples))])[0]
            ticks = ticks_of(model.input, Clip(samples, 0, start, end))
            levels = levels_of(ticks)
            active = np.flatnonzero(levels >= _EDGE * levels.max())
            frames.append(segment_frames(ticks[None], active[:1], active[-1:] + 1, layout))
        features = np.empty((len(clips), 0), np.int16)
        return model.judge_observed(Observed(features, np.concatenate(frames))).labels


LEARNER: EventLearner = Gestures()
