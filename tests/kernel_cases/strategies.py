"""Odd sizes and extreme values for every stage. Hypothesis draws shapes; a seed fills them."""

from binascii import crc32
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from bitgist._cluster.baseline import Centroids
from bitgist._core.arrays import saturate
from bitgist._core.encoder import (
    DenseEncoder,
    LayeredTables,
    NibbleTables,
    TapEncoder,
    tuple_patterns,
)
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._core.sketch import Sums
from bitgist._core.sketcher import Projection, Sketcher
from bitgist_shared import container, limits
from bitgist_shared.sums import SketchSumsView, sketch_fields
from kernel_cases import Case

FULL = 0xFFFFFFFF  # windows, at which a board stops adding

generators = st.integers(0, 2**32).map(np.random.default_rng)


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def numbers(rng, shape, dtype=np.int16):
    """Values of one temper: anything, tiny (so that there are ties), middling, or extreme."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    ranges = [(low, high), (max(low, -2), 2), (low // 64, high // 64)]
    tempers = [rng.integers(least, most + 1, shape) for least, most in ranges]
    tempers += [rng.choice([low, high], shape), rng.choice([low, low + 1, 0, 1, high], shape)]
    return one_of(rng, *tempers).astype(dtype)


def vectors(rng, count, length):
    rows = np.array([numbers(rng, length) for _ in range(count)])
    rows[rng.random(count) < 0.1] = one_of(rng, -32768, 32767)
    return rows


def near(rng, values, dtype):
    """For each column, a number that some row only just meets or misses."""
    picked = values[rng.integers(len(values), size=values.shape[1]), np.arange(values.shape[1])]
    moved = picked.astype(np.int64) + rng.integers(-1, 2, len(picked))
    return np.clip(moved, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def encoder_for(rng, X, width, groups, taps):
    count, bits = X.shape[1], width * groups
    if taps:
        blank = TapEncoder(Input(count), None, width, rng.integers(count + 1, size=(bits, taps)))
    else:
        blank = DenseEncoder(Input(count), None, width, numbers(rng, (bits, count), np.int8))
    dtype = np.int16 if taps else np.int32
    close = near(rng, blank.project(X), dtype)
    thresholds = np.where(rng.random(bits) < 0.8, close, numbers(rng, bits, dtype))
    return replace(blank, thresholds=thresholds)


def encoded(rng, most_groups, width=None):
    taps = rng.integers(5)
    X = vectors(rng, 4, one_of(rng, 1, 2, 7, 16, 17, 120, 255, 256, 257, 601))
    width = width or one_of(rng, 4, rng.integers(1, 9))
    return X, encoder_for(
        rng, X, int(width), int(rng.integers(most_groups if taps else 3)) + 1, taps
    )


def projection_for(rng, X, dimensions):
    count = X.shape[1]
    pre = rng.integers(one_of(rng, 1, 3, 16), size=count).astype(np.uint8)
    rows = numbers(rng, (dimensions, count), np.int8)
    return Projection(pre, rows, numbers(rng, dimensions, np.int32), int(rng.integers(31)))


def space(rng, windows):
    """Vectors, a projection or None, and the vectors as they are sketched."""
    dimensions = int(one_of(rng, 1, 2, 3, 4, rng.integers(5, 20), limits.DIMENSIONS))
    if rng.random() < 0.5:
        X = vectors(rng, windows, dimensions)
        return X, None, X
    X = vectors(rng, windows, int(one_of(rng, rng.integers(1, 30), 601 if dimensions < 5 else 9)))
    projection = projection_for(rng, X, dimensions)
    return X, projection, projection.apply(X)


def input_blob(shape):
    return container.pack("encoder", shape.sections())


def feature_case(rng, length, channels):
    shape = Input(channels, length, 1)
    time = np.arange(length)[:, None].repeat(channels, 1)
    step = np.where(time < rng.integers(length, size=channels), 32767, -32768)
    mixed = vectors(rng, channels, length).T
    windows = np.array([mixed, one_of(rng, step, ~step, numbers(rng, time.shape))], np.int16)
    expected = np.pad(shape.extract(windows), ((0, 0), (0, 1))).tolist()
    return Case({"job": "features"}, input_blob(shape), windows.tobytes(), expected)


@st.composite
def features(draw):
    rng = draw(generators)
    length = one_of(rng, rng.integers(1, 18), rng.integers(18, 140), 32 * rng.integers(1, 6))
    channels = one_of(rng, rng.integers(1, 4), rng.integers(1, limits.CHANNELS + 1))
    return feature_case(rng, int(length), int(channels))


def longest_windows():
    rng = np.random.default_rng(0)
    return [feature_case(rng, *shape) for shape in [(limits.WINDOW, 1), (1501, 2), (1, 300)]]


@st.composite
def streams(draw):
    rng = draw(generators)
    channels, length = int(rng.integers(1, 8)), int(rng.integers(1, 40))
    copied = rng.random() < 0.25  # as a microphone's samples are, which have a path of their own
    channels = 1 if copied else channels
    shape = Input(channels, length, int(rng.integers(length)) + 1)
    counts = rng.integers(limits.BLOCK + 1, size=6).tolist()
    sensed, big = (1, 0) if copied else (int(rng.integers(1, 9)), int(rng.integers(2)))
    raw = vectors(rng, sensed, sum(counts)).T
    sources = rng.integers(sensed, size=channels)
    gains = [int(one_of(rng, 1, 32767, rng.integers(32768))) for _ in sources]
    shifts = [int(one_of(rng, 0, 1, 14, rng.integers(31))) for _ in sources]
    if copied:
        gains, shifts = [16384], [14]
    lows = (2 * sources + big).tolist()
    routes = [[low, low ^ 1, *rest] for low, *rest in zip(lows, gains, shifts, strict=True)]
    clip = one_of(rng, 2, 32767, 32768, 500)

    picked = raw[:, sources].astype(np.int64)
    samples = saturate((picked * gains + (1 << np.array(shifts) >> 1)) >> shifts)
    peaks = np.abs(picked).max(axis=1)
    windows = [crc32(window.tobytes()) for window in shape.windows(samples)]
    expected = [windows, [int((peaks >= clip).sum()), int(peaks.max(initial=0))], [0, 0]]
    options = {
        "job": "stream",
        "routes": routes,
        "stride": 2 * sensed,
        "clip": clip,
        "counts": counts,
    }
    return Case(options, input_blob(shape), raw.astype("<>"[big] + "i2").tobytes(), expected)


@st.composite
def codes(draw):
    X, encoder = encoded(draw(generators), 20)
    return Case({"job": "codes"}, encoder.to_bytes(), X.tobytes(), encoder.encode(X).tolist())


def layered_tables(rng, code, classes):
    tuples = [rng.integers(code.shape[1], size=rng.integers(1, 31)) for _ in range(5)]
    patterns = []
    for bits in tuples:
        candidates = [*tuple_patterns(code.T, bits), *rng.integers(1 << len(bits), size=4)]
        patterns.append(np.unique(rng.choice(candidates, rng.integers(8))).astype(np.uint32))
    entries = [numbers(rng, (len(seen), classes), np.uint16) for seen in patterns]
    return LayeredTables(tuples, patterns, entries)


@st.composite
def labels(draw):
    rng = draw(generators)
    classes = int(one_of(rng, *rng.integers(1, 18, size=8), limits.CLASSES))
    layered, many = rng.random() < 0.15, classes > 20
    X, encoder = encoded(rng, 4 if many else 70, 1 if layered else 2 if many else None)
    if layered:
        tables = layered_tables(rng, encoder.encode(X), classes)
    else:
        if encoder.width > 5:
            encoder = encoder.select(
                np.arange(min(encoder.groups, 5) * encoder.width), encoder.width
            )
        entries = one_of(rng, range(-8, 8), [-8, 7], [7], [-8, -7])
        shape = encoder.groups, 1 << encoder.width, classes
        tables = NibbleTables(rng.choice(entries, shape).astype(np.int8))
    model = Model(encoder, tables, tuple(map(str, range(classes))))
    guard = np.sort([near(rng, X, np.int16), near(rng, X, np.int16)], axis=0).T
    outside = ((guard[:, 0] > X) | (guard[:, 1] < X)).sum(axis=1)
    model = replace(
        model,
        novelty_limit=int(one_of(rng, 65535, *np.maximum(model.judge(X).novelty[:2] - [0, 1], 0))),
        guard=one_of(rng, None, guard),
        outside_limit=int(max(0, outside[0] - rng.integers(2))),
        margin_step=one_of(rng, 1, 2, 7, 2000, 2**30 - 1),
        confidences=rng.bytes(32),
    )
    verdicts = (column.tolist() for column in model.judge(X)[:4])
    expected = [list(row) for row in zip(*verdicts, strict=True)]
    return Case({"job": "labels"}, model.to_bytes(), X.tobytes(), expected)


def counters(rng, shape):
    """uint32 values that are about to carry, some of them past 2**30 and 2**31."""
    return rng.choice([0, 255, 65535, 2**30 - 1, 2**31 - 1, FULL - 20], shape).astype("<u4")


def windows_so_far(rng, offered):
    """A count of windows, and how many more fit."""
    start = one_of(rng, 0, 0, 2**30 - 2, 2**31 - 2, FULL - 2)
    return start, min(offered, FULL - start)


@st.composite
def tallies(draw):
    rng = draw(generators)
    X, encoder = encoded(rng, 5)
    start, room = windows_so_far(rng, len(X))
    counts = counters(rng, (encoder.groups, 1 << encoder.width))
    before = np.append(start, counts).astype("<u4").tobytes()
    np.add.at(counts, (np.arange(encoder.groups), encoder.encode(X[:room])), 1)
    after = np.append(start + room, counts).astype("<u4").tobytes()
    return Case({"job": "tally"}, encoder.to_bytes(), X.tobytes(), after.hex(), before)


def sketcher_for(rng):
    X, projection, reduced = space(rng, 8)
    dimensions, frequencies = reduced.shape[1], int(rng.integers(1, 14))
    if dimensions < 4 and not projection:  # equal distances, which only the order can settle
        X[2:] = one_of(rng, X[2:], rng.choice([-3, 3], X[2:].shape))
    sketcher = Sketcher(
        input=Input(X.shape[1]),
        projection=projection,
        rows=numbers(rng, (frequencies, dimensions), np.int8),
        dithers=numbers(rng, frequencies, np.uint16),
        shift=int(rng.integers(1, 31)),
        centre=one_of(rng, np.zeros(dimensions, np.int16), numbers(rng, dimensions)),
        far=int(one_of(rng, 0, 1, 2, 3, 9)),
    )
    shape = dimensions, frequencies, sketcher.far
    size = sum(map(container.padded, sketch_fields(*shape)))
    return X, sketcher, shape, bytearray(size)


@st.composite
def sketches(draw):
    rng = draw(generators)
    X, sketcher, shape, before = sketcher_for(rng)
    start, room = windows_so_far(rng, len(X))
    counts = counters(rng, (shape[1], 2))
    totals = rng.choice([0, -1, 2**32 - 1, -(2**32), 2**45], shape[0]).astype("<i8")
    squares = np.abs(totals)
    view = SketchSumsView({b"SUMS": memoryview(before)}, *shape)
    view.windows[:] = start.to_bytes(4, "little")
    view.counts[:], view.totals[:], view.squares[:] = map(bytes, (counts, totals, squares))
    added = Sums.of(sketcher, X[:room])
    expected = replace(
        added,
        windows=start + room,
        counts=added.counts + counts,
        totals=added.totals + totals,
        squares=added.squares + squares,
    )

    def read(answer):
        return Sums.from_board(sketcher, {b"SUMS": memoryview(bytes.fromhex(answer))})

    return Case({"job": "sketch"}, sketcher.to_bytes(), X.tobytes(), expected, bytes(before), read)


@st.composite
def hostile_sketches(draw):
    """Sums of random bytes: the stage must stay within them, and still count its windows."""
    rng = draw(generators)
    X, sketcher, _, before = sketcher_for(rng)
    used = int(one_of(rng, sketcher.far + 1, 65536, 2**31, FULL))
    sums = bytes(4) + used.to_bytes(4, "little") + rng.bytes(len(before) - 8)
    head = (len(X).to_bytes(4, "little") + sums[4:8]).hex()
    blob = sketcher.to_bytes()
    return Case({"job": "sketch"}, blob, X.tobytes(), head, sums, lambda answer: answer[:16])


@st.composite
def states(draw):
    rng = draw(generators)
    X, projection, reduced = space(rng, 4)
    count = int(rng.integers(1, 7))
    seen = 16 * reduced[rng.integers(len(X), size=count)].astype(np.int32)
    spread = one_of(rng, 0, 20, 5000, 2**20)
    centres = np.clip(seen + rng.integers(-spread, spread + 1, seen.shape), -(2**19), 2**19)
    units = rng.choice([1, 3, 1000, 123457, 2**30 - 1], count)
    shift, names = int(one_of(rng, 0, 4, rng.integers(21))), tuple(map(str, range(count)))
    centroids = Centroids(Input(X.shape[1]), projection, centres, shift, units, names, "00" * 8)
    expected = np.column_stack(centroids.judge(X)).tolist()
    return Case({"job": "states"}, centroids.to_bytes(), X.tobytes(), expected)


STRATEGIES = {
    strategy.__name__: strategy()
    for strategy in (features, streams, codes, labels, tallies, sketches, hostile_sketches, states)
}
