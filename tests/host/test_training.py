"""Training on takes: honest measures, budgets, unknown, and what the user is told."""

from dataclasses import replace

import numpy as np
import pytest

import made_up
from bitgist import BitgistError
from bitgist._classify.codes import design_encoder, outside_calibration, tally_encoder
from bitgist._classify.examples import Examples
from bitgist._classify.steady import METHODS, train
from bitgist._classify.validation import Trial, choose, interval, make_folds
from bitgist._core.input import Input
from bitgist._core.model import Model
from made_up import tally_of

INPUT = made_up.SMALL
MOVING = ("wave", "shake")


def features_of(samples):
    return INPUT.features(INPUT.windows(samples))


def recorded(labels=MOVING, takes=3, seconds=5, first=0):
    parts = [
        features_of(made_up.gesture(label, seconds, first + take))
        for label in labels
        for take in range(takes)
    ]
    numbers = np.repeat(np.arange(len(parts)), len(parts[0]))
    return Examples(INPUT, labels, numbers // takes, numbers, features=np.vstack(parts))


def as_codes(examples):
    encoder = design_encoder(examples.input, examples.features)
    return replace(
        examples, features=None, encoder=encoder, codes=encoder.encode(examples.features)
    )


def as_tallies(examples):
    encoder = design_encoder(examples.input, examples.features)
    tallier, none = tally_encoder(encoder), np.zeros(0, int)
    counts = [
        tally_of(tallier, name, tallier.encode(examples.features[examples.labels == label])).counts
        for label, name in enumerate(examples.classes)
    ]
    return Examples(INPUT, examples.classes, none, none, encoder=encoder, tallies=np.vstack(counts))


def vectors(X, y, takes=None, **more):
    takes = np.arange(len(y)) if takes is None else takes
    classes = tuple(map(str, range(y.max() + 1)))
    return Examples(Input(X.shape[1]), classes, y, takes, features=X.astype(np.int16), **more)


@pytest.mark.parametrize("form", [replace, as_codes])
@pytest.mark.parametrize("method", METHODS)
def test_new_takes_are_labelled_by_the_stored_model(method, form):
    labels, steps = tuple(made_up.GESTURES), []
    training = train(form(recorded(labels)), method=method, budget=6000, progress=steps.append)
    blob = training.model.to_bytes()
    new = recorded(labels, first=10)
    verdicts = Model.from_bytes(blob).judge(new.features)
    assert 3000 < len(blob) <= 6000
    least = 0.6 if method == "paper" else 0.95  # few dense hyperplanes fit
    assert np.mean(verdicts.labels == new.labels) > least
    assert verdicts.confidence.mean() / 100 > least
    assert (
        training.interval[0] < training.accuracy == np.trace(training.confusion) / len(new.labels)
    )
    assert sorted(training.accuracy_by(recorded(labels).takes)) == list(range(9))
    assert not training.folds.cut
    assert np.diff(steps).min() > -1e-9
    assert steps[-1] == 1
    assert training.sizes[-1:] == ([] if method == "paper" else [(len(blob), training.accuracy)])


@pytest.mark.slow
def test_a_seed_decides_the_model():
    examples = recorded()
    first, again, other = (train(examples, budget=2000, seed=s).model.to_bytes() for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.slow
def test_takes_that_differ_only_by_chance_score_chance():
    rng = np.random.default_rng(0)
    takes = np.repeat(np.arange(40), 10)
    X = rng.normal(0, 1000, (40, 10))[takes] + rng.normal(0, 50, (400, 10))
    low, high = train(vectors(X, takes % 2, takes), budget=2000).interval
    assert low < 0.5 < high < 0.8
    assert train(vectors(X, takes % 2), budget=2000).accuracy > 0.95  # as a leak would look


def test_people_are_held_out_whole_and_every_class_is_always_trained():
    takes = np.repeat(np.arange(15), 4)
    labels = np.append(np.arange(12) % 2, [2, 2, 3])[takes]
    people = np.append(np.arange(12) // 2, [0, 0, 1])  # one person showed class 2, one class 3
    examples = vectors(np.zeros((60, 1)), labels, takes, groups=people)
    folds = make_folds(examples, np.random.default_rng(0))
    assert folds.cut == (3,)
    for training, held in folds.splits:
        assert set(labels[training]) == {0, 1, 2, 3}
        assert set(takes[training]) & set(takes[held]) <= {14}
        common = (people[takes[rows[labels[rows] < 2]]] for rows in (training, held))
        assert not set.intersection(*map(set, common))


def test_a_single_take_gives_its_end_with_no_sample_shared():
    examples = recorded(takes=1)
    examples = replace(examples, input=replace(INPUT, hop=10))
    ((training, held),) = make_folds(examples, np.random.default_rng(0)).splits
    for label in (0, 1):
        before, after = (rows[examples.labels[rows] == label] for rows in (training, held))
        assert (after.min() - before.max()) * 10 >= INPUT.window
        assert after.max() == np.flatnonzero(examples.labels == label).max()
    result = train(examples, budget=2000)
    assert result.folds.cut
    assert "optimistic" in result.warnings[0]
    assert "another take of 'wave' and 'shake'" in result.advice[0]


def test_choosing_among_recipes_does_not_flatter_the_accuracy():
    rng = np.random.default_rng(0)
    labels, takes = rng.integers(2, size=200), np.arange(200) // 20
    guesses = rng.normal(size=(300, 200, 2))
    best, impartial = choose([Trial([], each, 1, [1]) for each in guesses], labels, takes)
    right = guesses.argmax(axis=2) == labels
    assert right[best].mean() > 0.57 > right[impartial, np.arange(200)].mean()


def test_the_interval_covers_the_truth_when_whole_takes_go_wrong():
    rng = np.random.default_rng(0)
    takes = np.repeat(np.arange(12), 40)
    runs = [interval(rng.random(480) < rng.beta(4, 1, 12)[takes], takes) for _ in range(300)]
    assert np.mean([low <= 0.8 <= high for low, high in runs]) > 0.92
    assert np.mean([high - low for low, high in runs]) < 0.3


@pytest.mark.slow
def test_confidence_matches_how_often_the_label_is_right():
    rng = np.random.default_rng(0)
    y = np.arange(4600) % 3
    X = (rng.normal(0, 100, (4600, 4)) + 150 * np.eye(4)[y]).astype(np.int16)
    verdicts = train(vectors(X[:600], y[:600]), budget=3000).model.judge(X[600:])
    right, sure = verdicts.labels == y[600:], verdicts.confidence > np.median(verdicts.confidence)
    for half in (sure, ~sure):
        assert verdicts.confidence[half].mean() / 100 == pytest.approx(right[half].mean(), abs=0.07)


@pytest.mark.parametrize(
    ("method", "form", "takes"),
    [
        ("softmax", replace, 3),
        ("softmax", as_codes, 3),
        ("softmax", as_codes, 1),
        ("counts", as_tallies, 3),
        ("paper", replace, 3),
    ],
)
def test_stillness_and_wild_shaking_are_unknown(method, form, takes):
    model = train(form(recorded(takes=takes)), method=method, budget=8000).model
    rng = np.random.default_rng(0)
    for gravity in np.eye(3):
        assert model.judge(features_of(gravity + rng.normal(0, 0.005, (500, 3)))).unknown.all()
    assert model.judge(features_of(rng.normal(0, 3, (1000, 3)))).unknown.mean() > 0.95
    assert model.judge(recorded(takes=10, first=10).features).unknown.mean() <= 0.05


@pytest.mark.slow
def test_a_class_added_outside_the_calibration_is_warned_of_and_learned():
    encoder = design_encoder(INPUT, recorded().features)
    assert outside_calibration(encoder, encoder.encode(recorded(first=10).features)) is None
    idle = encoder.encode(features_of(made_up.gesture("idle")))
    assert "100% of this take lies outside" in outside_calibration(encoder, idle)

    examples = recorded((*MOVING, "idle"))
    codes = encoder.encode(examples.features)
    model = train(replace(examples, features=None, encoder=encoder, codes=codes), budget=4000).model
    verdicts = model.judge(features_of(made_up.gesture("idle", seed=9)))
    assert np.mean((verdicts.labels == 2) & ~verdicts.unknown) > 0.95


@pytest.mark.slow
def test_ten_windows_of_a_class_hold_their_own_against_hundreds():
    rng = np.random.default_rng(0)
    y, y_new = np.repeat([0, 1, 2], [400, 10, 100]), np.arange(900) % 3
    X, new = (rng.normal(0, 100, (len(k), 6)) + 330 * np.eye(6)[k] for k in (y, y_new))
    training = train(vectors(X, y), budget=4000)
    found = training.model.judge(new.astype(np.int16)).labels
    assert np.mean(found[y_new == 1] == 1) > 0.75
    assert any("record more of '1'" in line for line in training.advice)


@pytest.mark.slow
def test_growing_finds_a_sum_that_random_bits_miss():
    X = np.random.default_rng(0).integers(-999, 999, (9000, 100), np.int16)
    y = (X[:, 3] - X[:, 50] + X[:, 71] > 300).astype(int)
    training = train(vectors(X[:7000], y[:7000]), features="vector", budget=1000)
    assert "greedy" in training.variant
    assert np.mean(training.model.judge(X[7000:]).labels == y[7000:]) > 0.97


def test_classes_that_are_confused_are_named():
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(0, 100, (90, 3)) + 900 * (y[:, None] == 1)
    assert "'0' and '2' are taken for each other" in train(vectors(X, y), budget=1000).advice[0]


@pytest.mark.parametrize("method", METHODS)
def test_the_bytes_that_a_refusal_asks_for_are_enough(method):
    examples = recorded(takes=2, seconds=1)
    with pytest.raises(BitgistError, match=r"needs [\d,]+ bytes") as refusal:
        train(examples, method=method, budget=100)
    needed = int(str(refusal.value).split("needs ")[1].split()[0].replace(",", ""))
    assert len(train(examples, method=method, budget=needed).model.to_bytes()) == needed


@pytest.mark.parametrize("method", METHODS)
def test_constant_features_and_one_window_a_class_still_give_a_model(method):
    training = train(vectors(np.full((2, 3), 32767), np.arange(2)), method=method, budget=1000)
    assert training.accuracy is None
    assert "nothing could be held out" in training.warnings[0]
    Model.from_bytes(training.model.to_bytes())


def test_one_class_an_empty_class_and_a_wrong_method_are_refused():
    with pytest.raises(BitgistError, match="only one class, 'wave'"):
        train(recorded(("wave",)))
    with pytest.raises(BitgistError, match="not one whole window of 'jump'"):
        train(replace(recorded(), classes=(*MOVING, "jump")))
    with pytest.raises(BitgistError, match="choose from softmax, counts, paper"):
        train(recorded(), method="forest")


def test_a_class_that_no_fold_holds_out_is_named():
    y = np.repeat([0, 1, 2], [10, 10, 1])
    training = train(vectors(100 * y[:, None], y), method="counts")
    assert "the accuracy leaves out '2'" in training.warnings
