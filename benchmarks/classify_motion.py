"""Labels on a stream of motion: their cycles with sampling, their steadiness, and unknown.

    python benchmarks/classify_motion.py DATA [--cache FOLDER] [--seeds N] [--rows TEXT...]
        [--untaught]

DATA holds watch.npz. Cycles are the emulated Pico's for one label of a stream, and every label
that is timed is checked. small_and_fast.py has the networks to compare with.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from classify import Data, codes_model
from markdown_table import print_table
from native import compiled
from speed import ask

from bitgist import TupleClassifier
from bitgist._core.cost import window_cycles
from bitgist._core.model import Model, Verdicts
from bitgist._core.sketcher import Sketcher
from bitgist_shared.verdicts import NONE

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel_cases import DRIVER
from rig import firmware
from rig.pico import CYCLES_PER_US, pico

RATE_HZ, HOP = 50, 64
LABELS = 6  # timed, of which the first has no window before it to share with


def from_samples(features: str | None, budget: int = 32768) -> Callable[[Data, int], Model]:
    def fit(data: Data, seed: int) -> Model:
        classifier = TupleClassifier(budget, features=features, random_state=seed)
        return classifier.fit(data["X_train"], data["y_train"], data["groups_train"]).model_

    return fit


FLOWS = {
    "default, from raw samples": from_samples(None),
    "--budget 4k": from_samples(None, 4096),
    "--features summary": from_samples("summary"),
    "default, from codes": codes_model,
}


def recording(windows: np.ndarray) -> np.ndarray:
    return np.concatenate([*windows[:, :HOP], windows[-1, HOP:]])


def judged(model: Model, windows: np.ndarray) -> Verdicts:
    return model.judge_observed(model.input.observe(model.input.quantise(windows)))


def cached_model(path: Path, fit: Callable[[Data, int], Model], data: Data, seed: int) -> Model:
    if not path.exists():
        print("training", path.name, file=sys.stderr)
        path.write_bytes(fit(data, seed).to_bytes())
    return Model.from_bytes(path.read_bytes())


def stream_cycles(
    model: Model, samples: np.ndarray, sketcher: Sketcher | None = None
) -> tuple[int, int]:
    """For a label: of the front end and the model, and of the whole loop with its sampling."""
    scripts = [compiled.HERE / name for name in ("on_pico.py", "whole_firmware.py")]
    scripts.append(DRIVER)
    files = firmware.files() | {path.name: path.read_bytes() for path in scripts}
    files |= {"stored": model.to_bytes(), "samples": samples.astype("<i2").tobytes()}
    files |= {"sketcher": sketcher.to_bytes()} if sketcher else {}
    with pico(files, paced=False) as board:
        alone = ask(board, "on_pico.stream", "thumb", "stored", "samples")
        ask(board, "whole_firmware.install", "stored")
        if sketcher:
            ask(board, "whole_firmware.install", "sketcher", "sketcher")
        board.power_cycle()
        whole = ask(board, "whole_firmware.follow", "samples", LABELS)
    expected = [verdict.best for verdict in model.follow(samples)]
    if not [label for label, _ in alone] == [label for label, _ in whole] == expected:
        sys.exit("the Pico and the host disagree")
    return tuple(round(median(t for _, t in runs[1:]) * CYCLES_PER_US) for runs in (alone, whole))


def accuracy_cell(predictions: list[np.ndarray], data: Data) -> str:
    each = [100 * np.mean(found == data["y_test"]) for found in predictions]
    return f"{np.mean(each):.1f} ({min(each):.1f} to {max(each):.1f})"


def compare(data: Data, cache: Path, seeds: int, flows: list[str]) -> None:
    samples = recording(data["X_test"][:LABELS])
    rows = []
    for name in flows:
        fit = FLOWS[name]
        models = [cached_model(cache / f"{name} {seed}", fit, data, seed) for seed in range(seeds)]
        alone, whole = stream_cycles(models[0], samples)
        print(name, alone, whole, file=sys.stderr)
        accuracy = accuracy_cell([judged(model, data["X_test"]).labels for model in models], data)
        rows.append([name, accuracy, len(models[0].to_bytes()), alone, whole])
        estimate = window_cycles(models[0], None, "thumb") / alone
        print(f"{name}: train's estimate is {estimate:.2f} of the cycles", file=sys.stderr)
    head = ["watch, new people", "accuracy, %", "bytes", "cycles a label", "with sampling"]
    print_table(head, [[*row[:2], *(f"{number:,}" for number in row[2:])] for row in rows])


def strange_windows(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Gravity in a random direction, and noise of 2 g and 5 radians a second."""
    rng = np.random.default_rng(0)
    counts = np.array([4096] * 3 + [1024] * 3)  # in a g, and in a radian a second
    gravity = rng.normal(size=(shape[0], 1, 6)) * [1, 1, 1, 0, 0, 0]
    gravity /= np.linalg.norm(gravity, axis=2, keepdims=True)
    return {
        "lying still": (gravity + rng.normal(0, 0.005, shape)) * counts,
        "shaken wildly": rng.normal(0, [2, 2, 2, 5, 5, 5], shape) * counts,
    }


