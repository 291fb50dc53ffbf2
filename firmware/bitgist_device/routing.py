"""Matching a sensor's channels, scale and rate to what a model was trained on."""

from bitgist_device.hints import InputView, Sensor

_RATE_TOLERANCE = 0.05


def routes(wanted: "InputView", sensor: "Sensor") -> "list[tuple[int, int, int, int]]":
    """(low byte, high byte, gain, shift) for each channel, or ValueError with the reason."""
    if wanted.rate_hz and abs(sensor.rate_hz / wanted.rate_hz - 1) > _RATE_TOLERANCE:
        raise ValueError(
            "it was made for %g Hz and the sensor runs at %g Hz; run `bitgist train --rate %g`, "
            "or `bitgist flash --rate %g` if the sensor has that rate"
            % (wanted.rate_hz, sensor.rate_hz, sensor.rate_hz, wanted.rate_hz)
        )
    free = list(range(len(sensor.names)))
    found = []
    described = wanted.described() or [["", ""]] * wanted.channels
    for channel, (name, unit) in enumerate(described):
        scale, offset = wanted.scaling(channel)
        fitting = [index for index in free if unit in ("counts", sensor.units[index])]
        alike = sum(other == unit for _, other in described)
        source = _closest(name, fitting, sensor.names, alike) if fitting else None
        if source is None or offset != (sensor.offsets[source] if sensor.offsets else 0):
            raise ValueError(_no_channel(name or str(channel), unit, sensor))
        free.remove(source)
        # A model in counts takes the raw values of a sensor that has some other unit.
        gain = scale / sensor.scales[source] if unit == sensor.units[source] else scale
        shift = 0
        while gain < 16384 and shift < 24:
            gain, shift = gain * 2, shift + 1
        if not 1 <= gain < 32768:
            raise ValueError("the scale of its channel '%s' is far from the sensor's" % name)
        low = 2 * source + sensor.big_endian
        found.append((low, low ^ 1, min(round(gain), 32767), shift))
    return found


def _closest(name: str, fitting: "list[int]", names: "tuple[str, ...]", alike: int) -> "int | None":
    """The channel of that name, else of that axis, else the next if that can be no other axis.

    `alike` is how many channels of this unit the model has.
    """
    same = [index for index in fitting if names[index] == name]
    if same or not any(_axis(names[index]) for index in fitting):
        return (same or fitting)[0]
    axis = _axis(name)
    if not axis:  # whole sets of axes come in their order
        return None if alike % 3 else fitting[0]
    aligned = [index for index in fitting if _axis(names[index]) == axis]
    kindred = [index for index in aligned if names[index][0] == name[0].lower()]  # acc, gyro
    return (kindred or aligned)[0] if aligned else None


def _axis(name: str) -> str:
    """The x, y or z that is a word of a name, or else the first or last letter of one."""
    words = "".join(letter if letter.isalpha() else " " for letter in name.lower()).split()
    ends = [word[-1] for word in words if not word.endswith("ity")] + [word[0] for word in words]
    return "".join([each for each in words + ends if each in ("x", "y", "z")][:1])


def _no_channel(name: str, unit: str, sensor: "Sensor") -> str:
    has = ", ".join("%s (%s)" % (a, b or "no unit") for a, b in zip(sensor.names, sensor.units))
    if unit:
        return (
            "it needs a channel '%s' in %s, and the sensor has %s; if one of those is meant, give "
            "the files' column its name, and import and train again" % (name, unit, has)
        )
    return (
        "its channel '%s' has no unit, so it cannot be matched to the sensor's %s; "
        "import the files again with --units, and train again" % (name, has)
    )
