"""CL-OMPR (Keriven and others): orthogonal matching pursuit with replacement, on a sketch.

An atom is a point, or a Gaussian given by its mean and the logarithms of its variances. A
quantised sketch is matched against its first harmonic, as Schellekens and Jacques do.
"""

import numpy as np
from scipy.optimize import minimize, nnls

from bitgist._cluster.observation import Mixture, Observation
from bitgist._core.arrays import Array

_SEARCH_STEPS = 40
_REFIT_STEPS = 40
_FINAL_STEPS = 200
_CANDIDATES = 32  # random starts, of which the best is climbed from
_LEAST_VARIANCE = 1e-6
_TINY = 1e-12


class Pursuit:
    def __init__(self, seen: Observation, gaussian: bool) -> None:
        self.seen = seen
        self.low, self.high = seen.low, seen.high
        if gaussian:
            self.low = np.append(seen.low, np.full(len(seen.low), np.log(_LEAST_VARIANCE)))
            self.high = np.append(seen.high, np.log(4 * seen.variances))
        self.gaussian = gaussian

    def sketches(self, atoms: Array) -> Array:
        """The atoms' complex sketches, (atoms, frequencies)."""
        means, logs = np.hsplit(atoms, [len(self.seen.low)])
        angles = means @ self.seen.frequencies.T + self.seen.phases
        waves = np.cos(angles) + 1j * np.sin(angles)
        if self.gaussian:
            waves *= np.exp(-0.5 * np.exp(logs) @ self.seen.frequencies.T**2)
        return np.asarray(waves)

    def _chain(self, atoms: Array, products: Array) -> Array:
        """The gradient of Re <sketch, g> for each atom, given `products` = sketch * conj(g)."""
        by_mean = -products.imag @ self.seen.frequencies
        if not self.gaussian:
            return np.asarray(by_mean)
        variances = np.exp(atoms[:, len(self.seen.low) :])
        return np.hstack([by_mean, -0.5 * variances * (products.real @ self.seen.frequencies**2)])

    def unlikeness(self, atom: Array, residual: Array) -> tuple[float, Array]:
        """Minus the correlation of an atom's normalised sketch with the residual; its gradient."""
        sketch = self.sketches(atom[None])
        norm = np.linalg.norm(sketch) + _TINY
        likeness = np.vdot(residual, sketch).real / norm
        towards = (residual - likeness * sketch / norm) / norm
        return -likeness, -self._chain(atom[None], sketch * towards.conj())[0]

    def misfit(self, packed: Array) -> tuple[float, Array]:
        """The mean squared residual of rows (atom, weight), flattened; and its gradient."""
        table = packed.reshape(-1, len(self.low) + 1)
        atoms, weights = table[:, :-1], table[:, -1]
        sketches = self.sketches(atoms)
        error = weights @ sketches - self.seen.values
        products = sketches * error.conj() * (2 / len(error))
        gradient = weights[:, None] * self._chain(atoms, products), products.real.sum(axis=1)
        return np.vdot(error, error).real / len(error), np.column_stack(gradient).ravel()

    def best_atom(self, residual: Array, random: np.random.Generator) -> Array:
        variances = self.seen.variances
        starts = random.normal(size=(_CANDIDATES, len(variances))) * np.sqrt(variances)
        if self.gaussian:
            starts = np.hstack(
                [starts, np.log(variances * random.uniform(0.1, 1, (len(starts), 1)))]
            )
        starts = np.clip(starts, self.low, self.high)
        start = min(starts, key=lambda atom: self.unlikeness(atom, residual)[0])
        found = minimize(
            self.unlikeness,
            start,
            (residual,),
            "L-BFGS-B",
            jac=True,
            bounds=np.column_stack([self.low, self.high]),
            options={"maxiter": _SEARCH_STEPS},
        )
        return np.asarray(found.x)

    def weights(self, sketches: Array) -> Array:
        stacked = np.hstack([sketches.real, sketches.imag]).T
        target = np.append(self.seen.values.real, self.seen.values.imag)
        return np.asarray(nnls(stacked, target, maxiter=50 * len(sketches))[0])

    def refit(self, atoms: Array, weights: Array, steps: int) -> tuple[Array, Array]:
        bounds = np.column_stack([np.append(self.low, 0), np.append(self.high, np.inf)])
        found = minimize(
            self.misfit,
            np.column_stack([atoms, weights]).ravel(),
            method="L-BFGS-B",
            jac=True,
            bounds=np.tile(bounds, (len(atoms), 1)),
            options={"maxiter": steps, "gtol": 1e-7},
        )
        table = found.x.reshape(len(atoms), -1)
        return table[:, :-1], table[:, -1]


def clompr(seen: Observation, k: int, gaussian: bool, random: np.random.Generator) -> Mixture:
    pursuit = Pursuit(seen, gaussian)
    atoms, residual = np.empty((0, len(pursuit.low))), seen.values
    for _ in range(2 * k):
        atoms = np.vstack([atoms, pursuit.best_atom(residual, random)])
        sketches = pursuit.sketches(atoms)
        if len(atoms) > k:
            norms = np.linalg.norm(sketches, axis=1, keepdims=True) + _TINY
            kept = np.argsort(-pursuit.weights(sketches / norms), kind="stable")[:k]
            atoms, sketches = atoms[kept], sketches[kept]
        atoms, weights = pursuit.refit(atoms, pursuit.weights(sketches), _REFIT_STEPS)
        residual = seen.values - weights @ pursuit.sketches(atoms)
    atoms, weights = pursuit.refit(atoms, weights, _FINAL_STEPS)

    means, logs = np.hsplit(atoms, [len(seen.low)])
    factors = np.exp(logs / 2)[:, :, None] * np.eye(logs.shape[1], means.shape[1])
    return Mixture((weights + _TINY) / (weights + _TINY).sum(), means, factors)
