"""The messages of a board, made on the host: for fleets larger than virtual boards can make."""

import hashlib
import json
import struct

import numpy as np

from bitgist._core.sketch import Sums
from bitgist._core.sketcher import Sketcher
from bitgist._fleet import keys
from bitgist._fleet.messages import sign
from bitgist_shared import alarm_log, container, fleet


class SimulatedBoard:
    """Each method gives a topic and a payload, signed with a key that comes from the owner's."""

    def __init__(self, name: str, sketcher: Sketcher | None = None, serial: str = "") -> None:
        self.name, self.sketcher = name, sketcher
        self.id = hashlib.sha256((serial or name).encode()).digest()[:8]
        self.key_id, self.key = keys.derive(keys.owner_key(create=True), self.id.hex())
        self.sequence = [1, 1, 0, 1, 0]
        self.stream = 0

    def reboot(self) -> None:
        self.sequence = [1, self.sequence[1] + 1, 0, 1, 0]

    def message(self, kind: str, file: bytes = b"", **fields: object) -> tuple[str, bytes]:
        self.sequence[4] += 1
        head = {"version": fleet.VERSION, "id": self.id.hex(), "sequence": self.sequence}
        topic = fleet.prefix(self.name) + kind
        text = json.dumps(head | {"key_id": self.key_id} | fields, separators=(",", ":")).encode()
        payload = fleet.signed_line(text, sign(self.key, topic, text))
        if file:
            payload += b"\n" + file
            payload += sign(self.key, topic, payload)
        return topic, payload

    def will(self) -> tuple[str, bytes]:
        return self.message("online", online=False, sequence=[*self.sequence[:4], fleet.LAST])

    def state(
        self, alarm: bool = False, state: str | None = None, **more: object
    ) -> tuple[str, bytes]:
        fields = {"label": None, "confidence": None, "state": state, "anomaly": None}
        return self.message("state", alarm=alarm, **fields | more)

    def status(self, **changes: object) -> tuple[str, bytes]:
        fields = {"board": "pico_w", "firmware": "0.1.0", "missed": 0}
        fields |= {"dropped": 0, "problems": [], "slots": {}, "updates": {}}
        return self.message("status", **fields | changes)

    def alarms(self, count: int, lasting: bool, this_run: bool = True) -> tuple[str, bytes]:
        """A stuck sensor for 10 s of every 100. The log is saved 5 s after the last has risen."""
        size, kind = struct.calcsize(alarm_log.ENTRY), 2
        entries = [bytes(size)] * alarm_log.ENTRIES
        for number in range(count):
            how = alarm_log.OPEN if lasting and number == count - 1 else alarm_log.CLEARED
            fields = 1, 100 * number, 100 * number + 10, 1000, 0, kind, how, 0, b"on", *[0] * 12
            entries[number % alarm_log.ENTRIES] = struct.pack(alarm_log.ENTRY, *fields)
        head = struct.pack(alarm_log.HEAD, 1, self.id, 1, count, max(0, 100 * count - 95))
        log = container.pack("sums", {b"ALOG": head + b"".join(entries)})
        return self.message("alarms", log, this_run=this_run)

    def sketch(self, sums: Sums) -> tuple[str, bytes]:
        sketcher = self.sketcher
        far = np.zeros((sketcher.far, sketcher.dimensions), "<i2")
        far[: len(sums.far)] = sums.far
        distances = np.abs(far.astype(int) - sketcher.centre).sum(axis=1)
        ranges = np.column_stack([32767 - sums.low.astype(int), 32768 + sums.high.astype(int)])
        parts = [
            ([sums.windows, len(sums.far)], "<u4"),
            (sums.totals, "<i8"),
            (sums.squares, "<u8"),
            (sums.counts, "<u4"),
            (distances, "<u4"),
            (ranges, "<u2"),
            (far, "<i2"),
        ]
        origin = bytes.fromhex(sketcher.hash) + self.id + self.stream.to_bytes(8)
        counters = container.fields(*(np.asarray(part, kind).tobytes() for part, kind in parts))
        sections = {b"FROM": origin, b"NAME": b"", b"SUMS": counters}
        return self.message("sketch", container.pack("sums", sections))
