"""A Gaussian mixture, which is what decoders find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitgist._learn.arrays import Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """Component i has covariance `factors[i].T @ factors[i]`, which is zero for a point."""

    weights: Array  # (components,); they add up to 1
    means: Array  # (components, features)
    factors: Array  # (components, rank, features)

    @property
    def covariances(self) -> Array:
        """(components, features, features)."""
        return np.asarray(self.factors.transpose(0, 2, 1) @ self.factors)


def points_mixture(points: Array) -> Mixture:
    factors = np.zeros((len(points), 0, points.shape[1]))
    return Mixture(np.full(len(points), 1 / max(1, len(points))), points.astype(float), factors)


def pooled(parts: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    rank = max(part.factors.shape[1] for part in parts)
    factors = [np.pad(p.factors, ((0, 0), (0, rank - p.factors.shape[1]), (0, 0))) for p in parts]
    weights = np.concatenate([p.weights * share for p, share in zip(parts, shares, strict=True)])
    means = np.concatenate([part.means for part in parts])
    return Mixture(weights / weights.sum(), means, np.concatenate(factors))


def mapped(mixture: Mixture, matrix: Array, offset: Array) -> Mixture:
    """The distribution of `x @ matrix + offset`."""
    return Mixture(mixture.weights, mixture.means @ matrix + offset, mixture.factors @ matrix)


def draw(mixture: Mixture, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """About `count` points and their weights. Mirrored pairs keep every component's mean exact."""
    points, weights = [], []
    for weight, mean, factor in zip(mixture.weights, mixture.means, mixture.factors, strict=True):
        pairs = int(np.ceil(count * weight / 2))
        steps = random.normal(size=(pairs, len(factor))) @ factor
        points += [mean + steps, mean - steps]
        weights.append(np.full(2 * pairs, weight / max(1, 2 * pairs)))
    return np.concatenate(points), np.concatenate(weights)
