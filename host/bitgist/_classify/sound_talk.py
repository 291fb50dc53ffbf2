"""The talk that ships with the package, as frames in octaves. `scripts/make_talk.py` makes it."""

import lzma
from functools import cache
from io import BytesIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._classify.sound_augment import at_any_level, crops, loud_frames, noises, rounded, vary
from bitgist._core.arrays import Array
from bitgist._core.front_ends.sound import FULL_RATE, STEPS, Sound
from bitgist._core.input import Input
from bitgist._paths import DATA

TAUGHT, MEASURED = "taught", "measured"  # synthetic voices, and real ones that no model learns

_PHRASE, _PAUSE = (16, 51), (8, 34)  # frames, from and under
_SLACK = 10  # a phrase ends at the quietest of its last frames
_FADE = 2  # frames beside a pause, and octaves that they are lowered by
_PIECE = 160  # frames in one voice, room and noise
_PIECES = 200  # in a stream
_DEPTH = 12  # octaves under a window's peak that count in telling talk from other sounds
_USUAL = 0.8  # of talk. Most of a class of speech is as near to its mean as that
_GAP = (1, 8)  # frames from a phrase to the talk that follows it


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


def talk_windows(name: str, input: Input, streams: int, rng: np.random.Generator) -> Array:
    """int16 windows a hop apart, in talk whose voice and room change every few seconds.

    Each of the streams, which follow each other, lasts nearly 13 minutes.
    """
    front, parts = input.front_end, []
    assert isinstance(front, Sound)
    for _ in range(streams):
        pieces = excerpts(name, input, _PIECES, _PIECE * 4 // 3, rng)  # with room to speed up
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
    octaves = np.maximum((windows - windows.max(axis=(1, 2), keepdims=True)) / STEPS, -_DEPTH)
    groups = octaves.reshape(*octaves.shape[:2], -1, 4).mean(axis=3)
    level = groups.mean(axis=2, keepdims=True)
    curves = np.concatenate([level, groups - level], axis=2)
    changes = [np.abs(curves[:, lag:] - curves[:, :-lag]).mean(axis=1) for lag in (1, 3, 9)]
    return np.hstack([curves.mean(axis=1)[:, :-1], np.log(np.hstack(changes) + 0.05)])
