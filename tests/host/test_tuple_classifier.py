"""TupleClassifier as a scikit-learn user meets it."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import check_estimator

import made_up
from bitgist import BitgistError, TupleClassifier
from bitgist._core.model import Model


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"method": "counts"}, {"method": "paper", "n_layers": 3}])
def test_passes_the_estimator_checks(options):
    check_estimator(TupleClassifier(budget=1500, **options), on_skip=None)


@pytest.mark.slow
def test_floats_of_unlike_sizes_and_string_labels():
    X, y = load_wine(return_X_y=True)
    X, y = X * np.logspace(-6, 6, 13), np.array(["barolo", "grignolino", "barbera"])[y]
    classifier = TupleClassifier(budget=8192).fit(X[::2], y[::2])
    assert classifier.score(X[1::2], y[1::2]) > 0.93
    assert classifier.held_out_accuracy_ > 0.9

    stored = Model.from_bytes(classifier.model_.to_bytes())
    verdicts = stored.judge(stored.input.features(X))
    predicted = classifier.predict(X)
    assert np.array_equal(np.array(stored.classes)[verdicts.labels], predicted)
    assert np.array_equal(classifier.classes_[classifier.predict_proba(X).argmax(1)], predicted)
    assert np.array_equal(classifier.predict_confidence(X), verdicts.confidence / 100)
    assert classifier.predict_unknown(X).mean() <= 0.05
    assert classifier.predict_unknown(X * 50).all()
    assert set(classifier.predict(X * 50)) <= set(y)


@pytest.mark.slow
def test_ten_classes_in_the_default_budget():
    X, y = load_digits(return_X_y=True)
    classifier = TupleClassifier().fit(X[:1500:3], y[:1500:3])
    assert classifier.model_.ladders and len(classifier.model_.to_bytes()) <= 20000
    assert classifier.score(X[1:1500:3], y[1:1500:3]) > 0.96


def test_windows_with_groups_of_people():
    labels = list(made_up.GESTURES)
    takes = [(label, person) for label in labels for person in range(4)]
    X = np.array([made_up.gesture(label, 4, person).reshape(8, 50, 3) for label, person in takes])
    X, (y, people) = X.reshape(-1, 50, 3), np.repeat(takes, 8, axis=0).T
    known = people != "3"
    classifier = TupleClassifier(budget=4096).fit(X[known], y[known], groups=people[known])
    assert classifier.score(X[~known], y[~known]) == 1
    with pytest.raises(BitgistError, match=r"\(any, 50, 3\) is needed"):
        classifier.predict(X[:, :, :2])
    with pytest.raises(BitgistError, match="one for each row"):
        classifier.fit(X, y, groups=people[1:])


def test_a_budget_is_a_number_of_bytes():
    with pytest.raises(BitgistError, match="whole number of bytes"):
        TupleClassifier(budget="32k").fit([[0], [1]], [0, 1])
