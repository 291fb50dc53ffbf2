"""Accuracy, bytes and training time of each method, beside a forest of the same bytes.

    python benchmarks/classify.py DATA [--cache FILE] [--sets NAME...] [--rows TEXT...]

DATA holds NAME.npz files of X_train, y_train, X_test and y_test. Windows (3-D) reach the peers
as bitgist's summary features, and `groups_train` gives their takes. The default, which may
add ladders to the tables or replace them, is in small_and_fast.py.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markdown_table import print_table
from peers import Forest

from bitgist import BitgistError, TupleClassifier
from bitgist._classify.codes import design_encoder
from bitgist._classify.examples import Examples
from bitgist._classify.steady import train
from bitgist._core.input import Input
from bitgist._core.model import Model

SETS = ("pendigits", "optdigits", "letter", "satimage", "shuttle", "mnist", "fashion", "watch")
WINDOW_SEEDS = 3  # a few people make a noisier test
Data = dict[str, np.ndarray]
Fitted = tuple[Callable[[np.ndarray], np.ndarray], int]  # how to predict, and the model's bytes


class Row(NamedTuple):
    fit: Callable[[Data, int], Fitted]
    seeds: int = 1


def estimator(data: Data, seed: int, **options: object) -> Fitted:
    classifier = TupleClassifier(random_state=seed, **options)
    classifier.fit(data["X_train"], data["y_train"], groups=data.get("groups_train"))
    return classifier.predict, len(classifier.model_.to_bytes())


def tables(data: Data, seed: int, budget: int) -> Fitted:
    features = "summary" if data["X_train"].ndim == 3 else "vector"
    return estimator(data, seed, budget=budget, features=features)


def codes_model(data: Data, seed: int) -> Model:
    """As after `bitgist record`: the bits are fixed before any label is known."""
    X, y = data["X_train"], data["y_train"].astype(int)
    input = Input.fit(X)
    features = input.features(X)
    calibration = np.random.default_rng(seed).permutation(len(X))[:256]
    encoder = design_encoder(input, features[calibration], seed=seed)
    takes = np.unique(data.get("groups_train", np.arange(len(y))), return_inverse=True)[1]
    classes = tuple(map(str, range(y.max() + 1)))
    examples = Examples(input, classes, y, takes, encoder=encoder, codes=encoder.encode(features))
    return train(examples, seed=seed).model


def from_codes(data: Data, seed: int) -> Fitted:
    model = codes_model(data, seed)
    return lambda X: model.judge(model.input.features(X)).labels, len(model.to_bytes())


def forest(data: Data, seed: int, budget: int) -> Fitted:
    input = Input.fit(data["X_train"])
    model = Forest.fit(input.features(data["X_train"]), data["y_train"], budget, seed)
    return lambda X: model.predict(input.features(X)), model.bytes


def rows() -> dict[str, Row]:
    table = {}
    for size, budget in {"32 KB": 32768, "8 KB": 8192}.items():
        table[f"softmax tables, {size}"] = Row(partial(tables, budget=budget), 3)
        table[f"random forest, {size}"] = Row(partial(forest, budget=budget))
        for method in ("counts", "paper"):
            table[f"{method}, {size}"] = Row(partial(estimator, budget=budget, method=method))
    table["softmax from codes, 32 KB"] = Row(from_codes)
    published = partial(estimator, method="paper", n_bits=200, n_layers=20, budget=None)
    table["paper, m = 200, L = 20"] = Row(published, 3)
    return table


def measure(row: Row, data: Data, seed: int) -> list[float] | None:
    """Percent right, bytes, and CPU seconds of training; or None if no model fits the budget."""
    start = time.process_time()
    try:
        predict, size = row.fit(data, seed)
    except BitgistError as error:
        print(error, file=sys.stderr)
        return None
    seconds = time.process_time() - start
    return [100 * float(np.mean(predict(data["X_test"]) == data["y_test"])), int(size), seconds]


def print_tables(runs: dict[str, dict[str, list]], sets: list[str]) -> None:
    titles = ("Test accuracy, % (seeds)", "Bytes, at most", "Training, CPU seconds")
    cells = (
        lambda values: f"{values.mean():.2f} ({len(values)})",
        lambda values: f"{values.max():,.0f}",
        lambda values: f"{values.mean():.1f}",
    )
    for column, (title, cell) in enumerate(zip(titles, cells, strict=True)):
        rows = [
            [name, *("no fit" if None in r else cell(np.array(r)[:, column]) for r in own.values())]
            for name, own in runs.items()
        ]
        print_table([title, *sets], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--rows", nargs="+", default=[""], help="only rows containing these")
    parser.add_argument("--cache", type=Path, help="keeps finished runs, to resume from")
    args = parser.parse_args()
    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    done = dict(map(json.loads, lines))
    chosen = {name: row for name, row in rows().items() if any(t in name for t in args.rows)}
    runs: dict[str, dict[str, list]] = {name: {each: [] for each in args.sets} for name in chosen}
    for each in args.sets:
        data = dict(np.load(args.data / f"{each}.npz"))
        for name, row in chosen.items():
            for seed in range(WINDOW_SEEDS if data["X_train"].ndim == 3 else row.seeds):
                if (key := f"{each}: {name}: seed {seed}") not in done:
                    done[key] = measure(row, data, seed)
                    print(key, done[key], file=sys.stderr, flush=True)
                    if args.cache:
                        with args.cache.open("a") as cache:
                            print(json.dumps([key, done[key]]), file=cache)
                runs[name][each].append(done[key])
    print_tables(runs, args.sets)


if __name__ == "__main__":
    main()
