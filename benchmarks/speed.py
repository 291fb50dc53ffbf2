"""Cycles on the emulated Pico for each tier, beside a forest, an MLP and the features in C.

    python benchmarks/speed.py DATA [--cache FOLDER] [--plot FILE]

DATA holds watch.npz and fashion.npz. It needs the `benchmarks` dependency group, and the
compiler and sources that tests/rig/build-pico-image.sh leaves. Accuracy is the host's, on the whole
test set; every label that is timed on the Pico is checked against the host's. These models are
tables; small_and_fast.py times ladders.
"""

import argparse
import ast
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from markdown_table import print_table
from native import compiled, floors
from peers import Forest, Perceptron

from bitgist import TupleClassifier
from bitgist._cluster.design import CALIBRATION_VECTORS, board_bytes, design_sketcher
from bitgist._core.cost import TIERS, window_cycles
from bitgist._core.input import Input
from bitgist._core.model import Model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel_cases import DRIVER
from rig import firmware
from rig.pico import CYCLES_PER_US, Pico, image, pico

WINDOWS = {"thumb": 15, "viper": 7, "portable": 1}  # timed on each tier; the median is shown
BUDGETS = (8192, 16384, 32768)
PEERS = {"int8 MLP": (Perceptron, compiled.perceptron), "forest": (Forest, compiled.forest)}
TALLY_TUPLES, TALLY_WIDTH = 64, 6


@dataclass
class Result:
    data: str
    method: str
    size: int
    accuracy: float | None
    cycles: dict[str, int] = field(default_factory=dict)  # by tier, or "C"


class Bench:
    """One data set: what is trained on it, and how that runs on the Pico."""

    def __init__(self, path: Path, cache: Path) -> None:
        self.name, self._cache, self._data = path.stem, cache, dict(np.load(path))
        self.input = Input.fit(self._data["X_train"])
        self._train, self._test = (self._features(self._data[key]) for key in ("X_train", "X_test"))
        self._timed = np.linspace(0, len(self._test) - 1, WINDOWS["thumb"]).astype(int)
        windows = self._data["X_test"][self._timed]
        self.results: list[Result] = []
        self.stages: list[tuple[str, float, float]] = []  # name, floor, cycles on thumb
        self.estimates: list[float] = []  # what `train` would report, over what was measured
        self.files = {"windows": windows.astype("<i2").tobytes(), "raw": windows.tobytes()}

        self._models = {budget: self._model(budget) for budget in BUDGETS}
        self._peers = {
            (name, budget): self._peer(name, budget) for name in PEERS for budget in BUDGETS[::2]
        }
        rows = np.random.default_rng(0).permutation(len(self._train))[:CALIBRATION_VECTORS]
        self._sketcher = design_sketcher(self.input, self._train[rows].astype(np.int16))
        bits = np.arange(TALLY_TUPLES * TALLY_WIDTH)
        self._tallier = self._models[BUDGETS[-1]].encoder.select(bits, TALLY_WIDTH)
        self.files |= {f"model{budget}": model.to_bytes() for budget, model in self._models.items()}
        self.files |= {"sketcher": self._sketcher.to_bytes(), "tallier": self._tallier.to_bytes()}
        for index, peer in enumerate(self._peers.values()):
            self.files[f"peer{index}.mpy"] = peer["module"].tobytes()

    def _features(self, X: np.ndarray) -> np.ndarray:
        """Pixels stay bytes, which suits the peers best."""
        return X if X.ndim == 2 else self.input.features(X)

    def _cached(self, name: str, make: Callable[[], dict]) -> dict[str, np.ndarray]:
        path = self._cache / f"{self.name} {name}.npz"
        if not path.exists():
            print("training", path.stem, file=sys.stderr)
            np.savez(path, **make())
        return dict(np.load(path))

    def _model(self, budget: int) -> Model:
        def make() -> dict:
            X, y, groups = map(self._data.get, ("X_train", "y_train", "groups_train"))
            features = "summary" if X.ndim == 3 else "vector"
            model = TupleClassifier(budget, features=features).fit(X, y, groups).model_
            return {"model": np.frombuffer(model.to_bytes(), np.uint8)}

        return Model.from_bytes(self._cached(f"bitgist {budget}", make)["model"].tobytes())

    def _peer(self, name: str, budget: int) -> dict[str, np.ndarray]:
        def make() -> dict:
            kind, build = PEERS[name]
            peer = kind.fit(self._train, self._data["y_train"], budget, 0)
            module, labels = build(peer, self.input, self._test, image().parent / "micropython")
            return {"module": np.frombuffer(module, np.uint8), "labels": labels, "size": peer.bytes}

        return self._cached(f"{name} {budget}", make)

    def run(self, board: Pico) -> None:
        for budget, model in self._models.items():
            labels = model.judge(self._test.astype(np.int16)).labels
            parts = {
                "bits": (["tap_bits"], floors.bits(model.encoder)),
                "tables": (
                    ["score", "judge", "check_novelty", "check_guard", "check_floor"],
                    floors.tables(model),
                ),
            }
            if self.input.window > 1 and budget == BUDGETS[-1]:
                parts = {"features": (["extract"], floors.features(self.input)), **parts}
            result = self._result("bitgist", len(model.to_bytes()), labels)
            self._time_tiers(board, result, "label", f"model{budget}", parts, labels)
            self.estimates += [window_cycles(model, None, t) / result.cycles[t] for t in TIERS]

        sketcher = self._sketcher
        parts = {
            "projection": (["scale_down", "project"], floors.projection(sketcher)),
            "sums": (["admit", "count_bits", "add_moments", "keep_far"], floors.sums(sketcher)),
        }
        result = self._result("sketch", board_bytes(sketcher))
        self._time_tiers(board, result, "sketch", "sketcher", parts)
        for tier in TIERS:
            both, alone = (window_cycles(model, each, tier) for each in (sketcher, None))
            self.estimates.append((both - alone) / result.cycles[tier])
        parts = {"bits and counts": (["admit", "tap_bits", "tally"], floors.tally(self._tallier))}
        result = self._result("tally", 4 * TALLY_TUPLES << TALLY_WIDTH)
        self._time_tiers(board, result, "tally", "tallier", parts)
        self._time_peers(board)

    def _result(self, method: str, size: int, labels: np.ndarray | None = None) -> Result:
        accuracy = None if labels is None else 100 * np.mean(labels == self._data["y_test"])
        self.results.append(Result(self.name, method, size, accuracy))
        return self.results[-1]

    def _time_tiers(
        self,
        board: Pico,
        result: Result,
        job: str,
        path: str,
        parts: dict[str, tuple[list[str], float]],
        labels: np.ndarray | None = None,
    ) -> None:
        for tier, count in WINDOWS.items():
            kernels = [names for names, _ in parts.values()] if tier == "thumb" else []
            runs, times = ask(board, f"on_pico.{job}", tier, path, "windows", count, kernels)
            result.cycles[tier] = self._checked(runs, labels)
            for (name, (_, floor)), time in zip(parts.items(), times, strict=False):
                title = f"{self.name}, {result.method} in {kilobytes(result.size)}: {name}"
                self.stages.append((title, floor, time * CYCLES_PER_US))

    def _time_peers(self, board: Pico) -> None:
        count = len(self._timed)
        size, features = len(self.files["raw"]) // count, self.input.n_features
        for index, ((name, _), peer) in enumerate(self._peers.items()):
            wanted = features if self.input.window > 1 and not index else 0
            runs, extracted = ask(board, "on_pico.peer", f"peer{index}", "raw", size, count, wanted)
            if extracted:
                self._result("features alone", 0).cycles["C"] = self._checked(extracted, self._test)
            result = self._result(name, int(peer["size"]), peer["labels"])
            result.cycles["C"] = self._checked(runs, peer["labels"])

    def _checked(self, runs: list[tuple[int, object]], expected: np.ndarray | None) -> int:
        times, found = zip(*runs, strict=True)
        if expected is not None and list(found) != expected[self._timed[: len(runs)]].tolist():
            sys.exit(f"the Pico and the host disagree on {self.name}")
        return round(median(times) * CYCLES_PER_US)


