"""`deploy` and `watch`: sending a model to a board, and reading what the board decides."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bitgist._board import catalog
from bitgist._board.client import Client, Progress, malformed
from bitgist._board.stream import RecordStream
from bitgist._board.virtual import Replay
from bitgist._cluster.baseline import Centroids
from bitgist._commands import encoders, slots
from bitgist._commands.evaluate import as_played
from bitgist._commands.playing import timed
from bitgist._commands.session import Session
from bitgist._commands.slots import fetch
from bitgist._core.input import Input
from bitgist._core.model import Model, Verdict
from bitgist._core.sensitivity import NearMisses, sensitivities_of
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically
from bitgist._folder.takes import Take
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace, read_json, read_stored
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify
from bitgist_shared import messages, verdicts

_MOST_KEPT = 20  # models, for --undo
_LOOKED_AT = 30  # takes
_LEAST_GRAVITY = 0.4  # g: a take's mean holds about 1, unless the sensor tumbles throughout

Reading = dict[str, Any]


@dataclass(frozen=True)
class Deployed:
    """What a board decides with."""

    model: Model | None
    centroids: Centroids | None

    @classmethod
    def on(cls, client: Client, workspace: Workspace | None) -> Self:
        idle = client.status()["problems"]
        model = centroids = None
        if "model" not in idle:
            model = fetch(client, workspace, "model", Model.from_bytes)
        if "centroids" not in idle:
            centroids = fetch(client, workspace, "centroids", Centroids.from_bytes)
        if not (model or centroids):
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
            if news or not (self.model and self.model.fires):
                yield reading

    def reading(self, verdict: Verdict, time: float) -> Reading:
        reading: Reading = {"time": round(time, 6), "event": None, "alarm": bool(verdict.alarm)}
        reading["level"] = verdicts.LEVELS[verdict.alarm]
        if self.model:
            classes, unknown = self.model.classes, verdict.label == verdicts.NONE
            reading["label"] = unknown_label(classes) if unknown else classes[verdict.label]
            reading["unknown"] = unknown
            reading["confidence"] = verdict.label_confidence / 100
            reading["best"] = None if verdict.best == verdicts.NONE else classes[verdict.best]
            reading["best_confidence"] = verdict.confidence / 100
            if verdict.event != verdicts.NONE:
                reading["event"] = classes[verdict.event]
        if self.centroids:
            known = verdict.state != verdicts.NONE
            reading["state"] = self.centroids.names[verdict.state] if known else None
            reading["anomaly"] = verdict.anomaly
        return reading


class Watch(NamedTuple):
    """What `watch` returns. Closing `readings` stops the listening."""

    readings: Generator[Reading, None, None]
    labels: tuple[str, ...]  # that a reading may show, the one for unknown last
    fires: bool  # whether the readings are events


def deploy(
    session: Session,
    replay: Path | None = None,
    options: ReadOptions | None = None,
    undo: bool = False,
) -> dict[str, Any]:
    """Send the folder's model, or the one before. The board also sketches, if it has room."""
    return _deploy(session, session.replayed(replay, options), undo)


def watch(
    session: Session,
    count: int | None = None,
    replay: Path | None = None,
    deploy_first: bool = False,
    options: ReadOptions | None = None,
    undo: bool = False,
    near: bool = False,
) -> Watch:
    """What the board decides from its own sensor, or from a replay, as it happens."""
    replayed = session.replayed(replay, options)
    if deploy_first:
        _deploy(session, replayed, undo)
    deployed = Deployed.on(session.client, session.workspace)
    model, playing = deployed.model, None
    if near:
        sensitivities_of(model or session.workspace.load("model"))  # refuses one that has none
    if replayed:
        playing = session.replay_of(replayed, timed(deployed.input, replayed))
    if playing and model:
        playing = playing._replace(takes=as_played(model, replayed, playing.takes))
    labels = (*model.classes, unknown_label(model.classes)) if model else ()
    return Watch(_readings(session, playing, count, near), labels, bool(model and model.fires))


def _readings(
    session: Session, replay: Replay | None, count: int | None, near: bool
) -> Generator[Reading, None, None]:
    with session.playing(replay) as client:
        deployed = Deployed.on(client, session.workspace)  # a replay may not suit every slot
        stream = RecordStream(client, messages.VERDICTS, verdicts.BYTES, deployed.input)
        with session.listening(stream):
            yield from islice(deployed.readings(_heard(stream, session.reporter.warn), near), count)


def _heard(stream: RecordStream, warn: Notify) -> Iterator[tuple[Verdict, float]]:
    """Each verdict, with its time in seconds."""
    told = None
    for records in stream:
        if stream.sensor_error and stream.sensor_error != told:
            warn(f"waiting for the sensor: {stream.sensor_error}")
        told = stream.sensor_error
        for record in records:
            verdict = Verdict.unpack(record.content)
            yield verdict, stream.seconds(verdict.clock)


