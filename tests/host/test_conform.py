from dataclasses import replace

import numpy as np
import pytest
from recordings import XYZ

from bitgist._errors import BitgistError
from bitgist._folder.conform import Form, common_form, conform, conform_pieces
from bitgist._folder.takes import Piece, Take
from bitgist._words import Notes

AXES = ("ax", "ay", "az")
IMU = (*AXES, "gx", "gy", "gz")
IN_G = ("g",) * 3


@pytest.mark.parametrize(
    "spelling", ["acc{}", "a{}", "Acceleration {}", "{}-axis", "{}", "{}_accel", "Ac{}", "gF{}"]
)
def test_axes_are_matched_by_name(spelling):
    letters = "ZXY" if spelling in ("acc{}", "Ac{}") else "zxy"
    take = Take("a", XYZ[:, [2, 0, 1]], names=tuple(map(spelling.format, letters)))
    np.testing.assert_array_equal(conform(take, Form(AXES, ("",) * 3, None)), XYZ)


def test_units_are_converted_and_spare_channels_dropped():
    samples = np.array([[np.pi, 0, 0, 9.80665, 0, 500, 21]])
    names = ("GyX", "GyY", "GyZ", "AcX", "AcY", "AcZ", "Tmp")
    take = Take("a", samples, names=names, units=("rad/s",) * 3 + ("m/s^2", "g", "mg", ""))
    notes = []
    with Notes(notes.append):
        result = conform(take, Form(IMU, IN_G + ("dps",) * 3, None))
    np.testing.assert_allclose(result, [[1, 0, 0.5, 180, 0, 0]])
    assert "Tmp" in notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"names": ("gx", "gy", "gz")}, "gx, gy, gz, where the channels ax, ay, az"),
        ({"names": tuple(f"Linear Acceleration {axis}" for axis in "xyz")}, "are needed"),
        ({"samples": XYZ[:, :2], "names": (), "units": ()}, "2 unnamed channels"),
        ({"units": ("counts",) * 3}, "counts, which cannot be turned into g"),
        ({"units": ()}, "does not state its units"),
        ({"rate_hz": 1.0}, "too far from 50 Hz"),
    ],
)
def test_what_cannot_be_conformed_says_why(change, cause):
    take = replace(Take("a", XYZ, names=AXES, units=IN_G, rate_hz=50), **change)
    with pytest.raises(BitgistError, match=cause):
        conform(take, Form(AXES, IN_G, 50))


@pytest.mark.parametrize("rate", [20, 62.5, 119, 400])
def test_resampling_keeps_the_signal_and_folds_nothing_in(rate):
    def signal(times):
        return np.c_[np.sin(2 * np.pi * 2 * times), np.full(len(times), 9.8)]

    times = np.arange(round(4 * rate)) / rate
    samples = signal(times)
    samples[:, 0] += np.sin(2 * np.pi * 45 * times) * (rate > 100)
    notes = []
    with Notes(notes.append):
        result = conform(Take("a", samples, rate_hz=rate), Form(("", ""), ("", ""), 50))
    assert len(result) == 200 and "resampled" in notes[0]
    np.testing.assert_allclose(result[:, 1], 9.8)
    np.testing.assert_allclose(result[25:-25], signal(np.arange(25, 175) / 50), atol=0.01)


def test_a_rate_within_two_percent_is_left_alone():
    take = Take("a", XYZ, rate_hz=50.9)
    assert conform(take, Form(take.names, take.units, 50)) is take.samples


@pytest.mark.parametrize("rate", [30, 50, 119])
def test_pieces_are_resampled_as_the_whole_is(rate):
    take = Take("a", np.tile(XYZ, (10, 1)), rate_hz=rate)
    form = Form(take.names, take.units, 50)
    parts = np.split(take.samples, [1, 4, 400, 401, 977])
    pieces = [Piece(replace(take, samples=part), at > 0) for at, part in enumerate(parts)] * 2
    results = list(conform_pieces(pieces, form))
    whole = conform(take, form)
    assert [piece for piece, _ in results] == pieces
    joined = np.concatenate([samples for _, samples in results])
    np.testing.assert_allclose(joined, np.tile(whole, (2, 1)), atol=1e-12)


def test_the_common_form():
    phone = Take("a", XYZ, names=("x", "y", "z"), units=("m/s^2",) * 3, rate_hz=100)
    imu = Take("a", np.c_[XYZ, XYZ], names=IMU, units=IN_G + ("rad/s",) * 3, rate_hz=50)
    assert common_form([imu]) == (IMU, IN_G + ("dps",) * 3, 50)
    assert common_form([phone, imu, replace(imu, rate_hz=50.2)]) == (phone.names, IN_G, 50)
    assert common_form([phone, Take("a", XYZ)]) == (phone.names, ("",) * 3, 100)


def test_one_axis_never_stands_for_another():
    take = Take("a", XYZ[:, :1], names=("ax",))
    assert len(conform(take, Form(("Acceleration x",), ("",), None))) == take.rows
    for other in ("az", "gx"):
        with pytest.raises(BitgistError, match="are needed"):
            conform(take, Form((other,), ("",), None))
