"""Where samples come from. Each driver is a module with `create(settings, board)`."""

from bitgist_device.hints import Any

OVERRUN = -1  # from `read`: samples were lost


class Sensor:
    """A source of 16-bit samples. The text of an OSError from it is meant for the user."""

    name = ""  # `start` may change it to the chip that it found
    names: "tuple[str, ...]" = ()  # this and the next two have an entry for each channel
    units: "tuple[str, ...]" = ()  # "g", "dps", "counts", or "" when unknown
    scales: "tuple[float, ...]" = ()  # counts a unit
    offsets: "tuple[float, ...]" = ()  # in units, if any channel's zero is elsewhere
    rate_hz: float = 100  # what the chip will do, which is not always what was asked for
    big_endian = False
    clip = 32767  # the magnitude at which a value is at the end of its range
    fifo = False  # True: it has its own clock and is drained; False: it is read once a deadline
    block = 16  # the most samples that a read gives
    depth = 32  # the samples that its FIFO holds
    lost = 0  # by the last OVERRUN, if it can tell
    ended = False  # a recording that has been played to its end
    reason = ""  # a code of `messages`, if `start` last failed in a way that has one
    # True inside `with Device()`, whose end calls `stop`. Only then may DMA run: it outlives a
    # soft reset, and would write into the next program's heap.
    supervised = False
    prefers_dma = False  # True: it polls unless it is supervised
    tier: "Any" = None  # the device's kernels

    def start(self) -> None:
        """Find and set up the device, or raise OSError. Called again after any failure."""

    def read(self, block: bytearray) -> int:
        """Put up to `self.block` samples in `block` and return how many, or OVERRUN.

        Allocates nothing once it has seen `block`. Raises OSError when the device is gone.
        """
        raise NotImplementedError

    def failure(self, reason: str, text: str) -> OSError:
        """The error to raise for a fault that has a remedy of its own."""
        self.reason = reason
        return OSError(text)

    def supervise(self) -> bool:
        """True if it should be started again, now that it may use DMA."""
        self.supervised = True
        return self.prefers_dma

    def stop(self) -> None:
        """End whatever runs by itself."""

    def report(self) -> "dict[str, Any]":
        """What to add to the board's status."""
        return {}


class _Unusable(Sensor):
    """Keeps the firmware running, so that the host can show why there are no samples."""

    names, units, scales = ("x",), ("",), (1,)

    def __init__(self, name: str, reason: str) -> None:
        self.name, self._reason = name, reason

    def start(self) -> None:
        raise OSError(self._reason)


def create(settings: "dict[str, Any]", board: "Any") -> "Sensor | None":
    """The sensor that the settings name, not yet started. Only its driver is imported."""
    name = settings.get("sensor", "none")
    if name == "none":
        return None
    try:
        driver = "function" if name.endswith(".py") else name
        module = __import__("bitgist_device.sensors." + driver, None, None, ("create",))
        sensor: Sensor = module.create(settings, board)
    except Exception as error:
        return _Unusable(name, "cannot load %s: %r" % (name, error))
    return sensor
