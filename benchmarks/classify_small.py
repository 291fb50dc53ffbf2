"""Small data: accuracy beside scikit-learn, what "unknown" refuses, and a typical training time.

    python benchmarks/classify_small.py [DATA]

DATA holds watch.npz, for the table of refusals. The rest needs no files.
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
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bitgist import TupleClassifier
from bitgist._learn.input import Input
from bitgist._learn.training import Examples, design_encoder, train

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
    head = ["Balanced accuracy, %", "bitgist", "forest of 100 trees", "logistic regression"]
    print_table(head, rows)


def refusals(path: Path) -> None:
    data, rng = np.load(path), np.random.default_rng(0)
    X, y, shape = data["X_train"], data["y_train"].astype(int), (500, *data["X_train"].shape[1:])
    counts = np.array([4096] * 3 + [1024] * 3)  # in a g, and in a radian a second
    gravity = rng.normal(size=(shape[0], 1, 6)) * [1, 1, 1, 0, 0, 0]
    gravity /= np.linalg.norm(gravity, axis=2, keepdims=True)
    windows = {
        "new people": data["X_test"],
        "lying still": (gravity + rng.normal(0, 0.005, shape)) * counts,
        "shaken wildly": rng.normal(0, [2, 2, 2, 5, 5, 5], shape) * counts,
    }
    input = Input.fit(X)
    features, takes = input.features(X), np.unique(data["groups_train"], return_inverse=True)[1]
    encoder = design_encoder(input, features[rng.permutation(len(X))[:256]])
    codes = {"encoder": encoder, "codes": encoder.encode(features)}
    classes = tuple(data["classes"])
    rows = []
    for name, method, source in [
        ("softmax from raw samples", "softmax", {"features": features}),
        ("softmax from codes", "softmax", codes),
        ("counts from codes", "counts", codes),
    ]:
        model = train(Examples(input, classes, y, takes, **source), method=method).model
        shares = [model.judge(input.features(some)).unknown.mean() for some in windows.values()]
        rows.append([name, *(f"{100 * share:.1f}" for share in shares)])
    print_table(["Called unknown, %", *windows], rows)


def typical_time() -> None:
    """Three classes of three 20 s takes each, at 100 Hz, in windows of 128 x 6 half overlapped."""
    takes = np.repeat(np.arange(9), 30)
    X = gestures(takes // 3, 128, 6, np.random.default_rng(0))
    start = time.process_time()
    TupleClassifier().fit(X, takes // 3, groups=takes)
    print(f"\nThree classes, a minute each: {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    folder = parser.parse_args().data
    compare()
    if folder:
        refusals(folder / "watch.npz")
    typical_time()
