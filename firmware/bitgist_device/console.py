"""The serial port that the board shares with the REPL, read without ever blocking."""

import select
import sys

_CHUNK = 32  # bytes a turn of the loop, so that a long request does not hold up sampling


class Console:
    def __init__(self) -> None:
        poller = select.poll()
        poller.register(sys.stdin, select.POLLIN)
        self._poll = poller.ipoll
        self._read = sys.stdin.buffer.readinto  # type: ignore[attr-defined]
        self.write = sys.stdout.buffer.write  # type: ignore[attr-defined]
        self._byte = bytearray(1)
        self._chunk = bytearray(_CHUNK)

    def ready(self, wait_ms: int) -> bool:
        for _ in self._poll(wait_ms):
            return True
        return False

    def read(self) -> bytes:
        poll, read, byte, chunk = self._poll, self._read, self._byte, self._chunk
        count = 0
        while count < _CHUNK:
            for _ in poll(0):
                break
            else:
                break
            read(byte)
            chunk[count] = byte[0]
            count += 1
        return bytes(chunk[:count])
