"""A sensor made of the user's own function."""

from bitgist_device.hints import Any, Callable, Sequence
from bitgist_device.sensors import Sensor
from bitgist_shared.limits import CHANNELS, RATE_HZ


class Function(Sensor):
    """Calls `read()` at `rate_hz` for a number for each of `names`.

    Each number is multiplied by `scale`, rounded, and held within 16 bits. Nothing is allocated if
    `read` refills one array of integers and `scale` is an integer.
    """

    name = "function"

    def __init__(
        self,
        read: "Callable[[], Sequence[float]]",
        names: "Sequence[str]",
        rate_hz: float = 100,
        scale: float = 1,
    ) -> None:
        if isinstance(names, str) or not 0 < len(names) <= CHANNELS:
            raise ValueError("names must be a list of 1 to %d channel names" % CHANNELS)
        if not 0 < rate_hz <= RATE_HZ:
            raise ValueError("rate_hz must be above 0 and at most %d" % RATE_HZ)
        self._read, self._scale = read, scale
        self.names, self.rate_hz = tuple(names), rate_hz
        self.units, self.scales = ("",) * len(names), (scale,) * len(names)

    def start(self) -> None:
        self.read(bytearray(2 * len(self.names)))

    def read(self, block: bytearray) -> int:
        try:
            values = self._read()
            if len(values) != len(self.names):
                raise ValueError("%d values for %d names" % (len(values), len(self.names)))
            at = 0
            for value in values:
                count = round(value * self._scale)
                count = 32767 if count > 32767 else -32768 if count < -32768 else count
                block[at] = count & 0xFF
                block[at + 1] = count >> 8 & 0xFF
                at += 2
        except Exception as error:
            raise OSError("the sensor's function failed: %r" % error)
        return 1


def create(settings: "dict[str, Any]", board: "Any") -> Sensor:
    """From the user's module, which has `NAMES`, `read()` and perhaps `SCALE`."""
    module = __import__(settings["sensor"][:-3])
    sensor = Function(module.read, module.NAMES, settings["rate_hz"], getattr(module, "SCALE", 1))
    sensor.name = settings["sensor"]
    return sensor
