"""The commands, one after another, as a user runs them."""

import numpy as np
import pytest

import made_up
from bitgist._folder.workspace import Workspace, read_stored

LABELS = sorted(made_up.GESTURES)
VIRTUAL = ("--port", "virtual")


@pytest.fixture
def data(tmp_path):
    made_up.write_recordings(tmp_path / "train")
    made_up.write_recordings(tmp_path / "test", takes=1, seed=10)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.bitgist")}


def test_the_demo_meets_its_promises(bitgist_cli):
    shown = bitgist_cli("demo")
    assert shown["mismatches"] == 0
    assert shown["accuracy"] >= 0.80
    assert shown["sse_ratio"] <= 1.15


def test_from_files_to_labels_and_states(bitgist_cli, data, virtual_tier):
    bitgist_cli("import", data / "train")
    trained = bitgist_cli("train", "--budget", "4k")
    assert trained["classes"] == LABELS
    assert trained["model_bytes"] == (bitgist_cli.folder / "model.bitgist").stat().st_size <= 4096
    assert not trained["optimistic"]
    assert bitgist_cli("deploy", *VIRTUAL)["tier"] == virtual_tier

    scored = bitgist_cli("evaluate", data / "test", *VIRTUAL, "--limit", 21)
    assert (scored["accuracy"], scored["windows"], scored["mismatches"]) == (1, 21, 0)
    assert [sum(row) for row in scored["confusion"]] == [7, 7, 7]

    pulled = bitgist_cli("sketch", "--replay", data / "train")
    from_files = bitgist_cli("sketch", data / "train", "-o", data / "files.bitgist")
    assert pulled["samples"] == from_files["samples"] == 9 * 14
    board_sums = read_stored(Workspace(bitgist_cli.folder).sketch_paths()[0]).sums
    assert board_sums == read_stored(data / "files.bitgist").sums

    bitgist_cli("cluster", "-k", 3, "--deploy", *VIRTUAL)
    states = set()
    for label in LABELS:
        lines = bitgist_cli.lines("watch", "--replay", data / "test" / label, "--count", 5)
        assert [line["best"] for line in lines] == [label] * 5
        states.add(frozenset(line["state"] for line in lines))
    assert sorted(map(len, states)) == [1, 1, 1]


def test_recording_stores_only_codes_and_they_are_the_hosts(bitgist_cli, data):
    recorded = bitgist_cli("record", *LABELS, "--replay", data / "train")
    assert [take["windows"] for take in recorded["takes"]] == [14] * 9
    workspace = Workspace(bitgist_cli.folder)
    encoder, takes = workspace.load("encoder"), workspace.takes.all()
    assert all(take.samples is None for take in takes)
    rows = np.loadtxt(data / "train" / "idle" / "0.csv", delimiter=",", skiprows=1)[:, 1:]
    features = encoder.input.features(encoder.input.windows(rows))
    assert np.array_equal(takes[0].codes, encoder.encode(features))

    bitgist_cli("record", *LABELS, "--replay", data / "train")
    assert len(workspace.takes.all()) == 9
    assert bitgist_cli("train", "--budget", "4k")["accuracy"] > 0.95
    assert bitgist_cli("evaluate", data / "test")["accuracy"] > 0.95


def test_a_class_is_added_later_with_a_warning_if_calibration_never_saw_its_like(bitgist_cli, data):
    made_up.write_recordings(data / "calm", labels=("idle", "wave"))
    bitgist_cli("record", "idle", "wave", "--replay", data / "calm")
    ran = bitgist_cli.run("record", "shake", "--replay", data / "train" / "shake")
    assert "warning: 'shake'" in ran.err
    assert bitgist_cli("train", "--budget", "4k")["classes"] == LABELS
    scored = bitgist_cli("evaluate", data / "test")
    assert scored["accuracy"] > 0.95
    assert scored["unknown"] < 0.2


def test_raw_takes_hold_the_samples_that_the_board_read(bitgist_cli, data):
    bitgist_cli("record", "wave", "--raw", "--replay", data / "train" / "wave" / "0.csv")
    (take,) = Workspace(bitgist_cli.folder).takes.all()
    assert take.rows == 14 * 64
    assert take.samples == pytest.approx(made_up.gesture("wave")[: take.rows], abs=3e-4)


def test_tallies_from_two_boards_merge_and_train(bitgist_cli, data):
    home = bitgist_cli.folder
    bitgist_cli("record", *LABELS, "--tally", "--replay", data / "train")
    bitgist_cli.folder = other = data / "other"
    other.mkdir()
    (other / "encoder.bitgist").write_bytes((home / "encoder.bitgist").read_bytes())
    bitgist_cli("record", "wave", "--tally", "--replay", data / "train" / "wave")

    merged = home / "tallies" / "fleet.bitgist"
    assert bitgist_cli("merge", home / "tallies", other / "tallies", "-o", merged)["samples"] == 168
    bitgist_cli.folder = home
    trained = bitgist_cli("train")
    assert (trained["method"], trained["windows"], trained["accuracy"]) == ("counts", 168, None)
    assert bitgist_cli("evaluate", data / "test")["accuracy"] > 0.95


def test_one_take_a_class_is_called_optimistic(bitgist_cli, tmp_path):
    bitgist_cli("import", made_up.write_recordings(tmp_path / "one", takes=1, seconds=20))
    ran = bitgist_cli.run("train", "--budget", "2k")
    assert "optimistic" in ran.out


