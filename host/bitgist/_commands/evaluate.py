"""`evaluate`: scoring a model on labelled files, on the host and on a board."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bitgist._board.client import Client, Progress
from bitgist._classify.events import as_recorded, with_rests
from bitgist._classify.examples import Clip, event_learner, part_of, rate_of
from bitgist._classify.scoring import NOTHING, LabelledSignal, Score, fires_of, score
from bitgist._classify.validation import confusion
from bitgist._commands.clips import cut_clips
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.model import Model, Verdict, background_of
from bitgist._errors import BitgistError
from bitgist._folder.inputs import timed
from bitgist._folder.takes import Take
from bitgist._folder.windows import cut, evenly, integers, unbroken
from bitgist._importers.table import ReadOptions
from bitgist._words import note
from bitgist_shared.verdicts import NONE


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
    with session.reporter.progress("On the board" if board else "Scoring") as progress:
        return Evaluation(model, progress, board, limit).of(takes)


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
    progress: Progress = lambda _: None
    board: Client | None = None
    limit: int | None = None
    mismatches: int = 0
    times: list[float] = field(default_factory=list)  # microseconds from window to label

    def of(self, takes: Sequence[Take]) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        classes, input = self.model.classes, timed(self.model.input, takes)
        if input.rate_hz != self.model.input.rate_hz:
            note(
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
        shown = [] if input.vectors else play(model, input, takes)  # vectors have no order
        untaught = _untaught(model, takes, shown)
        if untaught and not taught:
            share = untaught["unknown"]
            raise BitgistError(
                f"the files are labelled {', '.join(untaught['labels'])}, and the model knows "
                f"{', '.join(model.classes)}; name the right one with --label"
                + ("" if share is None else f" (they are shown as unknown {share:.0%} of the time)")
            )
        windows = evenly(cut(taught, input), self.limit)
        truth = np.repeat([model.classes.index(t.label) for t in taught], list(map(len, windows)))
        judged = (model.judge_observed(input.observe(own)) for own in windows if len(own))
        verdicts = host = np.concatenate([np.column_stack(own[:3]) for own in judged])
        if self.board:
            every = [window for own in windows for window in own]
            on_board, median_us = judge(self.board, model.input, every, self.progress)
            verdicts, self.times = np.array(on_board)[:, :3], [median_us or 0.0]
            self.mismatches = int((verdicts != host).any(axis=1).sum())
        known = [each for each in shown if each.truth in model.classes]
        more = {"steady": steady(model.classes, input, known), "untaught": untaught}
        return truth, verdicts[:, 0], more | {"unknown": float(np.mean(verdicts[:, 2] != 0))}

    def _events(self, input: Input, takes: Sequence[Take]) -> tuple[Array, Array, dict[str, Any]]:
        """The true and the called class of each clip, and the keys that playing them adds."""
        model, board, limit = self.model, self.board, self.limit
        learner = event_learner(model.input.front_end.name)
        if limit and limit < len(takes):
            takes = [takes[int((place + 0.5) * len(takes) / limit)] for place in range(limit)]
        total, (clips, streams) = Score(), event_streams(model, takes)
        for index, stream in enumerate(streams):
            verdicts = host = model.follow(stream.samples)
            if board:
                share = part_of(self.progress, index / len(streams), (index + 1) / len(streams))
                verdicts, spent = board.follow(stream.samples, share)
                if "centroids" in board.status()["slots"]:
                    verdicts = _without_states(verdicts, host)
                self.mismatches += sum(a != b for a, b in zip_longest(host, verdicts))
                self.times += spent
            total += score(stream.expected, fires_of(verdicts), len(stream.samples), rate_of(input))
        called: Any = learner.best_classes(model, [clip.samples for clip in clips]) if clips else []
        untaught = sorted({take.label for take in takes} - set(model.classes))
        more = {"events": total.to_json(model.classes), "unknown": 0.0}
        more["untaught"] = {"labels": untaught} if untaught else None
        return np.array([clip.label for clip in clips], int), np.array(called, int), more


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
            ends, before = clocks[a:b] - start, labels[:a][-1:]
            shown.append(Shown(takes[at].label, labels[a:b], ends, before, start > 0))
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


def silent_labels(model: Model, takes: Sequence[Take]) -> set[str]:
    """The labels for which an events model should fire nothing: backgrounds, and untaught ones."""
    untaught = {take.label for take in takes} - set(model.classes)
    return untaught | set(compress(model.classes, background_of(model)))


def event_streams(model: Model, takes: Sequence[Take]) -> tuple[list[Clip], list[LabelledSignal]]:
    """The takes' clips of taught classes, and streams that hold all of the takes."""
    input, rng = timed(model.input, takes), np.random.default_rng(0)
    learner, silent = event_learner(input.front_end.name), silent_labels(model, takes)
    # Where the cutter sees no repeat, the label still says that there is one.
    cut = cut_clips(learner, input, takes, model.classes, silent, at_least_one=True)
    every = [clip for own in cut for clip in own]
    parts = as_recorded(every, range(len(every)), background_of(model))
    shuffled = (parts[index] for index in rng.permutation(len(parts)))
    taught = [clip for clip in every if clip.label != NOTHING]
    return taught, list(with_rests(learner, input, shuffled, rng))


def _untaught(model: Model, takes: Sequence[Take], shown: list[Shown]) -> dict[str, Any] | None:
    """The labels that the model was not taught, and how often it shows them as unknown."""
    if not (others := [take for take in takes if take.label not in model.classes]):
        return None
    unknown = np.concatenate(
        [each.labels == NONE for each in shown if each.truth not in model.classes]
        or [model.judge(integers(take, model.input)).unknown for take in others]
    )
    return {
        "labels": sorted({take.label for take in others}),
        "windows": len(unknown),
        "unknown": float(np.mean(unknown != 0)) if len(unknown) else None,
    }


def _without_states(verdicts: list[Verdict], host: list[Verdict]) -> list[Verdict]:
    """The verdicts without the fields that centroids fill, and the verdicts that they add."""
    clocks = {verdict.clock for verdict in host}
    return [
        verdict._replace(state=NONE, anomaly=0, alarm=0)
        for verdict in verdicts
        if verdict.clock in clocks or verdict.event != NONE
    ]
