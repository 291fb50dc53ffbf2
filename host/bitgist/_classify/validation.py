"""Holding out takes, and measuring models on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from bitgist._classify import scoring
from bitgist._classify.examples import Examples, softmax
from bitgist._classify.procedure import Candidate, Folds, end_to_end
from bitgist._core.arrays import Array
from bitgist._core.encoder import NibbleTables
from bitgist._core.model import Model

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

_PARTS = (8, 4, 2)  # a model is cut to an eighth, a quarter and a half

FEW_WINDOWS = 10


class Training(NamedTuple):
    """A model, and how models made the same way did on windows or clips that they had not met."""

    model: Model
    variant: str  # the way of fitting that validation chose
    folds: Folds
    called: Array  # the class of each held-out row
    refused: float | None  # the share of them called unknown
    measured: Sequence[Model] = ()  # the model of each split
    sizes: Sequence[tuple[int, float]] = ()  # bytes and accuracy, of parts
    warnings: Sequence[str] = ()
    advice: Sequence[str] = ()  # what to record next
    trial: scoring.Trial | None = None  # if the model fires: what does so under any thresholds
    stream: dict[str, Any] | None = None  # one of those streams, for the report

    @property
    def accuracy(self) -> float | None:
        """The share of held-out rows called right, or None if nothing could be held out."""
        return float(np.mean(self.called == self.folds.truth)) if len(self.called) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        right, units = self.called == self.folds.truth, self.folds.units[self.folds.held]
        return interval(right, units) if len(right) else None

    @property
    def confusion(self) -> Array:
        return confusion(self.folds.truth, self.called, len(self.model.classes))

    def accuracy_by(self, owners: Array) -> dict[int, float]:
        """The accuracy for each owner, such as a take, that had rows held out."""
        numbers, owner = np.unique(owners[self.folds.held], return_inverse=True)
        accuracies = np.bincount(owner, self.called == self.folds.truth) / np.bincount(owner)
        return dict(zip(numbers.tolist(), accuracies.tolist(), strict=True))


def make_folds(examples: Examples, rng: np.random.Generator) -> Folds:
    """Windows are held out by group or, if there are not several, by take."""
    labels, windows, units = examples.labels, len(examples.labels), examples.takes
    if examples.groups is not None and len(np.unique(examples.groups[units])) > 1:
        units = examples.groups[units]
    count, hears = 5 if windows <= 500 else 3, examples.input.front_end.hears
    once = windows > (_CROSS_VALIDATED_SOUNDS if hears else _CROSS_VALIDATED)
    if once:
        count = max(5, windows // _ENOUGH_HELD_OUT)
    fold = deal(units, labels, count, rng)
    gap = np.zeros(windows, bool)
    cut: list[int] = []
    for label, tallied in enumerate(examples.tallied):
        rows = np.flatnonzero(labels == label)
        if not len(rows) or tallied or np.ptp(fold[rows]) > 0:
            continue  # no fold holds out all that there is of this class
        if np.ptp(examples.takes[rows]) > 0:
            fold[rows] = deal(examples.takes[rows], labels[rows], count, rng)
        else:
            overlapping = (examples.input.window - 1) // examples.input.hop
            start = len(rows) - max(1, round(_END_SHARE * (len(rows) - overlapping)))
            fold[rows] = -1
            if start > overlapping:
                fold[rows[start:]] = 0
                gap[rows[start - overlapping : start]] = True
                cut.append(label)

    splits = [
        (np.flatnonzero((fold != index) & ~(gap & (index == 0))), np.flatnonzero(fold == index))
        for index in range(1 if once else count)
        if index in fold
    ]
    return Folds(labels, units, splits, tuple(cut))


def quick_accuracy(examples: Examples, seed: int) -> float | None:
    """A small forest's accuracy on held-out windows, or None if some class has too few."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    features, labels = examples.features, examples.labels
    if features is None or examples.windows.min() < FEW_WINDOWS:
        return None
    forest, right = ExtraTreesClassifier(30, random_state=seed), []
    for training, held in make_folds(examples, np.random.default_rng(seed)).splits:
        forest.fit(features[training], labels[training])
        right += list(forest.predict(features[held]) == labels[held])
    return float(np.mean(right)) if right else None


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


