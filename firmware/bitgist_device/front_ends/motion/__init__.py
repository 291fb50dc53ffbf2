"""A window as frames, each the mean of a few samples, and perhaps its summary features too."""

from bitgist_device.front_ends.motion.sliding import Sliding
from bitgist_device.front_ends.summary import extraction
from bitgist_device.kernels import packs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Tier
    from bitgist_shared.inputs import InputView


def build(tier: "Tier", view: "InputView", block: int) -> Sliding:
    layout: Any = view.layout
    front = Sliding(tier, view, block)
    source = (front.buffer.samples, view.channels, layout.frame_samples, layout.shift)
    averaging = ("average_frames",) + source + (front.frames, layout.frames)
    summary = tier.bind([extraction(front)]) if layout.features else int
    front.start(packs.bind(tier, "ladders", [averaging]), summary, layout.fresh)
    return front
