"""Draws what the published method can separate in the plane, and its two-cone bound.

    python examples/paper_geometry.py [FILE.png]

It needs matplotlib. The method is that of Needell, Saab and Woolf.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.stats import binom

from bitgist import TupleClassifier

CONE = np.radians(30)
GAPS = np.radians([5, 40])
HYPERPLANES = (1, 2, 4, 8, 16, 32)
TRIALS = 150


def published(bits: int, layers: int, seed: int = 0, dither: bool = False) -> TupleClassifier:
    return TupleClassifier(
        None, method="paper", n_bits=bits, n_layers=layers, dither=dither, random_state=seed
    )


def points(angles: np.ndarray, radii: np.ndarray | float = 1) -> np.ndarray:
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def draw_regions(axes: Axes, X: np.ndarray, y: np.ndarray, layers: int, dither: bool) -> None:
    classifier = published(50, layers, dither=dither).fit(X, y)
    side = np.linspace(-1.1, 1.1, 150)
    regions = classifier.predict(np.dstack(np.meshgrid(side, side)).reshape(-1, 2))
    axes.pcolormesh(side, side, regions.reshape(150, 150), cmap="bwr", alpha=0.2, vmin=0, vmax=1)
    axes.scatter(*X.T, c=y, cmap="bwr", s=6)
    title = f"L = {layers}{', dithered' * dither}: {classifier.score(X, y):.0%} right"
    axes.set(title=title, xticks=[], yticks=[], aspect="equal")


def bound(planes: int, gap: float) -> float:
    """The least chance that the point on a cone's bisector is given to that cone.

    A hyperplane in the gap, or in the half of the cone next to it, gives the cone a lead of 1. One
    in the far half takes at most 1/9 away, and no other takes anything.
    """
    helps, harms = (gap + CONE / 2) / np.pi, CONE / 2 / np.pi
    helping = np.arange(planes + 1)
    too_many_harm = binom.sf(9 * helping - 1, planes - helping, harms / (1 - helps))
    return float(1 - binom.pmf(helping, planes, helps) @ too_many_harm)


def simulated(planes: int, gap: float) -> float:
    across = np.linspace(0, CONE, 40)
    X = points(np.concatenate([across + CONE + gap, across]))
    y = np.repeat([0, 1], len(across))  # a tie goes to class 0, so it counts as wrong
    bisector = points(np.array([CONE / 2]))
    fits = (published(planes, 1, seed).fit(X, y) for seed in range(TRIALS))
    return float(np.mean([classifier.predict(bisector) for classifier in fits]))


def draw_bound(axes: Axes, gap: float) -> None:
    axes.plot(HYPERPLANES, [bound(m, gap) for m in HYPERPLANES], label="bound")
    axes.plot(HYPERPLANES, [simulated(m, gap) for m in HYPERPLANES], "o", label=f"{TRIALS} trials")
    title = f"Cones of {np.degrees(CONE):.0f}°, {np.degrees(gap):.0f}° apart"
    axes.set(title=title, xlabel="hyperplanes, m", ylabel="chance of a right label", ylim=(0, 1.05))
    axes.legend(loc="lower right")


def main(path: str = "paper_geometry.png") -> None:
    rng = np.random.default_rng(0)
    figure, panels = plt.subplots(2, 3, figsize=(11, 7), layout="constrained")
    wedge, ring = np.arange(300) % 3, np.arange(300) % 2
    wedges = points(0.3 + 0.9 * wedge + rng.uniform(0, 0.7, 300), rng.uniform(0.2, 1, 300))
    rings = points(rng.uniform(0, 2 * np.pi, 300), 0.3 + 0.5 * ring + rng.uniform(0, 0.2, 300))
    for row, layers, gap in zip(panels, (1, 5), GAPS, strict=True):
        draw_regions(row[0], wedges, wedge % 2, layers, dither=False)
        draw_regions(row[1], rings, ring, layers, dither=True)
        draw_bound(row[2], gap)
    figure.savefig(path, dpi=80)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
