"""Drift, on streams whose windows come in runs, as a machine's do."""

from dataclasses import replace

import numpy as np
import pytest

from bitgist import BitgistError
from bitgist._cluster.design import design_sketcher
from bitgist._cluster.drift import detect, intervals
from bitgist._core.input import Input
from made_up import snapshot

STATES = np.random.default_rng(1).normal(0, 300, (5, 3))
RUN = 25


def stream(windows, random):
    runs = windows // RUN + 1
    levels = STATES[random.integers(5, size=runs)] + random.normal(0, 40, (runs, 3))
    rows = np.repeat(levels, RUN, axis=0)[:windows]
    return (rows + random.normal(0, 60, rows.shape)).astype(np.int16)


CALIBRATION = stream(2560, np.random.default_rng(0))[::10]
INPUT = replace(Input.fit(CALIBRATION), names=("flow", "heat", "load"))
SKETCHER = design_sketcher(INPUT, CALIBRATION, sums=128, far=False)


def judged(rows, lengths):
    parts = np.split(rows, np.cumsum(lengths)[:-1])
    *old, new = (snapshot(SKETCHER, part, str(index)) for index, part in enumerate(parts))
    return detect(old, new)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lengths", [[10] * 20, [130] * 20, [*[400] * 19, 60], [*[50, 300] * 10, 1000]], ids=str
)
def test_false_alarms_stay_near_their_rate(lengths):
    random = np.random.default_rng(0)
    alarms = [judged(stream(sum(lengths), random), lengths)["drifted"] for _ in range(300)]
    assert np.mean(alarms) <= 0.09  # 5%, and 3 standard errors


def test_a_change_is_caught_and_named():
    rows = stream(20 * 500, np.random.default_rng(0))
    rows[-500:, 1] += 500
    found = judged(rows, [500] * 20)
    assert found["drifted"] and found["p_value"] == 0.05
    move = found["features"][0]
    assert move["feature"] == "heat"
    assert move["after"] - move["before"] == pytest.approx(500, abs=150)


def test_a_stream_that_never_varies_has_not_drifted():
    assert judged(np.zeros((200, 3), np.int16), [10] * 20)["p_value"] == 1


def test_snapshots_are_differenced_and_must_be_in_order():
    rows = stream(2000, np.random.default_rng(0))
    *earlier, old, new = (snapshot(SKETCHER, rows[:n], "pump") for n in range(100, 2001, 100))
    found = detect([old], new, earlier)
    assert (found["history"], found["new_samples"]) == (19, 100)
    assert found["p_value"] == judged(rows, [100] * 20)["p_value"]
    with pytest.raises(BitgistError, match="earlier snapshot first"):
        detect([new], old)


def test_the_command_says_what_a_verdict_needs(bitgist_cli, tmp_path):
    rows = stream(4000, np.random.default_rng(0))
    rows[-200:] *= 3
    (folder := tmp_path / "history").mkdir()
    for end in range(200, 4001, 200):
        path = tmp_path / "new" if end == 4000 else folder / f"{end}.bitgist"
        path.write_bytes(snapshot(SKETCHER, rows[:end], "pump").to_bytes())
    alone = bitgist_cli("drift", folder / "3800.bitgist", path)
    assert (alone["drifted"], alone["p_value"], alone["history_needed"]) == (None, None, 19)
    assert alone["distance"] > 0.2 and alone["spread_ratio"] > 2
    assert bitgist_cli("drift", folder, path)["drifted"] is True


def test_copies_of_one_flash_are_named_as_the_cause_and_left_out_of_the_intervals():
    rows = stream(900, np.random.default_rng(0))
    first, last = snapshot(SKETCHER, rows[:300], "a"), snapshot(SKETCHER, rows, "a")
    copy = snapshot(SKETCHER, np.vstack([rows[:300], rows[300:800] + 2000]), "a")
    with pytest.raises(BitgistError, match="copies of one board's flash"):
        detect([copy], last)
    found = intervals([first, copy, last, last])
    assert {at: each.windows for at, each in found.items()} == {0: 300, 2: 600}
