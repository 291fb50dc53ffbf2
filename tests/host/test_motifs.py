"""Motifs on the host: what they count, how they are stored, and when training chooses them."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitgist import BitgistError, TupleClassifier
from bitgist._classify.codes import design_encoder
from bitgist._classify.examples import Examples
from bitgist._classify.motifs import MotifConfig, fit_motifs
from bitgist._classify.motion import spatial_channels
from bitgist._classify.steady import train
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.motifs import NO_LITERAL
from bitgist_shared import container
from bitgist_shared.container import FormatError
from bitgist_shared.motifs import HEAD
from kernel_cases.motifs import random_motifs

QUICK = MotifConfig(grown=40, random=60, projections=16, rows=200, candidates=32)


def orders(count, rng, length=64):
    """A bump and then a dip, or a dip and then a bump, anywhere, on the last of four channels."""
    y = np.arange(count) % 2
    time = np.arange(length) - rng.uniform(8, length - 16, (count, 1))
    bumps = np.exp(-((time / 2) ** 2)) - np.exp(-(((time - 8) / 2) ** 2))
    X = rng.normal(0, 100, (count, length, 4))
    X[:, :, 3] += 1000 * bumps * np.where(y, 1, -1)[:, None]
    return X.astype(np.int16), y


def hums(count, rng):
    """Two pitches of one loudness, both far too high for a frame to follow."""
    y = np.arange(count) % 2
    turns = np.where(y, 0.9, 1.5)[:, None] * np.arange(2048) + rng.uniform(0, 7, (count, 1))
    X = 300 * np.sin(turns) + rng.normal(0, 500, turns.shape)
    return X[:, :, None].astype(np.int16), y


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


@pytest.mark.parametrize(("budget", "classes"), [(100, 2), (700, 2), (1000, 13)])
def test_motifs_fill_their_budget_and_no_more(budget, classes):
    rng = np.random.default_rng(0)
    X, y = orders(60, rng)
    motifs, _ = fit_motifs(X, y, classes, budget=budget, rng=rng, config=QUICK)
    assert 0.7 * budget < motifs.n_bytes <= budget


def test_weights_decide_between_labels_that_contradict_each_other():
    rng = np.random.default_rng(0)
    X, y = orders(60, rng)
    for weights, expected in [([5, 1], y), ([1, 5], 1 - y)]:
        motifs, _ = fit_motifs(
            np.vstack([X, X]),
            np.append(y, 1 - y),
            2,
            budget=None,
            rng=rng,
            config=QUICK,
            weights=np.repeat(weights, len(y)),
        )
        assert np.mean(motifs.scores(X).argmax(axis=1) == expected) > 0.9


@pytest.mark.slow
def test_motifs_find_an_order_anywhere_and_call_other_things_unknown():
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = orders(40, rng), orders(200, rng)
    classifier = TupleClassifier(6000, features="motion").fit(X, y)
    model = classifier.model_
    assert not model.encoder.groups and len(model.to_bytes()) <= 6000
    assert classifier.score(X_new, y_new) > 0.97
    assert classifier.predict_unknown(X_new).mean() < 0.08
    assert classifier.predict_unknown(rng.normal(0, 100, X_new.shape)).mean() > 0.3
    observed, stored = model.input.observe(X_new), Model.from_bytes(model.to_bytes())
    for ours, theirs in zip(
        *(each.judge_observed(observed) for each in (model, stored)), strict=True
    ):
        assert np.array_equal(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("make", [orders, hums])
def test_the_default_suits_both_short_shapes_and_long_spectra(make):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = make(30, rng), make(200, rng)
    classifier = TupleClassifier(8000).fit(X, y)
    assert classifier.score(X_new, y_new) > 0.95
    assert len(classifier.model_.to_bytes()) <= 8000


@pytest.mark.slow
def test_choosing_features_does_not_flatter_labels_that_mean_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 100, (160, 16, 1)), np.arange(160) % 2
    assert TupleClassifier(4000).fit(X, y).held_out_accuracy_ < 0.6


def test_codes_cannot_give_motifs():
    X, y = orders(20, np.random.default_rng(0))
    input = Input.fit(X)
    encoder = design_encoder(input, input.extract(X))
    codes = encoder.encode(input.extract(X))
    examples = Examples(input, ("a", "b"), y, np.arange(20), encoder=encoder, codes=codes)
    with pytest.raises(BitgistError, match="record --raw"):
        train(examples, features="motion")
    with pytest.raises(BitgistError, match="features is 'motoin'"):
        TupleClassifier(features="motoin").fit(X, y)


@pytest.mark.parametrize(
    ("channels", "window", "hop", "frames", "fresh"),
    [
        (6, 128, 64, 32, 16),
        (3, 128, 64, 64, 32),
        (6, 100, 12, 33, 4),
        (1, 251, 125, 50, 25),
        (1, 2, 1, 2, 1),
    ],
)
def test_windows_share_frames(channels, window, hop, frames, fresh):
    layout = Input(channels, 2).suited("motion", window, hop).layout
    assert (layout.frames, layout.fresh) == (frames, fresh)


def test_only_the_axes_of_one_sensor_are_turned():
    X = np.random.default_rng(0).normal(0, 100, (20, 10, 6))
    assert spatial_channels(X, ()) == [slice(0, 3), slice(3, 6)]
    assert spatial_channels(X, ("g", "g", "g", "C", "hPa", "%")) == [slice(0, 3)]
    assert spatial_channels(X * [1, 1, 50, 1, 1, 1], ()) == [slice(3, 6)]
    assert spatial_channels(X + 20000, ()) == []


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
