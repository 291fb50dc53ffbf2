"""Words during talk: hits and false fires an hour, beside a small convolutional network.

    python benchmarks/talk.py DATA WORK [--parts ten hundred own household]

DATA holds phrases/, digits/, speech/ and household/, each with train/LABEL/ and test/LABEL/, and
talk/ten_readers.flac. Models are trained by `bitgist import` and `bitgist train`, and kept in WORK.
"""

import argparse
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from cnn.network import Network
from listening.streams import words_in_noise
from markdown_table import print_table
from scipy.signal import resample_poly
from sound import Clips, taught

from bitgist._classify.events import clips_of, with_rests
from bitgist._classify.examples import EventDataset
from bitgist._classify.scoring import Expected, LabelledSignal, Played, Score
from bitgist._classify.sound import LEARNER, event_windows
from bitgist._core.front_ends import Observed, Scan, no_features
from bitgist._core.model import Model, background_of, thresholds_of
from bitgist_shared.verdicts import NONE

PARTS = ("ten", "hundred", "own", "household")
RUNS = 5
SPEEDS = (100, 90, 95, 105, 110)  # percent. The talk is too short to count rare fires in it once
NOISY_DB = (10, 10)
PEER_STEPS = 1500
ROOM_COUNTS = (3, 10, 30, 100)  # RMS, of 32,768

Listener = Callable[[Scan, list[Expected], int], Score]


def trained(paths: Iterable[Path], folder: Path, seed: int = 0) -> tuple[Model, dict[str, float]]:
    """The model of these clips, and what `train` printed and took."""
    for path in paths:
        (folder / "clips" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / "clips" / path.parent.name / path.name).write_bytes(path.read_bytes())
    model, costs = taught([folder / "clips"], folder / "work", "--seed", str(seed))
    return model, json.loads((folder / "work/training.json").read_text())["events"] | costs


def ours(model: Model) -> Listener:
    return lambda *stream: Played.of(model, *stream).score(thresholds_of(model))


def peer(model: Model, folder: Path) -> tuple[Listener, float]:
    """A network of the model's size, and its own estimate of false fires an hour.

    It has the model's frames, varied windows, talk and decision, and its threshold is set alike.
    """
    rng, input, train = np.random.default_rng(0), model.input, Clips.read(folder / "clips")
    clips = [
        clip
        for samples, name in zip(
            (each[:, None] for each in train.samples), train.labels, strict=True
        )
        for clip in clips_of(samples, model.classes.index(name), LEARNER.repeats(input, samples))
    ]
    nothing = model.classes.index("none")
    dataset = EventDataset(input, model.classes, tuple(background_of(model)), nothing, clips)
    if not (path := folder / "network.npz").exists():
        from cnn.training import fit, unvaried

        draws = [event_windows(dataset, rng)[:2] for _ in range(2)]
        frames, labels = map(np.concatenate, zip(*draws, strict=True))
        fit(frames, labels, len(model.to_bytes()), 0, PEER_STEPS, unvaried).save(path)
    network = Network.load(path)

    def played(scan: Scan, expected: list[Expected], samples: int) -> Played:
        scores = np.rint(network.scores(scan.observed.frames) / model.temperature).astype(int)
        kept = scores.argmax(axis=1) != nothing
        kept[1:] |= kept[:-1].copy()
        return Played(model, expected, samples, scan.ends[kept], scores[kept])

    streams = LEARNER.untaught(dataset, np.random.default_rng(1))
    scans = (Scan.regular(input, Observed(no_features(each), each)) for each in streams)
    untaught = [played(scan, [], int(scan.ends[-1])) for scan in scans]
    for threshold in np.arange(LEARNER.timing.threshold, 16, 0.05):
        rate = sum((each.score(threshold) for each in untaught), Score()).false_per_hour
        if rate <= LEARNER.false_per_hour:
            break
    return lambda *stream: played(*stream).score(threshold), rate


class Trials:
    """The streams that models of one set of words are played."""

    def __init__(self, data: Path, model: Model, test: Clips) -> None:
        self._input, rng = model.input, np.random.default_rng(0)
        samples = test.of(*model.classes)
        labels = np.array([model.classes.index(n) for n in test.labels if n in model.classes])
        parts = [
            LabelledSignal(samples[row][:, None], [Expected(labels[row], 0, len(samples[row]))])
            for row in rng.permutation(len(labels))
        ]
        self._quiet = self._scanned(with_rests(LEARNER, self._input, parts, rng))
        self._noisy = []
        if test.rate == 16000:
            noises = Clips.read(data / "speech/test", "*", "silence").samples
            self._noisy = self._scanned(words_in_noise(samples, labels, noises, rng, NOISY_DB))
        self._talk = [self._scanned([each]) for each in _talk(data, test.rate)]

    def _scanned(self, streams: Iterable[LabelledSignal]) -> list[tuple[Scan, list[Expected], int]]:
        return [(self._input.scan(each), expected, len(each)) for each, expected in streams]

    def figures(self, listen: Listener) -> list[float]:
        """Heard in quiet and in noise; false fires an hour as recorded and at all speeds."""
        quiet, noisy, *talk = (
            sum((listen(*stream) for stream in streams), Score())
            for streams in (self._quiet, self._noisy, *self._talk)
        )
        heard = [100 * each.count("hit") / (each.expected or np.nan) for each in (quiet, noisy)]
        return [*heard, talk[0].false_per_hour, sum(talk, Score()).false_per_hour]


