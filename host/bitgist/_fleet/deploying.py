"""Sending models, centroids and orders through the broker, and hearing what became of them."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bitgist._errors import BitgistError
from bitgist._fleet import keys, messages
from bitgist._fleet.broker import Broker, Connection
from bitgist._fleet.messages import Claim, DroppedError, Message
from bitgist._fleet.store import Store
from bitgist_shared import container, fleet
from bitgist_shared.messages import DISARMING

INSTALLED, REFUSED, WAITING, FOREIGN = "installed", "refused", "waiting", "foreign"
OUTDATED, SKIPPED = "outdated", "skipped"

_QUIET_S = 1.0  # after which the broker has told of every board that it knows
_FIRST_BOARD_S = 10.0  # a board may just be starting
_FETCH_S = 5.0
_GATHER_S = 60.0
_MOST_CLAIMS = 1000

Parcels = Mapping[str, tuple[bytes, int]]  # by slot, in order: what is sent, and its proof


class Delivery(NamedTuple):
    name: str
    id: str
    result: str
    reason: str


class Dispatch(Connection):
    """Knows the newest signed status of each board, and who else says that it is a board."""

    def __init__(self, broker: Broker, owner: bytes, store: Store) -> None:
        self._owner, self._store = owner, store
        self._statuses: dict[str, Message] = {}
        self._claims: dict[str, Claim] = {}
        self._centroids: dict[tuple[str, int], bytes] = {}  # by board and checksum
        self._serials: dict[str, int] = {}  # of the updates that were sent
        super().__init__(broker, f"{fleet.ROOT}/+/status", self._hear)

    def roll(self, names: Sequence[str]) -> list[Message]:
        """The status of each board with one of these names, or else of every board."""
        start = time.monotonic()
        while (waited := time.monotonic() - start) < _GATHER_S:
            count = len(self._statuses)
            self.wait(_QUIET_S)
            if len(self._statuses) > count:
                continue
            known = {s.name for s in self._statuses.values()} | {d.name for d in self.unsent(())}
            if known and known >= set(names):
                break
            if waited > _FIRST_BOARD_S:
                missing = next((f" named {name!r}" for name in names if name not in known), "")
                raise BitgistError(
                    f"no board{missing} has published to {self._broker}; "
                    "`bitgist fleet status` lists the boards, and `bitgist flash --broker` adds one"
                )
        chosen = [each for each in self._statuses.values() if not names or each.name in names]
        return sorted(chosen, key=lambda status: (status.name, status.board))

    def centroids(self, board: str) -> bytes:
        """Those that a board's status names, as it has published them."""
        status = self._statuses[board]
        key = board, status.fields["slots"]["centroids"]
        self.recall(fleet.prefix(status.name) + "centroids")
        if not self.wait(_FETCH_S, lambda: key in self._centroids):
            raise BitgistError(
                f"{status.name} holds centroids that neither this folder nor the broker has; "
                "restart it, arm it by cable, or leave it out with --name"
            )
        return self._centroids[key]

    def deliver(
        self, parcels: Mapping[str, Parcels], seconds: float, disarm: bool = False
    ) -> list[Delivery]:
        """Leave each board's updates with the broker, which also serves boards that return later.

        An order to accept is not left, since the machine may get worse.
        """
        for board, own in parcels.items():
            status = self._statuses[board]
            serial = max([time.time_ns() // 10**6, *(seen + 1 for seen in _serials(status))])
            self._serials[board] = serial
            for slot, (blob, proof) in own.items():
                topic = messages.update_topic(status.name, slot)
                update = messages.signed_update(topic, status.key, serial, blob, proof, disarm)
                self.retain(topic, update)

        def delivery(board: str) -> Delivery:
            status = self._statuses[board]
            outcome = outcome_of(status, [*parcels[board]], self._serials[board])
            return Delivery(status.name, board, *outcome)

        deadline = time.monotonic() + seconds
        for board in parcels:
            while delivery(board).result == WAITING and time.monotonic() < deadline:
                self.wait(0.05)
        found = list(map(delivery, parcels))
        for each in found:
            for slot in parcels[each.id]:  # or it would be sent at every reconnection
                if each.result != WAITING or slot == fleet.ACCEPT:
                    self.retain(messages.update_topic(each.name, slot), b"")
        return found

    def unsent(self, names: Sequence[str]) -> list[Delivery]:
        """The boards with these names, or with any, that have signed nothing with this key."""
        signed = {n for s in self._statuses.values() for n in (s.name, s.board, s.fields["key_id"])}
        foreign = FOREIGN, f"it was flashed with another key than {keys.key_path()}"
        return [
            Delivery(name, board, *((OUTDATED, messages.NEEDS_FLASH) if ours else foreign))
            for name, board, key_id, ours in sorted(self._claims.values())
            if not signed & {name, board, key_id} and (not names or name in names)
        ]

    def _hear(self, topic: str, payload: bytes) -> None:
        try:
            message = messages.parse(topic, payload, self._owner)
            board = message.board
            if message.kind == "centroids":
                self._centroids[board, container.header(message.file)[3]] = message.file
            elif message.run < (newest := self._store.newest_run(board)):
                self.send(*messages.reminder(message, newest))
            else:
                self._store.is_news(message)  # which refuses a replay
                before = self._statuses.get(board, message)
                self._statuses[board] = max(before, message, key=self._age)
        except DroppedError as dropped:
            if dropped.claim and len(self._claims) < _MOST_CLAIMS:
                self._claims[dropped.claim.name] = dropped.claim

    def _age(self, status: Message) -> tuple[bool, bytes]:
        """The key that orders statuses. One that knows of this update is the newest."""
        return self._serials.get(status.board) in _serials(status), status.sequence


def _serials(status: Message) -> list[int]:
    return [serial for serial, _ in status.fields["updates"].values()]


def outcome_of(status: Message, slots: Sequence[str], serial: int) -> tuple[str, str]:
    """What a status says of the updates with this serial: the result, and the reason."""
    if not slots:
        return SKIPPED, "there is nothing for it in this folder"
    if fleet.NO_UPDATES in status.fields["problems"]:
        return REFUSED, f"{fleet.NO_UPDATES}; allow its account that, and restart it"
    refusals = []
    for slot in slots:
        seen, result = status.fields["updates"].get(slot, (0, None))
        if seen != serial or result is None:
            return WAITING, "the broker keeps the update until the board takes it"
        if result == DISARMING:
            refusals.append(f"the new {slot} would stop its alarm; add --disarm to allow it")
        elif result != fleet.INSTALLED:
            kept = "baseline" if slot == fleet.ACCEPT else slot
            refusals.append(f"it keeps the {kept} that it had: {result}")
    if refusals:
        return REFUSED, "; ".join(refusals)
    return INSTALLED, "; ".join(status.fields["problems"])  # such as what is now idle
