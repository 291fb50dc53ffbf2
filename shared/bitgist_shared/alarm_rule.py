"""The settings of an alarm, as a DECI section holds them. A host and a board both write them."""

import struct
from array import array

from bitgist_shared import limits
from bitgist_shared.container import Reader, expect, fields, text
from bitgist_shared.decisions import alarm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Windows to rise, to clear, and to rise unsteadily; the cost under which it clears, and that of a
# move which is still steady; dimensions, modes, checks; whether it gives the verdict's state and
# anomaly; the pin. Each mode's state, centres and gains follow, and the checks.
_SETTINGS = "<5H4B10s"
_CHECK = "<hhhh"  # a dimension, the least and the most that it may be, and the kind of alarm
# Version 2 adds the velocity's limit, the gain for danger, the leash, the sensitivity and the pin
# for danger, and then each mode's stay.
_MORE = "<hHHH10s"

MOST_MODES = 100
USUAL_SENSITIVITY = 5
RISE, CLEAR, PATIENCE = 5, 8, 60  # windows of vibration
INSIDE, STILL = 0.93, 0.595  # of the edge: where an alarm begins to clear; a move that is steady
LOOSE_SWAY = 18  # 4 degrees

MODE_EDGE, _ENTRY_EDGE = 2.3, 2.4  # spreads, for a sketch's mode and for an entry of the list
_DECIBEL = 85  # steps, about
_DANGER_DB = 6


class AlarmRule:
    """What is not set is as for vibration."""

    rise, clear, patience = RISE, CLEAR, PATIENCE
    inside, still = round(alarm.EDGE * INSIDE**4), round(alarm.EDGE * STILL**4)
    judges = 1
    pin = danger_pin = ""
    limit, danger, leash, sensitivity = alarm.NO_LIMIT, 0, 0, USUAL_SENSITIVITY

    def __init__(self) -> None:
        self.owners, self.stays = bytearray(), bytearray()
        self.centres: list[array[int]] = []
        self.gains: list[array[int]] = []
        self.checks: list[tuple[int, ...]] = []

    def add(self, state: int, stay: int, centre: "Sequence[int]", gains: "Sequence[int]") -> None:
        self.owners.append(state)
        self.stays.append(stay)
        self.centres.append(array("h", centre))
        self.gains.append(array("H", gains))

    def pack(self, version: int) -> bytes:
        head = (self.rise, self.clear, self.patience, self.inside, self.still)
        sizes = (len(self.centres[0]), len(self.centres), len(self.checks), self.judges)
        parts = [struct.pack(_SETTINGS, *(head + sizes + (self.pin.encode(),))), bytes(self.owners)]
        parts += [bytes(row) for row in self.centres + self.gains]
        parts += [struct.pack(_CHECK, *check) for check in self.checks]
        if version > 1:
            more = (self.limit, self.danger, self.leash, self.sensitivity, self.danger_pin.encode())
            parts += [struct.pack(_MORE, *more), bytes(self.stays)]
        return fields(*parts)


def read(settings: Reader, version: int, states: int) -> AlarmRule:
    rule, head = AlarmRule(), settings.numbers(_SETTINGS)
    rule.rise, rule.clear, rule.patience, rule.inside, rule.still = head[:5]
    dimensions, modes, checks, rule.judges = head[5:9]
    rule.pin = pin_name(head[9])  # type: ignore[arg-type]
    rule.owners, rule.stays = bytearray(settings.take(modes)), bytearray([alarm.LASTS] * modes)
    rule.centres = [array("h", settings.numbers("<%dh" % dimensions)) for _ in range(modes)]
    rule.gains = [array("H", settings.numbers("<%dH" % dimensions)) for _ in range(modes)]
    rule.checks = [settings.numbers(_CHECK) for _ in range(checks)]
    if version > 1:
        more = settings.numbers(_MORE)
        rule.limit, rule.danger, rule.leash, rule.sensitivity = more[:4]
        rule.danger_pin = pin_name(more[4])  # type: ignore[arg-type]
        rule.stays = bytearray(settings.take(modes))
    expect(
        min(head[:7]) > 0
        and modes <= MOST_MODES
        and dimensions <= limits.DIMENSIONS
        and max(rule.owners) < states
        and alarm.LASTS in list(rule.stays)
        and max(rule.danger, max(map(max, rule.gains))) <= alarm.MOST_GAIN
        and rule.leash <= alarm.ONE
        and 1 <= rule.sensitivity <= 9
        and all(0 <= check[0] < dimensions for check in rule.checks)
        and all(alarm.STUCK <= check[3] <= alarm.LOOSE for check in rule.checks),
        "its alarm",
    )
    return rule


def pin_name(field: bytes) -> str:
    return text(field).rstrip("\0")


def sharpened(gain: int, sensitivity: int) -> int:
    """Returns the gain that is applied. Each step of sensitivity moves the edge by about 5%."""
    return min((gain * (15 + sensitivity) + 10) // 20, alarm.MOST_GAIN)


def danger_gain(bands: int) -> int:
    return _gain(_DANGER_DB * _DECIBEL, bands)


def least_spread_db(bands: int) -> float:
    """Returns the least spread of a band. A lone band gets the room that one among 24 has."""
    return 0.5 if bands > 1 else 1.1


def entry_gains(spreads: "Sequence[float]") -> "list[int]":
    """Returns a gain for each feature of vibration, from each band's spread in steps."""
    least = MODE_EDGE * _DECIBEL * least_spread_db(len(spreads))
    reaches = [max(_ENTRY_EDGE * spread, least) for spread in spreads]
    return [0] + [_gain(reach, len(spreads)) for reach in reaches] + [0, 0]


def _gain(reach: float, bands: int) -> int:
    """Returns the gain that puts the edge where all the bands have moved by `reach`."""
    gain: int = round((alarm.ONE << alarm.GAIN_SHIFT) / (reach * bands**0.25))
    return max(1, gain)
