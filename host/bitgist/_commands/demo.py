"""`demo`: the workflow on a virtual board, with a smartwatch's recordings and made-up gestures."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from bitgist._classify.gesture_augment import WRIST_PEOPLE, wrist_recordings
from bitgist._cluster.kmeans import sse_ratio
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically
from bitgist._folder.windows import cut, features_of
from bitgist._folder.workspace import Workspace

Step = Callable[[str, str], dict[str, Any]]  # says why, runs a command line, and gives its JSON

EXERCISES = ("pendulum", "abduction", "elevation", "rotate_in", "rotate_out", "trapezius", "row")
TAUGHT_BY = WRIST_PEOPLE  # the first people; the others are new to the model

_HEADER = "time (ms),ax (g),ay (g),az (g),gx (rad/s),gy (rad/s),gz (rad/s)"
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


def demo(session: Session, step: Step, keep: Path | None = None) -> dict[str, Any]:
    """Run the whole workflow in a new folder, and return its figures."""
    if keep and keep.exists() and any(keep.iterdir()):
        raise BitgistError(f"{keep} is not empty; give --keep a new folder")
    with tempfile.TemporaryDirectory(prefix="bitgist-demo-") as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            return _tour(session, step)


def _tour(session: Session, step: Step) -> dict[str, Any]:
    write_watch(Path("watch"))
    session.reporter.say(
        "Ten people did seven shoulder exercises wearing a smartwatch (data: Burns and others,\n"
        "arXiv:1802.01489). A virtual board runs the real firmware, and its sensor replays them."
    )
    step(
        "Record seven of the people. After a short calibration, the board sends only bits.",
        f"record {' '.join(EXERCISES)} --replay watch/train",
    )
    step("Train lookup tables from those bits.", "train")
    deployed = step("Send the tables to the board.", "deploy --port virtual")
    step(
        "Watch it label someone new, who is rowing.",
        "watch --replay watch/test/row/person8-left.csv --count 5",
    )
    scored = step(
        "Score it on the three people that it has never seen.", "evaluate watch/test --port virtual"
    )
    step("All along it has added bits into running sums. Pull them.", "sketch --port virtual")
    step(
        "Solve for the states that it has seen, from the sums alone, with no labels.",
        f"cluster -k {len(EXERCISES)}",
    )
    ratio, fired = _sse_ratio(session), _gestures(session, step)
    return {
        "accuracy": scored["accuracy"],
        "mismatches": scored["mismatches"] + fired["mismatches"],
        "events": fired["events"],
        "sse_ratio": ratio,
        "tier": deployed["tier"],
        "windows": scored["windows"],
        "model_bytes": deployed["model_bytes"],
    }


def _gestures(session: Session, step: Step) -> dict[str, Any]:
    write_gestures(Path("gestures"))
    session.reporter.say(
        "\nNow for things that happen once. These recordings are made up: a simulated hand draws\n"
        "shapes in the air. They have a working folder of their own, `gestures`."
    )
    with chdir("gestures"):
        step(
            "Record nine repeats of each shape. Nothing is recorded of what should not fire.",
            f"record --events {' '.join(GESTURES)} --replay train",
        )
        step("Train. It makes up motions that are no gesture.", "train")
        step("Send the model to the board.", "deploy --port virtual")
        step(f"Play it a stream: {', '.join(STREAM)}.", "watch --replay stream.csv")
        return step("Score that against its labels.", "evaluate labelled.csv --port virtual")


def _sse_ratio(session: Session) -> float:
    """The squared error of the states that were found, over that of k-means on every window."""
    workspace = Workspace(Path())
    sketcher, centroids = workspace.load("sketcher"), workspace.load("centroids")
    takes = session.read([Path("watch/train")])
    features = features_of(cut(takes, sketcher.input), sketcher.input)
    return sse_ratio(features, sketcher, centroids.judge(features)[0], len(centroids.names))


def write_watch(folder: Path) -> None:
    """Write train/EXERCISE/PERSON-ARM.csv, and test/ likewise."""
    recordings = wrist_recordings()
    times = np.arange(recordings.shape[3]) * _PERIOD_MS
    for exercise, person, arm in np.ndindex(recordings.shape[:3]):
        place = folder / ("train" if person < TAUGHT_BY else "test") / EXERCISES[exercise]
        place.mkdir(parents=True, exist_ok=True)
        path = place / f"person{person + 1}-{('left', 'right')[arm]}.csv"
        rows = np.column_stack([times, recordings[exercise, person, arm]])
        np.savetxt(path, rows, "%.10g", delimiter=",", header=_HEADER, comments="")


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
