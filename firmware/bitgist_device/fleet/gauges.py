"""What a board says of its machine: the score, the alarm's cause, the velocity and hours run."""

import struct

from bitgist_device.hints import Any, File, Notebook, Pipeline, Spans
from bitgist_shared.alarm_log import ENTRY
from bitgist_shared.verdicts import ALARM, ANOMALY, NONE, STATE

_AVERAGED = 8  # windows in a velocity, which is thus no window's own feature
_DECIBEL = 85.04  # in a feature's steps
_PEAK, _GAPS = 7, 9  # among the fields of a logged alarm
_ENTRIES_AT, _ENTRY_BYTES = 56, 80  # in the log's container
_LEAST_SCORE, _LARGE_GAP = 25, 256
_SENSOR_FAULTS = (None, None, "stuck", "loose", "silent", None)  # by the kind of alarm


class Gauges:
    def __init__(self, pipeline: "Pipeline", notebook: "Notebook") -> None:
        self._pipeline, self._notebook = pipeline, notebook
        self._saved_log = pipeline.store.files.get("alarms")
        self._clock = self._running = self._windows = self._total = self._level = 0

    def note_window(self) -> None:
        """Called by the sampling loop, so it allocates nothing."""
        armed, verdict = self._armed(), self._pipeline.verdict
        if not armed or _SENSOR_FAULTS[verdict[ALARM]]:
            self._windows = self._total = self._level = 0
        elif armed.log.clock != self._clock:  # else the verdict is only a model's
            self._clock = armed.log.clock
            self._running += armed.names[verdict[STATE]] != "off"
            self._total += armed.front.features[0]
            self._windows = (self._windows + 1) % _AVERAGED
            if not self._windows:
                self._level, self._total = self._total // _AVERAGED, 0

    def keep_hours(self) -> None:
        """They are counted when the log is saved, so that no power cut takes back what was said."""
        log, armed = self._pipeline.store.files.get("alarms"), self._armed()
        if log is not self._saved_log and armed and armed.millihertz:
            self._notebook.run_ms += self._running * armed.hop * 1_000_000 // armed.millihertz
            self._saved_log, self._running = log, 0
            try:
                self._notebook.save()
            except OSError:
                pass  # the next save has them too

    def fields(self) -> "dict[str, Any]":
        armed, verdict = self._armed(), self._pipeline.verdict
        least = armed and self._level and getattr(armed.front, "least_mm_s", 0)
        # Among several states that have no names, there is no telling which is a standstill.
        unnamed = not armed or (armed.names[1:] and all(n[:6] == "state " for n in armed.names))
        score = _coarse(verdict[ANOMALY] | verdict[ANOMALY + 1] << 8, _LEAST_SCORE)
        return {
            "anomaly": None if verdict[STATE] == NONE else score,
            "cause": _cause(armed, verdict[ALARM]) if armed else None,
            "mm_s": float("%.3g" % (least * 2 ** (self._level / 512))) if least else None,
            "hours": None if unnamed else self._notebook.run_ms // 36_000 / 100,
        }

    def _armed(self) -> "Any":
        stage = self._pipeline.stages.get("centroids")
        return stage if stage and stage.log else None


def _cause(armed: "Any", kind: int) -> "str | None":
    """Returns the most telling part of what the log has on a raised alarm."""
    if not (kind and armed.log.open):
        return None
    if _SENSOR_FAULTS[kind]:
        return "the sensor is %s" % _SENSOR_FAULTS[kind]
    band, gap = armed.log.open[_GAPS : _GAPS + 2]
    edges = getattr(armed.front, "edges_hz", ())
    if not (gap and band < len(edges)):
        return "it is unlike every healthy state"
    if not band:
        return "the velocity is over its limit"
    change = "%.2g dB %s" % (_coarse(abs(gap)) / _DECIBEL, "louder" if gap > 0 else "quieter")
    return "%.0f to %.0f Hz is at least %s" % (edges[band - 1], edges[band], change)


def coarse_entries(log: "File", at: int, size: int) -> "Spans":
    """Returns the entries that overlap this piece of a log, as they are published."""
    first = max(_ENTRIES_AT, at - (at - _ENTRIES_AT) % _ENTRY_BYTES)
    entries = bytearray(log.read(first, size + 2 * _ENTRY_BYTES))
    for start in range(0, len(entries) - _ENTRY_BYTES + 1, _ENTRY_BYTES):
        fields = list(struct.unpack_from(ENTRY, entries, start))
        fields[_PEAK] = _coarse(fields[_PEAK], _LEAST_SCORE)
        least = min(abs(fields[_GAPS + 1]) // 2, _LARGE_GAP)  # rounding hides little of a small gap
        for index in range(_GAPS + 1, len(fields), 2):
            fields[index] = _coarse(fields[index]) if abs(fields[index]) >= least else 0
        struct.pack_into(ENTRY, entries, start, *fields)
    return ((first, first + len(entries), bytes(entries)),)


def _coarse(value: int, step: int = 1) -> int:
    """Rounds toward zero, to `step` times a power of two: an exact value gives a window away."""
    while 2 * step <= abs(value):
        step *= 2
    return 0 if step > abs(value) else step if value > 0 else -step
