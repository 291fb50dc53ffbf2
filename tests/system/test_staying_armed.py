"""Nothing stops an alarm unasked, and a folder's gestures and machine leave each other alone."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bitgist
import machines
from bitgist._board.client import Client, open_client
from bitgist._board.link import DisarmsError
from bitgist._cli.main import main
from bitgist._folder.workspace import Workspace
from kernel_cases.alarms import MOTOR
from rig import installing

FAULTY = MOTOR.scaled(1, 3)
VIRTUAL = ("--port", "virtual")


def write(path, rows, rate_hz=MOTOR.rate_hz):
    table = pd.DataFrame(rows, columns=[f"{axis} (g)" for axis in machines.AXES])
    table.index = pd.Index(1000 * table.index / rate_hz, name="time_ms")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, float_format="%.5f")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Recordings, and a folder `armed` whose model cannot run beside its board's alarm."""
    files = tmp_path_factory.mktemp("machine")
    write(files / "healthy.csv", np.concatenate([MOTOR.run(150, 0.6), MOTOR.run(150)]))
    write(files / "fault.csv", FAULTY.run(30))
    for take in range(3):
        for label, speed in {"slow": 0.6, "fast": 1}.items():
            rows = MOTOR.run(20, speed, seed=take + 1)
            write(files / f"speeds/{label}/{take}.csv", rows)
            write(files / f"gestures/{label}/{take}.csv", rows, 25)
    for command in (
        ("sketch", "--features", "vibration", "--replay", files / "healthy.csv"),
        ("cluster", "--pin", 15, "--deploy", *VIRTUAL),
        ("import", files / "speeds"),
        ("train", "--features", "summary", "--budget", 4000),
    ):
        assert main(["-C", str(files / "armed"), *map(str, command)]) == 0
    return files


@pytest.fixture
def armed(files, bitgist_cli):
    shutil.copytree(files / "armed", bitgist_cli.folder)
    return bitgist_cli


