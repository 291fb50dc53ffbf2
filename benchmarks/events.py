"""What fires on streams of wand gestures, beside templates and a small network.

python benchmarks/events.py DATA [--seed N] [--no-network]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import wand_streams as streams
from event_peers import Networks, templates
from markdown_table import print_table
from wand_streams import GESTURES, RATE_HZ

from bitgist._classify.events import EventTask
from bitgist._classify.examples import EventLearner
from bitgist._classify.gesture import find_repeats
from bitgist._classify.procedure import validate_and_fit
from bitgist._classify.scoring import Fire, LabelledSignal, Score, fires_of, score
from bitgist._commands.datasets import gather_clips
from bitgist._core.model import Model, Rule
from bitgist._folder.workspace import Workspace
from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions

BUDGET = 32768
GRAVITY = 9.80665  # the streams are in m/s^2, and `import` converts that to g
PEOPLE = ("p13", "p16", "p17")  # who have the most clips of every gesture
CONDITIONS = {
    "3 to 4 s apart": {},
    "1 s apart": {"pause_s": (1, 1)},
    "each turned by 20 degrees": {"degrees": 20},
    "0.3 m/s^2 of tremble in the pauses": {"noise": 0.3},
}
Follower = Callable[[np.ndarray], list[Fire]]


class Contest:
    """Trains bitgist as `import` and `train --events` do, and its peers on the same clips."""

    def __init__(self, seed: int, network: bool) -> None:
        self.seed, self.network = seed, network
        self.rule: Rule | None = None

    def followers(self, paths: list[Path]) -> dict[str, Follower]:
        """Each gives fires whose labels are indices of GESTURES."""
        with tempfile.TemporaryDirectory() as folder:
            workspace, began = Workspace(Path(folder)), time.process_time()
            workspace.takes.add_all(
                replace(take, label=path.parent.name)
                for path in paths
                for take in read_takes([path], ReadOptions(), _ignore)
            )
            clips = gather_clips(workspace, workspace.takes.all(), None, (), _ignore)

        def fitted(learner: EventLearner) -> Model:
            task = EventTask(learner, dataset, clips.units, clips.origins, BUDGET, self.seed)
            return validate_and_fit(task, _ignore).model

        dataset = clips.dataset
        model = fitted(clips.learner)
        assert set(model.input.units) == {"g"}
        took, size = time.process_time() - began, len(model.to_bytes())
        print(f"{len(paths)} clips: {size:,} bytes after {took:.0f} s of processor time")
        found = {"bitgist": _following(model), "DTW": templates(dataset, BUDGET)}
        if self.network and self.rule:
            network = Networks().fit(dataset, BUDGET, self.seed, _ignore)
            found["network"] = _following(replace(network, rule=self.rule))
        elif self.network:  # its threshold is chosen by validation, once, since it trains slowly
            network = fitted(Networks())
            found["network"], self.rule = _following(network), network.rule

        def in_units(follow: Follower) -> Follower:
            return lambda rows: [
                Fire(sample, GESTURES.index(model.classes[label]))
                for sample, label in follow(model.input.quantise(rows / GRAVITY))
            ]

        return {name: in_units(follow) for name, follow in found.items()}


def scored(follow: Follower, played: list[LabelledSignal]) -> Score:
    scores = (score(s.expected, follow(s.samples), len(s.samples), RATE_HZ) for s in played)
    return sum(scores, Score())


def measures(
    follow: Follower, gestures: list, silent: dict[str, list[LabelledSignal]]
) -> dict[str, Score]:
    played = {name: [streams.joined(gestures, 1, **how)] for name, how in CONDITIONS.items()}
    samples, expected = played["3 to 4 s apart"][0]
    # Most clips end with a moment of rest, so the delay is also taken from where the motion ends.
    repeats = (find_repeats(samples[start:end], RATE_HZ) for _, start, end in expected)
    moving = [e._replace(end=e.start + r[-1][1]) for e, r in zip(expected, repeats, strict=True)]
    played["motion"] = [LabelledSignal(samples, moving)]
    return {name: scored(follow, own) for name, own in (played | silent).items()}


def show(title: str, results: dict[str, dict[str, Score]], others: int) -> None:
    def row(name: str, cell: Callable[[Score], str], measure: str | None = None) -> list[str]:
        return [name, *(cell(own[measure or name]) for own in results.values())]

    def delay(found: Score) -> str:
        return f"{np.median(found.delays_s):.2f}"

    first = next(iter(results.values()))
    rows = [row(name, lambda found: f"{found.hit} ({found.wrong})") for name in CONDITIONS]
    rows += [
        row(
            f"false fires a minute, {name} ({first[name].minutes:.0f} min)",
            lambda found: f"{found.false_per_minute:.2f}",
            name,
        )
        for name in ("worn", "handled")
    ]
    rows += [
        row(f"fires on {others} deliberate other motions", lambda found: str(found.false), "other"),
        row("median delay after the clip ends, s", delay, "3 to 4 s apart"),
        row("median delay after the motion ends, s", delay, "motion"),
    ]
    print_table([f"{title}: once and right (wrong), of {first['motion'].expected}", *results], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds wand/ and watch/")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-network", action="store_true", help="it needs PyTorch")
    args = parser.parse_args()

    def files(part: str, label: str, person: str = "") -> list[Path]:
        return sorted((args.data / "wand" / part / label).glob(f"{person}*.csv"))

    def gestures(part: str, person: str = "", most: int | None = None) -> list[Path]:
        return [path for label in GESTURES for path in files(part, label, person)[:most]]

    worn = streams.wrist(sorted(args.data.glob("watch/test/*/*.csv")))
    others = streams.clips(files("test", "none"))
    silent = {
        "worn": [LabelledSignal(np.vstack(worn), [])],
        "handled": [streams.handled(worn, 1)],
        "other": [streams.joined(others, 1)],
    }
    contest, test = Contest(args.seed, not args.no_network), streams.clips(gestures("test"))
    for title, paths in (
        ("gestures only", gestures("train")),
        ("with `none` takes", gestures("train") + files("train", "none")),
    ):
        found = contest.followers(paths)
        show(title, {name: measures(f, test, silent) for name, f in found.items()}, len(others))

    pooled: dict[str, dict[str, Score]] = {}
    for person in PEOPLE:
        own = streams.clips(gestures("test", person))
        for name, follow in contest.followers(gestures("train", person, 5)).items():
            for measure, found in measures(follow, own, silent).items():
                total = pooled.setdefault(name, {})
                total[measure] = total.get(measure, Score()) + found
    show("five clips a gesture", pooled, len(PEOPLE) * len(others))


def _following(model: Model) -> Follower:
    return lambda samples: fires_of(model.follow(samples))


def _ignore(_: object) -> None:
    pass


if __name__ == "__main__":
    main()
