"""The `fleet` commands: collecting from boards, ranking them and sending them updates."""

import struct
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bitgist._board.client import Client, proof_of
from bitgist._cluster.baseline import Centroids
from bitgist._commands.session import Session
from bitgist._commands.sketch import drop_far_list
from bitgist._commands.slots import start_sketching
from bitgist._errors import BitgistError
from bitgist._fleet import keys
from bitgist._fleet.broker import Broker, file_name
from bitgist._fleet.collecting import Collector
from bitgist._fleet.deploying import INSTALLED, WAITING, Dispatch
from bitgist._fleet.messages import NEEDS_FLASH, Message
from bitgist._fleet.ranking import rank
from bitgist._fleet.store import FILE_NAME, Board, Store, members, open_store
from bitgist._folder.baselines import Baselines, Record, board_key
from bitgist._folder.workspace import Output, Workspace
from bitgist._words import note, quoted, timestamp
from bitgist_shared import fleet

_STALE_S = 600
_CONNECT_S = 30


@dataclass(frozen=True)
class FleetFlags:
    """A fleet's broker, and how a board is to join it. The broker "none" takes it out of one."""

    broker: str | None = None
    name: str | None = None
    ca: Path | None = None
    allow_plain_password: bool = False
    new_key: bool = False
    wifi: str | None = None

    def parsed(self, session: Session, otherwise: str | None = None) -> Broker:
        url = self.broker or otherwise or ""
        return Broker.parse(url, self.ca, session.reporter.secret, self.allow_plain_password)


def collect(session: Session, flags: FleetFlags, seconds: float | None = None) -> dict[str, Any]:
    """Store what boards publish until `seconds` have passed, or Ctrl-C, and return the totals."""
    workspace, broker = session.workspace, flags.parsed(session)
    if _has_fleet(workspace):
        owner_key(workspace)
    with open_store(workspace, "collect") as store:
        collector = Collector(store, lambda: owner_key(workspace))
        with suppress(KeyboardInterrupt):
            collector.run(broker, seconds, session.reporter.note)
        counts = [board.samples for board in store.boards()]
        totals = {"boards": len(counts), "samples": sum(counts), "messages": collector.messages}
        return totals | {"dropped": store.dropped(), "path": str(workspace.folder / FILE_NAME)}


def status(session: Session, thorough: bool = False) -> dict[str, Any]:
    """Every collected board, the most worrying first."""
    warn = session.reporter.warn
    with open_store(session.workspace) as store:
        data, listened = rank(store, thorough), store.kept("listened")
    for name in data["needs_flash"]:
        warn(f"{name} is not heard: {NEEDS_FLASH}")
    if data["undecoded"]:
        warn(f"{data['undecoded']:,} more may have drifted; add --thorough to find out")
    if listened and time.time() - listened > _STALE_S:
        warn(f"nothing has been collected since {timestamp(listened)}; run `bitgist fleet collect`")
    return data


def forget(session: Session, name: str) -> dict[str, Any]:
    """Drop all that is stored of a board, by its name or id. Of namesakes, the silent ones go."""
    with open_store(session.workspace, "edit") as store:
        named = _named(store, name)
        gone = [board for board in named if len(named) == 1 or board.silent]
        if named and not gone:
            ids = " or ".join(board.id for board in named)
            raise BitgistError(f"several live boards are named {name!r}; give an id: {ids}")
        store.forget(name, [board.id for board in gone])
    return {"boards": [{"name": it.name, "id": it.id, "samples": it.samples} for it in gone]}


