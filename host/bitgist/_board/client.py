"""The board's commands as methods, and opening a board by its port."""

import json
import runpy
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from bitgist._board.discovery import find_port
from bitgist._board.link import DisarmsError, ForgottenError, Link, Port, RefusedError, SerialPort
from bitgist._board.virtual import Replay, VirtualPort
from bitgist._cluster.baseline import Centroids
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.model import Model, Verdict
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._paths import FIRMWARE
from bitgist_shared import container, frame, limits, messages, probes, verdicts
from bitgist_shared.inputs import InputView
from bitgist_shared.messages import SLOTS

Installable = Model | Encoder | Sketcher | Centroids
Progress = Callable[[float], None]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

FIRMWARE_VERSION = runpy.run_path(str(FIRMWARE / "bitgist_device/__init__.py"))["VERSION"]

_ATTEMPTS = 8  # restarts of the board that one exchange puts up with
_LARGER_BOARD = "use a larger board; a microSD card gives a Pyboard more flash"
_PIECE = frame.REQUEST_BYTES - 6
_STATUS_TYPES: dict[str, Any] = {"notes": list, "sensor": dict | None}
_STATUS_TYPES |= dict.fromkeys(("board", "firmware", "tier"), str)
_STATUS_TYPES |= dict.fromkeys(("problems", "sums", "slots"), dict)


