"""Choosing a recipe on held-out windows, and measuring the choice without flattering it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.training.learner import Candidate, softmax
from bitgist._learn.training.shrinking import partial_labels

_SHARPNESSES = 2 ** np.linspace(-5, 5, 31)
_DOUBT = 1.5  # standard errors
_LEAST_CORRELATION = 0.1  # within a take, assumed even where a few takes happen to show none


@dataclass(frozen=True, eq=False)
class Trial:
    """What one recipe made of the held-out windows."""

    log_odds: Array  # (windows, classes)
    novelty: Array
    prominence: Array  # the winner's, over what is usual for that class
    partial_labels: (
        Array  # (windows, len(shrinking.PARTS)), or no columns if the model cannot be cut
    )
    own_leads: Array  # see `Habits`
    own_prominence: Array  # (folds, classes)

    @classmethod
    def of(cls, candidate: Candidate, training: Array, rows: Array) -> "Trial":
        verdicts, habits = candidate.judge(rows), Habits.of(candidate, training)
        return cls(
            verdicts.scores * candidate.model.temperature,
            verdicts.novelty,
            verdicts.prominence / habits.prominence[verdicts.labels],
            partial_labels(candidate, _sample(training), rows),
            habits.leads,
            habits.prominence[None],
        )

    @classmethod
    def empty(cls, classes: int) -> "Trial":
        none = np.zeros(0)
        return cls(np.zeros((0, classes)), none, none, np.zeros((0, 0), int), none, none)

    @classmethod
    def joined(cls, trials: "list[Trial]") -> "Trial":
        return cls(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))

    def sharpened(self, factor: float) -> "Trial":
        return replace(self, log_odds=self.log_odds * factor)


class Habits(NamedTuple):
    """How a candidate scores a sample of the rows that it was fitted to."""

    leads: Array  # the winner's, in log-odds
    prominence: Array  # (classes,): the mean where that class wins; 1 if it never does

    @classmethod
    def of(cls, candidate: Candidate, training: Array) -> "Habits":
        classes = len(candidate.model.classes)
        if not len(training):
            return cls(np.zeros(0), np.ones(classes))
        verdicts = candidate.judge(_sample(training))
        wins = np.bincount(verdicts.labels, minlength=classes)
        usual = np.bincount(verdicts.labels, verdicts.prominence, classes) / np.maximum(wins, 1)
        return cls(verdicts.lead * candidate.model.temperature, np.maximum(usual, 1))


def _sample(training: Array) -> Array:
    return training[:: 1 + len(training) // 1000]


def rescaling(trial: Trial, final_leads: Array) -> float:
    """The factor that brings a refitted model's log-odds to the scale of the trial's models."""
    if not trial.own_leads.any() or not final_leads.any():
        return 1.0
    return float(trial.own_leads.mean() / final_leads.mean())


def sharpness(log_odds: Array, labels: Array) -> float:
    """The factor that makes these log-odds the best probabilities."""
    step = 1 + len(labels) // 4000
    doubt = 1 / (len(labels) + 2)  # so few windows, all right, still do not prove certainty
    losses = [
        _squared_errors(log_odds[::step] * factor, labels[::step], doubt).sum()
        for factor in _SHARPNESSES
    ]
    return float(_SHARPNESSES[np.argmin(losses)])


def choose(trials: list[Trial], labels: Array, units: Array) -> tuple[int, Array]:
    """The best trial, and for each window the best when its own unit has no say.

    The last is the favourite. Another must beat it by more than the units' noise.
    """
    unit = np.unique(units, return_inverse=True)[1]
    losses = np.array([np.bincount(unit, _squared_errors(t.log_odds, labels)) for t in trials])
    gaps = (losses - losses[-1])[::-1]
    total, squares = gaps.sum(axis=1, keepdims=True), np.square(gaps).sum(axis=1, keepdims=True)
    whole = total + _DOUBT * np.sqrt(squares)
    others = total - gaps + _DOUBT * np.sqrt(np.maximum(0, squares - gaps**2))
    last = len(trials) - 1
    return last - int(whole.argmin()), last - others.argmin(axis=0)[unit]


def interval(right: Array, units: Array) -> tuple[float, float]:
    """A 95% Wilson interval, over as many independent windows as these units are worth."""
    unit = np.unique(units, return_inverse=True)[1]
    sizes, hits = np.bincount(unit), np.bincount(unit, right)
    count, accuracy = len(sizes), float(right.mean())
    windows = len(right) / (1 + _LEAST_CORRELATION * (sizes @ sizes / len(right) - 1))
    freedom = max(1, count - 1)
    variance = np.square(hits - accuracy * sizes).sum() / len(right) ** 2 * count / freedom
    if variance > 0:
        from scipy.special import stdtrit  # slow to import, and `record` has no need of it

        # Few units give a poor estimate of the variance, which Student's t allows for.
        allowance = (stdtrit(freedom, 0.975) / 1.96) ** 2
        windows = max(min(windows, accuracy * (1 - accuracy) / variance / allowance), count / 2)
    spread = 1.96**2 / windows
    centre = accuracy + spread / 2
    half = np.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4))
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return float(np.clip(low, 0, accuracy)), float(np.clip(high, accuracy, 1))


def _squared_errors(log_odds: Array, labels: Array, doubt: float = 0) -> Array:
    errors = softmax(log_odds) - doubt / log_odds.shape[1]
    errors[np.arange(len(labels)), labels] -= 1 - doubt
    return np.asarray(np.square(errors).sum(axis=1))
