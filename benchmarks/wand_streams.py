"""The streams of the events benchmark, in m/s^2 at 25 Hz."""

from pathlib import Path

import numpy as np
from scipy.signal import resample_poly
from scipy.spatial.transform import Rotation

from bitgist._classify.gesture import find_repeats
from bitgist._classify.scoring import NOTHING, Expected, LabelledSignal

RATE_HZ = 25
GESTURES = ("ring", "slope", "wing")
SENSOR_NOISE = 0.12


def read(path: Path) -> np.ndarray:
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]


def clips(paths: list[Path]) -> list[tuple[int, np.ndarray]]:
    names = [path.parent.name for path in paths]
    labels = [GESTURES.index(name) if name in GESTURES else NOTHING for name in names]
    return list(zip(labels, map(read, paths), strict=True))


def joined(
    items: list[tuple[int, np.ndarray]],
    seed: int,
    pause_s: tuple[float, float] = (3, 4),
    noise: float = SENSOR_NOISE,
    degrees: float = 0,
    trimmed: bool = False,
) -> LabelledSignal:
    """Shuffled clips, each turned about an axis of its own, joined by slow blends of postures."""
    rng = np.random.default_rng(seed)
    parts, expected, rows, posture = [], [], 0, None
    for index in rng.permutation(len(items)):
        label, clip = items[index]
        if trimmed and (repeats := find_repeats(clip, RATE_HZ)):
            clip = clip[repeats[0][0] : repeats[-1][1]]
        axis = rng.normal(size=3)
        clip = Rotation.from_rotvec(axis / np.linalg.norm(axis) * degrees, degrees=True).apply(clip)
        start = clip[:3].mean(axis=0)
        pause = int(RATE_HZ * rng.uniform(*(pause_s if parts else (3, 4))))
        done = np.sin(np.linspace(0, np.pi / 2, pause))[:, None] ** 2
        blend = start if posture is None else posture
        parts += rng.normal(blend + (start - blend) * done, noise), clip
        rows += len(done) + len(clip)
        expected.append(Expected(label, rows - len(clip), rows))
        posture = clip[-3:].mean(axis=0)
    return LabelledSignal(
        np.vstack([*parts, rng.normal(posture, noise, (2 * RATE_HZ, 3))]), expected
    )


def wrist(paths: list[Path]) -> list[np.ndarray]:
    """A smartwatch's accelerometer during exercises, with its forearm axis as the wand's."""
    halved = (resample_poly(read(path)[:, :3], 1, 2, padtype="line") for path in paths)
    return [rows[:, [1, 0, 2]] * [1, -1, 1] / 4096 * 9.81 for rows in halved]


def walking(paths: list[Path]) -> LabelledSignal:
    """A smartwatch's accelerometer as people stand up, walk, turn and sit, turned as in `wrist`."""
    whole = (np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 1, 3)) for path in paths)
    rows = np.vstack([resample_poly(each, 1, 4, padtype="line") for each in whole])
    return LabelledSignal(rows * [1, -1, 1], [])


def handled(recordings: list[np.ndarray], seed: int) -> LabelledSignal:
    """Bursts of real arm motion with rests between, in the posture in which the wand is held."""
    rng, bursts = np.random.default_rng(seed), []
    for rows in recordings:
        for start in rng.integers(len(rows) - 80, size=6):
            burst = rows[start : start + rng.integers(20, 80)]
            upright = Rotation.align_vectors([[0, 1, 0]], [burst.mean(axis=0)])[0]
            bursts.append((NOTHING, upright.apply(burst)))
    return joined(bursts, seed, (1, 2))
