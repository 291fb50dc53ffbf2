"""The public `Board` does what the commands do."""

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
