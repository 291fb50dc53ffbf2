"""`train`: a folder's takes to its model, as events or as steady labels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bitgist._board import catalog, sensors
from bitgist._classify.events import EventTask
from bitgist._classify.procedure import Training, validate_and_fit
from bitgist._classify.steady import train as train_steady
from bitgist._classify.validation import quick_accuracy
from bitgist._commands.datasets import (
    Gathered,
    all_sound,
    gather,
    gather_clips,
    why_events,
)
from bitgist._commands.deploy import gravity_doubt, unknown_label
from bitgist._commands.playing import play, steady, unbroken_runs
from bitgist._commands.session import Session
from bitgist._commands.tune import table_of, tuned_as_before
from bitgist._core.arrays import Array
from bitgist._core.cost import sample_cycles, window_cycles
from bitgist._core.front_ends import named
from bitgist._core.input import Input
from bitgist._core.model import Model, Rule, thresholds_of
from bitgist._core.sensitivity import sensitivities_of
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import one_sitting_warning, without_leaks
from bitgist._folder.takes import Take
from bitgist._folder.windows import Shape
from bitgist._folder.workspace import Workspace
from bitgist._words import Notify

Summary = dict[str, Any]

_BUSIEST = 0.7  # of the time between windows; the link and the sensor need the rest
_GAIN = 0.05  # in accuracy, for which another shape is worth a second training
_TRIED_WINDOWS, _FINALISTS = 2000, 2
_SPECTRUM = 1024  # samples, a usual length for a spectrum
_SHORT_VOTES = Rule.vote(3, 5), Rule.vote(2, 3), Rule.vote(1, 1)
_VOTE_COST = 0.01  # in accuracy, which a calmer label is worth


@dataclass(frozen=True)
class TrainFlags:
    """The flags of `train`. What is None is chosen from the takes and the board."""

    budget: int | None = None
    method: str | None = None
    features: str | None = None
    events: bool | None = None
    background: Sequence[str] = ()
    seed: int = 0
    board: str | None = None
    window: int | None = None
    hop: int | None = None
    rate: float | None = None
    bits: int | None = None
    layers: int | None = None
    dither: bool = False


class _Job(NamedTuple):
    """What one run of `train` works with."""

    workspace: Workspace
    takes: list[Take]
    flags: TrainFlags
    board: catalog.Installation
    budget: int
    notify: Notify
    progress: Callable[[float], None]


def train(session: Session, flags: TrainFlags) -> Summary:
    """Train a model on the folder's takes, measure it and save it."""
    workspace, budget = session.workspace, flags.budget
    board = catalog.target(workspace.folder, flags.board)
    with session.notes() as notify, session.reporter.progress("Training") as progress:
        takes = without_leaks(stored := workspace.takes.all(), notify)
        if budget is None:
            budget = board.budget(flags.features or _likely_front_end(takes))
        job = _Job(workspace, takes, flags, board, budget, notify, progress)
        why = _why_events(job)
        if why and flags.budget is None and not all_sound(takes):
            job = job._replace(budget=board.budget("gesture"))
        trained, summary, details = (_events if why else _steady_labels)(job)
        summary["why_events"] = why
    model = trained.model
    doubts = [gravity_doubt(takes, model.input), _name_doubt(model), _pace(model, workspace, board)]
    summary["warnings"] += board.misfits(summary["model_bytes"], model.input.front_end.name)
    summary["warnings"] += filter(None, doubts)
    seconds = window_cycles(model, None, board.kind.tier) / board.kind.clock_hz
    summary |= {"board": board.kind.name, "expected_us": round(1e6 * seconds)}
    details |= {"model": model.fingerprint, "labels": {take.id: take.label for take in stored}}
    with workspace.locked():
        workspace.save("model", model)
        workspace.save_json("training", summary | details)
    return summary


def _likely_front_end(takes: Sequence[Take]) -> str:
    if all_sound(takes):
        return "sound"
    return "motion" if takes and all(take.samples is not None for take in takes) else "summary"


def _why_events(job: _Job) -> str | None:
    flags = job.flags
    windowed = flags.window or flags.hop or flags.method not in (None, "softmax")
    if flags.events is False and flags.background:
        raise BitgistError("--background is for events; leave out --no-events")
    if flags.events or flags.background:
        if windowed:
            raise BitgistError(
                "events choose their own windows and method; leave out --window, --hop and --method"
            )
        return "a flag asked for that"
    if flags.events is False or windowed or not named(flags.features or "motion").for_events:
        return None
    return why_events(job.takes)


