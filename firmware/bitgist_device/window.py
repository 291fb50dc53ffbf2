"""The samples that wait to become a window, and the features of the latest one."""

from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from bitgist_device.kernels import Program, Tier


class Window:
    """`samples` is [time][channel]. `features` ends with a 0, for taps that read nothing.

    `extract()` turns the one into the other. After `route`, `push(block, count)` appends a sensor's
    samples, and is true when a whole window is there. `stages.window` makes one.
    """

    def __init__(
        self,
        tier: "Tier",
        shape: "tuple[int, int, int]",
        buffers: "tuple[array[int], array[int]]",
        programs: "tuple[Program, Program]",
    ) -> None:
        self.tier = tier
        self.length, self.hop, self.channels = shape
        self.samples, self.features = buffers
        self.extract, self._slide = programs
        self._state = array("i", (0, 0, 0))  # samples held, samples clipped, peak

    def route(self, routes: "Sequence[tuple[int, int, int, int]]", stride: int, clip: int) -> None:
        """Say where each channel is in a sensor's sample: (low byte, high byte, gain, shift)."""
        self._routes = array("H", [number for route in routes for number in route])
        sizes = (self.channels, stride, clip, len(self.samples) // self.channels, self.length)
        job = self.tier.pack((self._state, self.samples, self._routes) + sizes)
        push = self.tier.push
        self.push: Callable[[bytearray, int], int] = lambda block, count: push(job, block, count)

    def wanted(self) -> int:
        """How many more samples make a whole window."""
        return self.length - self._state[0]

    def slide(self) -> bool:
        """Drop a hop of samples. True when a whole window is still there."""
        self._slide()
        self._state[0] = held = max(0, self._state[0] - self.hop)
        return held >= self.length

    def clear(self) -> None:
        self._state[0] = 0

    def take_levels(self) -> "tuple[int, int]":
        """How many samples clipped, and the largest raw magnitude, since the last call."""
        _, clipped, peak = self._state
        self._state[1] = self._state[2] = 0
        return clipped, peak
