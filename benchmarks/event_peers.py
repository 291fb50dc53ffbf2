"""What else a maker might put behind a motion trigger: templates, or a small network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from wand_streams import RATE_HZ

from bitgist._classify.examples import EventDataset
from bitgist._classify.gesture import Gestures, make_examples
from bitgist._classify.scoring import Fire
from bitgist._core.model import Model

BAND = 6  # frames by which a warping path may leave the diagonal
ACCEPTED = 0.95  # of the training gestures lie this near to another of their class
UNIT = 256  # of a logit, since scores are integers
STEPS = 1200  # of a network's training


def warped_distances(frames: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """Dynamic time warping of each (time, channel) array with each template."""
    length = frames.shape[1]
    above = np.full((length + 1, len(frames), len(templates)), np.inf, np.float32)
    above[0] = 0
    for row in range(length):
        costs = np.full_like(above, np.inf)
        for column in range(max(0, row - BAND), min(length, row + BAND + 1)):
            step = sum(
                np.abs(frames[:, row, channel, None] - templates[:, column, channel])
                for channel in range(frames.shape[2])
            )
            costs[column + 1] = step + np.minimum(
                costs[column], np.minimum(above[column], above[column + 1])
            )
        above = costs
    return above[-1]


def templates(dataset: EventDataset, budget: int) -> Callable[[np.ndarray], list[Fire]]:
    """The nearest int8 template by DTW, on bitgist's trigger and segments, if it is near enough."""
    input, shapes, labels = dataset.input, [], []

    def shapes_of(frames: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(frames[..., : input.channels] / 16), -128, 127).astype(np.float32)

    for clip in dataset.clips:
        scan = input.scan(np.pad(clip.samples, ((RATE_HZ, RATE_HZ), (0, 0)), "edge"))
        if len(scan.ends):
            shapes.append(shapes_of(scan.observed.frames)[scan.lengths.argmax()])
            labels.append(clip.label)
    chosen = np.random.default_rng(0).permutation(len(shapes))[: budget // (shapes[0].size + 1)]
    kept, labels = np.array(shapes)[chosen], np.array(labels)[chosen]
    among = warped_distances(kept, kept)
    among[(labels[:, None] != labels) | np.eye(len(kept), dtype=bool)] = np.inf
    nearest, fires = among.min(axis=1), ~np.array(dataset.background)[labels]
    # A handful of examples shows less spread than use will.
    limit = np.quantile(nearest[fires], ACCEPTED) * (1 + 4 / fires.sum())

    def follow(samples: np.ndarray) -> list[Fire]:
        scan, found = input.scan(samples), [Fire(-RATE_HZ, 0)]
        distances = warped_distances(shapes_of(scan.observed.frames), kept)
        for end, length, row in zip(scan.ends, scan.lengths, distances, strict=True):
            fresh = end - max(length, RATE_HZ // 2) >= found[-1].sample
            if fresh and row.min() <= limit and fires[row.argmin()]:
                found.append(Fire(int(end), int(labels[row.argmin()])))
        return found[1:]

    return follow


class Logits:
    """Stands where a model's motifs do."""

    table_gain = 0

    def __init__(self, network: Any, classes: int) -> None:
        self.network, self.classes = network, classes

    def scores(self, frames: np.ndarray) -> np.ndarray:
        logits = self.network.scores(frames) if len(frames) else np.empty((0, self.classes))
        return np.rint(logits * UNIT).astype(int)


class Networks(Gestures):
    """An int8 convolutional network. The trigger, the examples and the decision are bitgist's."""

    def fit(self, dataset: EventDataset, budget: int, seed: int, progress: Callable) -> Model:
        from cnn.training import fit, unvaried

        frames, labels = make_examples(dataset, np.random.default_rng(seed))
        logits = Logits(fit(frames, labels, budget, seed, STEPS, unvaried), len(dataset.classes))
        return Model.of_motifs(dataset.input, logits, dataset.classes, 1 / UNIT)
