"""What a board does with a window, on any tier. A stage owns buffers, and steps that fill them.

Once a stage is made, nothing but `take_levels` allocates. Views are read in place. What runs for
every window is the tier's own program, not a method around it, which would cost 1,500 cycles more.
"""

import struct
import sys
from array import array

from bitgist_shared import limits
from bitgist_shared.features import outline_points, pair_lag
from bitgist_shared.messages import VERDICT_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from bitgist_device.kernels import Job, Program, Tier
    from bitgist_shared.encoders import EncoderView
    from bitgist_shared.inputs import InputView
    from bitgist_shared.models import ModelView
    from bitgist_shared.sketchers import CentroidsView, SketcherView
    from bitgist_shared.sums import SketchSumsView, TallySumsView

_PACKS_ANY_BUFFER = sys.implementation.name == "micropython"


def zeros(typecode: str, count: int) -> "array[int]":
    return array(typecode, bytearray(count * struct.calcsize(typecode)))


class Window:
    """`samples` is [time][channel]. `features` ends with a 0, for taps that read nothing.

    `extract()` turns the one into the other. After `route`, `push(block, count)` appends a sensor's
    samples, and is true when a whole window is there.
    """

    def __init__(self, tier: "Tier", view: "InputView") -> None:
        self.tier = tier
        self._view = view
        channels = view.channels
        self.features = zeros("h", view.features + 1)
        if channels > limits.CHANNELS:  # a vector too long to come from a sensor
            self._capacity = 1
            self.samples = self.features
            self.extract: Program = lambda: None
        else:
            self._capacity = view.window + limits.BLOCK
            self.samples = zeros("h", self._capacity * channels)
            self.extract = tier.bind([self._extraction()])
        kept = (self._capacity - view.hop) * channels
        later = memoryview(self.samples)[view.hop * channels :]
        self._slide = tier.bind([("move", later, self.samples, kept)])
        self._state = zeros("i", 3)  # samples held, samples clipped, peak

    def _extraction(self) -> "Job":
        window, channels = self._view.window, self._view.channels
        if window == 1:
            return ("move", self.samples, self.features, channels)
        span = 4 * (window // 32 + 2)
        scratch = (zeros("h", window), bytearray(2 * channels * span), span)
        points = outline_points(window, channels)
        shape = (pair_lag(window), points, self._view.features - points * channels)
        return ("extract", self.samples, window, channels, self.features) + scratch + shape

    def route(self, routes: "Sequence[tuple[int, int, int, int]]", stride: int, clip: int) -> None:
        """Say where each channel is in a sensor's sample: (low byte, high byte, gain, shift)."""
        self._routes = array("H", [number for route in routes for number in route])
        sizes = (self._view.channels, stride, clip, self._capacity, self._view.window)
        job = self.tier.pack((self._state, self.samples, self._routes) + sizes)
        push = self.tier.push
        self.push: Callable[[bytearray, int], int] = lambda block, count: push(job, block, count)

    def wanted(self) -> int:
        """How many more samples make a whole window."""
        return self._view.window - self._state[0]

    def slide(self) -> bool:
        """Drop a hop of samples. True when a whole window is still there."""
        self._slide()
        self._state[0] = held = max(0, self._state[0] - self._view.hop)
        return held >= self._view.window

    def clear(self) -> None:
        self._state[0] = 0

    def take_levels(self) -> "tuple[int, int]":
        """How many samples clipped, and the largest raw magnitude, since the last call."""
        _, clipped, peak = self._state
        self._state[1] = self._state[2] = 0
        return clipped, peak


class Coder:
    def __init__(self, window: Window, view: "EncoderView") -> None:
        self.code = bytearray(view.groups)
        self.run: Program = window.tier.bind([_encoding(window, view, self.code)])


class Classifier:
    """`run()` fills `scores`, and the label, confidence and unknown of a verdict."""

    def __init__(self, window: Window, view: "ModelView", verdict: "bytearray | None" = None):
        encoder, classes, bind = view.encoder, len(view.classes), window.tier.bind
        self.scores = zeros("i", classes)
        self._verdict = verdict = verdict or bytearray(VERDICT_BYTES)
        code = bytearray(encoder.groups)
        encoding = _encoding(window, encoder, code)
        steps: list[Job] = [
            ("judge", self.scores, classes, view.margin_step, view.confidences, verdict)
        ]
        count = view.input.features
        if view.guard is not None and view.outside_limit < count:
            guard = (view.guard, view.outside_limit, verdict)
            steps.append(("check_guard", window.features, count) + guard)
        if view.layered:
            from bitgist_device.stages.layered import Layered

            programs = bind([encoding]), bind(steps)
            self.run: Program = Layered(view, code, self.scores, verdict, programs).run
            return
        tables = (code, encoder.groups, encoder.width, view.tables, classes)
        if view.novelty_limit < encoder.groups:
            steps.append(("check_novelty",) + tables + (view.novelty_limit, verdict))
        self.run = bind([encoding, ("score",) + tables + (self.scores,)] + steps)

    @property
    def label(self) -> int:
        return self._verdict[0]

    @property
    def confidence(self) -> int:
        return self._verdict[1]

    @property
    def unknown(self) -> bool:
        return self._verdict[2] != 0


class Tallying:
    def __init__(self, window: Window, view: "EncoderView", sums: "TallySumsView") -> None:
        code = bytearray(view.groups)
        counting = ("tally", code, view.groups, view.width, sums.counts)
        steps = [("admit", sums.windows), _encoding(window, view, code), counting]
        self.run: Program = window.tier.bind(steps)


class Sketching:
    def __init__(self, window: Window, view: "SketcherView", sums: "SketchSumsView") -> None:
        steps: list[Job] = [("admit", sums.windows)]
        sample = (_reduce(window, view, steps), view.dimensions)
        frequencies = (view.rows, view.frequencies, view.dithers, view.shift)
        steps.append(("count_bits",) + sample + frequencies + (sums.counts,))
        steps.append(("add_moments",) + sample + (sums.totals, sums.squares, sums.ranges))
        if view.far:
            far = (view.far, sums.far_used, sums.far_distances, sums.far_samples)
            steps.append(("keep_far",) + sample + (view.centre,) + far)
        self.run: Program = window.tier.bind(steps)


class States:
    """`run()` fills the state and anomaly of a verdict."""

    def __init__(self, window: Window, view: "CentroidsView", verdict: "bytearray | None" = None):
        self._verdict = verdict or bytearray(VERDICT_BYTES)
        steps: list[Job] = []
        sample = (_reduce(window, view, steps), view.dimensions)
        centroids = (view.centres, len(view.names), view.shift, view.units)
        steps.append(("nearest",) + sample + centroids + (self._verdict,))
        self.run: Program = window.tier.bind(steps)

    @property
    def state(self) -> int:
        return self._verdict[4]

    @property
    def anomaly(self) -> int:
        return self._verdict[6] | self._verdict[7] << 8


class Copier:
    """Copies the first `length` bytes of any buffer. Slices would allocate; `struct` does not."""

    def __init__(self, tier: "Tier", source: "Any", length: int) -> None:
        self._source = source
        self._layout = "%ds" % length

    def to(self, destination: bytearray, offset: int) -> None:
        source = self._source if _PACKS_ANY_BUFFER else bytes(self._source)
        struct.pack_into(self._layout, destination, offset, source)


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
