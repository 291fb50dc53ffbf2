"""The alarm: a lasting, steady departure from every healthy mode, or a faulty sensor.

A value's distance from a mode is its gap times the mode's gain for it, and the cost is the sum of
the distances' fourth powers: one band that rises counts for more than all bands stirring.
"""

from bitgist_shared import decisions, limits
from bitgist_shared.container import require, text
from bitgist_shared.verdicts import ALARM, ANOMALY, STATE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bitgist_shared.container import Reader

# Windows to rise, to clear, and to rise unsteadily; the cost under which it clears, and that of a
# move which is still steady; dimensions, modes, checks; whether it gives the verdict's state and
# anomaly; the pin. Each mode's state, centres and gains follow, and the checks.
SETTINGS = "<5H4B10s"
CHECK = "<hhhh"  # a dimension, the least and the most that it may be, and the kind of alarm

KINDS = ("", "machine", "stuck", "loose", "silent")
MACHINE, STUCK, LOOSE, SILENT = 1, 2, 3, 4

MOST_MODES = 48
GAIN_SHIFT, MOST_GAIN = 10, 16383
ONE, MOST_DISTANCE = 64, 511  # of a distance; their fourth powers stay small integers
EDGE = ONE * ONE  # the cost at the edge of a mode

_SENSOR_WINDOWS = 2
_NO_BOUND = (1 << 30) - 1


class Decision(decisions.Decision):
    def __init__(self, settings: "Reader | None", version: int, count: int) -> None:
        assert settings
        head = settings.numbers(SETTINGS)
        self.rise, self.clear, self.patience, self._inside, self._still = head[:5]
        dimensions, modes, checks, self.judges = head[5:9]
        self.pin = text(head[9]).rstrip("\0")  # type: ignore[arg-type]
        self.owners = bytes(settings.take(modes))
        self.centres = [settings.numbers("<%dh" % dimensions) for _ in range(modes)]
        self.gains = [settings.numbers("<%dH" % dimensions) for _ in range(modes)]
        self.checks = [settings.numbers(CHECK) for _ in range(checks)]
        require(
            min(head[:7]) > 0
            and modes <= MOST_MODES
            and dimensions <= limits.DIMENSIONS
            and max(self.owners) < count
            and max(map(max, self.gains)) <= MOST_GAIN
            and all(
                0 <= each[0] < dimensions and STUCK <= each[3] <= LOOSE for each in self.checks
            ),
            "malformed (its alarm)",
        )
        self._anchor = [0] * dimensions
        super().__init__(settings, version, count)

    def reset(self) -> None:
        self.kind = self.mode = self.score = 0
        self._steady = self._outside = self._faulty = self._held = 0

    def resume(self, kind: int) -> None:
        """Go on with an alarm of this kind, as if it had just risen."""
        self.kind, self._held = kind, self.clear

    def silence(self) -> None:
        """The sensor gives no samples."""
        self.resume(SILENT)

    def step(self, verdict: bytearray, values: "Sequence[int]", end: int, length: int) -> None:
        cost = self._nearest(values)
        self.score = _root(cost) * 100 // ONE
        fault = self._fault(values)
        self._faulty = min(self._faulty + 1, _SENSOR_WINDOWS) if fault else 0
        if self._faulty == _SENSOR_WINDOWS:
            self.kind, self._held = fault, self.clear
        elif self.kind:
            if self.kind == MACHINE and cost > self._inside:
                self._held = min(self._held + 1, self.clear)
            else:
                self._held -= 1
            if not self._held:
                self.kind = 0
        elif not fault and self._lasts(values, cost):
            self.kind, self._held = MACHINE, self.clear
        if self.kind:
            self._steady = self._outside = 0
        verdict[ALARM] = self.kind
        if self.judges:
            verdict[STATE] = self.owners[self.mode]
            verdict[ANOMALY] = self.score & 255
            verdict[ANOMALY + 1] = self.score >> 8

    def _nearest(self, values: "Sequence[int]") -> int:
        """The last window's mode goes first, so that the others are given up on early."""
        last = self.mode
        least = _cost(values, self.centres[last], self.gains[last], _NO_BOUND)
        for mode in range(len(self.centres)):
            if mode != last:
                cost = _cost(values, self.centres[mode], self.gains[mode], least)
                if cost < least or (cost == least and mode < self.mode):
                    self.mode, least = mode, cost
        return least

    def _fault(self, values: "Sequence[int]") -> int:
        for check in self.checks:
            if not check[1] <= values[check[0]] <= check[2]:
                return check[3]
        return 0

    def _lasts(self, values: "Sequence[int]", cost: int) -> bool:
        """A machine that starts or stops is outside too, but keeps moving until it arrives."""
        if cost <= EDGE:
            self._steady, self._outside = 0, max(0, self._outside - 1)
            return False
        self._outside += 1
        # It may move by a quarter of how far out it is.
        allowed = max(self._still, cost >> 8)
        if self._steady and _cost(values, self._anchor, self.gains[self.mode], allowed) <= allowed:
            self._steady += 1
        else:
            self._steady = 1
            for index in range(len(self._anchor)):
                self._anchor[index] = values[index]
        return self._steady >= self.rise or self._outside >= self.patience


def _cost(
    values: "Sequence[int]", centre: "Sequence[int]", gains: "Sequence[int]", bound: int
) -> int:
    """It stops adding once it is above the bound."""
    total = 0
    for index in range(len(centre)):
        gap = values[index] - centre[index]
        distance = (gap if gap > 0 else -gap) * gains[index] >> GAIN_SHIFT
        if distance > MOST_DISTANCE:
            distance = MOST_DISTANCE
        square = (distance * distance + 32) >> 6
        total += square * square
        if total > bound:
            break
    return total


def _root(value: int) -> int:
    """The whole part of the square root."""
    root, guess = value, min(value // 2 + 1, (value >> 8) + 64)
    while guess < root:
        root, guess = guess, (guess + value // guess) // 2
    return root
