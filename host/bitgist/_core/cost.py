"""How many cycles a board spends on a window.

The rates were measured on an emulated RP2040, and benchmarks/speed.py says how well they fit. Other
chips differ, but a faster core mostly takes fewer cycles.
"""

from bitgist._core.encoder import Encoder, LayeredTables, TapEncoder
from bitgist._core.model import Model
from bitgist._core.motifs import NO_LITERAL
from bitgist._core.sketcher import Sketcher
from bitgist_shared.encoders import index_bytes
from bitgist_shared.ladders import BLOCK
from bitgist_shared.models import plane_widths

_TIERS = ("thumb", "viper", "portable")
_CYCLES = {
    "stage": (1400, 6000, 6000),
    "bit": (5.5, 60, 4050),
    "tap": (5, 25, 2300),
    "byte tap": (6, 23, 1750),
    "row": (10.5, 110, 0),  # of one plane of one table
    "pair of classes": (0, 0, 1900),  # in one table
    "novelty": (9, 60, 1500),  # in one table
    "guard": (13, 95, 8000),  # a feature
    "projection": (150, 2500, 3000),
    "position": (18, 130, 40000),  # of one projection, in a fresh frame
    "motif": (20, 150, 4000),
    "literal": (9, 60, 5000),  # in one word of a plane
    "motif row": (22, 130, 9000),  # of 8 classes
    "level": (20, 110, 6000),
    "unit": (90, 1150, 35000),  # of a ladder on features
    "block": (235, 2500, 220000),  # of one unit on frames
    "weight": (4.2, 28, 1550),
    "projected feature": (12, 90, 1250),
    "frequency": (34, 220, 30000),
    "plain Python": (4000, 4000, 4000),  # a turn of a loop over the published method's tables
}
_Work = list[tuple[str, float]]


def window_cycles(model: Model, sketcher: Sketcher | None, tier: str) -> int:
    """From a whole window to its label, and into the sketch if there is one."""
    work = _bits(model.encoder) + _tables(model) + _motifs(model) + _ladders(model)
    if sketcher:
        work += _sketch(sketcher)
    inputs = {model.input, sketcher.input if sketcher else model.input}
    column = _TIERS.index(tier)
    fronts = sum(input.front_end.cycles(input)[column] for input in inputs)
    return round(fronts + sum(_CYCLES[unit][column] * count for unit, count in work))


def sample_cycles(fifo: bool) -> int:
    """The loop's share of one sample. Without a FIFO, each sample takes a whole turn."""
    return 6000 if fifo else 28000


def _bits(encoder: Encoder) -> _Work:
    features = encoder.input.n_features
    if not isinstance(encoder, TapEncoder):
        return [("bit", 5 * encoder.n_bits), ("weight", encoder.n_bits * features)]
    tap = "byte tap" if index_bytes(features) == 1 else "tap"
    return [("bit", encoder.n_bits), (tap, encoder.taps.size)]


def _tables(model: Model) -> _Work:
    tuples, classes = model.encoder.groups, len(model.classes)
    work: _Work = [("stage", 2), ("guard", 0 if model.guard is None else model.input.n_features)]
    if isinstance(model.tables, LayeredTables):
        turns = sum(map(len, model.tables.tuples)) + classes * len(model.tables.tuples)
        probes = sum(len(seen).bit_length() for seen in model.tables.patterns)
        return [*work, ("plain Python", turns + 2 * probes)]
    return [
        *work,
        ("row", tuples * len(plane_widths(classes))),
        ("pair of classes", tuples * ((classes + 1) // 2)),
        ("novelty", tuples * (model.novelty_limit < tuples)),
    ]


def _motifs(model: Model) -> _Work:
    if not model.motifs:
        return []
    bits, literals = model.motifs.measurements, model.motifs.literals
    fresh = min(bits.positions, getattr(model.input.layout, "fresh", bits.positions))
    words = 1 + (bits.positions > 32)
    return [
        ("stage", 2),
        ("projection", len(bits.taps) * words),
        ("position", len(bits.taps) * fresh),
        ("motif", len(literals) * words),
        ("literal", (literals != NO_LITERAL).sum() * words),
        ("motif row", len(literals) * -(-len(model.classes) // 4) / 2),
    ]


def _ladders(model: Model) -> _Work:
    if not model.ladders:
        return []
    layout, units, stride = (
        model.input.layout,
        len(model.ladders.taps),
        model.ladders.patches.stride,
    )
    rows = units * -(-len(model.classes) // 4) / 2
    if stride is None:  # most values are 0, and skip their rows
        return [
            ("stage", 2),
            ("level", layout.features / 2),
            ("unit", units),
            ("motif row", 0.7 * rows),
        ]
    blocks = units * (1 if getattr(layout, "fresh", 0) == BLOCK * stride else 2)
    return [
        ("stage", 3),
        ("level", layout.frames * layout.bands),
        ("block", blocks),
        ("motif row", rows),
    ]


def _sketch(sketcher: Sketcher) -> _Work:
    work: _Work = [("stage", 2), ("weight", sketcher.rows.size), ("frequency", len(sketcher.rows))]
    if sketcher.projection:
        rows = sketcher.projection.rows
        work += [("weight", rows.size), ("projected feature", rows.shape[1])]
    return work
