"""Scoring a model on labelled takes, as a board's user would see it, and on a board too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._errors import BitgistError
from bitgist._files.importers import ReadOptions
from bitgist._files.takes import Take
from bitgist._learn.input import Input
from bitgist._learn.model import Model
from bitgist._workflow.evaluating_events import evaluate_events
from bitgist._workflow.judging import judge
from bitgist._workflow.playing import Shown, play, steady, timed, unbroken_runs
from bitgist._workflow.session import Session
from bitgist._workflow.windowing import Notify, cut, evenly, integers
from bitgist_shared.verdicts import NONE

_BATCH = 4096  # windows


def evaluate_files(
    session: Session,
    model: Model,
    paths: Sequence[Path],
    options: ReadOptions,
    limit: int | None,
    on_board: bool,
) -> dict[str, Any]:
    takes = session.read(paths, replace(options, vectors=options.vectors or model.input.vectors))
    board = session.client if on_board else None
    if board and not board.holds("model", model):
        raise BitgistError(
            "the board does not run this folder's model; "
            f"run `{session.with_port('bitgist deploy')}` first"
        )
    with (
        session.notes() as notify,
        session.audience.progress("On the board" if board else "Scoring") as update,
    ):
        data = evaluate(model, takes, board=board, limit=limit, notify=notify, progress=update)
    if met := sum(take in session.workspace.takes for take in takes):
        session.audience.warn(
            f"{met} of these takes are among the training takes, which flatters the model"
        )
    return data


def evaluate(
    model: Model,
    takes: Sequence[Take],
    *,
    board: Client | None = None,
    limit: int | None = None,
    notify: Notify,
    progress: Callable[[float], None],
) -> dict[str, Any]:
    """What `evaluate --json` prints. `limit` counts windows, or clips with an events model."""
    if not takes:
        raise BitgistError("the files hold no takes; `bitgist import --dry-run` shows why")
    input = timed(model.input, takes)
    if input.rate_hz != model.input.rate_hz:
        notify(
            f"the training files gave no rate, so the model suits these only if theirs was "
            f"{input.rate_hz:g} Hz too; `import --rate` says what it was"
        )
    if model.fires:
        return evaluate_events(model, input, takes, board, limit, notify, progress)
    taught = [take for take in takes if take.label in model.classes]
    shown = _shown(model, input, takes, notify)
    untaught = _untaught([each for each in shown if each.truth not in model.classes])
    if untaught and not taught:
        share = untaught["unknown"]
        raise BitgistError(
            f"the files are labelled {', '.join(untaught['labels'])}, and the model knows "
            f"{', '.join(model.classes)}; name the right one with --label"
            + ("" if share is None else f" (these are shown as unknown {share:.0%} of the time)")
        )
    known = [each for each in shown if each.truth in model.classes]
    return {
        **_windows(model, input, taught, board, limit, notify, progress),
        "classes": model.classes,
        "steady": None if input.vectors else steady(model.classes, input, known),
        "untaught": untaught,
    }


def _windows(
    model: Model,
    input: Input,
    takes: list[Take],
    board: Client | None,
    limit: int | None,
    notify: Notify,
    progress: Callable[[float], None],
) -> dict[str, Any]:
    """Each window that lies within one label, by itself."""
    confusion = np.zeros((len(model.classes),) * 2, int)
    windows = evenly(cut(takes, input, notify), limit)
    truth = np.repeat([model.classes.index(take.label) for take in takes], list(map(len, windows)))
    every = [window for own in windows for window in own]
    verdicts = host = np.concatenate(
        [
            np.column_stack(model.judge_observed(model.input.observe(np.array(batch)))[:3])
            for batch in (every[at : at + _BATCH] for at in range(0, len(every), _BATCH))
        ]
    )
    board_us = None
    if board:
        judged, board_us = judge(board, model.input, every, progress)
        verdicts = np.array(judged)[:, :3]
    np.add.at(confusion, (truth, np.minimum(verdicts[:, 0], len(model.classes) - 1)), 1)
    return {
        "accuracy": float(np.mean(verdicts[:, 0] == truth)),
        "windows": len(truth),
        "mismatches": int((verdicts != host).any(axis=1).sum()) if board else None,
        "board_us": board_us,
        "unknown": float(np.mean(verdicts[:, 2] != 0)),
        "confusion": confusion.tolist(),
    }


def _untaught(takes: list[Shown]) -> dict[str, Any] | None:
    if not takes:
        return None
    labels = np.concatenate([take.labels for take in takes])
    return {
        "labels": sorted({take.truth for take in takes}),
        "windows": len(labels),
        "unknown": float(np.mean(labels == NONE)) if len(labels) else None,
    }


def _shown(model: Model, input: Input, takes: Sequence[Take], notify: Notify) -> list[Shown]:
    if not input.vectors:
        runs = ([takes[index] for index in run] for run in unbroken_runs(takes))
        return [each for run in runs for each in play(model, input, run, notify)]
    shown = []
    for take in (take for take in takes if take.label not in model.classes):
        verdicts = model.judge(integers(take, input, notify))  # vectors have no order to vote in
        labels = np.where(verdicts.unknown, NONE, verdicts.labels)
        shown.append(Shown(take.label, labels, np.arange(len(labels)), None, False))
    return shown
