"""Features estimated from recorded bits."""

import numpy as np
import pytest

from bitgist._classify.codes import design_encoder, recovered_features
from bitgist._classify.examples import Examples
from bitgist._classify.steady import train
from bitgist._core.input import Input


def waves(count, channels, rng):
    y = np.arange(count) % 2
    speed, size, level = rng.uniform([0.2, 500, -900], [0.3, 2000, 900], (channels, 1, count, 3)).T
    turns = speed * (1 + y[:, None, None]) * np.arange(64)[:, None] + level
    return (level + size * np.sin(turns) + rng.normal(0, 50, turns.shape)).astype(np.int16), y


def recorded(X, y, calibration):
    input = Input.fit(X)
    encoder = design_encoder(input, input.extract(calibration))
    codes = encoder.encode(input.extract(X))
    return Examples(input, ("a", "b"), y, np.arange(len(y)), encoder=encoder, codes=codes)


@pytest.mark.parametrize("channels", [1, 3, 6])
def test_recovered_features_are_near_the_true_ones_and_give_the_same_bits(channels):
    X, y = waves(200, channels, np.random.default_rng(0))
    examples = recorded(X, y, X)
    found, true = recovered_features(examples), examples.input.extract(X).astype(float)
    errors = np.sqrt(np.mean((found - true) ** 2, axis=0)) / (true.std(axis=0) + 1)
    assert np.median(errors) < 0.35 and errors.max() < 1
    bits = examples.encoder.unpack(examples.encoder.encode(found))
    assert np.mean(bits == examples.bits(np.arange(len(y)))) > 0.98


def test_nothing_is_recovered_from_too_few_bits():
    X, y = waves(40, 12, np.random.default_rng(0))
    assert recovered_features(recorded(X, y, X)) is None


def test_a_class_outside_the_calibration_is_learned_from_the_recorded_bits():
    X, y = waves(60, 3, np.random.default_rng(0))
    X[y == 1] *= 8
    examples = recorded(X, y, X[y == 0])
    assert recovered_features(examples) is None
    model = train(examples, budget=2000).model
    assert np.mean(model.judge(examples.input.extract(X)).labels == y) > 0.95


@pytest.mark.slow
def test_a_model_of_recovered_features_labels_true_ones():
    X, y = waves(260, 3, np.random.default_rng(0))
    examples = recorded(X[:60], y[:60], X[:60])
    training = train(examples, budget=3000)
    verdicts = training.model.judge(examples.input.extract(X[60:]))
    assert np.mean(verdicts.labels == y[60:]) > 0.97 and verdicts.unknown.mean() < 0.1
    assert not np.isin(training.model.encoder.thresholds, examples.encoder.thresholds).all()
