"""Motifs on the host: what they count, how they are fitted, and how they are stored."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitgist import BitgistError
from bitgist._classify.examples import Budget
from bitgist._classify.motifs import MotifConfig, fit_motifs
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.motifs import NO_LITERAL
from bitgist_shared import container
from bitgist_shared.container import FormatError
from bitgist_shared.motifs import HEAD
from kernel_cases.motifs import random_motifs
from made_up import orders

QUICK = MotifConfig(grown=40, random=60, projections=16, rows=200, candidates=32)


def test_values_are_roots_of_matches_counted_one_by_one():
    rng = np.random.default_rng(0)
    for length in (5, 32, 33, 40, 64):
        frames = rng.integers(-9, 9, (3, length, 2), dtype=np.int16)
        motifs = random_motifs(rng, frames, 2, 30)
        bits, padded = motifs.measurements, np.pad(frames, ((0, 0), (0, 0), (0, 1)))

        def holds(window, literal, position, bits=bits):
            measurement, inverted = divmod(literal >> 5, 2)
            position += literal & 31
            if position >= bits.positions:
                return False
            taps = bits.taps[measurement // 4].astype(int)
            total = window[position + taps[:, 0], taps[:, 1]] @ [1, -1, 1, -1]
            return (total > bits.thresholds.flat[measurement]) != inverted

        counts = [
            sum(
                all(holds(window, literal, at) for literal in motif[motif != NO_LITERAL])
                for at in range(bits.positions)
            )
            for window in padded
            for motif in motifs.literals
        ]
        assert np.array_equal(motifs.values(frames).ravel(), np.rint(8 * np.sqrt(counts)))


def bare(classes):
    return Model.of_motifs(Input(2), None, tuple(map(str, range(classes))))


@pytest.mark.parametrize(("budget", "classes"), [(100, 2), (700, 2), (1000, 13)])
def test_motifs_fill_their_budget_and_no_more(budget, classes):
    rng = np.random.default_rng(0)
    X, y = orders(60, rng)
    fixed = len(bare(classes).to_bytes())
    model = fit_motifs(bare(classes), X, y, QUICK, Budget(fixed + budget), rng, int)
    assert 0.7 * budget < len(model.to_bytes()) - fixed <= budget


def test_a_refusal_counts_the_whole_model_against_the_whole_budget():
    rng = np.random.default_rng(0)
    with pytest.raises(BitgistError, match=r"needs \d{3} bytes, and the budget is 150;"):
        fit_motifs(bare(2), *orders(10, rng), QUICK, Budget(150, reserved=60), rng, int)


def test_weights_decide_between_labels_that_contradict_each_other():
    rng = np.random.default_rng(0)
    X, y = orders(60, rng)
    for weights, expected in [([5, 1], y), ([1, 5], 1 - y)]:
        both, weights = (np.vstack([X, X]), np.append(y, 1 - y)), np.repeat(weights, len(y))
        motifs = fit_motifs(bare(2), *both, QUICK, Budget(None), rng, int, weights).motifs
        assert np.mean(motifs.scores(X).argmax(axis=1) == expected) > 0.9


def stored_model():
    rng = np.random.default_rng(1)
    input = Input(2, 16, 8, front_end=Motion(2, False))
    frames = input.observe(rng.integers(-99, 99, (4, 16, 2), dtype=np.int16)).frames
    model = Model.of_motifs(input, random_motifs(rng, frames, 3, 9), ("a", "b", "c"))
    return replace(model, floors=np.array([1, 2, 3]))


@pytest.mark.parametrize(
    ("tag", "place", "value", "problem"),
    [
        (b"MOTF", "version", 2, "newer bitgist"),
        (b"MOTF", "frames", 9, "other frames"),
        (b"MOTF", "frames", 65, "shape of its motifs"),
        (b"MOTF", "gain", 1, "do not suit its tables"),
        (b"MOTF", "tap frame", 8, "outside the frames"),
        (b"MOTF", "tap band", 3, "outside the frames"),
        (b"MOTF", "literal", 255, "missing plane"),
        (b"MOTF", "bias", 1, "bias is out of range"),
        (b"MOTF", "count", 99, "wrong length"),
        (b"FLOR", "floor", 64, "out of range"),
        (b"FRNT", "frame samples", 0, "its frames"),
    ],
)
def test_whatever_a_kernel_would_trust_is_checked(tag, place, value, problem):
    model = stored_model()
    taps = container.padded(struct.calcsize(HEAD))
    literals = taps + 16 * len(model.motifs.measurements.taps)
    biases = literals + container.padded(2 * (model.motifs.literals != NO_LITERAL).sum())
    places = {"version": 0, "frames": 1, "gain": 6, "count": 8, "floor": 3, "frame samples": 24}
    places |= {"tap frame": taps, "tap band": taps + 1, "literal": literals + 1, "bias": biases + 3}
    blob = bytearray(model.to_bytes())
    container.split(blob)[tag][places[place]] = value
    container.seal(blob)
    with pytest.raises(FormatError, match=problem):
        Model.from_bytes(blob)


def test_a_stored_joined_model_gives_the_scores_that_it_gave():
    blob = (Path(__file__).parents[1] / "fixtures/version-2/motifs.bitgist").read_bytes()
    model = Model.from_bytes(blob)
    windows = (np.arange(2 * 32 * 4) ** 2 % 401 - 200).reshape(2, 32, 4).astype(np.int16)
    scores = model.judge_observed(model.input.observe(windows)).scores
    assert scores.tolist() == [[18942, 19665], [17687, 19701]]
    assert model.to_bytes() == blob
