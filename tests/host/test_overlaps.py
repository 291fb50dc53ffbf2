import numpy as np
import pytest
from scipy.signal import resample_poly

from bitgist._folder import overlaps
from bitgist._folder.takes import Take


@pytest.mark.parametrize("most", [1 << 21, 500])
def test_trimmed_and_overlapping_copies_are_related(monkeypatch, most):
    monkeypatch.setattr(overlaps, "_MOST_STRETCHES", most)
    one, other, third = np.random.default_rng(0).normal(size=(3, 600, 3)).round(3)
    recordings = [one[:400], other, one[250:], other[7:-9].astype(np.float32), third, one[450:]]
    assert overlaps.related([*recordings, third[:2]]) == [0, 1, 0, 1, 4, 0, 6]


def test_rounded_and_converted_copies_are_related_and_like_waves_are_not():
    wave = np.sin(np.arange(600)[:, None] / [3, 4, 5])
    one, other = wave + np.random.default_rng(0).normal(0, 0.02, (2, 600, 3))
    recordings = [one, other, one[37:].round(3), 9.80665 * other[5:400]]
    assert overlaps.related(recordings) == [0, 1, 0, 1]


def test_sensors_at_rest_are_not_related():
    chance = np.random.default_rng(0)
    resting = [1000 + (chance.random((3000, 3)) < 0.03) for _ in range(20)]
    assert overlaps.related(resting) == list(range(20))


def test_copies_join_groups_and_copied_vectors_are_kept_once():
    one, two, three, four = np.random.default_rng(0).normal(size=(4, 200, 3))
    parts = [(one, ""), (two, "ann"), (one[9:], "bo"), (three, "bo"), (four, "")]
    takes = overlaps.without_leaks([Take("a", rows, group=group) for rows, group in parts])
    assert [take.group for take in takes] == [takes[0].id, "ann", takes[0].id, takes[0].id, ""]
    tables = [Take("a", rows, vectors=True) for rows in (one[:150], one[50:], one[20:90])]
    assert [take.rows for take in overlaps.without_leaks(tables)] == [150, 50]


@pytest.mark.parametrize(
    ("rate", "resample"),
    [
        (100, lambda rows: resample_poly(rows, 2, 1)),
        (62.5, lambda rows: resample_poly(rows, 5, 4)[40:]),
        (25, lambda rows: resample_poly(rows, 1, 2)),
        (25, lambda rows: rows[1::2]),
    ],
)
def test_resampled_copies_join_their_originals_and_like_waves_do_not(rate, resample):
    wave = np.sin(np.arange(400)[:, None] / [3, 4, 5])
    one, other, third = wave + np.random.default_rng(0).normal(0, 0.2, (3, 400, 3))
    takes = [Take("a", rows, rate_hz=50) for rows in (one, other)]
    takes += [Take("a", resample(rows), rate_hz=rate) for rows in (other, third)]
    groups = [take.group for take in overlaps.without_leaks(takes)]
    assert groups == ["", takes[1].id, takes[1].id, ""]
