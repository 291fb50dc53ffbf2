"""How `train` reads its flags, and what it chooses without any."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import machines
import made_up
from bitgist._commands.clips import why_events
from bitgist._commands.demo import GESTURES, perform
from bitgist._core.model import is_background
from bitgist._folder.takes import Take


@pytest.fixture
def imported(bitgist_cli, tmp_path):
    bitgist_cli("import", made_up.write_recordings(tmp_path / "data", takes=2, seconds=4))
    return bitgist_cli


def test_a_model_can_be_made_for_another_rate_than_the_takes(imported):
    trained = imported("train", "--rate", 62.5, "--budget", "2k", "--features", "summary")
    assert (trained["features"], trained["accuracy"]) == ("summary", 1)
    assert imported("inspect", imported.folder / "model.bitgist")["rate_hz"] == 62.5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rate", "1e12"], "Hz"),
        (["--events", "--window", "64"], "leave out --window"),
        (["--no-events", "--background", "idle"], "--background is for events"),
        (["--features", "sound"], "one channel"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(imported, flags, cause):
    assert cause in imported.refusal("train", *flags)
    assert not (imported.folder / "model.bitgist").exists()


def write(path, rows, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=machines.AXES).assign(**columns).to_csv(path, index=False)


@pytest.mark.slow
def test_bearing_faults_get_the_vibration_features_unasked(bitgist_cli, tmp_path):
    for number, (label, rows) in enumerate(machines.bearings(6, 4)):
        write(tmp_path / f"data/{label}/{number}.csv", rows.round(4))
    bitgist_cli("import", tmp_path / "data", "--rate", 1600)
    plain, chosen = bitgist_cli("train", "--features", "summary"), bitgist_cli("train")
    assert chosen["features"] == "vibration" and chosen["accuracy"] > plain["accuracy"] + 0.15
    assert {trial["features"] for trial in chosen["tried"]} == {"summary", "vibration"}
    assert plain["tried"] == [] and chosen["why_events"] is None
    bitgist_cli("deploy", "--port", "virtual")
    scored = bitgist_cli(
        "evaluate", tmp_path / "data", "--rate", 1600, "--port", "virtual", "--limit", 4
    )
    assert scored["mismatches"] == 0


def test_quick_changes_of_label_are_learned_and_followed(bitgist_cli, tmp_path):
    rng, labels = np.random.default_rng(0), list(made_up.GESTURES)
    for number in range(4):
        parts = [(name, made_up.gesture(name, 3, rng.integers(99))) for name in labels * 2]
        parts = [(name, rows[: rng.integers(70, 110)]) for name, rows in parts]
        names = np.concatenate([[name] * len(rows) for name, rows in parts])
        write(tmp_path / f"data/{number}.csv", np.vstack([rows for _, rows in parts]), label=names)
    bitgist_cli("import", tmp_path / "data", "--rate", 50)
    trained = bitgist_cli("train", "--features", "summary", "--budget", "4k")
    assert trained["across"] and trained["hop"] == trained["window"] // 8
    assert trained["steady"]["accuracy"] > 0.75 and trained["steady"]["delay_s"] < 0.5
    assert trained["model_bytes"] <= 4096 and bitgist_cli("report")["stale"] == []


def takes_of(pieces, unbroken=False):
    starts = np.cumsum([0, *(len(rows) for _, rows in pieces)]) * unbroken
    return [
        Take(label, samples=rows, names=machines.AXES, rate_hz=50, first_row=int(start))
        for (label, rows), start in zip(pieces, starts, strict=False)
    ]


def test_single_gestures_and_stretches_between_rests_are_events():
    pieces = perform([*GESTURES] * 3, 1)
    assert "rest between" in why_events(takes_of(pieces, unbroken=True))
    clips = [
        (pieces[at][0], np.vstack([pieces[at - 1][1][-30:], pieces[at][1], pieces[at + 1][1][:30]]))
        for at in range(1, len(pieces), 2)
    ]
    assert "one motion" in why_events(takes_of(clips))
    assert not why_events([replace(take, rate_hz=None) for take in takes_of(clips)])


def test_activities_are_steady_as_clips_back_to_back_or_long_between_rests():
    moving = [name for name in made_up.GESTURES if name != "idle"]
    short = [(name, made_up.gesture(name, 2, seed)) for seed in range(4) for name in moving]
    assert not why_events(takes_of(short)) and not why_events(takes_of(short, unbroken=True))
    names = [name for each in moving * 3 for name in (each, "idle")]
    assert not why_events(takes_of([(name, made_up.gesture(name, 20)) for name in names], True))


def test_a_background_is_known_by_its_name():
    silent = ["Unknown", "still", "not-wake-word", "_background_noise_", "no_gesture", "not_wave"]
    events = ["no", "wave", "not now", "nothing else", "noise maker"]
    assert [name for name in silent + events if is_background(name, events)] == silent