def _steady_labels(job: _Job) -> tuple[Training, Summary, Summary]:
    """Train with the usual shape, and again with others if quick trials promise much more."""
    asked = Shape(job.flags.window, job.flags.hop, job.flags.features)
    best = usual, summary, _ = _with_shape(job, asked)
    free = asked == Shape() and summary["method"] == "softmax" and summary["window"] > 1
    room = 0 < _shown_accuracy(summary) < 1 - _GAIN
    trials = _quick_trials(job, usual.model.input) if free and room else {}
    quick = {shape: trial["accuracy"] for shape, trial in trials.items()}
    finalists = sorted(quick, key=quick.__getitem__)[-_FINALISTS:]
    for shape in (
        each for each in quick if each in finalists and quick[each] > quick[asked] + _GAIN
    ):
        budget = job.flags.budget or job.board.budget(shape.features or "motion")
        with suppress(BitgistError):  # it may not fit the budget
            other = _with_shape(job._replace(budget=budget), shape)
            if _shown_accuracy(other[1]) > _shown_accuracy(best[1]) + _GAIN / 2:
                best = other
    best[1]["tried"] = list(trials.values())
    return best


def _shown_accuracy(summary: Summary) -> float:
    return float((summary["steady"] or summary)["accuracy"] or 0)


