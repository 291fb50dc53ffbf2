"""Finding the baseline that a command means, and changing it on the board and in the folder."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board import sensors
from bitgist._cluster.baseline import Centroids
from bitgist._commands import slots
from bitgist._commands.deploy import warn_of_idle_slots
from bitgist._commands.session import Session
from bitgist._errors import BitgistError
from bitgist._fleet.store import members
from bitgist._folder.baselines import Baselines, Record, Version, board_key
from bitgist._folder.workspace import Workspace
from bitgist._words import note

_SENSOR_PINS = ("sda", "scl", "sck", "mosi", "miso", "cs", "ws", "sd")


class Chosen:
    """The baseline that is named; or else the attached board's, or that of the latest sketch."""

    def __init__(self, session: Session, owner: str | None, by_board: bool = False) -> None:
        workspace, store = session.workspace, Baselines(session.workspace)
        names = {key: member.name for key, member in members(workspace).items()}
        board = attach(session, store) if not owner and (by_board or session.port) else None
        if owner:
            key = next((key for key, name in names.items() if name == owner), owner)
            record = store.records.get(owner) or store.armed_on(key) or store.records.get(key)
        elif board:
            record = store.armed_on(board) or store.meant_for(board)
        else:
            latest = workspace.latest_sketch() if workspace.sketch_paths() else None
            record = store.for_sketch(latest)
        if not (record or board) and store.records:
            owners = ", ".join(names.get(each, each) for each in store.records)
            raise BitgistError(f"say which baseline with --baseline; there are {owners}")
        if not (record and (baseline := record.current.centroids.baseline)):
            raise BitgistError(
                f"there is no baseline {'for this board ' * bool(board)}in {workspace.where}; "
                "run `bitgist cluster --deploy` first"
            )
        self._session, self._store, self._board = session, store, board
        self.record, self.centroids, self.baseline = record, record.current.centroids, baseline

    def change(self, centroids: Centroids) -> None:
        version = self.record.current.changed(centroids)
        if self._board or self.record.history:
            enforce(self._session, self._store, self.record, version, self._board)
        else:
            self._store.records[self.record.owner] = replace(self.record, draft=version)
            save(self._session.workspace, self._store, version)
        assert centroids.baseline
        self.centroids, self.baseline = centroids, centroids.baseline


def has_board(session: Session) -> bool:
    """Whether there is a board to talk to. A folder goes on with the virtual one that it armed."""
    cables = list(Baselines(session.workspace).cables.values())
    if not session.port and cables[-1:] == ["virtual"]:
        session.port = "virtual"
    return bool(session.port or cables)


def attach(session: Session, store: Baselines) -> str:
    """The key of the session's board. The store takes up what that has been armed with."""
    status = session.client.status()
    board = board_key(status["id"])
    if held := status["slots"].get("centroids"):
        store.recognise(board, held["crc"])
        if not (store.knows(held["crc"]) or "centroids" in status["problems"]):
            store.adopt(board, slots.fetch(session.client, None, "centroids"))
    return board


def enforce(
    session: Session, store: Baselines, record: Record, version: Version, board: str | None
) -> None:
    """Put a version in force: on the board first, so that a refusal changes nothing here."""
    if board:
        client, sketcher = session.client, session.workspace.find("sketcher")
        slots.ensure(client, "centroids", version.centroids)
        ours, status = sketcher and sketcher.hash == version.centroids.sketcher, client.status()
        if ours and ("sketcher" not in status["slots"] or "sketcher" in status["problems"]):
            slots.start_sketching(client, session.workspace, sketcher)  # so that drift can be seen
        warn_of_idle_slots(session, client)
        store.cables[board] = "virtual" if session.port == "virtual" else "attached"
    store.enforce(record, version, board)
    if not board or [*store.armed.values()].count(record.owner) > 1:
        note("The folder has changed. `bitgist fleet deploy` sends that to boards with no cable.")
    save(session.workspace, store, version)


def save(workspace: Workspace, store: Baselines, shown: Version) -> None:
    """Save the store. centroids.bitgist and clusters.json are copies, for other programs."""
    with workspace.locked():
        store.save()
        workspace.save("centroids", shown.centroids)
        if shown.facts:
            workspace.save_json("clusters", summary(shown))


def pins(folder: Path, **names: str | None) -> dict[str, Any]:
    """Those of the pins that are given, as a baseline holds them. The sensor's own are refused."""
    for name in filter(None, names.values()):
        if not re.fullmatch(r"\w{1,10}", name, re.ASCII):
            raise BitgistError(f"{name!r} is no pin; give its number, or a name such as LED")
        given = sensors.settings_of(folder)
        if name in map(str, [*map(given.get, _SENSOR_PINS), *given.get("adc_pins", ())]):
            raise BitgistError(f"the sensor is on pin {name}; choose another for the alarm")
    return {key: "" if name.lower() == "none" else name for key, name in names.items() if name}


def summary(version: Version) -> dict[str, Any]:
    """The JSON of `cluster`: the version's facts, and what follows from its centroids."""
    centroids, input = version.centroids, version.centroids.input
    data: dict[str, Any] = {"centroids": [], "evidence": [], "structure": None, "far_samples": 0}
    data |= {"false_alarm_share": None} | version.facts
    if baseline := centroids.baseline:
        space, windows = baseline.space, baseline.windows()
        means, described = baseline.states().means, baseline.descriptions()
        if space.is_machine:
            data["centroids"] = space.features(means).tolist()
        elif isinstance(old := data.get("descriptions"), list):
            described = [*old, *["accepted later"] * len(windows)][: len(windows)]
        data["velocity_mm_s"] = [space.velocity(m) if space.is_machine else None for m in means]
        data |= {"descriptions": described, "weights": (windows / windows.sum()).tolist()}
        total = max(data.setdefault("samples", round(windows.sum())), windows.sum())
    else:
        total = data["samples"]
    windows = np.multiply(data["weights"], total)
    return data | {
        "k": len(windows),
        "names": list(centroids.names),
        "hours": input.rate_hz and (windows * input.hop / input.rate_hz / 3600).tolist(),
        "features": input.feature_names(),
        "encoder": centroids.sketcher,
        "alarm": bool(baseline),
    }
