"""The learners of sound, for events and for steady labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bitgist._classify import sound_augment as augment
from bitgist._classify.examples import Budget, Clip, EventDataset, Examples, Progress, part_of
from bitgist._classify.motifs import NO_CLASS, MotifConfig, fit_motifs
from bitgist._classify.procedure import Candidate, Learner
from bitgist._classify.sound_augment import MEASURED, TAUGHT, noises, rounded, steady, talk_windows
from bitgist._classify.sound_repeats import around, centred, find_repeats, middle
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.front_ends.sound import FULL_RATE, STEPS, USUAL_FRAMES, Sound, smoothed
from bitgist._core.input import Input
from bitgist._core.model import Model, Timing
from bitgist_shared.front_ends.sound import MOST_FRAMES

NEAR = 5  # frames: some window of a stream always lies this near a sound's middle
_MOST_WINDOWS = 64_000
_MANY = 500  # clips
_MOST_MOTIFS, _MOST_GROWN = 3000, 2100
_AT_ONCE = 1024
_NOISES = 300

_MARGIN = 8  # frames on each side of a window, for it to move and stretch in
_MOST_SOUNDS = 24_000  # in all classes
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


class Source(NamedTuple):
    """Sounds of one class, and how many windows to make of them."""

    sounds: Array  # octaves
    label: int
    windows: int
    offsets: tuple[float, float] = (0, 1.3 * NEAR)  # the least and most frames off centre
    clearest: float = augment.CLEAREST  # octaves over the noise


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
        span=9,  # leaves a usual window 32 positions, which are one word on a board
        lags=8 if many else 14,
        near=3,
        candidates=128 if many else 48,
        rows=2000 if many else 800,
        focus=many,
        step=5 if many else 1,
        dropout=0.25 if many else 0.1,
        decay=max(2e-3, 0.2 / clips**0.57),
        loud=4 * STEPS,
    )


def make_windows(
    sources: Iterable[Source],
    frames: int,
    heard: list[Array],
    rng: np.random.Generator,
    any_level: bool = False,
    patchy: bool = False,
) -> tuple[Array, Array]:
    """int16 frames, and their labels. Recorded noises, if any, are half of those mixed in."""
    mixed = noises(_NOISES, frames, rng)
    if sum(map(len, heard)):
        beds = rng.choice(np.concatenate(heard), _NOISES)
        mixed = np.concatenate([mixed, beds[:, _MARGIN:-_MARGIN]])
    windows, labels = [], []
    for sounds, label, count, (least, most), clearest in sources:
        rows = np.resize(rng.permutation(len(sounds)), count if len(sounds) else 0)
        for start in range(0, len(rows), _AT_ONCE):
            some = sounds[rows[start : start + _AT_ONCE]]
            offsets = rng.uniform(least, most, len(some)) * rng.choice([-1, 1], len(some))
            some = augment.uneven(some, rng) if patchy else some
            octaves = augment.vary(some, offsets, frames, mixed, rng, clearest)
            windows.append(rounded(augment.at_any_level(octaves, rng) if any_level else octaves))
            labels.append(np.full(len(some), label))
    return np.concatenate(windows), np.concatenate(labels)


def event_windows(dataset: EventDataset, rng: np.random.Generator) -> tuple[Array, Array, int]:
    """The int16 frames to learn from, their labels, and the class of talk."""
    input, classes = dataset.input, dataset.classes
    sounds, clipped = {}, {}
    for label in sorted({clip.label for clip in dataset.clips}):
        own = (clip for clip in dataset.clips if clip.label == label)
        places = [at for clip in own for at in _places(input, clip, dataset.background[label])]
        chosen = rng.permutation(len(places))[: _MOST_SOUNDS // len(classes)]
        sounds[label], inside = _octaves(input, [places[index] for index in chosen])
        clipped[label] = sounds[label] * inside[..., None]

    # The classes for other words and for noise, such as `other` and `silence`. One may be both.
    quiet = [label for label in sounds if dataset.background[label]]
    ranked = sorted(quiet, key=lambda label: steady(sounds[label]).mean()) or [dataset.nothing]
    brief, lasting = ranked[0], ranked[-1]
    # Talk would drown the words.
    heard = [sounds[c] if c == lasting != brief else sounds[c][steady(sounds[c])] for c in quiet]
    sources = _sources(dataset, sounds, clipped, brief, lasting, rng)
    frames, many = input.layout.frames, _event_clips(dataset) > _MANY
    return *make_windows(sources, frames, heard, rng, any_level=True, patchy=many), brief


def _event_clips(dataset: EventDataset) -> int:
    return sum(not dataset.background[clip.label] for clip in dataset.clips)


def _sources(
    dataset: EventDataset,
    sounds: dict[int, Array],
    clipped: dict[int, Array],
    brief: int,
    lasting: int,
    rng: np.random.Generator,
) -> Iterator[Source]:
    events = {label: own for label, own in sounds.items() if not dataset.background[label]}
    taught = np.concatenate(list(events.values()))
    labels = np.repeat(list(events), list(map(len, events.values())))
    total = window_count(len(taught)) + _EVENT_WINDOWS
    frames, each = dataset.input.layout.frames, total // len(sounds)
    for label, own in sounds.items():
        yield Source(own, label, each - int(_CLIPPED_SHARE * each))
        yield Source(clipped[label], label, int(_CLIPPED_SHARE * each))
        if dataset.background[label]:
            yield Source(own, label, each // 4, (NEAR, 2 * NEAR))
            yield Source(own, lasting, each // 4, (2 * NEAR, frames / 2))
        elif np.median(augment.loud_frames(own).sum(axis=1)) >= _PHRASE_FRAMES:
            count = int(_FOLLOWED_SHARE * each)
            yield Source(augment.followed_by_talk(own, dataset.input, count, rng), label, count)
            yield Source(own, label, int(_NOISY_SHARE * each), clearest=_NOISY)

    count = _TALK_WINDOWS[len(taught) > _MANY]
    yield Source(augment.excerpts(TAUGHT, dataset.input, count, taught.shape[1], rng), brief, count)
    count = int(_NOISE_SHARE * total)
    yield Source(noises(count, taught.shape[1], rng), lasting, count)
    count = int(_STRANGER_SHARE * total)
    strangers = augment.synthetic_negatives(taught, labels, min(count, 4000), rng)
    yield Source(strangers, brief, count, (0, 2 * NEAR))
    count = int(_BURST_SHARE * total)
    bursts = augment.bursts(taught, labels, min(count, 2000), rng)
    yield Source(bursts, lasting, count, (0, 3 * NEAR))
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
    for part in chunks(len(places), length):
        pieces = np.array([around(*place, length, rate_hz) for place in places[part]])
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

    def fit(self, dataset: EventDataset, budget: Budget, seed: int, progress: Progress) -> Model:
        rng = np.random.default_rng(seed)
        frames, labels, spoken = event_windows(dataset, rng)
        clips, progress = _event_clips(dataset), part_of(progress, 0.2, 1)
        config, weights, many = config_for(clips), None, clips > _MANY
        if many:
            # A background that outweighed each of many words would take the motifs that they need.
            weights = 1 / np.bincount(labels)[labels]
            # Words share the model with talk, so each motif is sought longer and trusted less.
            config = replace(config, candidates=160, rows=4000, step=3, decay=7e-3)
        spare = talk_windows(TAUGHT, dataset.input, _SPARE_STREAMS[many], rng, patchy=many), spoken
        return fit_motifs(dataset, frames, labels, config, budget, rng, progress, weights, spare)

    def untaught(self, dataset: EventDataset, rng: np.random.Generator) -> Iterable[Array]:
        """Real talk. The synthetic talk that was taught would understate false fires."""
        return (talk_windows(MEASURED, dataset.input, 1, rng) for _ in range(_MEASURED_STREAMS))

    def best_classes(self, model: Model, clips: list[Array]) -> Array:
        input = model.input
        parts = (centred(input, clips[part]) for part in chunks(len(clips), input.window))
        return np.concatenate([model.judge_observed(input.observe(part)).labels for part in parts])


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


def sound_learner(examples: Examples, budget: Budget, rng: np.random.Generator) -> Learner:
    """Steady sounds. A quiet room and talk are taught as no class, and so come out as unknown."""
    input, observed, config = examples.input, examples.frames(), config_for(len(examples.labels))

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        frames, labels, takes = observed[rows], examples.labels[rows], examples.takes[rows]
        # A pause is far quieter than the louder windows of its take.
        peaks, count = frames.max(axis=(1, 2)), window_count(len(rows))
        loud = {take: np.quantile(peaks[takes == take], 0.9) for take in np.unique(takes)}
        pause = peaks < np.array([loud[take] for take in takes]) - _HUSHED
        sounds = {label: frames[~pause & (labels == label)] for label in np.unique(labels)}
        each = count // len(sounds)
        sources = (Source(own / np.float32(STEPS), label, each) for label, own in sounds.items())
        varied, taught = make_windows(sources, frames.shape[1], [], rng)
        draw = partial(_background, input, list(sounds.values()), frames[pause], count, rng)
        background = draw()  # far outnumbers the pauses, which keep their take's label
        varied = np.concatenate([varied, frames[pause], background])
        taught = np.concatenate([taught, labels[pause], np.full(len(background), NO_CLASS)])
        model = fit_motifs(examples, varied, taught, config, budget, rng, progress)
        if len(background := draw()):  # a new one nearly always stays under the floors
            prominence = model.judge(np.empty((len(background), 0)), background).prominence
            floor = int(np.quantile(prominence, _REFUSED))
            model = replace(model, floors=np.full(len(model.classes), floor))
        return Candidate(model, observed=observed)

    return Learner({"motifs": 1}, fit)


def _background(
    input: Input, classes: list[Array], pauses: Array, windows: int, rng: np.random.Generator
) -> Array:
    """Windows of no class: what is far quieter than any, and talk unless one of them is."""
    count = int(_BACKGROUND_SHARE * windows)
    most = min(np.median(own.max(axis=(1, 2))) for own in classes) - _HUSHED
    rooms = noises(count, input.layout.frames, rng)
    rooms += rng.random((count, 1, 1)) * most / STEPS - rooms.max((1, 2), keepdims=True)
    quiet = np.concatenate([rounded(rooms), rng.choice(pauses, count if len(pauses) else 0)])
    spoken = talk_windows(TAUGHT, input, 1, rng)
    voices = rng.choice(spoken, 0 if augment.any_is_talk(classes, spoken) else count)
    return np.concatenate([quiet[quiet.max(axis=(1, 2)) < most], voices])
