"""The `gesture` front end in NumPy: a second opinion on the code that board and host share."""

import numpy as np

from bitgist._core.arrays import saturate
from bitgist_shared.front_ends.gesture import FRAMES, GAIN_BITS, LARGEST_VALUE, MEMORY
from bitgist_shared.front_ends.trigger import _Trigger


def segments(layout, samples):
    """The sample at which each is offered, its length in samples, and its frames."""
    ticks = _ticks(layout, samples)
    offered, starts, ends = _find(ticks, layout).T
    streams = np.broadcast_to(ticks, (len(starts), *ticks.shape))
    frames = _frames(streams, starts, ends, layout)
    return offered * layout.tick, (offered - starts) * layout.tick, frames


def whole(layout, samples):
    """The frames of all the samples as one segment."""
    ticks = _ticks(layout, samples)
    return _frames(ticks[None], np.array([0]), np.array([len(ticks)]), layout)


def _ticks(layout, samples):
    count = len(samples) // layout.tick
    sums = samples[: count * layout.tick].reshape(count, layout.tick, -1).sum(1, dtype=np.int32)
    gained = sums // layout.tick * np.array(layout.gains, np.int32) >> GAIN_BITS
    return saturate(gained).astype(np.int32)


def _levels(ticks):
    """(..., ticks), from (..., ticks, channels)."""
    x = np.concatenate([np.repeat(ticks[..., :1, :], MEMORY, axis=-2), ticks], axis=-2)
    sums = x[..., 2:, :] + x[..., 1:-1, :] + x[..., :-2, :]
    changes = np.abs(sums[..., 3:, :] - sums[..., :-3, :]).sum(axis=-1)
    return np.asarray(changes[..., 1:] + changes[..., :-1])


def _find(ticks, layout):
    """A row for each: how many ticks had come when it was offered, its start and its end."""
    trigger = _Trigger(layout)
    found = [
        (now, now - trigger.age - trigger.length, now - trigger.age)
        for now, level in enumerate(_levels(ticks).tolist(), 1)
        if trigger.push(level)
    ]
    return np.array(found, int).reshape(-1, 3)


def _frames(streams, starts, ends, layout):
    """int16 (segments, time, bands), from a stream of int32 ticks for each segment."""
    lengths, rows = (ends - starts)[:, None], np.arange(len(starts))[:, None]
    eighths = np.arange(FRAMES) * (lengths + 1) * 8 // (FRAMES - 1)
    places, parts = starts[:, None] - 3 + (eighths >> 3), (eighths & 7)[..., None].astype(np.int32)
    before, at, after = (
        streams[rows, np.clip(places + step, 0, streams.shape[1] - 1)] for step in (-1, 0, 1)
    )
    values = (before * (8 - parts) + 8 * at + after * parts) >> 4
    values -= values.sum(axis=1, keepdims=True, dtype=np.int32) // FRAMES
    channels = streams.shape[2]
    sizes = np.abs(values).sum(axis=(1, 2))[:, None] // (FRAMES * channels)

    frames = np.empty((len(starts), FRAMES, layout.bands), np.int16)
    scaled = values * 256 // (sizes[..., None] + layout.softness).astype(np.int32)
    frames[..., :channels] = np.clip(scaled, -LARGEST_VALUE, LARGEST_VALUE)
    frames[..., channels] = 1024 * sizes // (sizes + 12 * layout.softness)
    frames[..., channels + 1] = 1024 * lengths // (lengths + FRAMES)
    return frames
