"""Time columns: their unit, the rate that they show, and their gaps."""

import math
import re

import numpy as np

from bitgist._files.importers.table import Column, Floats

# 12:00:00.123, 12:00:00:123 and 00:00.1, with anything before (a date) or after (a zone).
_TIME = re.compile(
    r"(.{0,40}?)(?<![\d:])(?:(\d\d?):)?(\d\d?):(\d\d?)(?:[.,](\d+)|:(\d{1,3}))?(?![\d:.,])"
    r" ?([AaPp](?=\.?[Mm]))?(?:\.?[Mm]\.?)?( ?[A-Z]{0,5} ?(?:[-+][\d:]{1,5})?)"
)
_DATE = re.compile(r"\s*(?:[A-Za-z]+,? )*(?:\d+(?:[-/. ]+|(?=T))|[A-Za-z]{3,9}[-,. ]+)*T?")
_DAY = 86400.0
_GAP_STEPS = 5  # a longer step than this many usual ones is a gap
_BURST_SECONDS = 0.25  # rows that come in bunches, over USB or radio, are at most this far apart

UNIT_NAMES = {
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    "days": "days, as spreadsheets count them",
}


def is_clock(cell: str) -> bool:
    found = ":" in cell and _TIME.fullmatch(cell.strip())
    return bool(found and _DATE.fullmatch(found[1]))


class ClockReader:
    """Times of day to seconds.

    A date only has to tell one day from the next, so whether 01/02 is in January never matters.
    """

    def __init__(self) -> None:
        self._date: str | None = None
        self._midnight = 0.0
        self._last = 0.0

    def read(self, column: Column) -> Floats:
        return np.array([self._seconds(cell) for cell in column], np.float64)

    def _seconds(self, cell: str) -> float:
        found = _TIME.fullmatch(cell.strip())
        if not found:
            return math.nan
        date, hours, minutes, seconds, fraction, millis, half, _ = found.groups()
        hour = int(hours or 0) % 12 + 12 * (half in "Pp") if half else int(hours or 0)
        time = 3600 * hour + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")
        if millis:
            time += int(millis) / 1000
        if (date != self._date and self._date is not None) or time < self._last - _DAY + 60:
            self._midnight += _DAY
        self._date, self._last = date, time
        return self._midnight + time


def unit_by_size(times: Floats) -> str:
    """The unit in which these values are a present-day date, or else a usual sampling rate."""
    size, step = float(np.median(np.abs(times))), usual_step(times)
    for unit, second in (("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        # An uptime can be as large as a date in a coarser unit, but then its steps are too long.
        if 9e8 < size / second < 4e9 and step < 100 * second:
            return unit
    if 30_000 < size < 80_000 and step < 2e-5:
        return "days"
    return "s" if step < 0.999 else "ms" if step < 1000 else "us" if step < 1e6 else "ns"


def usual_step(times: Floats) -> float:
    """From one row to the next, gaps aside. Under one tick where the clock is a coarse one."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    if not len(forward):
        return 0.0
    return float(steps[(steps >= 0) & (steps <= _GAP_STEPS * np.median(forward))].mean())


def longest_step(times: Floats) -> float:
    """The longest step, in seconds, that is not a gap."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    if not len(forward):
        return math.inf
    limit = _GAP_STEPS * float(np.median(forward))
    long = forward[forward > limit]
    # Between bunches passes most of the time. Between takes or at dropouts, little or far more.
    if len(long) > 3 and np.median(long) < _BURST_SECONDS and long.sum() > forward.sum() / 2:
        limit = _GAP_STEPS * float(np.median(long))
    return limit * 1.001


def measure_rate(times: Floats) -> float | None:
    """Rows a second, in a stretch that has no gap."""
    steps = np.diff(times)
    if not len(steps) or times[-1] <= times[0]:
        return None
    # From tick to tick, since the rows around them may share a time or come in a bunch.
    ticks = np.flatnonzero(steps > steps.mean() / 2)
    if len(ticks) < len(steps) * 0.8 and len(ticks) > 1:
        rate = (ticks[-1] - ticks[0]) / (times[ticks[-1] + 1] - times[ticks[0] + 1])
    else:
        rate = 1 / steps.mean()
        usual = np.median(steps)
        on_time = np.abs(steps - usual) < 0.1 * usual
        if on_time.mean() > 0.95:  # a few lost rows do not change the sensor's rate
            rate = 1 / steps[on_time].mean()
    return float(f"{rate:.5g}") if 0 < rate < math.inf else None
