"""What a board does with a window, on any tier. A stage is a program, which owns its buffers.

A program allocates nothing, and reads views in place. It is the tier's own function: a method
around it would cost 1,500 cycles more.
"""

import struct
from array import array

from bitgist_device.window import Window
from bitgist_shared import limits
from bitgist_shared.features import outline_points, pair_lag

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels import Job, Program, Tier
    from bitgist_shared.encoders import EncoderView
    from bitgist_shared.inputs import InputView
    from bitgist_shared.models import ModelView
    from bitgist_shared.sketchers import CentroidsView, SketcherView
    from bitgist_shared.sums import SketchSumsView, TallySumsView


def zeros(typecode: str, count: int) -> "array[int]":
    return array(typecode, bytearray(count * struct.calcsize(typecode)))


def window(tier: "Tier", view: "InputView") -> Window:
    channels, features = view.channels, zeros("h", view.features + 1)
    if channels > limits.CHANNELS:  # a vector too long to come from a sensor
        capacity, samples, steps = 1, features, []
    else:
        capacity = view.window + limits.BLOCK
        samples = zeros("h", capacity * channels)
        steps = [_extraction(view, samples, features)]
    later = memoryview(samples)[view.hop * channels :]
    slide = tier.bind([("move", later, samples, (capacity - view.hop) * channels)])
    shape = view.window, view.hop, channels
    return Window(tier, shape, (samples, features), (tier.bind(steps) if steps else int, slide))


def coder(window: Window, view: "EncoderView") -> "tuple[Program, bytearray]":
    code = bytearray(view.groups)
    return window.tier.bind([_encoding(window, view, code)]), code


def classifier(
    window: Window, view: "ModelView", verdict: bytearray
) -> "tuple[Program, array[int]]":
    """It fills its scores, and the label, confidence and unknown of the verdict."""
    encoder, classes, bind = view.encoder, len(view.classes), window.tier.bind
    scores, code = zeros("i", classes), bytearray(encoder.groups)
    encoding = _encoding(window, encoder, code)
    steps: list[Job] = [("judge", scores, classes, view.margin_step, view.confidences, verdict)]
    count = view.input.features
    if view.guard is not None and view.outside_limit < count:
        guard = (view.guard, view.outside_limit, verdict)
        steps.append(("check_guard", window.features, count) + guard)
    if view.layered:
        from bitgist_device.stages.layered import Layered

        return Layered(view, code, scores, verdict, (bind([encoding]), bind(steps))).run, scores
    tables = (code, encoder.groups, encoder.width, view.tables, classes)
    if view.novelty_limit < encoder.groups:
        steps.append(("check_novelty",) + tables + (view.novelty_limit, verdict))
    return bind([encoding, ("score",) + tables + (scores,)] + steps), scores


def tallying(window: Window, view: "EncoderView", sums: "TallySumsView") -> "Program":
    code = bytearray(view.groups)
    counting = ("tally", code, view.groups, view.width, sums.counts)
    return _bind(window, [("admit", sums.windows), _encoding(window, view, code), counting])


def sketching(window: Window, view: "SketcherView", sums: "SketchSumsView") -> "Program":
    steps: list[Job] = [("admit", sums.windows)]
    sample = (_reduce(window, view, steps), view.dimensions)
    frequencies = (view.rows, view.frequencies, view.dithers, view.shift)
    steps.append(("count_bits",) + sample + frequencies + (sums.counts,))
    steps.append(("add_moments",) + sample + (sums.totals, sums.squares, sums.ranges))
    if view.far:
        far = (view.far, sums.far_used, sums.far_distances, sums.far_samples)
        steps.append(("keep_far",) + sample + (view.centre,) + far)
    return _bind(window, steps)


def states(window: Window, view: "CentroidsView", verdict: bytearray) -> "Program":
    """It fills the state and anomaly of the verdict."""
    steps: list[Job] = []
    sample = (_reduce(window, view, steps), view.dimensions)
    centroids = (view.centres, len(view.names), view.shift, view.units)
    return _bind(window, steps + [("nearest",) + sample + centroids + (verdict,)])


def _bind(window: Window, steps: "list[Job]") -> "Program":
    program: Program = window.tier.bind(steps)
    return program


def _extraction(view: "InputView", samples: "array[int]", features: "array[int]") -> "Job":
    length, channels = view.window, view.channels
    if length == 1:
        return ("move", samples, features, channels)
    span = 4 * (length // 32 + 2)
    scratch = (zeros("h", length), bytearray(2 * channels * span), span)
    points = outline_points(length, channels)
    shape = (pair_lag(length), points, view.features - points * channels)
    return ("extract", samples, length, channels, features) + scratch + shape


def _encoding(window: Window, view: "EncoderView", code: bytearray) -> "Job":
    if view.taps:
        taps = (view.thresholds, view.indices, view.taps, view.index_bytes)
        return ("tap_bits", window.features, code, view.groups, view.width) + taps
    product = (window.features, view.input.features, view.rows, view.groups * view.width)
    return ("dense_bits",) + product + (view.thresholds, view.width, code)


def _reduce(
    window: Window, view: "SketcherView | CentroidsView", steps: "list[Job]"
) -> "array[int]":
    """Append the steps that project the features, if any, and return where the result is."""
    projection = view.projection
    if not projection:
        return window.features
    values, count = window.features, view.input.features
    if max(projection.pre):
        values = zeros("h", count)
        steps.append(("scale_down", window.features, count, projection.pre, values))
    reduced = zeros("h", view.dimensions)
    matrix = (projection.rows, view.dimensions, projection.bias, projection.post)
    steps.append(("project", values, count) + matrix + (reduced,))
    return reduced
