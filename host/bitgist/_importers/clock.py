"""Reads clocks, and finds their rate and their gaps.

Rows are evenly spaced, and a clock only says how far apart. A take ends where time runs back, or
where it is lost for longer than a hiccup and no rush of rows makes up for it.
"""

import math
import re

import numpy as np

from bitgist._importers.table import Array

# 12:00:00.123, 12:00:00:123 and 00:00.1, with anything before (a date) or after (a zone).
_TIME = re.compile(
    r"(.{0,40}?)(?<![\d:])(?:(\d\d?):)?(\d\d?):(\d\d?)(?:[.,](\d+)|:(\d{1,3}))?(?![\d:.,])"
    r" ?([AaPp](?=\.?[Mm]))?(?:\.?[Mm]\.?)?( ?[A-Z]{0,5} ?(?:[-+][\d:]{1,5})?)"
)
_DATE = re.compile(r"\s*(?:[A-Za-z]+,? )*(?:\d+(?:[-/. ]+|(?=T))|[A-Za-z]{3,9}[-,. ]+)*T?")
DAY = 86400.0
_BEATS = 5  # a wait of this many usual ones is never a gap
_HICCUP_SECONDS, _HICCUP_ROWS = 0.35, 250  # nor is one within both: an SD card may stall so long
_BUNCH_SECONDS = 0.05  # rows stamped within this came at once

UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
UNIT_NAMES["days"] = "days, as spreadsheets count them"


def is_clock(cell: str) -> bool:
    found = ":" in cell and _TIME.fullmatch(cell.strip())
    return bool(found and _DATE.fullmatch(found[1]))


def seconds_in(cell: str, days: dict[str, int]) -> float:
    """A time of day in seconds. A date only tells one day from the next, so 01/02 is no riddle."""
    if not (found := _TIME.fullmatch(cell.strip())):
        return math.nan
    date, hours, minutes, seconds, fraction, millis, half, _ = found.groups()
    if date.strip() and not (hours or fraction):  # as spreadsheets show a date and a time
        hours, minutes, seconds = minutes, seconds, "0"
    hour = int(hours or 0) % 12 + 12 * (half in "Pp") if half else int(hours or 0)
    time = 3600 * hour + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")
    return DAY * days.setdefault(date, len(days)) + time + int(millis or 0) / 1000


class Unwrapper:
    """Lets a clock count on after midnight, and a timer of 16, 24 or 32 bits after it overflows."""

    def __init__(self, of_day: bool) -> None:
        self._of_day, self._last, self._added = of_day, math.nan, 0.0

    def __call__(self, ticks: Array) -> Array:
        before, counted = np.append(self._last, ticks[:-1]), ticks + self._added
        for at in np.flatnonzero(ticks - before < -60_000):
            spans = [DAY] if self._of_day else [2**16, 2**24, 2**32] if ticks[at] > 0 else []
            span = sum(one for one in spans if 50 * ticks[at] < one and 0.98 < before[at] / one < 1)
            counted[at:] += span
            self._added += span
        self._last = ticks[-1]
        return counted


