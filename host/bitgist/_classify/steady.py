"""Training steady labels: which learner the examples get, and its rules for unknown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bitgist._classify import unknown, validation
from bitgist._classify.codes import PAPER_BITS, design_encoder, hyperplanes, tally_bits
from bitgist._classify.examples import Candidate, Examples, Learner, Progress
from bitgist._classify.ladders import JoinedLearner, LadderLearner, suit_ladders
from bitgist._classify.motion import motion_input
from bitgist._classify.paper import PaperLearner, PaperOptions
from bitgist._classify.procedure import Training, held_rows, validate_and_fit
from bitgist._classify.sound import SoundLearner
from bitgist._classify.tables import CountsLearner, SoftmaxLearner
from bitgist._classify.validation import Folds, Trial, make_folds, units
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, Rule, check_names
from bitgist._errors import BitgistError
from bitgist_shared import container, limits
from bitgist_shared.models import MOST_FLOOR

_GUARD_SHARE = 4  # a guard that would take over a quarter of the budget is left out
_SHARED_RULES = ("rule", "novelty_limit", "guard", "outside_limit")  # by the models of the folds

METHODS = ("softmax", "counts", "paper")
_LEARNERS: dict[str, Callable[..., Learner]] = {
    "softmax": SoftmaxLearner,
    "motion": LadderLearner,
    "sound": SoundLearner,
}
# What can be learned for a front end, beside tables, where every take has its samples.
_OF_SAMPLES = {"summary": "motion", "motion": "motion", "sound": "sound"}
_ASKED: dict[str | None, str] = {"motion": "motion"}  # the learner that `features` insists on


def reserved_bytes(examples: Examples, method: str, budget: int | None, tables: bool = True) -> int:
    """The bytes that the rules for deciding and for unknown add to a learner's model."""
    sizes = [len(section) for section in _rule(examples.input).sections().values()]
    sizes += [4 * len(examples.classes)] * _has_floors(examples, method, tables)
    rule_bytes = sum(container.SECTION_BYTES + container.padded(size) for size in sizes)
    return rule_bytes + _guard_bytes(examples, budget)


class _Measured(NamedTuple):
    model: Model
    trial: Trial
    unknown: Array  # by the learner's own floors


