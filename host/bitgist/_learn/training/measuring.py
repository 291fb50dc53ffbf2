"""Try each recipe of a learner on held-out takes, fit the best on all, and set its rules."""

from dataclasses import dataclass, replace

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.decisions import Rule
from bitgist._learn.input import Input
from bitgist._learn.model import Model
from bitgist._learn.training import advice, guard, rules, shrinking, validation
from bitgist._learn.training.calibration import (
    tally_bits,
)
from bitgist._learn.training.examples import Examples
from bitgist._learn.training.folds import Folds, make_folds, units
from bitgist._learn.training.learner import Learner, Progress, part_of
from bitgist._learn.training.validation import Trial
from bitgist_shared import container
from bitgist_shared.models import MOST_FLOOR

_GUARD_SHARE = 4  # a guard that would take over a quarter of the budget is left out
_SHARED_RULES = ("rule", "novelty_limit", "guard", "outside_limit")  # by the models of the folds


@dataclass(frozen=True, eq=False)
class Training:
    """A model, and how models made the same way did on windows that they had not met."""

    model: Model
    recipe: str  # the way of fitting that validation chose
    accuracy: float | None  # None if nothing could be held out
    interval: tuple[float, float] | None  # 95%
    optimistic: bool  # a class had one take, so that take's end was held out
    refused: float | None  # the share of held-out windows called unknown
    confusion: Array  # windows (true class, predicted class)
    takes: dict[int, float]  # the accuracy on each take that was held out
    sizes: list[tuple[int, float]]  # bytes and accuracy, with parts of the model and with all
    warnings: list[str]
    advice: list[str]  # what to record next
    folds: list[tuple[Model, Array]]  # models made the same way, and the rows that each has not met


def reserved_bytes(examples: Examples, method: str, budget: int | None) -> int:
    """What `validate_and_fit` adds to a learner's model."""
    sizes = [len(section) for section in _rule(examples.input).sections().values()]
    sizes += [4 * len(examples.classes)] * _has_floors(examples, method)
    rule_bytes = sum(container.SECTION_BYTES + container.padded(size) for size in sizes)
    return rule_bytes + _guard_bytes(examples, budget)


