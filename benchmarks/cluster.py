"""Centroids from a sketch, beside pycle, the published decoder, and a sample of the same bytes.

    python benchmarks/cluster.py DATA [--parts NAME...] [--sets NAME...] [--methods NAME...]

DATA holds NAME.npz files with X_train, and watch.npz with its recordings in `groups_train`. Errors
are squared errors over that of scikit-learn's k-means on every row. It needs pycle.
"""

import argparse
import time
import tracemalloc
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from markdown_table import print_table
from pycle import compressive_learning, sketching
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin_min

from bitgist import SketchKMeans
from bitgist._cluster.decode import solve
from bitgist._cluster.design import (
    CALIBRATION_VECTORS,
    board_bytes,
    design_sketcher,
    feature_weights,
)
from bitgist._cluster.drift import LEAST_HISTORY, detect
from bitgist._cluster.kmeans import sse_ratio
from bitgist._core.input import Input
from bitgist._core.merging import Provenance, merge
from bitgist._core.sketch import Sketch, Sums

CLUSTERS = {"pendigits": 10, "letter": 10, "satimage": 6, "shuttle": 5}
FACTORS = (2, 4, 10)  # sums, over n K
BAD = 1.2  # an error that must not pass without a warning
PYCLE_SCALES = (0.5, 0.7, 1.0, 1.4)  # of the data's spread; it is given the best
DRIFT_TRIALS = 1000


class Run(NamedTuple):
    centres: np.ndarray
    warned: bool | None = None  # None for a peer
    seconds: float = 0.0  # of the decode


def ours(X: np.ndarray, k: int, sums: int, seed: int, **options: object) -> Run:
    estimator = SketchKMeans(k, sketch_size=sums, random_state=seed, **options).partial_fit(X)
    start = time.process_time()
    return Run(estimator.cluster_centers_, bool(estimator.warnings_), time.process_time() - start)


def misscaled(X: np.ndarray, k: int, sums: int, seed: int, scale: float) -> Run:
    """Calibrated on data that was spread `scale` times as widely."""
    input, rows = Input.fit(X, uniform=True), sample(X, CALIBRATION_VECTORS, seed).astype(float)
    stretched = rows.mean(axis=0) + scale * (rows - rows.mean(axis=0))
    sketcher = design_sketcher(input, input.features(stretched), seed=seed, sums=sums)
    sketch, start = Sketch.of(sketcher, [input.features(X)]), time.process_time()
    found = solve(sketch, k, seed=seed)
    return Run(found.centres, bool(found.warnings), time.process_time() - start)


