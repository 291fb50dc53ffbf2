"""What a board publishes, and when. Each message is sent when the broker's copy is out of date."""

import json
import os
import struct
from array import array
from binascii import hexlify

import bitgist_board as board
from bitgist_network import ticks_diff, ticks_ms

from bitgist_device import VERSION, overlay
from bitgist_device.fleet.mqtt import PIECE, Client
from bitgist_device.hints import Any, File, Iterator, Key, Notebook, Pipeline, Sampler, Spans
from bitgist_shared import container, fleet
from bitgist_shared.verdicts import ALARM, EVENT, LABEL, LABEL_CONFIDENCE, LEVELS, NONE, STATE

_EVENTS = 8  # that can wait to be sent
_EVENT_MS = 10_000  # an older one is forgotten: it must not switch a lamp on long afterwards
_STATE_MS = 250  # at least, between states
_STATUS_MS = 5000  # at least, between statuses that only count dropped messages
_GAUGES = ("anomaly", "cause", "mm_s", "hours")
_LOG_COUNT_AT, _LOG_END = 44, 2616  # in its container: its count of alarms, and their end
_FEWEST_WINDOWS = 4  # in sums that are published: fewer would give a window's own features away
_ALARM_KINDS = (None, "machine", "stuck", "loose", "silent", "machine")  # not kept in RAM


