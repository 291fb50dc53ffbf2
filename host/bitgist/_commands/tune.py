"""`tune`: hits against false fires at each sensitivity, and setting one without training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bitgist._classify.scoring import Played, Score, Trial
from bitgist._commands.evaluate import event_streams, read_labelled
from bitgist._commands.session import Session
from bitgist._core.model import Model
from bitgist._core.sensitivity import (
    SHARES,
    USUAL,
    check_sensitivity,
    sensitivities_of,
    threshold_at,
    tuned,
)
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Workspace
from bitgist._importers.table import ReadOptions
from bitgist._words import note, quoted

Figures = dict[str, Any]
Table = dict[int, Score]  # by sensitivity, with every event set to it


def tune(
    session: Session,
    paths: Sequence[Path] = (),
    options: ReadOptions | None = None,
    sensitivity: int | None = None,
    label: str | None = None,
) -> Figures:
    """What fires at each sensitivity. `sensitivity` sets it, for all events or one `label`."""
    workspace = session.workspace
    model = workspace.load("model")
    now = sensitivities_of(model)
    if label is not None and label not in now:
        raise BitgistError(f"the model's events are {quoted(list(now))}, and {label!r} is not one")
    check_sensitivity(sensitivity)
    files = _on_files(session, model, paths, options or ReadOptions(part="test")) if paths else None
    with workspace.locked():
        if workspace.load("model").fingerprint != model.fingerprint:
            raise BitgistError("the model was changed meanwhile; run `bitgist tune` again")
        held_out = _stored(workspace, model)
        if sensitivity:
            now |= dict.fromkeys([label] if label else now, int(sensitivity))
            _save(workspace, tuned(model, now), held_out)
    if not held_out:
        note("no held-out figures are stored for this model; `train` makes them")
    parts = list(filter(None, (held_out, files)))
    both = {level: sum((part[level] for part in parts), Score()) for level in SHARES}
    return _described(model, both, now, label) | {
        "held_out": held_out and _described(model, held_out, now, label),
        "files": files and _described(model, files, now, label),
    }


def table_of(model: Model, trial: Trial) -> list[Figures]:
    """What training.json keeps, so that `tune` need not play anything again."""
    return [
        {
            "counts": [[kind, int(label), count] for (kind, label), count in score.counts.items()],
            "minutes": score.minutes,
            "reused_minutes": score.reused_minutes,
        }
        for score in (trial.score(threshold_at(model, level)) for level in SHARES)
    ]


def tuned_as_before(workspace: Workspace, model: Model) -> Model:
    """A new model with the sensitivities of the folder's. A new event gets the one they share."""
    before: dict[str, int] = {}
    with suppress(BitgistError):  # no model, or one with no sensitivities
        before = sensitivities_of(workspace.load("model"))
    return tuned(model, dict.fromkeys(model.classes, _shared(before.values()) or USUAL) | before)


def _shared(sensitivities: Iterable[int]) -> int | None:
    return found.pop() if len(found := set(sensitivities)) == 1 else None


def _stored(workspace: Workspace, model: Model) -> Table | None:
    def parse(training: dict[str, Any]) -> Table | None:
        if training["model"] != model.fingerprint:
            return None
        return {
            level: Score(
                Counter({(str(kind), int(label)): int(n) for kind, label, n in row["counts"]}),
                float(row["minutes"]),
                float(row["reused_minutes"]),
            )
            for level, row in zip(SHARES, training["levels"], strict=True)
        }

    return workspace.parse_json("training", parse, "run `bitgist train` again, or remove it")


def _save(workspace: Workspace, model: Model, held_out: Table | None) -> None:
    """Save a tuned model, and bring the figures that the report shows up to date."""
    workspace.save("model", model)
    if held_out and (training := workspace.find_json("training")):
        mixed = replace(held_out[USUAL], counts=Counter())
        for name, level in sensitivities_of(model).items():
            mixed.counts.update(held_out[level].of(model.classes.index(name)).counts)
        events = mixed.to_json(model.classes) | {"delay_s": training["events"]["delay_s"]}
        workspace.save_json("training", training | {"model": model.fingerprint, "events": events})


def _on_files(session: Session, model: Model, paths: Sequence[Path], options: ReadOptions) -> Table:
    takes = read_labelled(session, model, paths, replace(options, label=None))
    if untaught := sorted({take.label for take in takes} - set(model.classes)):
        note(f"not taught, so any fire counts as false: {quoted(untaught)}")
    table = dict.fromkeys(SHARES, Score())
    for samples, expected in event_streams(model, takes)[1]:
        played = Played.of(model, model.input.scan(samples), expected, len(samples))
        for level in SHARES:
            table[level] += played.score(threshold_at(model, level))
    return table


def _described(model: Model, table: Table, now: dict[str, int], label: str | None) -> Figures:
    def levels(name: str | None) -> list[Figures]:
        own = (score.of(model.classes.index(name)) if name else score for score in table.values())
        return [{"sensitivity": n} | score.figures() for n, score in zip(table, own, strict=True)]

    return {
        "sensitivity": now[label] if label else _shared(now.values()),
        "levels": levels(label),
        "by_label": {name: {"sensitivity": now[name], "levels": levels(name)} for name in now},
    }