def _deploy(session: Session, replayed: Sequence[Take], undo: bool) -> dict[str, Any]:
    workspace, reporter = session.workspace, session.reporter
    model = _go_back(session) if undo else workspace.load("model")
    with session.notes() as notify:
        sketcher = encoders.sketcher_for(workspace, model.input, notify)
    if board := catalog.load_installation(workspace.folder):
        for misfit in board.misfits(len(model.to_bytes()), model.input.front_end.name):
            reporter.warn(misfit)
    client = session.client
    with reporter.progress("Sending the model") as update:
        send_model(session, model, update)
    size, status = len(model.to_bytes()), client.status()
    reporter.say(
        f"The board runs the model ({size:,} bytes) on the {status['tier']} tier, "
        "and computes what the host does."
    )
    if sketcher:
        slots.start_sketching(client, workspace, sketcher, reporter.note)
    warn_of_idle_slots(session, client)
    if (sensor := status["sensor"]) and not replayed:
        if not model.input.rate_hz:
            reporter.warn(
                "the training files gave no rate, so the model is right only if theirs was "
                f"{sensor['rate_hz']:g} Hz; `import --rate` says what it was"
            )
        if "g" in model.input.units and (
            doubt := gravity_doubt(workspace.takes.all(), model.input)
        ):
            reporter.warn(doubt)
    return {"model_bytes": size, "tier": status["tier"], "classes": model.classes}


def send_model(session: Session, model: Model, progress: Progress = lambda _: None) -> None:
    """Put a model on the board, and keep both it and the one that it replaces."""
    workspace, client = session.workspace, session.client
    if not client.holds("model", model):
        session.keep_alarm(model)
        with suppress(BitgistError):  # a damaged model must not stop a new one
            kept = _kept(workspace)
            if not (kept and client.holds("model", read_stored(kept[-1], "model"))):
                _keep(workspace, fetch(client, workspace, "model", Model.from_bytes))
        client.install("model", model, progress)
    _keep(workspace, model)


def _go_back(session: Session) -> Model:
    """Put the model before on the board, and in the folder too if that has the one it replaces."""
    workspace, client = session.workspace, session.client
    kept, running = _kept(workspace), fetch(client, workspace, "model", Model.from_bytes)
    undone = [kept.pop()] if kept and running and _is(kept[-1], running) else []
    if not kept:
        raise BitgistError(f"no earlier model was deployed from {workspace.where}")
    model: Model = read_stored(kept[-1], "model")
    slots.ensure(client, "model", model)
    with workspace.locked():
        if running:
            path = workspace.retire(f"model-{running.fingerprint}", running)
            session.reporter.note(f"the model that the board ran is kept as {path}")
        if running and _is(workspace.path("model"), running):
            workspace.save("model", model)
            if (measured := kept[-1].with_suffix(".json")).exists():
                workspace.save_json("training", read_json(measured))
        _drop(undone)
    return model


def _kept(workspace: Workspace) -> list[Path]:
    """The models that were deployed from the folder, oldest first."""
    return sorted(workspace.folder.glob("deployed/[0-9]*.bitgist"))


def _is(path: Path, model: Model) -> bool:
    return path.is_file() and path.read_bytes() == model.to_bytes()


def _keep(workspace: Workspace, model: Model | None) -> None:
    with workspace.locked():
        if not model or ((kept := _kept(workspace)) and _is(kept[-1], model)):
            return
        path, measured = workspace.add("deployed", model), workspace.folder / "training.json"
        if _is(workspace.path("model"), model) and measured.is_file():
            write_atomically(path.with_suffix(".json"), measured.read_bytes())
        _drop(_kept(workspace)[:-_MOST_KEPT])


def _drop(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()
        path.with_suffix(".json").unlink(missing_ok=True)


def warn_of_idle_slots(session: Session, client: Client) -> None:
    for slot, problem in client.status()["problems"].items():
        session.reporter.warn(f"the board's {slot} is idle: {problem}")


def gravity_doubt(takes: Sequence[Take], input: Input) -> str | None:
    """A warning if the takes lack gravity: phones subtract it, which no accelerometer does."""
    axes = [index for index, unit in enumerate(input.units) if unit == "g"][:3]
    raw = [take for take in takes if take.rows]
    if len(axes) < 3 or not raw or input.vectors:
        return None
    scale = np.broadcast_to(input.scale, input.channels)
    means = [
        (integers(take, input, lambda _: None).mean(axis=0) / scale)[axes]
        for take in raw[:: -(-len(raw) // _LOOKED_AT)]
    ]
    if np.median(np.linalg.norm(means, axis=1)) >= _LEAST_GRAVITY:
        return None
    return (
        "the takes hold acceleration without gravity, and a board's accelerometer includes it, so "
        "its labels will be wrong; import the total acceleration, or `bitgist record` on the board"
    )


def unknown_label(classes: Iterable[str]) -> str:
    """What is shown for something that was not taught. No class has this name."""
    label, taken = "unknown", set(classes)
    while label in taken:
        label = f"({label})"
    return label
