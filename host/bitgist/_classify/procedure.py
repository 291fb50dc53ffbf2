"""The one training procedure: measure each variant on held-out data, choose, and fit on all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from bitgist._classify import validation
from bitgist._classify.examples import Progress, part_of
from bitgist._classify.scoring import Trial
from bitgist._core.arrays import Array
from bitgist._core.model import Model

Fitted = TypeVar("Fitted")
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


class Task(Protocol[Fitted, Measured]):
    """What differs between steady labels and events: the learner, and how it is scored."""

    rows: int
    splits: Sequence[tuple[Array, Array]]  # rows to train on, rows held out
    variants: Mapping[str, float]  # the ways of fitting, each with its rough share of the work

    def fit(self, variant: str, rows: Array, progress: Progress) -> Fitted:
        """Learn from these rows, and from no other."""

    def measure(self, fitted: Fitted, training: Array, held: Array) -> Measured:
        """What was fitted to the rows `training` makes of the rows `held`."""

    def choose(self, measured: dict[str, list[Measured]]) -> str:
        """The best variant, given each one's measure on every split."""

    def finish(self, variant: str, final: Fitted, measured: dict[str, list[Measured]]) -> Training:
        """The result: the final fit, with the decision rule that the measures call for."""


def validate_and_fit(task: Task[Fitted, Measured], progress: Progress) -> Training:
    """A model fitted to all of the task's rows, in the way that did best on held-out ones."""
    total = sum(task.variants.values()) * len(task.splits) + max(task.variants.values())
    measured: dict[str, list[Measured]] = {variant: [] for variant in task.variants}
    done = 0.0
    for training, held in task.splits:
        for variant, work in task.variants.items():
            share = part_of(progress, done / total, (done + work) / total)
            fitted = task.fit(variant, training, share)
            measured[variant].append(task.measure(fitted, training, held))
            done += work
    best = task.choose(measured)
    final = task.fit(best, np.arange(task.rows), part_of(progress, done / total, 1))
    return task.finish(best, final, measured)


def held_rows(splits: Sequence[tuple[Array, Array]]) -> Array:
    """The rows that the splits hold out, in the order in which they are measured."""
    return np.concatenate([np.zeros(0, int), *(held for _, held in splits)])