class Reports:
    def __init__(
        self,
        client: "Client",
        pipeline: "Pipeline",
        sampler: "Sampler | None",
        notebook: "Notebook",
        key: "Key",
        settings: "dict[str, Any]",
    ) -> None:
        self._client, self._pipeline, self._sampler = client, pipeline, sampler
        self._notebook, self._key, self._key_id = notebook, key, settings["key_id"]
        self._id = hexlify(pipeline.board_id).decode()
        self._name = settings["name"] or "%s-%s" % (board.NAME, self._id)
        self.prefix = fleet.prefix(self._name)
        chance = int.from_bytes(os.urandom(3), "big")  # tells two runs of one count apart
        self.sequence = [settings["joined"], notebook.boots, chance, 0, 0]
        self._dropped = self._dropped_told = 0
        self._status_sent = self._state_sent = ticks_ms()
        self._events: Any = array("i", [0] * (2 * _EVENTS))  # when; the class and its confidence
        self._next = self._waiting = 0
        self._model = pipeline.store.files.get("model")  # whose classes those are
        self._found_log = pipeline.store.files.get("alarms")  # from before this power-up
        self.urgent = False
        self._gauges: Any = None  # until there are centroids, since a microphone needs the RAM
        self.keep_hours()
        pipeline.listeners["fleet"] = self._note_verdict
        pipeline.arrange()

    def start_connection(self) -> "tuple[str, bytes]":
        """Everything is to be sent again. Returns the will's topic and payload."""
        self.sequence[3] += 1
        self.sequence[4] = fleet.LAST
        will = self._message("online", {"online": False})
        self.sequence[4] = 0
        self._subscribed = self._announced = False
        self._sent: dict[str, Any] = {}
        self._entities: Iterator[tuple[str, bytes]] | None = None
        self._status_due, self._state, self._sensor_error = True, -1, ""
        self._refusal, self._disarmed, self._unsaved = "", False, 0
        return will

    def note_update(self, genuine: bool) -> None:
        if genuine:
            self._status_due = True
        else:
            self._dropped += 1

    def keep_hours(self) -> None:
        if self._gauges:
            self._gauges.keep_hours()
        elif "centroids" in self._pipeline.stages:
            self._gauges = overlay.load("fleet.gauges").Gauges(self._pipeline, self._notebook)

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
                or self._send_file("centroids")
                or self._send_entity()
                or self._send_status()
                or self._send_file("sketch")
            )
        return True

    def _note_verdict(self) -> None:
        """Called by the sampling loop."""
        if self._gauges:
            self._gauges.note_window()
        verdict = self._pipeline.verdict
        if verdict[EVENT] != NONE:
            model = self._pipeline.store.files.get("model")
            if model is not self._model:
                self._model, self._waiting = model, 0
            at = 2 * self._next
            self._events[at] = ticks_ms()
            self._events[at + 1] = verdict[EVENT] | verdict[LABEL_CONFIDENCE] << 8
            self._next, self._waiting = (self._next + 1) % _EVENTS, min(self._waiting + 1, _EVENTS)
            self.urgent = True

    def _send_event(self) -> bool:
        while self._waiting:
            at = 2 * ((self._next - self._waiting) % _EVENTS)
            when, what = self._events[at], self._events[at + 1]
            self._waiting -= 1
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
        label = self._named("model", verdict[LABEL])
        fields = {
            "label": label,
            "confidence": None if label is None else verdict[LABEL_CONFIDENCE],
            "state": self._named("centroids", verdict[STATE]),
            "alarm": verdict[ALARM] != 0,
            "alarm_kind": _ALARM_KINDS[verdict[ALARM]],
            "level": LEVELS[verdict[ALARM]],
        }
        fields.update(self._gauges.fields() if self._gauges else dict.fromkeys(_GAUGES))
        self._publish("state", fields)
        return True

    def _send_status(self) -> bool:
        pipeline, sampler = self._pipeline, self._sampler
        error, refusal = sampler.error if sampler else "", self._client.problem
        lately = 0 <= ticks_diff(ticks_ms(), self._status_sent) < _STATUS_MS
        news = self._dropped != self._dropped_told or error != self._sensor_error
        disarmed, unsaved = pipeline.alarm() == "disarmed", len(pipeline.store.unsaved)
        if disarmed != self._disarmed or unsaved != self._unsaved:
            self._status_due, self._disarmed, self._unsaved = True, disarmed, unsaved
        if not self._status_due and refusal == self._refusal and (lately or not news):
            return False
        self._status_due, self._status_sent = False, ticks_ms()
        self._dropped_told, self._sensor_error, self._refusal = self._dropped, error, refusal
        problems = ["its %s: %s" % each for each in pipeline.problems.items()]
        if refusal:
            problems.append(refusal)
        if unsaved:
            slots = ", ".join(sorted(pipeline.store.unsaved))
            problems.append("its flash is full or failing, and does not take: " + slots)
        fields = {
            "board": board.NAME,
            "firmware": VERSION,
            "missed": sampler.missed if sampler else 0,
            "dropped": self._dropped,
            "disarmed": disarmed,
            "problems": problems + (["its sensor: " + error] if error else []),
            "slots": {slot: file.crc for slot, file in pipeline.store.files.items()},
            "updates": self._notebook.updates,
        }
        self._publish("status", fields)
        return True

    def _send_entity(self) -> bool:
        if self._changed("model", "labels") | self._changed("centroids", "states"):
            self._status_due, self._state = True, -1
            discovery = overlay.load("fleet.discovery")
            stages = self._pipeline.stages
            self._entities = discovery.entities(self._id, self._name, self.prefix, stages)
        if self._entities:
            for topic, payload in self._entities:
                self._client.publish(topic, payload, True)
                return True
            self._entities = None
            overlay.forget("bitgist_device.fleet.discovery")
        return False

    def _send_file(self, slot: str) -> bool:
        if not self._changed(slot, slot) or not self._sent[slot]:
            return False
        file = self._sent[slot]
        if slot == "centroids":  # only those of vibration, which a board can change by itself
            stage = self._pipeline.stages.get(slot)
            private: Spans = ((0, 0, b""),) if stage and hasattr(stage.front, "edges_hz") else ()
        elif slot == "alarms":  # without its latest windows, and only if it has an alarm
            private = ((_LOG_END, file.length, b""),) if any(file.read(_LOG_COUNT_AT, 4)) else ()
        else:
            private = _private_in_sums(file, self._pipeline.store.files.get("sketcher"))
        if not private:
            return False
        self._status_due = True
        fields = {"this_run": file is not self._found_log} if slot == "alarms" else {}
        topic, head = self._message(slot, fields)
        head += b"\n"
        pieces = self._pieces(slot, file, private, self._key.begin(topic, head))
        self._client.publish(topic, head, True, pieces, file.length + fleet.SIGNATURE_BYTES)
        return True

    def _pieces(
        self, slot: str, file: "File", private: "Spans", digest: "Any"
    ) -> "Iterator[bytes]":
        """Yields the file without its private bytes, and then the signature."""
        for at in range(0, file.length, PIECE):
            # A slot has two files, so this one lasts through one save, but not through two.
            newest = self._pipeline.store.files.get(slot)
            if not newest or (newest is not file and newest.path == file.path):
                raise OSError("the link is too slow for the %s" % slot)
            piece, spans = file.read(at, PIECE), private
            if slot == "alarms":
                spans = overlay.load("fleet.gauges").coarse_entries(file, at, PIECE) + private
            for first, last, instead in spans:
                start, stop = max(first - at, 0), min(last - at, len(piece))
                if start < stop:
                    shown = instead[at + start - first : at + stop - first] or bytes(stop - start)
                    piece = piece[:start] + shown + piece[stop:]
            digest.update(piece)
            yield piece
        yield self._key.end(digest)

    def _changed(self, slot: str, use: str) -> bool:
        """Whether a slot has another file than when it was last looked at for this use."""
        before, self._sent[use] = self._sent.get(use, False), self._pipeline.store.files.get(slot)
        return before is not self._sent[use]

    def _named(self, slot: str, index: int) -> "str | None":
        return None if index == NONE else self._pipeline.stages[slot].names[index]

    def _publish(self, kind: str, fields: "dict[str, Any]", retain: bool = True) -> None:
        topic, payload = self._message(kind, fields)
        self._client.publish(topic, payload, retain)

    def _message(self, kind: str, fields: "dict[str, Any]") -> "tuple[str, bytes]":
        fields.update({"version": fleet.VERSION, "id": self._id, "key_id": self._key_id})
        fields["sequence"] = self.sequence
        text = json.dumps(fields, separators=(",", ":")).encode()
        self.sequence[4] += 1
        topic = self.prefix + kind
        return topic, fleet.signed_line(text, self._key.sign(topic, text))


