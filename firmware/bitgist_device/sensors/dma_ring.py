"""A ring that an RP2040's or RP2350's DMA fills for ever, with no interrupts."""

from array import array
from time import ticks_diff, ticks_ms

import rp2

from bitgist_device.hints import Any
from bitgist_device.sensors import OVERRUN

_WRITE_ADDRESS_TRIGGER = 11  # among a channel's registers


def _control(channel: "Any", then: "Any", **fields: int) -> "Any":
    """A control word that starts `then` at the end, or nothing if that is the channel itself.

    Before MicroPython 1.26, the defaults of these three fields are wrong on an RP2350.
    """
    return channel.pack_ctrl(chain_to=then.channel, ring_size=0, ring_sel=False, **fields)


class DmaRing:
    """One channel fills `buffer` from `source`; at its end a second one sends the first back.

    It goes on through flash writes, and through a soft reset too, so `stop` must be called.
    """

    def __init__(
        self, source: object, dreq: int, item_bytes: int, sample_bytes: int, depth: int, rate: float
    ) -> None:
        self.buffer = bytearray(depth * sample_bytes)
        self.part = array("i", (0, 0, 0, 0))  # the last two are for a kernel
        self.lost = 0
        self._safe = depth - depth // 8
        self._source, self._dreq, self._item_bytes = source, dreq, item_bytes
        self._sample_bytes, self._depth, self._rate_hz = sample_bytes, depth, int(rate) + 1
        self._channels: list[Any] = []  # the stubs of rp2.DMA lack its registers

    def start(self) -> None:
        self.stop()
        for _ in range(2):
            self._channels.append(rp2.DMA())
        filler, rewinder = self._channels
        size = self._item_bytes // 2
        filling = _control(filler, rewinder, size=size, inc_read=False, treq_sel=self._dreq)
        items = len(self.buffer) // self._item_bytes
        filler.config(read=self._source, write=self.buffer, count=items, ctrl=filling)
        self._base = array("I", [filler.write])
        rewinder.config(
            read=self._base,
            write=filler.registers[_WRITE_ADDRESS_TRIGGER:],
            count=1,
            ctrl=_control(rewinder, rewinder, inc_read=False, inc_write=False),
        )
        self._first = self._waiting = 0
        self._seen_ms = ticks_ms()
        filler.active(True)

    def stop(self) -> None:
        for channel in self._channels:  # or an abort could set the other one off
            channel.ctrl = _control(channel, channel, enable=False)
        while self._channels:
            channel = self._channels.pop()
            channel.active(False)
            channel.close()

    def claim(self, most: int) -> int:
        """Count the new samples that lie in a row, and put their first byte and number in `part`.

        Or it gives OVERRUN, with `lost` set. It allocates nothing.
        """
        if not self._channels:
            raise OSError("the sensor has been stopped")
        first, depth = self._first, self._depth
        due = self._due()
        end: int = (self._channels[0].write - self._base[0]) // self._sample_bytes
        if not 0 <= due < self._safe:  # only the clock can tell that the ring was lapped
            self._first, self._waiting, self.lost = end % depth, 0, abs(due)
            return OVERRUN
        due = end - first if end >= first else end - first + depth
        if due < most:
            most = due
        if first + most >= depth:
            most = depth - first
        self.part[0] = first * self._sample_bytes
        self.part[1] = most
        self._first = (first + most) % depth
        self._waiting = due - most
        return most

    def _due(self) -> int:
        """The samples that should be waiting, by the clock."""
        seen, self._seen_ms = self._seen_ms, ticks_ms()
        return self._waiting + ticks_diff(self._seen_ms, seen) * self._rate_hz // 1000


class PioRing(DmaRing):
    """What a state machine pushes. It is the last of the first block, which Wi-Fi leaves alone."""

    def __init__(self, item_bytes: int, sample_bytes: int, depth: int, rate: float) -> None:
        self.machine = rp2.StateMachine(3)
        super().__init__(self.machine, 4 + 3, item_bytes, sample_bytes, depth, rate)

    def start(self) -> None:
        """The machine must have its program and its pins."""
        super().start()
        self.machine.active(True)

    def stop(self) -> None:
        self.machine.active(False)
        super().stop()
        while self.machine.rx_fifo():  # half a sample would put every later one out of step
            self.machine.get()
