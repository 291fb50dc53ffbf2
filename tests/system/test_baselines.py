"""A baseline has an owner, keeps what it was given, and never learns a fault unasked."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
from test_fleet import broker, collected, collecting, samples  # noqa: F401

import bitgist
import machines
from bitgist._cli.main import main
from bitgist._cluster.alarm_log import read_log
from bitgist._core.sketch import Sketch
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace
from bitgist_shared import container
from kernel_cases.alarms import MOTOR
from rig import ROOT
from rig.broker import until

FAULTY = MOTOR.scaled(1, 3)
VIRTUAL = ("--port", "virtual")
DEPLOY = ("cluster", "--deploy", *VIRTUAL)
FIXTURES = ROOT / "tests/fixtures/version-2"
LONG = "running at its full speed"


def write(path, *parts, rate_hz=MOTOR.rate_hz):
    table = pd.DataFrame(np.concatenate(parts), columns=[f"{a} (g)" for a in machines.AXES])
    table.index = pd.Index(1000 * table.index / rate_hz, name="time_ms")
    table.to_csv(path, float_format="%.5f")
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Recordings, and a folder `armed` whose virtual board knows `off` and `on`."""
    files = tmp_path_factory.mktemp("machine")
    healthy = write(files / "healthy.csv", MOTOR.run(150, 0), MOTOR.run(150))
    write(files / "off.csv", MOTOR.run(150, 0, seed=1))
    write(files / "on.csv", MOTOR.run(150, seed=2))
    write(files / "slow.csv", MOTOR.run(130, 0.6, seed=3))
    write(files / "fault.csv", FAULTY.run(100))
    for command in (
        ("sketch", "--features", "vibration", "--replay", healthy),
        (*DEPLOY, "--names", "off,on"),
    ):
        assert main(["-C", str(files / "armed"), *map(str, command)]) == 0
    return files


@pytest.fixture
def armed(files, bitgist_cli):
    shutil.copytree(files / "armed", bitgist_cli.folder)
    return bitgist_cli


def watched(cli, path):
    return [each["alarm"] for each in cli.lines("watch", "--replay", path)]


def pin(cli):
    return (cli.folder / "virtual-board/pin-15").read_text()


def two_machines(cli, files):
    """Puts a sketch of a stopped and of a running machine in the folder. Returns their flash."""
    cli.folder.mkdir()
    shutil.copy(files / "armed/sketcher.bitgist", cli.folder)
    for name in ("off", "on"):
        cli("sketch", "--replay", files / f"{name}.csv")
        (cli.folder / "virtual-board").rename(cli.folder / name)


def plug_in(cli, name):
    (link := cli.folder / "virtual-board").unlink(missing_ok=True)
    link.symlink_to(name)


def test_accept_learns_nothing_from_an_alarm_that_has_cleared(armed, files, tmp_path):
    episode = write(tmp_path / "episode.csv", MOTOR.run(20), FAULTY.run(100), MOTOR.run(40))
    seen = watched(armed, episode)
    assert any(seen) and not seen[-1]
    assert "accept" not in armed.run("alarms").err
    assert armed("accept")["added"] == []
    assert watched(armed, files / "fault.csv")[-1]


def test_accept_first_says_what_it_will_add_and_takes_no_for_an_answer(armed, files, monkeypatch):
    assert watched(armed, files / "slow.csv")[-1]
    monkeypatch.setattr("bitgist._cli.console.interactive", lambda: True)
    monkeypatch.setattr("bitgist._cli.console.confirm", lambda question: False)
    ran = armed.run("accept", "--name", "slow")
    assert ran.status == 1 and "To be added as `slow`" in ran.out and " dB " in ran.out
    assert len(armed("states")["states"]) == 2
    assert watched(armed, files / "slow.csv")[-1]


@pytest.mark.parametrize("flags", [(), ("--pin", 15), ("-k", 1)], ids=["plain", "pin", "k"])
def test_cluster_never_arms_a_fault_that_the_board_has_seen(armed, files, flags):
    assert watched(armed, files / "fault.csv")[-1]
    armed("sketch", *VIRTUAL)
    armed(*DEPLOY, *flags)
    assert watched(armed, files / "fault.csv")[-1]
    assert not any(watched(armed, files / "on.csv"))
    assert "faults included" in armed.refusal(*DEPLOY, "--afresh")


