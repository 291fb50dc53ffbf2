"""Matching a sensor's channels, scale and rate to what a model was trained on."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.sensors import Sensor
    from bitgist_shared.inputs import InputView

_RATE_TOLERANCE = 0.05


def routes(wanted: "InputView", sensor: "Sensor") -> "list[tuple[int, int, int, int]]":
    """(low byte, high byte, gain, shift) for each channel, or ValueError with the reason."""
    if wanted.rate_hz and abs(sensor.rate_hz / wanted.rate_hz - 1) > _RATE_TOLERANCE:
        raise ValueError(
            "it was made for %g Hz and the sensor runs at %g Hz; run `bitgist flash --rate %g`"
            % (wanted.rate_hz, sensor.rate_hz, wanted.rate_hz)
        )
    offsets = getattr(sensor, "offsets", None)
    free = list(range(len(sensor.names)))
    found = []
    for channel, (name, unit) in enumerate(wanted.described() or [["", ""]] * wanted.channels):
        scale, offset = wanted.scaling(channel)
        fitting = [index for index in free if unit in ("counts", sensor.units[index])]
        source = _closest(name, fitting, sensor.names) if fitting else None
        if source is None or offset != (offsets[source] if offsets else 0):
            raise ValueError(_no_channel(name or str(channel), unit, sensor))
        free.remove(source)
        gain = scale if unit == "counts" else scale / sensor.scales[source]
        shift = 0
        while gain < 16384 and shift < 24:
            gain, shift = gain * 2, shift + 1
        if not 1 <= gain < 32768:
            raise ValueError("the scale of its channel '%s' is far from the sensor's" % name)
        low = 2 * source + sensor.big_endian
        found.append((low, low ^ 1, min(round(gain), 32767), shift))
    return found


def _closest(name: str, fitting: "list[int]", names: "tuple[str, ...]") -> int:
    """The channel of that name, else of that axis, else the next."""
    axis = name[-1:].lower()
    same = [index for index in fitting if names[index] == name]
    aligned = [index for index in fitting if axis in ("x", "y", "z") and names[index][-1:] == axis]
    return (same or aligned or fitting)[0]


def _no_channel(name: str, unit: str, sensor: "Sensor") -> str:
    has = ", ".join("%s (%s)" % (a, b or "no unit") for a, b in zip(sensor.names, sensor.units))
    if unit:
        return "it needs a channel '%s' in %s, and the sensor has %s" % (name, unit, has)
    return (
        "its channel '%s' has no unit, so it cannot be matched to the sensor's %s; "
        "import the files again with --units, and train again" % (name, has)
    )
