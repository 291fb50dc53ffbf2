"""Holding out takes, measuring a model on them, and advice that follows from the result."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bitgist._classify.examples import Candidate, Examples, softmax
from bitgist._core.arrays import Array
from bitgist._core.encoder import NibbleTables
from bitgist._core.model import Model
from bitgist._words import quoted

_END_SHARE = 0.3  # of a class's only take
_ENOUGH_HELD_OUT = 5000  # windows
_CROSS_VALIDATED = 6000  # with more windows than this, one fold is measure enough
_CROSS_VALIDATED_SOUNDS = 1000  # each of which is learned in many variations

_SHARPNESSES = 2 ** np.linspace(-5, 5, 31)
_DOUBT = 1.5  # standard errors
_HANDICAP = 1.15
_PRICE = 0.005 / 32768  # the squared error that a byte must save on each window
_PRICED = 1000  # held-out units. Fewer cannot show that a smaller model is as good
_LEAST_CORRELATION = 0.1  # within a take, assumed even where a few takes happen to show none

PARTS = (8, 4, 2)  # an eighth, a quarter and a half

_FEW_WINDOWS = 10
_ENOUGH_TAKES = 3
_UNEQUAL = 5  # times fewer windows than the largest class
_CONFUSED = 0.05  # of two classes' windows


@dataclass(frozen=True, eq=False)
class Folds:
    splits: list[tuple[Array, Array]]  # rows to train on, rows held out
    cut: list[int]  # classes with one take, whose end is held out
    unmeasured: list[int]  # classes with too few windows to hold any out


def make_folds(examples: Examples, rng: np.random.Generator) -> Folds:
    labels, windows = examples.labels, len(examples.labels)
    count = 5 if windows <= 500 else 3
    once = windows > (
        _CROSS_VALIDATED_SOUNDS if examples.input.front_end.hears else _CROSS_VALIDATED
    )
    if once:
        count = max(5, windows // _ENOUGH_HELD_OUT)
    fold = deal(units(examples), labels, count, rng)
    gap = np.zeros(windows, bool)
    cut: list[int] = []
    unmeasured = []
    for label, tallied in enumerate(examples.tallied):
        rows = np.flatnonzero(labels == label)
        if not len(rows):
            unmeasured.append(label)
        elif tallied or (np.ptp(fold[rows]) > 0):
            continue  # whichever fold is held out, something of this class is left
        elif np.ptp(examples.takes[rows]) > 0:
            fold[rows] = deal(examples.takes[rows], labels[rows], count, rng)
        else:
            overlapping = (examples.input.window - 1) // examples.input.hop
            start = len(rows) - max(1, round(_END_SHARE * (len(rows) - overlapping)))
            fold[rows] = -1
            if start > overlapping:
                fold[rows[start:]] = 0
                gap[rows[start - overlapping : start]] = True
            (cut if start > overlapping else unmeasured).append(label)

    splits = []
    for index in range(1 if once else count):
        if (held := fold == index).any():
            splits.append((np.flatnonzero(~held & ~(gap & (index == 0))), np.flatnonzero(held)))
    return Folds(splits, cut, unmeasured)


def quick_accuracy(examples: Examples, seed: int) -> float | None:
    """A small forest's accuracy on held-out windows, or None if some class has too few."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    features, labels = examples.features, examples.labels
    if features is None or examples.windows.min() < _FEW_WINDOWS:
        return None
    forest, right = ExtraTreesClassifier(30, random_state=seed), []
    for training, held in make_folds(examples, np.random.default_rng(seed)).splits:
        forest.fit(features[training], labels[training])
        right += list(forest.predict(features[held]) == labels[held])
    return float(np.mean(right)) if right else None


def units(examples: Examples) -> Array:
    """For each window, what it is held out with: its group or, failing that, its take."""
    if examples.groups is None or not len(examples.takes):
        return examples.takes
    groups = np.unique(examples.groups, return_inverse=True)[1][examples.takes]
    return groups if np.ptp(groups) > 0 else examples.takes


