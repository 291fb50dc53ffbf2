"""The `fleet` commands: collecting from boards, ranking them and sending them updates."""

import struct
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bitgist._board.client import Client, Installable, proof_of
from bitgist._cluster.baseline import Centroids
from bitgist._commands.session import Session
from bitgist._commands.sketch import drop_far_list
from bitgist._commands.slots import start_sketching
from bitgist._errors import BitgistError
from bitgist._fleet import deploying, keys
from bitgist._fleet.broker import Broker, file_name
from bitgist._fleet.collecting import Collector
from bitgist._fleet.messages import NEEDS_FLASH, Message
from bitgist._fleet.ranking import is_silent, rank
from bitgist._fleet.store import (
    FILE_NAME,
    Board,
    Collected,
    Designs,
    Store,
    open_store,
    store_if_any,
)
from bitgist._folder.baselines import Baselines, Record, board_key
from bitgist._folder.workspace import Output, Workspace, of_kind
from bitgist._words import Notify, listed, timestamp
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
    workspace, notify = session.workspace, session.reporter.note
    source, path = flags.parsed(session), workspace.folder / FILE_NAME
    if _has_fleet(workspace):
        owner_key(workspace)
    with open_store(path, collecting=True) as store:
        collector = Collector(store, Designs(workspace), notify, lambda: owner_key(workspace))
        with suppress(KeyboardInterrupt):
            collector.run(source, seconds)
        counts = [board.samples for board in store.boards()]
        totals = {"boards": len(counts), "samples": sum(counts), "messages": collector.messages}
        return totals | {"dropped": store.dropped(), "path": str(path)}


def status(session: Session, thorough: bool = False) -> dict[str, Any]:
    """Every collected board, the most worrying first."""
    workspace, warn = session.workspace, session.reporter.warn
    with open_store(workspace.folder / FILE_NAME) as store:
        data, listened = rank(store, Designs(workspace), thorough), store.listened()
    for name in data["needs_flash"]:
        warn(f"{name} is not heard: {NEEDS_FLASH}")
    if data["undecoded"]:
        warn(f"{data['undecoded']:,} more may have drifted; add --thorough to find out")
    if listened and time.time() - listened > _STALE_S:
        warn(f"nothing has been collected since {timestamp(listened)}; run `bitgist fleet collect`")
    return data


def forget(session: Session, name: str) -> dict[str, Any]:
    """Drop all that is stored of a board, by its name or id. Of namesakes, the silent ones go."""
    with open_store(session.workspace.folder / FILE_NAME, writes=True) as store:
        named = _named(store, name)
        gone = [board for board in named if len(named) == 1 or is_silent(board, store.listened())]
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
    workspace, target = session.workspace, flags.parsed(session)
    known, model = Baselines.load(workspace), only != "centroids" and workspace.find("model")
    has = {"model": model, "centroids": only != "model" and known.records}
    if not (slots := [each for each in fleet.UPDATE_SLOTS if has[each]]):
        if only:
            workspace.load(only)  # says what makes it
        raise BitgistError(
            f"there is no model and there are no centroids in {workspace.where}; "
            "run `bitgist train` or `bitgist cluster` first"
        )
    records: dict[str, Record] = {}

    @cache
    def parcel(name: str, item: Installable) -> deploying.Parcel:
        return deploying.Parcel(name, item.to_bytes(), proof_of(item), session.disarm)

    def parcels_for(status: Message, fetch: Callable[[], bytes]) -> list[deploying.Parcel]:
        items, held = {"model": model}, status.fields["slots"].get("centroids")
        record, own = known.of(status.board, held), known.armed_on(status.board, held)
        if "centroids" in slots and record:
            if _has_changed(status, own or record, known):
                own = _adopt(session, status, fetch, own)
            if not own or board_key(status.board) not in record.joining:
                record = own or record
            elif record.owner != own.owner:
                _warn_of_accepted(session, status.name, own, record)
            records[status.board], items["centroids"] = record, record.newest.centroids
        return [parcel(each, item) for each in slots if (item := items.get(each))]

    owner = owner_key(workspace)
    with store_if_any(workspace) as store:
        deliveries = deploying.deploy(target, owner, store, parcels_for, names, seconds)
    taken = {it.id for it in deliveries if it.result in (deploying.INSTALLED, deploying.WAITING)}
    _note_sent(workspace, {board_key(board): records[board] for board in taken & set(records)})
    return {"boards": [each._asdict() for each in deliveries], "sent": slots}


def _has_changed(status: Message, record: Record, known: Baselines) -> bool:
    """Whether a board that can learn and accept by itself is armed with something new."""
    held = status.fields["slots"].get("centroids")
    armed = held and not status.fields.get("disarmed")
    can = record.current.centroids.input.front_end.lists_states
    return bool(armed and can) and not any(each.knows(held) for each in known.records)


def _adopt(
    session: Session, status: Message, fetch: Callable[[], bytes], before: Record | None
) -> Record | None:
    """Keep what a board has accepted or learnt by itself, as a baseline of its own."""
    # One that this folder never armed may hold centroids of a kind that is not published.
    with nullcontext() if before else suppress(BitgistError):
        if (centroids := Centroids.from_bytes(fetch())).baseline:
            before = Record.brought(board_key(status.board), centroids, before)
            Baselines.put(session.workspace, before)
            session.reporter.note(f"{status.name} has changed its baseline, which is now its own.")
    return before