def raw_sample(X: np.ndarray, k: int, sums: int, seed: int) -> Run:
    """As many rows, in their own type, as fit in the bytes of the sums and the far list."""
    sketch = SketchKMeans(k, sketch_size=sums, random_state=seed).partial_fit(X).sketch_
    rows = sample(X, len(sketch.sums.to_section()) // X[0].nbytes, seed)
    return Run(KMeans(k, n_init=10, random_state=seed).fit(rows).cluster_centers_)


def pycle_maps(n: int, sums: int, scale: float, seed: int) -> list[sketching.SimpleFeatureMap]:
    """One bit to sketch with, and its first harmonic to decode with."""
    np.random.seed(seed)
    omega = sketching.drawFrequencies("ARKM", n, sums // 2, scale**2 * np.eye(n))
    dither = sketching.drawDithering(sums // 2)
    names = ("universalQuantization_complex", "complexExponential")
    return [sketching.SimpleFeatureMap(name, omega, dither) for name in names]


def pycle(X: np.ndarray, k: int, sums: int, seed: int, scale: float) -> Run:
    mean, spread = X.mean(axis=0), np.sqrt(X.var(axis=0).mean())
    points = (X - mean) / spread
    bits, harmonic = pycle_maps(X.shape[1], sums, scale, seed)
    sketch, bounds = sketching.computeSketch(points, bits), [points.min(0), points.max(0)]
    start = time.process_time()
    solver = compressive_learning.CLOMP_CKM(harmonic, k, np.array(bounds), sketch, np.pi / 4)
    solver.fit_once()
    return Run(mean + spread * solver.get_centroids(), None, time.process_time() - start)


def sample(X: np.ndarray, count: int, seed: int) -> np.ndarray:
    return X[np.random.default_rng(seed).permutation(len(X))[:count]]


def error(X: np.ndarray, centres: np.ndarray) -> float:
    return float((pairwise_distances_argmin_min(X.astype(float), centres)[1] ** 2).sum())


def methods(X: np.ndarray, k: int) -> Iterator[tuple[str, Callable[[int], Run]]]:
    sizes = {factor: factor * k * X.shape[1] for factor in FACTORS}

    @cache
    def scale() -> float:
        return min(PYCLE_SCALES, key=lambda s: error(X, pycle(X, k, sizes[10], 0, s).centres))

    for name, method, factors in [
        ("mixture", ours, FACTORS),
        ("k-means on a raw sample", raw_sample, FACTORS),
        ("clompr", partial(ours, method="clompr"), FACTORS[1:]),
        ("clompr-gaussian", partial(ours, method="clompr-gaussian"), FACTORS[2:]),
        ("clompr, complex sketch", partial(ours, method="clompr", quantised=False), FACTORS[2:]),
        ("pycle, its best scale", lambda *given: pycle(*given, scale()), FACTORS[1:]),
        ("mixture, no far list", partial(ours, far_list=False), FACTORS[2:]),
        ("mixture, calibrated 4 times too narrow", partial(misscaled, scale=1 / 4), FACTORS[1:]),
        ("mixture, calibrated 4 times too wide", partial(misscaled, scale=4), FACTORS[1:]),
        ("mixture, calibrated 10 times too narrow", partial(misscaled, scale=0.1), FACTORS[1:2]),
    ]:
        for factor in factors:
            yield f"{name}, {factor}nK", partial(method, X, k, sizes[factor])


def quality(args: argparse.Namespace) -> None:
    cells, seconds, judged = defaultdict(list), defaultdict(list), []
    for name in args.sets:
        X, k = np.load(args.data / f"{name}.npz")["X_train"], CLUSTERS[name]
        best = KMeans(k, n_init=10, random_state=0).fit(X).inertia_
        for row, method in methods(X, k):
            if not row.startswith(tuple(args.methods)):
                continue
            runs = [method(seed) for seed in range(args.seeds)]
            ratios = [error(X, run.centres) / best for run in runs]
            cells[row].append(f"{np.median(ratios):.3f} / {max(ratios):.2f}")
            seconds[row] += [run.seconds for run in runs]
            judged += [(ratio, run.warned) for ratio, run in zip(ratios, runs, strict=True)]
    times = {row: f"{np.median(s):.1f} / {max(s):.1f}" * any(s) for row, s in seconds.items()}
    rows = [[row, *cells[row], times[row]] for row in cells]
    print_table(["error: median / worst", *args.sets, "decode, s"], rows)
    bad = [warned for ratio, warned in judged if warned is not None and ratio > BAD]
    good = [warned for ratio, warned in judged if warned is not None and ratio <= 1.05]
    print(f"\nOf {len(bad)} decodes above {BAD}, {sum(bad)} warn.", end=" ")
    print(f"Of {len(good)} within 1.05, {sum(good)} warn.")


def watch(args: argparse.Namespace) -> None:
    data = np.load(args.data / "watch.npz")
    input = Input.fit(data["X_train"])
    features, k = input.features(data["X_train"]), len(data["classes"])
    points = features * feature_weights(input, features)
    pools = {"the whole stream": features, "one person": features[data["subjects_train"] == 1]}
    scores = defaultdict(list)
    for seed in range(args.seeds):
        found = {}
        for name, pool in pools.items():
            sketcher = design_sketcher(input, sample(pool, CALIBRATION_VECTORS, seed), seed=seed)
            centroids = solve(Sketch.of(sketcher, [features]), k, seed=seed).centroids
            found[f"sketch, calibrated on {name}"] = centroids.judge(features)[0]
        count = board_bytes(sketcher) // features[0].nbytes
        for name, rows in {f"{count} windows": sample(points, count, seed), "all": points}.items():
            fitted = KMeans(k, n_init=10, random_state=seed).fit(rows)
            found[f"k-means on {name}"] = fitted.predict(points)
        for name, labels in found.items():
            agreement = adjusted_rand_score(data["y_train"], labels)
            scores[name].append((sse_ratio(features, sketcher, labels, k), agreement))
    rows = [
        [name, f"{np.median(ratios):.3f} / {ratios.max():.2f}", f"{np.median(agreements):.2f}"]
        for name, (ratios, agreements) in ((name, np.array(s).T) for name, s in scores.items())
    ]
    head = f"watch, K = {k}, {board_bytes(sketcher):,} bytes"
    print_table([head, "error: median / worst", "adjusted Rand index"], rows)


def suggested(args: argparse.Namespace) -> None:
    """The K that each seed suggests. 1 says that there is no structure."""
    random = np.random.default_rng(0)
    corners = random.normal(0, 4, (5, 8))[random.integers(5, size=5000)]
    sets = {name: np.load(args.data / f"{name}.npz")["X_train"] for name in args.sets}
    sets["five Gaussians"] = corners + random.normal(size=corners.shape)
    sets["one Gaussian"] = random.normal(size=corners.shape)
    rows = []
    for name, X in sets.items():
        fits = (SketchKMeans(None, random_state=seed).fit(X) for seed in range(args.seeds))
        rows.append([name, ", ".join(str(len(fit.weights_)) for fit in fits)])
    print_table(["", "suggested K"], rows)


def measured(job: Callable[[], object]) -> list[str]:
    """CPU seconds, and then peak memory, since tracing slows a job."""
    start = time.process_time()
    job()
    seconds = time.process_time() - start
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{seconds:.2f}", f"{peak / 1e6:.0f}"]


def scale(args: argparse.Namespace) -> None:
    n, k, sums, random = 10, 10, 1000, np.random.default_rng(0)
    means = random.normal(0, 1.9, (k, n))
    million = means[random.integers(k, size=10**6)] + random.normal(size=(10**6, n))

    def streamed(millions: int) -> Sketch:
        estimator = SketchKMeans(k, sketch_size=sums)
        for batch in np.split(million, 10) * millions:
            estimator.partial_fit(batch)
        return estimator.sketch_

    jobs = {
        f"pycle, a million rows, {name}": partial(sketching.computeSketch, million, each)
        for name, each in zip(("one bit", "complex"), pycle_maps(n, sums, 1, 0), strict=True)
    }
    for name, millions in {"a million": 1, "ten million": 10}.items():
        jobs[f"bitgist, {name} rows"] = partial(streamed, millions)
        jobs[f"decoding {name} rows"] = partial(solve, streamed(millions), k)
    sketcher = streamed(1).sketcher
    parts = np.split(sketcher.input.features(million), 10_000)
    fleet = [Sketch.of(sketcher, [part]).to_bytes() for part in parts]
    jobs["parsing and merging 10,000 sketches"] = lambda: merge(list(map(Sketch.from_bytes, fleet)))
    rows = [[name, *measured(job)] for name, job in jobs.items()]
    print_table([f"n = {n}, m = {sums:,}", "CPU seconds", "peak MB"], rows)


def drift(args: argparse.Namespace) -> None:
    """Recordings are played whole, in random order, so that neighbouring windows stay alike."""
    data, random = np.load(args.data / "watch.npz"), np.random.default_rng(0)
    X, y, takes = data["X_train"], data["y_train"], data["groups_train"]
    input = Input.fit(X)
    features, doubled = input.features(X), input.features(2.0 * X)
    sketcher = design_sketcher(input, sample(features, CALIBRATION_VECTORS, 0))

    def played(among: np.ndarray, windows: int) -> np.ndarray:
        order = random.choice(np.unique(takes[among]), windows // 10 + 1)
        return np.concatenate([np.flatnonzero(takes == take) for take in order])[:windows]

    def interval(windows: np.ndarray) -> Sketch:
        """Named at random: by content, two plays of one recording would count as one."""
        origin = Provenance.of(random.bytes(16), len(windows))
        return Sketch(sketcher, Sums.of(sketcher, windows), origin)

    rows = []
    for length in (8, 32, 128):
        fired = []
        for trial in range(DRIFT_TRIALS):
            unseen = y == trial % len(data["classes"])
            *past, now = played(~unseen, (LEAST_HISTORY + 1) * length).reshape(-1, length)
            history = [interval(features[part]) for part in past]
            cases = features[now], doubled[now], features[played(unseen, length)]
            fired.append([detect(history, interval(case))["drifted"] for case in cases])
        rows.append([f"{length} windows", *(f"{100 * rate:.1f}" for rate in np.mean(fired, 0))])
    print_table(["drift at p <= 0.05, %", "no change", "doubled gain", "a new exercise"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (quality, suggested, watch, scale, drift)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+", choices=CLUSTERS, default=list(CLUSTERS))
    parser.add_argument("--methods", nargs="+", default=[""], help="how their rows begin")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # they are counted
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