def _restartable(exchange: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """An exchange of several requests, which begins again if the board restarts meanwhile."""

    def repeated(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        for _ in range(_ATTEMPTS):
            with suppress(ForgottenError):
                return exchange(*arguments, **named)
        return exchange(*arguments, **named)

    return repeated


class Client:
    def __init__(self, port: Port, name: str) -> None:
        self.link, self.close = Link(port, name), port.close
        self.disarm = False  # whether the user allows the alarm to be stopped

    def status(self) -> dict[str, Any]:
        reply = self.link.request(messages.STATUS)
        with suppress(ValueError, KeyError, TypeError, OverflowError, RecursionError):
            status: dict[str, Any] = json.loads(reply)
            if all(isinstance(status[key], kind) for key, kind in _STATUS_TYPES.items()):
                for slot, (size, crc) in status["slots"].items():
                    active = slot not in status["problems"]
                    status["slots"][slot] = {"bytes": int(size), "crc": int(crc), "active": active}
                return status
        raise malformed("status")

    def holds(self, slot: str, item: Installable) -> bool:
        """Whether the board has exactly this, and is using it."""
        held = self.status()["slots"].get(slot)
        return bool(held and held["active"] and held["crc"] == container.header(item.to_bytes())[3])

    def armed(self) -> Centroids | None:
        """The centroids whose alarm the board runs, if any."""
        blob = self.read("centroids") if self.status()["alarm"] in messages.ARMED else None
        return Centroids.from_bytes(blob) if blob else None

    def lesson(self) -> Input | None:
        """The input with which the board is learning by itself, if it is."""
        blob = self.read("learning") if "learning" in self.status()["sums"] else None
        return Input.from_view(InputView(container.unpack(blob, "sums"))) if blob else None

    def keep_alarm(self, new: Installable | Input) -> None:
        """Refuse what would stop the alarm, or the lesson that is to arm it, before it is sent."""
        if self.disarm or not (own := armed.input if (armed := self.armed()) else self.lesson()):
            return
        input = new if isinstance(new, Input) else new.input
        if isinstance(new, Centroids):
            if not new.baseline:
                raise DisarmsError("the new states have no alarm")
        elif not input.runs_beside(own):
            needed, watched = _windows(input), _windows(own)
            if needed == watched:
                raise DisarmsError("it names or scales the channels differently")
            raise DisarmsError(f"it needs {needed}, and the alarm {watched}")

    def install(self, slot: str, item: Installable, progress: Progress = lambda _: None) -> None:
        """Send it. The board switches only if it computes what the host does."""
        blob = item.to_bytes()
        if len(blob) > limits.BOARD_BYTES:
            raise BitgistError(
                f"the {slot} needs {len(blob)} bytes, and a board takes {limits.BOARD_BYTES} at "
                "most; train again with a smaller budget"
            )
        self.keep_alarm(item)
        try:
            self._upload(slot, blob, proof_of(item), progress)
        except RefusedError as error:
            smaller = "train again with a smaller --budget" if slot == "model" else _LARGER_BOARD
            other = f"train with other --features, or {_LARGER_BOARD}"
            remedy = {messages.LEFT_OUT: other, messages.TOO_LARGE: smaller}.get(error.code)
            refusal = f"the board refused the {slot}, and keeps what it had: {error}"
            raise BitgistError(f"{refusal}; {remedy}" if remedy else refusal) from None

    @_restartable
    def _upload(self, slot: str, blob: bytes, proof: int, progress: Progress) -> None:
        request = self.link.request
        opening = struct.pack(messages.UPLOAD, SLOTS.index(slot), *container.header(blob)[2:])
        (start,) = unpack(messages.OFFSET, request(messages.BEGIN, opening))
        for at in range(start, len(blob), _PIECE):
            request(messages.WRITE, struct.pack(messages.OFFSET, at) + blob[at : at + _PIECE])
            progress(at / len(blob))
        try:
            self._change(messages.COMMIT, struct.pack(messages.PROOF, proof))
        except RefusedError as error:
            if not start or error.code != messages.REFUSED:
                raise
            self._upload(slot, blob, proof, progress)  # a power cut may have torn the resumed part

    def _change(self, command: int, payload: bytes, refusal: str = "") -> None:
        """A request that stops an alarm only if the user allows it."""
        self.link.request(command, payload + messages.DISARM * self.disarm, refusal)

    @_restartable
    def read(self, slot: str) -> bytes | None:
        """The container in a slot. Sums are saved first, so they are those of this moment."""
        if messages.KINDS[slot] == "sums":
            reply = self.link.request(messages.SNAPSHOT, bytes([SLOTS.index(slot)]))
            length, crc = unpack(messages.FILE, reply)
        else:
            held = self.status()["slots"].get(slot, {"bytes": 0, "crc": 0})
            length, crc = held["bytes"], held["crc"] & 0xFFFFFFFF
        blob = bytearray()
        while len(blob) < length:
            place = struct.pack(messages.PLACE, SLOTS.index(slot), crc, len(blob))
            piece = self.link.request(messages.READ, place)
            if not piece or length > 4 * limits.BOARD_BYTES:
                raise malformed(slot)
            blob += piece
        return bytes(blob) or None

    def drop(self, slot: str) -> None:
        self._change(messages.DROP, bytes([SLOTS.index(slot)]))

    def start_tally(self, label: str, windows: int) -> None:
        self.link.request(messages.TALLY, struct.pack(messages.OFFSET, windows) + label.encode())

    def learn(self, seconds: int, pin: str = "", danger_pin: str = "") -> None:
        """Have the board learn its machine and then arm itself. 0 seconds ends a lesson now."""
        lesson = struct.pack(messages.LESSON, seconds, pin.encode(), danger_pin.encode())
        try:
            self._change(messages.LEARN, lesson, "the board cannot learn: ")
        except DisarmsError:
            raise DisarmsError("learning takes all that the machine now does as healthy") from None

    @_restartable
    def judge(self, window: Array) -> tuple[Verdict, int]:
        """Run one int16 window on the board: its verdict, and the microseconds it took."""
        data, reply = window.astype("<i2").tobytes(), b""
        for at in range(0, len(data), _PIECE):
            piece = struct.pack(messages.PIECE, at, False) + data[at : at + _PIECE]
            reply = self.link.request(messages.WINDOW, piece)
        took, verdict = unpack(f"{messages.TIMING}{verdicts.SHORT_BYTES}s", reply)
        return Verdict.unpack(verdict), took

    @_restartable
    def follow(
        self, samples: Array, progress: Progress = lambda _: None
    ) -> tuple[list[Verdict], list[int]]:
        """Run one stream of int16 samples through the board's own decisions, from a fresh start.

        Gives the verdicts, and for each the microseconds that the board worked since the last.
        The board's sensor waits meanwhile, and nothing is added to its sums.
        """
        data, timing = samples.astype("<i2").tobytes(), struct.calcsize(messages.TIMING)
        found, times, worked = list[Verdict](), list[int](), 0
        for at in range(0, len(data), _PIECE):
            head = struct.pack(messages.PIECE, at, at + _PIECE >= len(data))
            reply = self.link.request(messages.FEED, head + data[at : at + _PIECE])
            worked += unpack(messages.TIMING, reply)[0]
            if starts := range(timing, len(reply) - verdicts.BYTES + 1, verdicts.BYTES):
                found += [Verdict.unpack(reply[start:][: verdicts.BYTES]) for start in starts]
                times += [worked // len(starts)] * len(starts)
                worked = 0
            progress(at / len(data))
        return found, times


def _windows(input: Input) -> str:
    rate = f" at {input.rate_hz:g} Hz" if input.rate_hz else ""
    return f"windows of {input.window} x {input.channels} samples every {input.hop}{rate}"


def unpack(layout: str, reply: bytes) -> tuple[Any, ...]:
    if len(reply) < struct.calcsize(layout):
        raise malformed("reply")
    return struct.unpack_from(layout, reply)


def malformed(what: str) -> BitgistError:
    return BitgistError(f"the board sent a malformed {what}; run `bitgist flash` to mend it")


def proof_of(item: Installable) -> int:
    if isinstance(item, Sketcher):
        return 0
    shape, proof = item.input, 0
    for runs in shape.layout.probes():
        pieces = probes.samples(runs, shape.layout.span, shape.channels)
        samples = np.concatenate(list(pieces)).reshape(-1, shape.channels)
        if isinstance(item, Model):
            results = np.column_stack(item.judge_observed(shape.scan(samples).observed)[:4])
        elif isinstance(item, Centroids):
            results = np.array([(each.state, each.anomaly) for each in item.follow(samples)])
        else:
            results = item.encode(shape.scan(samples).observed.features)
        proof = probes.fold(proof, results.ravel().tolist())
    return proof


def any_client(port: str | None, folder: Path | None, replay: Replay | None = None) -> Client:
    """The virtual board keeps its flash in `folder`. Without a port, the attached board."""
    if port == "virtual":
        return Client(VirtualPort(folder, replay), "the virtual port")
    name = str(port or find_port())
    return Client(SerialPort(name), name)


def open_client(port: str | None, folder: Path | None, replay: Replay | None = None) -> Client:
    """A client whose board runs this bitgist's firmware. If it does not, the port is closed."""
    client = any_client(port, folder, replay)
    try:
        if (found := client.status()["firmware"]) != FIRMWARE_VERSION:
            raise BitgistError(
                f"the board on {client.link.name} runs firmware {found}, and this bitgist needs "
                f"{FIRMWARE_VERSION}; run `bitgist flash`, which keeps what the board has stored"
            )
    except BaseException:
        client.close()
        raise
    return client
