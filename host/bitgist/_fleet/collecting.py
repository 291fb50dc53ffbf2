"""The collector: every message is checked, then stored or counted as dropped."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from bitgist._cluster.alarm_log import read_log
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet import messages
from bitgist._fleet.broker import Broker, Connection, UnreachableError
from bitgist._fleet.messages import DroppedError, Message
from bitgist._fleet.store import Designs, Store
from bitgist_shared import container, fleet, sums

_COMMIT_S = 0.25  # what a killed collector had not committed, the broker still holds
_IDLE_COMMIT_S = 5.0
# Mosquitto drops what it cannot queue. After this many messages on a connection, some of those
# that it retains may never have come, so they are asked for again, one kind at a time.
_BROKER_QUEUE = 1000
_CALM_S = 0.2
_OLDEST_ALARM_S = 30 * 365 * 86_400
_RETRY_S: Sequence[float] = (0.2, 0.5, 1, 2, 5)


class Collector:
    def __init__(
        self,
        store: Store,
        designs: Designs,
        notify: Callable[[str], None],
        owner: Callable[[], bytes],
    ) -> None:
        """`owner` gives the key. The first board may make that after the collector has started."""
        self._store, self._designs, self._notify, self._owner = store, designs, notify, cache(owner)
        self.reminders: dict[str, tuple[str, bytes]] = {}  # still to be sent
        self.messages = 0

    def run(self, broker: Broker, seconds: float | None) -> None:
        """Collect. A broker that is away at the start is an error; later, it is waited for."""
        deadline = time.monotonic() + (seconds or float("inf"))
        failures: int | None = None
        while time.monotonic() < deadline:
            try:
                with Connection(broker, f"{fleet.ROOT}/#", self.receive) as connection:
                    self._notify(f"Collecting from {broker}.")
                    self._store.note_broker(broker.url)
                    failures = 0
                    self._listen(connection, deadline)
            except UnreachableError as error:
                if failures is None:
                    raise
                if not failures:
                    self._notify(f"Waiting: {str(error).partition(';')[0]}.")
                self._store.commit()
                pause = _RETRY_S[min(failures, len(_RETRY_S) - 1)]
                time.sleep(max(0, min(pause, deadline - time.monotonic())))
                failures += 1

    def receive(self, topic: str, payload: bytes) -> None:
        if not payload or messages.is_update(topic):
            return
        self.messages += 1
        owner, store = self._owner(), self._store
        try:
            message = messages.parse(topic, payload, owner)
            # Either run may be a replay. Only the living board can answer, with a higher count.
            if (newest := store.newest_run(message.board)) and newest != message.run:
                reminder = messages.reminder(owner, message, max(newest, message.run))
                self.reminders[message.fields["key_id"]] = reminder
            if store.is_news(message):
                self._keep(message, time.time())
        except DroppedError as dropped:
            store.count_drop(str(dropped))
            if dropped.claim and dropped.claim.ours:
                store.add_outdated(dropped.claim)
        except (container.FormatError, BitgistError):
            self._store.count_drop(messages.DAMAGED)

    def _listen(self, connection: Connection, deadline: float) -> None:
        committed, stored = 0.0, -1
        first, kinds = self.messages, list(messages.RETAINED)
        heard, calm_from = first, time.monotonic()
        try:
            while (now := time.monotonic()) < deadline:
                if heard != self.messages:
                    heard, calm_from = self.messages, now
                elif kinds and heard - first >= _BROKER_QUEUE and now > calm_from + _CALM_S:
                    connection.recall(f"{fleet.ROOT}/+/{kinds.pop()}")
                    calm_from = now
                if now > committed + (_IDLE_COMMIT_S if stored == self.messages else _COMMIT_S):
                    self._store.note_listening(time.time())
                    self._store.commit()
                    self._designs.refresh()
                    committed, stored = now, self.messages
                    while self.reminders:
                        connection.send(*self.reminders.popitem()[1])
                connection.wait(min(_COMMIT_S, deadline - now))
        finally:
            self._store.note_listening(time.time())

    def _keep(self, message: Message, now: float) -> None:
        if message.kind == "sketch":
            sections = container.unpack(message.file, "sums")
            stream, counters = bytes(sections[b"FROM"]), sections[b"SUMS"]
            whole = len(stream) == sums.HASH_BYTES + sums.STREAM_BYTES and len(counters) > 4
            container.require(whole, "malformed")
            if sketcher := self._designs.sketcher(stream):
                Sketch.from_board(sketcher, message.file)  # which checks that the sums are possible
            self._store.add_snapshot(message, stream, int.from_bytes(counters[:4], "little"), now)
        elif message.kind == "alarms":
            known = list(self._designs.centroids.values())
            alarms = read_log(message.file, known, running=message.fields["this_run"])
            ages = (alarm.age or 0 for alarm in alarms)
            container.require(all(0 <= age < _OLDEST_ALARM_S for age in ages), "malformed")
            self._store.add_alarms(message, alarms, now)
        self._store.add_report(message, now)
