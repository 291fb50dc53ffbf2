"""The learners of sound, for events and for steady labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bitgist._classify.examples import (
    Candidate,
    Clip,
    EventDataset,
    Examples,
    Progress,
    bare_model_bytes,
    check_budget,
    part_of,
    remembering,
)
from bitgist._classify.motifs import (
    NO_CLASS,
    MotifConfig,
    choose_measurements,
    draw_measurements,
    fit_motifs,
    smallest_bytes,
)
from bitgist._classify.sound_augment import (
    CLEAREST,
    at_any_level,
    bursts,
    loud_frames,
    noises,
    rounded,
    steady,
    synthetic_negatives,
    vary,
)
from bitgist._classify.sound_repeats import around, centred, find_repeats, middle
from bitgist._classify.sound_talk import (
    MEASURED,
    TAUGHT,
    any_is_talk,
    excerpts,
    followed_by_talk,
    talk_windows,
)
from bitgist._classify.unknown import with_confidence
from bitgist._core.arrays import Array, saturate
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.front_ends.sound import FULL_RATE, STEPS, USUAL_FRAMES, Sound, smoothed
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing
from bitgist._core.motifs import Measurements
from bitgist_shared.front_ends.sound import MOST_FRAMES
from bitgist_shared.motifs import LEVELS

_THRESHOLD_WINDOWS = 300
_LOUD = 4 * STEPS  # under a window's peak

NEAR = 5  # frames: some window of a stream always lies this near a sound's middle
_MOST_WINDOWS = 64_000
_MANY = 500  # clips
_MOST_MOTIFS, _MOST_GROWN = 3000, 2100
_AT_ONCE = 1024
_NOISES = 300

_MARGIN = 8  # frames on each side of a window, for it to move and stretch in
_MOST_SOUNDS = 24_000  # in all classes
_SCORED_AT_ONCE = 256
_CLIPPED_SHARE = 0.2  # of a clip's windows have silence beyond its ends, and not its own quiet

# Made-up windows, as shares of the recorded ones.
_NOISE_SHARE, _BURST_SHARE, _STRANGER_SHARE, _CUT_SHARE = 0.05, 0.05, 0.05, 0.04

_EVENT_WINDOWS = 8000  # more than a steady model has, since they must hold their own against talk
# With few clips, and with many: telling many voices' words apart then needs most of the model.
_TALK_WINDOWS, _SPARE_STREAMS = (15_000, 6000), (8, 4)
_MEASURED_STREAMS = 12
_PHRASE_FRAMES = 18  # a shorter word is told from talk only by the pause after it
_FOLLOWED_SHARE, _NOISY_SHARE = 0.2, 0.25  # more windows of a phrase
_NOISY = 7  # octaves over the noise, at most

_HUSHED = 8 * STEPS  # 24 dB under a steady sound, it is no longer that sound
_BACKGROUND_SHARE = 0.08  # of a steady model's windows, for each of rooms, pauses and talk
_REFUSED = 0.9  # of that background

_QUIETEST_S = 0.03
_CLIPS_AT_ONCE = 512


def _drawn(frames: Array, config: MotifConfig, rng: np.random.Generator) -> Measurements:
    """Thresholds are quantiles of the loud frames. Those of all frames would split the noise."""
    sample = frames[rng.permutation(len(frames))[:_THRESHOLD_WINDOWS]]
    bits = draw_measurements(sample[:1], config, rng)
    peaks = sample.max(axis=2)[:, bits.span // 2 :][:, : bits.positions]
    ranked = np.sort(bits.project(sample)[:, peaks >= peaks.max(axis=1, keepdims=True) - _LOUD])
    quantiles = 0.04 + 0.92 * (np.arange(LEVELS) + rng.random((len(ranked), LEVELS))) / LEVELS
    thresholds = np.take_along_axis(ranked, (quantiles * ranked.shape[1]).astype(int), axis=1)
    return replace(bits, thresholds=saturate(thresholds))


class Source(NamedTuple):
    """Sounds of one class, and how many windows to make of them."""

    sounds: Array  # octaves
    label: int
    windows: int
    offsets: tuple[float, float] = (0, 1.3 * NEAR)  # the least and most frames off centre
    clearest: float = CLEAREST  # octaves over the noise


def window_count(clips: int) -> int:
    """A hundred copies of each of a few clips, and fifteen of each of thousands."""
    return int(np.clip(380 * clips**0.62, 2500, _MOST_WINDOWS))


def config_for(clips: int) -> MotifConfig:
    """With few clips, grown motifs soon explain them all, and random ones carry over better."""
    grown, many = min(500 + 2 * clips, _MOST_GROWN), clips > _MANY
    return MotifConfig(
        grown=grown,
        random=_MOST_MOTIFS * (_MOST_GROWN - grown) // _MOST_GROWN,
        projections=256,
        tap_shares=(0.06, 0.47, 0.47),
        literals=4,
        span=9,  # leaves a usual window 32 positions, which are one word on a board
        lags=8 if many else 14,
        near=3,
        candidates=128 if many else 48,
        rows=2000 if many else 800,
        focus=many,
        step=5 if many else 1,
        dropout=0.25 if many else 0.1,
        decay=max(2e-3, 0.2 / clips**0.57),
        choose=partial(choose_measurements, draw=_drawn),
    )


def make_windows(
    sources: Iterable[Source],
    frames: int,
    heard_noises: Array | None,
    rng: np.random.Generator,
    any_level: bool = False,
) -> tuple[Array, Array]:
    """int16 frames, and their labels. Recorded noises, if any, are half of those mixed in."""
    mixed = noises(_NOISES, frames, rng)
    if heard_noises is not None and len(heard_noises):
        first = (heard_noises.shape[1] - frames) // 2
        heard = heard_noises[rng.integers(len(heard_noises), size=_NOISES), first : first + frames]
        mixed = np.concatenate([mixed, heard])
    windows, labels = [], []
    for sounds, label, count, (least, most), clearest in sources:
        rows = np.resize(rng.permutation(len(sounds)), count if len(sounds) else 0)
        for start in range(0, len(rows), _AT_ONCE):
            some = sounds[rows[start : start + _AT_ONCE]]
            offsets = rng.uniform(least, most, len(some)) * rng.choice([-1, 1], len(some))
            octaves = vary(some, offsets, frames, mixed, rng, clearest)
            windows.append(rounded(at_any_level(octaves, rng) if any_level else octaves))
            labels.append(np.full(len(some), label))
    return np.concatenate(windows), np.concatenate(labels)


def event_windows(dataset: EventDataset, rng: np.random.Generator) -> tuple[Array, Array, int]:
    """The int16 frames to learn from, their labels, and the class of talk."""
    input, classes = dataset.input, dataset.classes
    sounds, clipped = {}, {}
    for label in sorted({clip.label for clip in dataset.clips}):
        own = [clip for clip in dataset.clips if clip.label == label]
        places = [
            place for clip in own for place in _places(input, clip, dataset.background[label])
        ]
        chosen = rng.permutation(len(places))[: _MOST_SOUNDS // len(classes)]
        sounds[label], inside = _octaves(input, [places[index] for index in chosen])
        clipped[label] = sounds[label] * inside[..., None]

    clips = sum(len(own) for label, own in sounds.items() if not dataset.background[label])
    brief, lasting = _backgrounds(dataset, sounds)
    heard = [
        own if label == lasting != brief else own[steady(own)]  # talk would drown the words
        for label, own in sounds.items()
        if dataset.background[label]
    ]
    sources = _sources(dataset, sounds, clipped, window_count(clips) + _EVENT_WINDOWS, rng)
    beds = np.concatenate(heard) if heard else None
    return *make_windows(sources, input.layout.frames, beds, rng, any_level=True), brief


def fit_sounds(
    dataset: EventDataset, budget: int, rng: np.random.Generator, progress: Progress
) -> Model:
    input, classes = dataset.input, dataset.classes
    windows, labels, talk = event_windows(dataset, rng)
    clips = sum(not dataset.background[clip.label] for clip in dataset.clips)
    motifs, temperature = fit_motifs(
        windows,
        labels,
        len(classes),
        budget=budget - bare_model_bytes(input, classes),
        rng=rng,
        config=config_for(clips),
        # A background that outweighed each of many words would take the motifs that they need.
        weights=1 / np.bincount(labels)[labels] if clips > _MANY else None,
        spare=(talk_windows(TAUGHT, input, _SPARE_STREAMS[clips > _MANY], rng), talk),
        progress=part_of(progress, 0.2, 1),
    )
    model = Model.of_motifs(input, motifs, classes, temperature)
    return with_confidence(model, 1.0, np.zeros((0, len(classes))))


def _backgrounds(dataset: EventDataset, sounds: dict[int, Array]) -> tuple[int, int]:
    """The classes for other words and for noise, such as `other` and `silence`. One may be both."""
    labels = [label for label in sounds if dataset.background[label]] or [dataset.nothing]
    labels.sort(key=lambda label: steady(sounds[label]).mean() if label in sounds else 0)
    return labels[0], labels[-1]


def _sources(
    dataset: EventDataset,
    sounds: dict[int, Array],
    clipped: dict[int, Array],
    total: int,
    rng: np.random.Generator,
) -> Iterator[Source]:
    frames, each = dataset.input.layout.frames, total // len(sounds)
    brief, lasting = _backgrounds(dataset, sounds)
    for label, own in sounds.items():
        yield Source(own, label, each - int(_CLIPPED_SHARE * each))
        yield Source(clipped[label], label, int(_CLIPPED_SHARE * each))
        if dataset.background[label]:
            yield Source(own, label, each // 4, (NEAR, 2 * NEAR))
            yield Source(own, lasting, each // 4, (2 * NEAR, frames / 2))
        elif np.median(loud_frames(own).sum(axis=1)) >= _PHRASE_FRAMES:
            count = int(_FOLLOWED_SHARE * each)
            yield Source(followed_by_talk(own, dataset.input, count, rng), label, count)
            yield Source(own, label, int(_NOISY_SHARE * each), clearest=_NOISY)

    events = {label: own for label, own in sounds.items() if not dataset.background[label]}
    taught = np.concatenate(list(events.values()))
    labels = np.repeat(list(events), list(map(len, events.values())))

    count = _TALK_WINDOWS[len(taught) > _MANY]
    yield Source(excerpts(TAUGHT, dataset.input, count, taught.shape[1], rng), brief, count)
    count = int(_NOISE_SHARE * total)
    yield Source(noises(count, taught.shape[1], rng), lasting, count)
    count = int(_STRANGER_SHARE * total)
    yield Source(
        synthetic_negatives(taught, labels, min(count, 4000), rng), brief, count, (0, 2 * NEAR)
    )
    count = int(_BURST_SHARE * total)
    yield Source(bursts(taught, labels, min(count, 2000), rng), lasting, count, (0, 3 * NEAR))
    # A word that is only half in the window may sound like another.
    yield Source(taught, lasting, int(_CUT_SHARE * total), (frames / 2 - 2, frames / 2 + NEAR))


def _places(input: Input, clip: Clip, background: bool) -> list[tuple[Array, int]]:
    """Samples, and the middle of a sound in them. A long background holds many."""
    samples, half = clip.samples[:, 0], input.window // 2
    if background and len(samples) > 3 * half:
        return [(samples, at) for at in range(half, len(samples) - half + 1, half)]
    start, end = (0, len(samples)) if background else (clip.start, clip.end)
    start, end = max(0, start - half // 2), end + half // 2
    return [(samples, start + middle(samples[start:end], input.rate_hz or FULL_RATE))]


def _octaves(input: Input, places: list[tuple[Array, int]]) -> tuple[Array, Array]:
    """The frames around each place, and which of them hold some of its clip."""
    front, rate_hz = input.front_end, input.rate_hz or FULL_RATE
    assert isinstance(front, Sound)
    frames = input.layout.frames + 2 * _MARGIN
    length, parts = front.length(frames), []
    for at in range(0, len(places), _SCORED_AT_ONCE):
        pieces = np.array(
            [around(*place, length, rate_hz) for place in places[at : at + _SCORED_AT_ONCE]]
        )
        parts.append(smoothed(front.levels(pieces)) / np.float32(STEPS))
    sizes, centres = np.array([(len(samples), centre) for samples, centre in places]).T[..., None]
    middles = centres + front.stride * (np.arange(frames) - (frames - 1) / 2)
    return np.concatenate(parts), (middles >= 0) & (middles <= sizes)


class Sounds:
    rest_s = (1.0, 1.5)
    timing = Timing(threshold=1.5, refractory_s=0.6, patience=2)
    # Talk holds short words such as "no". A threshold that kept out those would let nothing fire.
    false_per_hour, highest_threshold, untaught_minutes = 5.0, 4.0, 41.0

    def input(self, plain: Input, lengths: list[list[int]]) -> Input:
        """The window holds the longest class's usual repeat, wherever the hops fall."""
        usual = plain.suited("sound", None, None)
        front, longest = usual.front_end, max(float(np.median(own or 0)) for own in lengths)
        assert isinstance(front, Sound)
        longest *= (usual.rate_hz or 1) / (plain.rate_hz or 1)
        frames = (np.ceil(longest / usual.hop) + 1) * usual.hop // front.stride
        frames = int(np.clip(frames, USUAL_FRAMES, MOST_FRAMES))
        return plain.suited("sound", front.length(frames), None)

    def repeats(self, input: Input, samples: Array) -> list[tuple[int, int]]:
        return find_repeats(samples[:, 0], input.rate_hz or FULL_RATE)

    def pause(
        self, input: Input, before: Array, after: Array, rows: int, rng: np.random.Generator
    ) -> Array:
        """Noise that passes from the quiet of one clip to that of the next."""
        length = round(_QUIETEST_S * (input.rate_hz or FULL_RATE))
        turn = np.linspace(0, np.pi / 2, rows)
        first, second = (_quiet_like(clip[:, 0], length, rows, rng) for clip in (before, after))
        return saturate(np.rint(first * np.cos(turn) + second * np.sin(turn)))[:, None]

    def fit(
        self, dataset: EventDataset, budget: int, seed: int, progress: Callable[[float], None]
    ) -> Model:
        return fit_sounds(dataset, budget, np.random.default_rng(seed), progress)

    def untaught(self, dataset: EventDataset, rng: np.random.Generator) -> Iterable[Scan]:
        """Real talk. The synthetic talk that was taught would understate false fires."""
        input = dataset.input
        for _ in range(_MEASURED_STREAMS):
            frames = talk_windows(MEASURED, input, 1, rng)
            ends = input.window + input.hop * np.arange(len(frames))
            observed = Observed(np.empty((len(frames), 0)), frames)
            yield Scan(ends, np.full(len(ends), input.window), observed)

    def best_classes(self, model: Model, clips: list[Array]) -> Array:
        parts = (clips[at : at + _CLIPS_AT_ONCE] for at in range(0, len(clips), _CLIPS_AT_ONCE))
        observed = (model.input.observe(centred(model.input, part)) for part in parts)
        return np.concatenate(
            [np.empty(0, int), *(model.judge_observed(o).labels for o in observed)]
        )


