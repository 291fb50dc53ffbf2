"""A network for scripts under MicroPython, with a scripted broker. Idle, it allocates nothing.

`broker.mood` is "well", "closed" (it refuses), "mute" (it takes bytes and says nothing) or
"clogged" (it takes none). `broker.most` bytes pass at a time.
"""

from time import ticks_diff, ticks_ms

__all__ = ("Network", "broker", "ticks_diff", "ticks_ms")

SETTINGS = {"broker": "bench", "name": "pump", "user": "", "password": "", "joined": 1}
# What an owner's key of zeros gives, with a salt of zeros.
SETTINGS["key_id"] = "0000000000000000648fe1e1"
SETTINGS["key"] = "2f6f4ee42a8a072fcc147ad6ef9ae5f62c09fcd2e34e0d803357c3a64eaaf889"


class Broker:
    def __init__(self):
        self.mood, self.most, self.pings = "well", 4096, 0
        self.dialed, self.heard = [], []  # when, and all bytes but pings, for each connection
        self._saying, self._said = b"", 0

    def dial(self):
        self.dialed.append(ticks_ms())
        if self.mood == "closed":
            raise OSError(111)
        self.heard.append(bytearray())
        self._saying, self._said = b"\x20\2\0\0", 0
        return self

    def say(self, data):
        self._saying, self._said = self._saying[self._said :] + data, 0

    def quiet(self):
        return self._said == len(self._saying)

    def write(self, data, start, most):
        if self.mood == "clogged":
            return None
        if data == b"\xc0\0":
            self.pings += 1
            if self.quiet():
                self._saying, self._said = b"\xd0\0", 0
            return 2
        piece = data[start : start + min(most, self.most)]
        self.heard[-1].extend(piece)
        return len(piece)

    def readinto(self, buffer, most):
        count = min(most, self.most, len(self._saying) - self._said)
        if self.mood != "well" or not count:
            return None
        for index in range(count):
            buffer[index] = self._saying[self._said + index]
        self._said += count
        return count

    def close(self):
        pass


broker = Broker()


class Network:
    reason = ""

    def __init__(self, settings):
        self.dial = broker.dial

    def failed(self, problem):
        pass
