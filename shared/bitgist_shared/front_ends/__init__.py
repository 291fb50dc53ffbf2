"""The front ends, which turn samples into features or frames, and the FRNT section that names one.

Each has a module here with a `Layout`, a module of the same name in the host's `_core/front_ends`,
and a folder in the firmware's `front_ends`.
"""

from bitgist_shared import limits
from bitgist_shared.container import NotInstalled, Reader

# A FRNT section is the front end's name and version, the window and the hop (for which INPT has
# only 16 bits), and the front end's own settings.
HEAD = "<14sH"
WINDOWS = "<II"

NAMES = ("vector", "summary", "motion", "gesture", "sound", "vibration", "process")
VERSION = 1  # of each of them


class Layout:
    """A front end's checked settings, and the sizes that follow from them."""

    windows = 1, limits.STREAMED_WINDOW  # the shortest and the longest that it takes
    most_channels = limits.CHANNELS
    features = 0  # values in a window's feature vector
    frames = 0  # in a window
    bands = 0  # values in a frame

    def __init__(self, channels: int, window: int, hop: int, settings: Reader) -> None:
        limits.check(channels, 1, self.most_channels, "channels")
        limits.check(window, self.windows[0], self.windows[1], "samples in a window")
        limits.check(hop, 1, window, "samples in a hop")
        # A board holds `span` samples for the front end, and moves on by `step` at a time.
        self.window, self.span, self.step = window, window, hop
        self.read(settings, channels, hop)
        settings.finish()

    def read(self, settings: Reader, channels: int, hop: int) -> None:
        raise NotImplementedError

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        """For a deployment's proof. A probe is runs of noise: (bits below full scale, samples)."""
        return [((shift, self.window),) for shift in (1, 5, 8, 12)]


def implied(window: int) -> str:
    """The front end of a container that names none. A window of one sample is a vector."""
    return "vector" if window == 1 else "summary"


def layout_class(name: str) -> "type[Layout]":
    try:
        module = __import__("bitgist_shared.front_ends." + name, None, None, ("_",))
    except ImportError:
        raise NotInstalled("made for the %s front end, which is not installed" % name)
    found: type[Layout] = module.Layout
    return found