def middle(values: Array) -> float:
    """The median, at a tenth of NumPy's cost for a short array."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


def date_unit(times: Array) -> str:
    """The unit in which these values are a present-day date, if any."""
    size, step = middle(np.abs(times)), beat(np.diff(times))
    for unit, second in (("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        # An uptime can be as large as a date in a coarser unit, but then its steps are too long.
        if 9e8 < size / second < 4e9 and step < 100 * second:
            return unit
    return "days" if 30_000 < size < 80_000 and step < 2e-5 else ""


def step_unit(times: Array) -> str:
    """The unit in which the step between rows is that of a usual sampling rate."""
    steps = np.diff(times)
    step = steps[(steps >= 0) & (steps <= _BEATS * beat(steps))].mean()
    return "s" if step < 0.999 else "ms" if step < 1000 else "us" if step < 1e6 else "ns"


def beat(steps: Array) -> float:
    """The usual wait for the next row, or for the next bunch where they come in bunches."""
    usual = middle(steps[steps > 0])
    waits = np.flatnonzero(steps > _BEATS * usual)
    if len(waits) > 3 and (rows := len(steps) / len(waits)) < _HICCUP_ROWS:
        wait, filling = middle(steps[waits]), rows * np.delete(steps, waits).clip(0).mean()
        if filling < min(_BUNCH_SECONDS, wait) or is_paced(steps[waits], np.diff(waits)):
            return wait
    return usual


def is_paced(waits: Array, rows: Array) -> bool:
    """Whether each wait is as long as the bunch of rows after it, or before it, is large."""
    if len(rows) < 8 or not np.ptp(rows):
        return False
    pairs = ((own, rows) for own in (waits[:-1], waits[1:]) if np.ptp(own))
    return any(np.corrcoef(np.log(pair))[0, 1] > 0.9 for pair in pairs)


def hiccup(steps: Array) -> float:
    """The longest wait that ends no take."""
    return max(_BEATS * beat(steps) * 1.001, _HICCUP_SECONDS)


def rises(steps: Array) -> bool:
    """Whether these steps rise as time does, which may stand still or start again."""
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(up and up >= 4 * down)


def evenness(steps: Array) -> float:
    """The share of steps that are about the usual one."""
    usual = middle(steps)
    return np.count_nonzero(np.abs(steps - usual) < 0.5 * usual) / max(1, len(steps))


def is_even(steps: Array) -> bool:
    """Whether all steps are about equal, as those of most clocks are."""
    return bool(len(steps) and 0 < steps.max() < 1.55 * steps.min())


def find_gaps(times: Array) -> tuple[Array, Array]:
    """For each step: whether it ends a take, and whether it loses a few rows but does not."""
    steps = np.diff(times)
    long = np.abs(steps) > _BEATS * beat(steps) * 1.001
    if not long.any():
        return long, long
    period = steps[(steps >= 0) & (steps <= hiccup(steps))].mean()
    at = np.flatnonzero(long & (steps > 0))
    # A receiver that was busy stamps most of the rows that it owes at once.
    owed = at + 1 + np.minimum(0.6 * steps[at] / period, len(times)).astype(int)
    rush = times[np.minimum(owed, len(steps))] - times[at + 1]
    long[at] = (owed > len(steps)) | (rush < 0) | (rush > 0.2 * steps[at])
    brief = (steps > 0) & (steps <= min(_HICCUP_SECONDS, _HICCUP_ROWS * period))
    return long & ~brief, long & brief


def find_strays(times: Array) -> Array:
    """Rows whose time is 0 for want of one, or is one value far from those around it."""
    steps = np.diff(times[times != 0])
    far = hiccup(steps)
    set_at = np.flatnonzero(times != 0)
    following = set_at[np.searchsorted(set_at, np.arange(len(times))).clip(None, len(set_at) - 1)]
    strays: Array = (times == 0) & (np.abs(times[following]) > far)
    runs = np.flatnonzero(np.diff(rest := times[~strays], prepend=np.nan) != 0)
    own, rows = rest[runs], np.diff(runs, append=len(rest))
    reach = far + (rows[1:-1] - 1) * beat(steps)
    lone = (np.abs(own[2:] - own[:-2]) <= reach) & (np.abs(own[1:-1] - own[2:]) > 2 * reach)
    strays[~strays] = np.pad(lone, 1)[: len(rows)].repeat(rows)
    return strays


def measure_rate(steps: Array) -> float | None:
    """The sensor's rows a second, from steps among which is no gap."""
    if not len(steps) or (period := steps.mean()) <= 0:
        return None
    # From tick to tick, since the rows around them may share a time or come in a bunch.
    least = math.inf if is_even(steps) else min(period, beat(steps)) / 2
    if len(ticks := np.flatnonzero(steps > least)) > 1:
        after = np.cumsum(steps)[ticks]
        rows, periods = np.diff(ticks), np.diff(after) / np.diff(ticks)
        usual = middle(periods)
        late = periods > (1.6 if usual > 1.5e-3 else 2.6) * usual  # 900 Hz in whole ms is not
        early = np.sum(periods < 0.6 * usual) + np.sum(np.abs(steps / usual - 0.35) < 0.15)
        if early <= late.sum() / 4 and late.mean() < 0.4:
            period = np.average(periods[~late], weights=rows[~late])  # the late follow lost rows
        else:  # a bunch is on time at its start if the sensor stamped it, else at its end
            fits = (np.polyfit(ticks, edge, 1, full=True) for edge in (after, after - steps[ticks]))
            period = min(fits, key=lambda fit: fit[1].sum())[0][0]
    return float(f"{1 / period:.5g}") if 1e-9 < period < 1e9 else None


def spread(times: Array) -> Array:
    """A time of its own for each row of a batch that shares one."""
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    rate = measure_rate(np.diff(times)) if len(firsts) < len(times) else None
    places = np.arange(len(times)) - np.repeat(firsts, np.diff(firsts, append=len(times)))
    return times + places / (rate or math.inf)
