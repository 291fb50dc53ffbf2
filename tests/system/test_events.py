"""Recording, training, deploying and scoring events, through the commands."""

import json
import shutil
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

import bench_board
from bitgist._classify.scoring import fires_of
from bitgist._cli.main import main
from bitgist._commands import demo
from bitgist._commands import recorder as repeats
from bitgist._commands.demo import GESTURES, STREAM, perform, write
from bitgist._commands.recorder import RepeatRecorder
from bitgist._commands.session import Reporter, Session
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Workspace
from rig import ROOT, firmware
from rig.pico import pico

VIRTUAL = ("--port", "virtual")
TAUGHT = [name for name in STREAM if name in GESTURES]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Recordings, and beside them a folder that has been trained on them."""
    folder = tmp_path_factory.mktemp("gestures")
    demo.write_gestures(folder)
    write(folder / "train/fidget/0.csv", perform(["scribble"] * 8, 50), False)
    write(folder / "train/tick/short.csv", [("tick", perform(["tick"], 51)[1][1][:5])], False)
    for command in (
        ["import", folder / "train"],
        ["train", "--background", "fidget", "--budget", "8k"],
    ):
        assert main(["-C", str(folder / "trained"), *map(str, command)]) == 0
    return folder


@pytest.fixture
def trained(bitgist_cli, data):
    shutil.copytree(data / "trained", bitgist_cli.folder)
    return bitgist_cli


def test_training_reports_fires_on_held_out_takes_and_the_report_draws_them(trained):
    summary = json.loads((trained.folder / "training.json").read_text())
    events = summary["events"]
    assert events["expected"] == 27 and events["hit"] >= 25
    assert 0 < events["delay_s"] < 0.8 and events["minutes"] > 100
    assert events["false_per_hour"] < min(10, events["false_per_hour_at_most"] - 2.9)
    assert [events["by_label"][name]["expected"] for name in GESTURES] == [9, 9, 9]
    assert [take["repeats"] for take in summary["repeats"]] == [3] * 9
    assert (summary["background"], summary["features"]) == (["fidget"], "motion")
    assert summary["model_bytes"] <= 8192 and not summary["optimistic"]
    assert summary["warnings"] == ["too short to use, at under 0.2 s: 1 take of 'tick'"]
    page = trained.folder.parent / "report.html"
    trained("report", "-o", page)
    assert page.read_text().count('<g class="fire') == len(summary["stream"]["fires"]) > 3


def test_the_pico_fires_the_hosts_events_at_the_same_samples(trained, data, slow_board):
    write(
        data / "short.csv",
        [(n, rows[-45:] if n == "idle" else rows) for n, rows in perform(GESTURES, 5)],
        True,
    )
    with pico(firmware.files(main=True)) as chip:
        assert trained("deploy", "--port", chip.port)["tier"] == "thumb"
        scored = trained("evaluate", data / "short.csv", "--port", chip.port)
    assert (scored["mismatches"], scored["events"]["hit"]) == (0, 3)


def test_watch_gives_each_event_once_at_the_hosts_time(trained, data):
    trained("deploy", *VIRTUAL)
    model = Workspace(trained.folder).load("model")
    rows = np.loadtxt(data / "stream.csv", delimiter=",", skiprows=1)[:, 1:]
    times = [fire.sample / 50 for fire in fires_of(model.follow(model.input.quantise(rows)))]
    lines = trained.lines("watch", "--replay", data / "stream.csv")
    assert [line["event"] for line in lines] == TAUGHT
    assert [line["time"] for line in lines] == pytest.approx(times)


def test_a_replay_is_not_cut_by_its_label_column_or_its_end(trained, data, tmp_path):
    trained("deploy", *VIRTUAL)
    pieces = perform(["circle", "tick"], 61)[:-1]  # it ends with the last gesture
    write(tmp_path / "plain.csv", pieces, False)
    write(tmp_path / "labelled.csv", pieces, True)
    plain = trained.lines("watch", "--replay", tmp_path / "plain.csv")
    assert [line["event"] for line in plain] == ["circle", "tick"]
    assert trained.lines("watch", "--replay", tmp_path / "labelled.csv") == plain


def test_a_served_board_fires_on_tight_clips(trained, tmp_path):
    write(tmp_path / "tight.csv", perform(["tick"], 62)[1:2], False)
    trained("deploy", *VIRTUAL)
    with trained.served("--replay", tmp_path / "tight.csv", "--speed", 10) as url:
        assert trained.lines("watch", "--count", 1, "--port", url)[0]["event"] == "tick"


def test_states_beside_the_model_are_no_mismatch(trained, data):
    trained("deploy", *VIRTUAL)
    trained("sketch", "--replay", data / "train")
    trained("cluster", "-k", 2, "--deploy", *VIRTUAL)
    scored = trained("evaluate", data / "labelled.csv", *VIRTUAL)
    assert (scored["mismatches"], scored["events"]["hit"]) == (0, 6)


def test_evaluate_takes_label_columns_long_takes_and_untaught_labels(trained, data, tmp_path):
    column = trained("evaluate", data / "labelled.csv")
    assert (column["events"]["hit"], column["events"]["false"], column["accuracy"]) == (6, 0, 1)
    assert column["untaught"] == {"labels": ["idle", "scribble"]}

    write(tmp_path / "long.csv", perform(["tick"] * 5, 60), False)
    for label, outcome in [("tick", "hit"), ("circle", "wrong"), ("walking", "false")]:
        assert trained("evaluate", tmp_path / "long.csv", "--label", label)["events"][outcome] == 5


def test_the_led_example_switches_at_each_circle(data):
    script = """
