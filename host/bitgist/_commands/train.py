"""`train`: a folder's takes to its model, as events or as steady labels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bitgist._board import catalog, sensors
from bitgist._classify.events import train_events
from bitgist._classify.examples import Progress
from bitgist._classify.paper import PaperOptions
from bitgist._classify.steady import train as train_steady
from bitgist._classify.validation import Training, quick_accuracy
from bitgist._commands.clips import all_sound, gather_clips, why_events
from bitgist._commands.datasets import Gathered, gather
from bitgist._commands.evaluate import play, steady
from bitgist._commands.session import Session
from bitgist._commands.tune import table_of, tuned_as_before
from bitgist._commands.watch import unknown_label
from bitgist._core.arrays import Array
from bitgist._core.cost import sample_cycles, window_cycles
from bitgist._core.front_ends import named
from bitgist._core.input import Input
from bitgist._core.model import Model, Rule, thresholds_of
from bitgist._core.sensitivity import sensitivities_of
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape
from bitgist._folder.overlaps import one_sitting_warning, without_leaks
from bitgist._folder.takes import Take, unbroken_runs
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace
from bitgist._words import quietly

Summary = dict[str, Any]

_BUSIEST = 0.7  # of the time between windows; the link and the sensor need the rest
_GAIN = 0.05  # in accuracy, for which another shape is worth a second training
_TRIED_WINDOWS, _FINALISTS = 2000, 2
_SPECTRUM = 1024  # samples, a usual length for a spectrum
_SHORT_VOTES = Rule.vote(3, 5), Rule.vote(2, 3), Rule.vote(1, 1)
_VOTE_COST = 0.01  # in accuracy, which a calmer label is worth
_LOOKED_AT = 30  # takes
_LEAST_GRAVITY = 0.4  # g: a take's mean holds about 1, unless the sensor tumbles throughout
_UNPRINTED = "takes", "stream", "levels", "sensor_doubt"  # keys that only training.json has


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
    workspace: Workspace
    takes: list[Take]
    flags: TrainFlags
    board: catalog.Installation
    progress: Progress

    def budget(self, front_end: str) -> int:
        return self.board.budget(front_end) if self.flags.budget is None else self.flags.budget


def train(session: Session, flags: TrainFlags) -> Summary:
    """Train a model on the folder's takes, measure it and save it."""
    workspace = session.workspace
    board = catalog.target(workspace.folder, flags.board)
    with session.reporter.progress("Training") as progress:
        takes = without_leaks(stored := workspace.takes.all())
        job, why = _Job(workspace, takes, flags, board, progress), _why_events(takes, flags)
        model, summary = (_events if why else _steady_labels)(job)
    summary["sensor_doubt"] = gravity_doubt(takes, model.input)  # which `deploy` repeats
    summary["warnings"] += board.misfits(summary["model_bytes"], model.input.front_end.name)
    summary["warnings"] += filter(None, [summary["sensor_doubt"], _pace(model, workspace, board)])
    seconds = window_cycles(model, None, board.kind.tier) / board.kind.clock_hz
    summary |= {"why_events": why, "board": board.kind.name, "expected_us": round(1e6 * seconds)}
    labels = {take.id: take.label for take in stored}
    with workspace.locked():
        workspace.save("model", model)
        workspace.save_json("training", summary | {"model": model.fingerprint, "labels": labels})
    return {key: value for key, value in summary.items() if key not in _UNPRINTED}


def _why_events(takes: list[Take], flags: TrainFlags) -> str | None:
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
    return why_events(takes)


