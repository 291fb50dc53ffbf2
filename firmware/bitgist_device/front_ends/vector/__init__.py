"""Vector data, which is its own features."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import InputView, Tier
from bitgist_shared import limits


def build(tier: "Tier", view: "InputView", block: int) -> FrontEnd:
    if view.channels > limits.CHANNELS:  # too long to come from a sensor, so one at a time
        front = FrontEnd(tier, view, 1)
        front.features = front.buffer.samples
    else:
        front = FrontEnd(tier, view, block)
        front.extract = tier.bind([("move", front.buffer.samples, front.features, view.channels)])
    return front
