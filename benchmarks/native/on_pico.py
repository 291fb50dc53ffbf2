"""The measurements, under MicroPython on the emulated Pico. Times are in microseconds."""

import gc
import os
import sys
from array import array
from time import ticks_diff, ticks_us

from bitgist_device import stages
from bitgist_device.outbox import Copier
from bitgist_shared import container, sums
from bitgist_shared.encoders import EncoderView
from bitgist_shared.messages import VERDICT_BYTES
from bitgist_shared.models import ModelView
from bitgist_shared.sketchers import SketcherView

_REPEATS = 8


def load(path):
    blob = bytearray(os.stat(path)[6])
    with open(path, "rb") as file:
        file.readinto(blob)
    return blob


def pieces(path, size, count):
    with open(path, "rb") as file:
        for _ in range(count):
            yield file.read(size)


class Recorder:
    """A tier that remembers its steps, so that they can be timed apart."""

    def __init__(self, name):
        self.tier = __import__("bitgist_device.kernels." + name, None, None, ("bind",))
        self.steps = []

    def bind(self, steps):
        self.steps += steps
        return self.tier.bind(steps)

    def time(self, kernels):
        """Of these steps alone, less what it costs to enter a program."""
        steps = [step for step in self.steps if step[0] in kernels]
        return (repeated(self.tier.bind(steps)) - repeated(self.tier.bind([]))) / _REPEATS


def repeated(program):
    start = ticks_us()
    for _ in range(_REPEATS):
        program()
    return ticks_diff(ticks_us(), start)


def timed(first, second):
    now = ticks_us
    start = now()
    first()
    second()
    return ticks_diff(now(), start)


def fill(window, view, path, count):
    size = 2 * view.window * view.channels
    for piece in pieces(path, size, count):
        Copier(piece, size).to(window.samples, 0)
        yield


def label(tier, path, windows, count, parts):
    """Each window's time and label, and the times of some groups of kernels."""
    view = ModelView(container.unpack(load(path), "model"))
    window = stages.window(Recorder(tier), view.input)
    verdict = bytearray(VERDICT_BYTES)
    run = stages.classifier(window, view, verdict)[0]
    runs = [
        (timed(window.extract, run), verdict[0]) for _ in fill(window, view.input, windows, count)
    ]
    return runs, [window.tier.time(part) for part in parts]


def sketch(tier, path, windows, count, parts):
    view = SketcherView(container.unpack(load(path), "sketcher"))
    shape = view.dimensions, view.frequencies, view.far
    counters = sums.SketchSumsView(blank(sums.sketch_fields(*shape)), *shape)
    counters.far_used[0] = view.far  # as in service: a full far list is searched, and stays
    counters.far_distances[:] = b"\xff\xff\xff\0" * view.far
    return accumulate(tier, stages.sketching, view, counters, windows, count, parts)


def tally(tier, path, windows, count, parts):
    view = EncoderView(container.unpack(load(path), "encoder"))
    shape = view.groups, view.width
    counters = sums.TallySumsView(blank(sums.tally_fields(*shape)), *shape)
    return accumulate(tier, stages.tallying, view, counters, windows, count, parts)


def blank(fields):
    return {b"SUMS": memoryview(bytearray(sum(map(container.padded, fields))))}


def accumulate(tier, kind, view, counters, windows, count, parts):
    window = stages.window(Recorder(tier), view.input)
    run = kind(window, view, counters)
    runs = [
        (window.extract() or timed(int, run), None)
        for _ in fill(window, view.input, windows, count)
    ]
    return runs, [window.tier.time(part) for part in parts]


def peer(name, windows, size, count, features):
    """Each window's time and label; and, given a number of features, their times and values."""
    module, now = __import__(name), ticks_us
    del sys.modules[name]
    runs, extractions = [], []
    for piece in pieces(windows, size, count):
        call, out = module.label, array("h", bytes(2 * features))
        start = now()
        found = call(piece)
        runs.append((ticks_diff(now(), start), found))
        if features:
            call = module.features
            start = now()
            call(piece, out)
            extractions.append((ticks_diff(now(), start), list(out)))
    del module
    gc.collect()
    return runs, extractions
