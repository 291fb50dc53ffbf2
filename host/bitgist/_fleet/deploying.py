"""Sending models and centroids through the broker, and hearing what became of them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from bitgist._errors import BitgistError
from bitgist._fleet import keys, messages
from bitgist._fleet.broker import Broker, Connection
from bitgist._fleet.messages import Message
from bitgist_shared import fleet

INSTALLED, REFUSED, WAITING, FOREIGN = "installed", "refused", "waiting", "foreign"

_QUIET_S = 1.0  # after which the broker has told of every board that it knows
_FIRST_BOARD_S = 10.0  # a board may just be starting
_GATHER_S = 60.0


class Parcel(NamedTuple):
    slot: str
    blob: bytes
    proof: int


class Delivery(NamedTuple):
    name: str
    id: str
    result: str
    reason: str


def deploy(
    broker: Broker, parcels: Sequence[Parcel], names: Sequence[str], seconds: float
) -> list[Delivery]:
    """Each update is left with the broker, so a board that is away gets it when it returns."""
    owner, roll = keys.owner_key(), _Roll()
    with Connection(broker, f"{fleet.ROOT}/+/status", roll.receive) as connection:
        boards = _call_the_roll(connection, roll, names, broker)
        serials: dict[str, int] = {}
        for status in boards:
            if key := keys.key_of(owner, status.fields["key_id"]):
                seen = [serial for serial, _ in status.fields["updates"].values()]
                serial = max(time.time_ns() // 1_000_000, max(seen, default=0) + 1)
                for slot, blob, proof in parcels:
                    topic = messages.update_topic(status.name, slot)
                    connection.retain(
                        topic, messages.signed_update(topic, key, serial, blob, proof)
                    )
                serials[status.board] = serial

        def delivery(board: str) -> Delivery:
            return _delivery(roll.boards[board], parcels, serials.get(board))

        waiting, deadline = list(serials), time.monotonic() + seconds
        while waiting and time.monotonic() < deadline:
            if delivery(waiting[-1]).result == WAITING:
                connection.wait(0.1)
            else:
                waiting.pop()
        found = [delivery(status.board) for status in boards]
        for each in found:
            if each.result in (INSTALLED, REFUSED):  # or it would be sent at every reconnection
                for parcel in parcels:
                    connection.retain(messages.update_topic(each.name, parcel.slot), b"")
    return found


class _Roll:
    """The newest status of each board."""

    def __init__(self) -> None:
        self.boards: dict[str, Message] = {}
        self.grown = time.monotonic()

    def receive(self, topic: str, payload: bytes) -> None:
        with suppress(messages.DroppedError):
            status = messages.parse(topic, payload)
            if status.board not in self.boards:
                self.grown = time.monotonic()
            if status.sequence >= self.boards.get(status.board, status).sequence:
                self.boards[status.board] = status


def _call_the_roll(
    connection: Connection, roll: _Roll, names: Sequence[str], broker: Broker
) -> list[Message]:
    start = roll.grown = time.monotonic()
    while (now := time.monotonic()) < start + _GATHER_S:
        if now > roll.grown + _QUIET_S:
            known = {status.name for status in roll.boards.values()}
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


def _delivery(status: Message, parcels: Sequence[Parcel], serial: int | None) -> Delivery:
    def delivery(result: str, reason: str = "") -> Delivery:
        return Delivery(status.name, status.board, result, reason)

    if serial is None:
        return delivery(FOREIGN, f"it was flashed with another key than {keys.key_path()}")
    if fleet.NO_UPDATES in status.fields["problems"]:
        return delivery(REFUSED, f"{fleet.NO_UPDATES}; allow its account that, and restart it")
    refusals = []
    for parcel in parcels:
        seen, result = status.fields["updates"].get(parcel.slot, (0, None))
        if seen != serial or result is None:
            return delivery(WAITING, "the broker keeps the update until the board takes it")
        if result != fleet.INSTALLED:
            refusals.append(f"it keeps the {parcel.slot} that it had: {result}")
    return delivery(REFUSED, "; ".join(refusals)) if refusals else delivery(INSTALLED)