@pytest.mark.parametrize("kind", ["machine", "stuck"])
def test_cluster_learns_from_the_time_after_an_alarm_and_none_of_it(armed, files, tmp_path, kind):
    fault = FAULTY.run(100) if kind == "machine" else MOTOR.run(100) * [0, 1, 1]
    episode = write(tmp_path / "episode.csv", fault, MOTOR.run(40))
    learnt = Workspace(armed.folder).latest_sketch().windows
    armed("sketch", "--replay", episode)
    assert {(a["kind"], a["ending"]) for a in armed("alarms")["alarms"]} == {(kind, "cleared")}
    after = armed("sketch", "--replay", files / "off.csv")["samples"]
    assert armed(*DEPLOY)["left_out"]  # nothing is known to follow the alarm yet
    for name in ("on", "off"):  # what was learnt the first time does not clear the alarm's time
        later = armed("sketch", "--replay", files / f"{name}.csv")["samples"] - after
        found = armed(*DEPLOY)
        assert (found["left_out"], found["names"]) == ([], ["off", "on"])
        assert found["samples"] == learnt + later
    assert not any(watched(armed, files / "healthy.csv"))
    assert watched(armed, write(tmp_path / "again.csv", fault))[-1]
    armed("sketch", *VIRTUAL)
    assert armed("cluster")["left_out"]  # by the sums alone, since the log has not been pulled
    assert armed("alarms")["alarms"][-1]["kind"] == kind
    assert armed(*DEPLOY)["left_out"]


@pytest.mark.parametrize("flags", [(), ("--pin", 15)], ids=["learning", "pin"])
def test_cluster_keeps_what_was_accepted_and_undo_still_takes_it_back(armed, files, flags):
    armed("accept", "--replay", files / "slow.csv", "--name", "slow")
    assert armed(*DEPLOY, *flags)["names"] == ["off", "on", "slow"]
    assert not any(watched(armed, files / "slow.csv"))
    assert armed("accept", "--undo")["removed"] == ["slow"]


def test_the_pin_and_the_persistence_outlast_another_window(armed, files):
    armed(*DEPLOY, "--pin", 15, "--persist", 40)
    replay = ("--replay", files / "healthy.csv")
    armed("calibrate", "--features", "vibration", "--window", 250, *replay, "--disarm")
    armed("sketch", *replay)
    armed(*DEPLOY)
    seen = armed.lines("watch", "--replay", files / "fault.csv")
    assert 40 < next(each["time"] for each in seen if each["alarm"]) < 55
    assert pin(armed) == "1"


def test_a_new_name_or_pin_does_not_interrupt_an_alarm(armed, files):
    armed(*DEPLOY, "--persist", 30)
    with armed.served("--replay", files / "fault.csv", "--speed", 20) as port:
        with bitgist.connect(port) as board:
            assert any(reading["alarm"] for reading in board.watch(200))
        armed("states", "off=idle", "--port", port)
        assert armed("cluster", "--deploy", "--pin", 15, "--port", port)["names"] == ["idle", "on"]
        assert pin(armed) == "1"
        assert [alarm["ending"] for alarm in armed("alarms", "--port", port)["alarms"]] == [None]


def test_cluster_takes_the_last_sketch_of_every_board(bitgist_cli, files):
    two_machines(bitgist_cli, files)
    assert bitgist_cli("cluster")["weights"] == pytest.approx([0.5, 0.5], abs=0.05)


def test_each_board_keeps_its_own_baseline_until_they_are_made_a_group(bitgist_cli, files):
    cli = bitgist_cli
    two_machines(cli, files)
    for name in ("off", "on"):
        plug_in(cli, name)
        assert cli(*DEPLOY)["k"] == 1
    plug_in(cli, "off")
    cli("states", "1=stopped", *VIRTUAL)
    cli("sketch", "--replay", files / "off.csv")
    assert not cli("drift")["drifted"]
    assert cli("alarms")["alarms"] == []

    assert cli("cluster", cli.folder / "sketches", "--group", "fans")["k"] == 2
    for name, other in (("off", "on"), ("on", "off")):
        plug_in(cli, name)
        assert cli(*DEPLOY)["group"] == "fans"
        assert not any(watched(cli, files / f"{other}.csv"))
    assert list(Baselines(Workspace(cli.folder)).armed.values()) == ["fans"] * 2


