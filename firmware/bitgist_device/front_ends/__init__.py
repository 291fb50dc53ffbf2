"""Front ends turn samples into features or frames. Each is a folder with a `build` function:

    build(tier, view: InputView, block: int) -> FrontEnd

Only those in use are loaded.
"""

from array import array

from bitgist_device.hints import Callable, InputView, Job, Program, Tier
from bitgist_device.samples import SampleBuffer, zeros


class FrontEnd:
    """Whenever its buffer holds a span, the pipeline calls `advance`, and then slides the buffer.

    If `advance` is true, or is None, that completed a window: the pipeline calls `extract`, and
    then the stages, which read `features` or `frames`. Neither call may allocate. They are
    attributes so that they can be a tier's own programs; a method costs 1,500 cycles more.
    """

    advance: "Callable[[], object] | None" = None
    extract: "Program" = int
    newest: "array[int] | memoryview | None" = None  # a hop's frames, if they can be sent to a host

    def __init__(self, tier: "Tier", view: "InputView", block: int) -> None:
        layout = view.layout
        self.tier, self.hop, self.probes = tier, view.hop, layout.probes()
        self.length = view.window  # of the latest window, in samples
        self.buffer = SampleBuffer(tier, layout.span, layout.step, view.channels, block)
        self.features: array[int] = zeros("h", layout.features + 1)  # a tap of nothing reads the 0
        self.frames: array[int] = zeros("h", layout.frames * layout.bands)  # [time][band]
        # How many frames, at their end, are new: in this window, in the next, and in later ones.
        self.fresh = array("h", [len(self.frames)] * 3)

    def sharing(self, fresh: int) -> "Job":
        """The step that ends `extract`, where a window has all but `fresh` frames of the last."""
        self.fresh[2] = fresh
        return ("move", memoryview(self.fresh)[1:], self.fresh, 2)

    def clear(self) -> None:
        """Samples were lost: no window may span the gap."""
        self.buffer.clear()
        self.fresh[1] = len(self.frames)
