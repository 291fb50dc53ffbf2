"""Finding the baseline that a command means, and changing it on the board and in the folder."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bitgist._board import sensors
from bitgist._cluster import decode
from bitgist._cluster.baseline import Baseline
from bitgist._commands import slots
from bitgist._commands.deploy import warn_of_idle_slots
from bitgist._commands.session import Session
from bitgist._errors import BitgistError
from bitgist._fleet import ranking
from bitgist._folder.baselines import Baselines, Record, Version, board_key
from bitgist._folder.workspace import Workspace

_SENSOR_PINS = ("sda", "scl", "sck", "mosi", "miso", "cs", "ws", "sd")


def has_board(session: Session) -> bool:
    """Whether there is a board to talk to. A folder goes on with the virtual one that it armed."""
    cables = [each.cable for each in Baselines.load(session.workspace).records if each.cable]
    if not session.port and cables[-1:] == ["virtual"]:
        session.port = "virtual"
    return bool(session.port or cables)


def on_board(session: Session) -> Record | None:
    """The record that the session's board is armed with.

    A board that was armed elsewhere, or has learnt or accepted by itself, brings its own.
    """
    status = session.client.status()
    board, held = board_key(status["id"]), status["slots"].get("centroids")
    record = Baselines.load(session.workspace).armed_on(board, held and held["crc"])
    known = held and record and record.knows(held["crc"])
    if held and not known and "centroids" not in status["problems"]:
        centroids = slots.fetch(session.client, None, "centroids")
        assert centroids
        record = Record.brought(board, centroids, record)
    return record and replace(record, boards=sorted({*record.boards, board}))


def chosen(session: Session, owner: str | None, by_board: bool) -> tuple[Record, bool]:
    """The baseline that is named, or else the board's; and whether that board is to be sent it."""
    workspace, store = session.workspace, Baselines.load(session.workspace)
    names = {board: each.name for board, each in ranking.members(workspace).items()}
    attached = by_board and not owner
    if attached:
        has_board(session)
        record = on_board(session) or store.of(session.client.status()["id"])
    elif owner:
        board = next((board for board, name in names.items() if name == owner), owner)
        record = store.named(owner) or store.armed_on(board) or store.named(board)
    else:
        sketch = workspace.latest_sketch() if workspace.sketch_paths() else None
        record = store.for_sketch(sketch)
    if record and record.current.centroids.baseline:
        return record, attached
    owners = [names.get(e.owner, e.owner) for e in store.records if e.boards or e.draft]
    if not record and not attached and owners:
        raise BitgistError(f"say which baseline with --baseline; there are {', '.join(owners)}")
    whose = "for this board " * attached
    raise BitgistError(
        f"there is no baseline {whose}in {workspace.where}; run `bitgist cluster --deploy` first"
    )


def arm(session: Session, record: Record, version: Version) -> Record:
    """Send a version to the board, which goes on sketching, and return the record after that."""
    client, sketcher = session.client, session.workspace.find("sketcher")
    centroids = version.centroids
    slots.ensure(client, "centroids", centroids)
    ours = sketcher and sketcher.hash == centroids.sketcher
    status = client.status()
    if ours and ("sketcher" not in status["slots"] or "sketcher" in status["problems"]):
        slots.start_sketching(client, session.workspace, sketcher)
    warn_of_idle_slots(session, client)
    cable = "virtual" if session.port == "virtual" else "attached"
    return replace(record.in_force(version, [board_key(status["id"])]), cable=cable)


def change(session: Session, record: Record, version: Version, attached: bool) -> None:
    """Put a version in force: on the board first, so that a refusal changes nothing here."""
    if attached:
        record = arm(session, record, version)
    else:
        record = record.in_force(version) if record.history else replace(record, draft=version)
    if len(record.boards) > attached or not attached:
        session.reporter.note(
            "The folder has changed. `bitgist fleet deploy` sends that to boards with no cable."
        )
    save(session.workspace, record, version)


def save(workspace: Workspace, record: Record, shown: Version) -> None:
    """Store a record. centroids.bitgist and clusters.json are copies, for other programs."""
    centroids = shown.centroids
    with workspace.locked():
        Baselines.put(workspace, record)
        workspace.save("centroids", centroids)
        if facts := shown.facts:
            learnt = summary(centroids.baseline, facts) if centroids.baseline else {}
            workspace.save_json("clusters", facts | learnt | {"armed": record.cable})


def free_pin(folder: Path, name: str) -> str:
    """The pin's name as a baseline holds it. One of the sensor's own is refused."""
    if not re.fullmatch(r"\w{1,10}", name, re.ASCII):
        raise BitgistError(f"{name!r} is no pin; give its number, or a name such as LED")
    given = sensors.settings_of(folder)
    used = [given.get(key) for key in _SENSOR_PINS] + list(given.get("adc_pins", ()))
    if name in map(str, used):
        raise BitgistError(f"the sensor is on pin {name}; choose another for the alarm")
    return "" if name.lower() == "none" else name


def summary(baseline: Baseline, shown: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of clusters.json that follow from a baseline."""
    windows, space, means = baseline.windows(), baseline.space, decode.pooled_states(baseline).means
    described = decode.describe(baseline)
    facts: dict[str, object] = {}
    if space.is_machine:
        facts = {"centroids": space.features(means).tolist()}
    elif isinstance(old := shown.get("descriptions"), list):
        described = [*old, *["accepted later"] * len(windows)][: len(windows)]
    return facts | {
        "k": len(windows),
        "names": list(baseline.names),
        "weights": (windows / windows.sum()).tolist(),
        "descriptions": described,
        "hours": space.hop_s and (windows * space.hop_s / 3600).tolist(),
        "velocity_mm_s": [space.velocity(mean) if space.is_machine else None for mean in means],
    }