def test_a_board_is_not_armed_from_another_machines_sketch(bitgist_cli, files):
    cli = bitgist_cli
    two_machines(cli, files)
    plug_in(cli, "on")
    cli(*DEPLOY)
    store = Baselines(Workspace(cli.folder))
    store.cables[next(iter(store.armed))] = "attached"
    store.save()
    Workspace(cli.folder).sketch_paths()[0].unlink()
    plug_in(cli, "off")
    assert "another machine's" in cli.refusal(*DEPLOY)


def test_a_group_learns_from_its_own_boards_alone(bitgist_cli, files):
    two_machines(bitgist_cli, files)
    bitgist_cli("cluster", Workspace(bitgist_cli.folder).sketch_paths()[0], "--group", "stopped")
    plug_in(bitgist_cli, "off")
    found = bitgist_cli(*DEPLOY)
    assert (found["group"], found["k"]) == ("stopped", 1)


def test_two_commands_at_once_keep_each_others_baselines(armed):
    first, second = (Baselines(Workspace(armed.folder)) for _ in range(2))
    (record,) = first.records.values()
    for store, board in (first, "a" * 16), (second, "b" * 16):
        store.enforce(replace(record, owner=board), record.current, board)
        store.save()
    assert set(Baselines(Workspace(armed.folder)).armed) == {record.owner, "a" * 16, "b" * 16}


def test_a_board_with_a_retired_baseline_of_the_first_layout_keeps_it(tmp_path):
    folder = shutil.copytree(FIXTURES / "armed-folder", tmp_path / "old")
    (retired,) = (path.read_bytes() for path in folder.glob("retired/baseline-*"))
    store = Baselines(Workspace(folder))
    store.recognise("a" * 16, container.header(retired)[3])
    assert store.meant_for("a" * 16).newest.centroids.to_bytes() == retired


def test_a_fleet_is_sent_each_boards_own_baseline(bitgist_cli, files, broker):  # noqa: F811
    cli, url = bitgist_cli, ("--broker", broker.url)
    cli.folder.mkdir()
    shutil.copy(files / "armed/sketcher.bitgist", cli.folder)

    def member(name):
        return cli.served(*url, "--name", name, "--replay", files / f"{name}.csv", "--speed", 50)

    def deploy(*flags):
        return [each["result"] for each in cli("fleet", "deploy", *url, *flags)["boards"]]

    def states():
        return [collected(cli)[name].state["state"] for name in ("off", "on")]

    with collecting(cli, broker.url), member("off"), member("on"):
        until(lambda: min(samples(cli, "off"), samples(cli, "on")) > 100)
        paths = {b["name"]: b["path"] for b in cli("fleet", "export", cli.folder / "out")["boards"]}
        cli("cluster", paths["off"], "--names", "stopped")
        assert deploy() == ["installed", "skipped"]
        cli("cluster", paths["on"], "--names", "running")
        assert deploy() == ["installed", "installed"]
        cli("states", "1=idle", "--baseline", "off")
        assert deploy() == ["installed", "installed"]
        until(lambda: states() == ["idle", "running"])
    assert not any(board["alarms"] for board in cli("fleet", "status")["boards"])


def test_a_fleet_does_not_learn_a_fault_that_has_cleared(armed, files, broker):  # noqa: F811
    url = ("--broker", broker.url)
    assert watched(armed, files / "fault.csv")[-1]
    healthy = ("--name", "fan", "--replay", files / "on.csv", "--speed", 20)
    with collecting(armed, broker.url), armed.served(*url, *healthy):
        until(lambda: samples(armed, "fan") > 350 and not armed("cluster")["left_out"])
        found = armed("cluster")
        assert found["names"] == ["off", "on"] and found["samples"] < samples(armed, "fan") - 90
        assert armed("fleet", "deploy", *url)["boards"][0]["result"] == "installed"
    assert watched(armed, files / "fault.csv")[-1]


