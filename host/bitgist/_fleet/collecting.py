"""The collector: every message is checked, then stored or counted as dropped."""

import time
from collections.abc import Callable
from functools import cache

from bitgist._cluster.alarm_log import read_log
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet import messages
from bitgist._fleet.broker import Broker, Connection, UnreachableError
from bitgist._fleet.messages import DroppedError, Message
from bitgist._fleet.store import Store
from bitgist_shared import container, fleet, sums

_COMMIT_S = 0.25  # what a killed collector had not committed, the broker still holds
_IDLE_COMMIT_S = 5.0
# Mosquitto drops what it cannot queue. After this many messages on a connection, some of those
# that it retains may never have come, so they are asked for again, one kind at a time.
_BROKER_QUEUE = 1000
_OLDEST_ALARM_S = 30 * 365 * 86_400
_RETRY_S = 1


class Collector:
    def __init__(self, store: Store, owner: Callable[[], bytes]) -> None:
        """`owner` gives the key. The first board may make that after the collector has started."""
        self._store, self._owner = store, cache(owner)
        self.reminders: dict[str, tuple[str, bytes]] = {}  # still to be sent
        self.messages = 0

    def run(self, broker: Broker, seconds: float | None, notify: Callable[[str], None]) -> None:
        """Collect. A broker that is away at the start is an error; later, it is waited for."""
        deadline = time.monotonic() + (seconds or float("inf"))
        failures: int | None = None
        while time.monotonic() < deadline:
            try:
                with Connection(broker, f"{fleet.ROOT}/#", self.receive) as connection:
                    notify(f"Collecting from {broker}.")
                    self._store.keep("broker", broker.url)
                    failures = 0
                    self._listen(connection, deadline)
            except UnreachableError as error:
                if failures is None:
                    raise
                if not failures:
                    notify(f"Waiting: {str(error).partition(';')[0]}.")
                failures += 1
                time.sleep(_RETRY_S)

    def receive(self, topic: str, payload: bytes) -> None:
        if not payload or topic.split("/", 2)[-1] in messages.TO_BOARDS:
            return
        self.messages += 1
        owner, store = self._owner(), self._store
        try:
            message = messages.parse(topic, payload, owner)
            # Either run may be a replay. Only the living board can answer, with a higher count.
            if (newest := store.newest_run(message.board)) and newest != message.run:
                self.reminders[message.board] = messages.reminder(message, max(newest, message.run))
            if store.is_news(message):
                self._keep(message, time.time())
        except DroppedError as dropped:
            store.count_drop(str(dropped), dropped.claim)
        except (container.FormatError, BitgistError):
            store.count_drop(messages.DAMAGED)

    def _listen(self, connection: Connection, deadline: float) -> None:
        first, kinds, committed = self.messages, list(messages.RETAINED), 0.0
        try:
            while (now := time.monotonic()) < deadline:
                before = self.messages
                connection.wait(min(_COMMIT_S, deadline - now))
                if self.messages > before or now > committed + _IDLE_COMMIT_S:
                    self._commit()
                    committed = now
                while self.reminders:
                    connection.send(*self.reminders.popitem()[1])
                if kinds and self.messages == before >= first + _BROKER_QUEUE:
                    connection.recall(f"{fleet.ROOT}/+/{kinds.pop()}")
        finally:
            self._commit()

    def _commit(self) -> None:
        self._store.keep("listened", time.time())
        self._store.commit()

    def _keep(self, message: Message, now: float) -> None:
        store = self._store
        if message.kind == "sketch":
            sections = container.unpack(message.file, "sums")
            stream, counters = bytes(sections[b"FROM"]), sections[b"SUMS"]
            whole = len(stream) == sums.HASH_BYTES + sums.STREAM_BYTES and len(counters) > 4
            container.require(whole, "malformed")
            if sketcher := store.designs.sketchers.get(stream[: sums.HASH_BYTES].hex()):
                Sketch.from_board(sketcher, message.file)  # which checks that the sums are possible
            store.add_snapshot(message, stream, int.from_bytes(counters[:4], "little"), now)
        elif message.kind == "alarms":
            known = list(store.designs.centroids.values())
            alarms = read_log(message.file, known, message.fields["this_run"], published=True)
            ages = (alarm.age or 0 for alarm in alarms)
            container.require(all(0 <= age < _OLDEST_ALARM_S for age in ages), "malformed")
            for alarm in alarms:
                store.add_alarm(message, alarm, now)
        store.add_report(message, now)
