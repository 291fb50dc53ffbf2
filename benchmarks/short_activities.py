"""Activities of a second or two, played unbroken: `train` with no flags, beside a small network.

    python benchmarks/short_activities.py DATA [--seeds N]

DATA holds up_and_go/. The network needs PyTorch.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from markdown_table import print_table

from bitgist import Folder
from bitgist._commands.datasets import gather
from bitgist._core.front_ends.motion import Motion
from bitgist._core.model import Model
from bitgist._folder.inputs import Shape
from bitgist._folder.windows import unbroken
from bitgist._folder.workspace import Workspace

NETWORK_WINDOWS, NETWORK_FRAMES = (64, 128), 32
NETWORK_BYTES, NETWORK_STEPS = 32768, 1500

Follow = Callable[[np.ndarray], np.ndarray]  # a recording's label after each of its windows


def shown(model: Model, samples: np.ndarray) -> np.ndarray:
    return np.array([verdict.label for verdict in model.follow(samples)])


def network(train: Workspace, model: Model, window: int, seed: int) -> tuple[Model, Follow]:
    """It learns from windows across changes of label too, and shows each window's best class."""
    from cnn.training import fit

    examples = gather(train, train.takes.all(), Shape(window, model.input.hop)).examples
    front = Motion(window // NETWORK_FRAMES)
    frames = front.frames(examples.samples(np.arange(len(examples.labels))))
    fitted = fit(frames, examples.labels, NETWORK_BYTES, seed, NETWORK_STEPS)

    def follow(samples: np.ndarray) -> np.ndarray:
        return fitted.scores(front.frames(examples.input.windows(samples))).argmax(axis=1)

    return Model.of_motifs(examples.input, None, examples.classes), follow


def figures(test: Workspace, model: Model, follow: Follow) -> list[float]:
    """Percent right at the ends of windows and at every sample, and changes a minute."""
    takes, input, at_ends, always, changes = test.takes.all(), model.input, [], [], 0
    for run, samples, borders in unbroken(takes, input):
        truth = np.repeat([model.classes.index(takes[at].label) for at in run], np.diff(borders))
        truth, labels = truth[input.window - 1 :], follow(samples)
        at_ends += list(labels == truth[:: input.hop])
        always += list(np.repeat(labels, input.hop)[: len(truth)] == truth)
        changes += np.count_nonzero(np.diff(labels))
    minutes = len(always) / input.rate_hz / 60
    return [100 * np.mean(at_ends), 100 * np.mean(always), changes / minutes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    found: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        train, test = (Workspace(Path(scratch, part)) for part in ("train", "test"))
        for each in train, test:
            Folder(each.folder).import_files(args.data / "up_and_go" / each.folder.name)
        for seed in range(args.seeds):
            Folder(train.folder).train(seed=seed)
            model = train.load("model")
            entries = {"bitgist, no flags": (model, partial(shown, model))}
            for window in NETWORK_WINDOWS:
                entries[f"int8 network, {window} samples"] = network(train, model, window, seed)
            for name, entry in entries.items():
                found.setdefault(name, []).append(figures(test, *entry))
    rows = [[name, *(f"{x:.1f}" for x in np.mean(own, axis=0))] for name, own in found.items()]
    head = ["up_and_go", "right at each window, %", "right at each sample, %", "changes a minute"]
    print_table(head, rows)


if __name__ == "__main__":
    main()
