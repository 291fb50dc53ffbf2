"""The default in 4 KB and in 32 KB, beside int8 networks in C: accuracy, bytes and cycles.

    python benchmarks/small_and_fast.py DATA [--series FOLDER] [--cache FOLDER] [--sets NAME...]

DATA is as for classify.py, and FOLDER as for classify_small.py. It needs PyTorch, and what
speed.py needs. The networks learn from examples that are varied as bitgist's are. Cycles are the
emulated Pico's, and every label that is timed is checked against the host's.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import classify_small
import numpy as np
from classify import SETS, Data
from classify_motion import LABELS, recording
from cnn.cycles import network_cycles
from cnn.network import SCORE_UNIT, Layer, Network, fixed_point
from markdown_table import print_table
from native import compiled, floors
from peers import Perceptron, pooled
from speed import ask

from bitgist import TupleClassifier
from bitgist._classify.ladders import NOISE
from bitgist._classify.motion import augment, motion_input
from bitgist._core.cost import TIERS, window_cycles
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel_cases import DRIVER
from rig import firmware
from rig.pico import CYCLES_PER_US, pico

BUDGETS = (4096, 32768)
MLP_BUDGETS = (4096, 8192, 32768)
WATCH_SEEDS, NETWORK_SEEDS = 5, 3
NETWORK_STEPS, NETWORK_COPIES = 1500, 40_000
FRAMES = Motion(4)  # the networks read the frames that the ladders do
TIMED = 5  # vectors


def remembered(path: Path, measure: Callable[[], dict]) -> dict:
    if not path.exists():
        print("measuring", path.stem, file=sys.stderr, flush=True)
        path.write_text(json.dumps(measure()), encoding="utf-8")
    return json.loads(path.read_bytes())


def fitted(data: Data, path: Path, budget: int, seed: int) -> dict:
    start = time.process_time()
    classifier = TupleClassifier(budget, random_state=seed)
    classifier.fit(data["X_train"], data["y_train"], data.get("groups_train"))
    seconds = time.process_time() - start
    path.write_bytes(classifier.model_.to_bytes())
    return {"accuracy": classifier.score(data["X_test"], data["y_test"]), "seconds": seconds}


def on_pico(model: Model, data: Data) -> tuple[dict[str, int], dict[str, int]]:
    """A label's cycles on two tiers, and on the thumb tier those of each of the head's kernels."""
    X = data["X_test"]
    samples = model.input.quantise(X[:TIMED] if X.ndim == 2 else recording(X[:LABELS]))
    scripts = compiled.HERE / "on_pico.py", DRIVER
    files = firmware.files() | {path.name: path.read_bytes() for path in scripts}
    files |= {"stored": model.to_bytes(), "samples": samples.astype("<i2").tobytes()}
    tiers = {}
    with pico(files, paced=False) as board:
        for tier in ("thumb", "viper"):
            runs = ask(board, "on_pico.stream", tier, "stored", "samples")
            if [label for label, _ in runs] != [each.best for each in model.follow(samples)]:
                sys.exit("the Pico and the host disagree")
            tiers[tier] = round(median(took for _, took in runs[1:]) * CYCLES_PER_US)
        kernels = ask(board, "on_pico.pack_kernels", "stored", "samples")
    return tiers, {name: round(took * CYCLES_PER_US) for name, took in kernels}


def default(name: str, data: Data, cache: Path, budget: int) -> tuple[list[str], list[list[str]]]:
    """Its row of the first table, and its kernels' rows of the second."""
    paths = [cache / f"{name} {budget} {seed}" for seed in range(WATCH_SEEDS)]
    runs = [
        remembered(path.with_suffix(".json"), lambda p=path, s=seed: fitted(data, p, budget, s))
        for seed, path in enumerate(paths if name == "watch" else paths[:1])
    ]
    model = Model.from_bytes(paths[0].read_bytes())
    tiers, kernels = on_pico(model, data)
    estimates = [f"{window_cycles(model, None, tier) / tiers[tier]:.2f}" for tier in TIERS]
    print(name, budget, tiers, kernels, "train's estimates:", *estimates, file=sys.stderr)
    parts = {"ladders": model.ladders, "tables": model.encoder.groups}
    title = " and ".join(part for part, present in parts.items() if present)
    row = [name, f"**default in {budget // 1024} KB**: {title}", accuracy(runs)]
    row += [f"{number:,}" for number in (len(model.to_bytes()), *tiers.values())]
    row.append(f"{np.mean([run['seconds'] for run in runs]):.0f}")
    stages = []
    if model.ladders and budget == BUDGETS[0]:
        last = data["X_test"][TIMED - 1 if model.input.vectors else LABELS - 1][None]
        observed = model.input.observe(model.input.quantise(model.input.shaped(last)))
        for kernel, floor in floors.ladders(model, observed).items():
            took = kernels[kernel]
            stages.append(
                [f"{name}: {kernel}", f"{floor:,.0f}", f"{took:,}", f"{took / floor:.2f}"]
            )
    return row, stages