LEARNER = Sounds()


def _quiet_like(samples: Array, length: int, rows: int, rng: np.random.Generator) -> Array:
    """Noise with the spectrum of a clip's quietest moments, at least 30 dB under its loudest."""
    pieces = samples[: len(samples) // length * length].reshape(-1, length).astype(float)
    if not len(pieces) or rows < 2:
        return np.zeros(rows)
    pieces -= pieces.mean(axis=1, keepdims=True)
    sizes = pieces.std(axis=1)
    quiet = np.argsort(sizes)[: 1 + len(sizes) // 5]
    spectrum = np.sqrt(np.mean(np.abs(np.fft.rfft(pieces[quiet] * np.hanning(length))) ** 2, 0))
    size = 1 << rows.bit_length()
    shape = np.interp(np.fft.rfftfreq(size), np.fft.rfftfreq(length), spectrum)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) * shape)[:rows]
    return np.asarray(noise * min(sizes[quiet].mean(), sizes.max() / 30) / (noise.std() + 1e-9))


class SoundLearner:
    """Steady sounds. A quiet room and talk are taught as no class, and so come out as unknown."""

    def __init__(
        self, examples: Examples, budget: int | None, reserved: int, rng: np.random.Generator
    ) -> None:
        self._examples, self._rng, self._frames = examples, rng, examples.frames()
        self.variants, self._config = {"motifs": 1.0}, config_for(len(examples.labels))
        fixed = reserved + bare_model_bytes(examples.input, examples.classes)
        smallest = fixed + smallest_bytes(len(examples.classes), self._config)
        check_budget(smallest, budget, "the smallest model of these classes")
        self._room = budget and budget - fixed

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        """The model's floors are what the background nearly always stays under."""
        classes = self._examples.classes
        motifs, temperature = fit_motifs(
            *self._augmented(rows),
            len(classes),
            budget=self._room,
            rng=self._rng,
            config=self._config,
            progress=progress,
        )
        model = Model.of_motifs(self._examples.input, motifs, classes, temperature)
        if len(background := self._background(rows)):
            prominence = model.judge(np.empty((len(background), 0)), background).prominence
            floor = int(np.quantile(prominence, _REFUSED))
            model = replace(model, floors=np.full(len(classes), floor))
        return Candidate(model, values=remembering(lambda rows: motifs.values(self._frames[rows])))

    def _augmented(self, rows: Array) -> tuple[Array, Array]:
        """Pauses keep their take's label, but the background far outnumbers them."""
        frames, labels, pause = self._frames[rows], self._examples.labels[rows], self._pauses(rows)
        present = np.unique(labels)
        each = window_count(len(rows)) // len(present)
        sources = (
            Source(frames[~pause & (labels == c)] / np.float32(STEPS), c, each) for c in present
        )
        varied, varied_labels = make_windows(sources, frames.shape[1], None, self._rng)
        background = self._background(rows)
        labels = np.concatenate([varied_labels, labels[pause], np.full(len(background), NO_CLASS)])
        return np.concatenate([varied, frames[pause], background]), labels

    def _pauses(self, rows: Array) -> Array:
        """Whether each window is far quieter than the louder ones of its take."""
        peaks, takes = self._frames[rows].max(axis=(1, 2)), self._examples.takes[rows]
        loud = {take: np.quantile(peaks[takes == take], 0.9) for take in np.unique(takes)}
        return np.asarray(peaks < np.array([loud[take] for take in takes]) - _HUSHED)

    def _background(self, rows: Array) -> Array:
        """Windows of no class: what is far quieter than any, and talk unless one of them is."""
        frames, labels, pause = self._frames[rows], self._examples.labels[rows], self._pauses(rows)
        classes = [frames[~pause & (labels == label)] for label in np.unique(labels)]
        count, rng = int(_BACKGROUND_SHARE * window_count(len(rows))), self._rng
        most = min(np.median(own.max(axis=(1, 2))) for own in classes) - _HUSHED
        rooms = noises(count, frames.shape[1], rng)
        rooms += rng.random((count, 1, 1)) * most / STEPS - rooms.max((1, 2), keepdims=True)
        pauses = rng.choice(frames[pause], count * pause.any())
        quiet = np.concatenate([rounded(rooms), pauses])
        spoken = talk_windows(TAUGHT, self._examples.input, 1, rng)
        talk = rng.choice(spoken, count * (not any_is_talk(classes, spoken)))
        return np.concatenate([quiet[quiet.max(axis=(1, 2)) < most], talk])
