"""Playing takes to a model as unbroken recordings, and scoring the label that it shows."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._classify.events import as_recorded, with_rests
from bitgist._classify.examples import Clip, event_learner, rate_of
from bitgist._classify.scoring import NOTHING, LabelledSignal
from bitgist._commands.clips import cut_clips
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, background_of
from bitgist._folder.inputs import timed
from bitgist._folder.takes import Take
from bitgist._folder.windows import unbroken
from bitgist_shared.verdicts import NONE


class Shown(NamedTuple):
    """What a board shows during one take."""

    truth: str
    labels: Array  # after each window that ends in the take
    samples: Array  # where in the take those windows end
    before: Array  # the label that it showed as the take began, if any
    changed: bool  # the take follows another label


def play(model: Model, input: Input, takes: Sequence[Take]) -> list[Shown]:
    """Each take through the board's vote. `input` is the model's, from `timed`."""
    shown = []
    for run, samples, borders in unbroken(takes, input):
        pairs = [(verdict.label, verdict.clock) for verdict in model.follow(samples)]
        labels, clocks = np.array(pairs, int).reshape(-1, 2).T
        spans = pairwise(np.searchsorted(clocks, borders, "right"))
        for at, start, (a, b) in zip(run, borders, spans, strict=False):
            before = labels[:a][-1:]
            shown.append(
                Shown(takes[at].label, labels[a:b], clocks[a:b] - start, before, start > 0)
            )
    return shown


def steady(classes: Sequence[str], input: Input, shown: Sequence[Shown]) -> dict[str, Any] | None:
    """How often the label is right, and how late it follows a change. Every label is taught."""
    if not (windows := sum(len(take.labels) for take in shown)):
        return None
    right = [take.labels == classes.index(take.truth) for take in shown]
    changes = [take.samples[hits] for take, hits in zip(shown, right, strict=True) if take.changed]
    delays, rate = [times[0] for times in changes if len(times)], input.rate_hz
    flips = sum(np.count_nonzero(np.diff([*take.before, *take.labels])) for take in shown)
    return {
        "accuracy": float(np.concatenate(right).mean()),
        "unknown": sum(int(np.sum(take.labels == NONE)) for take in shown) / windows,
        "changes_per_minute": rate and float(60 * flips * rate / input.hop / windows),
        "true_changes": len(changes),
        "missed": len(changes) - len(delays),
        "delay_s": float(np.median(delays)) / rate if delays and rate else None,
    }


def _silent(model: Model, takes: Sequence[Take]) -> set[str]:
    """The labels for which an events model should fire nothing: backgrounds, and untaught ones."""
    untaught = {take.label for take in takes} - set(model.classes)
    return untaught | set(compress(model.classes, background_of(model)))


def event_streams(model: Model, takes: Sequence[Take]) -> tuple[list[Clip], list[LabelledSignal]]:
    """The takes' clips of taught classes, and streams that hold all of the takes."""
    input, rng = timed(model.input, takes), np.random.default_rng(0)
    learner = event_learner(input.front_end.name)
    # Where the cutter sees no repeat, the label still says that there is one.
    cut = cut_clips(learner, input, takes, model.classes, _silent(model, takes), at_least_one=True)
    every = [clip for own in cut for clip in own]
    parts = as_recorded(every, range(len(every)), background_of(model))
    shuffled = (parts[index] for index in rng.permutation(len(parts)))
    taught = [clip for clip in every if clip.label != NOTHING]
    return taught, list(with_rests(learner, input, shuffled, rng))


def as_played(model: Model, takes: Sequence[Take]) -> list[Array]:
    """Unbroken recordings for a replay. An event fires only if rest follows, so files end in some.

    Clips that are too short to fire alone get rest before them too. Longer ones keep their times.
    """
    input, rng = timed(model.input, takes), np.random.default_rng(0)
    found = list(unbroken(takes, input, _silent(model, takes) if model.fires else None))
    recordings = [recording.samples for recording in found]
    if not model.fires:
        return recordings
    learner = event_learner(input.front_end.name)
    if min(map(len, recordings)) <= 2 * input.window:
        parts = (LabelledSignal(recording, []) for recording in recordings)
        return [stream.samples for stream in with_rests(learner, input, parts, rng)]
    rows = round(learner.rest_s[0] * rate_of(input))
    sources = [takes[recording.run[0]].source for recording in found]
    return [
        np.concatenate([each, learner.pause(input, each, each[::-1], rows, rng)])
        if source != following
        else each
        for each, (source, following) in zip(recordings, pairwise([*sources, None]), strict=True)
    ]