class SteadyTask:
    """Steady labels, for `validate_and_fit`."""

    def __init__(
        self,
        examples: Examples,
        learner: Learner,
        method: str,
        budget: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._examples, self._learner = examples, learner
        self._method, self._budget = method, budget
        self._folds = make_folds(examples, rng)
        self.rows = len(examples.labels)
        self.variants: Mapping[str, float] = learner.variants
        self.splits: Sequence[tuple[Array, Array]] = self._folds.splits
        self._held = held_rows(self.splits)
        self._truth, self._units = examples.labels[self._held], units(examples)[self._held]

    def fit(self, variant: str, rows: Array, progress: Progress) -> Candidate:
        return self._learner.fit(variant, rows, progress)

    def measure(self, fitted: Candidate, training: Array, held: Array) -> _Measured:
        return _Measured(fitted.model, Trial.of(fitted, training, held), fitted.judge(held).unknown)

    def choose(self, measured: dict[str, list[_Measured]]) -> str:
        if not self.splits:
            return list(measured)[-1]
        trials = [self._pooled(parts)[0] for parts in measured.values()]
        return list(measured)[validation.choose(trials, self._truth, self._units)[0]]

    def finish(
        self, variant: str, final: Candidate, measured: dict[str, list[_Measured]]
    ) -> Training:
        examples, held, truth = self._examples, self._held, self._truth
        model, folds, refused = self._with_rules(final, measured[variant])
        # Each window is judged by the variant that is best when its own unit has no say.
        trials = [self._pooled(parts)[0] for parts in measured.values()]
        impartial = validation.choose(trials, truth, self._units)[1] if len(held) else held
        picked = impartial, np.arange(len(held))
        called = np.array([trial.log_odds.argmax(axis=1) for trial in trials])[picked]
        sizes = validation.sizes(model, trials[list(measured).index(variant)], trials, truth)
        sizes += [(len(model.to_bytes()), float(np.mean(called == truth)))] if sizes else []
        confusion = validation.confusion(truth, called, len(examples.classes))
        return Training(
            model,
            variant,
            held,
            truth,
            called,
            self._units,
            refused=float(refused.mean()) if len(held) else None,
            optimistic=bool(self._folds.cut),
            sizes=sizes,
            folds=[(each, rows) for each, (_, rows) in zip(folds, self.splits, strict=True)],
            warnings=validation.warnings(examples, self._folds),
            advice=validation.what_to_record(examples, confusion),
        )

    def _pooled(self, parts: list[_Measured]) -> tuple[Trial, float]:
        """The splits as one trial with calibrated log-odds, and the factor that calibrates them."""
        if not parts:
            return Trial.empty(len(self._examples.classes)), 1.0
        trial = Trial.joined([part.trial for part in parts])
        factor = validation.sharpness(trial.log_odds, self._truth)
        return trial.sharpened(factor), factor

    def _with_rules(
        self, final: Candidate, parts: list[_Measured]
    ) -> tuple[Model, list[Model], Array]:
        """The final and the folds' models with rules for unknown, and the held-out rows refused."""
        trial, factor = self._pooled(parts)
        folds = [part.model for part in parts]
        examples, cut = self._examples, bool(self._folds.cut)
        usual = validation.TrainingScores.of(final, np.arange(self.rows))
        scale = factor * validation.rescaling(trial, usual.leads)
        model = unknown.with_confidence(final.model, scale, trial.log_odds)
        limit = unknown.novelty_limit(model, trial.novelty, cut)
        model = replace(model, novelty_limit=limit, rule=_rule(examples.input))
        refused = trial.novelty > limit
        if _has_floors(examples, self._method, bool(model.encoder.groups)):
            alone = bool(model.ladders) and not model.input.n_features
            share = unknown.prominence_share(trial.prominence, cut, alone)
            model = _with_floors(model, share * usual.prominence)
            folds = list(map(_with_floors, folds, share * trial.own_prominence))
            refused |= trial.prominence < share
            refused |= np.concatenate([refused[:0], *(part.unknown for part in parts)])
        if model.input.n_features and _guard_bytes(examples, self._budget):
            model, outside = _with_guard(model, examples, self._folds)
            refused |= outside
        shared = {name: getattr(model, name) for name in _SHARED_RULES}
        return model, [replace(each, **shared) for each in folds], refused


def _with_floors(model: Model, floors: Array) -> Model:
    least = 0 if model.floors is None else model.floors
    return replace(model, floors=np.clip(floors, least, MOST_FLOOR).astype(int))


def _guard_bytes(examples: Examples, budget: int | None) -> int:
    """What a range guard adds to the model, or 0 if there is to be none."""
    count = examples.input.guarded
    if examples.features is None:
        count = len(unknown.fenced_features(examples.encoder)) if examples.encoder else 0
    size = container.SECTION_BYTES + 4 * examples.input.n_features
    return size if count and (budget is None or size * _GUARD_SHARE <= budget) else 0


def _has_floors(examples: Examples, method: str, tables: bool) -> bool:
    return method == "softmax" and not (examples.input.vectors and tables)


def _rule(input: Input) -> Rule:
    return Rule.steady(input.window, input.hop)


def _with_guard(model: Model, examples: Examples, folds: Folds) -> tuple[Model, Array]:
    """The model with a range guard, and which held-out windows such a guard refuses."""

    def fit(rows: Array) -> unknown.Guard:
        if examples.features is not None:
            return unknown.from_features(examples, rows)
        assert examples.encoder is not None
        return unknown.from_fences(examples, rows, tally_bits(examples.encoder))

    counts = [fit(training).outside(held) for training, held in folds.splits]
    outside = np.concatenate([np.zeros(0, int), *counts])
    final = fit(np.arange(len(examples.labels)))
    limit = unknown.outside_limit(final.tolerated, outside)
    return replace(model, guard=final.ranges, outside_limit=limit), outside > limit


def train(
    examples: Examples,
    *,
    method: str = "softmax",
    features: str | None = None,
    budget: int | None = 32768,
    seed: int = 0,
    progress: Progress | None = None,
    n_bits: int | None = None,
    n_layers: int | None = None,
    dither: bool = False,
) -> Training:
    """Train a model of at most `budget` bytes. The last three options are the method `paper`'s.

    `features` names a front end. With None, validation chooses tables, ladders or both.
    """
    _check(examples, method)
    progress = progress or (lambda fraction: None)
    options = PaperOptions(n_bits, n_layers, dither)
    examples, notes = _prepared(examples, method, options, seed)

    kind, rng = _kind(examples, method, features, budget), np.random.default_rng(seed)
    suited = _suited(examples, kind)
    reserved = reserved_bytes(suited, method, budget)
    learner: Learner
    if kind == "counts":
        learner = CountsLearner(suited, budget, reserved)
    elif kind == "paper":
        learner = PaperLearner(suited, budget, reserved, rng, options)
    elif kind == "joined":
        alone = suited if suited.input.vectors else _suited(examples, "motion")
        both = reserved, reserved_bytes(alone, method, budget, tables=False)
        learner = JoinedLearner(suited, alone, budget, both, rng)
    else:
        learner = _LEARNERS[kind](suited, budget, reserved, rng)
    training = validate_and_fit(SteadyTask(suited, learner, method, budget, rng), progress)
    progress(1.0)
    return replace(training, warnings=notes + training.warnings)


def _kind(examples: Examples, method: str, features: str | None, budget: int | None) -> str:
    """Which learner these examples get."""
    asked = _ASKED.get(features)
    if asked and (method != "softmax" or not examples.samples):
        raise BitgistError(
            "the motion features need the method softmax and the samples of every take; "
            "use `record --raw` or `import`, or choose the summary features"
        )
    if method != "softmax":
        return method
    own = _OF_SAMPLES.get(examples.input.front_end.name) if examples.samples else None
    if own == "sound" or (own and own == asked):
        return own
    readable = own or (examples.input.vectors and examples.features is not None)
    return "joined" if readable and not features and suit_ladders(examples, budget) else method


def _suited(examples: Examples, kind: str) -> Examples:
    """With the front end that makes what this learner reads, and no more."""
    input = examples.input
    if kind in ("motion", "sound"):
        input = motion_input(input, summary=False) if kind == "motion" else input
        return replace(examples, input=input, features=None, encoder=None, codes=None)
    if kind == "joined" and not input.vectors:
        return replace(examples, input=motion_input(input, summary=True))
    if kind == "softmax" and examples.features is not None and input.front_end.sketched_as:
        return replace(examples, input=input.suited("summary", input.window, input.hop))
    return examples


def _check(examples: Examples, method: str) -> None:
    if method not in METHODS:
        raise BitgistError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    classes = examples.classes
    check_names(classes, limits.CLASSES, "classes")
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no class"
        raise BitgistError(f"there is {found}; training needs at least two, so add another")
    for name, windows, tallied in zip(classes, examples.windows, examples.tallied, strict=True):
        if not windows and not tallied:
            raise BitgistError(f"there is not one whole window of {name!r}; record a longer take")
        if not windows and method == "softmax":
            raise BitgistError(
                f"{name!r} has only a tally, which the method softmax cannot learn from; "
                "use the method counts, or record takes of it"
            )


def _prepared(
    examples: Examples, method: str, options: PaperOptions, seed: int
) -> tuple[Examples, list[str]]:
    """The examples in the form that the method reads, and a note of anything it leaves unused."""
    encoder, features, codes = examples.encoder, examples.features, examples.codes
    if method == "softmax":
        unused = ["the method softmax does not use the tallies"] * (examples.tallies is not None)
        return replace(examples, tallies=None), unused
    if features is not None and examples.tallies is None:  # nothing ties us to the recorded bits
        if method == "paper":
            count, rng = options.n_bits or PAPER_BITS, np.random.default_rng([seed, 1])
            encoder = hyperplanes(examples.input, features, count, rng, dither=options.dither)
        else:
            encoder = design_encoder(examples.input, features, seed=seed)
    assert encoder is not None
    if features is not None:
        codes = encoder.encode(features)
    elif codes is None:
        codes = np.zeros((0, encoder.groups), np.uint8)
    if examples.tallies is not None:
        features = None  # their range says nothing of the tallied windows
    return replace(examples, encoder=encoder, features=features, codes=codes), []