def steadiness(data: Data, cache: Path, seeds: int, flows: list[str]) -> None:
    """Each test recording is played as a stream, through the board's own vote."""
    strange, rows = strange_windows(data["X_test"].shape), []
    takes = [data["groups_test"] == take for take in np.unique(data["groups_test"])]
    for name in flows:
        runs = []
        for seed in range(seeds):
            model = cached_model(cache / f"{name} {seed}", FLOWS[name], data, seed)
            right = unknown = changes = 0
            for take in takes:
                verdicts = model.follow(recording(data["X_test"][take]))
                labels = np.array([verdict.label for verdict in verdicts])
                right += np.sum(labels == data["y_test"][take])
                unknown += np.sum(labels == NONE)
                changes += np.count_nonzero(np.diff(labels))
            runs.append(np.array([100 * right, 100 * unknown, changes * 60 * RATE_HZ / HOP]))
            refused = [100 * judged(model, windows).unknown.mean() for windows in strange.values()]
            runs[-1] = np.append(runs[-1] / len(data["y_test"]), refused)
        rows.append([name, *(f"{mean:.1f}" for mean in np.mean(runs, axis=0))])
    head = ["steady label", "right, %", "unknown, %", "changes a minute"]
    print_table([*head, *(f"{name}: unknown, %" for name in strange)], rows)


def untaught(data: Data, cache: Path, flows: list[str]) -> None:
    """Each exercise is left out in turn, and so are two of the training part's people."""
    rows = []
    for name in flows:
        shares = []
        for left_out in range(len(data["classes"])):
            new_people = np.isin(data["subjects_train"], [left_out + 1, (left_out + 3) % 7 + 1])
            known = data["y_train"] != left_out
            part = {key: data[key][known & ~new_people] for key in data if key.endswith("_train")}
            part["y_train"] = np.unique(part["y_train"], return_inverse=True)[1]
            model = cached_model(cache / f"{name} without {left_out}", FLOWS[name], part, 0)
            unknown = judged(model, data["X_train"]).unknown
            shares.append([unknown[known & new_people].mean(), unknown[~known].mean()])
        refused, caught = 100 * np.array(shares).T
        rows.append([name, *(f"{share:.0f}" for share in caught)])
        rows[-1] += [f"{caught.mean():.1f}", f"{refused.mean():.1f}"]
    print_table(["Called unknown, %", *data["classes"], "mean", "taught, new people"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps trained models, to time them again")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--untaught", action="store_true", help="measure unknown instead")
    parser.add_argument("--rows", nargs="+", default=[""], help="only rows containing these")
    args = parser.parse_args()
    flows = [name for name in FLOWS if any(text in name for text in args.rows)]
    data = dict(np.load(args.data / "watch.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)
        cache.mkdir(exist_ok=True)
        if args.untaught:
            untaught(data, cache, flows)
        else:
            compare(data, cache, args.seeds, flows)
            steadiness(data, cache, args.seeds, flows)


if __name__ == "__main__":
    main()
