"""The fewest cycles in which a Cortex-M0+ could do each stage's arithmetic, counted by hand.

A load or a store is 2 cycles, a word of a burst 1, and any other instruction or untaken branch 1.
Loop control, calls and spills count as nothing.
"""

from bitgist._core.encoder import TapEncoder
from bitgist._core.front_ends import Observed
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.sketcher import Sketcher
from bitgist_shared.encoders import index_bytes
from bitgist_shared.front_ends.summary import octave_count
from bitgist_shared.ladders import BLOCK, DENSE, TAPS
from bitgist_shared.models import plane_widths

_BEND = 5  # two differences, a magnitude (2), a sum
_HALVE = 2  # for each of two values: half of a sum, a shift and a store
_COUNT_ONES = 18  # two loads, an exclusive or, 12 to count, a sum
_ILOG = 20  # five steps of a search (3 each), and 5 to put it together
_DIVIDE = 16 * 4  # for each bit: compare, branch, subtract, shift in
_WEIGHT = 3.5  # a word of 4 weights (1) and a value (2), then 3 shifts, 4 products and 4 sums


def features(shape: Input) -> float:
    first_pass = 2 + 0.5 + 3 + 0.5 + _BEND + _HALVE  # load, step, 1.5 comparisons, sum
    later_octaves = 2 + _BEND + _HALVE  # which together have one value a sample
    second_pass = 2 + 1 + 1 + 1 + 1 + 1  # load, step, deviation, branch, running sum, mask
    rises = 3 / 4
    each_sample = first_pass + later_octaves + second_pass + rises
    each_channel = _DIVIDE + _ILOG * (3 + octave_count(shape.window))
    pairs = shape.channels * (shape.channels - 1) // 2
    counting = 3 * pairs * shape.window / 32 * _COUNT_ONES
    return shape.channels * (shape.window * each_sample + each_channel) + counting


def bits(encoder: TapEncoder) -> float:
    tap = 2 + 2 + 1 + (index_bytes(encoder.input.n_features) == 1)  # index, value, sum, doubling
    return encoder.n_bits * (2 + encoder.taps.shape[1] * tap + 2) + encoder.groups * 2


def tables(model: Model) -> float:
    # A plane: pattern, row, step, and 3 to add both nibbles; 2 more to scale and mask if wider.
    rows = sum(8 if width == 1 else 10 for width in plane_widths(len(model.classes)))
    novelty = 8 * (model.novelty_limit < model.encoder.groups)  # pattern, scale, entry, step, test
    guard = 10 * model.input.n_features * (model.guard is not None)  # 2 loads, 2 halves, 2 tests
    judging = (10 + 5 * (model.floors is not None)) * len(model.classes) + _DIVIDE
    return model.encoder.groups * (rows + novelty) + guard + judging


def ladders(model: Model, observed: Observed) -> dict[str, float]:
    """By kernel, for one window of a stream. A sum that stays below its ladder costs one test."""
    assert model.ladders
    head, input, found = model.ladders, model.input, {}
    framed = head.patches.stride is not None
    read = observed.frames if framed else observed.features
    levels, units = head.patches.levels(read), len(head.taps)
    climbing = (head.values(read) > 0).sum()
    scale = 3 + 3 + 2  # centre, gain, shift; a test of the range; a store
    scalings = 6 * len(head.patches.scalings)
    found["scale_levels"] = scalings + 3 * read.size + scale * levels.size
    climb = 5  # gain, shift, a test of the top, a sum
    if framed:
        found["average_frames"] = 3 * input.window * input.channels + 3 * read.size
        cut = head.patches.cut(levels)[0, -BLOCK:].astype(int)
        reached = ((cut[:, head.taps] * head.factors).sum(axis=2) >= head.feet).sum()
        tap = 4 + 2.5 + 5 + 8  # its address, its factor, a burst of 4 words, products and sums
        unit = TAPS * tap + 6 + BLOCK + 9  # foot and gain; tests; the shared count, root, store
        found["climb_frames"] = 3.5 * cut.size + units * unit + (climb + 1) * reached
    else:
        dense = head.taps.shape[1] <= DENSE and levels.size <= DENSE
        # Two weights: shift, mask, load, product, sum. A tap: two loads, factor, product, sum.
        taps = DENSE / 2 * 5 + 8 if dense else TAPS * 8.5
        found["climb_features"] = units * (taps + 8) + climb * climbing
    # A value and its test; for two classes a shift, a mask, a product and a sum.
    classes = len(model.classes)
    row = 2 * -(-classes // 8) + 2 * classes
    return found | {"weigh_rows": 3 * units + row * climbing + 6 * classes}


def projection(sketcher: Sketcher) -> float:
    assert sketcher.projection
    scaling = 7 * bool(sketcher.projection.pre.any())  # two loads, a shift, a store
    return sketcher.input.n_features * (scaling + 3 + sketcher.dimensions * _WEIGHT)


def sums(sketcher: Sketcher) -> float:
    # Undo the shifted words and the bias (3), dither (5), two bits (3), two counters (8).
    frequency = sketcher.dimensions * _WEIGHT + 19
    dimension = 40  # 64-bit total and square (23), range (10), distance from the centre (7)
    return len(sketcher.rows) * frequency + sketcher.dimensions * dimension + 4 * sketcher.far


def tally(encoder: TapEncoder) -> float:
    return bits(encoder) + encoder.groups * 9  # pattern, scale, step; load, add and store
