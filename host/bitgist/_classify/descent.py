"""Fitting ladders by gradient descent, through their hard thresholds and 4-bit numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bitgist._classify.examples import Progress, softmax
from bitgist._core.arrays import Array
from bitgist._core.ladders import Ladders, Patches
from bitgist_shared.ladders import DENSE, RUNGS, TAPS

_PRUNING = (0.05, 0.5)  # the part of the run in which all but a unit's largest factors are dropped
_ROUNDING = 0.6  # from here on, the steps see the numbers as the board will
_SPARSE_RMS, _DENSE_RMS, _ROW_RMS = 4.2, 3.2, 2.5  # that use 4 bits well
_LEAST_VARIANCE = 400  # of a sum, so that one which hardly moves is not magnified

# For a count, that many fresh examples: float32 levels, and the probability of each class.
Draw = Callable[[int], tuple[Array, Array]]


class Schedule(NamedTuple):
    steps: int
    batch: int
    rate: float
    length: float = 1.6  # of a ladder, in deviations of its unit's sum
    foot: float = 1.0  # where it starts at first, in those deviations above the mean


class _Adam:
    """An array that is being learned."""

    def __init__(self, start: Array, pace: float) -> None:
        self.value, self._pace = start.astype(np.float32), pace
        self._mean, self._square = np.zeros((2, *start.shape), np.float32)

    def step(self, gradient: Array, rate: float) -> None:
        gradient = gradient + np.float32(1e-6)  # keeps the averages out of slow subnormal numbers
        self._mean *= 0.9
        self._mean += gradient
        self._square *= 0.99
        self._square += gradient * gradient
        self.value -= rate * self._pace * self._mean / np.sqrt(self._square)

    def keep(self, kept: Array) -> None:
        """Drop all but these entries of each row."""
        arrays = self.value, self._mean, self._square
        self.value, self._mean, self._square = (np.take_along_axis(a, kept, 1) for a in arrays)


class _Projections:
    """Each unit's factors on the inputs that it still reads."""

    def __init__(self, units: int, inputs: int, dense: bool, rng: np.random.Generator) -> None:
        self.factors = _Adam(rng.standard_normal((units, inputs)), 7)
        self.places = np.arange(units * inputs).reshape(units, inputs)  # in the flat matrix
        self._shape, self._rms = (units, inputs), _DENSE_RMS if dense else _SPARSE_RMS
        self._fewest = inputs if dense else min(inputs, TAPS)

    def prune(self, done: float) -> None:
        left = np.clip((_PRUNING[1] - done) / (_PRUNING[1] - _PRUNING[0]), 0, 1)
        count = round(self._fewest * (self._shape[1] / self._fewest) ** left**2)
        if count < self.places.shape[1]:
            kept = np.argpartition(-np.abs(self.factors.value), count - 1, axis=1)[:, :count]
            self.factors.keep(kept)
            self.places = np.take_along_axis(self.places, kept, 1)

    def matrix(self, rounded: bool) -> Array:
        """(units, inputs), after the factors are brought back to their size."""
        value = self.factors.value
        value *= self._rms * np.sqrt(value.shape[1] / np.vecdot(value, value))[:, None]
        value.clip(-7.49, 7.49, out=value)
        matrix = np.zeros(self._shape, np.float32)
        matrix.ravel()[self.places] = np.rint(value) if rounded else value
        return matrix


def fit_ladders(
    patches: Patches,
    draw: Draw,
    units: int,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Ladders, float]:
    """Ladders for the examples that `draw` gives, and the log-odds of one unit of their scores."""
    levels, targets = draw(16 * schedule.batch)
    levels = levels[np.ptp(targets, axis=1) > 0]  # made-up wild windows would swamp the deviations
    _, positions, inputs = patches.cut(levels[:1]).shape
    sample, classes = patches.cut(levels).reshape(-1, inputs), targets.shape[1]
    centre = sample.mean(axis=0)
    covariance = (sample - centre).T @ (sample - centre) / len(sample)
    table = patches.table.astype(np.float32)

    dense = patches.stride is None and not patches.row and inputs <= DENSE
    projections = _Projections(units, inputs, dense, rng)
    pitch = schedule.length / RUNGS
    # The rung that a sum stands on when the inputs are at their centre.
    offsets = _Adam(np.full(units, 1 - schedule.foot / pitch), 0.5 / pitch)
    rows, biases = _Adam(rng.normal(0, 0.7, (units, classes)), 7), _Adam(np.zeros(classes), 1)
    heat = _Adam(np.log([0.012 / units**0.5]), 0.3)
    usual = np.zeros(units, np.float32)
    for step in range(schedule.steps):
        done = step / schedule.steps
        if not step % (1 + schedule.steps // 100):
            projections.prune(done)
            progress(done)
        if rounded := done >= _ROUNDING:
            rows.value *= 1 + min(0.2, 25 / schedule.steps) * (_ROW_RMS / rows.value.std() - 1)
        rows.value.clip(-8.49, 7.49, out=rows.value)
        matrix = projections.matrix(rounded)
        entries = np.rint(rows.value) if rounded else rows.value
        # Each sum is measured in its own deviation, so only the direction of its factors counts.
        covariances, middles = matrix @ covariance, matrix @ centre
        variances = np.vecdot(covariances, matrix) + _LEAST_VARIANCE
        gains = np.rint(256 / pitch / np.sqrt(variances)).clip(1, 63) / 256
        feet = 4 * np.rint((middles - offsets.value / gains) / 4).clip(-512, 511)

        levels, targets = draw(schedule.batch)
        seen = patches.cut(levels).reshape(-1, inputs) - centre
        heights = (seen @ (matrix.T * gains)).reshape(-1, positions, units)
        heights += (middles - feet) * gains
        on_ladder = (heights > 0.5) & (heights < RUNGS + 0.5)  # elsewhere the gradient is 0
        passed = heights.clip(0, RUNGS, out=heights).astype(np.uint8)
        if positions == 1:
            values, slopes = passed[:, 0] * table[1], np.float32(1)
        else:
            values = table.take(passed.sum(axis=1, dtype=np.uint8))
            slopes = 1 / (values + 3)  # of the root
        usual += max(0.03, 1 / (step + 1)) * (values.mean(axis=0) - usual)
        values -= usual
        temperature = np.exp(heat.value[0])
        scores = values @ entries * temperature
        errors = np.maximum(softmax(scores + biases.value), 1e-9) - targets

        pulls = np.multiply(on_ladder, (errors @ entries.T * slopes)[:, None], out=heights)
        pulls, places = pulls.reshape(-1, units), projections.places
        turns = pulls.T @ seen
        along = (np.vecdot(turns, matrix) / variances)[:, None]
        rate = schedule.rate * min((step + 1) / min(100, schedule.steps / 10), 1 - done)
        projections.factors.step(turns.take(places) - covariances.take(places) * along, rate)
        offsets.step(np.ones(len(pulls), np.float32) @ pulls, rate)
        rows.step(values.T @ errors, rate)
        biases.step(errors.sum(axis=0), rate)
        heat.step(np.vdot(errors, scores)[None], rate)

    ladders = Ladders(
        patches,
        (places % inputs).astype(np.uint8),
        matrix.take(places).astype(np.int8),
        feet.astype(np.int32),
        (256 * gains).astype(np.int32),
        entries.astype(np.int8),
        np.rint(biases.value / temperature - usual @ entries).astype(np.int32),
    )
    return ladders, float(temperature)
