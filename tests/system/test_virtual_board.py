import os
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import bitgist
import made_up
from bitgist._board import virtual
from bitgist._board.client import Client, open_client
from bitgist._board.stream import RecordStream
from bitgist._board.virtual import Replay, VirtualPort
from bitgist._commands.session import Reporter, Session
from bitgist._commands.slots import pull_sketch
from bitgist._core.input import Input
from bitgist._core.sketch import Sums
from bitgist._folder.workspace import Workspace
from bitgist_shared import messages
from rig import micropython
from rig.sketching import add_to_sketch


def test_the_board_predicts_what_the_classifier_does(virtual_tier):
    X = np.concatenate([made_up.SMALL.windows(made_up.gesture(g, 4)) for g in made_up.GESTURES])
    y = np.repeat([30, 10, 20], len(X) // 3)
    clf = bitgist.TupleClassifier(budget=4096, random_state=0).fit(X, y)
    wild = np.concatenate([X, X * 1e6, -X, X * 0])
    with bitgist.connect("virtual") as board:
        assert board._client.status()["tier"] == virtual_tier
        board.deploy(clf.model_)
        found = board.predict(wild)
        assert board.latency_us > 0
    assert found.dtype == y.dtype
    assert found.tolist() == clf.predict(wild).tolist()


@pytest.mark.parametrize("method", ["softmax", "counts", "paper"])
def test_every_method_runs_on_the_board_with_float_vectors_and_text_labels(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 20)) * np.geomspace(1e-3, 1e3, 20) + 5e3
    y = np.array(["süd", "nord"])[(X[:, 0] > 5e3).astype(int)]
    clf = bitgist.TupleClassifier(method=method, budget=8192, random_state=0).fit(X, y)
    with bitgist.connect("virtual") as board:
        board.deploy(clf.model_.to_bytes())
        assert board.predict(X).tolist() == clf.predict(X).tolist()
        with pytest.raises(bitgist.BitgistError, match=r"shape .* \(any, 20\) is needed"):
            board.predict(X[:, :5])


def test_model_and_sums_outlive_a_power_cycle(tmp_path, virtual_tier):
    model, sketcher, windows = made_up.model(), made_up.sketcher(), made_up.windows()
    for _ in range(2):
        with bitgist.connect("virtual", folder=tmp_path) as board:
            if not board._client.status()["slots"]:
                board.deploy(model)
                board._client.install("sketcher", sketcher)
            for window in windows:
                add_to_sketch(board, window)
    features = model.input.extract(windows)
    with bitgist.connect("virtual", folder=tmp_path) as board:
        labels = board.predict(windows / 4096)
        sketch = pull_sketch(board._client, Workspace(tmp_path))
    assert labels.tolist() == [model.classes[label] for label in model.judge(features).labels]
    assert sketch.sums == Sums.of(sketcher, np.concatenate([features, features]))


def test_a_model_too_large_for_ram_is_refused_with_both_sizes_and_the_old_one_stays():
    micropython.find()
    small, large = made_up.model(), made_up.model(tuples=4000)
    with closing(Client(VirtualPort(heap=260_000), "small")) as client:
        client.install("model", small)
        with pytest.raises(
            bitgist.BitgistError, match=rf"needs {len(large.to_bytes())} .* are free"
        ):
            client.install("model", large)
        assert client.holds("model", small)


def test_windows_that_a_slow_host_loses_are_counted():
    replay = Replay(made_up.SMALL, [made_up.SMALL.quantise(made_up.gesture("wave", 600))], speed=50)
    with closing(open_client("virtual", None, replay)) as client:
        client.install("encoder", made_up.encoder())
        length = 2 * made_up.SMALL.n_features
        with RecordStream(client, messages.FEATURES, length, made_up.SMALL) as stream:
            first = client.status()["windows"]
            while client.status()["windows"] < first + 100:  # more than the outbox holds
                time.sleep(0.01)
            records = (record for records in stream for record in records)
            follows = [next(records).follows for _ in range(100)]
    assert stream.lost > 0
    assert not all(follows[1:])
    assert "were lost" in stream.troubles()[0]


def test_a_second_program_is_refused(bitgist_cli):
    with bitgist_cli.served() as url, bitgist.connect(url):
        with pytest.raises(bitgist.BitgistError, match="another program is using"):
            bitgist.connect(url)
        assert "another program is using" in bitgist_cli.refusal("sketch", "--port", "virtual")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_silent_port_gives_a_message(monkeypatch):
    monkeypatch.setenv("BITGIST_PATIENCE", "0.5")
    master, slave = os.openpty()
    with pytest.raises(bitgist.BitgistError, match=r"no answer from .* `bitgist flash`"):
        bitgist.connect(os.ttyname(slave))
    os.close(master)
    os.close(slave)


def test_a_port_that_echoes_is_no_board(monkeypatch):
    monkeypatch.setenv("BITGIST_PATIENCE", "0.5")
    with pytest.raises(bitgist.BitgistError, match="no answer"):
        bitgist.connect("loop://")


def test_a_million_windows_end_with_flat_memory_and_exact_counts(tmp_path):
    micropython.find()
    input = Input(1, 4, 1, 100.0, ("x",), ("g",), (1.0,))
    samples = np.random.default_rng(0).integers(-900, 900, (250_003, 1), dtype=np.int16)
    features = input.extract(input.windows(samples))
    sketcher = made_up.design_sketcher(input, features[:256], sums=8, dimensions=2)
    with closing(port := VirtualPort(tmp_path, Replay(input, [samples] * 4))):
        client = Client(port, "soak")
        client.install("sketcher", sketcher)
        heard, free = 0, []
        with RecordStream(client, messages.TICKS, 0, input) as stream:
            for records in stream:
                if heard // 100_000 != (heard := heard + len(records)) // 100_000:
                    free.append(client.status()["free_bytes"])
        status, sketch = client.status(), pull_sketch(client, Workspace(tmp_path))
    assert status["uptime_ms"] > 2 * 2**30 / 1000  # ticks_us has wrapped, twice
    assert (heard, status["windows"], stream.lost, status["missed"]) == (10**6, 10**6, 0, 0)
    assert sketch.sums == Sums.of(sketcher, np.tile(features, (4, 1)))
    assert max(free) - min(free) < 2048


def test_it_starts_under_a_python_whose_default_encoding_is_not_utf_8(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")  # ASCII stands in for a Windows code page
    monkeypatch.setattr(virtual, "_interpreter", lambda _: [sys.executable, "-I", "-X", "utf8=0"])
    shape = replace(made_up.SMALL, names=("José", "b", "c"))
    replay = Replay(shape, [shape.quantise(made_up.gesture(min(made_up.GESTURES), 1))])
    with closing(Client(VirtualPort(replay=replay), "virtual")) as client:
        assert client.status()["sensor"]["names"][0] == "José"


def test_a_served_board_passes_on_the_notes_about_its_replay(tmp_path):
    Workspace(tmp_path).save("model", made_up.model())
    (tmp_path / "loud.csv").write_text("x (g),y (g),z (g)\n" + "900,1,0\n-900,0,1\n" * 100)
    reporter, notes = Reporter(), []
    reporter.note = notes.append
    given = {"replay": tmp_path / "loud.csv", "rate": made_up.SMALL.rate_hz}
    serving = Session(tmp_path, "virtual", reporter).run("_commands.hardware:virtual", given)
    with closing(serving):
        next(serving)
    assert any("clipped" in note for note in notes), notes
