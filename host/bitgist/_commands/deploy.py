"""`deploy`: sending a model to a board, and going back to the one before."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from bitgist._board import catalog
from bitgist._board.client import Client, Progress
from bitgist._commands import encoders, slots
from bitgist._commands.session import Session
from bitgist._core.model import Model
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically
from bitgist._folder.workspace import Workspace, read_json, read_stored
from bitgist._importers.table import ReadOptions

_MOST_KEPT = 20  # models, for --undo


def deploy(
    session: Session, options: ReadOptions, replay: Path | None = None, undo: bool = False
) -> dict[str, Any]:
    """Send the folder's model, or the one before. The board also sketches, if it has room."""
    return send(session, undo, replays=bool(session.replayed(replay, options)))


def send(session: Session, undo: bool, replays: bool) -> dict[str, Any]:
    workspace, reporter = session.workspace, session.reporter
    model = _go_back(session) if undo else workspace.load("model")
    size, sketcher = len(model.to_bytes()), encoders.sketcher_for(workspace, model.input)
    if board := catalog.load_installation(workspace.folder):
        for misfit in board.misfits(size, model.input.front_end.name):
            reporter.warn(misfit)
    client = session.client
    with reporter.progress("Sending the model") as update:
        send_model(session, model, update)
    status = client.status()
    reporter.say(
        f"The board runs the model ({size:,} bytes) on the {status['tier']} tier, "
        "and computes what the host does."
    )
    if sketcher:
        slots.start_sketching(client, workspace, sketcher)
    warn_of_idle_slots(session, client)
    if status["sensor"] and not replays:
        if not model.input.rate_hz:
            reporter.warn(
                "the training files gave no rate, so the model is right only if theirs was "
                f"{status['sensor']['rate_hz']:g} Hz; `import --rate` says what it was"
            )
        training = workspace.find_json("training") or {}
        if training.get("model") == model.fingerprint and training.get("sensor_doubt"):
            reporter.warn(training["sensor_doubt"])
    return {"model_bytes": size, "tier": status["tier"], "classes": model.classes}


def send_model(session: Session, model: Model, progress: Progress = lambda _: None) -> None:
    """Put a model on the board, and keep both it and the one that it replaces."""
    workspace, client = session.workspace, session.client
    if not client.holds("model", model):
        session.client.keep_alarm(model)
        with suppress(BitgistError):  # a damaged model must not stop a new one
            kept = _kept(workspace)
            if not (kept and client.holds("model", read_stored(kept[-1], "model"))):
                _keep(workspace, slots.fetch(client, workspace, "model"))
        client.install("model", model, progress)
    _keep(workspace, model)


def _go_back(session: Session) -> Model:
    """Put the model before on the board, and in the folder too if that has the one it replaces."""
    workspace, client = session.workspace, session.client
    kept, running = _kept(workspace), slots.fetch(client, workspace, "model")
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
