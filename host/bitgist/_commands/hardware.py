"""`boards`, `doctor` and `virtual`: finding a board, checking it and serving one."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bitgist._board import catalog, discovery, sensors
from bitgist._board import doctor as checks
from bitgist._board.client import FIRMWARE_VERSION, Client
from bitgist._board.doctor import Check, Status
from bitgist._board.virtual import Replay, VirtualPort, flash_like, relay
from bitgist._commands import fleet
from bitgist._commands.session import Session
from bitgist._commands.watch import as_replay
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, fit_input
from bitgist._folder.takes import Take
from bitgist._importers.table import ReadOptions

_FASTEST = 100  # times real time


def boards(session: Session) -> dict[str, Any]:
    """The attached boards, and the supported ones with their default pins."""
    attached = [
        {"port": found.port, "bootloader": in_bootloader, "boards": [k.name for k in found.kinds]}
        for in_bootloader, find in ((False, discovery.serial_ports), (True, discovery.bootloaders))
        for found in find()
    ]
    supported = [
        {"name": kind.name, "title": kind.title, "tier": kind.tier}
        | {pin: kind.defaults[pin] for pin in ("sda", "scl")}
        | {"adc": kind.defaults["adc_pins"][0]}
        for kind in catalog.kinds().values()
    ]
    return {"attached": attached, "supported": supported}


def doctor(session: Session, thorough: bool = False) -> dict[str, Any]:
    """Check the port and the board, whatever its firmware. `thorough` also writes a report."""
    found: list[Check] = []
    status: Status = {}
    log: Iterable[str] = ()

    def tell(results: Iterable[Check]) -> None:
        for check in results:
            session.reporter.say(str(check))
            found.append(check)

    wiring = sensors.settings_of(session.workspace.folder)
    try:
        with session.any_client() as client:
            tell([Check("port", "ok", str(session.port or client.link.name))])
            log = client.link.troubles
            status = client.status()
            tell(checks.examine(client.status, wiring))
            if thorough and status["firmware"] == FIRMWARE_VERSION:
                status = client.status()
                tell(checks.examine_thoroughly(client, status))
    except BitgistError as error:
        cause, _, remedy = str(error).partition("; ")
        stage = "firmware" if found else "port"
        tell([Check(stage, "failed", cause, remedy or "run `bitgist flash`")])
    data = {
        "ok": all(check.result != "failed" for check in found),
        "tier": status.get("tier"),
        "slots": sorted(status.get("slots", ())),
        "checks": [check._asdict() for check in found],
    }
    if thorough:
        data["report"] = str(checks.write_report(session.workspace, found, status, list(log)))
    return data


def virtual(
    session: Session,
    options: ReadOptions,
    flags: fleet.FleetFlags,
    replay: Path | None = None,
    speed: float = 1,
    board: str | None = None,
    tcp_port: int = 0,
) -> Iterator[dict[str, Any]]:
    """Yield the `port` of a virtual board, and then serve it there until interrupted."""
    if tcp_port > 65535:
        raise BitgistError("--tcp-port goes up to 65535")
    workspace = session.workspace
    with ExitStack() as stack:
        with session.notes():  # those of `Session.run` have ended before a generator begins
            member = fleet.membership(session, flags)
            if board:
                flash_like(board, workspace.folder, bool(member))
            playing = looped(session, session.replayed(replay, options), speed)
            port = VirtualPort(workspace.folder, playing, membership=member)
            stack.callback(port.close)
            if member:
                fleet.equip(Client(port, "the virtual port"), workspace)
        server = stack.enter_context(socket.create_server(("127.0.0.1", tcp_port)))
        yield {"port": f"socket://127.0.0.1:{server.getsockname()[1]}"}
        relay(port, server)


def looped(session: Session, takes: list[Take], speed: float) -> Replay | None:
    """The takes as a sensor would give them, in the scale of what the folder has."""
    if speed > _FASTEST:
        raise BitgistError(f"--speed goes up to {_FASTEST}")
    if not takes:
        return None
    find = session.workspace.find
    known = find("encoder") or find("model") or find("sketcher")
    input = known.input if known else fit_input(takes, Shape())
    model = find("model")
    beside = model if model and model.input.runs_beside(input) else None
    return as_replay(takes, input, beside)._replace(speed=speed)
