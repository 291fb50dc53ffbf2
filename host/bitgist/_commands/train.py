"""`train`: a folder's takes to its model, as events or as steady labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bitgist._board import catalog, sensors
from bitgist._classify.events import EventTask
from bitgist._classify.procedure import Training, validate_and_fit
from bitgist._classify.steady import train as train_steady
from bitgist._commands.datasets import (
    Gathered,
    all_sound,
    gather,
    gather_clips,
    sounds_like_events,
    wants_events,
)
from bitgist._commands.deploy import gravity_doubt, unknown_label
from bitgist._commands.playing import play, steady, unbroken_runs
from bitgist._commands.session import Session
from bitgist._commands.tune import table_of, tuned_as_before
from bitgist._core.arrays import Array
from bitgist._core.cost import sample_cycles, window_cycles
from bitgist._core.front_ends import named
from bitgist._core.model import Model, thresholds_of
from bitgist._core.sensitivity import sensitivities_of
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import one_sitting_warning, without_leaks
from bitgist._folder.takes import Take
from bitgist._folder.windows import Shape
from bitgist._folder.workspace import Workspace
from bitgist._words import Notify

Summary = dict[str, Any]

_BUSIEST = 0.7  # of the time between windows; the link and the sensor need the rest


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
        trained, summary, details = (_events if _as_events(takes, flags) else _steady_labels)(job)
    model = trained.model
    doubts = [gravity_doubt(takes, model.input), _name_doubt(model), _pace(model, workspace, board)]
    summary["warnings"] += board.misfits(summary["model_bytes"], model.input.front_end.title)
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


def _as_events(takes: Sequence[Take], flags: TrainFlags) -> bool:
    windowed = flags.window or flags.hop or flags.method not in (None, "softmax")
    if flags.events is False and flags.background:
        raise BitgistError("--background is for events; leave out --no-events")
    if flags.events or flags.background:
        if windowed:
            raise BitgistError(
                "events choose their own windows and method; leave out --window, --hop and --method"
            )
        return True
    if flags.events is False or windowed or not named(flags.features or "motion").for_events:
        return False
    return wants_events(takes) or sounds_like_events(takes, flags.background)


def _steady_labels(job: _Job) -> tuple[Training, Summary, Summary]:
    workspace, takes, flags, board, budget, notify, progress = job
    asked = Shape(flags.window, flags.hop, flags.features)
    gathered = gather(workspace, takes, asked, notify, flags.rate)
    examples = gathered.examples
    only_tallied = (examples.tallied > 0) & (examples.windows == 0)
    method = flags.method or ("counts" if only_tallied.any() else "softmax")
    trained = train_steady(
        examples,
        method=method,
        features=flags.features or (None if board.runs("motion") else "summary"),
        budget=budget,
        seed=flags.seed,
        progress=progress,
        n_bits=flags.bits,
        n_layers=flags.layers,
        dither=flags.dither,
    )
    warnings = [*trained.warnings, *filter(None, [one_sitting_warning(gathered.takes)])]
    trained = replace(trained, warnings=warnings)
    windows = int(examples.windows.sum() + examples.tallied.sum())
    summary = _summary(trained, method, windows) | {
        "recipe": trained.variant,
        "steady": _held_out_label(trained, gathered, notify),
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
    trained = replace(trained, optimistic=clips.optimistic, warnings=warnings, advice=clips.advice)
    trained = replace(trained, model=model)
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


def _held_out_label(trained: Training, gathered: Gathered, notify: Notify) -> Summary | None:
    """How well the shown label follows its changes, with each take played to its fold's model."""
    takes, input, shown = gathered.takes, trained.model.input, []
    runs = [run for run in unbroken_runs(takes) if len(run) > 1] if takes else []
    windowed = set(gathered.origins.tolist())
    for model, rows in trained.folds:
        held = set(gathered.origins[rows].tolist())
        unmet = held - set(np.delete(gathered.origins, rows).tolist())
        for run in (run for run in runs if unmet.intersection(run)):
            owner = min(windowed.intersection(run))
            played = play(model, input, [takes[index] for index in run], notify)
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
    sensor = (sensors.load_settings(workspace.folder / sensors.SETTINGS_FILE) or {}).get(
        "sensor", "none"
    )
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
