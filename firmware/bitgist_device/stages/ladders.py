"""The steps that add a model's ladders to its scores."""

from bitgist_device.hints import FrontEnd, Job, LaddersView
from bitgist_device.samples import zeros
from bitgist_shared.ladders import BLOCK, DENSE, ROOTS


def steps(front: "FrontEnd", view: "LaddersView") -> "tuple[list[Job], bytearray]":
    """The steps that give each unit's value, and where they put it."""
    bands, units = len(view.scalings) // 4, view.units
    step, count = view.stride * bands, len(front.frames) if view.framed else view.inputs
    levels, values = bytearray(max(DENSE, 3 * step + count)), bytearray(units << view.framed)
    source = (front.frames if view.framed else front.features, bands, count, view.row)
    scaling = ("scale_levels",) + source + (view.scalings, memoryview(levels)[3 * step :])
    climbing: Job = ("climb_features", levels, view.records, units, int(view.dense), values)
    if view.framed:
        work = (front.fresh, BLOCK * view.stride, zeros("i", 4 * view.inputs), bytearray(ROOTS))
        climbing = ("climb_frames", levels, view.inputs, step, view.records, units, values) + work
    return [scaling, climbing], values
