"""Several front ends side by side. A board with only one does without this module."""

from bitgist_device.hints import Lane


class Fanout:
    """Takes samples as one buffer does, and turns as one lane does."""

    def __init__(self, lanes: "list[Lane]") -> None:
        self._lanes, self._buffers = lanes, [lane.buffer for lane in lanes]
        self.span = max(buffer.span for buffer in self._buffers)

    def push(self, block: bytearray, count: int) -> int:
        due = 0
        for buffer in self._buffers:
            due |= buffer.push(block, count)
        return due

    def wanted(self) -> int:
        least = self.span
        for buffer in self._buffers:
            wanted = buffer.wanted()
            if wanted < least:
                least = wanted
        return least

    def turn(self) -> int:
        """A turn for each of the lanes whose span ended first."""
        wanted, outcome = self.wanted(), 0
        for lane in self._lanes:
            if lane.buffer.wanted() == wanted:
                outcome |= lane.turn()
        return outcome
