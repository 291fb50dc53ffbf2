"""The published method against its formula, and tallies against the codes that they count."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from bitgist import BitgistError, TupleClassifier
from bitgist._classify.codes import design_encoder, tally_encoder
from bitgist._classify.examples import Examples
from bitgist._classify.paper import PaperOptions, count_patterns, layered_tables, membership
from bitgist._classify.steady import train
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.tally import Tally
from made_up import tally_of


def paper(**options):
    return TupleClassifier(method="paper", **{"budget": None, **options})


def blobs(rows=240):
    X, y = make_blobs(rows, 8, centers=4, cluster_std=4, random_state=0)
    return (X * 100).astype(np.int16), y


def test_membership_by_hand():
    # Counts 3, 1, 0: the first is 3/4 * (2 + 3)/4 and the second 1/4 * (2 + 1)/4.
    counted = np.array([[3, 1, 0], [2, 2, 2], [0, 5, 0], [1, 1, 2]])
    expected = [[15 / 16, 3 / 16, 0], [0, 0, 0], [0, 2, 0], [1 / 16, 1 / 16, 1 / 4]]
    assert membership(counted) == pytest.approx(np.array(expected))


def test_scores_by_hand():
    codes = np.array([[0, 0], [0, 0], [1, 0], [0, 0], [1, 1]], np.uint8)
    labels = np.array([0, 0, 0, 1, 1])
    tuples = [np.array(bits) for bits in ([0], [1], [0, 1])]
    tables = layered_tables(count_patterns(codes.T, labels, 2, bits) for bits in tuples)
    scores, _ = tables.look_up(np.array([[0, 0], [1, 1], [0, 1]], np.uint8))
    expected = [
        [2 / 9 + 3 / 8 + 2 / 9, 1 / 9 + 1 / 8 + 1 / 9],
        [0 + 0 + 0, 0 + 1 + 1],  # both classes show the first bit set once, so it says nothing
        [2 / 9 + 0 + 0, 1 / 9 + 1 + 0],  # no class showed the pattern 01
    ]
    assert scores / 65535 == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("dither", [False, True])
def test_scores_follow_a_naive_reading_of_the_paper(dither):
    X, y = blobs()
    m, layers = 13, 11
    model = paper(n_bits=m, n_layers=layers, dither=dither).fit(X[:200], y[:200]).model_
    tuples = model.tables.tuples
    assert [len(set(bits)) for bits in tuples] == [1 + index // m for index in range(m * layers)]
    assert len({frozenset(bits) for bits in tuples}) == m * layers
    assert model.encoder.thresholds.any() == dither

    codes = X.astype(int) @ model.encoder.taps.T > model.encoder.thresholds
    expected = np.zeros((40, 4))
    for score, code in zip(expected, codes[200:], strict=True):
        for bits in tuples:
            same = (codes[:200, bits] == code[bits]).all(axis=1)
            P = np.bincount(y[:200][same], minlength=4).tolist()
            for g in range(4) if sum(P) else []:
                score[g] += P[g] / sum(P) * sum(abs(P[g] - other) for other in P) / sum(P)
    scores = Model.from_bytes(model.to_bytes()).judge(X[200:]).scores
    assert scores * 3 / 65535 == pytest.approx(expected, abs=m * layers * 1.5 / 65535)


@pytest.mark.slow
def test_alternating_wedges_need_layers_and_rings_need_the_dither():
    rng = np.random.default_rng(0)
    part = np.arange(300) % 3
    angle = 0.5 * part + rng.uniform(0, 0.4, 300)
    wedges, y = np.column_stack([np.cos(angle), np.sin(angle)]), part % 2
    assert paper(n_bits=60, n_layers=1).fit(wedges, y).score(wedges, y) < 0.8
    assert paper(n_bits=60, n_layers=5).fit(wedges, y).score(wedges, y) > 0.95

    angle = rng.uniform(0, 2 * np.pi, 300)
    rings = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + 2 * y[:, None])
    options = {"n_bits": 60, "n_layers": 5}
    assert paper(**options).fit(rings, y).held_out_accuracy_ < 0.75
    assert paper(**options, dither=True).fit(rings, y).held_out_accuracy_ > 0.95


@pytest.mark.slow
def test_a_model_that_does_not_fit_says_what_it_needs():
    X, y = blobs()
    needed = len(paper(n_bits=30, n_layers=8).fit(X, y).model_.to_bytes())
    with pytest.raises(BitgistError, match=f"m = 30, L = 8 needs {needed:,} bytes"):
        paper(n_bits=30, n_layers=8, budget=needed - 1).fit(X, y)
    assert paper(n_bits=30, n_layers=8, budget=needed).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("given", [{}, {"n_bits": 10}, {"n_layers": 3}])
def test_the_budget_decides_what_is_not_given(given):
    X, y = blobs()
    assert 1000 < len(paper(budget=3000, **given).fit(X, y).model_.to_bytes()) <= 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_bits": 0}, "n_bits is 0"),
        ({"n_layers": 31}, "from 1 to 30"),
        ({"n_bits": 3, "n_layers": 4}, "exceeds n_bits"),
        ({"n_bits": 9000, "n_layers": 2}, "at most 16383"),
    ],
)
def test_impossible_shapes_are_refused(options, message):
    with pytest.raises(BitgistError, match=message):
        paper(**options).fit(*blobs())


def tallied(X, y, encoder):
    """Examples that hold only the merged tallies of three boards."""
    tallier, classes = tally_encoder(encoder), tuple("abcd")
    parts = [
        tally_of(tallier, name, tallier.encode(X[start:end][y[start:end] == label]))
        for label, name in enumerate(classes)
        for start, end in pairwise([0, 50, 120, len(X)])
    ]
    merged, _ = Tally.merged(parts, [str(index) for index in range(len(parts))])
    none = np.zeros(0, int)
    return Examples(encoder.input, classes, none, none, encoder=encoder, tallies=merged.counts)


def test_counts_learns_the_same_tables_from_tallies_as_from_codes():
    X, y = blobs()
    encoder = design_encoder(Input(8), X)
    tallies = tallied(X, y, encoder)
    codes = replace(tallies, labels=y, takes=np.arange(240), codes=encoder.encode(X), tallies=None)
    counted, recorded = (train(each, method="counts", budget=8000) for each in (tallies, codes))
    assert counted.model.encoder.hash == recorded.model.encoder.hash
    assert np.array_equal(counted.model.tables.entries, recorded.model.tables.entries)
    assert counted.accuracy is None
    assert recorded.accuracy > 0.85
    assert "without a tally" in counted.advice[0]


@pytest.mark.parametrize("bits", ["softmax", "paper"])
def test_paper_learns_the_same_tables_from_tallies_as_from_windows(bits):
    X, y = blobs()
    examples = tallied(X, y, design_encoder(Input(8), X, method=bits))
    model = train(examples, method="paper", paper=PaperOptions(40, 6), budget=None).model
    columns = model.encoder.encode(X).T
    direct = layered_tables(count_patterns(columns, y, 4, bits) for bits in model.tables.tuples)
    assert model.tables.sections() == direct.sections()
    with pytest.raises(BitgistError, match="L is at most 6"):
        train(examples, method="paper", paper=PaperOptions(n_layers=7))


def test_takes_beside_tallies_measure_the_model():
    X, y = blobs(300)
    encoder = design_encoder(Input(8), X)
    examples = tallied(X[:240], y[:240], encoder)
    examples = replace(examples, labels=y[240:], takes=y[240:], codes=encoder.encode(X[240:]))
    training = train(examples, method="counts")
    assert training.confusion.sum() == 60
    assert training.accuracy > 0.85
    assert not training.folds.cut


def test_softmax_names_the_method_that_tallies_need():
    X, y = blobs()
    with pytest.raises(BitgistError, match="use the method counts"):
        train(tallied(X, y, design_encoder(Input(8), X)))