def deploy(
    session: Session,
    flags: FleetFlags,
    names: Sequence[str] = (),
    only: str | None = None,
    seconds: float = 30,
) -> dict[str, Any]:
    """Send the model and each board's own centroids, or `only` one of them, through the broker."""
    workspace, broker = session.workspace, flags.parsed(session)
    known, model = Baselines(workspace), only != "centroids" and workspace.find("model")
    has = {"model": model, "centroids": only != "model" and known.records}
    if not (slots := [each for each in fleet.UPDATE_SLOTS if has[each]]):
        if only:
            workspace.load(only)  # says what makes it
        raise BitgistError(
            f"there is no model and there are no centroids in {workspace.where}; "
            "run `bitgist train` or `bitgist cluster` first"
        )
    owner, parcel = owner_key(workspace), cache(lambda item: (item.to_bytes(), proof_of(item)))
    records, parcels = {}, {}
    with open_store(workspace, "optional") as store, Dispatch(broker, owner, store) as dispatch:
        for status in dispatch.roll(names):
            record = _meant_for(known, dispatch, status) if has["centroids"] else None
            centroids = record and record.newest.centroids
            if model and centroids and not model.input.runs_beside(centroids.input):
                raise BitgistError(
                    "the model and the centroids were made for different windows, so a board "
                    "cannot run both; choose with --only centroids or --only model"
                )
            # The centroids go first, so that a model meets the alarm that it is to join.
            items = {"centroids": centroids, "model": model}
            parcels[status.board] = {slot: parcel(item) for slot, item in items.items() if item}
            records[status.board] = record
        deliveries = dispatch.deliver(parcels, seconds, session.disarm) + dispatch.unsent(names)
    for each in deliveries:
        if each.result in (INSTALLED, WAITING) and (record := records[each.id]):
            known.enforce(record, record.newest, board_key(each.id))
    if has["centroids"]:
        known.save()
    return {"boards": [each._asdict() for each in deliveries], "sent": slots}


def _meant_for(known: Baselines, dispatch: Dispatch, status: Message) -> Record | None:
    """The record that a board is to be sent. What it has learnt by itself becomes its own."""
    board, held = board_key(status.board), status.fields["slots"].get("centroids")
    known.recognise(board, held)
    record, armed = known.meant_for(board), held and not status.fields.get("disarmed")
    can_learn = record and record.current.centroids.input.front_end.lists_states
    if armed and can_learn and not known.knows(held):
        # One that this folder never armed may hold centroids of a kind that is not published.
        with nullcontext() if board in known.armed else suppress(BitgistError):
            if (centroids := Centroids.from_bytes(dispatch.centroids(status.board))).baseline:
                known.adopt(board, centroids)
                note(f"{status.name} has changed its baseline, which is now its own.")
    record, own = known.meant_for(board), known.armed_on(board)
    if record and own and record.owner != own.owner:
        states = zip(own.current.centroids.names, own.current.accepts, strict=True)
        if accepted := [state for state, accept in states if accept]:
            note(
                f"{status.name} joins {record.owner} without what it had accepted, "
                f"{quoted(accepted)}; accept that again if it raises the alarm"
            )
    return record


def accept(session: Session, name: str, flags: FleetFlags, seconds: float = 30) -> dict[str, Any]:
    """Have a board take as healthy the alarm that was last collected from it, and no other."""
    workspace, known = session.workspace, Baselines(session.workspace)
    with open_store(workspace) as store:
        (board, alarm), broker = _raised(store, name), flags.parsed(session, store.kept("broker"))
    session.reporter.say(
        f"To be added to the baseline of {board.name}, through {broker}: the state of its "
        f"{alarm.get('level', 'warning')} since {timestamp(alarm['time'])}, in which "
        f"{alarm['cause']}."
    )
    if not session.reporter.agrees("Is that healthy?"):
        raise BitgistError("nothing was accepted")
    origin, number = alarm["id"].split("-")
    order = struct.pack(fleet.ALARM, bytes.fromhex(origin), alarm["run"], int(number))
    with open_store(workspace) as store, Dispatch(broker, owner_key(workspace), store) as dispatch:
        heard = [each.board for each in dispatch.roll([board.name]) if each.board == board.id]
        answers = dispatch.deliver({each: {fleet.ACCEPT: (order, 0)} for each in heard}, seconds)
        if not answers or answers[0].result == WAITING:
            raise BitgistError(f"{name} has not answered, so the order was taken back; try again")
        if answers[0].result != INSTALLED:
            raise BitgistError(f"{name} has accepted nothing; {answers[0].reason}")
        centroids = Centroids.from_bytes(dispatch.centroids(board.id))
    known.recognise(key := board_key(board.id), board.held)
    record = known.adopt(key, centroids)
    known.enforce(record, record.current, key)
    known.save()
    accepted = {"name": board.name, "id": board.id, "alarm": alarm["id"]}
    return {"boards": [accepted | {"states": list(centroids.names)}]}


