"""The virtual board: a process whose serial port is a socket and whose flash is a folder."""

import os
import select
import socket

import clock

from bitgist_device.hints import Callable

NAME = "virtual"
_TURN_US = 40_000  # at full speed, a turn of the loop is worth this much time
DEFAULTS = {"sensor": "none", "checkpoint_minutes": 10}


def unique_id() -> bytes:
    if "id" not in os.listdir("."):
        with open("id", "wb") as out:
            out.write(os.urandom(8))
    with open("id", "rb") as file:
        return bytes(file.read())


def led() -> None:
    return None


class Wire:
    """Stands in for the firmware's Console. When the host lets go, the board shuts down."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        # Idle time passes this many times faster than real time; 0 skips it.
        self.speed: Callable[[], float] = lambda: 1
        self._poller = select.poll() if hasattr(select, "poll") else None

    def connect(self, port: int) -> None:
        self._socket.connect(socket.getaddrinfo("127.0.0.1", port)[0][-1])
        self._socket.setsockopt(6, 1, 1)  # TCP_NODELAY, which MicroPython does not name
        if self._poller:
            self._poller.register(self._socket, select.POLLIN)

    def ready(self, wait_ms: int) -> bool:
        speed = self.speed()
        real_ms = int(wait_ms // speed) if speed else 0
        if self._poller is None:  # Windows
            seconds = real_ms / 1000
            found = bool(select.select([self._socket], [], [], seconds)[0])  # type: ignore[arg-type]
        else:
            found = bool(self._poller.poll(real_ms))
        if not speed:
            clock.skip(_TURN_US)
        elif not found:
            clock.skip(1000 * (wait_ms - real_ms))
        return found

    def read(self) -> bytes:
        try:
            data = self._socket.recv(4096)
        except OSError:
            data = b""
        if not data:
            raise SystemExit
        return data

    def write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._socket.send(data) :]
        except OSError:
            raise SystemExit


wire = Wire()
port: object = wire


def console() -> object:
    return port
