"""`evaluate --alarm` and `tune --alarm`: recordings played against a baseline, on the host."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._commands.baseline import Chosen, has_board
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.model import Verdict, decide, is_background
from bitgist._core.sensitivity import SHARES, check_sensitivity
from bitgist._errors import BitgistError
from bitgist._folder.takes import unbroken_runs
from bitgist._folder.windows import integers
from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import listed, note
from bitgist_shared.decisions.alarm import DANGER

_HEALTHY = ("healthy", "normal", "ok", "good", "0")


class _Recording(NamedTuple):
    source: str
    scan: Scan
    times: Array  # without a rate they count samples, as they do in a board's log
    points: Array  # each window, as the baseline sees it
    labels: list[str]  # of its stretches
    stretches: Array  # the one in which each window ends

    def alarms(self, baseline: Baseline) -> Array:
        """The kind of alarm at each window, on a board that starts with the recording."""
        alarm = baseline.rule().start(len(baseline.names))
        verdicts = decide(alarm, [Verdict()] * len(self.points), self.points, self.scan)
        return np.array([verdict.alarm for verdict in verdicts])


def evaluate(
    session: Session,
    paths: Sequence[Path],
    options: ReadOptions | None = None,
    owner: str | None = None,
) -> dict[str, Any]:
    """What the alarm does on each file. The baseline is the folder's, or the named board's."""
    chosen = Chosen(session, owner)
    files, options = [], replace(options or ReadOptions(part="test"), label="played")
    for recording in _recordings(chosen.centroids, paths, options):
        kinds, times = recording.alarms(chosen.baseline), recording.times
        facts = {
            "seconds": float(times[-1]),
            "in_alarm": float(np.mean(kinds > 0)),
            "alarms": sum(1 for kind, _ in groupby(kinds) if kind),  # as the log counts them
            "first_s": next(iter(times[kinds > 0].tolist()), None),
            "danger_s": next(iter(times[kinds == DANGER].tolist()), None),
        }
        files.append({"source": recording.source} | facts)
    return {"files": files, "sensitivity": chosen.baseline.sensitivity}


def tune(
    session: Session,
    paths: Sequence[Path] = (),
    options: ReadOptions | None = None,
    sensitivity: int | None = None,
    healthy: Sequence[str] = (),
    owner: str | None = None,
) -> dict[str, Any]:
    """Faults caught against false alarms at each sensitivity. With `sensitivity`, set it."""
    check_sensitivity(sensitivity)
    chosen = Chosen(session, owner, bool(sensitivity) and has_board(session))
    centroids = chosen.centroids
    options = replace(options or ReadOptions(part="test"), label=None)
    recordings = list(_recordings(centroids, paths, options)) if paths else []
    labels = {label for recording in recordings for label in recording.labels}
    if unknown := sorted(set(healthy) - labels):
        raise BitgistError(f"no file is labelled {listed(unknown)}; see `bitgist import --dry-run`")
    well = {*healthy, *centroids.names}
    well |= {each for each in labels if each.lower() in _HEALTHY or is_background(each)}
    levels = [_level(centroids, level, recordings, well) for level in SHARES]
    if sensitivity:
        chosen.change(centroids.configured(sensitivity=sensitivity))
    found = {"healthy": sorted(labels & well), "faults": sorted(labels - well)}
    return {"sensitivity": chosen.baseline.sensitivity, "levels": levels} | found


def _level(
    centroids: Centroids, sensitivity: int, recordings: Sequence[_Recording], well: Collection[str]
) -> dict[str, Any]:
    """A stretch with a fault is hit by an alarm, unless that rose while all was well."""
    baseline = centroids.configured(sensitivity=sensitivity).baseline
    assert baseline
    hit = expected = false = alarmed = windows = 0
    for recording in recordings:
        raised = recording.alarms(baseline) > 0
        sound = np.array([label in well for label in recording.labels])
        rises, healthy = np.diff(raised, prepend=False) & raised, sound[recording.stretches]
        is_false = np.append(False, healthy[rises])[np.cumsum(rises)] & raised
        hit += len(set(recording.stretches[raised & ~is_false & ~healthy]))
        expected += int(np.sum(~sound))
        false += int(np.sum(rises & healthy))
        alarmed, windows = alarmed + int(np.sum(raised & healthy)), windows + int(healthy.sum())
    hours = windows * (baseline.space.hop_s or 0) / 3600
    counts = {"sensitivity": sensitivity, "hit": hit, "expected": expected, "false": false}
    return counts | {
        "false_per_hour": false / hours if hours else None,
        "false_share": alarmed / windows if windows else None,
    }


def _recordings(
    centroids: Centroids, paths: Sequence[Path], options: ReadOptions
) -> Iterator[_Recording]:
    """Each file as one stream. No window spans a gap in it, and an alarm outlasts one."""
    input, found = centroids.input, False
    for source, group in groupby(read_takes(paths, options), lambda take: take.source):
        takes = list(group)
        samples = [integers(take, input) for take in takes]
        edges, runs = np.cumsum([0, *map(len, samples)]), unbroken_runs(takes)
        scans = [input.scan(np.concatenate([samples[at] for at in run])) for run in runs]
        ends = np.concatenate([s.ends + edges[r[0]] for s, r in zip(scans, runs, strict=True)])
        if not len(ends):
            note(f"{source} is shorter than a window of {input.window} samples")
            continue
        features, found = np.concatenate([scan.observed.features for scan in scans]), True
        scan = Scan(ends, np.full(len(ends), input.window), Observed(features))
        firsts = [at for at, t in enumerate(takes) if not at or t.label != takes[at - 1].label]
        labels = [takes[at].label for at in firsts]
        stretches = np.searchsorted(edges[firsts[1:]], ends)
        times = ends / (input.rate_hz or 1)
        yield _Recording(source, scan, times, centroids.reduce(features), labels, stretches)
    if not found:
        raise BitgistError("no file is as long as a window; give longer recordings")