def ask(board: Pico, function: str, *arguments: object) -> tuple:
    script = f"import gc, {function.split('.')[0]}\ngc.collect()\nprint({function}(*{arguments!r}))"
    return ast.literal_eval(board.run(script, timeout=900).splitlines()[-1])


def kilobytes(size: int) -> str:
    return f"{round(size / 1024)} KB"


def print_results(benches: list[Bench]) -> None:
    columns = [*WINDOWS, "C"]
    rows = [
        [each.data, each.method, f"{each.size:,}" if each.size else ""]
        + [f"{each.accuracy:.1f}" if each.accuracy else ""]
        + [f"{each.cycles[name]:,}" if name in each.cycles else "" for name in columns]
        for bench in benches
        for each in bench.results
    ]
    print_table(["data", "job", "bytes", "accuracy, %", *columns], rows, 2)
    rows = [
        [name, f"{floor:,.0f}", f"{cycles:,.0f}", f"{cycles / floor:.2f}"]
        for bench in benches
        for name, floor, cycles in bench.stages
    ]
    print_table(["stage", "floor", "thumb", "ratio"], rows)
    ratios = [ratio for bench in benches for ratio in bench.estimates]
    print(f"\nThe times that train reports are {min(ratios):.2f} to {max(ratios):.2f} of these.")


def plot(benches: list[Bench], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    figure = Figure((10, 4), layout="constrained")
    lines = [("bitgist", "thumb"), ("bitgist", "viper"), *((name, "C") for name in PEERS)]
    for axes, bench in zip(figure.subplots(1, len(benches)), benches, strict=True):
        for (method, tier), marker in zip(lines, "os^v", strict=True):
            points = [each for each in bench.results if each.method == method]
            places = [(each.cycles[tier], each.accuracy) for each in points]
            axes.plot(*zip(*places, strict=True), marker=marker, label=f"{method}, {tier}")
            offset = (5, -9) if method == "bitgist" else (-22, 5)
            note = partial(axes.annotate, xytext=offset, textcoords="offset points", fontsize=7)
            for each, place in zip(points, places, strict=True):
                note(kilobytes(each.size), place)
        axes.set(title=bench.name, xscale="log", ylabel="test accuracy, %")
        axes.set_xlabel("cycles from window to label, emulated RP2040")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps trained models, to time them again")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)
        cache.mkdir(exist_ok=True)
        benches = [Bench(args.data / f"{name}.npz", cache) for name in ("watch", "fashion")]
    scripts = compiled.HERE / "on_pico.py", DRIVER
    files = firmware.files() | {path.name: path.read_bytes() for path in scripts}
    for bench in benches:
        with pico(files | bench.files, paced=False) as board:
            bench.run(board)
    print_results(benches)
    if args.plot:
        plot(benches, args.plot)


if __name__ == "__main__":
    main()
