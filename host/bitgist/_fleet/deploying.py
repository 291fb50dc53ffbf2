"""Sending models and centroids through the broker, and hearing what became of them."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from bitgist._errors import BitgistError
from bitgist._fleet import keys, messages
from bitgist._fleet.broker import Broker, Connection
from bitgist._fleet.messages import Claim, DroppedError, Message
from bitgist._fleet.store import Store
from bitgist_shared import container, fleet
from bitgist_shared.messages import DISARMING, KINDS

INSTALLED, REFUSED, WAITING, FOREIGN = "installed", "refused", "waiting", "foreign"
OUTDATED, SKIPPED = "outdated", "skipped"

_QUIET_S = 1.0  # after which the broker has told of every board that it knows
_FIRST_BOARD_S = 10.0  # a board may just be starting
_FETCH_S = 5.0
_GATHER_S = 60.0
_MOST_CLAIMS = 1000


class Parcel(NamedTuple):
    slot: str
    blob: bytes
    proof: int
    disarm: bool = False


class Delivery(NamedTuple):
    name: str
    id: str
    result: str
    reason: str


def deploy(
    broker: Broker,
    owner: bytes,
    store: Store | None,
    parcels_for: Callable[[Message, Callable[[], bytes]], Sequence[Parcel]],
    names: Sequence[str],
    seconds: float,
) -> list[Delivery]:
    """Leave each update with the broker, which also serves boards that return later.

    Before anything is sent, `parcels_for` is given each board's signed status, and a function
    that fetches its centroids. An order to accept is not left, since the machine may get worse.
    """
    roll = _Roll(owner, store)
    with Connection(broker, f"{fleet.ROOT}/+/status", roll.receive) as connection:
        boards = _call_the_roll(connection, roll, names, broker)
        parcels = {
            status.board: _in_order(parcels_for(status, partial(_held, connection, roll, status)))
            for status in boards
        }
        serials = roll.serials
        for status in boards:
            key = keys.key_of(owner, status.fields["key_id"])
            assert key
            seen = [serial for serial, _ in status.fields["updates"].values()]
            serial = serials[status.board] = max(time.time_ns() // 10**6, max(seen, default=0) + 1)
            for slot, blob, proof, disarm in parcels[status.board]:
                topic = messages.update_topic(status.name, slot)
                update = messages.signed_update(topic, key, serial, blob, proof, disarm)
                connection.retain(topic, update)

        def delivery(board: str) -> Delivery:
            return _delivery(roll.boards[board], parcels[board], serials[board])

        waiting, deadline = list(serials), time.monotonic() + seconds
        while waiting and time.monotonic() < deadline:
            if delivery(waiting[-1]).result == WAITING:
                connection.wait(0.1)
            else:
                waiting.pop()
        found = [delivery(status.board) for status in boards]
        for each in found:
            for parcel in parcels[each.id]:  # or it would be sent at every reconnection
                if each.result in (INSTALLED, REFUSED) or parcel.slot == fleet.ACCEPT:
                    connection.retain(messages.update_topic(each.name, parcel.slot), b"")
    return found + [_unsent(each) for each in roll.unproven() if not names or each.name in names]


def _held(connection: Connection, roll: "_Roll", status: Message) -> bytes:
    """The centroids that a status names, as its board has published them."""
    key, deadline = (status.board, status.fields["slots"]["centroids"]), time.monotonic() + _FETCH_S
    connection.recall(fleet.prefix(status.name) + "centroids")
    while key not in roll.centroids:
        if time.monotonic() > deadline:
            raise BitgistError(
                f"{status.name} holds centroids that neither this folder nor the broker has; "
                "restart it, arm it by cable, or leave it out with --name"
            )
        connection.wait(0.1)
    return roll.centroids[key]


def _in_order(parcels: Sequence[Parcel]) -> list[Parcel]:
    """Returns them with the centroids first, so that a model meets the alarm that it is to join."""
    files = (container.unpack(it.blob, KINDS[it.slot]) for it in parcels if it.slot in KINDS)
    shapes = {bytes(each[b"INPT"]) for each in files}
    if len(shapes) > 1:
        raise BitgistError(
            "the model and the centroids were made for different windows, so a board cannot run "
            "both; choose with --only centroids or --only model"
        )
    return sorted(parcels, key=lambda each: each.slot != "centroids")


class _Roll:
    """The newest signed status of each board, and who else says that it is a board."""

    def __init__(self, owner: bytes, store: Store | None) -> None:
        self._owner, self._store = owner, store
        self._claims: dict[str, Claim] = {}
        self.boards: dict[str, Message] = {}
        self.centroids: dict[tuple[str, int], bytes] = {}  # by board and checksum
        self.serials: dict[str, int] = {}  # of the updates that were sent
        self.reminders: list[tuple[str, bytes]] = []
        self.grown = time.monotonic()

    def receive(self, topic: str, payload: bytes) -> None:
        try:
            status = messages.parse(topic, payload, self._owner)
            if status.kind == "centroids":
                self.centroids[status.board, container.header(status.file)[3]] = status.file
                return None
            if self._store:
                if status.run < (newest := self._store.newest_run(status.board)):
                    return self.reminders.append(messages.reminder(self._owner, status, newest))
                self._store.is_news(status)
        except DroppedError as dropped:
            if dropped.claim and len(self._claims) < _MOST_CLAIMS:
                self._claims[dropped.claim.name] = dropped.claim
            return None
        if status.board not in self.boards:
            self.grown = time.monotonic()
        self.boards[status.board] = max(
            self.boards.get(status.board, status), status, key=self._age
        )
        return None

    def unproven(self) -> list[Claim]:
        signed: set[str] = set()
        for status in self.boards.values():
            signed |= {status.name, status.board, status.fields["key_id"]}
        return sorted(
            each
            for each in self._claims.values()
            if not signed & {each.name, each.board, each.key_id}
        )

    def _age(self, status: Message) -> tuple[bool, bytes]:
        """The key that orders statuses. One that knows of this update is the newest."""
        seen = [serial for serial, _ in status.fields["updates"].values()]
        return self.serials.get(status.board) in seen, status.sequence


def _call_the_roll(
    connection: Connection, roll: _Roll, names: Sequence[str], broker: Broker
) -> list[Message]:
    start = roll.grown = time.monotonic()
    while (now := time.monotonic()) < start + _GATHER_S:
        while roll.reminders:
            connection.send(*roll.reminders.pop())
        if now > roll.grown + _QUIET_S:
            known = {each.name for each in roll.boards.values()}
            known |= {each.name for each in roll.unproven()}
            if known and known >= set(names):
                break
            if now > start + _FIRST_BOARD_S:
                missing = next((f" named {name!r}" for name in names if name not in known), "")
                raise BitgistError(
                    f"no board{missing} has published to {broker}; "
                    "`bitgist fleet status` lists the boards, and `bitgist flash --broker` adds one"
                )
        connection.wait(0.1)
    chosen = [status for status in roll.boards.values() if not names or status.name in names]
    return sorted(chosen, key=lambda status: (status.name, status.board))


def _unsent(claim: Claim) -> Delivery:
    if claim.ours:
        return Delivery(claim.name, claim.board, OUTDATED, messages.NEEDS_FLASH)
    reason = f"it was flashed with another key than {keys.key_path()}"
    return Delivery(claim.name, claim.board, FOREIGN, reason)


def _delivery(status: Message, parcels: Sequence[Parcel], serial: int) -> Delivery:
    def delivery(result: str, reason: str = "") -> Delivery:
        return Delivery(status.name, status.board, result, reason)

    if not parcels:
        return delivery(SKIPPED, "there is nothing for it in this folder")
    if fleet.NO_UPDATES in status.fields["problems"]:
        return delivery(REFUSED, f"{fleet.NO_UPDATES}; allow its account that, and restart it")
    refusals = []
    for parcel in parcels:
        seen, result = status.fields["updates"].get(parcel.slot, (0, None))
        if seen != serial or result is None:
            return delivery(WAITING, "the broker keeps the update until the board takes it")
        if result == DISARMING:
            refusals.append(f"the new {parcel.slot} would stop its alarm; add --disarm to allow it")
        elif result != fleet.INSTALLED:
            kept = "baseline" if parcel.slot == fleet.ACCEPT else parcel.slot
            refusals.append(f"it keeps the {kept} that it had: {result}")
    if refusals:
        return delivery(REFUSED, "; ".join(refusals))
    return delivery(INSTALLED, "; ".join(status.fields["problems"]))  # such as what is now idle
