"""CL-OMPR (Keriven and others): orthogonal matching pursuit with replacement, on a sketch.

An atom is a mean and the logarithms of its variances, of which a point has none. A quantised
sketch is matched against its first harmonic, as Schellekens and Jacques do.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize, nnls

from bitgist._cluster.observation import Mixture, Observation
from bitgist._core.arrays import Array

_STEPS, _FINAL_STEPS = 40, 200
_CANDIDATES = 32  # random starts, of which the best is climbed from
_LEAST_VARIANCE = 1e-6
_TINY = 1e-12


class Pursuit:
    def __init__(self, seen: Observation, gaussian: bool) -> None:
        self.seen, self.d = seen, len(seen.mean)
        self.variances = seen.variances[: self.d * gaussian]
        self.squares = seen.frequencies[:, : self.d * gaussian] ** 2
        low = np.append(seen.low, np.full(len(self.variances), np.log(_LEAST_VARIANCE)))
        self.bounds = np.column_stack([low, np.append(seen.high, np.log(4 * self.variances))])

    def sketches(self, atoms: Array) -> Array:
        """The atoms' complex sketches, (atoms, frequencies)."""
        angles = atoms[:, : self.d] @ self.seen.frequencies.T + self.seen.phases
        damping = np.exp(-0.5 * np.exp(atoms[:, self.d :]) @ self.squares.T)
        return np.asarray((np.cos(angles) + 1j * np.sin(angles)) * damping)

    def _chain(self, atoms: Array, products: Array) -> Array:
        """The gradient of Re <sketch, g> for each atom, given `products` = sketch * conj(g)."""
        by_logs = -0.5 * np.exp(atoms[:, self.d :]) * (products.real @ self.squares)
        return np.hstack([-products.imag @ self.seen.frequencies, by_logs])

    def unlikeness(self, atom: Array, residual: Array) -> tuple[float, Array]:
        """Minus the correlation of an atom's normalised sketch with the residual; its gradient."""
        sketch = self.sketches(atom[None])
        norm = np.linalg.norm(sketch) + _TINY
        likeness = np.vdot(residual, sketch).real / norm
        towards = (residual - likeness * sketch / norm) / norm
        return -likeness, -self._chain(atom[None], sketch * towards.conj())[0]

    def misfit(self, packed: Array) -> tuple[float, Array]:
        """The mean squared residual of rows (atom, weight), flattened; and its gradient."""
        table = packed.reshape(-1, len(self.bounds) + 1)
        atoms, weights = table[:, :-1], table[:, -1]
        sketches = self.sketches(atoms)
        error = weights @ sketches - self.seen.values
        products = sketches * error.conj() * (2 / len(error))
        gradient = weights[:, None] * self._chain(atoms, products), products.real.sum(axis=1)
        return np.vdot(error, error).real / len(error), np.column_stack(gradient).ravel()

    def best_atom(self, residual: Array, random: Generator) -> Array:
        means = random.normal(size=(_CANDIDATES, self.d)) * np.sqrt(self.seen.variances)
        logs = np.log(self.variances * random.uniform(0.1, 1, (_CANDIDATES, 1)))
        cost = partial(self.unlikeness, residual=residual)
        start = min(np.clip(np.hstack([means, logs]), *self.bounds.T), key=lambda at: cost(at)[0])
        return _minimum(cost, start, self.bounds, _STEPS)

    def weights(self, sketches: Array) -> Array:
        stacked = np.hstack([sketches.real, sketches.imag]).T
        target = np.append(self.seen.values.real, self.seen.values.imag)
        return np.asarray(nnls(stacked, target, maxiter=50 * len(sketches))[0])

    def refit(self, atoms: Array, weights: Array, steps: int) -> tuple[Array, Array]:
        bounds = np.tile(np.vstack([self.bounds, [0, np.inf]]), (len(atoms), 1))
        start = np.column_stack([atoms, weights])
        table = _minimum(self.misfit, start.ravel(), bounds, steps).reshape(start.shape)
        return table[:, :-1], table[:, -1]


def _minimum(cost: Callable[[Array], object], start: Array, bounds: Array, steps: int) -> Array:
    options = {"maxiter": steps, "gtol": 1e-7}
    return np.asarray(minimize(cost, start, jac=True, bounds=bounds, options=options).x)


def clompr(seen: Observation, k: int, gaussian: bool, random: Generator) -> Mixture:
    pursuit = Pursuit(seen, gaussian)
    atoms, residual = np.empty((0, len(pursuit.bounds))), seen.values
    for _ in range(2 * k):
        atoms = np.vstack([atoms, pursuit.best_atom(residual, random)])
        if len(atoms) > k:
            sketches = pursuit.sketches(atoms)
            norms = np.linalg.norm(sketches, axis=1, keepdims=True) + _TINY
            atoms = atoms[np.argsort(-pursuit.weights(sketches / norms), kind="stable")[:k]]
        atoms, weights = pursuit.refit(atoms, pursuit.weights(pursuit.sketches(atoms)), _STEPS)
        residual = seen.values - weights @ pursuit.sketches(atoms)
    atoms, weights = pursuit.refit(atoms, weights, _FINAL_STEPS)
    means, logs = np.hsplit(atoms, [pursuit.d])
    factors = np.exp(logs / 2)[:, :, None] * np.eye(logs.shape[1], pursuit.d)
    return seen.placed(Mixture(weights + _TINY, means, factors))
