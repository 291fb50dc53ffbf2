"""How many cycles a board spends on a window.

The rates were measured on an emulated RP2040, and benchmarks/speed.py says how well they fit. Other
chips differ, but a faster core mostly takes fewer cycles.
"""

from collections.abc import Iterator

from bitgist._core.encoder import Encoder, LayeredTables, TapEncoder
from bitgist._core.ladders import Ladders
from bitgist._core.model import Model
from bitgist._core.motifs import NO_LITERAL, Motifs
from bitgist._core.sketcher import Sketcher
from bitgist_shared.encoders import index_bytes
from bitgist_shared.front_ends import Layout
from bitgist_shared.ladders import BLOCK
from bitgist_shared.models import plane_widths

TIERS = ("thumb", "viper")  # the fastest of every board is one of these
_CYCLES = {
    "stage": (1400, 6000),
    "bit": (5.5, 60),
    "tap": (5, 25),
    "byte tap": (6, 23),
    "row": (10.5, 110),  # of one plane of one table
    "novelty": (9, 60),  # in one table
    "guard": (13, 95),  # a feature
    "projection": (150, 2500),
    "position": (18, 130),  # of one projection, in a fresh frame
    "motif": (20, 150),
    "literal": (9, 60),  # in one word of a plane
    "motif row": (22, 130),  # of 8 classes
    "level": (20, 110),
    "unit": (90, 1150),  # of a ladder on features
    "block": (235, 2500),  # of one unit on frames
    "weight": (4.2, 28),
    "projected feature": (12, 90),
    "frequency": (34, 220),
    "plain Python": (4000, 4000),  # a turn of a loop over the published method's tables
}
_Work = Iterator[tuple[str, float]]


def window_cycles(model: Model, sketcher: Sketcher | None, tier: str) -> int:
    """From a whole window to its label, and into the sketch if there is one."""
    inputs, work = {model.input}, [*_bits(model.encoder), *_tables(model)]
    if model.head:
        work += _head(model.head, model.input.layout)
    if sketcher:
        inputs.add(sketcher.input)
        work += _sketch(sketcher)
    column = TIERS.index(tier)
    fronts = sum(input.front_end.cycles(input)[column] for input in inputs)
    return round(fronts + sum(_CYCLES[unit][column] * count for unit, count in work))


def sample_cycles(fifo: bool) -> int:
    """The loop's share of one sample. Without a FIFO, each sample takes a whole turn."""
    return 6000 if fifo else 28000


def _bits(encoder: Encoder) -> _Work:
    if isinstance(encoder, TapEncoder):
        yield "bit", encoder.n_bits
        yield "byte tap" if index_bytes(encoder.input.n_features) == 1 else "tap", encoder.taps.size
    else:
        yield "bit", 5 * encoder.n_bits
        yield "weight", encoder.taps.size


def _tables(model: Model) -> _Work:
    tuples, classes, tables = model.encoder.groups, len(model.classes), model.tables
    yield "stage", 2
    if model.guard is not None:
        yield "guard", len(model.guard)
    if isinstance(tables, LayeredTables):
        yield "plain Python", sum(len(bits) + classes for bits in tables.tuples)
        yield "plain Python", 2 * sum(len(seen).bit_length() for seen in tables.patterns)
    else:
        yield "row", tuples * len(plane_widths(classes))
        yield "novelty", tuples * (model.novelty_limit < tuples)


def _head(head: Motifs | Ladders, layout: Layout) -> _Work:
    units, classes = head.weights.shape
    rows, fresh = units * -(-classes // 4) / 2, getattr(layout, "fresh", layout.frames)
    yield "stage", 2
    if isinstance(head, Motifs):
        bits = head.measurements
        words = 1 + (bits.positions > 32)
        yield "projection", len(bits.taps) * words
        yield "position", len(bits.taps) * min(bits.positions, fresh)
        yield "motif", units * words
        yield "literal", (head.literals != NO_LITERAL).sum() * words
    elif head.patches.stride is None:
        yield "level", layout.features / 2
        yield "unit", units
        rows *= 0.7  # most values are 0, and skip their rows
    else:
        yield "stage", 1
        yield "level", layout.frames * layout.bands
        yield "block", units * (1 if fresh == BLOCK * head.patches.stride else 2)
    yield "motif row", rows


def _sketch(sketcher: Sketcher) -> _Work:
    yield "stage", 2
    yield "weight", sketcher.rows.size
    yield "frequency", len(sketcher.rows)
    if sketcher.projection:
        yield "weight", sketcher.projection.rows.size
        yield "projected feature", sketcher.input.n_features