def test_a_model_in_metres_a_second_squared_is_right_on_a_board_that_reads_counts(
    bitgist_cli, data
):
    for label in LABELS:
        for seed in range(3):
            rows = made_up.gesture(label, seed=seed) * 9.80665
            made_up.write_csv(data / "si" / label / f"{seed}.csv", rows, "m/s^2")
    home, bitgist_cli.folder = bitgist_cli.folder, data / "elsewhere"
    # A board with a scale of its own: this file is louder than any that the model will see.
    loud = np.concatenate([made_up.gesture("wave", 60, seed=7), np.full((1, 3), 15.0)])
    with bitgist_cli.served(
        "--replay", made_up.write_csv(data / "loud.csv", loud), "--speed", 5
    ) as url:
        bitgist_cli.folder = home
        bitgist_cli("import", data / "si")
        bitgist_cli("train", "--budget", "4k")
        lines = bitgist_cli.lines("deploy", "--port", url, "--watch", "--count", 3)
    assert [line["best"] for line in lines] == ["wave"] * 3


def test_vectors_go_all_the_way(bitgist_cli, tmp_path):
    random = np.random.default_rng(0)
    rows = [[*random.normal(3 * (n % 2), 1, 20), f"kind{n % 2}"] for n in range(100)]
    table = tmp_path / "table.csv"
    header = ",".join([*(f"f{n}" for n in range(20)), "label"])
    table.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    bitgist_cli("import", table, "--vectors")
    assert bitgist_cli("train", "--budget", "2k")["accuracy"] > 0.9
    bitgist_cli("deploy", *VIRTUAL)
    assert bitgist_cli("evaluate", table, *VIRTUAL)["mismatches"] == 0
    assert bitgist_cli("sketch", "--replay", table, "--vectors")["samples"] == 100
    assert bitgist_cli("cluster", "-k", 2)["weights"] == pytest.approx([0.5, 0.5], abs=0.1)


def test_each_mistake_gives_one_message_and_loses_nothing(bitgist_cli, data):
    refusal = bitgist_cli.refusal
    assert "no takes" in refusal("train")
    assert "run `bitgist train`" in refusal("deploy", *VIRTUAL)
    assert "runs no model" in refusal("watch", *VIRTUAL)
    assert "--replay" in refusal("record", "wave", *VIRTUAL)
    assert "calibrate" in refusal("sketch", *VIRTUAL)
    bitgist_cli("record", "wave", "--replay", data / "train" / "wave")
    assert "only one class" in refusal("train")
    bitgist_cli("record", "idle", "--replay", data / "train" / "idle")
    bitgist_cli("train", "--budget", "2k")

    before, model = contents(bitgist_cli.folder), bitgist_cli.folder / "model.bitgist"
    assert "nowhere" in refusal("import", data / "nowhere")
    assert "nowhere" in refusal("evaluate", data / "nowhere")
    assert "does not exist" in refusal("deploy", "--port", data / "ttyACM9")
    assert "bitgist deploy" in refusal("evaluate", data / "test", *VIRTUAL)
    assert "model knows idle, wave" in refusal("evaluate", data / "test" / "shake")
    assert "bytes" in refusal("train", "--budget", "100")
    assert "not a size" in refusal("train", "--budget", "lots")
    assert "calibrated for windows of 128" in refusal("train", "--window", 64)
    assert "--again" in refusal("calibrate", "--replay", data / "train")
    assert "not a sketch" in refusal("sketch", *VIRTUAL, "-o", model)
    assert "not a bitgist file" in refusal("inspect", data / "train" / "wave" / "0.csv")
    assert contents(bitgist_cli.folder) == before

    (bitgist_cli.folder / "encoder.bitgist").write_bytes(made_up.encoder().to_bytes())
    assert "was recorded with encoder" in refusal("train")
    assert model.read_bytes() == before[model]


def test_calibrating_again_sets_aside_what_the_old_encoder_made(bitgist_cli, data):
    bitgist_cli("record", "wave", "--replay", data / "train" / "wave")
    old = set(contents(bitgist_cli.folder).values())
    bitgist_cli("calibrate", "--again", "--window", 64, "--replay", data / "train")
    workspace = Workspace(bitgist_cli.folder)
    assert not workspace.takes.all()
    assert old < set(contents(bitgist_cli.folder).values())
    (retired,) = bitgist_cli.folder.glob("retired/sketch-*")
    assert read_stored(retired).windows == 42


def test_sketches_can_hold_no_samples(bitgist_cli, data):
    path = bitgist_cli("sketch", data / "train", "--no-far-list")["path"]
    assert bitgist_cli("inspect", path)["far_samples"] == 0


def test_a_rate_that_the_board_cannot_keep_is_warned_of(bitgist_cli, data):
    bitgist_cli("import", data / "train", "--rate", 4000)

    def warns(hop):
        trained = bitgist_cli("train", "--budget", "4k", "--window", 256, "--hop", hop)
        return any("cannot keep up" in warning for warning in trained["warnings"])

    assert warns(hop=1)
    assert not warns(hop=16)
    (bitgist_cli.folder / "settings.json").write_text('{"sensor": "qmi8658"}')  # it is polled
    assert warns(hop=16)
