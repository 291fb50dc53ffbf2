"""The last few alarms, and the latest windows, as one container that the store replaces whole."""

import os
import struct

from bitgist_device.hints import Any, Pins, Store
from bitgist_shared import container
from bitgist_shared.alarm_log import (
    ENDED,
    ENTRIES,
    ENTRY,
    HEAD,
    RECENT_HEAD,
    RECENT_VALUES,
    VERSION,
)
from bitgist_shared.decisions.alarm import DANGER

_HEAD_BYTES, _ENTRY_BYTES = struct.calcsize(HEAD), struct.calcsize(ENTRY)
RECENT_AT = struct.calcsize(RECENT_HEAD)
KIND, PEAK = 5, 7  # among an entry's fields


class Log:
    """There is one from power-up on, whatever centroids come and go."""

    def __init__(self, store: "Store", board_id: bytes) -> None:
        self.store = store
        sizes = [
            (b"ALOG", _HEAD_BYTES + ENTRIES * _ENTRY_BYTES),
            (b"LATE", RECENT_AT + 2 * RECENT_VALUES),
        ]
        if "alarms" in store.files:
            self._blob = store.files["alarms"].load()
        else:
            self._blob = container.allocate("sums", sizes)
        sections = container.split(self._blob)
        self._entries, self.recent = sections[b"ALOG"], sections[b"LATE"]
        version, self.origin, run, self.count, _ = struct.unpack_from(HEAD, self._entries)
        container.require(version <= VERSION, "not usable beside a newer bitgist's log of alarms")
        if not version:
            self.origin = (bytes(8) + board_id)[-8:] + os.urandom(4)
        self.run, self.size = run + 1, len(self._blob)
        self.open: list[Any] | None = None  # the fields of the alarm that lasts
        self.pins: Pins = []
        self.rule = 0  # a checksum of what the alarm takes as healthy
        self.changed = False
        self.clock = self._wraps = self._earlier = 0

    def tick(self, clock: int) -> None:
        if self.clock - clock > 1 << 29:
            self._wraps += 1
        self.clock, self.changed = clock, True

    def now(self) -> int:
        return self._earlier + (self._wraps << 30) + self.clock

    def go_on(self, rule: int, pins: "list[str]") -> None:
        """Take up the run and its raised alarm, after a restart that the board chose itself."""
        from bitgist_outputs import output

        _, _, self.run, _, self._earlier = struct.unpack_from(HEAD, self._entries)
        self.open = list(struct.unpack_from(ENTRY, self._entries, self._newest()))
        self.rule, self.changed = rule, True
        self.pins = [(name, output(name) if name else None) for name in pins]

    def begin(self, fields: "list[Any]") -> None:
        """`fields` are an entry's, from its rate on."""
        self.count += 1
        self.open = [self.run, self.now(), 0] + fields

    def end(self, how: int) -> None:
        if self.open:
            self.open[6] = how
            self._write()
            self.open, self.changed = None, True

    def hand_over(self, rule: int, pins: "Pins") -> None:
        """A raised alarm goes on if the rule is the same, on whichever pins it now has."""
        ends = self.open and rule != self.rule
        if ends:
            self.end(ENDED)
        for pin in self.pins:
            if pin[1] and pin not in pins:
                pin[1](0)
        self.rule, self.pins = rule, pins
        self.drive(self.open[KIND] if self.open else 0)
        if ends or not (rule or "alarms" in self.store.files):  # which tells that it was armed
            self.changed = True
            try:
                self.save()
            except OSError:
                pass  # the status says so

    def drive(self, kind: int) -> None:
        for (_, pin), high in zip(self.pins, (kind, kind == DANGER)):
            if pin:
                pin(1 if high else 0)

    def save(self) -> None:
        if self.changed:
            self._write()
            self.store.save("alarms", self._blob)
            self.changed = False

    def _write(self) -> None:
        head = (VERSION, self.origin, self.run, self.count, self.now())
        struct.pack_into(HEAD, self._entries, 0, *head)
        if self.open:
            self.open[2] = self.now()
            struct.pack_into(ENTRY, self._entries, self._newest(), *self.open)

    def _newest(self) -> int:
        return _HEAD_BYTES + int(self.count - 1) % ENTRIES * _ENTRY_BYTES


current: "Log | None" = None


def of(store: "Store", board_id: bytes) -> Log:
    global current
    if not current or current.store is not store:
        current = Log(store, board_id)
    return current


def disarm() -> None:
    """No alarm runs any more, so a raised one ends and the pin goes low."""
    if current:
        current.hand_over(0, [])
