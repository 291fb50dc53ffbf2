"""Varied copies of sounds, and their backgrounds: made-up noises, and the talk that ships.

Variations and backgrounds are made in *octaves*: float32 (windows, frames, bands) of log2 power
above the front end's floor. That is hundreds of times quicker than making them of samples.
`scripts/make_talk.py` makes the talk.
"""

import lzma
from functools import cache
from io import BytesIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, squared_distances
from bitgist._core.front_ends.sound import FULL_RATE, STEPS, Sound, smoothed
from bitgist._core.input import Input
from bitgist._paths import DATA

_DEPTH = 8  # octaves under its peak that count in comparing sounds
_MOST_COMPARED = 1500
_NEAR = 1.15  # times the usual distance from a repeat to its nearest fellow

_STRETCH = 0.28  # the most, as a logarithm
_WARP, _BAND_SHIFT = 0.06, 0.3  # the most: a longer throat, a higher voice
_COLOUR = 0.7  # octaves, the spread of a microphone's tilt
_PATCH_FRAMES, _PATCHES_ACROSS = 5, 7  # of a sound that is made uneven by about an octave
# Octaves from a sound's peak down to the noise's. The fewer, the likelier.
_NOISIEST, CLEAREST = 3.5, 36
_GAIN = (-7.5, 3)  # octaves
_PEAKS = (10, 20)  # octaves: no peak is lowered under the first, and any may rise to the second
_ANY_PEAK = (12, 30)  # octaves
_ECHOED_SHARE = 0.3
_ECHO = (-3, 2)  # octaves over the direct sound
_ECHO_KEPT = (0.2, 0.7)  # from frame to frame: 60 dB in 0.2 to 0.9 s
_OUTER = 5  # frames
_STEADY = 2  # octaves of swell, under which a sound has only its spectrum to be known by
_STEADY_SHARE = 0.35  # of the usual variation, for those

TAUGHT, MEASURED = "taught", "measured"  # synthetic voices, and real ones that no model learns

_PHRASE, _PAUSE = (16, 51), (8, 34)  # frames, from and under
_SLACK = 10  # a phrase ends at the quietest of its last frames
_FADE = 2  # frames beside a pause, and octaves that they are lowered by
_PIECE = 160  # frames in one voice, room and noise
_PIECES = 200  # in a stream
_TALK_DEPTH = 12  # octaves under a window's peak that count in telling talk from other sounds
_USUAL = 0.8  # of talk. Most of a class of speech is as near to its mean as that
_GAP = (1, 8)  # frames from a phrase to the talk that follows it


def noises(count: int, frames: int, rng: np.random.Generator) -> Array:
    """Hiss, rumble, hum and wind, from inaudible to loud."""
    flicker = crops(_white_flicker(), count, frames, rng)
    bands = flicker.shape[2]
    slope = rng.uniform(-10, 5, (count, 1, 1)) * np.linspace(-0.5, 0.5, bands)
    noise = flicker + slope + colours(count, bands, 1.5, rng)
    for _ in range(2):
        tone = np.exp(-0.5 * ((np.arange(bands) - rng.uniform(0, bands, (count, 1, 1))) / 1.2) ** 2)
        noise = np.logaddexp2(noise, 12 * (tone - 1) + rng.uniform(-8, 8, (count, 1, 1)))
    gusts = _wandering(count, frames, rng) * rng.exponential(0.4, (count, 1, 1))
    noise += gusts - noise.mean(axis=(1, 2), keepdims=True) + rng.uniform(-2, 20, (count, 1, 1))
    return np.asarray(noise, np.float32)


