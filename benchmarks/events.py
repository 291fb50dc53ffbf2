"""What fires on streams of gestures, beside a small convolutional network on the same windows.

python benchmarks/events.py DATA [--seed N] [--no-network] [--only PART...]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import wand_streams as streams
from markdown_table import print_table
from wand_streams import GESTURES, RATE_HZ

from bitgist._classify.events import train_events
from bitgist._classify.examples import Budget, EventDataset, Progress
from bitgist._classify.gesture import Gestures, make_examples
from bitgist._classify.scoring import Fire, LabelledSignal, Score, fires_of, score
from bitgist._classify.validation import Training
from bitgist._cluster.design import design_sketcher
from bitgist._commands.clips import gather_clips
from bitgist._commands.evaluate import Evaluation
from bitgist._core.front_ends.motion import Motion
from bitgist._core.input import Input
from bitgist._core.model import Model, thresholds_of
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions

BUDGET = 32768
UNIT = 256  # of a network's logit, since scores are integers
STEPS = 1500  # of a network's training
GRAVITY = 9.80665  # the streams are in m/s^2, and `import` converts that to g
PEOPLE = ("p13", "p16", "p17")  # who have the most clips of every gesture
APART = "3 to 4 s apart"
CONDITIONS = {
    APART: {},
    "1 s apart": {"pause_s": (1, 1)},
    "trimmed, and 0.25 s apart": {"pause_s": (0.25, 0.25), "trimmed": True},
    "each turned by 20 degrees": {"degrees": 20},
    "0.3 m/s^2 of tremble in the pauses": {"noise": 0.3},
}
OTHER = "deliberate other motions"
PARTS = "arm", "drawn", "wand", "none", "few", "people", "pico"


class Logits:
    """Stands where a model's motifs do."""

    table_gain = 0

    def __init__(self, network: Any) -> None:
        self.network = network

    def scores(self, frames: np.ndarray) -> np.ndarray:
        return np.rint(self.network.scores(frames) * UNIT).astype(int)


class Networks(Gestures):
    """An int8 network. Its windows, examples, decision and choice of threshold are bitgist's."""

    timing = Gestures.timing._replace(threshold=0.1)  # label smoothing keeps its leads small

    def fit(self, dataset: EventDataset, budget: Budget, seed: int, progress: Progress) -> Model:
        from cnn.training import fit, unvaried

        frames, labels = make_examples(dataset, np.random.default_rng(seed))
        logits = Logits(fit(frames, labels, budget.room, seed, STEPS, unvaried))
        return Model.of_motifs(dataset.input, logits, dataset.classes, 1 / UNIT)


