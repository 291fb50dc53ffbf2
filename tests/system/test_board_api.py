"""The public `Board` does what the commands do."""

import json

import numpy as np
import pytest

import bitgist
import made_up
from bitgist._commands import demo
from bitgist._folder.workspace import read_stored
from kernel_cases.alarms import MOTOR

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_activities_from_recording_to_watching(bitgist_cli, tmp_path):
    recordings = made_up.write_recordings(tmp_path / "recordings")
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        takes = board.record(*made_up.GESTURES, replay=recordings)["takes"]
        assert board.train(budget=4096)["classes"] == tuple(sorted(made_up.GESTURES))
        board.deploy()
        scored = board.evaluate(recordings, limit=12)
        assert (scored["accuracy"], scored["mismatches"]) == (1, 0)
        (tmp_path / "pulled").write_bytes(board.sketch().to_bytes())
        readings = list(board.watch(replay=recordings / "wave"))
        assert board.doctor()["ok"]
    assert read_stored(tmp_path / "pulled", "sketch").windows == sum(t["windows"] for t in takes)
    assert readings[-1]["label"] == "wave"
    assert readings == bitgist_cli.lines("watch", "--replay", recordings / "wave")


def test_events_are_cued_recorded_and_followed(tmp_path):
    demo.write_gestures(tmp_path)
    labels, cues = sorted(path.name for path in (tmp_path / "train").iterdir()), []
    with bitgist.connect("virtual", folder=tmp_path / "work") as board:
        takes = board.record(*labels, events=True, replay=tmp_path / "train", cue=cues.append)
        assert sum("kept" in cue for cue in cues) == len(takes["takes"])
        board.train(budget=4096)
        board.deploy()
        watched = list(board.watch(replay=tmp_path / "stream.csv"))
        samples = np.loadtxt(tmp_path / "stream.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
        assert board.follow(samples) == watched
        assert board.latency_us > 0
    assert [each["event"] for each in watched] == [
        name for name in demo.STREAM if name != "scribble"
    ]


def test_a_board_can_be_asked_while_it_is_watched_and_closed_half_way(tmp_path):
    recordings = made_up.write_recordings(tmp_path / "recordings")
    with bitgist.connect("virtual") as board:
        board.deploy(made_up.model())
        readings = board.watch(replay=recordings)
        assert next(readings)["time"] > 0
        assert len(board.predict(np.zeros((2, 32, 3)))) == 2
    readings.close()
    with pytest.raises(bitgist.BitgistError, match="has been closed"):
        board.sketch()


@pytest.mark.parametrize(("features", "shape"), [("vibration", (512, 3)), ("sound", (6000,))])
def test_the_board_predicts_as_the_classifier_with_each_front_end(features, shape):
    rng, y = np.random.default_rng(0), np.arange(16) % 2
    phases = np.multiply.outer(0.3 + 0.4 * y, np.indices(shape)[0])
    X = rng.normal(3000 * np.sin(phases), 200)
    fitted = bitgist.TupleClassifier(budget=4096, features=features).fit(X, y)
    with bitgist.connect("virtual") as board:
        board.deploy(fitted.model_)
        assert board.predict(X).tolist() == fitted.predict(X).tolist() == y.tolist()


def test_mistakes_are_named(tmp_path):
    with bitgist.connect("virtual") as board:
        board.deploy(made_up.model())
        for call, words in [
            (lambda: board.record("wave"), "needs a working folder"),
            (board.deploy, "needs a working folder"),
            (lambda: board.record("wave", raw=True, tally=True), "one of events"),
            (lambda: board.record("wave", seconds=float("nan")), "seconds must be"),
            (lambda: board.record("wave", takes=1.5), "takes must be a whole"),
            (lambda: board.calibrate(features="magic"), "features must be"),
            (lambda: board.follow(np.zeros((50, 2))), r"\(any, 3\) is needed"),
            (lambda: next(board.watch()), "has no sensor"),
        ]:
            with pytest.raises(bitgist.BitgistError, match=words):
                call()


def test_a_machine_from_its_sketch_to_an_alarm_and_accepting_it(tmp_path):
    def recording(name, *parts):
        rows = np.concatenate(parts)
        timed = np.column_stack([20 * np.arange(len(rows)), rows])
        header = "time_ms,ax (g),ay (g),az (g)"
        np.savetxt(path := tmp_path / f"{name}.csv", timed, "%.5f", ",", header=header, comments="")
        return path

    healthy, faulty = recording("healthy", MOTOR.run(150)), MOTOR.scaled(1, 3)
    with bitgist.connect("virtual", folder=tmp_path / "work") as board:
        assert board.calibrate(features="vibration", replay=healthy)["features"] == "vibration"
        board.sketch(replay=healthy)
        assert board.cluster(1, deploy=True, names=["on"])["names"] == ["on"]
        seen = list(board.watch(replay=recording("story", MOTOR.run(20), faulty.run(40))))
        assert (seen[0]["alarm"], seen[-1]["alarm"]) == (False, True)
        assert [alarm["state"] for alarm in board.alarms()["alarms"]] == ["on"]
        accepted = board.accept("loaded", replay=recording("loaded", faulty.run(100)))
        assert accepted["states"] == ["on", "loaded"]
        assert board.accept(undo=True)["states"] == ["on"]


def test_a_folder_imports_lists_and_changes_takes_as_the_commands_do(bitgist_cli, tmp_path):
    (tmp_path / "log.csv").write_text(
        "what,x,y\n" + "".join(f"{'ab'[n // 50]},{n % 7},{n % 5}\n" for n in range(100))
    )
    folder = bitgist.Folder(bitgist_cli.folder)
    reading = {"rate": 50, "label_column": "what", "ignore_columns": "y"}
    flags = "--rate", 50, "--label-column", "what", "--ignore-columns", "y", "--dry-run"
    tried = folder.import_files(str(tmp_path / "log.csv"), dry_run=True, **reading)
    assert json.dumps(tried) == json.dumps(bitgist_cli("import", tmp_path / "log.csv", *flags))
    assert [take["channels"] for take in tried["takes"]] == [1, 1]
    folder.import_files(tmp_path / "log.csv", **reading)
    folder.takes("a", relabel="c")
    assert len(folder.takes("b", export=str(tmp_path / "out"))["files"]) == 1
    assert json.dumps(folder.takes()) == json.dumps(bitgist_cli("takes"))
    assert sorted(take["label"] for take in folder.takes()["takes"]) == ["b", "c"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder, file: folder.import_files(file, rat=50), "rat is not one of"),
        (lambda folder, file: folder.import_files(file, rate=-1), "above 0"),
        (lambda folder, file: folder.import_files(file, encoding="morse"), "morse"),
        (lambda folder, file: folder.takes("a", remove=True, relabel="b"), "one of"),
        (lambda folder, file: folder.flash(sensr="adc"), "not a setting"),
        (lambda folder, file: folder.fleet_deploy("mqtt://127.0.0.1:1", only="all"), "one of"),
    ],
)
def test_a_folder_refuses_bad_arguments(tmp_path, call, message):
    (tmp_path / "log.csv").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(bitgist.BitgistError, match=message):
        call(bitgist.Folder(tmp_path / "work", port="virtual"), tmp_path / "log.csv")


def test_a_board_goes_on_after_flash_and_tests_its_sketches_for_drift(bitgist_cli, tmp_path):
    recordings = made_up.write_recordings(tmp_path / "recordings", takes=1)
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        assert board.flash(sensor="mpu6050")["port"] == "virtual"
        board.calibrate(replay=recordings)
        for name in ("wave", "shake"):
            (tmp_path / name).write_bytes(board.sketch(replay=recordings / name).to_bytes())
        found = board.drift(tmp_path / "wave", str(tmp_path / "shake"))
    assert (
        found["p_value"] == bitgist_cli("drift", tmp_path / "wave", tmp_path / "shake")["p_value"]
    )
    assert bitgist.Folder(bitgist_cli.folder, port="virtual").doctor()["slots"]
