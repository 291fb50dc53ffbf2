"""What a board publishes, and when. Each message is sent when the broker's copy is out of date."""

import json
import struct
from array import array
from binascii import hexlify

import bitgist_board as board
from bitgist_network import ticks_diff, ticks_ms

from bitgist_device import VERSION, overlay
from bitgist_device.fleet.mqtt import PIECE
from bitgist_shared import alarm_log, container, fleet
from bitgist_shared.verdicts import ALARM, ANOMALY, EVENT, LABEL, LABEL_CONFIDENCE, NONE, STATE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from bitgist_device.fleet.mqtt import Client
    from bitgist_device.fleet.notebook import Notebook
    from bitgist_device.pipeline import Pipeline
    from bitgist_device.sampler import Sampler
    from bitgist_device.store import File

_EVENTS = 8  # that can wait to be sent
_EVENT_MS = 10_000  # an older one is forgotten: it must not switch a lamp on long afterwards
_STATE_MS = 250  # at least, between states
_STATUS_MS = 5000  # at least, between statuses that only count dropped messages
_ALARM_KINDS = (None, "machine", "stuck", "loose", "silent")  # their module is not kept in RAM
_WATCHED = ("model", "centroids", "alarms", "sketch")


class Reports:
    def __init__(
        self,
        client: "Client",
        pipeline: "Pipeline",
        sampler: "Sampler | None",
        notebook: "Notebook",
        settings: "dict[str, Any]",
    ) -> None:
        self._client, self._pipeline, self._sampler = client, pipeline, sampler
        self._notebook, self._key_id = notebook, settings["key_id"]
        self._id = hexlify(pipeline.board_id).decode()
        self._name = settings["name"] or "%s-%s" % (board.NAME, self._id)
        self.prefix = fleet.prefix(self._name)
        self._sequence = [settings["joined"], notebook.boots, 0, 0]
        self._dropped = self._dropped_told = 0
        self._status_sent = self._state_sent = ticks_ms()
        self._events: Any = array("i", [0] * (2 * _EVENTS))  # when; the class and its confidence
        self._first = self._waiting = 0
        self._model = pipeline.store.files.get("model")  # whose classes those are
        self._found_log = pipeline.store.files.get("alarms")  # from before this power-up
        self.urgent = False
        pipeline.listeners["fleet"] = self._note_verdict
        pipeline.arrange()

    def start_connection(self) -> "tuple[str, bytes]":
        """Everything is to be sent again. Returns the will's topic and payload."""
        self._sequence[2] += 1
        self._sequence[3] = fleet.LAST
        will = self._message("online", {"online": False})
        self._sequence[3] = 0
        self._subscribed = self._announced = False
        self._sent: dict[str, Any] = dict.fromkeys(_WATCHED, False)
        self._entities: Iterator[tuple[str, bytes]] | None = None
        self._status_due, self._state, self._sensor_error = True, -1, ""
        self._refusal = ""
        return will

    def note_update(self, genuine: bool) -> None:
        if genuine:
            self._status_due = True
        else:
            self._dropped += 1

    def repeat_state(self) -> None:
        self._state = -1

    def send_next(self) -> bool:
        """Give the client the most pressing message, if there is any."""
        if not self._subscribed:
            self._subscribed = True
            self._client.subscribe(self.prefix + "update/#")
        elif not self._announced:
            self._announced = True
            self._publish("online", {"online": True})
        else:
            return (
                self._send_event()
                or self._send_state()
                or self._send_file("alarms")
                or self._send_entity()
                or self._send_status()
                or self._send_file("sketch")
            )
        return True

    def _note_verdict(self) -> None:
        """Called by the sampling loop."""
        verdict = self._pipeline.verdict
        if verdict[EVENT] != NONE:
            model = self._pipeline.store.files.get("model")
            if model is not self._model:
                self._model, self._waiting = model, 0
            at = 2 * ((self._first + self._waiting) % _EVENTS)
            self._events[at] = ticks_ms()
            self._events[at + 1] = verdict[EVENT] | verdict[LABEL_CONFIDENCE] << 8
            if self._waiting < _EVENTS:
                self._waiting += 1
            else:
                self._first = (self._first + 1) % _EVENTS
            self.urgent = True

    def _send_event(self) -> bool:
        while self._waiting:
            when, what = self._events[2 * self._first], self._events[2 * self._first + 1]
            self._first, self._waiting = (self._first + 1) % _EVENTS, self._waiting - 1
            age = ticks_diff(ticks_ms(), when)
            if 0 <= age < _EVENT_MS and self._model is self._pipeline.store.files.get("model"):
                name = self._named("model", what & 255)
                fields = {"event_type": name, "confidence": what >> 8, "age_ms": age}
                self._publish("event", fields, retain=False)
                return True
        return False

    def _send_state(self) -> bool:
        verdict, age = self._pipeline.verdict, ticks_diff(ticks_ms(), self._state_sent)
        state = verdict[LABEL] | verdict[STATE] << 8 | verdict[ALARM] << 16
        wait = _STATE_MS if state != self._state else 1000 * fleet.HEARTBEAT_S
        # While a host feeds the board samples by cable, the verdict is not the machine's.
        if (self._state >= 0 and 0 <= age < wait) or not self._pipeline.live:
            return False
        self._state, self._state_sent = state, ticks_ms()
        label, name = self._named("model", verdict[LABEL]), self._named("centroids", verdict[STATE])
        fields = {
            "label": label,
            "confidence": None if label is None else verdict[LABEL_CONFIDENCE],
            "state": name,
            "anomaly": None if name is None else verdict[ANOMALY] | verdict[ANOMALY + 1] << 8,
            "alarm": verdict[ALARM] != 0,
            "alarm_kind": _ALARM_KINDS[verdict[ALARM]],
        }
        self._publish("state", fields)
        return True

    def _send_status(self) -> bool:
        pipeline, sampler = self._pipeline, self._sampler
        error, refusal = sampler.error if sampler else "", self._client.problem
        lately = 0 <= ticks_diff(ticks_ms(), self._status_sent) < _STATUS_MS
        news = self._dropped != self._dropped_told or error != self._sensor_error
        if not self._status_due and refusal == self._refusal and (lately or not news):
            return False
        self._status_due, self._status_sent = False, ticks_ms()
        self._dropped_told, self._sensor_error, self._refusal = self._dropped, error, refusal
        problems = ["its %s: %s" % each for each in pipeline.problems.items()]
        if refusal:
            problems.append(refusal)
        fields = {
            "board": board.NAME,
            "firmware": VERSION,
            "key_id": self._key_id,
            "missed": sampler.missed if sampler else 0,
            "dropped": self._dropped,
            "problems": problems + (["its sensor: " + error] if error else []),
            "slots": {slot: file.crc for slot, file in pipeline.store.files.items()},
            "updates": self._notebook.updates,
        }
        self._publish("status", fields)
        return True

    def _send_entity(self) -> bool:
        model_changed, centroids_changed = self._changed("model"), self._changed("centroids")
        if model_changed or centroids_changed:
            self._status_due, self._state = True, -1
            discovery = overlay.load("fleet.discovery")
            stages = self._pipeline.stages
            self._entities = discovery.entities(self._id, self._name, self.prefix, stages)
        if self._entities:
            for topic, payload in self._entities:
                self._client.publish(topic, payload)
                return True
            self._entities = None
            overlay.forget("bitgist_device.fleet.discovery")
        return False

    def _send_file(self, slot: str) -> bool:
        if not self._changed(slot) or not self._sent[slot]:
            return False
        file = self._sent[slot]
        if slot == "alarms" and not _alarms_in(file):
            return False
        self._status_due = True
        fields = {"this_run": file is not self._found_log} if slot == "alarms" else {}
        topic, head = self._message(slot, fields)
        self._client.publish(topic, head + b"\n", True, self._pieces(slot, file), file.length)
        return True

    def _pieces(self, slot: str, file: "File") -> "Iterator[bytes]":
        for at in range(0, file.length, PIECE):
            # A slot has two files, so this one lasts through one save, but not through two.
            newest = self._pipeline.store.files.get(slot)
            if not newest or (newest is not file and newest.path == file.path):
                raise OSError("the link is too slow for the %s" % slot)
            yield file.read(at, PIECE)

    def _changed(self, slot: str) -> bool:
        before, self._sent[slot] = self._sent[slot], self._pipeline.store.files.get(slot)
        return before is not self._sent[slot]

    def _named(self, slot: str, index: int) -> "str | None":
        return None if index == NONE else self._pipeline.stages[slot].names[index]

    def _publish(self, kind: str, fields: "dict[str, Any]", retain: bool = True) -> None:
        topic, payload = self._message(kind, fields)
        self._client.publish(topic, payload, retain)

    def _message(self, kind: str, fields: "dict[str, Any]") -> "tuple[str, bytes]":
        fields.update({"version": fleet.VERSION, "id": self._id, "sequence": self._sequence})
        text = json.dumps(fields, separators=(",", ":")).encode()
        self._sequence[3] += 1
        topic = self.prefix + kind
        return topic, fleet.checked(topic, text)


def _alarms_in(log: "File") -> int:
    head = log.read(container.HEADER_BYTES + 8, struct.calcsize(alarm_log.HEAD))  # past its tag
    count: int = struct.unpack(alarm_log.HEAD, head)[3]
    return count
