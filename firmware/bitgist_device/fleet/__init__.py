"""The board's part in a fleet. Only a board that was given a broker has this package.

The sampling loop sleeps in `ready`, and calls `serve` when that says so. A turn is short and never
waits for the network, and one in which there is nothing to send or to receive allocates nothing.
"""

import struct
from binascii import hexlify, unhexlify

from bitgist_network import Network, ticks_diff, ticks_ms

from bitgist_device import console, overlay
from bitgist_device.fleet.mqtt import Client, greeting
from bitgist_device.fleet.notebook import Notebook
from bitgist_device.fleet.reports import Reports
from bitgist_device.fleet.signing import Key, Order
from bitgist_device.hints import Any, Pipeline, Sampler
from bitgist_shared import fleet

_TURN_MS = 3  # after which a turn starts nothing more
_BUSY_MS, _IDLE_MS = 2, 100  # between turns
_FIRST_SAVE_MS = 15_000
_FAREWELL_MS = 3000


class Fleet:
    def __init__(
        self, pipeline: "Pipeline", sampler: "Sampler | None", settings: "dict[str, Any]"
    ) -> None:
        self._pipeline, self._key = pipeline, Key(unhexlify(settings["key"]))
        self._login = settings["user"], settings["password"]
        self._notebook, self._network = Notebook(pipeline), Network(settings)
        self._client = client = Client(self._network.dial, self._greet, self._accept)
        self._reports = Reports(client, pipeline, sampler, self._notebook, self._key, settings)
        pipeline.broker = client.problem
        self._update: Any = None  # that is arriving
        self._console_ready = console.port.ready
        self._served = self._saved = ticks_ms()
        self._rest_ms = 0
        # Sums are published only from flash, so no power cut takes back what a host has counted.
        # They are saved ever more slowly after a start, until the board's checkpoints take over.
        self._steady_ms: int = 1000 * settings.get("publish_seconds", 0)
        self._save_ms = self._steady_ms or _FIRST_SAVE_MS
        self._checkpoint_ms = int(settings["checkpoint_minutes"] * 60_000)

    def ready(self, wait_ms: int) -> bool:
        """As the console's, but also true when a turn is due."""
        rested = ticks_diff(ticks_ms(), self._served)
        if self._reports.urgent or not 0 <= rested < self._rest_ms:
            return True
        left = self._rest_ms - rested
        return self._console_ready(wait_ms if wait_ms < left else left)

    def serve(self) -> None:
        client, reports, start = self._client, self._reports, ticks_ms()
        busy = reports.urgent = False
        try:
            if self._save_ms and not 0 <= ticks_diff(start, self._saved) < self._save_ms:
                self._save()
            reports.keep_hours()
            while not busy and (client.turn() or (client.free() and reports.send_next())):
                busy = ticks_diff(ticks_ms(), start) >= _TURN_MS
        except Exception as error:  # whatever the network does, sampling goes on
            self._hang_up(" ".join(str(error).split()) or "out of memory")
        self._pipeline.broker = client.problem
        self._pipeline.broker_reason = self._network.reason
        self._rest_ms = _BUSY_MS if busy or client.sending() else _IDLE_MS
        self._served = ticks_ms()

    def close(self) -> None:
        """Send what is still unsent, if that can be done soon, and hang up."""
        client, start = self._client, ticks_ms()
        self._save_ms = 0
        self._reports.repeat_state()
        if self._pipeline.restarting:  # it holds nothing now, and must not be taken for disarmed
            client.connected = False
        while client.connected and ticks_diff(ticks_ms(), start) < _FAREWELL_MS:
            self.serve()
            if self._rest_ms == _IDLE_MS:
                if client.heard_out:
                    break
                client.ping()
        self._hang_up("it has stopped")

    def _save(self) -> None:
        self._saved = ticks_ms()
        longer = 2 * self._save_ms
        self._save_ms = self._steady_ms or (longer if longer < self._checkpoint_ms else 0)
        try:
            self._pipeline.save()
        except OSError:
            pass  # the host hears of the flash when it next asks for sums

    def _hang_up(self, problem: str) -> None:
        if self._update:
            self._update.close()
            self._update = None
        self._client.drop(problem)
        self._network.failed(problem)

    def _greet(self) -> bytes:
        topic, will = self._reports.start_connection()
        # 23 letters and digits are what every broker must take as a client's name.
        name = "bitgist" + hexlify(self._pipeline.board_id[-8:]).decode()
        return greeting(name, topic, will, *self._login)

    def _catch_up(self, reminder: bytes) -> None:
        """Pass the newest run that the owner has heard, if the flash has forgotten it."""
        heard, sequence = list(struct.unpack(fleet.RUN, reminder)), self._reports.sequence
        if heard > sequence[:3]:
            self._notebook.count_past(heard[1])
            sequence[0], sequence[1] = heard[0], self._notebook.boots
            raise OSError("it connects afresh")  # since its will is out of date too

    def _accept(self, topic: bytes, length: int) -> "Any":
        self._update = None
        if not length:
            return None  # the host has taken an update back
        reports = self._reports
        for kind in fleet.UPDATES:
            if topic == (wanted := reports.prefix + "update/" + kind).encode():
                parts = self._key, self._notebook, self._pipeline, reports.note_update
                self._update = overlay.load("fleet.update").Update(wanted, length, *parts)
                return self._update
        wanted = reports.prefix + fleet.REMINDER
        if topic == wanted.encode() and length == fleet.RUN_BYTES + fleet.SIGNATURE_BYTES:
            return Order(self._key, wanted, self._catch_up, reports.note_update)
        reports.note_update(False)
        return None
