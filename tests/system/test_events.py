"""Recording, training, deploying, scoring and tuning events, through the commands."""

import json
import shutil
from collections import Counter
from contextlib import closing, nullcontext
from itertools import count

import numpy as np
import pytest

import bench_board
import bitgist
from bitgist._classify.scoring import fires_of
from bitgist._cli.main import main
from bitgist._commands import demo
from bitgist._commands import record as repeats
from bitgist._commands.demo import GESTURES, STREAM, perform, write
from bitgist._commands.live import Monitor
from bitgist._commands.record import RepeatRecorder
from bitgist._commands.session import Reporter, Session
from bitgist._core.input import Input
from bitgist._core.sensitivity import tuned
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


def test_the_host_fires_where_the_board_does_and_record_keeps_those_fires(trained, data):
    trained("deploy", "--port", "virtual")
    replay = "--replay", data / "stream.csv"
    fires = trained.lines("watch", *replay)
    with closing(Session(trained.folder, "virtual", Reporter())) as session:
        input = session.workspace.load("model").input
        with session.playing(session.replay_of(session.replayed(replay[1]), input)):
            heard = [each for each in Monitor(session).listen() if each.get("event")]
    late = (input.window - input.hop) / input.rate_hz  # the host's clock begins with the last hop
    followed = [(each["event"], round(each["time"] + late, 3)) for each in heard]
    after = 2 * input.window / input.rate_hz + 1
    assert [fire for fire in followed if fire[1] > after] == [
        (each["event"], round(each["time"], 3)) for each in fires if each["time"] > after
    ]
    assert len(followed) >= 5
    kept = trained("record", "--fires", "none", "--takes", 3, *replay)["takes"]
    assert [(take["label"], take["events"]) for take in kept] == [("none", True)] * 3
    assert len(trained("takes", "none")["takes"]) == 3
    assert "one label" in trained.refusal("record", "--fires", "a", "b", *replay)


def test_training_reports_fires_on_held_out_takes_and_the_report_draws_them(trained):
    summary = json.loads((trained.folder / "training.json").read_text())
    events = summary["events"]
    assert events["expected"] == 27 and events["hit"] >= 25
    assert 0 < events["delay_s"] < 0.8 and events["minutes"] > 100
    assert events["false_per_hour"] < min(12, events["false_per_hour_at_most"] - 2.9)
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
    assert said == ["kept", "kept", "cut"], ran.err
    takes = Workspace(bitgist_cli.folder).takes.all()
    assert [take.events and 1.6 < take.rows / 50 < 2.8 for take in takes] == [True, True]

    for number, (_, clip) in enumerate(perform(["tick"] * 3, 5)[1::2]):
        write(tmp_path / f"tight/{number}.csv", [("tick", clip)], False)
    write(tmp_path / "tight/still.csv", perform([], 6), False)
    tight = bitgist_cli("record", "--events", "tick", "--replay", tmp_path / "tight")
    assert (len(tight["takes"]), tight["missed"], tight["cut"]) == (3, 1, 0)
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
            yield input.quantise(block + rng.normal(0, 0.005, (input.hop, 3)))

    def record(*answers):
        def tell(text):
            said.append(text)
            if text.endswith("now"):
                queued.extend(next(motions, []))

        motions, reporter = iter(answers), Reporter()
        reporter.cue, reporter.count_down, reporter.warn = tell, print, pytest.fail
        recorder = RepeatRecorder(Session(tmp_path, None, reporter), input, "up", wanted=2)
        recorder.record_repeats()
        return recorder.takes, recorder.outcomes, said

    monkeypatch.setattr(RepeatRecorder, "heard", blocks)
    monkeypatch.setattr(Session, "client", None)
    monkeypatch.setattr(repeats, "sample_stream", lambda *_: None)
    monkeypatch.setattr(repeats.slots, "with_window_shape", lambda *_: nullcontext())
    return record


def test_ctrl_c_while_a_take_grows_loses_no_earlier_take(tmp_path, monkeypatch):
    recorder = repeats.Recorder(Session(tmp_path, None, Reporter()), Input(1, 4, 4, 50), "up")
    store, rows = recorder.session.workspace.takes, np.arange(16, dtype=np.int16).reshape(4, 4, 1)
    replace, calls = store.replace, count()

    def interrupted(old, new):
        if next(calls) == 1:
            raise KeyboardInterrupt
        replace(old, new)

    blocks = (block for block in (rows[0], None, *rows[1:]))
    monkeypatch.setattr(recorder, "heard", lambda *_: blocks)
    monkeypatch.setattr(store, "replace", interrupted)
    monkeypatch.setattr(repeats, "_SAVE_S", -1)
    with pytest.raises(KeyboardInterrupt):
        recorder.record(None, 9)
    assert [take.samples.ravel().tolist() for take in store.all()] == [
        [0, 1, 2, 3],
        [*range(4, 12)],
    ]


def swing(seconds, size=0.5):
    return [(size * np.sin(at / 4), 0, 1) for at in range(round(50 * seconds))]


def test_a_repeat_that_goes_wrong_is_cued_again(cued):
    still = [(0, 0, 1)] * 80
    takes, failures, said = cued(
        swing(1, 0.03), swing(7), swing(1) + still + swing(1), [], swing(1)
    )
    assert len(takes) == 2 and failures == Counter(missed=1, cut=2, kept=2)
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


def model_of(cli):
    return (cli.folder / "model.bitgist").read_bytes()