def test_a_fleet_learns_from_the_time_after_an_alarm(armed, files, broker):  # noqa: F811
    def member(name):
        flags = "--name", "fan", "--replay", files / f"{name}.csv", "--speed", 40
        return armed.served("--broker", broker.url, *flags)

    with collecting(armed, broker.url):
        with member("on"):
            until(lambda: samples(armed, "fan") > 300)
            learnt = armed("cluster")["samples"]
            armed("fleet", "deploy", "--broker", broker.url)
        with member("fault"):
            until(lambda: samples(armed, "fan") > learnt + 200 and collected(armed)["fan"].raised)
            assert armed("cluster")["left_out"] == ["fan"]
        with member("on"):
            until(lambda: not armed("cluster")["left_out"])
            found = armed("cluster")
            assert (found["left_out"], found["names"]) == ([], ["off", "on"])
            assert learnt < found["samples"] <= samples(armed, "fan") - 200
            armed("fleet", "deploy", "--broker", broker.url)
    assert watched(armed, files / "fault.csv")[-1]


def test_an_earlier_draft_does_not_undo_what_a_board_accepted_by_itself(armed, files):
    armed("cluster")
    drafted = Baselines(Workspace(armed.folder))
    (board,) = drafted.armed
    assert drafted.meant_for(board).draft
    armed("accept", "--replay", files / "slow.csv", "--name", "slow")
    drafted.adopt(board, Workspace(armed.folder).load("centroids"))
    assert drafted.meant_for(board).newest.centroids.names == ("off", "on", "slow")


def test_a_fleet_respects_a_baseline_that_its_folder_has_never_seen(armed, files, broker):  # noqa: F811
    url = ("--broker", broker.url)
    assert watched(armed, files / "fault.csv")[-1]
    (armed.folder / "baselines.json").unlink()  # as if the board had learnt by itself
    (armed.folder / "centroids.bitgist").unlink()
    healthy = ("--name", "fan", "--replay", files / "on.csv", "--speed", 20)
    armed("cluster", armed("sketch", files / "fault.csv")["path"])  # for the group `all`
    with collecting(armed, broker.url), armed.served(*url, *healthy):
        until(lambda: samples(armed, "fan") > 350)
        assert "has been in alarm" in armed.refusal("cluster")
        assert armed("fleet", "deploy", *url)["boards"][0]["result"] == "installed"
    assert watched(armed, files / "fault.csv")[-1]


def test_a_baseline_that_is_known_to_be_false_is_not_armed(bitgist_cli, tmp_path):
    chance = np.random.default_rng(0)

    def run(seconds, hz):
        turn = 2 * np.pi * hz * np.arange(200 * seconds)[:, None] / 200 + [0, 1.6, 1]
        shake = (hz / 24) ** 2 * (0.05 * np.sin(turn) + 0.02 * np.sin(2 * turn))
        return shake + chance.normal([0, 0, 1], 0.004, shake.shape)

    first = write(tmp_path / "first.csv", run(30, 24), rate_hz=200)
    speeds = (10, 14, 19, 24, 30, 37, 44)
    day = write(tmp_path / "day.csv", *(run(150, hz) for hz in speeds), rate_hz=200)
    bitgist_cli("calibrate", "--features", "vibration", "--replay", first)
    path = Path(bitgist_cli("sketch", day)["path"])
    whole = path.read_bytes()
    # As a board has it whose sums began before there were lists of states.
    path.write_bytes(replace(Sketch.from_bytes(whole), entries=None).to_bytes())
    assert "false most of the time" in bitgist_cli.refusal(*DEPLOY)
    assert not list(bitgist_cli.folder.glob("virtual-board/bitgist/centroids.*"))
    assert "false most of the time" in " ".join(bitgist_cli("cluster")["warnings"])
    assert not Baselines(Workspace(bitgist_cli.folder)).records  # so no fleet is sent it
    path.write_bytes(whole)
    assert len(bitgist_cli(*DEPLOY)["names"]) == len(speeds)


def test_drift_refuses_a_snapshot_that_holds_nothing_new(armed, files):
    armed("sketch", "--replay", files / "on.csv")
    assert not armed("drift")["drifted"]
    armed("sketch", *VIRTUAL)
    assert "counted no window" in armed.refusal("drift")


