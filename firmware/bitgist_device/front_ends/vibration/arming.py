"""Learning a machine with no host: starting to, arming the alarm afterwards, and accepting more."""

import struct
from array import array

from bitgist_device import overlay
from bitgist_device.hints import AlarmRule, Any, Parts, Pipeline, StateList
from bitgist_shared import alarm_log, alarm_rule, container, decisions, front_ends, state_list
from bitgist_shared.decisions import alarm
from bitgist_shared.inputs import HEAD, InputView
from bitgist_shared.sketchers import CENTRE_FRACTION
from bitgist_shared.sums import LEARNING

_SAME = 4 * alarm.EDGE  # the cost at 1.4 edges, within which two entries are one state
_ORDER = (b"INPT", b"FRNT", b"CENT", b"NAME", b"FROM", b"DECI", b"BASE", b"SUMS", b"SEEN")
_MOST_WINDOWS = (1 << 30) - 1


def begin(pipeline: "Pipeline", seconds: float, pin: str, danger_pin: str) -> None:
    """The alarm's settings stay as they were, and so does a pin that is not given."""
    pipeline.save()
    old = _stored(pipeline, "centroids")
    parts = _vibration(old) or _vibration(_stored(pipeline, "sketcher")) or _designed(pipeline)
    shape = InputView(container.Sections(parts))
    windows = int(seconds * shape.rate_hz - shape.window) // shape.hop + 1
    if not state_list.LASTING <= windows <= _MOST_WINDOWS:
        least = (shape.window + state_list.LASTING * shape.hop) / shape.rate_hz
        raise ValueError("learning takes at least %d seconds, and under 30 years" % (least + 1))
    before = _rule(old) if b"DECI" in old else alarm_rule.AlarmRule()
    pins = [pin or before.pin, danger_pin or before.danger_pin]
    pins = ["" if name.lower() == "none" else name for name in pins]
    if max(map(len, pins)) > 10 or (pins[0] and pins[0] == pins[1]):
        raise ValueError("each pin needs a name of its own, of up to 10 letters")
    for name in pins:  # so that a wrong one is refused now, and not when the time is up
        driven = getattr(pipeline.stages.get("centroids"), "pins", [])
        overlay.load("stages.states").output(name, driven)
    alike = before if _vibration(old) else alarm_rule.AlarmRule()
    kept = alike.rise, alike.clear, alike.patience, before.sensitivity, alike.limit
    parts[b"SUMS"] = struct.pack(LEARNING, 0, windows, 0, 0, *(tuple(map(str.encode, pins)) + kept))
    parts[b"SEEN"] = bytes(state_list.table_bytes(shape.features - 3))
    pipeline.unload()
    pipeline.store.save("learning", _packed("sums", parts))  # first, since it may not fit
    pipeline.store.drop("centroids")


def finish(pipeline: "Pipeline") -> None:
    """Store the centroids, unless nothing lasted. Once they are there, the lesson is ignored."""
    stage: Any = pipeline.stages["learning"]
    sections, seen = stage.sums.sections, stage.seen
    pipeline.save()
    pipeline.unload()
    if any(map(seen.lasts, seen.rows())):
        rule, last = alarm_rule.AlarmRule(), seen.bands + 2
        still, sway, *kept = struct.unpack(LEARNING, sections[b"SUMS"])[2:]
        rule.pin, rule.danger_pin = map(alarm_rule.pin_name, kept[:2])
        rule.rise, rule.clear, rule.patience, rule.sensitivity, rule.limit = kept[2:]
        rule.danger, sway = alarm_rule.danger_gain(seen.bands), max(alarm_rule.LOOSE_SWAY, 3 * sway)
        rule.checks = [(last - 1, 0, still, alarm.STUCK), (last, 0, sway, alarm.LOOSE)]
        parts = {tag: bytes(sections[tag]) for tag in (b"INPT", b"FRNT")}
        sketcher = _stored(pipeline, "sketcher")
        parts[b"FROM"] = sketcher[b"HASH"] if _vibration(sketcher) == parts else bytes(8)
        parts.update({b"CENT": struct.pack("<I", 6), b"NAME": b"", b"BASE": b""})
        rows = [row for row in seen.rows() if seen.count(row) >= state_list.SHOWN]
        _arm(pipeline, parts, rule, seen, rows)
    pipeline.store.drop("learning")


