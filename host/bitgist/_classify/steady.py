"""Training steady labels: which learner the examples get, and what its validation shows."""

from dataclasses import replace
from functools import partial

import numpy as np

from bitgist._classify import validation
from bitgist._classify.codes import PAPER_BITS, design_encoder, hyperplanes
from bitgist._classify.examples import Examples, Learner, Progress
from bitgist._classify.ladders import joined_learner, ladder_learner, suit_ladders
from bitgist._classify.motion import motion_input
from bitgist._classify.paper import PaperOptions, paper_learner
from bitgist._classify.procedure import Training, validate_and_fit
from bitgist._classify.sound import sound_learner
from bitgist._classify.tables import counts_learner, softmax_learner
from bitgist._classify.unknown import beside_rules, with_rules
from bitgist._classify.validation import Trial
from bitgist._core.model import check_names
from bitgist._errors import BitgistError
from bitgist_shared import limits

METHODS = ("softmax", "counts", "paper")
_MOVING = ("summary", "motion")  # front ends whose samples can give frames of motion
_LADDERS_ALONE = ("motion",)  # values of `features`


def train(
    examples: Examples,
    *,
    method: str = "softmax",
    features: str | None = None,
    budget: int | None = 32768,
    seed: int = 0,
    progress: Progress = lambda fraction: None,
    n_bits: int | None = None,
    n_layers: int | None = None,
    dither: bool = False,
) -> Training:
    """Train a model of at most `budget` bytes. The last three options are the method `paper`'s.

    `features` names a front end. With None, validation chooses tables, ladders or both.
    """
    _check(examples, method, features)
    options, rng = PaperOptions(n_bits, n_layers, dither), np.random.default_rng(seed)
    softmax, tallied = method == "softmax", examples.tallies is not None
    notes = ["the method softmax does not use the tallies"] * (softmax and tallied)
    if softmax:
        examples, learner = _suited(replace(examples, tallies=None), features, budget, rng)
    else:
        examples = _coded(examples, method, options, seed)
        room = beside_rules(examples, budget, floors=False)
        learn = partial(paper_learner, rng=rng, options=options)
        learner = (learn if method == "paper" else counts_learner)(examples, room)

    folds = validation.make_folds(examples, rng)
    held, truth, units = folds.held, folds.truth, folds.units[folds.held]
    choose = partial(validation.choose, labels=truth, units=units)
    best, final, trials = validate_and_fit(
        learner, folds, partial(Trial.of, folds), lambda trials: choose(trials)[0], progress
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
    confusion = validation.confusion(truth, called, len(examples.classes))
    progress(1.0)
    return Training(
        model,
        list(learner.variants)[best],
        held,
        truth,
        called,
        units,
        refused=float(refused.mean()) if len(held) else None,
        optimistic=bool(folds.cut),
        sizes=sizes,
        folds=[(each, rows) for each, (_, rows) in zip(measured, folds.splits, strict=True)],
        warnings=notes + validation.warnings(examples, folds),
        advice=validation.what_to_record(examples, confusion),
    )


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
