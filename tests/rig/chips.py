"""Register-level stand-ins for sensor chips. They run under CPython and MicroPython."""


class Recording:
    """Rows that repeat for ever at a rate."""

    def __init__(self, rows, rate_hz):
        self.rows, self.rate_hz = rows, rate_hz

    def at(self, seconds):
        return self.rows[int(seconds * self.rate_hz + 1e-6) % len(self.rows)]
