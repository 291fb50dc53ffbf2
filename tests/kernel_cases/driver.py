"""Puts cases through the firmware's stages. It runs under CPython, MicroPython and on the Pico.

A case is (options, blob, data, sums). Under MicroPython the heap is locked while a stage works.
"""

import gc
import json
import sys
from array import array
from binascii import crc32

from bitgist_device import overlay
from bitgist_device.kernels import Tier
from bitgist_shared import container, limits, verdicts
from bitgist_shared.inputs import InputView

if sys.implementation.name == "micropython":
    from micropython import heap_lock, heap_unlock
else:
    heap_lock = heap_unlock = int


def locked(method, *arguments):
    heap_lock()
    try:
        return method(arguments[0], arguments[1]) if arguments else method()
    finally:
        heap_unlock()


def require_own_packs(tier):
    """A pack that failed its self-test would pass every case on the next tier."""
    assert not any(tier.faults.values()), tier.faults


class Bench:
    """As much of a pipeline as a stage needs, with the front end that a container names."""

    def __init__(self, tier, sections):
        self.verdict, self.board_id, self.files = bytearray(verdicts.BLANK), b"", {}
        self.store, self.sections = self, sections
        self.view = view = InputView(sections)
        self.front = overlay.load("front_ends." + view.front_end).build(tier, view, limits.BLOCK)
        require_own_packs(tier)

    def stage(self, name):
        stage = overlay.load("stages." + name).build(self, self.front, self.sections)
        require_own_packs(self.front.tier)
        return stage

    def windows(self, data):
        """Stops at the end of each of these whole windows, which have nothing in common."""
        size = 2 * self.view.window * self.view.channels
        for at in range(0, len(data), size):
            self.front.clear()
            yield from self.stream(memoryview(data)[at : at + size])

    def stream(self, data):
        """Stops at the end of each window of a stream, and gives the samples taken so far."""
        front, buffer, at = self.front, self.front.buffer, 0
        while at + (size := 2 * buffer.channels * buffer.wanted()) <= len(data):
            buffer.append(array("h", bytearray(data[at : at + size])))
            at += size
            if front.advance is None or locked(front.advance):
                locked(front.extract)
                yield at // 2 // buffer.channels
            locked(buffer.slide)


def features(tier, options, sections, data, sums):
    bench = Bench(tier, sections)
    return [list(bench.front.features) for _ in bench.windows(data)]


def scan(tier, options, sections, data, sums):
    """[end, features, frames] of each window of a stream."""
    bench = Bench(tier, sections)
    front = bench.front
    return [[end, list(front.features)[:-1], list(front.frames)] for end in bench.stream(data)]


def follow(tier, options, sections, data, sums):
    """[end, verdict before its clock, scores] of each window of a stream."""
    bench = Bench(tier, sections)
    stage, verdict, found = bench.stage(options.get("stage", "classifier")), bench.verdict, []

    def decide(end, length):
        stage.decision.step(verdict, stage.output, end, length)

    for end in bench.stream(data):
        verdict[verdicts.EVENT] = verdicts.NONE
        locked(stage.run)
        locked(decide, end, bench.front.length)
        found.append([end, list(verdict[: verdicts.CLOCK]), list(stage.output)])
    return found


def stream(tier, options, sections, data, sums):
    buffer = Bench(tier, sections).front.buffer
    buffer.route(options["routes"], options["stride"], options["clip"])
    windows, at = [], 0
    for count in options["counts"]:
        block = bytearray(data[at : at + count * options["stride"]])
        at += len(block)
        assert bool(locked(buffer.push, block, count)) == (buffer.wanted() <= 0)
        while buffer.wanted() <= 0:
            windows.append(crc32(buffer.samples[: buffer.span * buffer.channels]))
            locked(buffer.slide)
    return [windows, list(buffer.take_levels()), list(buffer.take_levels())]


def codes(tier, options, sections, data, sums):
    bench = Bench(tier, sections)
    stage = bench.stage("coding")
    return [locked(stage.run) or list(stage.output) for _ in bench.windows(data)]


def labels(tier, options, sections, data, sums):
    bench = Bench(tier, sections)
    stage, verdict = bench.stage("classifier"), bench.verdict
    return [
        locked(stage.run) or [verdict[0], verdict[1], (False, True)[verdict[2]], list(stage.output)]
        for _ in bench.windows(data)
    ]


def states(tier, options, sections, data, sums):
    bench = Bench(tier, sections)
    stage, verdict = bench.stage("states"), bench.verdict
    return [
        locked(stage.run) or [verdict[4], verdict[6] | verdict[7] << 8] for _ in bench.windows(data)
    ]


def tally(tier, options, sections, data, sums):
    return accumulate(Bench(tier, sections), "tallying", data, sums)


def sketch(tier, options, sections, data, sums):
    return accumulate(Bench(tier, sections), "sketching", data, sums)


def accumulate(bench, name, data, sums):
    stage = bench.stage(name)
    counters = stage.sums.sections[b"SUMS"]
    counters[: len(sums)] = sums
    for _ in bench.windows(data):
        locked(stage.run)
    return bytes(counters[: len(sums)]).hex()


def answer(tier, options, blob, data, sums):
    blob = bytearray(blob)
    sections = container.unpack(blob, container.header(blob)[0])
    # A job of another module, which must be on the path, is named "module.function".
    module, _, job = options["job"].rpartition(".")
    jobs = __import__(module, None, None, ("_",)).__dict__ if module else globals()
    return jobs[job](tier, options, sections, data, bytearray(sums))


def answer_file(tier_name, path):
    """Print a line of JSON for each case in a file that `kernel_cases.batch` made."""
    tier = Tier(tier_name)
    with open(path, "rb") as file:
        while line := file.readline():
            options, sizes = json.loads(line)
            print(json.dumps(answer(tier, options, *[file.read(n) for n in sizes])))
            gc.collect()
