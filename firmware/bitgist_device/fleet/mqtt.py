"""An MQTT 3.1.1 client that never waits, and holds no whole message in RAM.

It has quality of service 0 only. A board's messages say how things stand, not what has changed,
and all are sent again on each new connection, so there is nothing to acknowledge or to queue.
"""

import os
import struct

from bitgist_network import ticks_diff, ticks_ms

from bitgist_device.hints import Any, Callable, Generator, Iterable
from bitgist_shared.fleet import NO_UPDATES

PIECE = 512  # bytes read or written at a time

_KEEP_ALIVE_S = 45
_PING_MS = 15_000  # of quiet from the broker, before it is asked for a sign of life
_FIRST_PING_MS = 2000  # a connection has lasted, and pauses shrink again, once this is answered
_ANSWER_MS = 15_000  # that the broker has to answer a ping, or to accept a connection
_SOONEST_MS, _LATEST_MS = 1000, 60_000  # between attempts
_TOPIC_BYTES = 512

_CONNECT, _CONNACK, _PUBLISH, _SUBSCRIBE, _SUBACK, _PINGRESP = 0x10, 0x20, 0x30, 0x82, 0x90, 0xD0
_PING = b"\xc0\0"
_CLEAN_WITH_RETAINED_WILL, _USER, _PASSWORD = 0x26, 0x80, 0x40
_BAD_LOGIN = (4, 5)
_NOT_GRANTED = 0x80


