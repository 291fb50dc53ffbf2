"""Scoring an events model: takes are played as streams, and every fire is accounted for."""

from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._files.takes import Take
from bitgist._learn.arrays import Array
from bitgist._learn.decisions import Verdict
from bitgist._learn.events.recipe import Clip, Recipe, rate_of, recipe_for
from bitgist._learn.events.rule import background_of
from bitgist._learn.events.scoring import NOTHING, Expected, Score, fires_of, score
from bitgist._learn.events.streams import Stream, clips_of, unbroken, with_rests
from bitgist._learn.input import Input
from bitgist._learn.model import Model
from bitgist._learn.training.learner import part_of
from bitgist._workflow.playing import timed, unbroken_runs
from bitgist._workflow.windowing import Notify, integers
from bitgist_shared.verdicts import NONE


def evaluate_events(
    model: Model,
    input: Input,
    takes: Sequence[Take],
    board: Client | None,
    limit: int | None,
    notify: Notify,
    progress: Callable[[float], None],
) -> dict[str, Any]:
    recipe, rng = recipe_for(model.input.front_end.name), np.random.default_rng(0)
    if limit and limit < len(takes):
        takes = [takes[int((place + 0.5) * len(takes) / limit)] for place in range(limit)]
    parts, clips = _parts(model, input, recipe, takes, notify)
    total, mismatches, times = Score(), 0, []
    has_states = bool(board and "centroids" in board.status()["slots"])
    shuffled = (parts[index] for index in rng.permutation(len(parts)))
    streams = list(with_rests(recipe, input, shuffled, rng))
    for index, stream in enumerate(streams):
        verdicts = host = model.follow(stream.samples)
        if board:
            share = part_of(progress, index / len(streams), (index + 1) / len(streams))
            verdicts, spent = board.follow(stream.samples, share)
            if has_states:
                verdicts = _without_states(verdicts, host)
            mismatches += sum(ours != theirs for ours, theirs in zip_longest(host, verdicts))
            times += spent
        fires = fires_of(verdicts)
        total += score(stream.expected, fires, len(stream.samples), rate_of(input))

    confusion = np.zeros((len(model.classes),) * 2, int)
    if clips:
        called = recipe.best_classes(model, [clip.samples for clip in clips])
        np.add.at(confusion, (np.array([clip.label for clip in clips]), called), 1)
    untaught = sorted({take.label for take in takes} - set(model.classes))
    return {
        "accuracy": float(confusion.trace() / len(clips)) if clips else None,
        "windows": len(clips),
        "mismatches": mismatches if board else None,
        "board_us": float(np.median(times)) if times else None,
        "unknown": 0.0,
        "classes": model.classes,
        "confusion": confusion.tolist(),
        "events": total.to_json(),
        "untaught": {"labels": untaught} if untaught else None,
    }


def _without_states(verdicts: list[Verdict], host: list[Verdict]) -> list[Verdict]:
    """Centroids fill fields of their own, and add verdicts where their own windows end."""
    clocks = {verdict.clock for verdict in host}
    return [
        verdict._replace(state=NONE, anomaly=0, alarm=0)
        for verdict in verdicts
        if verdict.clock in clocks or verdict.event != NONE
    ]


def as_played(model: Model, takes: Sequence[Take], samples: Sequence[Array]) -> list[Array]:
    """Unbroken recordings for a replay. An event fires only once rest has followed it, so each
    file ends in some.

    Clips that are too short to fire alone get rest before them too. Longer ones keep their times.
    """
    runs = _unbroken_runs(model, takes) if model.fires else unbroken_runs(takes)
    recordings = [np.concatenate([samples[index] for index in run]) for run in runs]
    if not model.fires:
        return recordings
    input, rng = timed(model.input, takes), np.random.default_rng(0)
    recipe = recipe_for(input.front_end.name)
    if min(map(len, recordings)) <= 2 * input.window:
        parts = (Stream(recording, []) for recording in recordings)
        return [stream.samples for stream in with_rests(recipe, input, parts, rng)]
    rows, sources = round(recipe.rest_s[0] * rate_of(input)), [takes[run[0]].source for run in runs]
    return [
        np.concatenate([each, recipe.pause(input, each, each[::-1], rows, rng)])
        if source != following
        else each
        for each, source, following in zip(recordings, sources, [*sources[1:], None], strict=True)
    ]


def _parts(
    model: Model, input: Input, recipe: Recipe, takes: Sequence[Take], notify: Notify
) -> tuple[list[Stream], list[Clip]]:
    """The unbroken recordings, and the clips of the classes that were taught."""
    recordings: list[Stream] = []
    taught: list[Clip] = []
    for run in _unbroken_runs(model, takes):
        pieces = []
        for take in (takes[index] for index in run):
            samples = integers(take, input, notify)
            known, silent = take.label in model.classes, _is_silent(model, take)
            label = model.classes.index(take.label) if known else NOTHING
            clips = clips_of(recipe, input, samples, label, silent)
            # Where the cutter sees no repeat, the label still says that there is one.
            clips = clips or [Clip(samples, label, 0, len(samples))]
            taught += clips * known
            pieces += [
                Stream(clip.samples, [Expected(NOTHING if silent else label, clip.start, clip.end)])
                for clip in clips
            ]
        recordings.append(unbroken(pieces))
    return recordings, taught


def _unbroken_runs(model: Model, takes: Sequence[Take]) -> list[list[int]]:
    """A label column cuts one recording into takes. They are joined again where an event meets
    something that should not fire; events that follow each other directly are separate clips.
    """
    runs = [[0]]
    for index, (before, take) in enumerate(pairwise(takes), 1):
        quiet = _is_silent(model, before) or _is_silent(model, take)
        if not (take.follows(before) and quiet):
            runs.append([])
        runs[-1].append(index)
    return runs


def _is_silent(model: Model, take: Take) -> bool:
    return take.label not in model.classes or background_of(model)[model.classes.index(take.label)]