def _events(job: _Job) -> tuple[Model, Summary]:
    workspace, takes, flags, _, progress = job
    clips = gather_clips(workspace, takes, flags.features, flags.background, flags.rate)
    dataset, warnings = clips.dataset, clips.warnings
    budget = job.budget("sound" if dataset.input.front_end.hears else "gesture")
    trained = train_events(
        clips.learner, dataset, clips.units, clips.origins, budget, flags.seed, progress
    )
    trial = trained.trial
    assert trial
    model = tuned_as_before(workspace, trained.model)
    events = trial.score(thresholds_of(model))
    if not events.expected:
        warnings.append("no repeat could be held out, so nothing was measured")
    elif clips.optimistic:
        warnings.append(
            "the figures are optimistic: with so few takes, repeats were held out from takes "
            "that were also learned from"
        )
    trained = trained._replace(warnings=warnings, advice=clips.advice)
    return model, _summary(model, trained, clips.takes, clips.origins) | {
        "windows": len(dataset.clips),
        "method": "softmax",
        "events": events.to_json(dataset.classes),
        "sensitivities": sensitivities_of(model),
        "repeats": [_entry(take, repeats=count) for take, count in clips.repeats],
        "background": list(compress(dataset.classes, dataset.background)),
        "optimistic": clips.optimistic,
        "stream": trained.stream,
        "levels": table_of(model, trial),
    }


def _steady_labels(job: _Job) -> tuple[Model, Summary]:
    """Train with the usual shape, and again with others if quick trials promise much more."""
    asked = Shape(job.flags.window, job.flags.hop, job.flags.features)
    model, summary = _with_shape(job, asked)
    free = asked == Shape() and summary["method"] == "softmax" and summary["window"] > 1
    room = 0 < _shown_accuracy(summary) < 1 - _GAIN
    trials = _quick_trials(job, model.input) if free and room else {}
    finalists = sorted(trials, key=lambda shape: trials[shape]["accuracy"])[-_FINALISTS:]
    for shape, trial in trials.items():
        if shape in finalists and trial["accuracy"] > trials[asked]["accuracy"] + _GAIN:
            with suppress(BitgistError):  # it may not fit the budget
                other = _with_shape(job, shape)
                if _shown_accuracy(other[1]) > _shown_accuracy(summary) + _GAIN / 2:
                    model, summary = other
    if (shown := unknown_label(model.classes)) != unknown_label(()):
        summary["warnings"].append(
            f"a class is named 'unknown', so `watch` shows what was not taught as {shown!r}"
        )
    return model, summary | {"tried": list(trials.values())}


def _shown_accuracy(summary: Summary) -> float:
    return float((summary["steady"] or summary)["accuracy"] or 0)