class Client:
    """`dial()` gives a stream that does not block, or the reason why there is no network.

    `greet()` gives a new connection's first bytes. `accept(topic, length)` gives what takes an
    incoming payload through its `write` and `finish`, or None to pass over it.
    """

    def __init__(
        self,
        dial: "Callable[[], Any]",
        greet: "Callable[[], bytes]",
        accept: "Callable[[bytes, int], Any]",
    ) -> None:
        self._dial, self._greet, self._accept = dial, greet, accept
        self.connected = False
        self.problem = "it has not connected yet"
        self._stream: Any = None
        self._in = bytearray(PIECE)
        self._out: Any = None
        self._sent = 0
        self._rest: Iterable[bytes] = ()  # of the message that is being sent
        self._pause_ms, self._longest_pause_ms = 0, _SOONEST_MS
        self._since = self._moved = ticks_ms()  # the last sign of life, ping or failure
        self._asked = self._last_was_ping = False
        self.heard_out = False  # whether the broker has answered a ping after the last message
        self._ping_ms = _PING_MS

    def free(self) -> bool:
        """Whether a message can be given to it now."""
        return self.connected and not self._out

    def sending(self) -> bool:
        return self.connected and bool(self._out)

    def ping(self) -> None:
        if not (self._asked or self._out):
            self._out, self._asked, self._since = _PING, True, ticks_ms()
            self._last_was_ping = True

    def publish(
        self, topic: str, start: bytes, retain: bool, rest: "Iterable[bytes]" = (), more: int = 0
    ) -> None:
        """`rest` is an iterator of the `more` bytes that follow `start`."""
        self._out = _packet(_PUBLISH | retain, _field(topic.encode()) + start, more)
        self._rest = rest
        self._last_was_ping = self.heard_out = False

    def subscribe(self, pattern: str) -> None:
        self._out = _packet(_SUBSCRIBE, b"\0\1" + _field(pattern.encode()) + b"\0")

    def turn(self) -> bool:
        """Move a piece each way, and tell whether anything moved. After an error, call `drop`."""
        now = ticks_ms()
        quiet_ms = ticks_diff(now, self._since)
        if not self._stream:
            return not 0 <= quiet_ms < self._pause_ms and self._open()
        moved = bool(self._out) and self._write()
        # A socket that is still connecting cannot be read on every port.
        if (self.connected or not self._out) and self._read():
            self._moved = ticks_ms()
            return True
        if moved or not self._out:
            self._moved = now
        # No ping fits inside a message, so one that is still moving may take as long as it needs.
        stuck = not 0 <= ticks_diff(now, self._moved) < _ANSWER_MS
        if stuck or (self._asked and not 0 <= quiet_ms < _ANSWER_MS):
            raise OSError("the broker does not answer")
        if not (self._asked or self._out or 0 <= quiet_ms < self._ping_ms):
            self.ping()
            return True
        return moved

    def drop(self, problem: str) -> None:
        """Hang up, which has the broker publish the will, and try again after a pause."""
        stream, self._stream = self._stream, None
        self.connected, self.problem = False, problem
        self._out, self._sent, self._rest = None, 0, ()
        # By chance, so that a fleet does not return to a restarted broker all at once.
        longest = self._longest_pause_ms
        self._pause_ms = longest - longest * os.urandom(1)[0] // 512
        self._longest_pause_ms = min(2 * longest, _LATEST_MS)
        self._since = ticks_ms()
        if stream:
            try:
                stream.close()
            except OSError:
                pass

    def _open(self) -> bool:
        stream = self._dial()
        self._since = self._moved = ticks_ms()
        if isinstance(stream, str):
            self.problem, self._pause_ms = stream, _SOONEST_MS
            return False
        self._stream = stream
        self._out, self._asked, self._ping_ms = self._greet(), True, _FIRST_PING_MS
        self._parser = self._parse()
        self._wanted = next(self._parser)
        return True

    def _write(self) -> bool:
        count = self._stream.write(self._out, self._sent, PIECE)
        if not count:
            return False
        self._sent += count
        if self._sent == len(self._out):
            self._out, self._sent = None, 0
            for piece in self._rest:
                self._out = piece
                break
        return True

    def _read(self) -> bool:
        count = self._stream.readinto(self._in, self._wanted)
        if count is None:
            return False
        if not count:
            raise OSError("the broker closed the connection")
        self._wanted = self._parser.send(count)
        if self.connected:
            self._since, self._asked = ticks_ms(), False
        return True

    def _parse(self) -> "Generator[int, int, None]":
        """Yields how many bytes it can take, and is sent how many are in the buffer."""
        data = self._in
        while True:
            yield 1
            kind, left, shift = data[0], 0, 0
            while not shift or data[0] & 128:
                if shift == 28:
                    raise ValueError("that is not an MQTT broker")
                yield 1
                left |= (data[0] & 127) << shift
                shift += 7
            taker = None
            if not self.connected:
                if kind != _CONNACK or left != 2:
                    raise ValueError("that is not an MQTT broker")
                yield 1
                yield 1
                if data[0]:
                    login = data[0] in _BAD_LOGIN
                    raise OSError("the broker refused " + ("the password" if login else "it"))
                self.connected, self.problem, left = True, "", 0
            elif kind == _SUBACK:
                while left:
                    yield 1
                    left -= 1
                if data[0] == _NOT_GRANTED:  # it stays connected, so that its alarms are heard
                    self.problem = NO_UPDATES
            elif kind == _PINGRESP:
                self._longest_pause_ms, self._ping_ms = _SOONEST_MS, _PING_MS
                self.heard_out = self._last_was_ping
            elif kind & 0xF6 == _PUBLISH:
                yield 1
                size = data[0] << 8
                yield 1
                size |= data[0]
                left -= 2 + size
                if left < 0 or size > _TOPIC_BYTES:
                    raise ValueError("the broker sent a malformed message")
                topic = b""
                while len(topic) < size:
                    count = yield size - len(topic)
                    topic += bytes(data[:count])
                taker = self._accept(topic, left)
            while left:
                count = yield min(left, PIECE)
                left -= count
                if taker:
                    taker.write(memoryview(data)[:count])
            if taker:
                taker.finish()


def greeting(client: str, will_topic: str, will: bytes, user: str, password: str) -> bytes:
    flags = _CLEAN_WITH_RETAINED_WILL
    body = _field(client.encode()) + _field(will_topic.encode()) + _field(will)
    for flag, text in ((_USER, user), (_PASSWORD, password)):
        if text:
            flags |= flag
            body += _field(text.encode())
    return _packet(_CONNECT, _field(b"MQTT") + struct.pack(">BBH", 4, flags, _KEEP_ALIVE_S) + body)


def _field(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _packet(kind: int, start: bytes, rest_bytes: int = 0) -> bytes:
    head, length = [kind], len(start) + rest_bytes
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    head.append(length)
    return bytes(head) + start
