"""The `fleet` commands: collecting from boards, ranking them and sending them updates."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from bitgist._board.client import Client, Installable, proof_of
from bitgist._commands import baseline
from bitgist._commands import sketch as snapshots
from bitgist._commands import slots as boards
from bitgist._errors import BitgistError
from bitgist._fleet import deploying, keys
from bitgist._fleet.broker import Broker, file_name
from bitgist._fleet.collecting import Collector
from bitgist._fleet.messages import Message
from bitgist._fleet.ranking import Ranking, is_silent, rank
from bitgist._fleet.store import FILE_NAME, Board, Designs, History, Store, open_store
from bitgist._folder.baselines import Baselines, Record
from bitgist._folder.workspace import Output, Workspace, of_kind
from bitgist._words import Notify
from bitgist_shared import fleet

_CONNECT_S = 30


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
    with _store_if_any(workspace) as store:
        return bool(store and any(store.boards()))


def _store_if_any(workspace: Workspace) -> AbstractContextManager[Store | None]:
    return open_store(path) if (path := workspace.folder / FILE_NAME).exists() else nullcontext()


def equip(client: Client, workspace: Workspace, notify: Notify) -> None:
    """Give a board the folder's sketcher: that cannot come through the broker."""
    if sketcher := workspace.find("sketcher"):
        try:
            boards.start_sketching(client, workspace, sketcher, notify, needed=True)
        except BitgistError as error:
            notify(f"It will not sketch with this folder's encoder: {error}.")
    elif "sketcher" not in client.status()["slots"]:
        notify("It will publish no sketch until you have run `bitgist calibrate` on it, by cable.")


def await_connection(client: Client) -> dict[str, Any]:
    """The board's status, once it is connected to its broker or has had time enough."""
    deadline = time.monotonic() + _CONNECT_S
    while (status := client.status()).get("broker") and time.monotonic() < deadline:
        time.sleep(0.5)
    return status


def collect(
    workspace: Workspace, broker: Broker, seconds: float | None, notify: Notify
) -> dict[str, Any]:
    """Until `seconds` have passed, or Ctrl-C. Returns what the store then holds."""
    path = workspace.folder / FILE_NAME
    if _has_fleet(workspace):
        owner_key(workspace)
    with open_store(path, collecting=True) as store:
        collector = Collector(store, Designs(workspace), notify, lambda: owner_key(workspace))
        with suppress(KeyboardInterrupt):
            collector.run(broker, seconds)
        counts = [board.samples for board in store.boards()]
        totals = {"boards": len(counts), "samples": sum(counts), "messages": collector.messages}
        return totals | {"dropped": store.dropped(), "path": str(path)}


def status(workspace: Workspace, thorough: bool) -> Ranking:
    with open_store(workspace.folder / FILE_NAME) as store:
        return rank(store, Designs(workspace), thorough)


def forget(workspace: Workspace, name: str) -> list[Board]:
    """Drop all that is stored of a board, by its name or id. Of namesakes, the silent ones go."""
    with open_store(workspace.folder / FILE_NAME, writes=True) as store:
        named = [board for board in store.boards() if name in (board.name, board.id)]
        if not named and name not in store.outdated():
            raise BitgistError(f"no board is named {name!r}; `bitgist fleet status` lists them")
        gone = [board for board in named if len(named) == 1 or is_silent(board, store.listened())]
        if named and not gone:
            ids = " or ".join(board.id for board in named)
            raise BitgistError(f"several live boards are named {name!r}; give an id: {ids}")
        store.forget(name, [board.id for board in gone])
    return gone


def deploy(
    workspace: Workspace,
    broker: Broker,
    slot: str | None,
    names: Sequence[str],
    seconds: float,
    disarm: bool = False,
) -> tuple[list[str], list[deploying.Delivery]]:
    """Sends what is in `slot`, or else the model and centroids: to each board, its own."""
    known, model = Baselines.load(workspace), slot != "centroids" and workspace.find("model")
    has = {"model": model, "centroids": slot != "model" and known.records}
    if not (slots := [each for each in fleet.UPDATE_SLOTS if has[each]]):
        if slot:
            workspace.load(slot)  # says what makes it
        raise BitgistError(
            f"there is no model and there are no centroids in {workspace.where}; "
            "run `bitgist train` or `bitgist cluster` first"
        )
    records: dict[str, Record] = {}

    @cache
    def parcel(name: str, item: Installable) -> deploying.Parcel:
        return deploying.Parcel(name, item.to_bytes(), proof_of(item), disarm)

    def parcels_for(status: Message) -> list[deploying.Parcel]:
        items, held = {"model": model}, status.fields["slots"].get("centroids")
        if "centroids" in slots and (record := known.of(status.board, held)):
            records[status.board], items["centroids"] = record, record.newest.centroids
        return [parcel(each, item) for each in slots if (item := items.get(each))]

    owner = owner_key(workspace)
    with _store_if_any(workspace) as store:
        deliveries = deploying.deploy(broker, owner, store, parcels_for, names, seconds)
    taken = {it.id for it in deliveries if it.result in (deploying.INSTALLED, deploying.WAITING)}
    baseline.sent(workspace, {board: records[board] for board in taken & set(records)})
    return slots, deliveries


def export(workspace: Workspace, folder: Path, notify: Notify) -> list[dict[str, Any]]:
    """Each board's whole sketch, as a file for the commands that read sketches."""
    written = []
    with open_store(workspace.folder / FILE_NAME) as store:
        designs = Designs(workspace)
        for board in store.boards():
            if sketch := History(store, designs, board.id).whole():
                sketch = snapshots.drop_far_list(workspace, sketch, far=True)
                path = folder / f"{file_name(board.name, board.id)}.bitgist"
                Output(path, workspace.folder, "sketch", of_kind("sketch")).write(sketch.to_bytes())
                written.append({"name": board.name, "samples": sketch.windows, "path": str(path)})
            else:
                notify(f"{board.name} has sent no sketch made with this folder's encoder")
    return written
