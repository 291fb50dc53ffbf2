"""The recordings of the demo: a smartwatch's, which ship with bitgist, and made-up gestures."""

import io
import lzma
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from bitgist._core.arrays import Array
from bitgist._folder.atomic import write_atomically
from bitgist._paths import DATA

EXERCISES = ("pendulum", "abduction", "elevation", "rotate_in", "rotate_out", "trapezius", "row")
TAUGHT_BY = 7  # the first people; the others are new to the model

_HEADER = "time (ms),ax (g),ay (g),az (g),gx (rad/s),gy (rad/s),gz (rad/s)"
_COUNTS_A_UNIT = np.repeat([128, 32], 3)
_PERIOD_MS = 20

RATE_HZ = 50
_TURN = np.linspace(0, 2 * np.pi, 9)
# The points that the hand passes, in metres to the right and upwards, and the seconds it takes.
_SHAPES = {
    "circle": (0.12 * np.column_stack([np.sin(_TURN), 1 - np.cos(_TURN)]), 1.4),
    "zigzag": (np.array([[0, 0], [0.2, 0], [0, -0.2], [0.2, -0.2]]), 1.5),
    "tick": (np.array([[0, 0], [0.06, -0.1], [0.22, 0.16]]), 0.9),
}
GESTURES = tuple(_SHAPES)
STREAM = ("circle", "tick", "scribble", "zigzag", "circle", "scribble", "tick", "zigzag")
STREAM_SEED = 100
_GRAVITY = 9.81
_NOISE_G = 0.008


def write_watch(folder: Path) -> None:
    """Write train/EXERCISE/PERSON-ARM.csv, and test/ likewise."""
    steps = np.load(io.BytesIO(lzma.decompress((DATA / "watch.npy.xz").read_bytes())))
    recordings = np.moveaxis(steps.cumsum(axis=-1), 0, -1) / _COUNTS_A_UNIT
    times = np.arange(recordings.shape[3]) * _PERIOD_MS
    for exercise, person, arm in np.ndindex(recordings.shape[:3]):
        place = folder / ("train" if person < TAUGHT_BY else "test") / EXERCISES[exercise]
        place.mkdir(parents=True, exist_ok=True)
        np.savetxt(
            place / f"person{person + 1}-{('left', 'right')[arm]}.csv",
            np.column_stack([times, recordings[exercise, person, arm]]),
            fmt="%.10g",
            delimiter=",",
            header=_HEADER,
            comments="",
        )


def perform(labels: Sequence[str], seed: int, rate_hz: float = RATE_HZ) -> list[tuple[str, Array]]:
    """One recording, as stretches of (label, accelerations in g), with `idle` around each motion.

    A label that is no gesture's is a scribble, different every time.
    """
    rng = np.random.default_rng(seed)
    grip = Rotation.from_rotvec(rng.normal(0, np.radians(6), 3))

    def felt(label: str, accelerations: Array) -> tuple[str, Array]:
        noise = rng.normal(0, _NOISE_G, accelerations.shape)
        return label, grip.apply(accelerations / _GRAVITY + [0, 0, 1]) + noise

    def rest() -> tuple[str, Array]:
        return felt("idle", np.zeros((round(rng.uniform(1.5, 2.5) * rate_hz), 3)))

    stretches = [rest()]
    for label in labels:
        stretches += felt(label, _drawn(label, rng, rate_hz)), rest()
    return stretches


def write(path: Path, stretches: list[tuple[str, Array]], labelled: bool) -> None:
    """As a CSV file at the usual rate, with or without a label column."""
    rows = [(label, *sample) for label, samples in stretches for sample in samples]
    lines = ["time_ms,ax (g),ay (g),az (g)" + ",label" * labelled] + [
        f"{index * 1000 // RATE_HZ},{x:.4f},{y:.4f},{z:.4f}" + f",{label}" * labelled
        for index, (label, x, y, z) in enumerate(rows)
    ]
    write_atomically(path, "\n".join([*lines, ""]).encode())


def write_gestures(folder: Path) -> None:
    """`train` has takes of three repeats. The stream comes with and without a label column."""
    for number, label in enumerate(GESTURES * 3):
        write(folder / "train" / label / f"{number}.csv", perform([label] * 3, number), False)
    write(folder / "stream.csv", perform(STREAM, STREAM_SEED), False)
    write(folder / "labelled.csv", perform(STREAM, STREAM_SEED), True)


def _drawn(label: str, rng: np.random.Generator, rate_hz: float) -> Array:
    flat, seconds = _SHAPES.get(label) or (rng.normal(0, 0.07, (rng.integers(3, 7), 2)), 1.4)
    points = np.insert(flat * rng.uniform(0.8, 1.2), 1, 0, axis=1)
    points += rng.normal(0, 0.004 if label in _SHAPES else 0.05, points.shape)
    path = CubicSpline(np.linspace(0, 1, len(points)), points)
    time = np.linspace(0, 1, round(seconds * rng.uniform(0.85, 1.15) * rate_hz))
    done = time - np.sin(2 * np.pi * time) / (2 * np.pi)  # it starts and stops smoothly
    return np.asarray(np.gradient(np.gradient(path(done), axis=0), axis=0) * rate_hz**2)
