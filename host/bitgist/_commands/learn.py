"""`learn`: a board learns its machine by itself, and then arms its own alarm."""

import math
from pathlib import Path
from typing import Any

from bitgist._board.client import Client
from bitgist._board.stream import RecordStream, require_sensor
from bitgist._cluster import baseline as learning
from bitgist._commands import baseline as baselines
from bitgist._commands.alarms import rows_of
from bitgist._commands.session import Session
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.windows import Shape, fit_input
from bitgist._importers.table import ReadOptions
from bitgist._words import duration
from bitgist_shared import container, messages
from bitgist_shared.inputs import InputView

_MOST_MINUTES = 525_600


def learn(
    session: Session,
    minutes: float,
    *,
    pin: str | None = None,
    danger_pin: str | None = None,
    replay: Path | None = None,
    options: ReadOptions | None = None,
) -> dict[str, Any]:
    """Have the board learn for this long, and wait for it. It goes on if the host does not."""
    if not 0 < minutes <= _MOST_MINUTES:
        raise BitgistError(f"--minutes is above 0, and at most {_MOST_MINUTES:,}")
    workspace, played = session.workspace, None
    pins = [
        name and (baselines.free_pin(workspace.folder, name) or "none")
        for name in (pin, danger_pin)
    ]
    if takes := session.replayed(replay, options):
        with session.notes() as notify:
            played = session.replay_of(takes, fit_input(takes, Shape(features="vibration"), notify))
    with session.playing(played) as client:
        lesson(session, math.ceil(60 * minutes), pins[0] or "", pins[1] or "")
        record = baselines.on_board(session) if "centroids" in client.status()["slots"] else None
        if not record or not (baseline := record.current.centroids.baseline):
            raise BitgistError(
                "no state lasted for 30 windows, so the board is not armed; let the machine run "
                "steadily, and learn for longer"
            )
        baselines.change(session, record, record.current, attached=True)
    for text in learning.too_short(baseline, remedy="learn for longer"):
        session.reporter.warn(text)
    return {"states": list(baseline.names), "baseline": rows_of(baseline, baseline.windows())}


def lesson_input(client: Client) -> Input:
    """The input that a board has chosen for the lesson that it is having."""
    return Input.from_view(InputView(container.unpack(client.read("learning") or b"", "sums")))


def lesson(session: Session, seconds: int, pin: str, danger_pin: str) -> None:
    """Start a lesson, and return when the board has ended it."""
    client = session.client
    require_sensor(client.status())
    client.learn(seconds, pin, danger_pin)
    session.reporter.note(
        f"The board learns for {duration(seconds)}, and then arms itself. Take the "
        "machine through all its healthy states. Ctrl-C or a power cut does not stop the board."
    )
    input = lesson_input(client)
    windows, done = seconds * (input.rate_hz or 0) / input.hop, 0
    try:
        with (
            session.reporter.progress("Learning") as update,
            RecordStream(client, messages.TICKS, 0, input) as stream,
        ):
            for records in stream:
                update((done := done + len(records)) / windows)
                if records and "learning" not in client.status()["sums"]:
                    return
    except BitgistError:
        # A board in which nothing lasted may have nothing left to sample for.
        if "learning" in client.status()["slots"]:
            raise
    client.learn(0)  # the recording has ended