class Contest:
    """Trains bitgist as `import` and `train --events` do, and a network of the same bytes."""

    def __init__(self, data: Path, seed: int, network: bool) -> None:
        self.data, self.seed, self.network = data, seed, network
        self.six_channels: Model | None = None

    def trained(self, takes: list[Take], folds: bool = False) -> dict[str, Training]:
        """The folds only measure: without them the model is the same."""
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder))
            workspace.takes.add_all(takes)
            clips = gather_clips(workspace, workspace.takes.all())

        def fit(learner: Gestures, budget: int, folds: bool) -> Training:
            units = clips.units if folds else np.zeros_like(clips.units)
            return train_events(
                learner, clips.dataset, units, clips.origins, budget, self.seed, _ignore
            )

        began, found = time.process_time(), {"bitgist": fit(Gestures(), BUDGET, folds)}
        took, size = time.process_time() - began, len(found["bitgist"].model.to_bytes())
        print(f"{len(takes)} takes: {size:,} bytes, {took:.0f} CPU seconds", file=sys.stderr)
        return found | ({"network": fit(Networks(), size, False)} if self.network else {})

    def files(self, name: str) -> None:
        """The test files, as `evaluate` scores them."""
        found = self.trained(_takes([self.data / name / "train"]), folds=True)
        if found["bitgist"].model.input.channels == 6:
            self.six_channels = found["bitgist"].model
        test = _takes([self.data / name / "test"])
        tests = {name: test}
        if not any(take.first_row for take in test):
            # As if a label column had marked each whole file, so that no repeat is looked for.
            tests[f"{name}, one event a file"] = [replace(take, first_row=1) for take in test]
        keys = "hit", "wrong", "missed", "repeated", "false"
        for title, takes in tests.items():
            events = [Evaluation(t.model).of(takes)["events"] for t in found.values()]
            rows = [
                [who, *(str(own[key]) for key in keys), f"{own['delay_s']:.2f} s"]
                for who, own in zip(found, events, strict=True)
            ]
            print_table([f"{title}, of {events[0]['expected']}", *keys, "delay"], rows)
        _say_forecast(found["bitgist"])

    def wand(
        self, part: str, labels: tuple[str, ...], person: str = "", most: int | None = None
    ) -> list[Path]:
        folders = (self.data / "wand" / part / label for label in labels)
        return [path for each in folders for path in sorted(each.glob(f"{person}*.csv"))[:most]]

    def spells(
        self, title: str, splits: list[tuple[list[Path], list[Path]]], whole: bool = True
    ) -> None:
        """A model for each split of the wand's files. Their results are added."""
        quiet = self.quiet_streams() if whole else {}
        conditions = CONDITIONS if whole else dict(list(CONDITIONS.items())[:3:2])
        results: dict[str, dict[str, Score]] = {}
        for train, test in splits:
            clips = streams.clips(test)
            played = {name: streams.joined(clips, 1, **how) for name, how in conditions.items()}
            found = self.trained(_labelled(train), folds=len(splits) == 1)
            for who, trained in found.items():
                own = results.setdefault(who, {})
                for name, stream in (played | quiet).items():
                    own[name] = own.get(name, Score()) + _scored(trained.model, stream)

        def row(name: str, measure: str, cell: Callable[[Score], str]) -> list[str]:
            return [name, *(cell(own[measure]) for own in results.values())]

        first = results["bitgist"]
        rows = [
            row(name, name, lambda s: f"{s.count('hit')} ({s.count('wrong')})")
            for name in conditions
        ]
        rows += [
            row(
                f"false fires a minute, {name} ({first[name].minutes:.0f} min)",
                name,
                lambda s: f"{s.false_per_hour / 60:.2f} ({s.count('false')})",
            )
            for name in quiet
            if name != OTHER
        ]
        if whole:
            count = len(splits) * len(quiet[OTHER].expected)
            rows.append(row(f"fires on {count} {OTHER}", OTHER, lambda s: str(s.count("false"))))
        trimmed = "trimmed, and 0.25 s apart"
        rows.append(
            row("delay after the motion, s", trimmed, lambda s: f"{median(s.delays_s):.2f}")
        )
        print_table([f"{title}: hit (wrong), of {first[APART].expected}", *results], rows)
        if len(splits) == 1:
            _say_forecast(found["bitgist"])

    def quiet_streams(self) -> dict[str, LabelledSignal]:
        worn = streams.wrist(sorted(self.data.glob("watch/test/*/*.csv")))
        return {
            "worn": LabelledSignal(np.vstack(worn), []),
            "handled": streams.handled(worn, 1),
            "up_and_go": streams.walking(sorted(self.data.glob("up_and_go/test/*.csv"))),
            OTHER: streams.joined(streams.clips(self.wand("test", ("none",))), 1),
        }

    def on_pico(self) -> None:
        """The model of `drawn`, at its own pace and at the quickest that training ever chooses."""
        from classify_motion import LABELS, stream_cycles

        model = (
            self.six_channels or self.trained(_takes([self.data / "drawn/train"]))["bitgist"].model
        )
        test = _takes([self.data / "drawn/test/d8"])
        samples = model.input.quantise(np.concatenate([take.samples for take in test]) / GRAVITY)
        frames, rows = model.input.layout.frames, []
        for frame, hop in (model.input.window // frames, model.input.hop), (2, 8):
            input = Input(6, frames * frame, hop, 50, front_end=Motion(frame, False))
            paced = replace(model, encoder=replace(model.encoder, input=input))
            summary = input.suited("summary", input.window, hop)
            sketcher = design_sketcher(summary, summary.extract(summary.windows(samples)))
            some = samples[: input.window + (LABELS - 1) * hop]
            cycles = *stream_cycles(paced, some), stream_cycles(paced, some, sketcher)[1]
            rows.append([f"{hop / 50} s", *(f"{each * 50 / hop / 125e6:.2%}" for each in cycles)])
        head = "a window every", "model", "with the decision and sampling", "and a sketch"
        print_table(head, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds arm, drawn, wand, watch and up_and_go")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-network", action="store_true", help="it needs PyTorch")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    contest = Contest(args.data, args.seed, not args.no_network)
    wand = contest.wand
    train, test = wand("train", GESTURES), wand("test", GESTURES)

    for name in sorted({"arm", "drawn"}.intersection(args.only)):
        contest.files(name)
    if "wand" in args.only:
        contest.spells("gestures only", [(train, test)])
    if "none" in args.only:
        contest.spells("with `none` takes", [(train + wand("train", ("none",)), test)])
    if "few" in args.only:
        splits = [(wand("train", GESTURES, p, 5), wand("test", GESTURES, p)) for p in PEOPLE]
        contest.spells("five clips a gesture", splits)
    if "people" in args.only:
        splits = [
            (
                [path for path in train if not path.name.startswith(person)],
                [path for path in train + test if path.name.startswith(person)],
            )
            for person in sorted({path.name[:3] for path in train + test})
        ]
        contest.spells("each person held out", splits, whole=False)
    if "pico" in args.only:
        contest.on_pico()


def _takes(paths: list[Path]) -> list[Take]:
    return list(read_takes(paths, ReadOptions()))


def _labelled(paths: list[Path]) -> list[Take]:
    return [replace(take, label=path.parent.name) for path in paths for take in _takes([path])]


def _scored(model: Model, stream: LabelledSignal) -> Score:
    assert set(model.input.units) == {"g"}
    fires = [
        Fire(sample, GESTURES.index(model.classes[label]))
        for sample, label in fires_of(model.follow(model.input.quantise(stream.samples / GRAVITY)))
    ]
    return score(stream.expected, fires, len(stream.samples), RATE_HZ)


def _say_forecast(trained: Training) -> None:
    assert trained.trial
    found = trained.trial.score(thresholds_of(trained.model))
    print(
        f"\n`train` printed {found.count('hit')} hits of {found.expected}, "
        f"and {found.false_per_hour:.1f} "
        f"false fires an hour (at most {found.false_per_hour_at_most:.0f})."
    )


def _ignore(_: object) -> None:
    pass


if __name__ == "__main__":
    main()