def synthetic_negatives(
    sounds: Array, labels: Array, count: int, rng: np.random.Generator
) -> Array:
    """Brief sounds made of the taught ones. Those that came out like one are left out."""
    _, frames, bands = sounds.shape
    times, share = np.arange(frames), -(-count // 4)

    def some() -> Array:
        return np.asarray(sounds[rng.integers(len(sounds), size=share)])

    far = rng.choice([-1, 1], (share, 1)) * rng.uniform(3.5, 8, (share, 1))
    late = (times > frames / 2 + rng.uniform(-3, 3, (share, 1)))[..., None]
    back_and_forth = frames / 2 + 5 * _wandering(share, frames, rng)[..., 0]
    swapped, loudness = at_times(some(), back_and_forth), some().mean(axis=2, keepdims=True)
    backwards, moved = some()[:, ::-1], at_bands(some(), np.arange(bands) + far)
    spliced = np.where(late, some()[:, ::-1], some())
    swapped = swapped - swapped.mean(axis=2, keepdims=True) + loudness
    made = np.concatenate([backwards, moved, spliced, swapped], dtype=np.float32)
    return _unlike(made, sounds, labels, rng)


def bursts(sounds: Array, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Clicks, knocks, scrapes and rings that start sharply and die away, unlike these sounds."""
    frames = sounds.shape[1]
    times, total = np.arange(frames)[:, None], np.zeros(1)
    for later in range(3):
        noise = noises(count, frames, rng)
        start = frames / 2 + rng.uniform(-3, 3, (count, 1, 1)) * (1 + 4 * later)
        held, fall = rng.exponential(3, (count, 1, 1)), np.exp(rng.uniform(-1, 1.5, (count, 1, 1)))
        fading = 5 * np.maximum(start - times, 0) + fall * np.maximum(times - start - held, 0)
        peak = rng.uniform(12 - 12 * bool(later), 26, (count, 1, 1))
        total = np.logaddexp2(total, noise - noise.max(axis=(1, 2), keepdims=True) + peak - fading)
    return _unlike(total.astype(np.float32), sounds, labels, rng)


def _unlike(made: Array, sounds: Array, labels: Array, rng: np.random.Generator) -> Array:
    """Those that resemble none of the sounds: a whistle played backwards is still a whistle."""
    rows = rng.permutation(len(sounds))[:_MOST_COMPARED]
    known, labels = _outlines(sounds[rows]), labels[rows]
    apart = np.sqrt(squared_distances(known, known))
    apart[(labels[:, None] != labels) | np.eye(len(known), dtype=bool)] = np.inf
    nearest = apart.min(axis=1)
    usual = np.median(nearest[np.isfinite(nearest)]) if np.isfinite(nearest).any() else 0
    # Repeats that are copies of one recording say nothing of how a sound varies.
    least = max(_NEAR * usual, 0.25 * np.median(np.linalg.norm(known, axis=1)))
    outlines = _outlines(made).reshape(made.shape)
    shifted = (np.roll(outlines, by, axis=1).reshape(len(made), -1) for by in range(-4, 5))
    squares = np.min([squared_distances(each, known).min(axis=1) for each in shifted], axis=0)
    return np.asarray(made[np.sqrt(squares) > least])


def _outlines(sounds: Array) -> Array:
    flat = sounds.reshape(len(sounds), -1)
    return np.asarray(np.maximum(flat - flat.max(axis=1, keepdims=True) + _DEPTH, 0))


def _wandering(count: int, frames: int, rng: np.random.Generator) -> Array:
    """Curves (count, frames, 1) of about unit size, which turn every few frames."""
    times = np.arange(frames) / rng.uniform(3, 12, (count, 1))
    return at_times(rng.normal(size=(count, frames, 1)), times)


@cache
def _white_flicker() -> Array:
    """How each band of a steady noise varies from frame to frame."""
    samples = np.random.default_rng(0).normal(0, 1000, 30 * FULL_RATE).astype(np.int16)
    octaves = smoothed(Sound.at(FULL_RATE).levels(samples)) / np.float32(STEPS)
    return np.asarray(octaves - octaves.mean(axis=0))[None]


def vary(
    sounds: Array,
    offsets: Array,
    frames: int,
    noises: Array,
    rng: np.random.Generator,
    clearest: float = CLEAREST,
) -> Array:
    """A window of each sound, whose middle is `offsets` frames after the sound's, in some noise."""
    count, _, bands = sounds.shape
    share = np.where(steady(sounds), _STEADY_SHARE, 1)[:, None]
    speed = np.exp(rng.uniform(-_STRETCH, _STRETCH, (count, 1)) * share)
    times = (np.arange(frames) - (frames - 1) / 2 + offsets[:, None]) * speed
    # Beyond its ends a sound goes to and fro in its outer frames: a frozen one would stand out.
    half = (sounds.shape[1] - 1) / 2
    beyond = np.maximum(np.abs(times) - half, 0)
    times -= np.sign(times) * (beyond + _OUTER - np.abs(beyond % (2 * _OUTER) - _OUTER))
    windows = at_times(sounds, times + half)

    places = np.arange(bands) * np.exp(rng.uniform(-_WARP, _WARP, (count, 1)) * share)
    windows = at_bands(windows, places + rng.uniform(-_BAND_SHIFT, _BAND_SHIFT, (count, 1)) * share)
    peak = sounds.max(axis=(1, 2))[:, None]
    windows += colours(count, bands, _COLOUR, rng) * np.sqrt(share[..., None], dtype=np.float32)

    noise = crops(noises, count, frames, rng) + colours(count, bands, 1.5, rng)
    clearness = clearest * (_NOISIEST / share / clearest) ** rng.random(share.shape)
    noise += (peak - clearness)[..., None] - noise.max(axis=(1, 2), keepdims=True)
    windows = np.log2(_echoed(np.exp2(windows), rng) + np.exp2(noise))
    least, most = np.clip(_PEAKS[0] - peak, _GAIN[0], 0), np.maximum(_PEAKS[1] - peak, _GAIN[1])
    windows += rng.uniform(least, most)[..., None]
    return np.asarray(windows)


def uneven(sounds: Array, rng: np.random.Generator) -> Array:
    """Each louder in some patches of time and pitch and fainter in others, as in another voice."""
    count, frames, bands = sounds.shape
    gains = rng.normal(size=(count, frames // _PATCH_FRAMES, _PATCHES_ACROSS)).astype(np.float32)
    gains = at_times(gains, np.linspace(0, gains.shape[1] - 1, frames)[None])
    gains = at_bands(gains, np.linspace(0, _PATCHES_ACROSS - 1, bands)[None])
    return np.asarray(sounds + gains * ~steady(sounds)[:, None, None])


def _echoed(powers: Array, rng: np.random.Generator) -> Array:
    """Some are changed in place, to die away as in a room."""
    rows = np.flatnonzero(rng.random(len(powers)) < _ECHOED_SHARE)
    kept = rng.uniform(*_ECHO_KEPT, (len(rows), 1))
    strength, echo = np.exp2(rng.uniform(*_ECHO, kept.shape)), np.zeros(1)
    for frame in range(powers.shape[1]):
        echo = kept * echo + (1 - kept) * powers[rows, frame]
        powers[rows, frame] = (powers[rows, frame] + strength * echo) / (1 + strength)
    return powers


def at_any_level(octaves: Array, rng: np.random.Generator) -> Array:
    """Each near or far, however it was recorded, so that loudness tells no class from another."""
    peaks = octaves.max(axis=(1, 2), keepdims=True)
    gains = (rng.uniform(*_ANY_PEAK, peaks.shape) - peaks) * (peaks >= _PEAKS[0])
    return np.asarray(octaves + gains, np.float32)


def rounded(octaves: Array) -> Array:
    """int16 frames, as the front end gives them."""
    return np.asarray(np.rint(np.maximum(octaves, 0) * STEPS), np.int16)


def loud_frames(sounds: Array) -> Array:
    """Whether each frame is nearer to its sound's loudest frame than to the quietest."""
    loudness = sounds.mean(axis=2)
    return np.asarray(loudness >= (loudness.min(axis=1) + loudness.max(axis=1))[:, None] / 2)


def steady(sounds: Array) -> Array:
    loudness = sounds.mean(axis=2)
    return np.asarray(loudness.max(axis=1) - np.quantile(loudness, 0.3, axis=1) < _STEADY)


def at_times(sounds: Array, times: Array) -> Array:
    """Frames at fractional times (sounds, frames). Time before the first frame repeats that."""
    times = times.clip(0, sounds.shape[1] - 1.001)
    whole, rows = times.astype(int), np.arange(len(sounds))[:, None]
    before = sounds[rows, whole]
    part = (times - whole).astype(np.float32)[..., None]
    return np.asarray(before + (sounds[rows, whole + 1] - before) * part)


def at_bands(sounds: Array, places: Array) -> Array:
    """Bands at fractional places (sounds, bands)."""
    bands = np.arange(sounds.shape[2])
    nearness = 1 - np.abs(places.clip(0, bands[-1])[:, None] - bands[:, None])
    return np.asarray(sounds @ np.maximum(nearness, 0).astype(np.float32))


def colours(count: int, bands: int, spread: float, rng: np.random.Generator) -> Array:
    """Smooth curves (count, 1, bands): a tilt, and ever smaller ripples."""
    ripples = np.arange(1, 7)
    waves = np.cos(np.pi * ripples[:, None] * (np.arange(bands) + 0.5) / bands)
    return np.asarray(rng.normal(0, spread / ripples, (count, 1, 6)) @ waves, np.float32)


def crops(sounds: Array, count: int, frames: int, rng: np.random.Generator) -> Array:
    """From anywhere in any of them, going round at their ends."""
    times = (rng.integers(sounds.shape[1], size=(count, 1)) + np.arange(frames)) % sounds.shape[1]
    return np.asarray(sounds[rng.integers(len(sounds), size=(count, 1)), times])


def stock(name: str, rate_hz: int) -> Array:
    """(frames, bands), as it was spoken."""
    packed = (DATA / "talk" / f"{name}-{rate_hz}.npy.xz").read_bytes()
    changes = np.load(BytesIO(lzma.decompress(packed)))
    return np.asarray(changes.cumsum(axis=0).cumsum(axis=1) / 2, np.float32)


@cache
def talk(name: str, rate_hz: int) -> Array:
    """(1, frames, bands), with a pause after half of the phrases, as in a conversation."""
    frames, rng = stock(name, rate_hz), np.random.default_rng(0)
    loudness, parts, start = frames.mean(axis=1), [], 0
    while (end := start + int(rng.integers(*_PHRASE))) < len(frames):
        end += 1 + int(loudness[end - _SLACK : end].argmin()) - _SLACK
        parts.append(frames[start:end])
        if rng.random() < 0.5:
            frames[end - _FADE : end + _FADE] -= _FADE
            parts.append(np.zeros((rng.integers(*_PAUSE), frames.shape[1]), np.float32))
        start = end
    return np.concatenate(parts)[None]


def excerpts(name: str, input: Input, count: int, frames: int, rng: np.random.Generator) -> Array:
    return crops(talk(name, round(input.rate_hz or FULL_RATE)), count, frames, rng)


def talk_windows(
    name: str, input: Input, streams: int, rng: np.random.Generator, patchy: bool = False
) -> Array:
    """int16 windows a hop apart, in talk whose voice and room change every few seconds.

    Each of the streams, which follow each other, lasts nearly 13 minutes.
    """
    front, parts = input.front_end, []
    assert isinstance(front, Sound)
    for _ in range(streams):
        pieces = excerpts(name, input, _PIECES, _PIECE * 4 // 3, rng)  # with room to speed up
        pieces = uneven(pieces, rng) if patchy else pieces
        varied = vary(pieces, np.zeros(_PIECES), _PIECE, noises(_PIECES, _PIECE, rng), rng)
        parts += list(rounded(at_any_level(varied, rng)))
    windows = sliding_window_view(np.concatenate(parts), input.layout.frames, axis=0)
    return np.asarray(windows.transpose(0, 2, 1)[:: input.hop // front.stride])


def followed_by_talk(sounds: Array, input: Input, count: int, rng: np.random.Generator) -> Array:
    """Copies of sounds, after each of which someone goes on speaking at about its level."""
    sounds = sounds[rng.integers(len(sounds), size=count)]
    frames = sounds.shape[1]
    starts = frames - loud_frames(sounds)[:, ::-1].argmax(axis=1) + rng.integers(*_GAP, count)
    more = excerpts(TAUGHT, input, count, frames, rng)
    gains = sounds.max(axis=(1, 2)) - more.max() + 1
    later = np.arange(frames) >= starts[:, None]
    return np.asarray(np.maximum(sounds, (more + gains[:, None, None]) * later[..., None]))


def any_is_talk(classes: list[Array], spoken: Array) -> bool:
    """Whether some class's int16 windows are mostly like those of the talk."""
    known = _manner(spoken)
    mean, precision = known.mean(axis=0), np.linalg.inv(np.cov(known.T))

    def distances(manner: Array) -> Array:
        return np.asarray(np.vecdot((manner - mean) @ precision, manner - mean))

    usual = np.quantile(distances(known), _USUAL)
    return any(np.median(distances(_manner(own))) < usual for own in classes)


def _manner(windows: Array) -> Array:
    """Each window's rough spectrum, and how fast that and the level change. Loudness is ignored."""
    octaves = np.maximum((windows - windows.max(axis=(1, 2), keepdims=True)) / STEPS, -_TALK_DEPTH)
    groups = octaves.reshape(*octaves.shape[:2], -1, 4).mean(axis=3)
    level = groups.mean(axis=2, keepdims=True)
    curves = np.concatenate([level, groups - level], axis=2)
    changes = [np.abs(curves[:, lag:] - curves[:, :-lag]).mean(axis=1) for lag in (1, 3, 9)]
    return np.hstack([curves.mean(axis=1)[:, :-1], np.log(np.hstack(changes) + 0.05)])
