"""`evaluate`: scoring a model on labelled files, on the host and on a board."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client, Progress
from bitgist._classify.events import as_recorded, with_rests
from bitgist._classify.examples import Clip, event_learner, part_of, rate_of
from bitgist._classify.scoring import (
    NOTHING,
    LabelledSignal,
    Score,
    fires_of,
    score,
)
from bitgist._classify.validation import confusion
from bitgist._commands.datasets import cut_clips
from bitgist._commands.playing import Shown, play, silent_labels, steady, timed, unbroken_runs
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, Verdict, background_of
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take
from bitgist._folder.windows import cut, evenly, integers
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify
from bitgist_shared.verdicts import NONE

_BATCH = 4096  # windows


def evaluate(
    session: Session,
    paths: Sequence[Path],
    options: ReadOptions,
    limit: int | None = None,
    deployed: Model | None = None,
) -> dict[str, Any]:
    """Score the folder's model on labelled files, and on the board too if the session names one.

    `limit` counts windows, or takes with an events model. `deployed` is a model to score in its
    place, always on the board.
    """
    model = deployed or session.workspace.load("model")
    takes = read_labelled(session, model, paths, options)
    board = session.client if deployed or session.port else None
    if board and not board.holds("model", model):
        raise BitgistError(
            "the board does not run this folder's model; "
            f"run `{session.with_port('bitgist deploy')}` first"
        )
    with (
        session.notes() as notify,
        session.reporter.progress("On the board" if board else "Scoring") as progress,
    ):
        return Evaluation(model, notify, progress, board, limit).of(takes)


def read_labelled(
    session: Session, model: Model, paths: Sequence[Path], options: ReadOptions
) -> list[Take]:
    """The labelled takes in these files, to measure a model on."""
    vectors = options.vectors or model.input.vectors
    if not (takes := session.read(paths, replace(options, vectors=vectors, needs_labels=True))):
        raise BitgistError("the files hold no takes; `bitgist import --dry-run` shows why")
    if met := sum(take in session.workspace.takes for take in takes):
        session.reporter.warn(
            f"{met} of these takes are among the training takes, which flatters the model"
        )
    return takes


@dataclass
class Evaluation:
    """One scoring of a model. A board's verdicts are scored, and compared with the host's."""

    model: Model
    notify: Notify
    progress: Progress = lambda _: None
    board: Client | None = None
    limit: int | None = None
    mismatches: int = 0
    times: list[float] = field(default_factory=list)  # microseconds from window to label

    def of(self, takes: Sequence[Take]) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        classes, input = self.model.classes, timed(self.model.input, takes)
        if input.rate_hz != self.model.input.rate_hz:
            self.notify(
                f"the training files gave no rate, so the model suits these only if theirs was "
                f"{input.rate_hz:g} Hz too; `import --rate` says what it was"
            )
        truth, called, more = (self._events if self.model.fires else self._labels)(input, takes)
        return {
            "accuracy": float(np.mean(called == truth)) if len(truth) else None,
            "windows": len(truth),
            "mismatches": self.mismatches if self.board else None,
            "board_us": float(np.median(self.times)) if self.times else None,
            "classes": classes,
            "confusion": confusion(truth, called.clip(0, len(classes) - 1), len(classes)).tolist(),
            **more,
        }

    def _labels(self, input: Input, takes: Sequence[Take]) -> tuple[Array, Array, dict[str, Any]]:
        """The true and the called class of each window within one label, and further keys."""
        model, taught = self.model, [take for take in takes if take.label in self.model.classes]
        shown = _shown(model, input, takes, self.notify)
        untaught = _untaught([each for each in shown if each.truth not in model.classes])
        if untaught and not taught:
            share = untaught["unknown"]
            raise BitgistError(
                f"the files are labelled {', '.join(untaught['labels'])}, and the model knows "
                f"{', '.join(model.classes)}; name the right one with --label"
                + ("" if share is None else f" (they are shown as unknown {share:.0%} of the time)")
            )
        windows = evenly(cut(taught, input, self.notify), self.limit)
        truth = np.repeat([model.classes.index(t.label) for t in taught], list(map(len, windows)))
        every = [window for own in windows for window in own]
        verdicts = host = np.concatenate(
            [
                np.column_stack(model.judge_observed(model.input.observe(np.array(batch)))[:3])
                for batch in (every[at : at + _BATCH] for at in range(0, len(every), _BATCH))
            ]
        )
        if self.board:
            judged, median_us = judge(self.board, model.input, every, self.progress)
            verdicts = np.array(judged)[:, :3]
            self.mismatches = int((verdicts != host).any(axis=1).sum())
            self.times = [median_us or 0.0]
        known = [each for each in shown if each.truth in model.classes]
        more = {
            "unknown": float(np.mean(verdicts[:, 2] != 0)),
            "steady": None if input.vectors else steady(model.classes, input, known),
            "untaught": untaught,
        }
        return truth, verdicts[:, 0], more

    def _events(self, input: Input, takes: Sequence[Take]) -> tuple[Array, Array, dict[str, Any]]:
        """The true and the called class of each clip, and the keys that playing them adds."""
        model, board, limit = self.model, self.board, self.limit
        learner = event_learner(model.input.front_end.name)
        if limit and limit < len(takes):
            takes = [takes[int((place + 0.5) * len(takes) / limit)] for place in range(limit)]
        total, (clips, streams) = Score(), event_streams(model, input, takes, self.notify)
        has_states = bool(board and "centroids" in board.status()["slots"])
        for index, stream in enumerate(streams):
            verdicts = host = model.follow(stream.samples)
            if board:
                share = part_of(self.progress, index / len(streams), (index + 1) / len(streams))
                verdicts, spent = board.follow(stream.samples, share)
                if has_states:
                    verdicts = _without_states(verdicts, host)
                self.mismatches += sum(a != b for a, b in zip_longest(host, verdicts))
                self.times += spent
            total += score(stream.expected, fires_of(verdicts), len(stream.samples), rate_of(input))
        called: Any = learner.best_classes(model, [clip.samples for clip in clips]) if clips else []
        untaught = sorted({take.label for take in takes} - set(model.classes))
        more = {
            "unknown": 0.0,
            "events": total.to_json(model.classes),
            "untaught": {"labels": untaught} if untaught else None,
        }
        return np.array([clip.label for clip in clips], int), np.array(called, int), more


def event_streams(
    model: Model, input: Input, takes: Sequence[Take], notify: Notify
) -> tuple[list[Clip], list[LabelledSignal]]:
    """The takes' clips of taught classes, and streams that hold all of the takes."""
    learner, rng = event_learner(input.front_end.name), np.random.default_rng(0)
    # Where the cutter sees no repeat, the label still says that there is one.
    silent = silent_labels(model, takes)
    by_take = cut_clips(learner, input, takes, model.classes, silent, notify, True)
    every = [clip for own in by_take for clip in own]
    parts = as_recorded(every, range(len(every)), background_of(model))
    shuffled = (parts[index] for index in rng.permutation(len(parts)))
    taught = [clip for clip in every if clip.label != NOTHING]
    return taught, list(with_rests(learner, input, shuffled, rng))


