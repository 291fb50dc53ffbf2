"""The list of states: a few dozen clumps of band levels, each with how long it has ever lasted.

A sketch weighs a state by its share of the time. This keeps three minutes in a day, and trusts an
entry by its longest stay, so a fault that was heard briefly and often is no state. Board and host
run this same code.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence, Sequence

VERSION = 1
MOST = 60  # entries
LASTING = 30  # windows
VISIT = 3  # what a window adds to its entry's bucket
SHOWN = 4  # windows in an entry that may leave the board; fewer would give one's features away

# A table is int16: the head, then MOST rows. A count is two words of 15 bits, the low one first.
FORMAT, USED, _LOST, _TURN, _OLDEST, TAKEN, FORGOTTEN, HEAD = 0, 1, 2, 3, 4, 5, 7, 10
# A row starts with its count. It ends in the velocity's and the bands' centres, and the spreads.
_BUCKET, STAY, _GROWTH, CENTRE = 2, 3, 4, 5

# Levels have 85 steps to a decibel, and spreads are kept in 16ths of a step.
FINE = 16
FLOOR = 28  # steps that a spread is wider than its entry's deviation
_FIRST, _WIDEST, _WIDEST_FIRST = 70, 170, 510
_JOIN = 2138  # 256 x 1.7^4: what each band costs at 1.7 spreads
_PRIOR, _FROZEN = 8, 64  # windows; after the second, drift can no longer drag an entry away
_PATIENCE = 120  # windows with no lasting entry, after which new ones start ever wider
_NURSERY = 10  # from so many seldom-seen entries on, they replace each other
_LARGEST = 32767


def row_words(bands: int) -> int:
    return CENTRE + 1 + 2 * bands


def table_bytes(bands: int) -> int:
    return 2 * (HEAD + MOST * row_words(bands))


class StateList:
    """Works in place on a table, in which all zeros is an empty list, and never allocates."""

    def __init__(self, table: "MutableSequence[int]", bands: int) -> None:
        self.table, self.bands, self.width = table, bands, row_words(bands)
        table[FORMAT] = VERSION
        self._nearest = 0  # the partner that `_pair` found

    def rows(self) -> range:
        """Returns where each entry starts in the table."""
        return range(HEAD, self._end(), self.width)

    def count(self, at: int) -> int:
        return self.table[at] | self.table[at + 1] << 15

    def lasts(self, row: int) -> bool:
        return self.table[row + STAY] >= VISIT * LASTING

    def centre(self, row: int) -> "list[int]":
        return [self.table[row + CENTRE + index] for index in range(self.bands + 1)]

    def spreads(self, row: int) -> "list[float]":
        """Returns each band's spread in steps."""
        return [self.table[row + self.width - at] / FINE for at in range(self.bands, 0, -1)]

    def learn(self, levels: "Sequence[int]") -> None:
        """Take in one window's features, of which the first is the velocity."""
        table = self.table
        # A lasting entry goes first, or the tail of a start would take over its state.
        row = self._choose(levels, VISIT * LASTING) or self._choose(levels, 0)
        if not row:
            # A noisy state never fits a narrow entry for long enough to widen it.
            row = self._begin(levels, _FIRST + 2 * max(0, table[_LOST] - _PATIENCE))
        elif self.count(row) < _FROZEN:
            self._move(row, levels)
        self._add(row, 1)
        self._add(TAKEN, 1)
        self._visit(row)
        table[_LOST] = 0 if self.lasts(row) else min(table[_LOST] + 1, _LARGEST)
        if table[USED] > MOST - _NURSERY:  # one entry a window keeps the cost linear
            table[_TURN] = (table[_TURN] + 1) % table[USED]
            self._pair(HEAD + table[_TURN] * self.width)

    def _end(self) -> int:
        return HEAD + self.table[USED] * self.width

    def _add(self, at: int, windows: int) -> None:
        total = self.count(at)
        total += min(windows, 0x3FFFFFFF - total)
        self.table[at], self.table[at + 1] = total & _LARGEST, total >> 15

    def _choose(self, levels: "Sequence[int]", stay: int) -> int:
        """Returns the nearest row with at least this stay, or 0 if none is near enough to join."""
        best, bound = 0, _JOIN * self.bands + 1
        row, end = HEAD, self._end()
        while row < end:
            if self.table[row + STAY] >= stay:
                left = _below(levels, self.table, row + CENTRE, self.bands, bound)
                if left > 0:
                    best, bound = row, bound - left
            row += self.width
        return best

    def _begin(self, levels: "Sequence[int]", spread: int) -> int:
        table, row = self.table, self._make_room()
        if self.count(row) >= SHOWN:  # fewer windows are too few to raise an alarm
            self._add(FORGOTTEN, self.count(row))
        for index in range(CENTRE):
            table[row + index] = 0
        table[row + _GROWTH] = _LARGEST
        for index in range(self.bands + 1):
            table[row + CENTRE + index] = levels[index]
        for index in range(self.bands):
            table[row + self.width - 1 - index] = FINE * min(spread, _WIDEST_FIRST)
        return row

    def _move(self, row: int, levels: "Sequence[int]") -> None:
        table, count = self.table, self.count(row) + 1
        for index in range(self.bands + 1):
            at = row + CENTRE + index
            gap = levels[index] - table[at]
            table[at] += (gap + count // 2) // count
            if index:
                at += self.bands
                table[at] = _towards(table[at], abs(gap), count + _PRIOR)

    def _visit(self, chosen: int) -> None:
        """A leaky bucket times a stay. Stray windows hardly break it, but a lasting state does."""
        table, row, end = self.table, HEAD, self._end()
        leak = VISIT if self.lasts(chosen) else 1
        while row < end:
            if row != chosen and table[row + _BUCKET]:
                table[row + _BUCKET] = max(0, table[row + _BUCKET] - leak)
            row += self.width
        table[chosen + _BUCKET] = min(table[chosen + _BUCKET] + VISIT, 255)
        table[chosen + STAY] = max(table[chosen + STAY], table[chosen + _BUCKET])

    def _make_room(self) -> int:
        """Returns a free row."""
        table = self.table
        if table[USED] < MOST:
            table[USED] += 1
            return self._end() - self.width
        seldom, tightest, briefest = 0, HEAD, HEAD
        for index in range(MOST):
            row = HEAD + index * self.width
            seldom += self.count(row) < LASTING
            if table[row + _GROWTH] < table[tightest + _GROWTH]:
                tightest = row
            if table[row + STAY] < table[briefest + STAY]:
                briefest = row
        if seldom < _NURSERY and self._pair(tightest) < _LARGEST:
            return self._merge(tightest, self._nearest)
        while seldom:  # they give way in turn
            row = HEAD + table[_OLDEST] * self.width
            table[_OLDEST] = (table[_OLDEST] + 1) % MOST
            if self.count(row) < LASTING:
                return row
        return briefest

    def _pair(self, row: int) -> int:
        """Returns how much an entry would widen by merging with the nearest of its own kind."""
        least, other, end = _LARGEST << 5, HEAD, self._end() if self.count(row) >= LASTING else 0
        lasts = self.lasts(row)
        while other < end:
            if other != row and self.lasts(other) == lasts and self.count(other) >= LASTING:
                left = _tighter(self.table, row + CENTRE, other + CENTRE, self.bands, least)
                if left > 0:
                    least, self._nearest = least - left, other
            other += self.width
        self.table[row + _GROWTH] = least >> 5
        return least >> 5

    def _merge(self, row: int, other: int) -> int:
        """Frees and returns `other`. They merge as equals, or the longer would swallow it."""
        table = self.table
        for index in range(self.bands + 1):
            at = row + CENTRE + index
            gap = table[at + other - row] - table[at]
            table[at] += gap // 2
            if index:
                at += self.bands
                table[at] = min(max(table[at], table[at + other - row]) + 4 * abs(gap), _LARGEST)
        self._add(row, self.count(other))
        table[row + STAY] = max(table[row + STAY], table[other + STAY])
        table[other] = table[other + 1] = 0
        self._pair(row)
        return other


# The next two count down, which saves the variable that would move their frames to a board's heap.


def _below(levels: "Sequence[int]", table: "Sequence[int]", at: int, bands: int, left: int) -> int:
    """Returns what is left of a cost after these levels' own. A gap of one spread costs 256."""
    index = 0
    while index < bands and left > 0:
        index += 1
        at += 1
        gap = levels[index] - table[at]
        gap = ((gap if gap > 0 else -gap) << 8) // table[at + bands]
        gap = gap * gap >> 4 if gap < 255 else 4064
        left -= gap * gap
    return left


def _tighter(table: "Sequence[int]", at: int, other: int, bands: int, left: int) -> int:
    """Returns what is left of a growth after that of merging the entries with these centres."""
    end = at + bands
    while at < end and left > 0:
        at += 1
        other += 1
        gap = table[at + bands] - table[other + bands]
        gap = abs(table[at] - table[other]) * 4 + abs(gap) >> 6
        gap = gap if gap < 255 else 255
        left -= gap * gap
    return left


def _towards(spread: int, gap: int, weight: int) -> int:
    wanted = min(FINE * FLOOR + 20 * gap, _LARGEST if spread > FINE * _WIDEST else FINE * _WIDEST)
    return spread + (wanted - spread + weight // 2) // weight
