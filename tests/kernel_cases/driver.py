"""Puts cases through the firmware's stages. It runs under CPython, MicroPython and on the Pico.

A case is (options, blob, data, sums). Under MicroPython the heap is locked while a stage works.
"""

import gc
import json
import sys
from array import array
from binascii import crc32

from bitgist_device import stages
from bitgist_device.outbox import Copier
from bitgist_shared import container
from bitgist_shared.encoders import EncoderView
from bitgist_shared.inputs import InputView
from bitgist_shared.messages import VERDICT_BYTES
from bitgist_shared.models import ModelView
from bitgist_shared.sketchers import CentroidsView, SketcherView
from bitgist_shared.sums import SketchSumsView, TallySumsView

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


def each_window(window, view, data):
    size = 2 * view.window * view.channels
    for at in range(0, len(data), size):
        Copier(memoryview(data)[at:], size).to(window.samples, 0)
        locked(window.extract)
        yield


def features(tier, options, sections, data, sums):
    view = InputView(sections)
    window = stages.window(tier, view)
    copier = Copier(window.features, 2 * view.features + 2)
    copy, found = bytearray(2 * view.features + 6), []
    for _ in each_window(window, view, data):
        locked(copier.to, copy, 4)
        found.append(list(array("h", copy[4:])))
    return found


def stream(tier, options, sections, data, sums):
    view = InputView(sections)
    window = stages.window(tier, view)
    window.route(options["routes"], options["stride"], options["clip"])
    windows, at = [], 0
    for count in options["counts"]:
        block = bytearray(data[at : at + count * options["stride"]])
        at += len(block)
        whole = locked(window.push, block, count)
        while whole:
            windows.append(crc32(window.samples[: view.window * view.channels]))
            whole = locked(window.slide)
    return [windows, list(window.take_levels()), list(window.take_levels())]


def codes(tier, options, sections, data, sums):
    view = EncoderView(sections)
    window = stages.window(tier, view.input)
    run, code = stages.coder(window, view)
    return [locked(run) or list(code) for _ in each_window(window, view.input, data)]


def labels(tier, options, sections, data, sums):
    view = ModelView(sections)
    window = stages.window(tier, view.input)
    verdict = bytearray(VERDICT_BYTES)
    run, scores = stages.classifier(window, view, verdict)
    return [
        locked(run) or [verdict[0], verdict[1], (False, True)[verdict[2]], list(scores)]
        for _ in each_window(window, view.input, data)
    ]


def states(tier, options, sections, data, sums):
    view = CentroidsView(sections)
    window = stages.window(tier, view.input)
    verdict = bytearray(VERDICT_BYTES)
    run = stages.states(window, view, verdict)
    return [
        locked(run) or [verdict[4], verdict[6] | verdict[7] << 8]
        for _ in each_window(window, view.input, data)
    ]


def tally(tier, options, sections, data, sums):
    view = EncoderView(sections)
    counters = TallySumsView({b"SUMS": memoryview(sums)}, view.groups, view.width)
    return accumulate(tier, stages.tallying, view, counters, data, sums)


def sketch(tier, options, sections, data, sums):
    view = SketcherView(sections)
    shape = view.dimensions, view.frequencies, view.far
    counters = SketchSumsView({b"SUMS": memoryview(sums)}, *shape)
    return accumulate(tier, stages.sketching, view, counters, data, sums)


def accumulate(tier, kind, view, counters, data, sums):
    window = stages.window(tier, view.input)
    run = kind(window, view, counters)
    for _ in each_window(window, view.input, data):
        locked(run)
    return sums.hex()


def answer(tier, options, blob, data, sums):
    blob = bytearray(blob)
    sections = container.unpack(blob, container.header(blob)[0])
    return globals()[options["job"]](tier, options, sections, data, bytearray(sums))


def answer_file(tier_name, path):
    """Print a line of JSON for each case in a file that `kernel_cases.batch` made."""
    name = "bitgist_device.kernels." + tier_name
    __import__(name)
    with open(path, "rb") as file:
        while line := file.readline():
            options, sizes = json.loads(line)
            print(json.dumps(answer(sys.modules[name], options, *[file.read(n) for n in sizes])))
            gc.collect()