@pytest.mark.parametrize("name", ["baselines.json", "centroids.bitgist"])
def test_an_accept_that_is_cut_short_is_finished_by_the_next(armed, files, monkeypatch, name):
    class Killed(BaseException):
        pass

    def dying(save):
        def call(self, stem, item):
            if stem == name.partition(".")[0]:
                raise Killed
            return save(self, stem, item)

        return call

    accept = ("accept", "--replay", files / "slow.csv")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Workspace, "save", dying(Workspace.save))
        patch.setattr(Workspace, "save_json", dying(Workspace.save_json))
        armed(*accept)
    assert len(armed(*accept)["states"]) == 3
    assert len(Workspace(armed.folder).load("centroids").names) == 3
    assert len(armed("accept", "--undo")["states"]) == 2


def test_merge_does_not_drop_the_windows_of_a_clone(armed, files, tmp_path):
    clone = shutil.copytree(armed.folder, tmp_path / "clone")
    ours = armed("sketch", "--replay", files / "fault.csv")["path"]
    theirs = armed("-C", clone, "sketch", "--replay", files / "slow.csv")["path"]
    assert "copies of one board" in armed.refusal("merge", ours, theirs, "-o", tmp_path / "all")


def test_lost_alarms_are_counted_and_long_names_stay_apart(armed, tmp_path):
    names = [f"the second pump of the hall, {end}" for end in ("stopped", "running")]
    armed("states", f"1={names[0]}", f"2={names[1]}")
    watched(armed, write(tmp_path / "often.csv", *[MOTOR.scaled(1, 2).run(25), MOTOR.run(30)] * 35))
    pulled = armed("alarms")
    assert (len(pulled["alarms"]), pulled["lost"]) == (32, 3)
    assert {alarm["state"] for alarm in pulled["alarms"]} == {names[1]}
    assert "alarms lost: 3" in armed.run("alarms").err


def test_a_large_velocity_has_no_exponent(bitgist_cli, tmp_path):
    violent = write(tmp_path / "violent.csv", 80 * MOTOR.run(130))
    bitgist_cli("sketch", violent, "--features", "vibration")
    found = bitgist_cli("cluster")
    assert found["velocity_mm_s"][0] > 100
    assert f"{round(found['velocity_mm_s'][0], -1):.0f} mm/s" in found["descriptions"][0]


def test_a_folder_of_the_first_layout_opens_whole_and_decides_as_it_did(bitgist_cli, files):
    cli, old = bitgist_cli, FIXTURES / "armed-folder"
    shutil.copytree(old, cli.folder)
    blobs = {path.read_bytes() for path in old.glob("**/baseline*.bitgist")}
    blobs |= {path.read_bytes() for path in old.glob("baselines/*")}
    assert [state["name"] for state in cli("states")["states"]] == ["off", "on", "slow"]
    (alarm,) = json.loads((old / "alarms.json").read_bytes())["alarms"]
    assert cli("alarms")["alarms"] == [alarm | {"level": "warning", "snapshot": ANY}]

    cli("states", "slow=slow")  # the first change moves the old files
    assert not list(cli.folder.glob("**/baseline*.bitgist"))
    assert len(blobs) == 3
    assert {c.to_bytes() for c in Baselines(Workspace(cli.folder)).known().values()} == blobs
    assert (cli.folder / "centroids.bitgist").read_bytes() == (
        old / "baseline.bitgist"
    ).read_bytes()
    assert not any(watched(cli, files / "slow.csv"))
    assert watched(cli, files / "fault.csv")[-1] and pin(cli) == "1"
    assert cli("accept", "--undo")["states"] == ["off", "on"]
    (before,) = old.glob("baselines/*")
    assert (cli.folder / "centroids.bitgist").read_bytes() == before.read_bytes()


def test_stored_baselines_and_a_log_with_a_long_name_open(bitgist_cli):
    bitgist_cli.folder.mkdir()
    shutil.copy(FIXTURES / "baselines.json", bitgist_cli.folder)
    assert [state["name"] for state in bitgist_cli("states")["states"]] == ["off", LONG, "slow"]
    known = list(Baselines(Workspace(bitgist_cli.folder)).known().values())
    assert machines.changes(machines.alarms(known[-1], FAULTY.run(30))) == ["", "machine"]
    alarms = read_log((FIXTURES / "alarms-2.bitgist").read_bytes(), known)
    assert [alarm.state for alarm in alarms] == ["on", LONG]
