"""Training steady labels: which learner the examples get, and what its validation shows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from bitgist._classify import validation
from bitgist._classify.codes import PAPER_BITS, design_encoder, hyperplanes
from bitgist._classify.examples import Examples, Progress
from bitgist._classify.ladders import joined_learner, ladder_learner, suit_ladders
from bitgist._classify.motion import motion_input
from bitgist._classify.paper import PaperOptions, paper_learner
from bitgist._classify.procedure import Folds, Learner, validate_and_fit
from bitgist._classify.sound import sound_learner
from bitgist._classify.tables import counts_learner, softmax_learner
from bitgist._classify.unknown import beside_rules, with_rules
from bitgist._classify.validation import FEW_WINDOWS, Training, Trial
from bitgist._core.arrays import Array
from bitgist._core.model import check_names
from bitgist._errors import BitgistError
from bitgist._words import quoted
from bitgist_shared import limits

METHODS = ("softmax", "counts", "paper")
_MOVING = ("summary", "motion")  # front ends whose samples can give frames of motion
_LADDERS_ALONE = ("motion",)  # values of `features`

_ENOUGH_TAKES = 3
_UNEQUAL = 5  # times fewer windows than the largest class
_CONFUSED = 0.05  # of two classes' windows


def train(
    examples: Examples,
    *,
    method: str = "softmax",
    features: str | None = None,
    budget: int | None = 32768,
    seed: int = 0,
    progress: Progress = lambda fraction: None,
    paper: PaperOptions | None = None,
) -> Training:
    """Train a model of at most `budget` bytes.

    `features` names a front end. With None, validation chooses tables, ladders or both.
    """
    _check(examples, method, features)
    paper, rng = paper or PaperOptions(), np.random.default_rng(seed)
    softmax, tallied = method == "softmax", examples.tallies is not None
    notes = ["the method softmax does not use the tallies"] * (softmax and tallied)
    if softmax:
        examples, learner = _suited(replace(examples, tallies=None), features, budget, rng)
    else:
        examples = _coded(examples, method, paper, seed)
        room = beside_rules(examples, budget, floors=False)
        learn = partial(paper_learner, rng=rng, options=paper)
        learner = (learn if method == "paper" else counts_learner)(examples, room)

    folds = validation.make_folds(examples, rng)
    held, truth, units = folds.held, folds.truth, folds.units[folds.held]
    choose = partial(validation.choose, labels=truth, units=units)
    best, final, trials = validate_and_fit(
        learner, folds, partial(Trial.of, folds), progress, lambda trials: choose(trials)[0]
    )
    floors = softmax and not (examples.input.vectors and final.model.encoder.groups)
    (*measured, model), refused = with_rules(examples, folds, trials[best], final, budget, floors)
    called, sizes = held[:0], []
    if len(held):
        # Each window is judged by the variant that is best when its own unit has no say.
        calls = np.array([trial.log_odds.argmax(axis=1) for trial in trials])
        called = calls[choose(trials)[1], np.arange(len(held))]
        sizes = validation.sizes(final._replace(model=model), trials[best], trials, folds)
        sizes += [(len(model.to_bytes()), float(np.mean(called == truth)))] if sizes else []
    advice = _what_to_record(examples, validation.confusion(truth, called, len(examples.classes)))
    share = float(refused.mean()) if len(held) else None
    variant, warnings = list(learner.variants)[best], notes + _warnings(examples, folds)
    return Training(model, variant, folds, called, share, measured, sizes, warnings, advice)


def _suited(
    examples: Examples, features: str | None, budget: int | None, rng: np.random.Generator
) -> tuple[Examples, Learner]:
    """A learner, and the examples with a front end that makes no more than it reads."""
    input, alone = examples.input, examples  # as a model without tables reads them
    if examples.samples and not input.vectors:
        alone = replace(examples, features=None, encoder=None, codes=None)
    if examples.samples and input.front_end.hears:
        return alone, sound_learner(alone, beside_rules(alone, budget, floors=True), rng)
    if moving := examples.samples and input.front_end.name in _MOVING:
        alone = replace(alone, input=motion_input(input, summary=False))
    head_room = beside_rules(alone, budget, floors=True)
    if moving and features in _LADDERS_ALONE:
        return alone, ladder_learner(alone, head_room, rng)

    readable = moving or (input.vectors and examples.features is not None)
    joined = readable and not features and suit_ladders(examples, budget)
    if joined and moving:
        examples = replace(examples, input=motion_input(input, summary=True))
    elif examples.features is not None and input.front_end.sketched_as:
        examples = replace(examples, input=input.suited("summary", input.window, input.hop))
    room = beside_rules(examples, budget, floors=not input.vectors)
    if joined:
        return examples, joined_learner(examples, room, alone, head_room, rng)
    return examples, softmax_learner(examples, room, rng)


def _check(examples: Examples, method: str, features: str | None) -> None:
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
    if features in _LADDERS_ALONE and (method != "softmax" or not examples.samples):
        raise BitgistError(
            "the motion features need the method softmax and the samples of every take; "
            "use `record --raw` or `import`, or choose the summary features"
        )


def _coded(examples: Examples, method: str, options: PaperOptions, seed: int) -> Examples:
    """The examples with the codes that the methods `counts` and `paper` read."""
    encoder, features = examples.encoder, examples.features
    if examples.tallies is not None or features is None:  # so the recorded bits must serve
        assert encoder
        codes = examples.codes if features is None else encoder.encode(features)
        codes = np.zeros((0, encoder.groups), np.uint8) if codes is None else codes
        # The features' range says nothing of the tallied windows.
        return replace(examples, features=None, codes=codes)
    if method == "paper":
        count, rng = options.n_bits or PAPER_BITS, np.random.default_rng([seed, 1])
        encoder = hyperplanes(examples.input, features, count, rng, dither=options.dither)
    else:
        encoder = design_encoder(examples.input, features, seed=seed)
    return replace(examples, encoder=encoder, codes=encoder.encode(features))


def _warnings(examples: Examples, folds: Folds) -> list[str]:
    found = []
    if folds.cut:
        found.append(
            f"the accuracy is optimistic: with only one take of {_named(examples, folds.cut)}, "
            "the end of that same take was held out"
        )
    if not folds.splits:
        found.append("nothing could be held out, so there is no accuracy and confidence is a guess")
    elif names := _named(examples, np.setdiff1d(range(len(examples.classes)), folds.truth)):
        found.append(f"the accuracy leaves out {names}")
    if few := _named(examples, np.flatnonzero(examples.windows + examples.tallied < FEW_WINDOWS)):
        found.append(f"there are under {FEW_WINDOWS} windows of {few}")
    return found


def _what_to_record(examples: Examples, confusion: Array) -> list[str]:
    """The most useful first."""
    advice = []
    first_windows = np.unique(examples.takes, return_index=True)[1]
    takes = np.bincount(examples.labels[first_windows], minlength=len(examples.classes))
    if names := _named(examples, np.flatnonzero(takes == 0)):
        advice.append(f"record a short take of {names} without a tally, to measure the model")
    if names := _named(examples, np.flatnonzero(takes == 1)):
        advice.append(f"record another take of {names}, to measure the model on a new one")

    mistakes = np.triu(confusion + confusion.T, 1)
    held_out = confusion.sum(axis=1)
    rates = mistakes / np.maximum(1, held_out + held_out[:, None])
    pair = divmod(int(rates.argmax()), len(rates))
    if rates.max() >= _CONFUSED:
        advice.append(
            f"{_named(examples, pair)} are taken for each other {rates.max():.0%} of the time: "
            "record more of both, or make them differ more"
        )
    windows = examples.windows + examples.tallied
    if names := _named(examples, np.flatnonzero(windows * _UNEQUAL < windows.max())):
        largest = examples.classes[windows.argmax()]
        advice.append(f"record more of {names}: {largest!r} has far more")
    if not advice and takes.min() < _ENOUGH_TAKES:
        advice.append("to make it hold up in use, record each class again: another day or person")
    return advice


def _named(examples: Examples, labels: Iterable[int]) -> str:
    return quoted([examples.classes[label] for label in labels])