def validate_and_fit(
    examples: Examples,
    learner: Learner,
    method: str,
    budget: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Training:
    folds = make_folds(examples, rng)
    validating = len(folds.splits) / (len(folds.splits) + 0.5)
    trials, models = _try_recipes(examples, learner, folds, part_of(progress, 0, validating))
    held = np.concatenate([np.zeros(0, int), *(rows for _, rows in folds.splits)])
    labels, held_units = examples.labels[held], units(examples)[held]
    factors = [validation.sharpness(t.log_odds, labels) if len(held) else 1.0 for t in trials]
    trials = [trial.sharpened(factor) for trial, factor in zip(trials, factors, strict=True)]
    best, impartial = len(trials) - 1, held
    if len(held):
        best, impartial = validation.choose(trials, labels, held_units)

    recipe, everything = list(learner.recipes)[best], np.arange(len(examples.labels))
    final = learner.fit(recipe, everything, part_of(progress, validating, 1))
    habits = validation.Habits.of(final, everything)
    scale = validation.rescaling(trials[best], habits.leads)
    model = rules.with_confidence(final.model, factors[best] * scale, trials[best].log_odds)
    limit = rules.novelty_limit(model, trials[best].novelty, bool(folds.cut))
    model, refused = (
        replace(model, novelty_limit=limit, rule=_rule(examples.input)),
        trials[best].novelty > limit,
    )
    own = models[recipe]
    if _has_floors(examples, method):
        share = rules.prominence_share(trials[best].prominence, bool(folds.cut))
        model = _with_floors(model, share * habits.prominence)
        own = list(map(_with_floors, own, share * trials[best].own_prominence))
        refused |= trials[best].prominence < share
    if _guard_bytes(examples, budget):
        model, outside = _with_guard(model, examples, folds)
        refused |= outside
    shared = {name: getattr(model, name) for name in _SHARED_RULES}

    predicted = np.array([t.log_odds.argmax(axis=1) for t in trials])[
        impartial, np.arange(len(held))
    ]
    right = predicted == labels
    confusion = np.zeros((len(examples.classes),) * 2, int)
    np.add.at(confusion, (labels, predicted), 1)
    partial = np.array([t.partial_labels for t in trials])[impartial, np.arange(len(held))]
    return Training(
        model=model,
        recipe=recipe,
        accuracy=float(right.mean()) if len(held) else None,
        interval=validation.interval(right, held_units) if len(held) else None,
        optimistic=bool(folds.cut),
        refused=float(refused.mean()) if len(held) else None,
        confusion=confusion,
        takes=_by_take(examples.takes[held], right),
        sizes=shrinking.sizes(model, partial == labels[:, None], right),
        warnings=advice.warnings(examples, folds),
        advice=advice.what_to_record(examples, confusion),
        folds=[
            (replace(m, **shared), rows) for m, (_, rows) in zip(own, folds.splits, strict=True)
        ],
    )


def _with_floors(model: Model, floors: Array) -> Model:
    return replace(model, floors=np.minimum(floors, MOST_FLOOR).astype(int))


def _guard_bytes(examples: Examples, budget: int | None) -> int:
    """What a range guard adds to the model, or 0 if there is to be none."""
    count = examples.input.guarded
    if examples.features is None:
        count = len(guard.fenced_features(examples.encoder)) if examples.encoder else 0
    size = container.SECTION_BYTES + 4 * examples.input.n_features
    return size if count and (budget is None or size * _GUARD_SHARE <= budget) else 0


def _has_floors(examples: Examples, method: str) -> bool:
    return method == "softmax" and not examples.input.vectors


def _rule(input: Input) -> Rule:
    return Rule.steady(input.window, input.hop)


def _try_recipes(
    examples: Examples, learner: Learner, folds: Folds, progress: Progress
) -> tuple[list[Trial], dict[str, list[Model]]]:
    """For each recipe, its verdicts on the held-out windows of each fold, and its models."""
    models: dict[str, list[Model]] = {recipe: [] for recipe in learner.recipes}
    if not folds.splits:
        return [Trial.empty(len(examples.classes))] * len(learner.recipes), models
    trials: dict[str, list[Trial]] = {recipe: [] for recipe in learner.recipes}
    done, total = 0.0, sum(learner.recipes.values()) * len(folds.splits)
    for training, held in folds.splits:
        for recipe, work in learner.recipes.items():
            share = part_of(progress, done / total, (done + work) / total)
            candidate = learner.fit(recipe, training, share)
            trials[recipe].append(Trial.of(candidate, training, held))
            models[recipe].append(candidate.model)
            done += work
    return [Trial.joined(parts) for parts in trials.values()], models


def _with_guard(model: Model, examples: Examples, folds: Folds) -> tuple[Model, Array]:
    """The model with a range guard, and which held-out windows such a guard refuses."""

    def fit(rows: Array) -> guard.Guard:
        if examples.features is not None:
            return guard.from_features(examples, rows)
        assert examples.encoder is not None
        return guard.from_fences(examples, rows, tally_bits(examples.encoder))

    counts = [fit(training).outside(held) for training, held in folds.splits]
    outside = np.concatenate([np.zeros(0, int), *counts])
    final = fit(np.arange(len(examples.labels)))
    limit = rules.outside_limit(final.tolerated, outside)
    return replace(model, guard=final.ranges, outside_limit=limit), outside > limit


def _by_take(takes: Array, right: Array) -> dict[int, float]:
    numbers, take = np.unique(takes, return_inverse=True)
    accuracies = np.bincount(take, right) / np.bincount(take)
    return dict(zip(numbers.tolist(), accuracies.tolist(), strict=True))
