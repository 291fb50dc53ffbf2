"""Small recordings and models for the tests of the whole loop."""

import hashlib
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitgist._cluster.design import design_sketcher
from bitgist._core.encoder import NibbleTables, TapEncoder
from bitgist._core.input import Input
from bitgist._core.merging import Provenance
from bitgist._core.model import Model, Rule
from bitgist._core.motifs import Measurements, Motifs
from bitgist._core.sketch import Sketch, Sums
from bitgist._core.tally import Tally
from bitgist._folder.workspace import read_stored
from bitgist_shared.motifs import LAG_BITS
from kernel_cases.ladders import random_ladders

RATE_HZ = 100
GESTURES = {"idle": (0.0, 1), "wave": (0.6, 2), "shake": (1.5, 9)}  # g, Hz
SMALL = Input(3, 32, 16, RATE_HZ, ("ax", "ay", "az"), ("g",) * 3, (4096.0,))


def gesture(label, seconds=10, seed=0):
    """Accelerations in g. Each seed is another performance."""
    random = np.random.default_rng([seed, list(GESTURES).index(label)])
    size, pace = np.array(GESTURES[label]) * random.uniform(0.9, 1.1, 2)
    turns = 2 * np.pi * pace * np.arange(int(seconds * RATE_HZ)) / RATE_HZ
    rows = size * np.column_stack([np.sin(turns), 0.5 * np.cos(turns), 0.2 * np.sin(2 * turns)])
    return rows + np.array([0, 0, 1]) + random.normal(0, 0.02, rows.shape)


def write_csv(path, rows, unit="g"):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = ",".join(["time_ms", *(f"a{axis} ({unit})" if unit else axis for axis in "xyz")])
    table = np.column_stack([np.arange(len(rows)) * 1000 / RATE_HZ, rows])
    np.savetxt(path, table, "%.5f", ",", header=header, comments="")
    return path


def write_recordings(folder, takes=3, seconds=10, seed=0, labels=tuple(GESTURES)):
    for label in labels:
        for take in range(seed, seed + takes):
            write_csv(folder / label / f"{take}.csv", gesture(label, seconds, take))
    return folder


def windows(input=SMALL, seconds=2):
    """int16 windows of every gesture."""
    takes = [input.quantise(gesture(label, seconds)) for label in GESTURES]
    return np.concatenate([input.windows(take) for take in takes])


def encoder(input=SMALL, bits=64, width=8, seed=0):
    """Random bits, each of which divides the gestures' windows in half."""
    taps = np.random.default_rng(seed).integers(input.n_features + 1, size=(bits, 3))
    sums = TapEncoder(input, np.zeros(bits), width, taps).project(input.extract(windows(input)))
    return TapEncoder(input, np.median(sums, axis=0).astype(np.int16), width, taps)


def model(input=SMALL, tuples=24, seed=0):
    """Random tables: its labels mean nothing, but they vary."""
    entries = np.random.default_rng(seed).integers(-8, 8, (tuples, 16, 3), dtype=np.int8)
    return Model(
        encoder(input, 4 * tuples, 4, seed),
        NibbleTables(entries),
        tuple(GESTURES),
        confidences=bytes(range(40, 72)),
    )


def sketcher(input=SMALL, sums=64, seed=0):
    return design_sketcher(input, input.extract(windows(input)), seed=seed, sums=sums, dimensions=4)


def blobs(k, dimensions, rows=3000, shares=None):
    """int16 rows of k round clusters that do not touch."""
    random = np.random.default_rng(k)
    corners = random.permutation(2**dimensions)[:k, None] >> np.arange(dimensions) & 1
    centres = 600 * corners - 300 + random.normal(0, 30, corners.shape)
    chosen = centres[random.choice(k, rows, p=shares)]
    return (chosen + random.normal(0, 50, chosen.shape)).astype(np.int16)


def sketch_of(X, sums, far=True):
    return Sketch.of(design_sketcher(Input.fit(X), X[:256], sums=sums, far=far), [X])


def tally_of(encoder, label, patterns):
    """Of what `encoder.encode` gave for windows of one label."""
    counts = [np.bincount(column, minlength=1 << encoder.width) for column in patterns.T]
    origin = Provenance.of(hashlib.sha256(patterns.tobytes()).digest(), len(patterns))
    return Tally(encoder, (label,), np.array([counts], np.int64), (origin,))


def snapshot(sketcher, X, board):
    """What the board of that name would send, having seen X."""
    origin = Provenance.of(board.encode().ljust(16), len(X))
    return Sketch(sketcher, Sums.of(sketcher, X), origin)


def orders(count, rng, length=64):
    """A bump and then a dip, or a dip and then a bump, anywhere, on the last of four channels."""
    y = np.arange(count) % 2
    time = np.arange(length) - rng.uniform(8, length - 16, (count, 1))
    bumps = np.exp(-((time / 2) ** 2)) - np.exp(-(((time - 8) / 2) ** 2))
    X = rng.normal(0, 100, (count, length, 4))
    X[:, :, 3] += 1000 * bumps * np.where(y, 1, -1)[:, None]
    return X.astype(np.int16), y


def of_size(front_end, size, long=True):
    """A random model of about this size, with the buffers that a trained one needs on a board."""
    rng = np.random.default_rng(size)
    if front_end == "summary":
        shape = replace(SMALL, window=128, hop=64)
        return model(shape, tuples=size // 52, seed=size)
    name = {"sound": "sound", "gesture": "gestures", "motion": "ladders"}[front_end]
    usual = read_stored(Path(__file__).parent / f"fixtures/version-2/{name}.bitgist", "model")
    if front_end == "motion":  # as the watch's six channels
        shape = Input(6, 128, 64).suited("motion", 128, 64)
        frames = shape.scan(rng.integers(-999, 999, (256, 6), np.int16)).observed.frames
        ladders = random_ladders(rng, frames, 3, size // 16, usual.ladders.patches.stride)
        return replace(Model.of_motifs(shape, None, tuple(GESTURES)), ladders=ladders)
    # A word of 48 frames or of the usual 40, or a long gesture.
    longer = {"window": 15488 + 3072 * long} if front_end == "sound" else {"window": 128, "hop": 64}
    shape = replace(usual.input, **longer)
    frames, bands, projections = shape.layout.frames, shape.layout.bands, min(size // 64, 256)
    taps = np.stack([rng.integers(ends, size=(projections, 4)) for ends in (9, bands)], 2)
    thresholds = np.sort(rng.integers(-200, 200, (projections, 4), dtype=np.int16))
    count = (size - 16 * projections - 560) // 6
    literals = np.full((count, 6), -1)
    literals[:, :2] = rng.integers(8 * projections, size=(count, 2)) << LAG_BITS
    weights = rng.integers(-8, 8, (count, 3), dtype=np.int8)
    head = Motifs(Measurements(frames, bands, 9, taps, thresholds), literals, weights, np.zeros(3))
    peak = Rule("peak", struct.pack("<IIHH3I", 9600, 1 << 28, 2, 400, 500, 500, 0))
    rule = peak if front_end == "sound" else usual.rule
    return replace(Model.of_motifs(shape, head, tuple(GESTURES)), rule=rule)
