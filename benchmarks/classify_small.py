"""Small data: accuracy beside scikit-learn, short and long series, and a typical training time.

    python benchmarks/classify_small.py [SERIES]

SERIES holds NAME.npz files of X_train, y_train, X_test and y_test, where X is (series, time,
channels). The rest needs no files.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from markdown_table import print_table
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bitgist import TupleClassifier
from bitgist._core.input import Input

SEEDS = 3


def vibration(y: np.ndarray, window: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """A machine that is sound, unbalanced, misaligned, knocking or running fast."""
    state, ticks = y[:, None, None], np.arange(window)[:, None]
    speed, gain, phase = rng.uniform([0.93, 0.85, 0], [1.07, 1.15, 7], (len(y), 1, 1, 3)).T
    turn = 0.13 * speed.T * np.where(state == 4, 1.25, 1) * ticks + phase.T + np.arange(channels)
    signal = np.where(state == 1, 1.5, 1) * np.sin(turn)
    signal += np.where(state == 2, 0.7, 0.25) * np.sin(2 * turn)
    signal += (state == 3) * 2.5 * (turn % 5 < 0.13)
    return gain.T * (signal + rng.normal(0, 0.5, signal.shape))


def gestures(y: np.ndarray, window: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """Swipes left, right and up, and circles either way, at any moment and with a tilted hand."""
    start, length = rng.uniform([-0.1, 0.4], [0.55, 0.7], (len(y), 2)).T[..., None]
    turn = 2 * np.pi * np.clip((np.arange(window) / window - start) / length, 0, 1)
    along = np.array([[1, 0, 0], [-1, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 0]])[y, None]
    across = np.array([[0, 0, 0]] * 3 + [[0, 1, 0], [0, -1, 0]])[y, None]
    motion = np.sin(turn)[..., None] * along + (np.cos(turn) * np.sin(turn / 2))[..., None] * across
    motion = motion * rng.uniform(0.5, 1.5, (len(y), 1, 1)) + [0, 0, 1]
    axes = np.eye(3)[:, np.arange(channels) % 3] + rng.normal(0, 0.2, (len(y), 3, channels))
    return motion @ axes + rng.normal(0, 0.15, (len(y), window, channels))


def small_sets(seed: int) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each set's name, and its X_train, X_test, y_train and y_test."""
    for name, rows in {"iris": 40, "wine": 60, "breast_cancer": 200, "digits": 500}.items():
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        split = train_test_split(X, y, train_size=rows, stratify=y, random_state=seed)
        yield f"{name}, {rows} rows", split
    rng, test = np.random.default_rng(seed), np.arange(500) % 5
    for make, window, channels, counts in [
        (vibration, 1500, 1, [10] * 5),
        (vibration, 128, 3, [40] * 5),
        (gestures, 32, 12, [10] * 5),
        (gestures, 100, 3, [60] * 5),
        (gestures, 100, 6, [300, 10, 30, 10, 100]),
    ]:
        y = np.repeat(np.arange(5), counts)
        each = f"{min(counts)} to {max(counts)}" if np.ptp(counts) else counts[0]
        name = f"{make.__name__}, {window} x {channels}, {each} a class"
        yield name, [*(make(labels, window, channels, rng) for labels in (y, test)), y, test]


def compare() -> None:
    scores: dict[str, list[list[float]]] = {}
    for seed in range(SEEDS):
        for name, (X, X_test, y, y_test) in small_sets(seed):
            predictions = [TupleClassifier(random_state=seed).fit(X, y).predict(X_test)]
            features = Input.fit(X).features
            for peer in (
                RandomForestClassifier(random_state=seed),
                make_pipeline(StandardScaler(), LogisticRegression()),
            ):
                predictions.append(peer.fit(features(X), y).predict(features(X_test)))
            scores.setdefault(name, []).append(
                [100 * balanced_accuracy_score(y_test, found) for found in predictions]
            )
    rows = [[name, *(f"{mean:.1f}" for mean in np.mean(runs, 0))] for name, runs in scores.items()]
    rows.append(["mean", *(f"{mean:.1f}" for mean in np.mean(list(scores.values()), (0, 1)))])
    head = ["Balanced accuracy, %", "bitgist", "forest of 100 trees", "logistic regression"]
    print_table(head, rows)


def series(folder: Path) -> None:
    rows = []
    for path in sorted(folder.glob("*.npz")):
        data = np.load(path)
        X, y, X_test = data["X_train"], data["y_train"], data["X_test"]
        choices = (TupleClassifier(features=name) for name in (None, "summary", "motion"))
        predictions = [classifier.fit(X, y).predict(X_test) for classifier in choices]
        nearest = KNeighborsClassifier(1).fit(X.reshape(len(X), -1), y)
        predictions.append(nearest.predict(X_test.reshape(len(X_test), -1)))
        name = f"{path.stem}, {X.shape[1]} x {X.shape[2]}, {len(y) // len(set(y))} a class"
        rows.append(
            [name, *(f"{100 * np.mean(each == data['y_test']):.1f}" for each in predictions)]
        )
    means = np.array([row[1:] for row in rows], float).mean(axis=0)
    rows.append(["mean", *(f"{mean:.1f}" for mean in means)])
    print_table(["Test accuracy, %", "default", "summary", "motion", "nearest neighbour"], rows)


def typical_time() -> None:
    """Three classes of three 20 s takes each, at 100 Hz, in windows of 128 x 6 half overlapped."""
    takes = np.repeat(np.arange(9), 30)
    X = gestures(takes // 3, 128, 6, np.random.default_rng(0))
    start = time.process_time()
    TupleClassifier().fit(X, takes // 3, groups=takes)
    print(f"\nThree classes, a minute each: {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("series", type=Path, nargs="?")
    folder = parser.parse_args().series
    compare()
    if folder:
        series(folder)
    typical_time()
