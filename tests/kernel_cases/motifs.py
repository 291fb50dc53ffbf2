"""Streams through motif models of odd shapes, alone and joined with tables."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from bitgist._core.encoder import NibbleTables
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.motifs import NO_LITERAL, Measurements, Motifs
from bitgist_shared.motifs import LAG_BITS, LEVELS, LITERALS, MOST_BIAS, MOST_GAIN, TAPS
from kernel_cases import Case
from kernel_cases.strategies import encoder_for, generators, near, numbers, one_of, vectors


def random_motifs(rng, frames, classes, count):
    _, length, bands = frames.shape
    span, projections = (
        int(rng.integers(min(length, one_of(rng, 1, 9, 64))) + 1),
        rng.integers(1, 4),
    )
    shape = projections, TAPS
    taps = np.stack([rng.integers(span, size=shape), rng.integers(bands + 1, size=shape)], 2)
    taps[rng.random(projections) < 0.4, 2:, 1] = bands
    bits = Measurements(length, bands, span, taps, None)
    projected = bits.project(frames).reshape(projections, -1).T
    bits = replace(bits, thresholds=np.stack([near(rng, projected, np.int16) for _ in range(4)], 1))

    lengths = np.sort(rng.choice(rng.integers(1, LITERALS + 1, 3), count))
    planes = rng.integers(2 * LEVELS * projections, size=(count, LITERALS))
    planes = np.where(rng.random(planes.shape) < 0.6, planes[:, :1], planes)  # so that some match
    lags = rng.integers(one_of(rng, 1, 4, 32), size=planes.shape)
    literals = np.where(
        np.arange(LITERALS) < lengths[:, None], planes << LAG_BITS | lags, NO_LITERAL
    )
    return Motifs(bits, literals, *random_head(rng, count, classes))


def random_head(rng, count, classes):
    weights = rng.choice(one_of(rng, range(-8, 8), range(-8, 8), [7]), (count, classes))
    biases = rng.integers(one_of(rng, 1, 300, 300, 2 * MOST_BIAS), size=classes) - 100
    return weights.astype(np.int8), biases


def motif_case(rng):
    frames = one_of(rng, rng.integers(2, 65), rng.integers(30, 41), 64)
    each, channels = int(one_of(rng, 1, 1, 2, 3, 5)), int(rng.integers(1, 4))
    window = int(frames * each + rng.integers(each))
    hop = int(one_of(rng, rng.integers(window) + 1, each * (rng.integers(frames) + 1), each))
    joined = rng.random() < 0.3
    input = Input(channels, window, hop, front_end=Motion(each, joined))
    samples = vectors(rng, channels, window + 2 * hop).T
    observed = input.scan(samples).observed
    classes = int(one_of(rng, *rng.integers(1, 22, size=6), 40))
    count = int(one_of(rng, 1, 5, 20, 64, 131 if classes < 14 else 9))
    motifs = random_motifs(rng, observed.frames, classes, count)
    motifs = replace(motifs, table_gain=one_of(rng, 1, 70, MOST_GAIN) * joined)
    return followed(rng, input, samples, motifs=motifs)


def followed(rng, input, samples, **head):
    """A case of a model with these motifs or ladders, and with tables if they have a gain."""
    (part,), observed = head.values(), input.scan(samples).observed
    classes = len(part.biases)
    model = replace(Model.of_motifs(input, None, tuple(map(str, range(classes)))), **head)
    if part.table_gain:
        encoder = replace(encoder_for(rng, observed.features, 4, 5, 4), input=input)
        tables = NibbleTables(numbers(rng, (5, 16, classes), np.int8) >> 4)
        model = replace(model, encoder=encoder, tables=tables, novelty_limit=2)
    edge = model.judge_observed(observed).prominence[0] + rng.integers(2, size=classes)
    model = replace(
        model,
        floors=one_of(rng, None, edge, edge),
        margin_step=one_of(rng, 1, 50, 2000),
        confidences=rng.bytes(32),
    )
    scores = model.judge_observed(observed).scores.tolist()
    verdicts = [list(verdict[:4]) for verdict in model.follow(samples)]
    return Case(
        {"job": "follow"},
        model.to_bytes(),
        samples.tobytes(),
        list(zip(verdicts, scores, strict=True)),
        read=lambda found: [(verdict[:4], scores) for _, verdict, scores in found],
    )


@st.composite
def streams(draw):
    return motif_case(draw(generators))