def accuracy(runs: list[dict]) -> str:
    each = [100 * run["accuracy"] for run in runs]
    spread = f" ({min(each):.1f} to {max(each):.1f})" if len(each) > 1 else ""
    return f"{np.mean(each):.{1 if spread else 2}f}{spread}"


def convolutional(data: Data, budget: int, seed: int) -> dict:
    from cnn.training import fit, unvaried

    X, y, start = data["X_train"], data["y_train"], time.process_time()
    sources, rng = np.arange(NETWORK_COPIES) % len(y), np.random.default_rng(seed)
    copies = augment(motion_input(Input.fit(X), summary=False), X, y, sources, rng)
    network = fit(copies, y[sources], budget, seed, NETWORK_STEPS, unvaried)
    seconds, frames = time.process_time() - start, FRAMES.frames(data["X_test"])
    cycles = 0 if seed else network_cycles(network, frames[:2]).streamed(frames.shape[1] // 2)
    right = float(np.mean(network.predict(frames) == data["y_test"]))
    return {"accuracy": right, "bytes": network.bytes, "cycles": cycles, "seconds": seconds}


def perceptron(data: Data, budget: int) -> dict:
    X, y, start = data["X_train"], data["y_train"], time.process_time()
    peer = Perceptron.fit(X, y, budget, 0, NOISE / len(y) ** 0.25)
    seconds, inputs = time.process_time() - start, 4 * pooled(data["X_test"][:2])[:, None]
    cycles = network_cycles(as_network(peer, inputs.shape[2]), inputs).window
    right = float(np.mean(peer.predict(data["X_test"]) == data["y_test"]))
    return {"accuracy": right, "bytes": peer.bytes, "cycles": cycles, "seconds": seconds}


def as_network(peer: Perceptron, inputs: int) -> Network:
    """Its weights as convolutions of one frame, to be timed with the tuned kernel of network.c.

    That takes 4 times the pooled features, and pooling them is not charged for.
    """
    steps = [step for *_, step in peer.layers] + [SCORE_UNIT]
    gains = np.broadcast_to(1 / (4 * peer.spread * steps[0]), inputs)
    scaling, layers = fixed_point(gains, 128 - 4 * peer.centre * gains, 32768), []
    for depth, (weights, scales, biases, step) in enumerate(peer.layers):
        biases = biases - (depth == 0) * 128 * step * scales * weights.sum(axis=0, dtype=int)
        spare = 0 if depth == len(peer.layers) - 1 else -len(biases) % 4  # the C does four at once
        reach = 255 * np.abs(weights.astype(int)).sum(axis=0)
        rows = fixed_point(scales * step / steps[depth + 1], biases / steps[depth + 1], reach)
        weights = np.pad(weights.T, ((0, spare), (0, inputs - len(weights))))
        layers.append(Layer(weights[:, None], np.pad(rows, ((0, spare), (0, 0))), 1))
        inputs = len(weights)
    return Network(scaling, layers)


def peer_rows(name: str, data: Data, cache: Path) -> list[list[str]]:
    rows = []
    for budget in BUDGETS if name == "watch" else MLP_BUDGETS:
        if name == "watch":
            jobs = [
                lambda b=budget, s=seed: convolutional(data, b, s) for seed in range(NETWORK_SEEDS)
            ]
        else:
            jobs = [lambda b=budget: perceptron(data, b)]
        runs = [
            remembered(cache / f"{name} peer {budget} {seed}.json", job)
            for seed, job in enumerate(jobs)
        ]
        title = f"int8 {'CNN' if name == 'watch' else 'MLP'} in {budget // 1024} KB"
        numbers = f"{runs[0]['bytes']:,}", f"{runs[0]['cycles']:,}", ""
        rows.append([name, title, accuracy(runs), *numbers, f"{runs[-1]['seconds']:.0f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--series", type=Path, help="also run classify_small.py, with these")
    parser.add_argument("--sets", nargs="+", default=[SETS[-1], *SETS[:-1]])
    parser.add_argument("--cache", type=Path, help="keeps models and the peers' results")
    args = parser.parse_args()
    rows, stages = [], []
    with tempfile.TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)
        cache.mkdir(exist_ok=True)
        for name in args.sets:
            data = dict(np.load(args.data / f"{name}.npz"))
            for budget in BUDGETS:
                row, kernels = default(name, data, cache, budget)
                rows.append(row)
                stages += kernels
            rows += peer_rows(name, data, cache)
    head = ["data", "model", "test accuracy, %", "bytes", "cycles", "on viper", "training, CPU s"]
    print_table(head, rows, 2)
    print_table(["kernel, in 4 KB", "floor", "thumb", "ratio"], stages)
    if args.series:
        classify_small.compare()
        classify_small.series(args.series)


if __name__ == "__main__":
    main()
