"""The figures of `evaluate` and `train` come true on unbroken recordings."""

from dataclasses import replace

import numpy as np
import pytest

import made_up
from bitgist import BitgistError
from bitgist._cli.models import show_events
from bitgist._commands.evaluate import Evaluation
from bitgist._core.model import Model
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace

LABELS = list(made_up.GESTURES)
ROWS = 150  # of each label in turn


def write_session(path, seed, pause_s=0):
    """Six stretches with a label column. Returns the rows and their labels."""
    order = 2 * LABELS
    parts = [made_up.gesture(label, ROWS / 100, 10 * seed + at) for at, label in enumerate(order)]
    rows, labels = np.concatenate(parts).round(4), np.repeat(order, ROWS)
    times = np.arange(len(rows)) / 100 + pause_s * (np.arange(len(rows)) // ROWS)
    lines = [
        f"{t:.2f},{x},{y},{z},{label}"
        for t, (x, y, z), label in zip(times, rows, labels, strict=True)
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["time_s,ax (g),ay (g),az (g),label", *lines]))
    return rows, labels


def scored(model, rows, rate_hz):
    take = Take("wave", rows, names=model.input.names, units=model.input.units, rate_hz=rate_hz)
    return Evaluation(model).of([take])


def test_the_steady_label_is_scored_on_the_unbroken_recording(bitgist_cli, tmp_path):
    for seed in range(3):
        write_session(tmp_path / "data" / f"{seed}.csv", seed)
    bitgist_cli("import", tmp_path / "data")
    trained = bitgist_cli(
        "train", "--no-events", "--features", "summary", "--budget", "2k", "--window", 64
    )
    model = Model.from_bytes((bitgist_cli.folder / "model.bitgist").read_bytes())
    rows, labels = write_session(tmp_path / "test.csv", 9)
    shown = model.follow(model.input.quantise(rows))
    right = [v.clock for v in shown if v.label == model.classes.index(labels[v.clock - 1])]
    delays = [min(at for at in right if at > edge) - edge for edge in range(ROWS, len(rows), ROWS)]

    steady = bitgist_cli("evaluate", tmp_path / "test.csv")["steady"]
    assert steady["accuracy"] == pytest.approx(len(right) / len(shown))
    assert (steady["true_changes"], steady["missed"]) == (5, 0)
    assert steady["delay_s"] == pytest.approx(np.median(delays) / 100)
    assert trained["steady"]["true_changes"] == 15
    assert trained["steady"]["accuracy"] == pytest.approx(steady["accuracy"], abs=0.1)
    assert 0.9 < steady["accuracy"] < 1 and trained["across"]
    assert "5 of 5 changes" in bitgist_cli.run("evaluate", tmp_path / "test.csv").out

    write_session(tmp_path / "paused.csv", 9, pause_s=60)
    assert bitgist_cli("evaluate", tmp_path / "paused.csv")["steady"]["true_changes"] == 0


def test_importing_again_gives_older_takes_their_place(bitgist_cli, tmp_path):
    write_session(tmp_path / "one.csv", 0)
    bitgist_cli("import", tmp_path / "one.csv")
    store = Workspace(bitgist_cli.folder).takes
    for take in list(store):
        store.replace(take, replace(take, first_row=0))
    bitgist_cli("import", tmp_path / "one.csv")
    places = [take.first_row for take in Workspace(bitgist_cli.folder).takes]
    assert places == list(range(0, 6 * ROWS, ROWS))


def test_a_model_with_no_rate_keeps_the_time_of_the_files():
    model = made_up.model(replace(made_up.SMALL, rate_hz=None))
    rows = np.concatenate([made_up.gesture(label) for label in LABELS])
    slow, fast = (scored(model, rows, rate)["steady"]["changes_per_minute"] for rate in (25, 50))
    assert fast == 2 * slow > 0


def test_every_class_is_named_when_the_labels_match_none():
    model = made_up.model()
    tables = type(model.tables)(np.zeros((24, 16, 12), np.int8))
    model = replace(model, tables=tables, classes=tuple("abcdefghijkl"))
    with pytest.raises(BitgistError, match="knows a, b, c, d, e, f, g, h, i, j, k, l;"):
        scored(model, made_up.gesture("wave"), 100)


def test_an_early_fire_is_said_to_come_before_the_end(capsys):
    counts = dict.fromkeys(["wrong", "missed", "repeated", "minutes"], 0)
    show_events({"expected": 1, "hit": 1, "delay_s": -0.54, "by_label": {}, **counts})
    assert "comes 0.54 s before the end" in "".join(capsys.readouterr())