def _warn_of_accepted(session: Session, name: str, old: Record, new: Record) -> None:
    states = zip(old.current.centroids.names, old.current.accepts, strict=True)
    if accepted := [f"`{state}`" for state, accept in states if accept]:
        session.reporter.warn(
            f"{name} joins {new.owner} without what it had accepted: {listed(accepted)}; "
            "accept that again if it raises the alarm"
        )


def accept(session: Session, name: str, flags: FleetFlags, seconds: float = 30) -> dict[str, Any]:
    """Have a board take as healthy the alarm that was last collected from it, and no other."""
    workspace, reporter = session.workspace, session.reporter
    with open_store(workspace.folder / FILE_NAME) as store:
        (board, alarm), collected_from = _raised(store, name), store.broker()
    target = flags.parsed(session, collected_from)
    reporter.say(
        f"To be added to the baseline of {board.name}, through {target}: the state of its "
        f"{alarm.get('level', 'warning')} since {timestamp(alarm['time'])}, in which "
        f"{alarm['cause']}."
    )
    if not reporter.agrees("Is that healthy?"):
        raise BitgistError("nothing was accepted")
    origin, number = alarm["id"].split("-")
    order = struct.pack(fleet.ALARM, bytes.fromhex(origin), alarm["run"], int(number))
    states: list[str] = []

    def ordering(status: Message, fetch: Callable[[], bytes]) -> list[deploying.Parcel]:
        return [deploying.Parcel(fleet.ACCEPT, order, 0)] * (status.board == board.id)

    def adopting(status: Message, fetch: Callable[[], bytes]) -> list[deploying.Parcel]:
        if status.board == board.id:
            held = board.status.get("slots", {}).get("centroids")
            before = Baselines.load(workspace).armed_on(board.id, held)
            after = _adopt(session, status, fetch, before)
            states.extend(after.current.centroids.names if after else ())
        return []

    owner = owner_key(workspace)
    with store_if_any(workspace) as known:
        sent = deploying.deploy(target, owner, known, ordering, [board.name], seconds)
        answer = next((each for each in sent if each.id == board.id), None)
        if not answer or answer.result == deploying.WAITING:
            raise BitgistError(f"{name} has not answered, so the order was taken back; try again")
        if answer.result != deploying.INSTALLED:
            raise BitgistError(f"{name} has accepted nothing; {answer.reason}")
        deploying.deploy(target, owner, known, adopting, [board.name], seconds)
    accepted = {"name": board.name, "id": board.id, "alarm": alarm["id"], "states": states}
    return {"boards": [accepted]}


def _raised(store: Store, name: str) -> tuple[Board, dict[str, Any]]:
    """The board of this name or id that is in alarm, and that alarm."""
    latest = [(board, store.alarms(board.id)[-1:]) for board in _named(store, name)]
    raised = [(board, each) for board, last in latest for each in last if each["end"] is None]
    if not raised:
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


def _note_sent(workspace: Workspace, records: dict[str, Record]) -> None:
    """Put in force the records that these boards were sent."""
    changed = []
    for owner, record in {each.owner: each for each in records.values()}.items():
        boards = {*record.boards, *records}
        own = sorted(board for board in boards if records.get(board, record).owner == owner)
        changed.append(replace(record.in_force(record.newest, own), boards=own))
    if changed:
        Baselines.put(workspace, *changed)


def export(session: Session, output: Path) -> dict[str, Any]:
    """Write each board's whole sketch as a file, for the commands that read sketches."""
    workspace, note = session.workspace, session.reporter.note
    written: list[dict[str, Any]] = []
    with open_store(workspace.folder / FILE_NAME) as store:
        designs = Designs(workspace)
        for board in store.boards():
            if sketch := Collected(store, designs, board.id).whole():
                sketch = drop_far_list(workspace, sketch, far=True)
                path = output / f"{file_name(board.name, board.id)}.bitgist"
                Output(path, workspace.folder, "sketch", of_kind("sketch")).write(sketch.to_bytes())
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
            raise BitgistError(
                "--name, --ca, --new-key and --wifi are for a fleet; add --broker URL"
            )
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


def equip(client: Client, workspace: Workspace, notify: Notify) -> None:
    """Give a board the folder's sketcher: that cannot come through the broker."""
    if sketcher := workspace.find("sketcher"):
        try:
            start_sketching(client, workspace, sketcher, needed=True)
        except BitgistError as error:
            notify(f"It will not sketch with this folder's encoder: {error}.")
    elif "sketcher" not in client.status()["slots"]:
        notify("It will publish no sketch until you have run `bitgist calibrate` on it, by cable.")


def welcome(session: Session, client: Client) -> dict[str, Any]:
    """Equip a board that `flash` has added, and return its status once it could have connected."""
    note = session.reporter.note
    note(f"Hearing it and updating it need {keys.key_path()}. Keep a copy of that.")
    equip(client, session.workspace, note)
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
    if workspace.find_json("owner") or any(workspace.folder.glob("virtual-board/fleet.json")):
        return True
    with store_if_any(workspace) as store:
        return bool(store and any(store.boards()))