def _raised(store: Store, name: str) -> tuple[Board, dict[str, Any]]:
    """The board of this name or id that is in alarm, and that alarm."""
    if not (raised := [(board, board.raised) for board in _named(store, name) if board.raised]):
        raise BitgistError(
            f"no raised alarm of {name} has been collected, so there is nothing to accept; run "
            "`bitgist fleet collect` while it is raised"
        )
    if raised[1:]:
        ids = " or ".join(board.id for board, _ in raised)
        raise BitgistError(f"several boards named {name!r} are in alarm; give an id: {ids}")
    if raised[0][1]["kind"] != "machine":
        raise BitgistError(f"{raised[0][1]['cause']}, which is never healthy; mend the sensor")
    return raised[0]


def _named(store: Store, name: str) -> list[Board]:
    named = [board for board in store.boards() if name in (board.name, board.id)]
    if not named and name not in store.outdated():
        raise BitgistError(f"no board is named {name!r}; `bitgist fleet status` lists them")
    return named


def export(session: Session, output: Path) -> dict[str, Any]:
    """Write each board's whole sketch as a file, for the commands that read sketches."""
    workspace, written = session.workspace, list[dict[str, Any]]()
    with open_store(workspace) as store:
        for board in store.boards():
            if sketch := store.whole(board):
                path = output / f"{file_name(board.name, board.id)}.bitgist"
                blob = drop_far_list(workspace, sketch).to_bytes()
                Output(path, workspace.folder, "sketch").write(blob)
                written.append({"name": board.name, "samples": sketch.windows, "path": str(path)})
            else:
                note(f"{board.name} has sent no sketch made with this folder's encoder.")
    return {"boards": written, "samples": sum(each["samples"] for each in written)}


def membership(
    session: Session, flags: FleetFlags, for_flash: bool = False
) -> keys.Membership | None:
    """What `flash` or `virtual` gives a board to join a fleet."""
    if flags.broker in (None, "none"):
        if flags.name is not None or flags.ca or flags.new_key or flags.wifi:
            raise BitgistError("--name, --ca, --new-key and --wifi are for a fleet; add --broker")
        return None
    if for_flash and session.port == "virtual":
        raise BitgistError(
            "the virtual board is in a fleet only while it runs; "
            "use `bitgist virtual --broker URL --name NAME`"
        )
    broker, name, wifi, ask = flags.parsed(session), flags.name, flags.wifi, session.reporter.secret
    member = keys.with_wifi(broker, name, wifi, ask) if for_flash else keys.Membership(broker, name)
    enrol(session.workspace, flags.new_key)
    return member


def equip(client: Client, workspace: Workspace) -> None:
    """Give a board the folder's sketcher: that cannot come through the broker."""
    if sketcher := workspace.find("sketcher"):
        try:
            start_sketching(client, workspace, sketcher, needed=True)
        except BitgistError as error:
            note(f"It will not sketch with this folder's encoder: {error}.")
    elif "sketcher" not in client.status()["slots"]:
        note("It will publish no sketch until you have run `bitgist calibrate` on it, by cable.")


def welcome(session: Session, client: Client) -> dict[str, Any]:
    """Equip a board that `flash` has added, and return its status once it could have connected."""
    note(f"Hearing it and updating it need {keys.key_path()}. Keep a copy of that.")
    equip(client, session.workspace)
    note("Waiting for the board to reach the broker.")
    deadline = time.monotonic() + _CONNECT_S
    while (status := client.status()).get("broker") and time.monotonic() < deadline:
        time.sleep(0.5)
    return status


def owner_key(workspace: Workspace) -> bytes:
    """Returns the owner's key, and refuses one that this folder's boards were not given."""
    key, noted = keys.owner_key(), workspace.find_json("owner")
    if noted and noted.get("key") != keys.fingerprint(key):
        raise BitgistError(
            f"this folder's boards were flashed with another key than {keys.key_path()}; "
            f"name theirs in {keys.KEY_VARIABLE}. If it is lost, {keys.START_AFRESH}"
        )
    return key


def enrol(workspace: Workspace, new_key: bool) -> None:
    """Note whose key a joining board gets. Only a first board, or `new_key`, may make one."""
    if new_key:
        keys.make_key()
    key = keys.owner_key(create=True) if new_key or not _has_fleet(workspace) else None
    fingerprint = keys.fingerprint(key or owner_key(workspace))
    if (workspace.find_json("owner") or {}).get("key") != fingerprint:  # the disk may be full
        workspace.save_json("owner", {"key": fingerprint})


def _has_fleet(workspace: Workspace) -> bool:
    virtual = (workspace.folder / "virtual-board/fleet.json").exists()
    return bool(workspace.find_json("owner") or virtual or members(workspace))
