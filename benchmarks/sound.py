"""Spoken words: accuracy, bytes and cycles, beside an int8 convolutional network in C.

    python benchmarks/sound.py DATA WORK [--parts speech streams cycles pico_w digits few]

DATA holds speech/ and digits/, each with train/LABEL/ and test/LABEL/. Models are trained by
`bitgist import` and `bitgist train`, with no flags but the Pico W's, and kept in WORK.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from cnn.cycles import log_mel_cycles, network_cycles
from cnn.network import Network
from listening import peer, streams
from listening.cycles import a_second
from markdown_table import print_table
from scipy.signal import butter, lfilter

from bitgist._classify.scoring import NOTHING, Fire, LabelledSignal, Score, fires_of, score
from bitgist._classify.sound import LEARNER
from bitgist._commands.encoders import sketcher_for
from bitgist._core.model import Model, Timing, background_of
from bitgist._folder.workspace import Workspace

PARTS = ("speech", "streams", "cycles", "pico_w", "digits", "few")
PEER_THRESHOLDS = (1, 2, 3)  # log-odds: it has no validation to choose one by


class Clips(NamedTuple):
    paths: list[Path]
    samples: list[np.ndarray]
    labels: np.ndarray  # names
    rate: int

    @classmethod
    def read(cls, folder: Path, pattern: str = "*", label: str = "*") -> "Clips":
        paths = sorted(folder.glob(f"{label}/{pattern}"))
        samples = [soundfile.read(path, dtype="int16")[0] for path in paths]
        labels = np.array([path.parent.name for path in paths])
        return cls(paths, samples, labels, soundfile.info(paths[0]).samplerate)

    def of(self, *names: str) -> list[np.ndarray]:
        return [self.samples[row] for row in np.flatnonzero(np.isin(self.labels, names))]


def taught(sources: list[Path], folder: Path, *flags: str) -> tuple[Model, dict[str, float]]:
    """The default flow's model, and what `train` took."""
    command, costs = [sys.executable, "-m", "bitgist", "-C", str(folder)], folder / "costs.json"
    if not costs.exists():
        subprocess.run([*command, "import", *sources, "--json"], check=True, capture_output=True)
        with (
            open(folder / "train.log", "w") as log,
            subprocess.Popen([*command, "train", *flags], stdout=log, stderr=log) as train,
        ):
            _, status, used = os.wait4(train.pid, 0)
        if status:
            sys.exit(f"training failed; see {folder}/train.log")
        seconds = used.ru_utime + used.ru_stime
        costs.write_text(json.dumps({"seconds": seconds, "megabytes": used.ru_maxrss / 1024}))
    return Model.from_bytes((folder / "model.bitgist").read_bytes()), json.loads(costs.read_text())


def right(model: Model, samples: list[np.ndarray], labels: np.ndarray) -> float:
    called = LEARNER.best_classes(model, [clip[:, None] for clip in samples])
    return float(np.mean(np.array(model.classes)[called] == labels))


def trained_peer(folder: Path, path: Path) -> Network:
    """Training needs PyTorch, and minutes, so the result is kept."""
    if not path.exists():
        from cnn.hearing import fit_sound

        train = Clips.read(folder)
        labels = np.unique(train.labels, return_inverse=True)[1]
        fit_sound(peer.frames_of(train.samples, train.rate), labels, 32768).save(path)
    return Network.load(path)


def clip_table(model: Model, costs: dict[str, float], network: Network | None, test: Clips) -> None:
    thin = butter(1, [400, 3000], "bandpass", fs=test.rate)
    changes: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "as recorded": lambda clip: clip,
        "20 dB quieter": lambda clip: clip / 10,
        "through a thin microphone": lambda clip: lfilter(*thin, clip),
        "across a room": partial(streams.in_a_room, rate=test.rate),
    }
    names, rows = np.unique(test.labels), []
    for title, change in changes.items():
        clips = [np.rint(change(c)).clip(-32768, 32767).astype(np.int16) for c in test.samples]
        rows.append([title, f"{right(model, clips, test.labels):.1%}", ""])
        if network:
            called = names[network.predict(peer.frames_of(clips, test.rate))]
            rows[-1][-1] = f"{np.mean(called == test.labels):.1%}"
    rows.append(["bytes", f"{len(model.to_bytes()):,}", f"{network.bytes:,}" if network else ""])
    rows.append(["`train`", "{seconds:.0f} CPU-s, {megabytes:.0f} MB".format(**costs), ""])
    print_table([f"{test.paths[0].parents[2].name}, {len(clips):,} clips", "bitgist", "CNN"], rows)


