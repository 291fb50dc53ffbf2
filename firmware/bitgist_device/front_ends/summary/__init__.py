"""Statistics of a whole window."""

from bitgist_device.front_ends import FrontEnd
from bitgist_device.hints import InputView, Job, Tier
from bitgist_device.samples import zeros
from bitgist_shared.front_ends.summary import feature_count, outline_points, pair_lag


def build(tier: "Tier", view: "InputView", block: int) -> FrontEnd:
    front = FrontEnd(tier, view, block)
    front.extract = tier.bind([extraction(front)])
    return front


def extraction(front: FrontEnd) -> "Job":
    """The step that fills a front end's features from the span of its buffer."""
    length, channels = front.buffer.span, front.buffer.channels
    plane = 4 * (length // 32 + 2)
    scratch = (zeros("h", length), bytearray(2 * channels * plane), plane)
    points = outline_points(length, channels)
    shape = (pair_lag(length), points, feature_count(length, channels) - points * channels)
    return ("extract", front.buffer.samples, length, channels, front.features) + scratch + shape