def accept(pipeline: "Pipeline") -> None:
    """Add what has lasted since the alarm rose, if anything has."""
    armed: Any = pipeline.stages["centroids"]
    parts = _stored(pipeline, "centroids")
    rule, recent = _rule(parts), armed.log.recent
    if not (rule.danger and len(parts[b"BASE"]) == 4 * len(rule.owners)):
        raise ValueError("only `bitgist accept`, by cable or with --replay, adds to this baseline")
    dimensions, every, count = struct.unpack_from(alarm_log.RECENT_HEAD, recent)[1:]
    table = array("h", bytes(state_list.table_bytes(dimensions - 3)))
    seen, room = state_list.StateList(table, dimensions - 3), alarm_log.RECENT_VALUES // dimensions
    for number in range(max(0, count - room), count):
        at = struct.calcsize(alarm_log.RECENT_HEAD) + 2 * dimensions * (number % room)
        values = struct.unpack_from("<%dh" % dimensions, recent, at)
        if all(least <= values[index] <= most for index, least, most, _ in rule.checks):
            for _ in range(every):
                seen.learn(values)
    rows = list(filter(seen.lasts, seen.rows()))
    if len(rule.owners) + len(rows) > alarm_rule.MOST_MODES:
        raise ValueError("the baseline is full; learn a new one")
    if rows:
        pipeline.save()
        pipeline.unload()
        _arm(pipeline, parts, rule, seen, rows)


def _arm(
    pipeline: "Pipeline", parts: "Parts", rule: "AlarmRule", seen: "StateList", rows: "list[int]"
) -> None:
    """Store these centroids with these entries added, the quietest first."""
    names = [name for name in container.text(parts[b"NAME"]).split("\n") if name]
    first, units = len(rule.owners), len(parts[b"CENT"]) - 4 * len(names)
    centres, edges = parts[b"CENT"][:units], parts[b"CENT"][units:]
    for row in sorted(rows, key=lambda row: (not seen.lasts(row), sum(seen.centre(row)))):
        centre, lasts = seen.centre(row) + [0, 0], seen.lasts(row)
        least, state = _SAME if lasts else 1 << 29, len(names)
        for mode in range(first, len(rule.owners)):
            cost = alarm.cost_of(centre, rule.centres[mode], rule.gains[mode], least)
            if cost < least:
                least, state = cost, rule.owners[mode]
        if state == len(names):
            free = ("state %d" % number for number in range(state + 1, 999))
            names.append(next(name for name in free if name not in names))
            centres += bytes(array("i", [value << CENTRE_FRACTION for value in centre]))
            edges += struct.pack("<I", 1)
        stay = alarm.LASTS if lasts else seen.table[row + state_list.STAY]
        rule.add(state, stay, centre, alarm_rule.entry_gains(seen.spreads(row)))
        parts[b"BASE"] += struct.pack("<f", seen.count(row))
    parts[b"CENT"], parts[b"NAME"] = centres + edges, "\n".join(names).encode()
    parts[b"DECI"] = struct.pack(decisions.HEAD, b"alarm", 2) + rule.pack(2)
    pipeline.store.save("centroids", _packed("centroids", parts))


def _designed(pipeline: "Pipeline") -> "Parts":
    """Returns the INPT and FRNT sections for the board's sensor."""
    from bitgist_shared.vibration import design, is_process

    sensor = pipeline.sensor
    if not sensor:
        raise ValueError("with no sensor, learning needs `bitgist calibrate --features vibration`")
    if is_process(sensor.rate_hz, sensor.names, sensor.units):
        raise ValueError("slow process channels are learnt by `bitgist sketch` and `cluster`")
    count, (window, hop, settings) = len(sensor.names), design(sensor.rate_hz, sensor.units)
    scaling = [sensor.scales, getattr(sensor, "offsets", None) or [0] * count]
    if len(set(zip(*scaling))) == 1:
        scaling = [each[:1] for each in scaling]
    named = "\n".join(map("\t".join, zip(sensor.names, sensor.units))).encode()
    shape = (count, min(window, 65535), min(hop, 65535), len(scaling[0]))
    head = struct.pack(HEAD, *(shape + (round(1000 * sensor.rate_hz), len(named))))
    front = struct.pack(front_ends.HEAD, b"vibration", 1)
    return {
        b"INPT": container.fields(head, *[bytes(array("f", each)) for each in scaling] + [named]),
        b"FRNT": front + struct.pack(front_ends.WINDOWS, window, hop) + settings,
    }


def _stored(pipeline: "Pipeline", slot: str) -> "Parts":
    """Returns the sections of a file that is in use, but not a sketcher's large frequencies."""
    if slot not in pipeline.store.files or slot in pipeline.problems:
        return {}
    sections = container.split(pipeline.store.files[slot].load())
    return {tag: bytes(sections[tag]) for tag in sections if tag != b"FREQ"}


def _vibration(parts: "Parts") -> "Parts":
    usable = parts.get(b"FRNT", b"").startswith(b"vibration") and b"PROJ" not in parts
    return {tag: parts[tag] for tag in (b"INPT", b"FRNT") if usable}


def _rule(parts: "Parts") -> "AlarmRule":
    settings = container.Reader(container.Sections(parts), b"DECI")
    return alarm_rule.read(settings, settings.named(decisions.HEAD)[1], 255)


def _packed(kind: str, parts: "Parts") -> bytearray:
    """Returns an unsealed container, with its sections in the order that the host gives them."""
    blob = container.allocate(kind, [(tag, len(parts[tag])) for tag in _ORDER if tag in parts])
    for tag, place in container.split(blob).items():
        place[:] = parts[tag]
    return blob
