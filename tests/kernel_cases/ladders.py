"""Streams through ladders of odd shapes, on frames and on vectors, alone and joined with tables."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.ladders import SCALING, Ladders, Patches
from bitgist_shared.ladders import BLOCK, DENSE, POSITIONS, TAPS
from kernel_cases.motifs import followed, random_head
from kernel_cases.strategies import generators, near, numbers, one_of, vectors


def random_ladders(rng, observed, classes, units, stride=None, row=0):
    """Scalings and feet lie near the values, so that sums land below, on and above the ladders."""
    values = observed.reshape(-1, observed.shape[-1])[:, : 1 if row else None]
    scalings = np.zeros(values.shape[1], SCALING)
    scalings["centre"] = near(rng, values, np.int16)
    scalings["gain"] = one_of(rng, 255, 1, *rng.integers(256, size=(2, len(scalings))))
    scalings["shift"] = one_of(rng, 0, 9, 15, 16, rng.integers(31, size=len(scalings)))
    patches = Patches(scalings, stride, row)
    cut = patches.cut(patches.levels(observed))
    inputs = cut.shape[2]
    taps = rng.integers(inputs, size=(units, TAPS))
    if stride is None and not row and inputs <= DENSE:
        taps = np.tile(np.arange(inputs), (units, 1))
    factors = numbers(rng, taps.shape, np.int8) >> 4
    sums = (cut.reshape(-1, inputs)[:, taps].astype(int) * factors).sum(axis=2)
    feet = near(rng, sums, np.int16) - rng.integers(one_of(rng, 1, 200, 4000), size=units)
    gains = one_of(rng, np.full(units, 63), *rng.integers([[3], [20], [64]], size=(3, units)))
    feet = feet.clip(-2048, 2044) & -4
    return Ladders(patches, taps, factors, feet, gains, *random_head(rng, units, classes))


def ladder_case(rng):
    stride, row = None, 0
    if rng.random() < 0.5:
        stride, each, channels = (int(rng.integers(*ends)) for ends in ((5,), (1, 4), (1, 7)))
        frames = stride * (POSITIONS - 1) + int(rng.integers(2, 17))
        hop = each * one_of(rng, *[BLOCK * stride or 1] * 2, int(rng.integers(frames)) + 1)
        input = Input(channels, frames * each, hop, front_end=Motion(each, rng.random() < 0.3))
    elif rng.random() < 0.3:
        row = one_of(rng, 2, 6, 32)
        input = Input(2 * row * one_of(rng, 1, 3, 16))
    else:
        input = Input(one_of(rng, 1, 7, 16, 16, 17, 256))
    samples = vectors(rng, input.channels, input.window + 2 * input.hop).T
    observed = input.scan(samples).observed
    classes, units = one_of(rng, 2, 5, 8, 9, 26), one_of(rng, 1, 6, 6, 17, 66 if row else 9)
    read = observed.features if stride is None else observed.frames
    ladders = random_ladders(rng, read, classes, units, stride, row)
    joined = input.n_features and rng.random() < 0.5
    ladders = replace(ladders, table_gain=one_of(rng, 1, 70, 4095) if joined else 0)
    return followed(rng, input, samples, ladders=ladders)


@st.composite
def streams(draw):
    return ladder_case(draw(generators))
