"""Training events: takes are cut into clips, and held-out clips are played as streams."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from bitgist._classify import scoring
from bitgist._classify.examples import Budget, Clip, EventDataset, EventLearner, Progress, rate_of
from bitgist._classify.procedure import Candidate, Folds, Learner, end_to_end, validate_and_fit
from bitgist._classify.scoring import NOTHING, Expected, LabelledSignal, Played, unbroken
from bitgist._classify.unknown import with_confidence
from bitgist._classify.validation import Training, deal
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Observed, Scan, no_features
from bitgist._core.input import Input
from bitgist._core.model import event_rule
from bitgist._core.sensitivity import with_chosen_threshold

_PIECE_S = 10  # of a background take
_STREAM_S = 120  # a stream takes no further clip once it is this long

FOLDS = 3
_ENOUGH_HELD_OUT = 200  # clips
_RULE_BYTES = 44  # a DECI section, beside its threshold for each class
_THRESHOLD_STEP = 0.05  # log-odds


def clips_of(samples: Array, label: int, repeats: Sequence[tuple[int, int]]) -> list[Clip]:
    """A clip for each repeat. They share out the take's samples."""
    middles = [(end + start) // 2 for (_, end), (start, _) in pairwise(repeats)]
    borders = pairwise([0, *middles, len(samples)])
    return [
        Clip(samples[first:last], label, start - first, end - first)
        for (start, end), (first, last) in zip(repeats, borders, strict=False)
    ]


def pieces_of(samples: Array, label: int, rate_hz: float) -> list[Clip]:
    """A background take as clips of a few seconds."""
    pieces = np.array_split(samples, max(1, round(len(samples) / rate_hz / _PIECE_S)))
    return [Clip(piece, label, 0, len(piece)) for piece in pieces]


def as_recorded(
    clips: Sequence[Clip], rows: Iterable[int], background: Sequence[bool]
) -> list[LabelledSignal]:
    """These rows of the clips, joined wherever one followed the other."""
    runs: list[list[LabelledSignal]] = []
    for before, row in pairwise([-2, *rows]):
        samples, label, start, end, follows = clips[row]
        if not (follows and row == before + 1):
            runs.append([])
        expected = Expected(NOTHING if background[label] else label, start, end)
        runs[-1].append(LabelledSignal(samples, [expected]))
    return list(map(unbroken, runs))


def with_rests(
    learner: EventLearner, input: Input, parts: Iterable[LabelledSignal], rng: np.random.Generator
) -> Iterator[LabelledSignal]:
    """Streams of a few minutes, in which made-up rest comes before and after every part."""

    def rest(before: Array, after: Array) -> LabelledSignal:
        rows = round(rng.uniform(*learner.rest_s) * rate_of(input))
        return LabelledSignal(learner.pause(input, before, after, rows, rng), [])

    run: list[LabelledSignal] = []
    for part, following in pairwise(chain(parts, [None])):
        assert part
        run += rest(run[-1].samples if run else part.samples[::-1], part.samples), part
        if not following or sum(len(each.samples) for each in run) > _STREAM_S * rate_of(input):
            yield unbroken([*run, rest(part.samples, part.samples[::-1])])
            run = []


def train_events(
    learner: EventLearner,
    dataset: EventDataset,
    units: Array,
    takes: Array,
    budget: int,
    seed: int,
    progress: Progress,
) -> Training:
    """Clips of one number in `units` are held out together. `takes` gives each one's take."""
    input, clips, rng = dataset.input, dataset.clips, np.random.default_rng(seed)
    labels = np.array([clip.label for clip in clips])
    folds = Folds(labels, takes, _splits(labels, units, rng))
    room = Budget(budget, _RULE_BYTES + 4 * len(dataset.classes))

    def fit(variant: str, rows: Array, progress: Progress) -> Candidate:
        some = dataset._replace(clips=[clips[row] for row in rows])
        model = with_confidence(learner.fit(some, room, seed, progress), 1, np.empty((0, 1)))
        rule = event_rule(learner.timing, dataset.background, model.temperature, rate_of(input))
        return Candidate(replace(model, rule=rule))

    def measure(fits: list[Candidate]) -> tuple[Array, list[Played], LabelledSignal | None]:
        """Each held-out clip's best class, their streams as played, and the first of those."""
        called, played, first = [], [], None
        for fit, (_, held) in zip(fits, folds.splits, strict=True):
            called.append(learner.best_classes(fit.model, [clips[row].samples for row in held]))
            parts = as_recorded(clips, held, dataset.background)
            shuffled = (parts[index] for index in rng.permutation(len(parts)))
            for samples, expected in with_rests(learner, input, shuffled, rng):
                first = first or LabelledSignal(samples, expected)
                played.append(Played.of(fit.model, input.scan(samples), expected, len(samples)))
        return end_to_end(called), played, first

    motifs = Learner({"motifs": 1}, fit)
    _, final, [(called, played, first)] = validate_and_fit(motifs, folds, measure, progress)
    streams = learner.untaught(dataset, np.random.default_rng([seed, 1]))
    scans = (Scan.regular(input, Observed(no_features(each), each)) for each in streams)
    untaught = [Played.of(final.model, scan, [], int(scan.ends[-1])) for scan in scans]
    trial = scoring.Trial(played, untaught, learner.untaught_minutes)
    threshold = _threshold(learner, trial)
    model, refused = with_chosen_threshold(final.model, threshold), 0.0 if first else None
    trace = scoring.trace_of(model, first, played[0].fires(threshold)) if first else None
    return Training(model, "motifs", folds, called, refused, trial=trial, stream=trace)


def _splits(labels: Array, units: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """The clips that each fold learns and holds out. No fold holds out all of a class."""
    dealt = deal(units, labels, FOLDS, rng)
    for label in np.unique(labels):
        if np.ptp(dealt[labels == label]) == 0:
            dealt[labels == label] = -1
    splits: list[tuple[Array, Array]] = []
    for fold in np.unique(dealt[dealt >= 0]):
        if sum(len(held) for _, held in splits) < _ENOUGH_HELD_OUT:
            splits.append((np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)))
    return splits


def _threshold(learner: EventLearner, trial: scoring.Trial) -> float:
    """The lowest at which the untaught streams fire seldom enough."""
    lower = np.arange(learner.timing.threshold, learner.highest_threshold, _THRESHOLD_STEP)

    def quiet(threshold: float) -> bool:
        return trial.false(threshold).false_per_hour <= learner.false_per_hour

    return float([*lower, learner.highest_threshold][bisect_left(lower, True, key=quiet)])