def test_the_table_starts_from_what_train_said_and_changes_nothing(trained):
    before, table = model_of(trained), trained("tune")
    said = json.loads((trained.folder / "training.json").read_text())["events"]
    levels = table["levels"]
    assert table["sensitivity"] == 5 and [row["sensitivity"] for row in levels] == [*range(1, 10)]
    assert all(levels[4][key] == said[key] for key in ("hit", "expected", "false_per_hour"))
    rates = [row["false_per_hour"] for row in levels]
    assert rates == sorted(rates) and rates[0] < rates[-1]
    assert sum(own["levels"][0]["hit"] for own in table["by_label"].values()) == levels[0]["hit"]
    assert model_of(trained) == before


@pytest.mark.parametrize("level", [1, 9])
def test_a_row_for_files_comes_true_on_the_board(trained, data, level):
    table = trained("tune", data / "labelled.csv", "--sensitivity", level)
    trained("deploy", *VIRTUAL)
    scored = trained("evaluate", data / "labelled.csv", *VIRTUAL)
    row = table["files"]["levels"][level - 1]
    assert scored["mismatches"] == 0
    assert all(row[key] == scored["events"][key] for key in row.keys() - {"sensitivity"})
    assert table["levels"][0]["expected"] == 27 + row["expected"]


def test_one_event_is_set_alone_and_five_gives_the_trained_model_back(trained):
    before = model_of(trained)
    table = trained("tune", "--sensitivity", 1, "--label", "tick")
    assert table["sensitivity"] == 1 and table["levels"] == table["by_label"]["tick"]["levels"]
    assert trained("tune")["sensitivity"] is None and len(model_of(trained)) == len(before)
    assert trained("report")["stale"] == []
    page = (trained.folder / "report.html").read_text().partition('id="headlines"')[2]
    tile = page[: page.index("</div>")]
    assert "Fired once" in tile and "tick" in tile and f": {table['levels'][0]['hit']} of 9" in tile
    trained("tune", "--sensitivity", 5)
    assert model_of(trained) == before


@pytest.mark.slow
def test_sensitivities_survive_training(trained):
    trained("tune", "--sensitivity", 7)
    trained("tune", "--sensitivity", 2, "--label", "tick")
    expected = dict.fromkeys(GESTURES, 7) | {"tick": 2}
    assert trained("train", "--background", "fidget", "--budget", "3k")["sensitivities"] == expected
    assert trained("tune", "--label", "tick")["sensitivity"] == 2


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"sensitivity": 0}, "from 1 to 9"), ({"sensitivity": 6, "label": "fidget"}, "is not one")],
)
def test_a_bad_setting_is_refused_and_changes_nothing(trained, wrong, cause):
    before = model_of(trained)
    with pytest.raises(BitgistError, match=cause):
        bitgist.Folder(trained.folder).tune(**wrong)
    assert model_of(trained) == before


def test_a_near_miss_names_the_lowest_sensitivity_that_fires(trained, tmp_path):
    strict = tuned(Workspace(trained.folder).load("model"), dict.fromkeys(GESTURES, 1))
    rows = np.concatenate([rows for _, rows in perform(["tick"], 62)])
    while fires_of(strict.follow(strict.input.quantise(rows))):
        rows = rows[0] + 0.9 * (rows - rows[0])  # fainter
    write(replay := tmp_path / "faint.csv", [("tick", rows)], False)
    with bitgist.connect("virtual", folder=trained.folder) as board:

        def heard(level):
            board.tune(sensitivity=level)
            board.deploy()
            return list(board.watch(replay=replay, near=True))

        (miss,) = heard(1)
        near = miss["near"]
        assert (miss["event"], near["label"], near["why"]) == (None, "tick", "weak")
        assert not list(board.watch(replay=replay))
        assert heard(near["sensitivity"] - 1)[0]["event"] is None
        assert [(one["event"], one["near"]) for one in heard(near["sensitivity"])] == [
            ("tick", None)
        ]


def test_undo_goes_back_a_model_at_a_time_on_the_board_and_in_the_folder(trained, data):
    models = []
    for level in 5, 3, 8:
        trained("tune", "--sensitivity", level)
        trained("deploy", *VIRTUAL)
        trained("deploy", *VIRTUAL)
        models.append(model_of(trained))
    for level, model in (3, models[1]), (5, models[0]):
        assert trained("deploy", "--undo", *VIRTUAL)["model_bytes"] == len(model)
        table = trained("tune")
        assert model_of(trained) == model and table["sensitivity"] == level and table["held_out"]
    assert trained("evaluate", data / "labelled.csv", *VIRTUAL)["mismatches"] == 0
    assert "no earlier model" in trained.refusal("deploy", "--undo", *VIRTUAL)
    assert {path.read_bytes() for path in trained.folder.glob("retired/model-*")} == {*models[1:]}


def test_undo_brings_back_a_model_from_elsewhere_and_spares_one_never_deployed(trained):
    trained("deploy", *VIRTUAL)
    first = model_of(trained)
    shutil.rmtree(trained.folder / "deployed")
    trained("tune", "--sensitivity", 2)
    trained("deploy", *VIRTUAL)
    trained("tune", "--sensitivity", 9)
    with bitgist.connect("virtual", folder=trained.folder) as board:
        board.deploy(undo=True)
        assert board._client.read("model") == first and board.tune()["sensitivity"] == 9


def test_undo_needs_no_folder_and_steady_labels_have_no_near_misses():
    X, y = np.arange(40)[:, None] * [1, 1], np.arange(40) // 20
    with bitgist.connect("virtual") as board:
        for labels in y, 1 - y:
            board.deploy(bitgist.TupleClassifier(budget=1024).fit(X, labels).model_)
        board.deploy(undo=True)
        assert list(board.predict(X[[0, -1]])) == ["0", "1"]
        with pytest.raises(BitgistError, match="only events have a sensitivity"):
            next(board.watch(near=True))
