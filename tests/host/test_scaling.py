"""A glitch costs the other samples nothing, and numbers that cannot be scaled are refused."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris

import made_up
from bitgist import BitgistError, TupleClassifier
from bitgist._commands.train import gravity_doubt
from bitgist._core.input import Input
from bitgist._folder.takes import Take


@pytest.mark.parametrize("glitch", [999999, 2147483647, -1e300])
@pytest.mark.parametrize("load", [load_digits, load_iris])
def test_a_glitch_row_leaves_the_scaling_as_it_was_and_is_named(load, glitch):
    X = load().data
    spoiled = np.vstack([np.full(X.shape[1], glitch), X])
    with pytest.warns(UserWarning, match=f"clipped 1 row .* {glitch:.10g}".replace("+", r"\+")):
        found = Input.fit(spoiled)
    assert found == Input.fit(X)
    assert set(np.abs(found.quantise(spoiled)[0].astype(int))) <= {32767, 32768}


@pytest.mark.slow
def test_a_glitch_row_costs_no_accuracy():
    X, y = load_digits(return_X_y=True)
    X[0] = 999999
    with pytest.warns(UserWarning, match="clipped 1 row"):
        fitted = TupleClassifier(budget=4096).fit(X[::3], y[::3])
    assert fitted.score(X[1::3], y[1::3]) > 0.9


def test_rare_knocks_and_heavy_tails_are_no_glitches():
    random, notes = np.random.default_rng(0), []
    samples = np.column_stack([random.normal(0, 0.01, 5000), random.lognormal(0, 2, 5000)])
    samples[1000:1020, 0] = 8 * 0.7 ** np.arange(20)  # a knock that rings down
    input = Input.fit(samples, window=32, notify=notes.append)
    assert not notes and np.abs(input.quantise(samples)).max() <= 8192


@pytest.mark.parametrize("size", [1e-40, 1e40])
def test_numbers_beyond_any_scale_are_refused(size):
    with pytest.raises(BitgistError, match="multiply it by a power of ten"):
        TupleClassifier().fit(load_iris().data * size, load_iris().target)


def test_train_names_the_file_with_a_glitch(bitgist_cli, tmp_path):
    made_up.write_recordings(tmp_path / "data", takes=2, seconds=4)
    rows = made_up.gesture("wave", 4, seed=7)
    rows[200] = 2147483647
    made_up.write_csv(tmp_path / "data/wave/glitch.csv", rows)
    bitgist_cli("import", tmp_path / "data")
    ran = bitgist_cli.run("train", "--budget", "2k")
    assert "glitch.csv: clipped 1 of its samples, from number 201 on" in ran.err
    assert bitgist_cli("inspect", bitgist_cli.folder / "model.bitgist")["scale"] == [4096]


def test_acceleration_without_gravity_is_noticed():
    def takes(gravity):
        rows = [made_up.gesture(label, 2) - [0, 0, 1 - gravity] for label in made_up.GESTURES]
        shape = made_up.SMALL
        return [Take("a", r, names=shape.names, units=shape.units, rate_hz=100) for r in rows]

    assert "without gravity" in gravity_doubt(takes(0), made_up.SMALL)
    assert gravity_doubt(takes(1), made_up.SMALL) is None


def test_an_offset_that_would_swallow_the_differences_is_refused():
    X = load_iris().data
    assert len(np.unique(Input.fit(X + 1e9).quantise(X + 1e9)[:, 0])) == len(np.unique(X[:, 0]))
    with pytest.raises(BitgistError, match=r"column 1 .* subtract"):
        Input.fit(X + 1.7e12)
