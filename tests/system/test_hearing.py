"""From recordings of made-up sound to events, labels and states, on host and board."""

import ast
import json
import re
import struct
from zlib import crc32

import numpy as np
import pytest

import bitgist
import made_up_sound
from bitgist._classify.scoring import fires_of
from bitgist._classify.sound_augment import MEASURED, talk_windows
from bitgist._cli.main import main
from bitgist._core.model import Model
from bitgist._folder.workspace import Workspace
from bitgist._report import events
from bitgist_shared import verdicts
from kernel_cases import DRIVER
from made_up_sound import UNTAUGHT, WORDS, clap, counts, machine, spoken, word, write
from rig import ROOT, firmware
from rig.pico import pico


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three words and a clap, from one long recording each, at a phone's rate."""
    root, rng = tmp_path_factory.mktemp("words"), np.random.default_rng(1)
    recordings = made_up_sound.write_words(root / "recordings", rate=22050)
    claps = spoken([clap(rng, 22050) for _ in range(10)], rng, 22050)[0]
    write(recordings / "clap/take.wav", claps, 22050)
    for command in ["import", str(recordings)], ["train", "--budget", "10k"]:
        assert main(["-C", str(root / "work"), *command]) == 0
    return root / "work"


@pytest.fixture(scope="module")
def model(folder):
    return Model.from_bytes((folder / "model.bitgist").read_bytes())


def heard(model, samples):
    return [model.classes[fire.label] for fire in fires_of(model.follow(samples[:, None]))]


@pytest.mark.parametrize(("gain", "noise"), [(1, 20), (0.1, 2), (1, 200), (1, 0)])
def test_each_sound_fires_once_at_any_level(model, gain, noise):
    rng, names = np.random.default_rng(2), [*WORDS, "clap"] * 3
    sounds = [gain * (word(WORDS[name], rng) if name in WORDS else clap(rng)) for name in names]
    assert (model.input.front_end.name, model.input.rate_hz) == ("sound", 16000)
    assert heard(model, spoken(sounds, rng, noise=noise)[0]) == names


def test_noise_and_an_untaught_word_fire_nothing(model):
    rng = np.random.default_rng(3)
    noises = [machine(hertz, 20, rng) for hertz in (50, 700)]
    noises += [counts(rng.normal(0, size, 320_000)) for size in (0, 3, 3000)]
    noises.append(spoken([word(UNTAUGHT, rng) for _ in range(5)], rng)[0])
    assert [heard(model, noise) for noise in noises] == [[]] * len(noises)


def test_train_counts_false_fires_in_hours_of_talk(folder, model):
    events = json.loads((folder / "training.json").read_text())["events"]
    assert events["minutes"] > 120
    assert events["false_per_hour"] <= 5 and events["false_per_hour_at_most"] > 4
    frames = talk_windows(MEASURED, model.input, 1, np.random.default_rng(8))
    assert np.mean(model.motifs.scores(frames).argmax(axis=1) == model.classes.index("none")) > 0.99


def test_the_report_shows_three_spectrograms_of_each_class(folder):
    [section] = events.sounds(Workspace(folder))
    assert len(section.findall(".//svg")) == 12
    assert sum(path.get("d").startswith("M") for path in section.iter("path")) == 12 * 7


def test_the_pico_gives_the_hosts_frames_bits_scores_and_events(model):
    rng = np.random.default_rng(4)
    samples = np.pad(spoken([word(WORDS["oil"], rng)], rng, pause=0.55)[0], (0, 4000))[:, None]
    assert heard(model, samples[:, 0]) == ["oil"]
    script = DRIVER.with_name("sound_driver.py").read_bytes()
    given = {"model": model.to_bytes(), "samples": samples.tobytes(), "sound_driver.py": script}
    with pico(firmware.files() | given, paced=False) as chip:
        printed = chip.run("import sound_driver; print(sound_driver.listen())", 900)
    sums, scores, fields = zip(*ast.literal_eval(printed), strict=True)

    observed, bits = model.input.scan(samples).observed, model.motifs.measurements
    assert bits.positions == 32  # a board keeps them in a word, the newest lowest
    planes = np.ascontiguousarray(bits.with_inverses(bits.planes(observed.frames)).T, ">u4")
    planes = np.packbits(np.unpackbits(planes.view("u1"), axis=1), axis=1, bitorder="little")
    expected = zip(np.ascontiguousarray(observed.frames), planes, strict=True)
    assert list(sums) == [(crc32(frames), crc32(words)) for frames, words in expected]
    assert list(scores) == model.judge_observed(observed).scores.tolist()
    assert [struct.unpack(verdicts.LAYOUT, each) for each in fields] == model.follow(samples)


def test_the_tutorial_ends_with_a_line_for_each_word(bitgist_cli, tmp_path, monkeypatch):
    rng, names = np.random.default_rng(7), ("lights_on", "lights_off", "fan")
    for name, formants in zip(names, WORDS.values(), strict=True):
        write(
            tmp_path / f"said/{name}.wav", spoken([word(formants, rng) for _ in range(5)], rng)[0]
        )
    write(tmp_path / "said/none.wav", spoken([word(UNTAUGHT, rng) for _ in range(3)], rng)[0])
    write(tmp_path / "later.wav", spoken([word(each, rng) for each in WORDS.values()], rng)[0])
    added = dict.fromkeys(("flash", "doctor"), ("--port", "virtual")) | {
        "record": ("--replay", "said"),
        "train": ("--budget", "6k"),
        "deploy": ("--replay", "later.wav"),
    }
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/first-words.md").read_text(encoding="utf-8")
    for line in re.findall(r"^bitgist (.*)", page, re.MULTILINE):
        command, *arguments = line.split()
        ran = bitgist_cli.run(command, *arguments, *added[command])
        assert ran.status == 0, (line, ran.err)
    assert tuple(re.findall(r"^(\w+)\t", ran.out, re.MULTILINE)) == names


def test_steady_noises_become_labels_and_states(bitgist_cli, tmp_path):
    rng, hums = np.random.default_rng(5), {"fan": 120, "pump": 400, "drill": 900}
    for name, hertz in hums.items():
        for take in range(3):
            write(tmp_path / f"train/{name}/{take}.wav", machine(hertz, 6, rng))
        write(tmp_path / f"test/{name}/quiet.wav", machine(hertz, 4, rng) // 10)
    bitgist_cli("import", tmp_path / "train")
    trained = bitgist_cli("train", "--budget", 6000)
    assert trained["features"] == "sound" and "events" not in trained
    write(tmp_path / "test/room/still.wav", counts(rng.normal(0, 5, 64_000)))
    found = bitgist_cli("evaluate", tmp_path / "test")
    assert (found["accuracy"], found["unknown"], found["untaught"]["unknown"]) == (1, 0, 1)

    bitgist_cli("sketch", tmp_path / "train")
    assert bitgist_cli("cluster", "-k", 3)["weights"] == pytest.approx([1 / 3] * 3, abs=0.05)


def test_the_estimator_takes_clips_of_floats():
    rng, names = np.random.default_rng(6), np.array([*WORDS] * 10)

    def clips():
        sounds = (
            spoken([word(WORDS[name], rng)], rng, pause=rng.uniform(0, 0.2))[0] for name in names
        )
        return np.array([np.pad(sound, (0, 12_000))[:12_000] for sound in sounds]) / 32768

    classifier = bitgist.TupleClassifier(budget=6000, features="sound", random_state=0).fit(
        clips(), names
    )
    assert classifier.score(clips() / 10, names) == 1
