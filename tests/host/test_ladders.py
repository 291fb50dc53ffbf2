"""Ladders on the host: what they count, how they are stored, and when training chooses them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bitgist import BitgistError, TupleClassifier
from bitgist._classify.codes import design_encoder
from bitgist._classify.examples import Budget, Examples
from bitgist._classify.ladders import LADDERS, ladder_learner, patches_for
from bitgist._classify.motion import spatial_channels
from bitgist._classify.steady import train
from bitgist._classify.validation import Trial, choose
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist_shared import container
from bitgist_shared.container import FormatError
from kernel_cases.ladders import random_ladders
from made_up import orders

FIXTURE = Path(__file__).parents[1] / "fixtures/version-2/ladders.bitgist"


def hums(count, rng):
    """Two pitches of one loudness, both far too high for a frame to follow."""
    y = np.arange(count) % 2
    turns = np.where(y, 0.9, 1.5)[:, None] * np.arange(2048) + rng.uniform(0, 7, (count, 1))
    X = 300 * np.sin(turns) + rng.normal(0, 500, turns.shape)
    return X[:, :, None].astype(np.int16), y


def test_values_are_roots_of_thresholds_counted_one_by_one():
    rng, seen = np.random.default_rng(0), set()
    for stride in (0, 1, 2, 3, 4):
        frames = rng.integers(-9999, 9999, (3, 12 * stride + 5, 2), dtype=np.int16)
        ladders = random_ladders(rng, frames, 2, 30, stride)
        counts = [
            sum(
                (levels[2 * stride * position + taps] @ factors - foot) * gain >= 256 * rung
                for position in range(13)
                for rung in range(1, 16)
            )
            for levels in ladders.patches.levels(frames).reshape(3, -1).astype(int)
            for taps, factors, foot, gain in zip(
                ladders.taps, ladders.factors, ladders.feet, ladders.gains, strict=True
            )
        ]
        expected = np.rint(np.sqrt(20 * np.array(counts) + 10)) - 3
        assert np.array_equal(ladders.values(frames).ravel(), expected)
        seen |= set(counts)
    assert len(seen) > 40


def slanted(count, rng):
    """Classes parted by planes through all of 12 features, which a few taps follow badly."""
    X = rng.normal(0, 100, (count, 12))
    return X, (X @ np.cos(np.outer(np.arange(1, 13), [1, 2, 3]))).argmax(axis=1)


@pytest.mark.slow
def test_ladders_take_a_small_budget_where_they_win_and_know_their_limits():
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = slanted(1100, rng), slanted(2000, rng)
    classifier = TupleClassifier(2500).fit(X, y)
    model = classifier.model_
    assert model.ladders and not model.encoder.groups and len(model.to_bytes()) <= 2500
    accuracy = classifier.score(X_new, y_new)
    assert accuracy > 0.88
    assert classifier.predict_confidence(X_new).mean() == pytest.approx(accuracy, abs=0.04)
    assert classifier.predict_unknown(X_new).mean() < 0.06
    assert classifier.predict_unknown(X_new * 20).mean() > 0.95
    assert not TupleClassifier(3000, features="vector").fit(X[:60], y[:60]).model_.ladders


@pytest.mark.parametrize(("units", "smaller"), [(999, False), (1000, True)])
def test_a_smaller_model_that_ties_is_chosen_only_on_many_units(units, smaller):
    labels = np.arange(units) % 2
    trials = [Trial([], 9 * np.eye(2)[labels], 1, [n]) for n in (4000, 30000)]
    assert choose(trials, labels, np.arange(units))[0] == (0 if smaller else 1)


@pytest.mark.parametrize(("lead", "chosen"), [(1.05, 1), (2, 0)])
def test_another_kind_of_model_must_beat_the_favourite_clearly(lead, chosen):
    labels = np.arange(200) % 2
    odds = {4000: lead * np.eye(2)[labels], 3500: np.eye(2)[labels]}
    trials = [Trial([], each, 1, [size]) for size, each in odds.items()]
    assert choose(trials, labels, np.arange(200))[0] == chosen


def test_a_rare_class_counts_for_more_than_its_rows():
    y = np.repeat([0, 1], [900, 9])
    X = np.zeros((len(y), 2), np.int16)
    examples = Examples(Input(2), ("a", "b"), y, np.arange(len(y)), features=X)
    learner = ladder_learner(examples, Budget(600), np.random.default_rng(0))
    model = learner.fit(LADDERS, np.arange(len(y)), int).model
    weighted = 0.95 * 9 * (900 / 27) ** 0.5 + 0.05 * 900, 0.95 * 900  # with smoothed labels
    lead = model.judge(X[:1]).lead[0] * model.temperature
    assert lead == pytest.approx(np.log(weighted[1] / weighted[0]), abs=0.25)


def test_the_rows_of_a_wide_picture_are_found_and_pooled():
    rng = np.random.default_rng(0)
    pictures = rng.normal(0, 100, (50, 10, 15)).repeat(2, axis=1).repeat(2, axis=2)
    assert patches_for(pictures.reshape(50, -1).astype(np.int16)).row == 30


@pytest.mark.parametrize("shape", [(257,), (1028,), (2, 1), (13, 1), (28, 16)])
def test_awkward_shapes_give_a_model_that_is_stored_whole(shape):
    y = np.arange(8) % 2
    X = np.random.default_rng(0).normal(y, 0.1, (*shape[::-1], 8)).T
    features = "motion" if len(shape) == 2 else None
    classifier = TupleClassifier(2500, features=features).fit(X, y, groups=np.arange(8) // 4)
    blob = classifier.model_.to_bytes()
    assert len(blob) <= 2500 and Model.from_bytes(blob).to_bytes() == blob
    assert classifier.score(X, y) == 1


@pytest.mark.slow
def test_ladders_find_an_order_anywhere_and_call_other_things_unknown():
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = orders(40, rng), orders(200, rng)
    classifier = TupleClassifier(6000, features="motion").fit(X, y)
    model = classifier.model_
    assert model.ladders and not model.encoder.groups and len(model.to_bytes()) <= 6000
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


def test_codes_cannot_give_frames():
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


@pytest.mark.parametrize(
    ("place", "value", "problem"),
    [
        (0, 2, "newer bitgist"),
        (1, 2, "shape of its ladders"),
        (2, 3, "shape of its ladders"),  # the stride
        (4, 99, "wrong length"),  # the units
        (6, 2, "shape of its ladders"),  # frames are not pooled
        (8, 1, "do not suit its tables"),
        (15, 31, "a shift"),
        (26, 16, "tap reads nothing"),
        (-9, 1, "a bias"),
    ],
)
def test_whatever_a_kernel_would_trust_is_checked(place, value, problem):
    rng = np.random.default_rng(1)
    input = Input(2, 64, 32, front_end=Motion(2, False))
    ladders = random_ladders(rng, np.zeros((1, 32, 2), np.int16), 2, 3, stride=2)
    blob = bytearray(replace(Model.of_motifs(input, None, ("a", "b")), ladders=ladders).to_bytes())
    container.split(blob)[b"LADR"][place] = value
    container.seal(blob)
    with pytest.raises(FormatError, match=problem):
        Model.from_bytes(blob)


def test_a_stored_joined_model_gives_the_scores_that_it_gave():
    model = Model.from_bytes(FIXTURE.read_bytes())
    windows = (np.arange(2 * 64 * 4) ** 2 % 401 - 200).reshape(2, 64, 4).astype(np.int16)
    scores = model.judge_observed(model.input.observe(windows)).scores
    assert scores.tolist() == [[11746, 11234], [10776, 13634]]
    assert model.to_bytes() == FIXTURE.read_bytes()
