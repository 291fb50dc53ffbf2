"""The measurements, under MicroPython on the emulated Pico. Times are in microseconds."""

import gc
import os
import sys
from array import array
from time import ticks_diff, ticks_us

from driver import Bench

from bitgist_device.kernels import Tier
from bitgist_shared import container, sums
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


class Recorder(Tier):
    """A tier that remembers its steps, so that they can be timed apart."""

    def __init__(self, name):
        super().__init__(name)
        self.steps = []

    def bind(self, steps, *packs):
        self.steps += steps
        return super().bind(steps, *packs)

    def time(self, kernels, *packs):
        """Of these steps alone, less what it costs to enter a program."""
        program = super().bind([step for step in self.steps if step[0] in kernels], *packs)
        return (repeated(program) - repeated(super().bind([]))) / _REPEATS


def repeated(program):
    start = ticks_us()
    for _ in range(_REPEATS):
        program()
    return ticks_diff(ticks_us(), start)


def timed(*programs):
    """As the firmware times a window for `Board.latency_us`, with the same loop and clock."""
    start = ticks_us()
    for program in programs:
        program()
    return ticks_diff(ticks_us(), start)


def label(tier, path, windows, count, parts):
    """Each window's time and label, and the times of some groups of kernels."""
    bench = _bench(tier, path)
    run = bench.stage("classifier").run
    runs = [
        (timed(bench.front.extract, run), bench.verdict[0]) for _ in _fill(bench, windows, count)
    ]
    return runs, [bench.front.tier.time(part) for part in parts]


def stream(tier, path, samples):
    """Each window's label, and its time when it shares work with the window before."""
    bench = _bench(tier, path)
    run, extract = bench.stage("classifier").run, bench.front.extract
    bench.front.extract = int  # so that it is called once a window, while the clock runs
    times = (timed(extract, run) for _ in bench.stream(load(samples)))
    return [(bench.verdict[0], time) for time in times]


def pack_kernels(path, samples):
    """The time of each kernel on the thumb tier, for a stream's last window."""
    bench = _bench("thumb", path)
    run, tier = bench.stage("classifier").run, bench.front.tier
    for _ in bench.stream(load(samples)):
        run()
    names = [step[0] for step in tier.steps if step[0] != "move"]  # which would change the window
    return [(name, tier.time([name], *tier.faults)) for name in names]


def sketch(tier, path, windows, count, parts):
    bench = _bench(tier, path)
    stage, view = bench.stage("sketching"), SketcherView(bench.sections)
    counters = sums.SketchSumsView(stage.sums.sections, view.dimensions, view.frequencies, view.far)
    counters.far_used[0] = view.far  # as in service: a full far list is searched, and stays
    counters.far_distances[:] = b"\xff\xff\xff\0" * view.far
    return _accumulate(bench, stage.run, windows, count, parts)


def tally(tier, path, windows, count, parts):
    bench = _bench(tier, path)
    return _accumulate(bench, bench.stage("tallying").run, windows, count, parts)


def _bench(tier, path):
    blob = load(path)
    return Bench(Recorder(tier), container.unpack(blob, container.header(blob)[0]))


def _fill(bench, path, count):
    for piece in pieces(path, 2 * bench.view.window * bench.view.channels, count):
        yield from bench.windows(piece)


def _accumulate(bench, run, windows, count, parts):
    runs = [(timed(int, run), None) for _ in _fill(bench, windows, count)]
    return runs, [bench.front.tier.time(part) for part in parts]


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
