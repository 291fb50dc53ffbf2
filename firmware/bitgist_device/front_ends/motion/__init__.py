"""A window as frames, each the mean of a few samples, and perhaps its summary features too."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.front_ends.summary import extraction
from bitgist_device.hints import Any, InputView, Job, Tier


def build(tier: "Tier", view: "InputView", block: int) -> FrontEnd:
    layout: Any = view.layout
    front = FrontEnd(tier, view, block)
    source = (front.buffer.samples, view.channels, layout.frame_samples, layout.shift)
    steps: list[Job] = [("average_frames",) + source + (front.frames, layout.frames)]
    steps += [extraction(front)] if layout.features else []
    front.extract = tier.bind(steps + [front.sharing(layout.fresh)], "ladders")
    return front
