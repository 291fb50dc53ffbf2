"""What the motion sensors have in common."""

from bitgist_device.hints import Any, Callable
from bitgist_device.sensors import OVERRUN, Sensor
from bitgist_shared.messages import DEFECTIVE

SIX_AXES: "tuple[str, ...]" = ("ax", "ay", "az", "gx", "gy", "gz")
SIX_UNITS: "tuple[str, ...]" = ("g", "g", "g", "dps", "dps", "dps")
TURNS_FIRST = SIX_AXES[3:] + SIX_AXES[:3], SIX_UNITS[3:] + SIX_UNITS[:3]
RANGES_G = (2, 4, 8, 16)
RANGES_DPS = (250, 500, 1000, 2000)


def nearest(rates: "tuple[float, ...]", wanted: float) -> float:
    return min(rates, key=lambda rate: abs(rate - wanted))


class Chip(Sensor):
    """A chip with a FIFO. Its driver gives these:"""

    prepare: "Callable[[float], None]"  # sets `scales`, and `rate_hz` from the one that is wanted
    configure: "Callable[[], None]"
    waiting: "Callable[[], int]"  # what the FIFO holds, in the unit that `fetch` takes; or OVERRUN
    fifo_restart: "tuple[tuple[int, int], ...]" = ()  # registers, and what is written to them
    addresses: "tuple[int, ...]"
    id_register: int
    ids: "dict[int, str]"  # the answers that are accepted, with each chip's name
    defective_ids: "tuple[int, ...]" = ()
    data_register: int  # a long read of it empties the FIFO
    set_register: int  # `configure` makes it non-zero, and a loss of power makes it zero

    names, units = SIX_AXES[:3], SIX_UNITS[:3]
    fifo = True
    clip = 32500  # the chips of 12 bits saturate a little below 32767

    def __init__(self, settings: "dict[str, Any]", board: "Any") -> None:
        self.name, self._settings, self._board = settings["sensor"], settings, board
        self._block: bytearray | None = None
        self._byte = bytearray(1)
        self._trouble = ""
        self.range_g: int = settings.get("range_g", 8)
        self.range_dps: int = settings.get("range_dps", 2000)
        self.prepare(settings["rate_hz"])

    def start(self) -> None:
        self.name = self.connect()
        self.configure()
        self.restart_fifo()

    def read(self, block: bytearray) -> int:
        if block is not self._block:
            self._block = block
            self.views = self.slice(memoryview(block))
        try:
            return self._empty_fifo()
        except OSError:
            pass  # raising here would make the frame so large that MicroPython put it on the heap
        raise OSError("the %s %s" % (self.name, self._trouble))

    def _empty_fifo(self) -> int:
        self._trouble = "stopped answering"
        waiting = self.waiting()
        if waiting > 0:
            return self.fetch(waiting)
        if waiting == OVERRUN:
            self.restart_fifo()
            return OVERRUN
        if self.get(self.set_register):
            return 0
        self._trouble = "lost power and forgot its settings"
        raise OSError

    def restart_fifo(self) -> None:
        for register, value in self.fifo_restart:
            self.set(register, value)

    def slice(self, block: memoryview) -> "list[memoryview]":
        """Every view of the block that `fetch` needs, because making one allocates."""
        size = 2 * len(self.names)
        return [block[: size * (i + 1)] for i in range(self.block)]

    def fetch(self, waiting: int) -> int:
        count = waiting if waiting < self.block else self.block
        self.bus.readfrom_mem_into(self.address, self.data_register, self.views[count - 1])
        return count

    def get(self, register: int) -> int:
        self.bus.readfrom_mem_into(self.address, register, self._byte)
        return self._byte[0]

    def set(self, register: int, value: int) -> None:
        self._byte[0] = value
        self.bus.writeto_mem(self.address, register, self._byte)

    def connect(self) -> str:
        """Open `bus`, find the chip on it, and return its name."""
        try:
            self.bus = self._board.i2c(self._settings)
        except ValueError as error:
            raise OSError("the I2C settings do not suit this board: %s" % error)
        chosen = self._settings.get("address")
        addresses = (chosen,) if chosen else self.addresses
        problem = "nothing answers at I2C address " + " or ".join(map(hex, addresses))
        for address in addresses:
            self.address = address
            try:
                found = self.get(self.id_register)
            except OSError:
                continue
            if found in self.ids:
                return self.ids[found]
            self.reason = DEFECTIVE if found in self.defective_ids else ""
            what = "defective" if self.reason else "no " + self._settings["sensor"]
            problem = "the chip at I2C address %s is %s: its id is %s"
            problem %= (hex(address), what, hex(found))
        raise OSError(problem)
