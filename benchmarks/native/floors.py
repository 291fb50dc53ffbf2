"""The fewest cycles in which a Cortex-M0+ could do each stage's arithmetic, counted by hand.

A load or a store is 2 cycles, a word of a burst 1, and any other instruction or untaken branch 1.
Loop control, calls and spills count as nothing.
"""

from bitgist._core.encoder import TapEncoder
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.sketcher import Sketcher
from bitgist_shared.encoders import index_bytes
from bitgist_shared.front_ends.summary import octave_count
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