def _section(file: "File", tag: bytes) -> "tuple[int, int]":
    """Returns where a section's data starts in a container, and its length."""
    at, size, found = container.HEADER_BYTES, 0, b""
    while found != tag:
        at += container.padded(size)
        found, size = struct.unpack("<4sI", file.read(at, container.SECTION_BYTES))
        at += container.SECTION_BYTES
    return at, size


def _private_in_sums(sums: "File", sketcher: "File | None") -> "Spans":
    """Returns where single windows are, or nothing if the sums are not to be published."""
    if not sketcher:
        return ()
    frequencies, _, far = struct.unpack("<III", sketcher.read(_section(sketcher, b"FREQ")[0], 12))
    at, size = _section(sums, b"SUMS")
    # The layout is that of bitgist_shared.sums, which is not kept in RAM.
    dimensions = (size - 8 - 8 * frequencies - 4 * far) // (20 + 2 * far)
    distances = at + 8 + 16 * dimensions + 8 * frequencies
    ranges, windows = distances + 4 * far, struct.unpack("<I", sums.read(at, 4))[0]
    samples = ranges + 4 * dimensions
    fits = samples + container.padded(2 * far * dimensions) == at + size
    if not fits or windows < _FEWEST_WINDOWS:
        return ()
    # One outlying window can set every extreme, so each is rounded outward, by up to a quarter of
    # its distance from the mean.
    ends, totals = array("H", sums.read(ranges, 4 * dimensions)), sums.read(at + 8, 8 * dimensions)
    for index, end in enumerate(ends):
        mean = struct.unpack_from("<q", totals, index // 2 * 8)[0] // windows
        reach, step = end - (32768 + mean if index % 2 else 32767 - mean), 1
        while 8 * step <= reach:
            step *= 2
        ends[index] = end | step - 1
    spans: Spans = (at + 4, at + 8, b""), (distances, ranges, b""), (samples, at + size, b"")
    spans += ((ranges, samples, bytes(ends)),)
    return spans + _seldom_seen(sums) if at + size < sums.length else spans


def _seldom_seen(sums: "File") -> "Spans":
    """Returns where the entries of the list of states are that hold only a window or few."""
    from bitgist_shared.state_list import HEAD, MOST, SHOWN

    at, size = _section(sums, b"SEEN")
    width, spans = (size - 2 * HEAD) // MOST, []
    with open(sums.path, "rb") as file:
        for row in range(at + 2 * HEAD, at + size, width):
            file.seek(row)
            if 0 < struct.unpack("<I", file.read(4))[0] < SHOWN:
                spans.append((row, row + width, b""))
    return tuple(spans)
