"""Which of a sensor's channels feeds each of a model's."""

import pytest

from bitgist._core.input import Input
from bitgist_device.routing import routes
from bitgist_device.sensors import Sensor
from bitgist_shared.container import Sections
from bitgist_shared.inputs import InputView


def sensor_with(**facts):
    sensor = Sensor.__new__(Sensor)
    vars(sensor).update(facts)
    return sensor


NAMES = ("ax", "ay", "az", "gx", "gy", "gz")
IMU = sensor_with(
    names=NAMES, units=("g",) * 3 + ("dps",) * 3, scales=(1,) * 6, rate_hz=100, big_endian=False
)


def sources(names, unit):
    input = Input(len(names), 8, 4, 100, names, (unit,) * len(names))
    view = InputView(Sections({tag: memoryview(data) for tag, data in input.sections().items()}))
    return [NAMES[low // 2] for low, *_ in routes(view, IMU)]


@pytest.mark.parametrize(
    ("names", "unit", "expected"),
    [
        *(((name,), "g", "az") for name in ("accZ", "z_accel", "Z axis", "zAcc", "acc_z_raw")),
        (("Y rate", "X rate"), "dps", "gy gx"),
        (("first", "second", "third"), "g", "ax ay az"),
        (("gyro_x", "acc_x", "gyro_y", "acc_y"), "counts", "gx ax gy ay"),
    ],
)
def test_a_channel_comes_from_its_own_axis(names, unit, expected):
    assert sources(names, unit) == expected.split()


@pytest.mark.parametrize("names", [("vertical",), ("intensity",), ("left x", "right x")])
def test_a_channel_whose_axis_is_unclear_or_taken_is_refused(names):
    with pytest.raises(ValueError, match=f"needs a channel '{names[-1]}'"):
        sources(names, "g")


@pytest.mark.parametrize(
    ("unit", "scale", "gain"), [("counts", 8, 1), ("counts", 1, 8), ("g", 4, 8)]
)
def test_counts_are_scaled_once(unit, scale, gain):
    """A replay's counts come scaled, an ADC's do not, and a sensor in g gives its raw values."""
    sensor = sensor_with(names=("gx",), units=(unit,), scales=(scale,), big_endian=False)
    input = Input(1, 16, 8, None, ("gx",), ("counts",), (8.0,))
    ((*_, factor, shift),) = routes(InputView(Sections(input.sections())), sensor)
    assert factor / 2**shift == gain