def contents(folder):
    """But for the running sums and the log, which a board writes by itself."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if path.stem not in ("sketch", "alarms")}


def status(port, folder=None):
    with closing(open_client(port, folder)) as client:
        return client.status()


def wait_for_alarm(port):
    with bitgist.connect(port) as board:
        assert any(reading["alarm"] for reading in board.watch(200))


def pin(cli):
    return (cli.folder / "virtual-board/pin-15").read_text()


def test_undo_stops_no_alarm_unasked(armed):
    (armed.folder / "deployed").mkdir()
    shutil.copy(armed.folder / "model.bitgist", armed.folder / "deployed/000001.bitgist")
    before = contents(armed.folder)
    assert "--disarm" in armed.refusal("deploy", "--undo", *VIRTUAL)
    assert contents(armed.folder) == before
    assert armed("deploy", "--undo", "--disarm", *VIRTUAL)["classes"] == ["fast", "slow"]


def test_what_would_stop_the_alarm_is_refused_with_nothing_changed(armed, files, tmp_path):
    before, other = contents(armed.folder), tmp_path / "other"
    replay = ("--replay", files / "gestures")
    for command in (
        ("deploy", *VIRTUAL),
        ("record", "slow", "fast", *replay),
        ("record", "slow", "fast", "--events", *replay),
        ("calibrate", "slow", "fast", *replay),
        ("cluster", "--deploy", "--no-alarm", *VIRTUAL),
    ):
        assert "--disarm" in armed.refusal(*command), command
        assert contents(armed.folder) == before, command

    shutil.copytree(armed.folder / "virtual-board", other / "virtual-board")
    before = contents(other)
    assert "--disarm" in armed.refusal("-C", other, "sketch", *replay)
    assert contents(other) == before
    assert armed.lines("watch", "--replay", files / "fault.csv")[-1]["alarm"]


@pytest.mark.filterwarnings("ignore:the board's .* is idle")
def test_a_raised_alarm_outlasts_all_but_disarm_which_lowers_its_pin(armed, files, tmp_path):
    sketcher = (armed.folder / "sketcher.bitgist").read_bytes()
    with armed.served("--replay", files / "fault.csv", "--speed", 20) as port:
        wait_for_alarm(port)
        for way in ([], ["--raw"], ["--tally"], ["--events"]):
            refusal = armed.refusal("-C", tmp_path / "new", "record", "a", *way, "--port", port)
            assert "--disarm" in refusal
        assert not (tmp_path / "new").exists()

        with bitgist.connect(port, folder=armed.folder) as board:
            with pytest.raises(bitgist.BitgistError, match="disarm=True"):
                board.deploy()
            assert not any(each["alarm"] for each in board.follow(MOTOR.run(20)))
            assert (pin(armed), board._client.status()["alarm"]) == ("1", "raised")
            board._client.install("sketcher", Workspace(armed.folder).load("sketcher"))
            assert next(board.watch(1))["alarm"]
            assert [alarm["end"] for alarm in board.alarms()["alarms"]] == [None]

            board.deploy(disarm=True)
            assert pin(armed) == "0"
    (check,) = [check for check in doctor(armed) if check["name"] == "alarm"]
    assert (check["result"], check["detail"]) == ("warning", "the board was armed, and is not")
    assert (armed.folder / "sketcher.bitgist").read_bytes() == sketcher


def doctor(cli):
    with bitgist.connect("virtual", folder=cli.folder) as board:
        return board.doctor()["checks"]


def test_the_board_itself_refuses_a_host_that_does_not_look(armed, files, monkeypatch):
    monkeypatch.setattr(Client, "keep_alarm", lambda *_: None)
    with armed.served("--replay", files / "fault.csv", "--speed", 20) as port:
        wait_for_alarm(port)
        with closing(open_client(port, None)) as client:
            plain = replace(client.armed(), baseline=None)
            for slot, item in {
                "model": Workspace(armed.folder).load("model"),
                "centroids": plain,
            }.items():
                with pytest.raises(DisarmsError):
                    client.install(slot, item)
            with pytest.raises(DisarmsError):
                client.drop("centroids")
            assert (client.status()["alarm"], pin(armed)) == ("raised", "1")
            client.disarm = True
            client.install("centroids", plain)
            assert pin(armed) == "0"
    assert status("virtual", armed.folder)["alarm"] == "disarmed"
    assert "not armed" in armed.run("alarms", *VIRTUAL).err


def test_what_can_run_beside_the_alarm_just_works(bitgist_cli, files):
    cli, healthy = bitgist_cli, ("--replay", files / "healthy.csv")
    cli("calibrate", "--features", "vibration", *healthy)
    cli("sketch", *healthy)
    cli("cluster", "--deploy", *VIRTUAL)
    cli("record", "slow", "fast", "--replay", files / "speeds")
    cli("train", "--budget", 4000)
    cli("deploy", *VIRTUAL)
    assert cli("evaluate", files / "speeds", "--limit", 4, *VIRTUAL)["mismatches"] == 0
    last = cli.lines("watch", "--replay", files / "fault.csv")[-1]
    assert last["alarm"] and "label" in last
    before = contents(cli.folder)
    assert "--disarm" in cli.refusal("record", "slow", "--raw", "--replay", files / "speeds")
    assert contents(cli.folder) == before


def test_dropping_an_encoder_does_not_hand_the_board_to_an_idle_model(armed):
    find = Workspace(armed.folder).find
    with closing(open_client("virtual", armed.folder)) as client:
        client.disarm = True
        client.install("model", find("model"))
        client.disarm = False
        client.install("sketcher", find("sketcher"))
        assert client.status()["alarm"] == "armed"
        client.drop("sketcher")
        assert client.status()["alarm"] == "armed"


@pytest.mark.parametrize("command", ["sketch", "calibrate"])
def test_gestures_do_not_design_a_machines_encoder_nor_it_theirs(bitgist_cli, files, command):
    cli, workspace = bitgist_cli, Workspace(bitgist_cli.folder)
    cli("import", files / "gestures")
    cli("train", "--features", "summary", "--budget", 4000)
    model = workspace.path("model").read_bytes()
    assert "sensor" in cli.refusal("calibrate", "--features", "vibration", *VIRTUAL)
    cli(command, "--features", "vibration", "--replay", files / "healthy.csv")
    assert workspace.load("sketcher").input.rate_hz == MOTOR.rate_hz
    cli("train", "--features", "summary", "--budget", 4000)
    assert workspace.path("model").read_bytes() == model


def test_gestures_that_come_after_a_machine_keep_their_own_rate(bitgist_cli, files):
    bitgist_cli("calibrate", "--features", "vibration", "--replay", files / "healthy.csv")
    bitgist_cli("import", files / "gestures")
    assert bitgist_cli("train", "--budget", 4000)["features"] != "vibration"
    assert Workspace(bitgist_cli.folder).load("model").input.rate_hz == 25


@pytest.mark.parametrize("way", ["record", "import"])
def test_a_guess_at_a_machine_gives_way_to_labels(bitgist_cli, files, tmp_path, way):
    cli, workspace = bitgist_cli, Workspace(bitgist_cli.folder)
    write(tmp_path / "still.csv", MOTOR.run(40, 0))
    assert cli("calibrate", "--replay", tmp_path / "still.csv")["front_end"] == "vibration"
    if way == "record":
        cli("record", "slow", "fast", "--replay", files / "speeds")
    else:
        cli("import", files / "speeds")
    cli("train", "--features", "summary", "--budget", 4000)
    cli("deploy", *VIRTUAL)
    assert workspace.load("model").input.window == 128
    assert cli("sketch", "--replay", files / "speeds")["features"] == "summary"


def test_a_guess_at_a_machine_stands_once_it_is_sketched(bitgist_cli, files, tmp_path):
    write(tmp_path / "still.csv", MOTOR.run(40, 0))
    for command in "calibrate", "sketch":
        bitgist_cli(command, "--replay", tmp_path / "still.csv")
    bitgist_cli("record", "slow", "fast", "--replay", files / "speeds")
    assert Workspace(bitgist_cli.folder).load("encoder").input.front_end.title == "vibration"


def test_one_slow_label_is_not_taken_for_a_machine(bitgist_cli, tmp_path):
    write(tmp_path / "sit.csv", MOTOR.run(10, 0), 10)
    bitgist_cli("record", "sit", "--replay", tmp_path / "sit.csv")
    assert Workspace(bitgist_cli.folder).load("encoder").input.front_end.title == "summary"


def test_nothing_stops_a_lesson_unasked(armed, files):
    with closing(open_client("virtual", armed.folder)) as client:
        client.disarm = True
        client.learn(600)
    assert "--disarm" in armed.refusal("deploy", *VIRTUAL)
    assert "learning" in status("virtual", armed.folder)["sums"]


def test_a_new_sensitivity_does_not_interrupt_an_alarm(armed, files):
    with armed.served("--replay", files / "fault.csv", "--speed", 20) as port:
        wait_for_alarm(port)
        armed("tune", "--alarm", "--sensitivity", 6, "--port", port)
        assert [alarm["end"] for alarm in armed("alarms", "--port", port)["alarms"]] == [None]


def test_a_full_flash_is_named_by_doctor_and_the_alarm_still_rises(armed, files):
    armed("flash", "--board", "pico", *VIRTUAL)
    assert "flash" not in [check["name"] for check in doctor(armed)]
    flash = armed.folder / "virtual-board/bitgist"
    with armed.served("--replay", files / "fault.csv", "--speed", 20) as port:
        wait_for_alarm(port)
        (flash / "users-file").write_bytes(bytes(2 << 20))
        assert "flash is full" in armed.refusal("sketch", "--port", port)
        assert status(port)["unsaved"]
    (check,) = [check for check in doctor(armed) if check["name"] == "flash"]
    assert check["result"] == "failed" and "alarms, sketch" in check["detail"]
    assert armed.lines("watch", "--replay", files / "fault.csv")[-1]["alarm"]
    assert "flash is full" in armed.run("alarms", *VIRTUAL).err
    (flash / "users-file").unlink()
    assert status("virtual", armed.folder)["unsaved"] == []


def test_flash_keeps_the_sensor_and_rate_that_the_alarm_needs(armed, tmp_path):
    flash, work = tmp_path / "flash", tmp_path / "other"
    shutil.copytree(armed.folder / "virtual-board/bitgist", flash / "bitgist")
    with installing.board(flash) as port:
        installing.install(work, port, sensor="mpu6050", rate_hz=MOTOR.rate_hz)
        before = installing.contents(flash)
        for change in {"rate_hz": 100}, {"sensor": "none"}:
            with pytest.raises(DisarmsError):
                installing.install(work, port, **change)
        assert installing.contents(flash) == before
        installing.install(work, port, rate_hz=100, disarm=True)
        installing.install(work, port, rate_hz=MOTOR.rate_hz)  # which arms it again
