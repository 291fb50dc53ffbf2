"""Choosing a recipe on held-out windows, and measuring the choice without flattering it."""

from dataclasses import dataclass, replace

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.tables import NibbleTables
from bitgist._learn.training.learner import Candidate, softmax

PARTS = (8, 4, 2)  # accuracy is also measured with the first 1/8, 1/4 and 1/2 of the tuples
_SHARPNESSES = 2 ** np.linspace(-5, 5, 31)
_DOUBT = 1.5  # standard errors
_LEAST_CORRELATION = 0.1  # within a take, assumed even where a few takes happen to show none


@dataclass(frozen=True, eq=False)
class Trial:
    """What one recipe made of the held-out windows."""

    log_odds: Array  # (windows, classes)
    novelty: Array
    partial_labels: Array  # (windows, len(PARTS)), or no columns if the tables cannot be cut
    own_leads: Array  # see `leads`

    @classmethod
    def of(cls, candidate: Candidate, training: Array, rows: Array) -> "Trial":
        model, patterns = candidate.model, candidate.patterns(rows)
        verdicts = model.judge_patterns(patterns)
        partial = np.empty((len(rows), 0), int)
        if isinstance(model.tables, NibbleTables) and model.encoder.groups >= max(PARTS):
            entries = model.tables.entries
            tables = (NibbleTables(entries[: len(entries) // part]) for part in PARTS)
            partial = np.stack([some.look_up(patterns)[0].argmax(axis=1) for some in tables], 1)
        log_odds = verdicts.scores * model.temperature
        return cls(log_odds, verdicts.novelty, partial, leads(candidate, training))

    @classmethod
    def joined(cls, trials: "list[Trial]") -> "Trial":
        return cls(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))

    def sharpened(self, factor: float) -> "Trial":
        return replace(self, log_odds=self.log_odds * factor)


def leads(candidate: Candidate, training: Array) -> Array:
    """The winner's lead in log-odds, on a sample of the rows that the candidate was fitted to."""
    if not len(training):
        return np.zeros(0)
    patterns = candidate.patterns(training[:: 1 + len(training) // 1000])
    return candidate.model.judge_patterns(patterns).lead * candidate.model.temperature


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
