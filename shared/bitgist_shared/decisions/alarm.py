"""The alarm: a lasting, steady departure from every healthy mode, or a faulty sensor.

A value's distance from a mode is its gap times the mode's gain for it, and the cost is the sum of
the distances' fourth powers: one band that rises counts for more than all bands stirring.
"""

from bitgist_shared import decisions
from bitgist_shared.verdicts import ALARM, ANOMALY, STATE

# DANGER is an alarm of the machine too, at the higher level.
KINDS = ("", "machine", "stuck", "loose", "silent", "machine")
MACHINE, STUCK, LOOSE, SILENT, DANGER = 1, 2, 3, 4, 5

GAIN_SHIFT, MOST_GAIN = 10, 16383
ONE, MOST_DISTANCE = 64, 511  # of a distance; their fourth powers stay small integers
EDGE = ONE * ONE  # the cost at the edge of a mode
LASTS = 255  # the stay of a mode that is healthy for any length of time
NO_LIMIT = 32767

_SENSOR_WINDOWS = 2
_TELLING_WINDOWS = 3  # steady ones, after which a window is no start or stop
_SOON = 4  # windows that a warning waits for danger on its way, so that one fault is one alarm
_MODES_A_TURN = 12
_MOST_SQUARE = (MOST_DISTANCE * MOST_DISTANCE + 32) >> 6
_NO_BOUND = (1 << 30) - 1
_VISIT = 3  # buckets fill and leak as those of the list of states do