def _quick_trials(job: _Job, usual: Input) -> dict[Shape, Summary]:
    """How well a small forest tells held-out takes apart, with each shape that suits them."""
    window, trials, first = usual.window, {}, None
    shapes = [Shape(), Shape(window // 2), Shape(2 * window), Shape(features="sound")]
    shapes = shapes[: 1 if usual.front_end.hears else None]
    lengths = sorted({window, min(window, _SPECTRUM), 4 * min(window, _SPECTRUM)})
    shapes += [Shape(length, features="vibration") for length in lengths]
    for shape in (each for each in shapes if job.board.runs(each.features or "summary")):
        with suppress(BitgistError), quietly():  # the shape may not suit the takes or the folder
            found = gather(job.workspace, job.takes, shape, job.flags.rate, _TRIED_WINDOWS)
            first, input = first or found, found.examples.input
            # A shape that leaves out the short takes, or the changes of label, has an easier task.
            whole = len({*found.origins}) >= 0.9 * len({*first.origins})
            fair = whole and found.across == first.across
            if fair and (accuracy := quick_accuracy(found.examples, job.flags.seed)):
                about = {"features": input.front_end.title, "window": input.window}
                trials[shape] = about | {"accuracy": accuracy}
    return trials if Shape() in trials and len(trials) > 1 else {}


def _with_shape(job: _Job, asked: Shape) -> tuple[Model, Summary]:
    workspace, takes, flags, board, progress = job
    gathered = gather(workspace, takes, asked, flags.rate)
    examples = gathered.examples
    only_tallied = (examples.tallied > 0) & (examples.windows == 0)
    method = flags.method or ("counts" if only_tallied.any() else "softmax")
    likely = "sound" if all_sound(takes) else "motion" if examples.samples else "summary"
    budget = job.budget(asked.features or likely)
    trained = train_steady(
        examples,
        method=method,
        features=asked.features or (None if board.runs("motion") else "summary"),
        budget=budget,
        seed=flags.seed,
        progress=progress,
        paper=PaperOptions(flags.bits, flags.layers, flags.dither),
    )
    model, shown = _with_best_vote(trained, gathered, budget)
    return model, _summary(model, trained, gathered.takes, gathered.origins) | {
        "windows": int(examples.windows.sum() + examples.tallied.sum()),
        "method": method,
        "warnings": [*trained.warnings, *one_sitting_warning(gathered.takes)],
        "optimistic": bool(trained.folds.cut),
        "recipe": trained.variant,
        "steady": shown,
        "across": gathered.across,
    }


def _summary(model: Model, trained: Training, takes: list[Take], origins: Array) -> Summary:
    """The keys that every kind of model has. `takes` has held-out accuracies, the worst first."""
    scored = sorted(trained.accuracy_by(origins).items(), key=lambda row: row[1])
    return {
        "accuracy": trained.accuracy,
        "model_bytes": len(model.to_bytes()),
        "classes": model.classes,
        "features": model.input.front_end.title,
        "interval": trained.interval,
        "unknown": trained.refused,
        "confusion": trained.confusion.tolist(),
        "window": model.input.window,
        "hop": model.input.hop,
        "sizes": trained.sizes,
        "warnings": list(trained.warnings),
        "advice": trained.advice,
        "takes": [_entry(takes[at], accuracy=share) for at, share in scored],
    }


def _entry(take: Take, **figures: float) -> Summary:
    return {"id": take.id, "label": take.label, "source": take.source, **figures}


def _with_best_vote(
    trained: Training, gathered: Gathered, budget: int
) -> tuple[Model, Summary | None]:
    """The model with the longest vote that costs next to nothing, and how its label did."""
    usual = trained.model
    if not (shown := _held_out_label(trained, usual.rule, gathered)) or not gathered.across:
        return usual, shown
    found = [(usual, shown)]
    for rule in _SHORT_VOTES:
        if len((model := replace(usual, rule=rule)).to_bytes()) <= budget:
            found.append((model, _held_out_label(trained, rule, gathered) or shown))
    top = max(each["accuracy"] for _, each in found)
    return next(pair for pair in found if pair[1]["accuracy"] >= top - _VOTE_COST)


def _held_out_label(trained: Training, rule: Rule, gathered: Gathered) -> Summary | None:
    """How well the shown label follows its changes, with each take played to its fold's model."""
    takes, origins, input, shown = gathered.takes, gathered.origins, trained.model.input, []
    runs, windowed = [run for run in unbroken_runs(takes) if len(run) > 1], set(origins.tolist())
    for model, (_, rows) in zip(trained.measured, trained.folds.splits, strict=True):
        unmet = set(origins[rows].tolist()) - set(np.delete(origins, rows).tolist())
        for run in filter(unmet.intersection, runs):
            owner = min(windowed.intersection(run))
            played = play(replace(model, rule=rule), input, [takes[at] for at in run])
            for index, each in zip(run, played, strict=True):
                owner = index if index in windowed else owner  # short takes go with a neighbour
                shown += [each] * (owner in unmet)
    return steady(trained.model.classes, input, shown)


def gravity_doubt(takes: Sequence[Take], input: Input) -> str | None:
    """A warning if the takes lack gravity: phones subtract it, which no accelerometer does."""
    axes = [index for index, unit in enumerate(input.units) if unit == "g"][:3]
    raw = [take for take in takes if take.rows]
    if len(axes) < 3 or not raw or input.vectors:
        return None
    looked_at = raw[:: -(-len(raw) // _LOOKED_AT)]
    means = [(integers(take, input).mean(axis=0) / input.scale)[axes] for take in looked_at]
    if np.median(np.linalg.norm(means, axis=1)) >= _LEAST_GRAVITY:
        return None
    return (
        "the takes hold acceleration without gravity, and a board's accelerometer includes it, so "
        "its labels will be wrong; import the total acceleration, or `bitgist record` on the board"
    )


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