def judge(
    client: Client,
    input: Input,
    windows: Array | Sequence[Array],
    progress: Progress = lambda _: None,
) -> tuple[list[Verdict], float | None]:
    """The verdicts, and the board's median microseconds from window to label."""
    if not input.front_end.judges_windows:
        raise BitgistError("this model finds its own windows in a stream; use `follow`")
    verdicts, times = [], []
    for window in windows:
        if input.layout.span == input.window and not input.front_end.picks_window:
            verdict, took = client.judge(window)
        else:
            (*_, verdict), spent = client.follow(window)
            took = sum(spent)
        verdicts.append(verdict)
        times.append(took)
        progress(len(verdicts) / len(windows))
    return verdicts, float(np.median(times)) if times else None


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


def _without_states(verdicts: list[Verdict], host: list[Verdict]) -> list[Verdict]:
    """The verdicts without the fields that centroids fill, and the verdicts that they add."""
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
    runs = unbroken_runs(takes, silent_labels(model, takes) if model.fires else None)
    recordings = [np.concatenate([samples[index] for index in run]) for run in runs]
    if not model.fires:
        return recordings
    input, rng = timed(model.input, takes), np.random.default_rng(0)
    learner = event_learner(input.front_end.name)
    if min(map(len, recordings)) <= 2 * input.window:
        parts = (LabelledSignal(recording, []) for recording in recordings)
        return [stream.samples for stream in with_rests(learner, input, parts, rng)]
    rows, sources = (
        round(learner.rest_s[0] * rate_of(input)),
        [takes[run[0]].source for run in runs],
    )
    return [
        np.concatenate([each, learner.pause(input, each, each[::-1], rows, rng)])
        if source != following
        else each
        for each, source, following in zip(recordings, sources, [*sources[1:], None], strict=True)
    ]
