"""Naive Bayes on tallies: the method that needs only counts, which add up across boards."""

import numpy as np

from bitgist._learn.arrays import Array, chunks
from bitgist._learn.encoder import pack_bits
from bitgist._learn.model import Model
from bitgist._learn.tables import NibbleTables
from bitgist._learn.training import guard
from bitgist._learn.training.calibration import TALLY_WIDTH, tally_bits
from bitgist._learn.training.entries import align, pattern_counts, rounded
from bitgist._learn.training.examples import Examples
from bitgist._learn.training.learner import Candidate, Progress, most_that_fit, nibble_model_bytes

_SMOOTHING = 0.1  # windows added to each pattern of the smallest class


def tally_patterns(examples: Examples, rows: Array, tuples: Array) -> Array:
    """What a board would have counted for these windows."""
    parts = (rows[part] for part in chunks(len(rows), 8 * tuples.size))
    return np.vstack(
        [pack_bits(examples.bits(some)[:, tuples.ravel()], TALLY_WIDTH) for some in parts]
    )


def tally(examples: Examples, rows: Array) -> Array:
    """The examples' tallies with these windows counted in, less the tuples that hold fences."""
    assert examples.encoder is not None
    tuples = tally_bits(examples.encoder)
    shape = 1 << TALLY_WIDTH, len(examples.classes)
    counts = pattern_counts(tally_patterns(examples, rows, tuples), examples.labels[rows], shape)
    if examples.tallies is not None:
        counts = counts + examples.tallies
    return counts[:, : len(informative_tuples(examples))]


def informative_tuples(examples: Examples) -> Array:
    assert examples.encoder is not None
    tuples = tally_bits(examples.encoder)
    return np.asarray(tuples[tuples[:, 0] >= 2 * len(guard.fenced_features(examples.encoder))])


class CountsLearner:
    def __init__(self, examples: Examples, budget: int | None, reserved: int) -> None:
        assert examples.encoder is not None
        self._examples, self._encoder = examples, examples.encoder
        self._tuples = informative_tuples(examples)
        self._kept = most_that_fit(
            lambda tuples: (
                reserved + nibble_model_bytes(self._encoder, TALLY_WIDTH, tuples, examples.classes)
            ),
            budget,
            len(self._tuples),
        )
        self.recipes = {"tallied tuples": 1.0}

    def fit(self, recipe: str, rows: Array, progress: Progress) -> Candidate:
        counts = tally(self._examples, rows).transpose(1, 2, 0)
        totals = counts[0].sum(axis=0)
        # Smoothing in proportion keeps a small class from winning every pattern that none showed.
        shares = counts / totals + _SMOOTHING / totals.min()
        information = (shares * np.log(shares / shares.mean(axis=2, keepdims=True))).sum(
            axis=(1, 2)
        )
        best = np.argsort(-information, kind="stable")[: self._kept]
        entries = np.log(shares[best]).reshape(-1, len(totals))
        seen = counts[best].reshape(entries.shape) > 0
        level = align(entries, seen)
        levels = rounded(entries, seen, level).astype(np.int8).reshape(len(best), -1, len(totals))
        tuples = self._tuples[best]
        model = Model(
            self._encoder.select(tuples, TALLY_WIDTH),
            NibbleTables(levels),
            self._examples.classes,
            temperature=level / len(best) ** 0.75,  # tuples are far from independent
        )
        progress(1.0)
        return Candidate(model, lambda rows: tally_patterns(self._examples, rows, tuples))
