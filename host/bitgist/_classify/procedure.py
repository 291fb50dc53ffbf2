"""The one training procedure: measure each variant on held-out data, choose, and fit on all."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from bitgist._classify.examples import Progress, part_of
from bitgist._core.arrays import Array
from bitgist._core.model import Model, Verdicts

Measured = TypeVar("Measured")


class Candidate(NamedTuple):
    """A model without its rules for unknown and confidence, and what it reads of the examples."""

    model: Model
    patterns: Callable[[Array], Array] = lambda rows: np.empty((len(rows), 0), np.uint8)
    observed: Array = np.empty(0)  # every row's frames or features, if it has motifs or ladders

    def judge(self, rows: Array) -> Verdicts:
        scores = self.model.head.scores(self.observed[rows]) if self.model.head else None
        return self.model.judge_patterns(self.patterns(rows), scores)


class Learner(NamedTuple):
    # The ways that it can fit, each with its rough share of the work. The last is the favourite.
    variants: dict[str, float]
    fit: Callable[[str, Array, Progress], Candidate]  # a variant, to these rows and no other
    most_bytes: int = 0  # of its models, if another learner is to have the rest


class Folds(NamedTuple):
    labels: Array  # of every row
    units: Array  # rows with the same number are not independent
    splits: list[tuple[Array, Array]]  # rows to train on, rows held out
    cut: tuple[int, ...] = ()  # classes with one take, whose end is held out

    @property
    def held(self) -> Array:
        """The rows that are held out, split after split."""
        return end_to_end(held for _, held in self.splits)

    @property
    def truth(self) -> Array:
        return np.asarray(self.labels[self.held])


def end_to_end(parts: Iterable[Array]) -> Array:
    """An array for each split, of which there may be none, as one."""
    return np.concatenate([np.zeros(0, int), *parts])


def validate_and_fit(
    learner: Learner,
    folds: Folds,
    measure: Callable[[list[Candidate]], Measured],
    progress: Progress,
    choose: Callable[[list[Measured]], int] = lambda measured: len(measured) - 1,
) -> tuple[int, Candidate, list[Measured]]:
    """Which variant did best, its fit to all rows, and the measure of each one's fits to folds."""
    variants, done = learner.variants, 0.0
    total = sum(variants.values()) * len(folds.splits) + max(variants.values())
    fits: dict[str, list[Candidate]] = {variant: [] for variant in variants}
    for training, _ in folds.splits:
        for variant, work in variants.items():
            share = part_of(progress, done / total, (done + work) / total)
            fits[variant].append(learner.fit(variant, training, share))
            done += work
            progress(done / total)
    measured = list(map(measure, fits.values()))
    best = choose(measured) if folds.splits else len(variants) - 1
    rows = np.arange(len(folds.labels))
    final = learner.fit(list(variants)[best], rows, part_of(progress, done / total, 1))
    progress(1.0)
    return best, final, measured