def deal(units: Array, labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Each window's fold. The units of each class, and those of several, are dealt in turn."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    kinds = labels[first].astype(int)
    kinds[unit[labels != kinds[unit]]] = -1
    folds = np.empty(len(first), int)
    for kind in np.unique(kinds):
        members = rng.permutation(np.flatnonzero(kinds == kind))
        folds[members] = np.arange(len(members)) % count
    return np.asarray(folds[unit])


@dataclass(frozen=True, eq=False)
class Trial:
    """What one variant made of the held-out windows."""

    log_odds: Array  # (windows, classes)
    novelty: Array
    prominence: Array  # the winner's, over what is usual for that class
    partial_labels: (
        Array  # (windows, len(shrinking.PARTS)), or no columns if the model cannot be cut
    )
    own_leads: Array  # see `TrainingScores`
    own_prominence: Array  # (folds, classes)
    sizes: Array  # the bytes of each fold's model

    @classmethod
    def of(cls, candidate: Candidate, training: Array, rows: Array) -> "Trial":
        verdicts, habits = candidate.judge(rows), TrainingScores.of(candidate, training)
        return cls(
            verdicts.scores * candidate.model.temperature,
            verdicts.novelty,
            verdicts.prominence / habits.prominence[verdicts.labels],
            partial_labels(candidate, _sample(training), rows),
            habits.leads,
            habits.prominence[None],
            np.array([len(candidate.model.to_bytes())]),
        )

    @classmethod
    def empty(cls, classes: int) -> "Trial":
        none = np.zeros(0)
        return cls(np.zeros((0, classes)), none, none, np.zeros((0, 0), int), none, none, none)

    @classmethod
    def joined(cls, trials: "list[Trial]") -> "Trial":
        return cls(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))

    def sharpened(self, factor: float) -> "Trial":
        return replace(self, log_odds=self.log_odds * factor)


