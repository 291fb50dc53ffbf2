"""`watch`: what a board decides, as it happens."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bitgist._board.client import Client, malformed
from bitgist._board.stream import RecordStream
from bitgist._board.virtual import Replay
from bitgist._classify.events import with_rests
from bitgist._classify.examples import event_learner, rate_of
from bitgist._classify.scoring import LabelledSignal
from bitgist._cluster.baseline import Centroids
from bitgist._commands.deploy import send
from bitgist._commands.evaluate import silent_labels
from bitgist._commands.session import Reporter, Session
from bitgist._commands.slots import running
from bitgist._core.input import Input
from bitgist._core.model import Model, Verdict
from bitgist._core.sensitivity import NearMisses, sensitivities_of
from bitgist._errors import BitgistError
from bitgist._folder.inputs import timed
from bitgist._folder.takes import Take
from bitgist._folder.windows import unbroken
from bitgist._folder.workspace import Workspace
from bitgist._importers.table import ReadOptions
from bitgist_shared import messages, verdicts

Reading = dict[str, Any]


class Deployed(NamedTuple):
    """What a board decides with."""

    model: Model | None
    centroids: Centroids | None

    @classmethod
    def on(cls, client: Client, workspace: Workspace | None) -> Self:
        model = running(client, workspace, "model")
        if not (centroids := running(client, workspace, "centroids")) and not model:
            idle = client.status()["problems"]
            reason = "; ".join(f"its {slot} is {problem}" for slot, problem in idle.items())
            raise BitgistError(
                f"the board runs no model{reason and f' ({reason})'}; run `bitgist deploy`"
            )
        return cls(model, centroids)

    @property
    def input(self) -> Input:
        deciding = self.model or self.centroids
        assert deciding
        return deciding.input

    @property
    def fires(self) -> bool:
        return bool(self.model and self.model.fires)

    def readings(
        self, timed: Iterable[tuple[Verdict, float]], near: bool = False
    ) -> Iterator[Reading]:
        """One for each window; with an events model, for each event and each change of alarm.

        With `near`, also one for each event that nearly fired.
        """
        level, misses = "ok", NearMisses(self.model) if near and self.model else None
        for verdict, time in timed:
            try:
                reading = self.reading(verdict, time)
                if misses:
                    reading["near"] = misses.ended_by(verdict)
            except LookupError:
                raise malformed("label") from None
            news = reading["event"] is not None or reading["level"] != level or reading.get("near")
            level = reading["level"]
            if news or not self.fires:
                yield reading

    def reading(self, verdict: Verdict, time: float) -> Reading:
        def name(names: Sequence[str], index: int) -> str | None:
            return None if index == verdicts.NONE else names[index]

        reading: Reading = {"time": round(time, 6), "event": None, "alarm": bool(verdict.alarm)}
        reading["level"] = verdicts.LEVELS[verdict.alarm]
        if self.model:
            classes, unknown = self.model.classes, verdict.label == verdicts.NONE
            reading["label"] = unknown_label(classes) if unknown else classes[verdict.label]
            reading["unknown"] = unknown
            reading["confidence"] = verdict.label_confidence / 100
            reading["best"] = name(classes, verdict.best)
            reading["best_confidence"] = verdict.confidence / 100
            reading["event"] = name(classes, verdict.event)
        if self.centroids:
            reading["state"] = name(self.centroids.names, verdict.state)
            reading["anomaly"] = verdict.anomaly
        return reading


class Watch(NamedTuple):
    """What `watch` returns. Closing `readings` stops the listening."""

    readings: Generator[Reading, None, None]
    labels: tuple[str, ...]  # that a reading may show, the one for unknown last
    fires: bool  # whether the readings are events


def watch(
    session: Session,
    options: ReadOptions,
    count: int | None = None,
    replay: Path | None = None,
    deploy_first: bool = False,
    undo: bool = False,
    near: bool = False,
) -> Watch:
    """What the board decides from its own sensor, or from a replay, as it happens."""
    replayed = session.replayed(replay, options)
    if deploy_first:
        send(session, undo, replays=bool(replayed))
    deployed = Deployed.on(session.client, session.workspace)
    model = deployed.model
    if near:
        sensitivities_of(model or session.workspace.load("model"))  # refuses one with none
    playing = as_replay(replayed, deployed.input, model) if replayed else None
    labels = (*model.classes, unknown_label(model.classes)) if model else ()
    return Watch(_readings(session, playing, count, near), labels, deployed.fires)


def as_replay(takes: Sequence[Take], input: Input, model: Model | None) -> Replay:
    """The takes as unbroken recordings. An event fires only if rest follows, so files end in some.

    Clips that are too short to fire alone get rest before them too. Longer ones keep their times.
    """
    input, rng = timed(input, takes), np.random.default_rng(0)
    if not (model and model.fires):
        return Replay(input, [each.samples for each in unbroken(takes, input)])
    learner = event_learner(model.input.front_end.name)
    found = list(unbroken(takes, input, silent_labels(model, takes)))
    played = [each.samples for each in found]
    if min(map(len, played)) <= 2 * input.window:
        parts = (LabelledSignal(samples, []) for samples in played)
        return Replay(input, [each.samples for each in with_rests(learner, input, parts, rng)])
    rows = round(learner.rest_s[0] * rate_of(input))
    for at, (run, samples, _) in enumerate(found):
        if run[-1] + 1 == len(takes) or takes[run[-1] + 1].source != takes[run[-1]].source:
            rest = learner.pause(input, samples, samples[::-1], rows, rng)
            played[at] = np.concatenate([samples, rest])
    return Replay(input, played)


def _readings(
    session: Session, replay: Replay | None, count: int | None, near: bool
) -> Generator[Reading, None, None]:
    with session.playing(replay) as client:
        deployed = Deployed.on(client, session.workspace)  # a replay may not suit every slot
        stream = RecordStream(client, messages.VERDICTS, verdicts.BYTES, deployed.input)
        with session.listening(stream):
            yield from islice(deployed.readings(_heard(stream, session.reporter), near), count)


def _heard(stream: RecordStream, reporter: Reporter) -> Iterator[tuple[Verdict, float]]:
    """Each verdict, with its time in seconds."""
    told = None
    for records in stream:
        if stream.sensor_error and stream.sensor_error != told:
            reporter.warn(f"waiting for the sensor: {stream.sensor_error}")
        told = stream.sensor_error
        for record in records:
            verdict = Verdict.unpack(record.content)
            yield verdict, stream.seconds(verdict.clock)


def unknown_label(classes: Iterable[str]) -> str:
    """What is shown for something that was not taught. No class has this name."""
    label, taken = "unknown", set(classes)
    while label in taken:
        label = f"({label})"
    return label