import bitgist_board as board
from bitgist_device import Device, sensors
assert not board.install(Device(), "model", *ITEMS["model"]).code
switched, rows = [], iter(GIVEN["rows"])
class Player(sensors.Sensor):
    name, names, units, rate_hz, fifo = "player", ("ax", "ay", "az"), ("g",) * 3, 50, True
    scales = (4096,) * 3
    def read(self, block):
        import struct
        for at in range(16):
            row = next(rows, None)
            if not row:
                print(json.dumps(switched))
                raise SystemExit
            struct.pack_into("<3h", block, 6 * at, *row)
        return 16
class Led:
    def value(self, on):
        switched.append(on)
board.led = Led
sensors.create = lambda settings, board: Player()
exec(GIVEN["source"])
"""
    rows = np.loadtxt(data / "stream.csv", delimiter=",", skiprows=1)[:, 1:]
    given = {
        "rows": np.rint(4096 * rows).astype(int).tolist(),
        "source": (ROOT / "examples/led_on_gesture.py").read_text(),
    }
    model = Workspace(data / "trained").load("model")
    assert bench_board.run(script, {"model": model}, given) == [True, False]


def test_recording_a_replay_keeps_each_repeat_and_says_what_was_missed_or_cut(
    bitgist_cli, tmp_path
):
    stretches = perform(["circle"] * 3, 3)
    stretches[2] = "idle", np.tile(stretches[2][1][:75], (5, 1))
    write(tmp_path / "circles.csv", [*stretches[:-2], ("circle", stretches[-2][1][:45])], False)
    ran = bitgist_cli.run("record", "--events", "circle", "--replay", tmp_path / "circles.csv")
    said = [line.split(": ")[1].split(",")[0] for line in ran.err.splitlines() if "circle " in line]
    assert said == ["kept", "missed", "kept", "cut"], ran.err
    takes = Workspace(bitgist_cli.folder).takes.all()
    assert [take.events and 1.6 < take.rows / 50 < 2.8 for take in takes] == [True, True]

    for number, (_, clip) in enumerate(perform(["tick"] * 3, 5)[1::2]):
        write(tmp_path / f"tight/{number}.csv", [("tick", clip)], False)
    assert (
        len(bitgist_cli("record", "--events", "tick", "--replay", tmp_path / "tight")["takes"]) == 3
    )
    whole = bitgist_cli("record", "--events", "none", "--replay", tmp_path / "circles.csv")
    assert [take["rows"] > 700 for take in whole["takes"]] == [True]


@pytest.fixture
def cued(tmp_path, monkeypatch):
    """Records two repeats from a hand that answers each cue with the next of some motions."""
    input = Input(3, 4, 4, 50, ("ax", "ay", "az"), ("g",) * 3, (4096,))
    said, queued, rng = [], [], np.random.default_rng(0)

    def blocks(recorder, stream):
        while True:
            block = [queued.pop(0) if queued else (0, 0, 1) for _ in range(input.hop)]
            yield input.quantise(block + rng.normal(0, 0.005, (input.hop, 3))).tobytes()

    def record(*answers):
        def tell(text):
            said.append(text)
            if text.endswith("now"):
                queued.extend(next(motions, []))

        motions, reporter = iter(answers), Reporter()
        reporter.cue, reporter.count_down, reporter.warn = tell, print, pytest.fail
        recorder = RepeatRecorder(Session(tmp_path, None, reporter), input, "up")
        recorder.record_repeats(2, None)
        return recorder.takes, recorder.failures, said

    monkeypatch.setattr(RepeatRecorder, "heard", blocks)
    monkeypatch.setattr(Session, "client", None)
    monkeypatch.setattr(repeats, "sample_stream", lambda *_: None)
    monkeypatch.setattr(repeats, "with_window_shape", lambda *_: nullcontext())
    return record


def swing(seconds, size=0.5):
    return [(size * np.sin(at / 4), 0, 1) for at in range(round(50 * seconds))]


def test_a_repeat_that_goes_wrong_is_cued_again(cued):
    still = [(0, 0, 1)] * 80
    takes, failures, said = cued(
        swing(1, 0.03), swing(7), swing(1) + still + swing(1), [], swing(1)
    )
    assert len(takes) == 2 and failures == Counter(missed=1, cut=2, kept=0)
    assert [text.split(": ")[1] for text in said[1::2]][:4] == [
        "missed, nothing began and ended",
        "cut, it went on for over 6 s",
        "kept, 1.0 s",
        "cut, it began before the cue",
    ]


def test_recording_gives_up_on_a_hand_that_stops_and_keeps_what_came(cued, tmp_path):
    with pytest.raises(BitgistError, match="no further repeat of 'up'"):
        cued(swing(1))
    assert len(Workspace(tmp_path).takes) == 1


def test_what_cannot_be_taught_as_events_is_refused_with_a_remedy(bitgist_cli, tmp_path):
    assert "record --events" in bitgist_cli.refusal("train", "--events")
    write(tmp_path / "takes/idle/0.csv", perform([], 0), False)
    bitgist_cli("import", tmp_path / "takes")
    assert "every class is a background" in bitgist_cli.refusal("train", "--events")
    assert "names 'idel'" in bitgist_cli.refusal("train", "--background", "idel")
    write(tmp_path / "wave.csv", [("wave", np.array(swing(20)))], False)
    bitgist_cli("import", tmp_path / "wave.csv", "--label", "wave")
    assert "no take of 'wave' holds a repeat" in bitgist_cli.refusal("train", "--events")
