"""The one training procedure: measure each variant on held-out data, choose, and fit on all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from bitgist._classify import validation
from bitgist._classify.examples import Candidate, Learner, Progress, part_of
from bitgist._classify.scoring import Trial
from bitgist._core.arrays import Array
from bitgist._core.model import Model

Measured = TypeVar("Measured")


@dataclass(frozen=True, eq=False)
class Training:
    """A model, and how models made the same way did on windows or clips that they had not met."""

    model: Model
    variant: str  # the way of fitting that validation chose
    held: Array  # the rows that were held out. The next three have an entry for each
    truth: Array
    called: Array
    units: Array  # rows with the same number are not independent
    refused: float | None  # the share of them called unknown
    optimistic: bool = False  # parts of one take were on both sides
    sizes: list[tuple[int, float]] = field(default_factory=list)  # bytes and accuracy, of parts
    folds: list[tuple[Model, Array]] = field(default_factory=list)  # models, and rows new to each
    trial: Trial | None = None  # if the model fires: what does so under any thresholds
    stream: dict[str, Any] | None = None  # one of those streams, for the report
    warnings: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # what to record next

    @property
    def right(self) -> Array:
        return np.asarray(self.truth == self.called)

    @property
    def accuracy(self) -> float | None:
        """The share of held-out rows called right, or None if nothing could be held out."""
        return float(self.right.mean()) if len(self.held) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the accuracy."""
        return validation.interval(self.right, self.units) if len(self.held) else None

    @property
    def confusion(self) -> Array:
        return validation.confusion(self.truth, self.called, len(self.model.classes))

    def accuracy_by(self, owners: Array) -> dict[int, float]:
        """The accuracy for each owner, such as a take, that had rows held out."""
        numbers, owner = np.unique(owners[self.held], return_inverse=True)
        accuracies = np.bincount(owner, self.right) / np.bincount(owner)
        return dict(zip(numbers.tolist(), accuracies.tolist(), strict=True))


def validate_and_fit(
    learner: Learner,
    folds: validation.Folds,
    measure: Callable[[list[Candidate]], Measured],
    choose: Callable[[list[Measured]], int],
    progress: Progress,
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
    measured = list(map(measure, fits.values()))
    best = choose(measured) if folds.splits else len(variants) - 1
    rows = np.arange(len(folds.labels))
    final = learner.fit(list(variants)[best], rows, part_of(progress, done / total, 1))
    return best, final, measured
