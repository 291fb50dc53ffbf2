"""Made-up machines, unlike each other and unlike any recording that the alarm was tuned on."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from bitgist._cluster.decode import solve
from bitgist._commands import encoders, sketch
from bitgist._folder.inputs import Shape
from bitgist._folder.takes import Piece, Take
from bitgist_shared.decisions.alarm import KINDS
from bitgist_shared.verdicts import LEVELS

AXES = ("ax", "ay", "az")
_GRAVITY = np.array([0.2, -0.3, 0.933])
_COUNTS_A_G = 4096


@dataclass(frozen=True)
class Motor:
    """A shaft and its harmonics on a frame that rings. Sizes are in g, at full speed."""

    rate_hz: float = 200
    shaft_hz: float = 24
    harmonics: tuple[float, ...] = (0.05, 0.02, 0.01)
    ring_hz: float = 60
    rumble: float = 0.02  # noise that rings in the frame
    bearing: float = 0.0  # impacts, 3.57 times a turn
    wander: float = 0.03  # of its load, over half a minute

    def scaled(self, harmonic, factor):
        sizes = [size * factor ** (at == harmonic - 1) for at, size in enumerate(self.harmonics)]
        return replace(self, harmonics=tuple(sizes))

    def run(self, seconds, speed=1.0, seed=0):
        """(time, 3) in g. Several speeds are passed through evenly, as in a start or a stop."""
        random, count = np.random.default_rng(seed), int(seconds * self.rate_hz)
        speeds = np.atleast_1d(speed)
        speed = np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(speeds)), speeds)
        load = 1 + self.wander * _slow(random, count, 30 * self.rate_hz)
        turns = np.cumsum(speed * self.shaft_hz * (1 - (load - 1) / 10)) / self.rate_hz
        rows = np.zeros((count, 3))
        for order, size in enumerate(self.harmonics, 1):
            angles = 2 * np.pi * order * turns[:, None] + [0, np.pi / 2, order]
            rows += size * np.sin(angles) * [1, 0.7, 0.3]
        pole = 0.9 * np.exp(2j * np.pi * self.ring_hz / self.rate_hz)
        forces = 0.3 * self.rumble * random.normal(size=rows.shape)
        forces[np.diff(np.floor(3.57 * turns), prepend=0) > 0] += self.bearing
        rows += lfilter([1], np.poly([pole, pole.conjugate()]).real, forces, axis=0)
        rows = rows * (speed**2 * load)[:, None] + _GRAVITY + random.normal(0, 0.003, rows.shape)
        return np.rint(rows * _COUNTS_A_G) / _COUNTS_A_G


def _slow(random, count, samples):
    """Noise of deviation about 1, which changes over so many samples."""
    knots = random.normal(size=int(count / samples) + 2)
    return np.interp(np.arange(count) / samples, np.arange(len(knots)), knots)


def knocked(rows, rate_hz, every_s):
    rows, time = rows.copy(), np.arange(int(rate_hz / 2)) / rate_hz
    knock = np.outer(0.8 * np.exp(-time / 0.08) * np.cos(2 * np.pi * rate_hz / 7 * time), [1, 1, 1])
    for start in range(int(every_s * rate_hz), len(rows) - len(knock), int(every_s * rate_hz)):
        rows[start : start + len(knock)] += knock
    return rows


def turned(rows, degrees):
    return Rotation.from_rotvec(np.radians(degrees) * np.array([2, 1, 2]) / 3).apply(rows)


def dangling(rows, rate_hz):
    """As a sensor that has come off, and swings on its cable."""
    angles = 0.5 * np.sin(2 * np.pi * 0.3 * np.arange(len(rows)) / rate_hz)
    return Rotation.from_rotvec(np.outer(angles, [1, 0, 0])).apply(rows)


CHILLER = ("flow", "pressure", "current", "temperature")


def chiller(seconds, seed=0, flow=1.0):
    """Slow channels at 1 Hz. It runs hard and gently by turns, and its room warms and cools."""
    random = np.random.default_rng(seed)
    hard = np.arange(seconds) // 300 % 2
    levels = np.array([[20, 1.5, 4, 18], [32, 2.6, 7, 18]])[hard] * [flow, 1, 1, 1]
    levels = lfilter([0.3], [1, -0.7], levels - levels[0], axis=0) + levels[0]
    levels[:, 3] += 0.5 * _slow(random, seconds, 600)
    return levels + random.normal(size=levels.shape) * [0.4, 0.05, 0.15, 0.05]


WASHER_HZ = 9.6


def wash(seed=0, imbalance=1.0):
    """A logger that is far too slow for the drum: it fills, tumbles, spins and rests."""
    random = np.random.default_rng(seed)
    plan = [(0.003, 120), *[(0.04, 14), (0.004, 6)] * 40, (0.01, 90)]
    plan += [*[(0.04, 14), (0.004, 6)] * 15, (0.12 * imbalance, 300), (0.003, 60)]
    sizes = np.concatenate([np.full(int(s * WASHER_HZ), size) for size, s in plan])
    sizes *= 1 + 0.1 * _slow(random, len(sizes), 60 * WASHER_HZ)
    rows = random.normal(size=(len(sizes), 3)) * sizes[:, None]
    rows += _GRAVITY + 0.01 * _slow(random, len(sizes), 300 * WASHER_HZ)[:, None]
    return np.rint(rows * _COUNTS_A_G) / _COUNTS_A_G


def pieces(recordings, rate_hz, names=AXES):
    units = ("g" if names == AXES else "",) * len(names)
    takes = (Take("", rows, names=names, units=units, rate_hz=rate_hz) for rows in recordings)
    return [Piece(take, False) for take in takes]


def sketched(recordings, rate_hz, names=AXES, sketcher=None):
    """As `bitgist sketch PATH` does it, with `--features vibration` for accelerations."""
    given, asked = pieces(recordings, rate_hz, names), Shape()
    if names == AXES:
        asked = Shape(features="vibration")
    sketcher = sketcher or encoders.design_for(lambda: given, asked)
    return sketch.sketch_of(given, sketcher)


def armed(recordings, rate_hz, names=AXES):
    """The centroids that `bitgist cluster --deploy` would send."""
    return solve(sketched(recordings, rate_hz, names), None).centroids


def alarms(centroids, rows):
    """The kind of alarm at each window of a stream; 0 is none."""
    return np.array([each.alarm for each in centroids.follow(centroids.input.quantise(rows))])


def changes(kinds):
    """The names of the alarms in turn, with "" between them."""
    return [KINDS[kind] for kind, _ in groupby(kinds)]


def levels(centroids, rows):
    """The levels that a stream goes through, in turn."""
    return [level for level, _ in groupby(LEVELS[kind] for kind in alarms(centroids, rows))]


def bearings(seconds, takes, rate_hz=1600):
    """Each label with a take: a motor that is mounted anyhow, and whose faults differ in pitch."""
    random = np.random.default_rng(0)
    for label, ring_hz in {"healthy": 0, "inner": 0.2, "outer": 0.28, "ball": 0.4}.items():
        for _ in range(takes):
            motor = Motor(rate_hz, harmonics=(0.3, 0.15, 0.1), ring_hz=0.1 * rate_hz, rumble=0.05)
            fault = Motor(rate_hz, 24, (), ring_hz * rate_hz, 0, 0.08 * bool(ring_hz))
            speed, seed = random.uniform(0.9, 1.1), random.integers(1 << 30)
            rows = motor.run(seconds, speed, seed) + fault.run(seconds, speed, seed + 1) - _GRAVITY
            yield label, Rotation.random(random_state=random).apply(rows)
