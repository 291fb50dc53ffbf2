"""A board decides on a stream what the host says it will, and says when."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bitgist
import made_up
from bitgist._board.client import Client
from bitgist._cluster.decode import solve
from bitgist._core.model import Rule
from bitgist._core.sketch import Sketch
from bitgist._folder.workspace import Workspace

SIGNAL = np.concatenate([made_up.gesture(label, 1.5) for label in made_up.GESTURES])


@pytest.mark.parametrize("hop", [3, 16])
def test_a_followed_stream_gives_the_hosts_verdicts_and_leaves_no_trace(hop, virtual_tier):
    input = replace(made_up.SMALL, hop=hop)
    model = replace(made_up.model(input), rule=Rule.steady(input.window, hop))
    samples = input.quantise(SIGNAL)
    expected = model.follow(samples)
    assert len({verdict.label for verdict in expected}) > 1
    with bitgist.connect("virtual") as board:
        board.deploy(model)
        board._client.install("sketcher", made_up.sketcher(input))
        for _ in range(2):
            assert board._client.follow(samples)[0] == expected
        assert board._client.status()["sums"] == {"sketch": 0}


def test_watch_gives_each_label_its_time_and_its_own_confidence(bitgist_cli, tmp_path):
    model = replace(made_up.model(), classes=("idle", "unknown", "wave"), novelty_limit=1)
    Workspace(bitgist_cli.folder).save("model", model)
    path = made_up.write_csv(tmp_path / "stream.csv", SIGNAL.round(5))
    seen = bitgist_cli.lines("deploy", "--watch", "--replay", path)
    expected = model.follow(model.input.quantise(SIGNAL.round(5)))
    names = dict(enumerate(model.classes)) | {255: "(unknown)"}
    assert {"(unknown)", "unknown"} <= {each["label"] for each in seen}
    assert [(e["time"], e["label"], e["confidence"], e["event"], e["alarm"]) for e in seen] == [
        (v.clock / 100, names[v.label], v.label_confidence / 100, None, False) for v in expected
    ]


def test_other_firmware_is_sent_to_flash_and_can_still_be_examined(bitgist_cli, monkeypatch):
    status = Client.status
    with bitgist_cli.served() as url:
        monkeypatch.setattr(Client, "status", lambda self: status(self) | {"firmware": "0.2.0"})
        with pytest.raises(bitgist.BitgistError, match=r"runs firmware 0.2.0, .* `bitgist flash`"):
            bitgist.connect(url)
        ran = bitgist_cli.run("doctor", "--thorough", "--port", url)
    assert ran.status == 1 and "failed  firmware  0.2.0" in ran.out and "ok      memory" in ran.out


def test_a_board_refuses_reordered_columns_as_the_estimator_does():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    fitted = bitgist.TupleClassifier(budget=1024).fit(frame, frame["a"] > 0)
    with bitgist.connect("virtual") as board:
        for model in (fitted.model_, fitted.model_.to_bytes()):
            board.deploy(model)
            assert len(board.predict(frame[:5])) == 5
            with pytest.raises(bitgist.BitgistError, match="in their order: a, b, c"):
                board.predict(frame[list("cba")])
        board.deploy(fitted.model_)
        with pytest.raises(bitgist.BitgistError, match="in their order: a, b, c"):
            board.predict(frame.set_axis(list("xyz"), axis=1))


@pytest.mark.parametrize("step", [1, -1])
def test_centroids_on_another_front_end_leave_predictions_as_they_were(step, virtual_tier):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(900 * np.sin(np.multiply.outer(0.2 + 0.5 * y, np.indices((32, 2))[0])), 99)
    fitted = bitgist.TupleClassifier(budget=2048, features="motion").fit(X, y)
    input = fitted.model_.input.suited("summary", 32, fitted.model_.input.hop)
    sketcher = made_up.design_sketcher(input, input.features(X))
    centroids = solve(Sketch.of(sketcher, [input.features(X)]), 2, "mixture", 0).centroids
    with bitgist.connect("virtual") as board:
        for item in (fitted.model_, centroids)[::step]:
            board.deploy(item)
        assert not board._client.status()["problems"]
        assert board.predict(X[:8]).tolist() == y[:8].tolist()
