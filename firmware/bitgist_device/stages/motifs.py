"""The steps that add a model's motifs to its scores."""

from array import array

from bitgist_device.hints import FrontEnd, Job, MotifsView
from bitgist_device.samples import zeros
from bitgist_shared.motifs import LEVELS, ROOTS


def steps(front: "FrontEnd", view: "MotifsView") -> "tuple[list[Job], bytearray]":
    """The steps that give each motif's value, and where they put it."""
    positions = view.frames - view.span + 1
    planes = zeros("H", 2 * LEVELS * view.projections * (4 if positions > 32 else 2))
    # A row of words for each band, one of zeros, and a spare that may be overrun by a word.
    rows = zeros("i", (view.bands + 2) * view.frames + 1)
    values, counts = bytearray(view.motifs), array("H", view.counts)
    frames = (front.frames, view.frames, view.bands, view.span, front.fresh, rows)
    return [
        ("measure_frames",) + frames + (view.taps, view.thresholds, view.projections, planes),
        ("count_motifs", planes, view.literals, positions, counts, bytearray(ROOTS), values),
    ], values