def stream_table(model: Model, network: Network, test: Clips) -> None:
    rng, background = np.random.default_rng(0), background_of(model)
    words = [name for name, flag in zip(model.classes, background, strict=True) if not flag]
    labels = np.array([model.classes.index(name) for name in test.labels if name in words])
    noises, others = test.of("silence"), test.of("other")
    spoken = list(streams.words_in_noise(test.of(*words), labels, noises, rng))
    untaught = list(streams.words_in_noise(others, np.full(len(others), NOTHING), noises, rng))
    alone = list(streams.noise_alone(noises, rng))

    def row(title: str, listen: Callable[[np.ndarray], list[Fire]]) -> list[str]:
        def total(played: Iterable[LabelledSignal]) -> Score:
            each = (score(s.expected, listen(s.samples), len(s.samples), test.rate) for s in played)
            return sum(each, Score())

        found, noise = total(spoken), total(alone)
        shares = map(found.count, ("hit", "wrong", "missed", "repeated"))
        return [
            title,
            *(f"{count / found.expected:.1%}" for count in shares),
            f"{np.median(found.delays_s):.2f} s",
            f"{noise.false_per_hour / 60:.2f} ({noise.count('false')} in {noise.minutes:.0f} min)",
            f"{total(untaught).count('false') / len(others):.0%}",
        ]

    rows = [row("bitgist", lambda samples: fires_of(model.follow(samples)))]
    for threshold in PEER_THRESHOLDS:
        timing: Timing = LEARNER.timing._replace(threshold=threshold)
        listen = partial(peer.fires, network, rate=test.rate, background=background, timing=timing)
        rows.append(row(f"CNN, margin {threshold}", listen))
    head = ["once and right", "wrong", "missed", "twice", "delay", "false a minute", "untaught"]
    print_table([f"{len(labels):,} words in noise", *head], rows)


def cycle_table(model: Model, network: Network, test: Clips, folder: Path) -> None:
    sound, rows = np.concatenate(test.samples[:2])[test.rate // 4 :], []
    sketcher = sketcher_for(Workspace(folder), model.input)  # which `deploy` sends too
    assert sketcher
    for tier in "thumb", "viper":
        second = a_second(model, sound, tier, sketcher.to_bytes())
        cycles = second.frames, second.motifs, second.frames + second.motifs, second.whole
        rows.append([f"bitgist, `{tier}`", *map(_millions, cycles), f"{second.heap:,}"])
    frames = 50 * log_mel_cycles(sound, test.rate)
    timed = network_cycles(network, peer.frames_of(test.samples[:3], test.rate))
    for title, label in ("streamed", timed.streamed(peer.HOP)), ("whole windows", timed.window):
        rows.append([f"CNN, {title}", *map(_millions, (frames, 5 * label, frames + 5 * label))])
        rows[-1] += ["", ""]
    head = ["frames", "decisions", "both", "whole loop", "heap"]
    print_table([f"millions of cycles a second at {test.rate:,} Hz", *head], rows)


def few_table(data: Path, work: Path) -> None:
    """Each speaker's first five training clips of each digit, against that speaker's test clips."""
    speakers = sorted({path.stem.split("-")[0] for path in data.glob("digits/train/*/*")})
    scores = []
    for speaker in speakers:
        folder = work / "five" / speaker
        for path in data.glob(f"digits/train/*/{speaker}-[5-9].*"):
            (folder / "clips" / path.parent.name).mkdir(parents=True, exist_ok=True)
            (folder / "clips" / path.parent.name / path.name).write_bytes(path.read_bytes())
        model, costs = taught([folder / "clips"], folder / "work")
        test = Clips.read(data / "digits/test", f"{speaker}-*")
        scores.append(right(model, test.samples, test.labels))
    row = [f"{share:.1%}" for share in (*scores, np.mean(scores))] + [f"{costs['seconds']:.0f}"]
    print_table(["five clips a digit", *speakers, "mean", "CPU-s"], [["bitgist", *row]])


def _millions(cycles: float) -> str:
    return f"{cycles / 1e6:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    data, work = args.data.resolve(), args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    if {"speech", "streams", "cycles"} & set(args.parts):
        model, costs = taught([data / "speech/train"], work / "speech")
        network = trained_peer(data / "speech/train", work / "speech-network.npz")
        test = Clips.read(data / "speech/test")
        if "speech" in args.parts:
            clip_table(model, costs, network, test)
        if "streams" in args.parts:
            stream_table(model, network, test)
        if "cycles" in args.parts:
            cycle_table(model, network, test, work / "speech")
    if "pico_w" in args.parts:
        model, costs = taught([data / "speech/train"], work / "pico_w", "--board", "pico_w")
        clip_table(model, costs, None, Clips.read(data / "speech/test"))
    if "digits" in args.parts:
        model, costs = taught([data / "digits/train"], work / "digits")
        clip_table(model, costs, None, Clips.read(data / "digits/test"))
    if "few" in args.parts:
        few_table(data, work)


if __name__ == "__main__":
    main()