class Decision(decisions.Decision):
    """`known` says that the latest window lay within a lasting mode, and no alarm is raised.

    `telling` says that it shows what is wrong, which a machine that is starting does not.
    """

    def __init__(self, settings: "decisions.Settings", version: int, count: int) -> None:
        from bitgist_shared import alarm_rule  # here, so that it can leave a board's RAM

        rule = alarm_rule.read(settings, version, count)
        self.rise, self.clear, self.patience = rule.rise, rule.clear, rule.patience
        self._inside, self._still, self.judges = rule.inside, rule.still, rule.judges
        self.pins, self.limit, self._leash = (rule.pin, rule.danger_pin), rule.limit, rule.leash
        self.owners, self.centres, self.gains = rule.owners, rule.centres, rule.gains
        self.checks, self._stays = rule.checks, rule.stays
        modes, dimensions = range(len(rule.stays)), range(len(rule.centres[0]))
        for gains in self.gains:
            for index in dimensions:
                gains[index] = alarm_rule.sharpened(gains[index], rule.sensitivity)
        self._lasting = bytes([mode for mode in modes if rule.stays[mode] == LASTS])
        self._brief = bytes([mode for mode in modes if rule.stays[mode] != LASTS])
        self._turns = 1 + len(self._lasting) // _MODES_A_TURN if version > 1 else 1
        self._buckets = bytearray(len(modes))
        self._drifts = [[0] * len(dimensions) for _ in modes if rule.leash]  # in 256ths
        self._ceiling = [max(rule.centres[mode][i] for mode in self._lasting) for i in dimensions]
        self._danger_gains = [rule.danger if gain else 0 for gain in self.gains[0]]
        self._anchor, self._raised = [0] * len(dimensions), [0] * len(dimensions)
        self.reset()

    def reset(self) -> None:
        self.mode = self._home = self._lasting[0]  # the nearest mode, and the nearest that lasts
        self.kind = self.score = self._turn = 0
        self.known = self.telling = False
        self._steady = self._outside = self._faulty = self._loud = self._held = 0
        for mode in self._brief:
            self._buckets[mode] = 0
        for centre, drifts in zip(self.centres, self._drifts):
            for index in range(len(drifts)):
                centre[index] -= drifts[index] >> 8
                drifts[index] = 0

    def resume(self, kind: int) -> None:
        """Go on with an alarm of this kind, as if it had just risen. Danger outranks any other."""
        self.kind, self._held = DANGER if self.kind == DANGER else kind, self.clear

    def silence(self) -> None:
        """The sensor gives no samples."""
        self.telling = False
        self.resume(SILENT)

    def step(self, verdict: bytearray, values: "decisions.Values", end: int, length: int) -> None:
        cost = self._nearest_lasting(values)
        within = cost <= EDGE
        if self._brief:
            cost = self._nearest_brief(values, cost)
        self.score = _root(cost) * 100 // ONE
        self._decide(values, cost)
        self.known = within and not self.kind
        if self._leash and not self.kind:
            self._follow(values)
        verdict[ALARM] = self.kind
        if self.judges:
            verdict[STATE] = self.owners[self.mode]
            verdict[ANOMALY] = self.score & 255
            verdict[ANOMALY + 1] = self.score >> 8

    def _decide(self, values: "decisions.Values", cost: int) -> None:
        fault = self._fault(values)
        self._faulty = min(self._faulty + 1, _SENSOR_WINDOWS) if fault else 0
        loud = not fault and (values[0] > self.limit or (cost > EDGE and self._louder(values)))
        self._loud = min(self._loud + 1, self.rise) if loud else 0
        lasts = not fault and self._lasts(values, cost)
        self.telling = loud or (not fault and self._steady >= _TELLING_WINDOWS)
        if self._loud == self.rise:
            self.resume(DANGER)
        elif self._faulty == _SENSOR_WINDOWS:
            self.resume(fault)
        elif not self.kind:
            if lasts and not (loud and self._loud + _SOON >= self.rise):
                self.resume(MACHINE)
        elif not STUCK <= self.kind <= SILENT and (loud or cost > self._inside):
            self._held = min(self._held + 1, self.clear)
        else:
            self._held -= 1
            if not self._held:
                self.kind = self._steady = self._outside = 0

    def _nearest_lasting(self, values: "decisions.Values") -> int:
        """The last window's mode goes first, so that the others are given up on early.

        Far from them all that saves little, so during an alarm many modes take turns.
        """
        last, turns = self._home, self._turns if self.kind else 1
        self._turn = (self._turn + 1) % turns
        least = cost_of(values, self.centres[last], self.gains[last], _NO_BOUND)
        for mode in self._lasting:
            if mode != last and mode % turns == self._turn:
                cost = cost_of(values, self.centres[mode], self.gains[mode], least)
                if cost < least or (cost == least and mode < self._home):
                    self._home, least = mode, cost
        self.mode = self._home
        return least

    def _nearest_brief(self, values: "decisions.Values", lasting: int) -> int:
        """What was only ever brief is healthy for twice its longest stay."""
        chosen, least = -1, min(lasting, EDGE)
        if lasting > self._inside:
            for mode in self._brief:
                cost = cost_of(values, self.centres[mode], self.gains[mode], least)
                if cost < least:
                    chosen, least = mode, cost
        self._visit(chosen, _VISIT if chosen < 0 and lasting <= EDGE else 1)
        if chosen < 0 or self._buckets[chosen] > 2 * self._stays[chosen]:
            return lasting
        self.mode = chosen
        return least

    def _visit(self, chosen: int, leak: int) -> None:
        buckets = self._buckets
        for mode in self._brief:
            if mode == chosen:
                buckets[mode] = min(buckets[mode] + _VISIT, 255)
            elif buckets[mode]:
                buckets[mode] = max(buckets[mode] - leak, 0)

    def _fault(self, values: "decisions.Values") -> int:
        for check in self.checks:
            if not check[1] <= values[check[0]] <= check[2]:
                return check[3]
        return 0

    def _louder(self, values: "decisions.Values") -> bool:
        """Returns whether the bands are far above the loudest that any lasting mode has them."""
        raised, ceiling = self._raised, self._ceiling
        for index in range(len(raised)):
            raised[index] = max(values[index], ceiling[index])
        return cost_of(raised, ceiling, self._danger_gains, EDGE) > EDGE

    def _lasts(self, values: "decisions.Values", cost: int) -> bool:
        """A machine that starts or stops is outside too, but keeps moving until it arrives."""
        if cost <= EDGE:
            self._steady, self._outside = 0, max(0, self._outside - 1)
            return False
        self._outside = min(self._outside + 1, self.patience)
        # It may move by a quarter of how far out it is.
        most = max(self._still, cost >> 8)
        if self._steady and cost_of(values, self._anchor, self.gains[self.mode], most) <= most:
            self._steady = min(self._steady + 1, self.patience)
        else:
            self._steady = 1
            for index in range(len(self._anchor)):
                self._anchor[index] = values[index]
        return self._steady >= self.rise or self._outside >= self.patience

    def _follow(self, values: "decisions.Values") -> None:
        """A slow channel draws its centre along, by a spread in 256 windows, up to the leash."""
        centre, drifts = self.centres[self.mode], self._drifts[self.mode]
        for index in range(len(drifts)):
            if self.gains[self.mode][index]:
                most = (self._leash << GAIN_SHIFT) // self.gains[self.mode][index]
                gap = _held_to(values[index] - centre[index], most * 3 // 8 + 1)
                gap = _held_to(drifts[index] + gap, most << 8)
                centre[index] += (gap >> 8) - (drifts[index] >> 8)
                drifts[index] = gap


def _held_to(value: int, most: int) -> int:
    return max(-most, min(value, most))


def cost_of(
    values: "decisions.Values", centre: "decisions.Values", gains: "decisions.Values", bound: int
) -> int:
    """Returns the cost of these values in one mode. It stops adding once it is above the bound.

    One more variable would move its frame to a board's heap, and cost more than the whole loop.
    """
    total = index = 0
    count = len(centre)
    while index < count and total <= bound:
        gap = (values[index] - centre[index]) * gains[index]
        gap = (gap if gap > 0 else -gap) >> GAIN_SHIFT
        gap = (gap * gap + 32) >> 6 if gap < MOST_DISTANCE else _MOST_SQUARE
        total += gap * gap
        index += 1
    return total


def _root(value: int) -> int:
    """The whole part of the square root."""
    root, guess = value, min(value // 2 + 1, (value >> 8) + 64)
    while guess < root:
        root, guess = guess, (guess + value // guess) // 2
    return root
