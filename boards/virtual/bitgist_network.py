"""The virtual board's network is the computer's. It keeps real time, at any --speed."""

import select
import socket
import sys

from clock import real_ms as ticks_ms
from clock import ticks_diff

from bitgist_device.hints import Any

__all__ = ("Network", "ticks_diff", "ticks_ms")


class Network:
    reason = ""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._broker = settings["host"], settings["port"], settings["authority"]
        if sys.implementation.name == "micropython":
            from bitgist_device.fleet.dialing import Dialer

            self.dial: Any = Dialer(*self._broker).dial
        else:
            self.dial = lambda: _Stream(*self._broker)

    def failed(self, problem: str) -> None:
        pass


class _Stream:
    """A socket of CPython's, which behaves as one of MicroPython's that does not block."""

    def __init__(self, host: str, port: int, authority: str) -> None:
        self._host, self._authority = host, authority
        line: Any = socket.socket()
        line.setblocking(False)
        line.connect_ex((host, port))
        self._socket = line
        self._connecting = True
        self._not_yet: Any = (BlockingIOError,)  # type: ignore[name-defined,unused-ignore]

    def write(self, data: bytes, start: int, most: int) -> "int | None":
        if self._connecting:
            watched = [self._socket]
            if not any(select.select([], watched, watched, 0)):  # type: ignore[arg-type,unused-ignore]
                return None
            self._connecting = False
            if self._authority:
                self._secure()
        return self._attempt(self._socket.send, data[start : start + most])

    def readinto(self, buffer: bytearray, most: int) -> "int | None":
        return self._attempt(self._socket.recv_into, buffer, most)

    def close(self) -> None:
        self._socket.close()

    def _secure(self) -> None:
        ssl: Any = __import__("ssl")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self._authority)
        self._not_yet += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._socket = context.wrap_socket(
            self._socket, server_hostname=self._host, do_handshake_on_connect=False
        )

    def _attempt(self, call: "Any", *arguments: object) -> "int | None":
        try:
            return int(call(*arguments))
        except self._not_yet:
            return None