def _quick_trials(job: _Job, usual: Input) -> dict[Shape, Summary]:
    """How well a small forest tells held-out takes apart, with each shape that suits them."""
    window, gathered = usual.window, dict[Shape, Gathered]()
    shapes = [Shape(), Shape(window // 2), Shape(2 * window), Shape(features="sound")]
    shapes = shapes[: 1 if usual.front_end.hears else None]
    lengths = sorted({window, min(window, _SPECTRUM), 4 * min(window, _SPECTRUM)})
    for shape in [*shapes, *(Shape(length, features="vibration") for length in lengths)]:
        with suppress(BitgistError):  # the shape does not suit these takes, or this folder
            if job.board.runs(shape.features or "summary"):
                gathered[shape] = gather(
                    job.workspace, job.takes, shape, lambda _: None, job.flags.rate, _TRIED_WINDOWS
                )
    trials, first = {}, gathered.get(Shape())
    for shape, (examples, _, origins, across) in gathered.items():
        # A shape that leaves out the short takes, or the changes of label, has an easier task.
        fair = first and across == first.across and len({*origins}) >= 0.9 * len({*first.origins})
        if fair and (accuracy := quick_accuracy(examples, job.flags.seed)):
            about = {"features": examples.input.front_end.title, "window": examples.input.window}
            trials[shape] = about | {"accuracy": accuracy}
    return trials if Shape() in trials and len(trials) > 1 else {}


def _with_shape(job: _Job, asked: Shape) -> tuple[Training, Summary, Summary]:
    workspace, takes, flags, board, budget, notify, progress = job
    gathered = gather(workspace, takes, asked, notify, flags.rate)
    examples = gathered.examples
    only_tallied = (examples.tallied > 0) & (examples.windows == 0)
    method = flags.method or ("counts" if only_tallied.any() else "softmax")
    trained = train_steady(
        examples,
        method=method,
        features=asked.features or (None if board.runs("motion") else "summary"),
        budget=budget,
        seed=flags.seed,
        progress=progress,
        n_bits=flags.bits,
        n_layers=flags.layers,
        dither=flags.dither,
    )
    warnings = [*trained.warnings, *filter(None, [one_sitting_warning(gathered.takes)])]
    model, shown = _with_best_vote(trained, gathered, budget, notify)
    trained = replace(trained, model=model, warnings=warnings)
    windows = int(examples.windows.sum() + examples.tallied.sum())
    summary = _summary(trained, method, windows) | {
        "recipe": trained.variant,
        "steady": shown,
        "across": gathered.across,
    }
    return trained, summary, _details(trained, gathered.takes, gathered.origins)


def _events(job: _Job) -> tuple[Training, Summary, Summary]:
    workspace, takes, flags, _, budget, notify, progress = job
    clips = gather_clips(workspace, takes, flags.features, flags.background, notify, flags.rate)
    dataset, warnings = clips.dataset, clips.warnings
    task = EventTask(clips.learner, dataset, clips.units, clips.origins, budget, flags.seed)
    trained = validate_and_fit(task, progress)
    assert trained.trial
    model = tuned_as_before(workspace, trained.model)
    events, levels = trained.trial.score(thresholds_of(model)), table_of(model, trained.trial)
    if not events.expected:
        warnings.append("no repeat could be held out, so nothing was measured")
    elif clips.optimistic:
        warnings.append(
            "the figures are optimistic: with so few takes, repeats were held out from takes "
            "that were also learned from"
        )
    trained = replace(
        trained, model=model, optimistic=clips.optimistic, warnings=warnings, advice=clips.advice
    )
    summary = _summary(trained, "softmax", len(dataset.clips)) | {
        "events": events.to_json(dataset.classes),
        "sensitivities": sensitivities_of(model),
        "repeats": [
            {"id": take.id, "label": take.label, "source": take.source, "repeats": count}
            for take, count in clips.repeats
        ],
        "background": list(compress(dataset.classes, dataset.background)),
    }
    details = _details(trained, clips.takes, clips.origins) | {"stream": trained.stream}
    return trained, summary, details | {"levels": levels}


def _summary(trained: Training, method: str, windows: int) -> Summary:
    """The keys that `train --json` prints for every kind of model."""
    model = trained.model
    return {
        "accuracy": trained.accuracy,
        "model_bytes": len(model.to_bytes()),
        "classes": model.classes,
        "features": model.input.front_end.title,
        "interval": trained.interval,
        "optimistic": trained.optimistic,
        "unknown": trained.refused,
        "confusion": trained.confusion.tolist(),
        "windows": windows,
        "window": model.input.window,
        "hop": model.input.hop,
        "method": method,
        "sizes": trained.sizes,
        "warnings": list(trained.warnings),
        "advice": trained.advice,
    }


def _with_best_vote(
    trained: Training, gathered: Gathered, budget: int, notify: Notify
) -> tuple[Model, Summary | None]:
    """The model with the longest vote that costs next to nothing, and how its label did."""
    usual = trained.model
    if not (shown := _held_out_label(trained, usual.rule, gathered, notify)) or not gathered.across:
        return usual, shown
    found = [(usual, shown)]
    for rule in _SHORT_VOTES:
        if len((model := replace(usual, rule=rule)).to_bytes()) <= budget:
            found.append((model, _held_out_label(trained, rule, gathered, notify) or shown))
    top = max(each["accuracy"] for _, each in found)
    return next(pair for pair in found if pair[1]["accuracy"] >= top - _VOTE_COST)


def _held_out_label(
    trained: Training, rule: Rule, gathered: Gathered, notify: Notify
) -> Summary | None:
    """How well the shown label follows its changes, with each take played to its fold's model."""
    takes, input, shown = gathered.takes, trained.model.input, []
    runs = [run for run in unbroken_runs(takes) if len(run) > 1] if takes else []
    windowed = set(gathered.origins.tolist())
    for model, rows in trained.folds:
        held = set(gathered.origins[rows].tolist())
        unmet = held - set(np.delete(gathered.origins, rows).tolist())
        for run in (run for run in runs if unmet.intersection(run)):
            owner = min(windowed.intersection(run))
            played = play(replace(model, rule=rule), input, [takes[at] for at in run], notify)
            for index, each in zip(run, played, strict=True):
                owner = index if index in windowed else owner  # short takes go with a neighbour
                shown += [each] * (owner in unmet)
    return steady(trained.model.classes, input, shown)


def _details(trained: Training, takes: list[Take], origins: Array) -> Summary:
    """What training.json adds for the report: each take's held-out accuracy, the worst first."""
    scored = sorted(trained.accuracy_by(origins).items(), key=lambda row: row[1])
    return {
        "takes": [
            {
                "id": takes[at].id,
                "label": takes[at].label,
                "source": takes[at].source,
                "accuracy": share,
            }
            for at, share in scored
        ],
    }


def _name_doubt(model: Model) -> str | None:
    if (shown := unknown_label(model.classes)) == unknown_label(()) or model.fires:
        return None
    return f"a class is named 'unknown', so `watch` shows what was not taught as {shown!r}"


def _pace(model: Model, workspace: Workspace, board: catalog.Installation) -> str | None:
    """A warning, if the board could not label windows as fast as they come."""
    shape, kind = model.input, board.kind
    sensor = sensors.settings_of(workspace.folder).get("sensor", "none")
    fifo = sensor in sensors.NAMES and sensor not in sensors.POLLED
    fifo |= sensor == "adc" and kind.chip.startswith("RP")  # by DMA
    # A microphone's samples come in blocks so large that they cost next to nothing.
    sampling = 0 if shape.front_end.hears else shape.hop * sample_cycles(fifo)
    busy = (sampling + window_cycles(model, workspace.find("sketcher"), kind.tier)) / kind.clock_hz
    if not shape.rate_hz or busy <= _BUSIEST * shape.hop / shape.rate_hz:
        return None
    return (
        f"the {kind.name} cannot keep up with {shape.rate_hz:g} Hz: a window comes every "
        f"{1000 * shape.hop / shape.rate_hz:.3g} ms and takes {1000 * busy:.3g}; use a "
        "larger --hop, a smaller --budget or a lower sample rate"
    )