class Trial(NamedTuple):
    """One variant's fit to each split, and what they made of the held-out windows."""

    fits: list[Candidate]
    log_odds: Array  # (windows, classes), scaled to give the best probabilities
    sharpness: float  # by this factor
    sizes: list[int]  # the bytes of each fit

    @classmethod
    def of(cls, folds: Folds, fits: list[Candidate]) -> "Trial":
        if not fits:
            return cls([], np.zeros((0, 1)), 1, [])
        pairs, truth = zip(fits, folds.splits, strict=True), folds.truth
        parts = [fit.judge(held).scores * fit.model.temperature for fit, (_, held) in pairs]
        odds, step = np.vstack(parts), 1 + len(truth) // 4000
        doubt = 1 / (len(truth) + 2)  # so few windows, all right, still do not prove certainty
        errors = (_squared_errors(odds[::step] * by, truth[::step], doubt) for by in _SHARPNESSES)
        factor = float(_SHARPNESSES[np.argmin([each.sum() for each in errors])])
        return cls(fits, odds * factor, factor, [len(fit.model.to_bytes()) for fit in fits])


def sample_of(rows: Array) -> Array:
    return rows[:: 1 + len(rows) // 1000]


def choose(trials: list[Trial], labels: Array, units: Array) -> tuple[int, Array]:
    """The best trial, and for each window the best when its own unit has no say.

    The last is the favourite. Another must beat it by more than the units' noise. Where the
    units are many, there is no favourite, and each trial is charged for its bytes.
    """
    unit = np.unique(units, return_inverse=True)[1]
    losses = np.array([np.bincount(unit, _squared_errors(t.log_odds, labels)) for t in trials])
    sizes = np.array([np.mean(trial.sizes) for trial in trials])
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


def sizes(
    final: Candidate, chosen: Trial, trials: list[Trial], folds: Folds
) -> list[tuple[int, float]]:
    """Bytes and accuracy of parts of the model or, if it cannot be cut, of smaller variants."""
    model, found = final.model, {}
    # Ladders are fitted together, and a part of them says little of a model of that size.
    if model.ladders or 0 < model.encoder.groups < max(_PARTS):
        smaller = [trial for trial in trials if max(trial.sizes) < min(chosen.sizes)]
        found = {max(trial.sizes): trial.log_odds.argmax(axis=1) for trial in smaller}
    elif isinstance(model.tables, NibbleTables):
        for part in _PARTS:
            size = len(_cut(final, part, folds.held).to_bytes())
            found[size] = end_to_end(
                fit._replace(model=_cut(fit, part, training)).judge(held).labels
                for fit, (training, held) in zip(chosen.fits, folds.splits, strict=True)
            )
    return sorted((size, float(np.mean(called == folds.truth))) for size, called in found.items())


def _cut(fit: Candidate, part: int, rows: Array) -> Model:
    """With 1 / `part` of its tuples or motifs. The other motifs count as is usual in these rows."""
    model = fit.model
    if motifs := model.motifs:
        usual = motifs.values(fit.observed[sample_of(rows)]).mean(axis=0)
        literals, weights = motifs.literals[::part], motifs.weights[::part]
        biases = (motifs.biases + usual @ motifs.weights) / part - usual[::part] @ weights
        kept = replace(motifs, literals=literals, weights=weights, biases=np.rint(biases))
        return replace(model, motifs=kept)
    assert isinstance(model.tables, NibbleTables)
    tuples, width = model.encoder.groups // part, model.encoder.width
    encoder = model.encoder.select(np.arange(tuples * width), width)
    return replace(model, encoder=encoder, tables=NibbleTables(model.tables.entries[:tuples]))
