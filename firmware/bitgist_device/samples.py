"""The samples that wait for a front end."""

from array import array

from bitgist_device.hints import Routes, Tier


def zeros(typecode: str, count: int) -> "array[int]":
    # From a view, a byte becomes an item; a raw copy would need the whole size twice.
    return array(typecode, memoryview(bytearray(count)))


class SampleBuffer:
    """`samples` is [time][channel]. A front end reads the first `span`; `slide` drops a `step`.

    It has room for one more `block` of a sensor's samples. After `route`, `push(block, count)`
    appends them, and is true when a span is there.
    """

    def __init__(self, tier: "Tier", span: int, step: int, channels: int, block: int) -> None:
        self._tier, self.span, self.step, self.channels = tier, span, step, channels
        self._capacity = span + block - 1
        self.samples = zeros("h", self._capacity * channels + 1)  # a vector's features end with a 0
        later, kept = memoryview(self.samples)[step * channels :], self._capacity - step
        self._slide = tier.bind([("move", later, self.samples, kept * channels)]) if kept else int
        self._state = array("i", (0, 0, 0))  # samples held, samples clipped, peak

    def route(self, routes: "Routes", stride: int, clip: int) -> None:
        """Say where each channel is in a sensor's sample: (low byte, high byte, gain, shift)."""
        self._routes = array("H", [number for route in routes for number in route])
        sizes = (self.channels, stride, clip, self._capacity, self.span)
        self.push = self._tier.pusher((self._state, self.samples, self._routes) + sizes)

    def append(self, values: "array[int]") -> None:
        """Add at most `wanted()` samples that are already scaled. This allocates."""
        start = self._state[0] * self.channels
        self.samples[start : start + len(values)] = values
        self._state[0] += len(values) // self.channels

    def wanted(self) -> int:
        """How many more samples fill the span; below 0 when more than that are held."""
        return self.span - self._state[0]

    def slide(self) -> None:
        self._slide()
        self._state[0] -= self.step

    def clear(self) -> None:
        self._state[0] = 0

    def take_levels(self) -> "tuple[int, int]":
        """How many samples clipped, and the largest raw magnitude, since the last call."""
        _, clipped, peak = self._state
        self._state[1] = self._state[2] = 0
        return clipped, peak
