"""The front ends, which turn samples into features or frames, and the FRNT section that names one.

Each has a module here with a `Layout`, a module of the same name in the host's `_core/front_ends`,
and a folder in the firmware's `front_ends`.
"""

from bitgist_shared.container import NotInstalled, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from bitgist_shared.container import Reader

    class Shape(Protocol):
        @property
        def channels(self) -> int: ...
        @property
        def window(self) -> int: ...
        @property
        def hop(self) -> int: ...
        @property
        def rate_hz(self) -> "float | None": ...


# A FRNT section is the front end's name and version, the window and the hop (for which INPT has
# only 16 bits), and the front end's own settings.
HEAD = "<14sH"
WINDOWS = "<II"

# The newest version of each.
VERSIONS = {
    "vector": 1,
    "summary": 1,
    "motion": 1,
    "gesture": 1,
    "sound": 1,
    "vibration": 1,
    "process": 1,
}


class Layout:
    """A front end's checked settings, and the sizes that follow from them."""

    features = 0  # values in a window's feature vector
    frames = 0  # in a window
    bands = 0  # values in a frame

    def __init__(self, shape: "Shape", settings: "Reader", version: int) -> None:
        self.window = shape.window
        # A board holds `span` samples for the front end, and moves on by `step` at a time.
        self.span, self.step = shape.window, shape.hop

    def probes(self) -> "list[tuple[tuple[int, int], ...]]":
        """For a deployment's proof. A probe is runs of noise: (bits below full scale, samples)."""
        return [((shift, self.window),) for shift in (1, 5, 8, 12)]


def implied(window: int) -> str:
    """The front end of a container that names none. A window of one sample is a vector."""
    return "vector" if window == 1 else "summary"


def layout(name: str, version: int, shape: "Shape", settings: "Reader") -> Layout:
    require(1 <= version <= VERSIONS.get(name, 0), "made by a newer bitgist (its front end)")
    try:
        module = __import__("bitgist_shared.front_ends." + name, None, None, ("_",))
    except ImportError:
        raise NotInstalled("made for the %s front end, which is not installed" % name)
    found: Layout = module.Layout(shape, settings, version)
    settings.finish()
    return found