class TrainingScores(NamedTuple):
    """How a candidate scores a sample of the rows that it was fitted to."""

    leads: Array  # the winner's, in log-odds
    prominence: Array  # (classes,): the mean where that class wins; 1 if it never does

    @classmethod
    def of(cls, candidate: Candidate, training: Array) -> "TrainingScores":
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

    The last is the favourite. Another must beat it by more than the units' noise. Where the
    units are many, there is no favourite, and each trial is charged for its bytes.
    """
    unit = np.unique(units, return_inverse=True)[1]
    losses = np.array([np.bincount(unit, _squared_errors(t.log_odds, labels)) for t in trials])
    sizes = np.array([trial.sizes.mean() for trial in trials])
    doubt = _DOUBT
    if np.ptp(sizes) and losses.shape[1] >= _PRICED:
        losses, doubt = losses + _PRICE * np.outer(sizes, np.bincount(unit)), 0
    elif np.ptp(sizes):  # these are unlike models, of which the favourite carries over best
        losses = np.vstack([_HANDICAP * losses[:-1], losses[-1]])
    gaps = (losses - losses[-1])[::-1]
    total, squares = gaps.sum(axis=1, keepdims=True), np.square(gaps).sum(axis=1, keepdims=True)
    whole = total + doubt * np.sqrt(squares)
    others = total - gaps + doubt * np.sqrt(np.maximum(0, squares - gaps**2))
    last = len(trials) - 1
    return last - int(whole.argmin()), last - others.argmin(axis=0)[unit]


def confusion(truth: Array, called: Array, classes: int) -> Array:
    """Counts, by true class and then by the class called."""
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (truth, called), 1)
    return counts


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


def partial_labels(candidate: Candidate, training: Array, rows: Array) -> Array:
    """(rows, len(PARTS)), or no columns for a model that cannot be cut."""
    model, motifs = candidate.model, candidate.model.motifs
    if not _can_be_cut(model):
        return np.empty((len(rows), 0), int)
    if motifs and candidate.values:
        # The motifs that are left out count as having their usual values.
        usual = candidate.values(training).mean(axis=0, dtype=np.float32)
        values, bias = candidate.values(rows) - usual, motifs.biases + usual @ motifs.weights
        scores = [values[:, ::part] @ motifs.weights[::part] + bias / part for part in PARTS]
    else:
        patterns = candidate.patterns(rows)
        scores = [_shrunk(model, part).tables.look_up(patterns)[0] for part in PARTS]
    return np.stack([each.argmax(axis=1) for each in scores], axis=1)


def sizes(
    model: Model, chosen: Trial, others: list[Trial], labels: Array
) -> list[tuple[int, float]]:
    """Bytes and accuracy of parts of the model or, if it cannot be cut, of smaller variants."""
    if not len(labels):
        return []
    if _can_be_cut(model) and chosen.partial_labels.size:
        parts = [len(_shrunk(model, part).to_bytes()) for part in PARTS]
        found = dict(zip(parts, chosen.partial_labels.T, strict=True))
    else:
        smaller = [trial for trial in others if trial.sizes.max() < chosen.sizes.min()]
        found = {int(trial.sizes.max()): trial.log_odds.argmax(axis=1) for trial in smaller}
    return sorted((size, float(np.mean(called == labels))) for size, called in found.items())


def _can_be_cut(model: Model) -> bool:
    """Ladders are fitted together, and a part of them says little of a model of that size."""
    nibbles = isinstance(model.tables, NibbleTables)
    return nibbles and not model.ladders and not 0 < model.encoder.groups < max(PARTS)


def _shrunk(model: Model, part: int) -> Model:
    assert isinstance(model.tables, NibbleTables)
    tuples, width, motifs = model.encoder.groups // part, model.encoder.width, model.motifs
    if motifs:
        motifs = replace(motifs, literals=motifs.literals[::part], weights=motifs.weights[::part])
    encoder = model.encoder.select(np.arange(tuples * width), width)
    tables = NibbleTables(model.tables.entries[:tuples])
    return replace(model, encoder=encoder, tables=tables, motifs=motifs)


def warnings(examples: Examples, folds: Folds) -> list[str]:
    found = []
    if folds.cut:
        found.append(
            f"the accuracy is optimistic: with only one take of {_named(examples, folds.cut)}, "
            "the end of that same take was held out"
        )
    if folds.unmeasured and folds.splits:
        found.append(f"the accuracy leaves out {_named(examples, folds.unmeasured)}")
    if not folds.splits:
        found.append("nothing could be held out, so there is no accuracy and confidence is a guess")
    few = np.flatnonzero(examples.windows + examples.tallied < _FEW_WINDOWS)
    if len(few):
        found.append(f"there are under {_FEW_WINDOWS} windows of {_named(examples, list(few))}")
    return found


def what_to_record(examples: Examples, confusion: Array) -> list[str]:
    """The most useful first."""
    advice = []
    first_windows = np.unique(examples.takes, return_index=True)[1]
    takes = np.bincount(examples.labels[first_windows], minlength=len(examples.classes))
    if (takes == 0).any():
        names = _named(examples, list(np.flatnonzero(takes == 0)))
        advice.append(f"record a short take of {names} without a tally, to measure the model")
    if (takes == 1).any():
        names = _named(examples, list(np.flatnonzero(takes == 1)))
        advice.append(f"record another take of {names}, to measure the model on a new one")

    mistakes = np.triu(confusion + confusion.T, 1)
    held_out = confusion.sum(axis=1)
    rates = mistakes / np.maximum(1, held_out + held_out[:, None])
    pair = [int(index) for index in np.unravel_index(rates.argmax(), rates.shape)]
    if rates.max() >= _CONFUSED:
        advice.append(
            f"{_named(examples, pair)} are taken for each other {rates.max():.0%} of the time: "
            "record more of both, or make them differ more"
        )
    windows = examples.windows + examples.tallied
    scarce = np.flatnonzero(windows * _UNEQUAL < windows.max()).tolist()
    if scarce:
        largest = examples.classes[windows.argmax()]
        advice.append(f"record more of {_named(examples, scarce)}: {largest!r} has far more")
    if not advice and takes.min() < _ENOUGH_TAKES:
        advice.append("to make it hold up in use, record each class again: another day or person")
    return advice


def _named(examples: Examples, labels: list[int]) -> str:
    return quoted([examples.classes[label] for label in labels])
