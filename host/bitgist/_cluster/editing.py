"""Changes to centroids that hold a baseline: other names, more states, or fewer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bitgist._cluster import baseline as learning
from bitgist._cluster import decode
from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._words import duration
from bitgist_shared.decisions.alarm import NO_LIMIT

_FEWEST_VECTORS = 5
_LONGEST_RISE = 60_000  # windows
_COVERED = 40  # the score up to which a mode's mean lies well within another mode


def fits(centroids: Centroids, sketch: Sketch) -> bool:
    """Whether centroids judge the very features that a sketch is made of."""
    input, projection = sketch.sketcher.input, sketch.sketcher.projection
    return centroids.space_crc == replace(centroids, input=input, projection=projection).space_crc


def widened(centroids: Centroids, vectors: Array, windows_each: int) -> Centroids:
    """With new states for whatever these vectors show beyond the edge."""
    baseline = centroids.baseline
    assert baseline
    for dimension, least, most, _ in baseline.checks:
        vectors = vectors[(least <= vectors[:, dimension]) & (vectors[:, dimension] <= most)]
    if len(vectors) < _FEWEST_VECTORS:
        seconds = baseline.space.hop_s and baseline.space.hop_s * windows_each * _FEWEST_VECTORS
        raise BitgistError(
            "there is too little from a working sensor to accept; let the machine run for "
            f"{f'over {duration(seconds)}' if seconds else 'longer'}, or give --replay"
        )
    wider = learning.accepted(baseline, vectors, windows_each)
    return decode.centroids_of(wider, centroids.sketcher, centroids)


def only(centroids: Centroids, kept: list[int]) -> Centroids:
    """With just these states, whose numbers are given in order."""
    baseline, names = centroids.baseline, tuple(centroids.names[state] for state in kept)
    assert baseline
    baseline = baseline.with_modes(np.isin(baseline.owners, kept))
    baseline = replace(baseline, owners=np.searchsorted(kept, baseline.owners), names=names)
    centres, units = centroids.centres[kept], centroids.units[kept]
    return replace(centroids, centres=centres, units=units, names=names, baseline=baseline)


def keeping(new: Centroids, old: Centroids, wanted: Sequence[int]) -> tuple[Centroids, list[int]]:
    """Adds those of the old states that the new ones do not cover, and says which they are."""
    assert new.baseline and old.baseline
    before = old.baseline.lasting()
    uncovered = before.owners[new.baseline.judge(np.rint(before.modes.means))[1] > _COVERED]
    if not (kept := [state for state in wanted if state in uncovered]):
        return new, []
    more, count = only(replace(old, baseline=before), kept).baseline, len(new.names)
    assert more
    modes = Modes.joined([new.baseline.modes, more.modes])
    learning.require_room(len(modes))
    names = (*new.names, *(f"state {count + at + 1}" for at in range(len(kept))))
    owners = np.append(new.baseline.owners, count + more.owners)
    baseline = replace(new.baseline, modes=modes, owners=owners, names=names)
    return decode.centroids_of(baseline, new.sketcher, new), kept


def named(centroids: Centroids, names: Sequence[str]) -> Centroids:
    if len(names) != len(centroids.names) or len(set(names)) != len(names):
        raise BitgistError(f"there are {len(centroids.names)} states; give each a name of its own")
    baseline = centroids.baseline and replace(centroids.baseline, names=tuple(names))
    return replace(centroids, names=tuple(names), baseline=baseline)


def renamed(centroids: Centroids, changes: Mapping[str, str]) -> Centroids:
    """A state is given by its name, or by its number."""
    names, numbers = list(centroids.names), [str(at + 1) for at in range(len(centroids.names))]
    for old, new in changes.items():
        if old not in (*centroids.names, *numbers):
            raise BitgistError(f"there is no state {old!r}; there are {', '.join(centroids.names)}")
        names[(centroids.names if old in centroids.names else numbers).index(old)] = new
    return named(centroids, names)


def inheriting(new: Centroids, old: Centroids) -> Centroids:
    """With the old settings, and the old names of the states that remain."""
    if not (new.baseline and (before := old.baseline)):
        return new
    hops = (before.space.hop_s or 1) / (new.baseline.space.hop_s or 1)
    rise = 0 if before.rise in (0, before.space.rise) else max(1, round(before.rise * hops))
    kept = replace(new.baseline, pin=before.pin, rise=rise, sensitivity=before.sensitivity)
    kept = replace(kept, danger_pin=before.danger_pin if kept.space.danger else "")
    if before.limit_mm_s and (level := new.baseline.space.level(before.limit_mm_s)) is not None:
        kept = replace(kept, limit=level)
    names = list(new.names)
    if old.space_crc == new.space_crc:
        owners, scores = before.judge(np.rint(decode.pooled_states(kept).means))
        for state in np.argsort(scores):
            name = old.names[owners[state]]
            if scores[state] <= 100 and name not in names and not name.startswith("state "):
                names[state] = name
    return named(replace(new, baseline=kept), names)


def configured(
    centroids: Centroids,
    *,
    pin: str | None = None,
    danger_pin: str | None = None,
    persist: float | None = None,
    limit_mm_s: float | None = None,
    sensitivity: int | None = None,
) -> Centroids:
    """Returns them with these settings of the alarm. None leaves one as it is; 0 is no limit."""
    if not (baseline := centroids.baseline):
        return centroids
    given = {"pin": pin, "danger_pin": danger_pin, "sensitivity": sensitivity}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if persist is not None:
        changes["rise"] = _windows(baseline, persist)
    if limit_mm_s is not None:
        changes["limit"] = _limit(baseline, limit_mm_s) if limit_mm_s else NO_LIMIT
    if danger_pin or limit_mm_s or sensitivity not in (None, baseline.sensitivity):
        changes["version"] = 2
    baseline = replace(baseline, **changes)
    if baseline.danger_pin and not baseline.space.danger:
        raise BitgistError("only vibration has a level for danger; leave out --danger-pin")
    if baseline.pin and baseline.pin == baseline.danger_pin:
        raise BitgistError(f"pin {baseline.pin} cannot show both levels; give each its own")
    return replace(centroids, baseline=baseline)


def _windows(baseline: Baseline, seconds: float) -> int:
    if not (hop_s := baseline.space.hop_s):
        raise BitgistError("--persist needs data with a rate; give `bitgist sketch` its --rate")
    if not 0 < seconds / hop_s <= _LONGEST_RISE:
        raise BitgistError(f"--persist is above 0, and at most {_LONGEST_RISE * hop_s:,.0f} s")
    return math.ceil(seconds / hop_s)


def _limit(baseline: Baseline, mm_s: float) -> int:
    if (level := baseline.space.level(mm_s)) is None:
        raise BitgistError(
            "a limit in mm/s needs vibration features of accelerations in g, mg or m/s^2, at 25 Hz "
            "or more; leave out --limit-mm-s"
        )
    means = baseline.lasting().modes.means
    if level <= (loudest := means[means[:, 0].argmax()])[0]:
        raise BitgistError(
            f"the machine reaches {baseline.space.velocity(loudest):.3g} mm/s in a healthy state, "
            f"which a limit of {mm_s:g} would call danger; give a higher one"
        )
    return level