@cache
def _talk(data: Path, rate: int) -> list[LabelledSignal]:
    samples, recorded = soundfile.read(data / "talk/ten_readers.flac", dtype="int16")
    played = (resample_poly(samples, 100 * rate // 8000, by * recorded // 8000) for by in SPEEDS)
    return [LabelledSignal(_counts(each), []) for each in played]


def _counts(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples).clip(-32768, 32767).astype(np.int16)[:, None]


def word_table(title: str, data: Path, runs: list[tuple[list[Path], Path, int, Clips]]) -> None:
    """Each run is its training clips, its folder, its seed and its test clips."""
    rows, peers = [], []
    for paths, folder, seed, test in runs:
        model, said = trained(paths, folder, seed)
        if not seed:
            trials = Trials(data, model, test)
            listen, rate = peer(model, folder)
            peers.append([*trials.figures(listen), rate])
        printed = said["false_per_hour"], said["false_per_hour_at_most"]
        rows.append([*trials.figures(ours(model)), *printed, said["seconds"]])
    named = [(folder.name, row) for (_, folder, _, _), row in zip(runs, rows, strict=True)]
    named += [("bitgist", np.mean(rows, axis=0)), ("CNN", [*np.mean(peers, axis=0), *[np.nan] * 2])]
    head = ["heard, %", "at 10 dB", "false an hour", "at five speeds", "printed", "bound", "CPU-s"]
    cells = [[name, *("" if np.isnan(x) else f"{x:.1f}" for x in row)] for name, row in named]
    print_table([f"{title}, {len(model.to_bytes()):,} bytes", *head], cells)


def household_table(data: Path, work: Path) -> None:
    """What a board shows for steady sounds, for a quiet room and for talk."""
    model, _ = taught([data / "household/train"], work / "household")
    rng, test = np.random.default_rng(0), Clips.read(data / "household/test")

    def shown(recordings: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([v.label for each in recordings for v in model.follow(_counts(each))])

    hertz = np.maximum(np.fft.rfftfreq(30 * test.rate, 1 / test.rate), 30)
    spectra = (np.fft.rfft(rng.normal(size=30 * test.rate)) * hertz**-by for by in (0, 0.5, 1))
    rooms = [n / n.std() * size for n in map(np.fft.irfft, spectra) for size in ROOM_COUNTS]
    own = [shown([samples]) for samples in test.samples]
    truth = np.repeat([model.classes.index(name) for name in test.labels], list(map(len, own)))
    played = {
        "the test clips": (np.concatenate(own), truth),
        "made-up quiet rooms": (shown(rooms), NONE),
        "talk": (shown([_talk(data, test.rate)[0].samples[:, 0]]), NONE),
    }
    rows = [
        [title, f"{np.mean(labels == right):.1%}", f"{np.mean(labels == NONE):.1%}"]
        for title, (labels, right) in played.items()
    ]
    print_table(["household", "right", "unknown"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    data, work = args.data.resolve(), args.work.resolve()
    phrases = [sorted(folder.iterdir()) for folder in sorted(data.glob("phrases/train/*"))]
    for part, count, seeds in ("ten", 10, RUNS), ("hundred", 100, 1):
        if part in args.parts:
            paths, test = (
                [p for own in phrases for p in own[:count]],
                Clips.read(data / "phrases/test"),
            )
            runs = [(paths, work / f"{part}-{seed}", seed, test) for seed in range(seeds)]
            word_table(f"3 phrases x {count} clips", data, runs)
    if "own" in args.parts:
        runs = []
        for turn, name in enumerate(
            sorted({p.stem.split("-")[0] for p in data.glob("digits/*/*/*")})
        ):
            digits = f"[{turn}{(turn + 5) % 10}]"
            paths = [
                p for i in range(5, 15) for p in data.glob(f"digits/train/{digits}/{name}-{i}.*")
            ]
            runs.append((paths, work / name, 0, Clips.read(data / "digits/test", f"{name}-*")))
        word_table("own voice, 2 digits x 10 clips", data, runs)
    if "household" in args.parts:
        household_table(data, work)


if __name__ == "__main__":
    main()
