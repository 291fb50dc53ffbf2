"""Sending the folder's model to a board, and watching what the board decides."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from bitgist._board import installed
from bitgist._board.client import Client
from bitgist._files.takes import Take
from bitgist._workflow import boards, calibrating
from bitgist._workflow.doubts import gravity_doubt
from bitgist._workflow.evaluating_events import as_played
from bitgist._workflow.playing import timed
from bitgist._workflow.readings import Deployed, Reading, heard
from bitgist._workflow.session import Session


class Watching(NamedTuple):
    deployed: Deployed
    readings: Iterator[Reading]


def deploy(session: Session, replayed: Sequence[Take] = ()) -> dict[str, Any]:
    """What `deploy --json` prints. The board also starts to sketch, if it has room."""
    workspace, audience = session.workspace, session.audience
    model = workspace.load("model")
    with session.notes() as notify:
        sketcher = calibrating.sketcher_for(workspace, model.input, notify)
    if board := installed.load(workspace.folder):
        for misfit in board.misfits(len(model.to_bytes()), model.input.front_end.title):
            audience.warn(misfit)
    client = session.client
    with audience.progress("Sending the model") as update:
        boards.ensure(client, "model", model, update)
    size, status = len(model.to_bytes()), client.status()
    audience.say(
        f"The board runs the model ({size:,} bytes) on the {status['tier']} tier, "
        "and computes what the host does."
    )
    if sketcher:
        boards.start_sketching(client, workspace, sketcher, audience.note)
    warn_of_idle_slots(session, client)
    if (sensor := status["sensor"]) and not replayed:
        if not model.input.rate_hz:
            audience.warn(
                "the training files gave no rate, so the model is right only if theirs was "
                f"{sensor['rate_hz']:g} Hz; `import --rate` says what it was"
            )
        if "g" in model.input.units and (
            doubt := gravity_doubt(workspace.takes.all(), model.input)
        ):
            audience.warn(doubt)
    return {"model_bytes": size, "tier": status["tier"], "classes": model.classes}


def warn_of_idle_slots(session: Session, client: Client) -> None:
    for slot, problem in client.status()["problems"].items():
        session.audience.warn(f"the board's {slot} is idle: {problem}")


@contextmanager
def watching(session: Session, replayed: Sequence[Take] = ()) -> Iterator[Watching]:
    """The readings of the board's own sensor, or of the takes that it is to replay."""
    workspace, replay = session.workspace, None
    if replayed:
        deployed = Deployed.on(session.client, workspace)
        replay = session.replay_of(replayed, timed(deployed.input, replayed))
        if replay and deployed.model:
            replay = replay._replace(takes=as_played(deployed.model, replayed, replay.takes))
    with session.playing(replay) as client:
        deployed = Deployed.on(client, workspace)
        with closing(heard(client, deployed, session.audience.warn)) as readings:
            yield Watching(deployed, readings)
