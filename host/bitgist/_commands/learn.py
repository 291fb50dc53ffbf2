"""`learn`: a board learns its machine by itself, and then arms its own alarm."""

import math
from pathlib import Path
from typing import Any

from bitgist._board.stream import RecordStream, require_sensor
from bitgist._cluster import editing
from bitgist._cluster.baseline import too_short
from bitgist._commands import baseline as baselines
from bitgist._commands.alarms import rows_of
from bitgist._commands.session import Session
from bitgist._errors import BitgistError
from bitgist._folder.baselines import Record, Version, board_key
from bitgist._folder.windows import Shape, fit_input
from bitgist._importers.table import ReadOptions
from bitgist._words import duration
from bitgist_shared import messages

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
    folder, played = session.workspace.folder, None
    given = {"pin": pin, "danger_pin": danger_pin}
    pins: dict[str, Any] = {
        k: baselines.free_pin(folder, name) for k, name in given.items() if name
    }
    if takes := session.replayed(replay, options):
        with session.notes() as notify:
            played = session.replay_of(takes, fit_input(takes, Shape(features="vibration"), notify))
    with session.playing(played) as client:
        before = baselines.on_board(session)
        _lesson(session, math.ceil(60 * minutes), pin or "", danger_pin or "")
        if not (learnt := client.armed()):
            raise BitgistError(
                "no state lasted for 30 windows, so the board is not armed; let the machine run "
                "steadily, and learn for longer"
            )
        record = Record.brought(board_key(client.status()["id"]), learnt, before)
        if old := before and before.last_alarm:  # which a board forgets if a lesson fails
            learnt = editing.configured(editing.inheriting(learnt, old.centroids), **pins)
        baselines.change(session, record, Version.of(learnt), attached=True)
    assert learnt.baseline
    for text in too_short(learnt.baseline, remedy="learn for longer"):
        session.reporter.warn(text)
    return {"states": list(learnt.names), "baseline": rows_of(learnt.baseline)}


def _lesson(session: Session, seconds: int, pin: str, danger_pin: str) -> None:
    """Start a lesson, and return when the board has ended it."""
    client = session.client
    require_sensor(client.status())
    client.learn(seconds, pin, danger_pin)
    session.reporter.note(
        f"The board learns for {duration(seconds)}, and then arms itself. Take the "
        "machine through all its healthy states. Ctrl-C or a power cut does not stop the board."
    )
    if not (input := client.lesson()):  # a replay can be over already
        return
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
