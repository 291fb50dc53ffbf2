"""What else fits in the same bytes: a random forest, and a multilayer perceptron in int8."""

from dataclasses import dataclass
from itertools import count, pairwise, takewhile
from math import isqrt

import numpy as np
from sklearn.ensemble import RandomForestClassifier

SPLIT_BYTES = 8  # feature, threshold and two children, as emlearn stores a node
TREE_COUNTS = (5, 11, 23, 47)
STEPS, BATCH, RATE, DECAY, NOISE = 12_000, 128, 0.01, 0.05, 0.1


@dataclass
class Forest:
    trees: RandomForestClassifier

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, budget: int, seed: int) -> "Forest":
        """Many small trees or a few large ones, whichever does best on the last fifth."""

        def grown(trees: int, rows: slice) -> Forest:
            leaves = budget // SPLIT_BYTES // trees + 1
            forest = RandomForestClassifier(trees, max_leaf_nodes=leaves, random_state=seed)
            return cls(forest.fit(X[rows], y[rows]))

        cut = len(y) * 4 // 5
        trial = slice(0, cut, 1 + cut // 12_000)
        best = max(TREE_COUNTS, key=lambda n: np.mean(grown(n, trial).predict(X[cut:]) == y[cut:]))
        return grown(best, slice(None))

    @property
    def bytes(self) -> int:
        return SPLIT_BYTES * sum(tree.get_n_leaves() - 1 for tree in self.trees.estimators_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """A majority vote, since a leaf has room for only a class."""
        votes = np.array([tree.predict(X) for tree in self.trees.estimators_])
        tallies = [(votes == index).sum(axis=0) for index in range(self.trees.n_classes_)]
        return self.trees.classes_[np.argmax(tallies, axis=0)]


@dataclass
class Perceptron:
    """ReLU layers of int8 weights and activations, with 4-byte biases and scales."""

    centre: np.ndarray  # one for all pixels of an image, else one a feature
    spread: np.ndarray
    layers: list[tuple[np.ndarray, np.ndarray, np.ndarray, float]]  # weights, scales, biases, step

    @classmethod
    def fit(
        cls, X: np.ndarray, y: np.ndarray, budget: int, seed: int, noise: float = NOISE
    ) -> "Perceptron":
        """Two hidden layers on narrow vectors. On wide ones, the bytes do more in one."""
        inputs = pooled(X)
        axis = None if inputs.shape != X.shape else 0
        centre = np.atleast_1d(inputs.mean(axis=axis))
        spread = np.atleast_1d(inputs.std(axis=axis)) + np.float32(1e-3)
        # As in bitgist, a feature that hardly ever moves is not magnified.
        spread = np.maximum(spread, np.minimum(np.median(spread), np.ptp(inputs, axis=axis) / 4))
        inputs = (inputs - centre) / spread

        def sizes(hidden: int) -> list[int]:
            return [inputs.shape[1], *[hidden] * (2 if X.shape[1] <= 64 else 1), int(y.max()) + 1]

        fitting = takewhile(lambda hidden: _bytes(sizes(hidden), len(centre)) <= budget, count(1))
        layers = []
        for weights, biases in _descend(inputs, y, sizes(max(fitting)), seed, noise):
            scales = np.abs(weights).max(axis=0) / 127 + 1e-12
            step = float(np.quantile(np.abs(inputs[:5000]), 0.9999)) / 127
            layers.append((np.rint(weights / scales).astype(np.int8), scales, biases, step))
            inputs = np.maximum(inputs[:5000] @ weights + biases, 0)
        return cls(centre, spread, layers)

    @property
    def bytes(self) -> int:
        shapes = [weights.shape for weights, *_ in self.layers]
        return _bytes([shapes[0][0], *(outputs for _, outputs in shapes)], len(self.centre))

    def predict(self, X: np.ndarray) -> np.ndarray:
        values = (pooled(X) - self.centre) / self.spread
        for depth, (weights, scales, biases, step) in enumerate(self.layers):
            levels = np.clip(np.rint(values / step), 0 if depth else -127, 127)
            values = levels @ weights * scales * step + biases
        return values.argmax(axis=1)


def _bytes(sizes: list[int], scalings: int) -> int:
    return 4 * scalings + sum((inputs + 8) * outputs for inputs, outputs in pairwise(sizes))


def pooled(X: np.ndarray) -> np.ndarray:
    """Large square images are averaged 2 x 2, which leaves bytes for four times the units."""
    side = isqrt(X.shape[1])
    if side < 16 or side % 2 or side * side != X.shape[1]:
        return X.astype(np.float32)
    blocks = X.reshape(-1, side // 2, 2, side // 2, 2)
    return blocks.mean(axis=(2, 4), dtype=np.float32).reshape(len(X), -1)


def _descend(
    inputs: np.ndarray, y: np.ndarray, sizes: list[int], seed: int, deviation: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """AdamW on the cross-entropy, with noise on the inputs and a rate that falls to zero."""
    rng = np.random.default_rng(seed)
    layers = [
        (rng.standard_normal(shape, np.float32) / shape[0] ** 0.5, np.zeros(shape[1], np.float32))
        for shape in pairwise(sizes)
    ]
    parameters = [array for layer in layers for array in layer]
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    noise = deviation * rng.standard_normal((64 * BATCH, sizes[0]), np.float32)
    for step in range(STEPS):
        rows = rng.integers(len(y), size=BATCH)
        values = [inputs[rows] + noise[rng.integers(len(noise), size=BATCH)]]
        for weights, biases in layers[:-1]:
            values.append(np.maximum(values[-1] @ weights + biases, 0))
        scores = values[-1] @ layers[-1][0] + layers[-1][1]
        error = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(BATCH), y[rows]] -= 1
        gradients: list[np.ndarray] = []
        for (weights, _), below in zip(layers[::-1], values[::-1], strict=True):
            gradients[:0] = [below.T @ error, error.sum(axis=0)]
            if below is not values[0]:
                error = error @ weights.T * (below > 0)
        rate = RATE * min((step + 1) / 200, 1 - step / STEPS)
        for array, gradient, (mean, square) in zip(parameters, gradients, moments, strict=True):
            # The tiny constants keep dead units out of slow subnormal numbers.
            mean += 0.1 * (gradient + 1e-15 - mean)
            square += 0.01 * (gradient * gradient + 1e-12 - square)
            array -= rate * (mean / np.sqrt(square) + DECAY * array)
    return layers
