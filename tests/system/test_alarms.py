"""From recordings of a healthy motor to an alarm, `accept`, drift and the report."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from html import unescape
from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
import soundfile

import bitgist
import machines
import made_up
from bitgist._cluster.alarm_log import read_log
from bitgist._folder.workspace import Workspace, read_stored
from kernel_cases.alarms import MOTOR
from rig import ROOT

FAULTY = MOTOR.scaled(1, 2.2)
VIRTUAL = ("--port", "virtual")


@pytest.fixture
def recording(tmp_path):
    def write(name, *parts):
        table = pd.DataFrame(np.concatenate(parts), columns=[f"{a} (g)" for a in machines.AXES])
        table.index = pd.Index(20 * table.index, name="time_ms")
        table.to_csv(path := tmp_path / f"{name}.csv", float_format="%.5f")
        return path

    return write


@pytest.fixture
def armed(bitgist_cli, recording):
    healthy = recording("healthy", MOTOR.run(150, 0), MOTOR.run(150))
    assert bitgist_cli("sketch", healthy, "--features", "vibration")["features"] == "vibration"
    found = bitgist_cli("cluster", "--names", "off,<on>", "--pin", 15, "--deploy", *VIRTUAL)
    assert found["warnings"] == []
    return bitgist_cli


def watched(cli, path):
    return [each["alarm"] for each in cli.lines("watch", "--replay", path)]


def test_an_alarm_is_shown_logged_explained_and_put_on_its_pin(armed, recording):
    assert armed("alarms")["alarms"] == []
    story = recording("story", MOTOR.run(20), FAULTY.run(30), MOTOR.run(30), FAULTY.run(30))
    seen = armed.lines("watch", "--replay", story)
    times = [b["time"] for a, b in pairwise(seen) if a["alarm"] != b["alarm"]]
    assert (armed.folder / "virtual-board/pin-15").read_text() == "1"
    first, second = armed("alarms")["alarms"]
    assert [first["start"], first["end"], second["start"]] == pytest.approx(times, abs=0.01)
    assert 20 < first["start"] < 35
    assert (first["state"], first["kind"], second["ending"]) == ("<on>", "machine", "power-off")
    low, _, high, *words = first["cause"].split()
    assert float(low) < MOTOR.shaft_hz < float(high)
    assert words[:2] + words[3:6] == ["Hz", "is", "dB", "above", "`<on>`"]

    armed("report")
    page = (armed.folder / "report.html").read_text("utf-8")
    assert "<on>" not in page
    assert first["cause"] in unescape(page)


@pytest.mark.parametrize("given", [False, True], ids=["lately", "replay"])
def test_accept_widens_the_baseline_and_undo_takes_it_back(armed, recording, given):
    slow, later = (recording(f"slow{n}", MOTOR.run(90, 0.6, seed=n)) for n in (1, 2))
    assert watched(armed, slow)[-1]
    before = (armed.folder / "centroids.bitgist").read_bytes()
    accepted = armed("accept", "--name", "slow", *["--replay", slow] * given)
    assert accepted["states"] == ["off", "<on>", "slow"]
    assert not any(watched(armed, later))
    assert watched(armed, recording("faulty", FAULTY.run(30)))[-1]
    assert armed("accept", "--undo")["states"] == ["off", "<on>"]
    assert (armed.folder / "centroids.bitgist").read_bytes() == before
    assert watched(armed, later)[-1]
    assert "nothing has been accepted" in armed.refusal("accept", "--undo")


def test_a_stuck_sensor_cannot_be_accepted(armed, recording):
    assert watched(armed, recording("stuck", np.ones((2000, 3))))[-1]
    assert "too little from a working sensor" in armed.refusal("accept")


def test_a_lasting_fault_shows_every_day_and_is_not_learnt_unawares(armed, recording):
    days = [MOTOR.run(100, seed=1), FAULTY.run(100, seed=2), FAULTY.run(100, seed=3)]
    verdicts = []
    for number, rows in enumerate(days):
        path = armed("sketch", "--replay", recording(f"day{number}", rows))["path"]
        verdicts.append(armed("drift"))
    assert [each["drifted"] for each in verdicts] == [False, True, True]
    assert verdicts[0]["duty_changed"]
    assert armed("drift", *Workspace(armed.folder).sketch_paths()[-2:])["drifted"]
    facts = armed("inspect", path)
    assert len(facts["board"]) == 16
    assert facts["time"].endswith("Z")
    assert armed("report")["stale"] == []
    assert any("would raise the alarm" in text for text in armed("cluster")["warnings"])


def test_states_are_named_on_the_board_and_have_their_hours(armed, recording):
    off, on = armed("states", "2=running")["states"]
    assert (off["name"], on["name"]) == ("off", "running")
    assert on["hours"] == pytest.approx(150 / 3600, rel=0.1)
    assert armed.lines("watch", "--replay", recording("on", MOTOR.run(12)))[0]["state"] == "running"
    assert "no state '3'" in armed.refusal("states", "3=x")


def test_a_report_needs_only_snapshots(bitgist_cli, recording):
    for number, motor in enumerate([MOTOR, MOTOR, FAULTY]):
        path = recording(f"day{number}", motor.run(150, seed=number))
        bitgist_cli("sketch", path, "--features", "vibration")
    (bitgist_cli.folder / "sketcher.bitgist").unlink()
    bitgist_cli("report")
    page = (bitgist_cli.folder / "report.html").read_text("utf-8")
    assert all(f'id="{name}"' in page for name in ("states", "spectra", "trend"))
    assert ">10 Hz<" in page
    assert (page.count("No drift: "), page.count("Drifted: ")) == (2, 1)


def test_calibrate_replays_a_file_that_has_no_clock(bitgist_cli, tmp_path):
    np.savetxt(path := tmp_path / "plain.csv", MOTOR.run(60), "%.5f", ",")
    bitgist_cli("calibrate", "--replay", path, "--rate", 50, "--features", "vibration")
    assert Workspace(bitgist_cli.folder).load("sketcher").input.rate_hz == 50


@pytest.mark.parametrize("features", ["vibration", "summary"])
def test_a_glitch_row_is_reported_and_changes_no_state(bitgist_cli, recording, features):
    rows = np.concatenate([MOTOR.run(150, 0.5), MOTOR.run(150)])
    rows[4000] = 2147483647
    ran = bitgist_cli.run("sketch", recording("glitch", rows), "--features", features)
    assert ran.err.count("clipped 1 row ") == 1
    assert bitgist_cli("cluster", "-k", 2)["weights"] == pytest.approx([0.5, 0.5], abs=0.05)


def test_the_second_versions_files_open(bitgist_cli):
    fixtures = ROOT / "tests/fixtures/version-2"
    bitgist_cli.folder.mkdir()
    shutil.copy(fixtures / "armed.bitgist", bitgist_cli.folder / "centroids.bitgist")
    assert [state["name"] for state in bitgist_cli("states")["states"]] == ["off", "on"]
    centroids = read_stored(fixtures / "armed.bitgist", "centroids")
    assert machines.changes(machines.alarms(centroids, FAULTY.run(30))) == ["", "machine"]
    facts = bitgist_cli("inspect", fixtures / "snapshot.bitgist")
    assert (facts["format_version"], facts["front_end"], len(facts["board"])) == (2, "process", 16)
    (alarm,) = read_log((fixtures / "alarms.bitgist").read_bytes(), [centroids])
    assert (alarm.state, alarm.kind, alarm.ending) == ("on", "machine", "cleared")


def test_a_microphone_hears_a_machine_begin_to_whine(bitgist_cli, tmp_path):
    def heard(name, seconds, seed, whine=0.0):
        motor = machines.Motor(8000, 120, ring_hz=900)
        sound = motor.run(seconds, seed=seed)[:, 0] - 0.2
        sound += whine * np.sin(2 * np.pi * 2500 * np.arange(len(sound)) / 8000)
        soundfile.write(path := tmp_path / f"{name}.wav", sound, 8000)
        return path

    assert bitgist_cli("sketch", heard("healthy", 130, 0))["features"] == "sound"
    assert bitgist_cli("cluster", "--deploy", *VIRTUAL)["k"] == 1
    assert not any(watched(bitgist_cli, heard("later", 15, 1)))
    assert watched(bitgist_cli, heard("whining", 10, 2, whine=0.02))[-1]
    (alarm,) = bitgist_cli("alarms")["alarms"]
    low, _, high = alarm["cause"].replace(",", "").split()[:3]
    assert float(low) < 2500 < float(high)
    bitgist_cli("report")
    assert ">1 kHz<" in (bitgist_cli.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("way", ["sketch", "calibrate", "live"])
def test_with_no_flags_a_machine_gets_an_alarm_that_hears_its_fault(bitgist_cli, recording, way):
    motor = machines.Motor(50, 12, ring_hz=20)
    cli, healthy = bitgist_cli, recording("healthy", motor.run(140))
    if way == "live":
        with cli.served("--replay", healthy, "--speed", 30) as port:
            assert cli("calibrate", "--seconds", 10, "--port", port)["front_end"] == "vibration"
    elif way == "calibrate":
        assert cli("calibrate", "--replay", healthy)["front_end"] == "vibration"
    assert cli("sketch", *["--replay"] * (way != "sketch"), healthy)["features"] == "vibration"
    assert cli("cluster", "--deploy", *VIRTUAL)["alarm"]
    seen = watched(cli, recording("story", motor.run(25, seed=1), motor.scaled(1, 2).run(25)))
    assert not any(seen[:15]) and seen[-1]


def test_the_scorecard_says_what_the_board_then_does(armed, recording):
    loud = MOTOR.scaled(1, 30)
    story = recording("story", MOTOR.run(20), FAULTY.run(30), MOTOR.run(30), loud.run(30))
    calm = recording("normal", MOTOR.run(40, seed=1))
    scored, quiet = armed("evaluate", "--alarm", story, calm)["files"]
    assert (quiet["in_alarm"], quiet["alarms"], quiet["first_s"]) == (0, 0, None)
    assert scored["in_alarm"] == np.mean(watched(armed, story))
    logged = armed("alarms")["alarms"]
    assert (scored["alarms"], logged[-1]["level"]) == (len(logged), "danger")
    starts = [logged[0]["start"], logged[-1]["start"]]
    assert [scored["first_s"], scored["danger_s"]] == pytest.approx(starts, abs=0.01)
    assert bitgist.Folder(armed.folder).evaluate_alarm(story)["files"] == [scored]
    assert "danger at" in armed.run("evaluate", story, "--alarm").out
    assert "longer" in armed.refusal("evaluate", "--alarm", recording("brief", MOTOR.run(3)))


def test_the_alarms_sensitivity_is_measured_and_set_on_the_board(armed, recording):
    slight = recording("slight", MOTOR.scaled(1, 1.2).run(60, seed=2))
    tune = ("tune", "--alarm", slight, recording("normal", MOTOR.run(40, seed=1)))
    found = armed(*tune)
    hits = [level["hit"] for level in found["levels"]]
    assert (found["sensitivity"], found["healthy"], found["faults"]) == (5, ["normal"], ["slight"])
    assert hits == sorted(hits) and (hits[0], hits[-1]) == (0, 1)
    assert {(each["expected"], each["false_per_hour"]) for each in found["levels"]} == {(1, 0)}
    for level in hits.index(1), hits.index(1) + 1:  # the last that misses, and the first that hits
        assert armed("tune", "--alarm", "--sensitivity", level)["sensitivity"] == level
        assert any(watched(armed, slight)) == hits[level - 1]
    last = bitgist.Folder(armed.folder).tune_alarm(slight, healthy="slight")["levels"][-1]
    assert last["expected"] == 0 and last["false_per_hour"] > 60
    assert "false an hour" in armed.run(*tune).out
    assert "1 to 9" in armed.refusal("tune", "--alarm", "--sensitivity", 0)
    assert "no file is labelled" in armed.refusal(*tune, "--healthy", "fine")


def test_summary_features_give_states_but_never_an_alarm(bitgist_cli, recording):
    cli, deploy = bitgist_cli, ("cluster", "--deploy", *VIRTUAL)
    moving = recording("moving", made_up.gesture("idle", 40), made_up.gesture("wave", 20))
    assert cli("sketch", moving)["features"] == "summary"
    for refused in deploy, (*deploy, "-k", 2, "--pin", 15), ("cluster", "--persist", 9):
        assert "--features vibration" in cli.refusal(*refused)
    assert not (cli.folder / "centroids.bitgist").exists()
    found = cli(*deploy, "-k", 2)
    assert not found["alarm"] and "no alarm is armed" in found["warnings"][-1]
    assert cli.lines("watch", "--replay", moving, "--count", 1)[0]["state"] in found["names"]
    assert "no alarm is armed" not in str(cli(*deploy, "--no-alarm")["warnings"])


def test_the_tutorial_reaches_an_alarm_on_the_virtual_board(bitgist_cli, tmp_path, monkeypatch):
    runpy.run_path(ROOT / "examples/made_up_motor.py")["main"](tmp_path)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/monitoring.md").read_text("utf-8")
    (block,) = re.findall(r"^```bash\npython .*?\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    for line in block.splitlines():
        ran = bitgist_cli.run(*shlex.split(line, comments=True)[1:])
        assert ran.status == 0, (line, ran.err)
    (alarm,) = bitgist_cli("alarms")["alarms"]
    assert alarm["cause"] in page
    assert len(bitgist_cli("states")["states"]) == 4


def test_raw_takes_of_a_machine_are_the_samples_that_it_gave(bitgist_cli, recording):
    slow, fast = MOTOR.run(40), FAULTY.run(40)
    bitgist_cli("calibrate", "--features", "vibration", "--replay", recording("slow", slow))
    input = Workspace(bitgist_cli.folder).load("encoder").input
    assert input.layout.step < input.hop
    for label, rows in {"slow": slow, "fast": fast}.items():
        bitgist_cli("record", label, "--raw", "--replay", recording(label, rows))
        (take,) = [t for t in Workspace(bitgist_cli.folder).takes.all() if t.label == label]
        assert take.rows > len(rows) - input.hop
        np.testing.assert_allclose(take.samples, rows[: take.rows], atol=2e-3)
    assert bitgist_cli("train", "--budget", "4k")["features"] == "vibration"


WRECKED = replace(MOTOR, harmonics=(0.5, 0.2, 0.1), rumble=0.2)


def pins(cli):
    return [(cli.folder / f"virtual-board/pin-{number}").read_text() for number in (15, 14)]


def test_a_growing_fault_warns_and_is_then_danger_with_the_cause_of_its_peak(armed, recording):
    found = armed("cluster", "--danger-pin", 14, "--limit-mm-s", 400, "--deploy", *VIRTUAL)
    assert found["false_alarm_share"] < 0.01
    assert "in a healthy state" in armed.refusal("cluster", "--limit-mm-s", 1, "--deploy", *VIRTUAL)
    quieter, louder = MOTOR.scaled(1, 0.55), MOTOR.scaled(2, 2.4)
    story = [MOTOR.run(20), quieter.run(25), louder.run(25)]
    armed.lines("watch", "--replay", recording("worse", *story))
    assert pins(armed) == ["1", "0"]
    (warning,) = armed("alarms")["alarms"]
    assert warning["level"] == "warning" and "above" in warning["cause"]
    seen = armed.lines("watch", "--replay", recording("worst", *story, WRECKED.run(25)))
    assert [key for key, _ in groupby(each["level"] for each in seen)] == [
        "ok",
        "warning",
        "danger",
    ]
    assert pins(armed) == ["1", "1"]
    assert [each["level"] for each in armed("alarms")["alarms"][1:]] == ["warning", "danger"]


def test_learn_arms_a_blank_board_and_the_other_commands_go_on_from_there(bitgist_cli, recording):
    cli, shift = bitgist_cli, recording("shift", MOTOR.run(70, 0), MOTOR.run(90))
    learn = ("learn", "--replay", shift, "--minutes")
    assert "at least 38 seconds" in cli.refusal(*learn, 0.5)
    sweep = recording("sweep", MOTOR.run(45, (0.1, 2)))
    assert "not armed" in cli.refusal("learn", "--replay", sweep, "--minutes", 0.7)
    assert cli(*learn, 2.5, "--pin", 15, "--danger-pin", 14)["states"] == ["state 1", "state 2"]
    assert "--disarm" in cli.refusal(*learn, 1)
    cli("states", "2=on")
    fault = recording("fault", FAULTY.run(60))
    assert not any(watched(cli, shift)) and watched(cli, fault)[-1] and pins(cli) == ["1", "0"]
    assert "above `on`" in cli("alarms")["alarms"][-1]["cause"]
    assert len(cli("accept")["states"]) == 3 and not any(watched(cli, fault))
    # A recording that ends sooner is learnt whole. The pins stay, and the folder follows the board.
    with bitgist.connect("virtual", folder=cli.folder) as board:
        learnt = board.learn(60, pin=15, replay=shift, disarm=True)
    assert len(learnt["states"]) == len(cli("states")["states"]) == 2
    assert watched(cli, fault)[-1] and pins(cli) == ["1", "0"]


def test_learning_again_keeps_the_settings_and_drops_what_was_accepted(bitgist_cli, recording):
    cli, fault = bitgist_cli, recording("fault", FAULTY.run(60))
    well = ("--replay", recording("well", MOTOR.run(60)))
    learn = ("learn", *well, "--minutes", 1, "--disarm")
    cli(*learn, "--pin", 15)
    cli("accept", "--replay", fault)
    assert cli(*learn)["states"] == ["state 1"]  # the very bytes that it first learnt
    cli("sketch", "--features", "vibration", *well)
    settings = ("--limit-mm-s", 40, "--persist", 20, "--names", "on")
    assert "stay as they are" in cli.run("cluster", "--deploy", *VIRTUAL, *settings).err
    cli("tune", "--alarm", "--sensitivity", 7)
    sweep = recording("sweep", MOTOR.run(45, (0.1, 2)))
    assert "not armed" in cli.refusal("learn", "--replay", sweep, "--minutes", 0.7, "--disarm")
    assert cli(*learn, "--danger-pin", 14)["states"] == ["on"]
    kept = Workspace(cli.folder).load("centroids").baseline
    assert (round(kept.limit_mm_s), kept.sensitivity, kept.rise) == (40, 7, 21)
    assert watched(cli, fault)[-1] and pins(cli) == ["1", "0"]


def test_a_board_whose_alarm_was_accepted_is_learnt_from_again(armed, recording):
    slow = recording("slow", MOTOR.run(150, 0.6))
    armed("sketch", "--replay", recording("well", MOTOR.run(130, 0), MOTOR.run(130)))
    assert watched(armed, slow)[-1]
    armed("accept", "--name", "slow")
    armed("sketch", "--replay", slow)
    found = armed("cluster", "--deploy", *VIRTUAL)
    assert not found["left_out"] and sorted(found["names"]) == ["<on>", "off", "slow"]
