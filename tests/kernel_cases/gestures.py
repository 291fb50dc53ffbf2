"""Streams of rest and motion through gesture models with odd windows, triggers and rules."""

import struct
from dataclasses import replace

import numpy as np

from bitgist._core.arrays import saturate
from bitgist._core.front_ends.gesture import Gesture
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model, Rule, Timing, event_rule
from bitgist_shared.decisions import event
from kernel_cases import Case, segments
from kernel_cases.motifs import random_motifs
from kernel_cases.strategies import generators, one_of


def bursts(rng, channels, tick, count):
    """Motions of any size, up to full scale, with pauses of any length and noise."""
    parts, posture = [], rng.normal(0, one_of(rng, 0, 3000, 30000), channels)
    for turn in range(int(rng.integers(2)), 2 * count + 1):
        size = one_of(rng, 300, 5000, 1e6) if turn % 2 else one_of(rng, 0, 3, 40)
        ticks = rng.normal(posture, size, (rng.integers(3, 28), channels))
        parts.append(np.repeat(ticks, tick, axis=0))
    samples = np.concatenate(parts)
    return saturate(samples + rng.integers(2, size=samples.shape))


def stored_rule(
    background, threshold=3, refractory=0, persistence=1, patience=0, rearm=False, disjoint=False
):
    """As earlier releases wrote it."""
    flags = event.REARM * rearm | event.DISJOINT * disjoint
    settings = struct.pack(event.SETTINGS, threshold, refractory, persistence, patience, flags)
    return Rule("event", settings + bytes(background))


def spotting_model(rng, classes=None):
    """With random motifs, and a stream in which its classes take turns to lead."""
    channels, frame = int(one_of(rng, 1, 3, 6)), int(one_of(rng, 1, 2, 5))
    input = Input(channels, 12 * frame, 2 * frame, 25 * frame, front_end=Motion(frame, False))
    samples = np.concatenate([bursts(rng, channels, frame, 2) for _ in range(2)])
    frames, classes = input.scan(samples).observed.frames, classes or int(rng.integers(2, 6))
    motifs = random_motifs(rng, frames, classes, 20)
    means = motifs.scores(frames).mean(axis=0).astype(int)
    motifs = replace(motifs, biases=motifs.biases - means)
    timing = Timing(
        one_of(rng, 1, 30),
        one_of(rng, 0, 0.5),
        int(one_of(rng, 0, 2, 6)),
        one_of(rng, 20, np.inf),
        int(one_of(rng, 0, 1, 2)),
    )
    background = rng.permutation([True, False, *(rng.random(classes - 2) < 0.2)]).tolist()
    model = Model.of_motifs(input, motifs, tuple(map(str, range(classes))))
    rule = event_rule(timing, background, 1, input.rate_hz)
    return replace(model, rule=rule, confidences=bytes(range(40, 72))), samples


def gesture_cases(rng):
    """A case for a stored model's segments, one for what it fires, and one for spotting."""
    channels, tick = int(one_of(rng, 1, 2, 3, 3, 6, 16)), int(one_of(rng, 1, 1, 2, 5))
    quiet, shortest = int(rng.integers(1, 6)), int(rng.integers(1, 8))
    gains = rng.choice(one_of(rng, [256], range(1, 600), [0, 90, 16384]), channels)
    times = quiet, quiet + int(rng.integers(1, 6)), shortest, int(one_of(rng, 20, 34, 90))
    front = Gesture(tick, *times, int(one_of(rng, 1, 200, 3000)), tuple(gains.tolist()))
    input = Input(channels, 8, 4, 25 * tick, front_end=front)
    samples = bursts(rng, channels, tick, 2 if channels > 3 else 5)
    scan, expected = input.scan(samples), segments.segments(input.layout, samples)
    assert all(map(np.array_equal, (scan.ends, scan.lengths, scan.observed.frames), expected))

    classes, frames = int(rng.integers(2, 6)), scan.observed.frames
    shown = frames if len(frames) else segments.whole(input.layout, samples)
    motifs = random_motifs(rng, shown, classes, 20)
    motifs = replace(motifs, biases=rng.integers(50, size=classes))
    rule = stored_rule(
        (rng.random(classes) < 0.2).tolist(),
        int(one_of(rng, 1, 30)),
        int(one_of(rng, 0, 12, 50)) * tick,
        int(one_of(rng, 1, 1, 2)),
        int(one_of(rng, 0, 0, 2)),
        *(rng.random(2) < 0.5).tolist(),
    )
    model = Model.of_motifs(input, motifs, tuple(map(str, range(classes))))
    model = replace(model, rule=rule, confidences=bytes(range(40, 72)))
    blob, data = model.to_bytes(), samples.astype("<i2").tobytes()
    found = [
        [int(end), [], each.ravel().tolist()] for end, each in zip(scan.ends, frames, strict=True)
    ]
    scanned = Case({"job": "scan"}, blob, data, found)
    return [scanned, _followed(model, samples), _followed(*spotting_model(rng))]


def _followed(model, samples):
    fired = [[each.clock, each.event, each.label_confidence] for each in model.follow(samples)]
    data = samples.astype("<i2").tobytes()
    return Case({"job": "follow"}, model.to_bytes(), data, fired, read=_fires)


def _fires(answer):
    return [[end, verdict[5], verdict[8]] for end, verdict, _ in answer]


def streams():
    return generators.map(gesture_cases)
