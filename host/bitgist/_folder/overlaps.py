"""Finding takes that share samples or a sitting, which must be held out together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from bitgist._core.arrays import Array
from bitgist._folder.takes import Take
from bitgist._words import note, quoted

_MOST_STRETCHES = 1 << 21  # of more, an even share is compared
_LEAST_BITS = 32  # a stretch that says less, as a sensor at rest does, may recur by chance
_LIKENESS = 0.95  # the correlation of a copy's fine detail with the original's
_RESAMPLED_LIKENESS = 0.8  # lower, because interpolation blurs that detail
_SAME_RATE = 1.02
_OUTLINE = 24  # rows
_MOST_OUTLINES = 20_000  # of the faster takes, for each slower rate
_BLOCK = 1 << 18
_MIX = np.uint64(0x9E3779B97F4A7C15)

_RECORDED = "recorded %Y-%m-%d %H:%M:%S.%f"
_SITTING = timedelta(minutes=30)


def without_leaks(takes: Sequence[Take]) -> list[Take]:
    """The takes, with those that share samples in one group, and copied vectors kept once."""
    samples = [np.empty((0, 1)) if take.samples is None else take.samples for take in takes]
    links = [*enumerate(related(samples)), *_resampled(takes)]
    firsts = _families(len(takes), *np.array(links, int).reshape(-1, 2).T)
    if (copies := len(takes) - len(set(firsts))) == 0:
        return list(takes)
    note(f"{copies:,} of the takes share samples with others, and are never tested against them")
    if takes[0].vectors:
        seen: set[bytes] = set()
        kept = []
        for take, rows in zip(takes, samples, strict=True):
            keys = [row.tobytes() for row in rows.astype(np.float32)]
            fresh = [key not in seen for key in keys]
            seen.update(keys)
            kept.append(take if all(fresh) else replace(take, samples=rows[fresh]))
        return [take for take in kept if take.samples is None or take.rows]
    owners = {take.group: at for at, take in enumerate(takes)}
    leaders = [owners[take.group] if take.group else at for at, take in enumerate(takes)]
    firsts = _families(len(takes), [*range(len(takes))] * 2, firsts + leaders)
    sizes = Counter(firsts)
    return [
        replace(take, group=takes[first].group or takes[first].id) if sizes[first] > 1 else take
        for take, first in zip(takes, firsts, strict=True)
    ]


def related(recordings: Sequence[Array], values: int = 64) -> list[int]:
    """For each recording, the first of those linked to it by so many equal values in a row, or by
    a longer run that was only rounded or given another unit."""
    share = 1 + sum(map(len, recordings)) // _MOST_STRETCHES
    links = _matches(recordings, values, share)[:, :2]
    for order in (1, 2) if share == 1 else ():
        # Rises and bends survive rounding and scaling, but unrelated signals may share them too.
        shapes = [np.sign(np.diff(one.astype(np.float32), order, axis=0)) for one in recordings]
        found, votes = np.unique(_matches(shapes, values, share), axis=0, return_counts=True)
        for one, other, shift in found[np.argsort(-votes)[: 4 * len(recordings)]]:
            if _is_copy(recordings[one][max(0, shift) :], recordings[other][max(0, -shift) :]):
                links = np.vstack([links, [one, other]])
    return _families(len(recordings), *links.T)


def _resampled(takes: Sequence[Take]) -> Iterator[tuple[int, int]]:
    """Pairs of takes of which one is the other, or part of it, at another rate."""
    from scipy.spatial import KDTree

    rates = {at: t.rate_hz for at, t in enumerate(takes) if t.rate_hz and t.rows > _OUTLINE}
    while rates and sum(take.rows for take in takes) < _MOST_STRETCHES:
        lowest = min(rates.values())
        slow = {at: rates.pop(at) for at in list(rates) if rates[at] <= _SAME_RATE * lowest}
        if not rates:
            return
        places = np.array([(at, row) for at in slow for row in range(takes[at].rows - _OUTLINE)])
        tree = KDTree(np.vstack([_outlines(takes[at], 1, 1) for at in slow]))
        rate = float(np.median(list(slow.values())))
        # No whole number of rows, so that some outlines meet a copy's between two of its samples.
        step = 2.3 + sum(takes[at].rows * rate // rates[at] for at in rates) // _MOST_OUTLINES
        for at in rates:
            outlines = _outlines(takes[at], rates[at] / rate, step)
            distances, nearest = tree.query(outlines, eps=2, distance_upper_bound=0.6)
            found = np.argsort(distances)[: np.isfinite(distances).sum()]
            others, rows = places[nearest[found]].T
            for other, _ in Counter(others.tolist()).most_common(8):
                best, ratio = np.argmax(others == other), rates[at] / slow[other]
                fast_row = found[best] * step * rates[at] / rate
                if _is_resampled(takes[other], takes[at], ratio, rows[best], fast_row):
                    yield other, at


def _outlines(take: Take, ratio: float, step: float) -> Array:
    """The rises of short stretches, at a rate so many times lower, scaled to a length of 1."""
    signal = np.asarray(take.samples).sum(axis=1, dtype=float)
    starts = np.arange(0, len(signal) / ratio - _OUTLINE, step)
    times = (starts[:, None] + np.arange(_OUTLINE + 1)) * ratio
    values = np.interp(times, np.arange(len(signal)), signal)
    rises = (values[:, 2:] - values[:, :-2])[:, ::2]
    return np.asarray(rises / (np.linalg.norm(rises, axis=1, keepdims=True) + 1e-300), np.float32)


def _is_resampled(slow: Take, fast: Take, ratio: float, row: int, fast_row: float) -> bool:
    """Whether the two agree in their fine detail around these rows, filtered or not."""
    from scipy.interpolate import CubicSpline
    from scipy.signal import firwin, oaconvolve

    rows = np.arange(max(0, row - 96), min(slow.rows, row + 96))
    times = fast_row + (rows - row) * ratio
    inside = (times >= 0) & (times <= fast.rows - 1)
    rows, times, reach = rows[inside], times[inside], 10 * int(np.ceil(ratio))
    around = np.arange(int(times[0]) - reach, int(times[-1]) + reach)
    raw = np.asarray(fast.samples)[around.clip(0, fast.rows - 1)].astype(float)
    smooth = oaconvolve(raw - raw.mean(axis=0), firwin(reach + 1, 1 / ratio)[:, None], "same", 0)
    original, shifts = np.asarray(slow.samples)[rows], ratio * np.linspace(-0.5, 0.5, 9)
    return any(
        _is_copy(original, copy, _RESAMPLED_LIKENESS)
        for version in (raw, smooth)
        for copy in CubicSpline(around, version)(times + shifts[:, None])
    )


def _matches(recordings: Sequence[Array], values: int, share: int) -> Array:
    """Rows of two recordings that share a stretch, and how much later it comes in the first."""
    prints, places = [np.empty(0, np.uint64)], [np.empty((0, 2), np.int32)]
    for at, samples in enumerate(recordings):
        rows = 1 << (-(-values // samples.shape[1]) - 1).bit_length()
        for start in range(0, len(samples) - rows + 1, _BLOCK):
            hashes, kept = _fingerprints(samples[start : start + _BLOCK + rows - 1], rows, share)
            prints.append(hashes[kept])
            places.append(np.column_stack([np.full(len(kept), at), start + kept]).astype(np.int32))
    every, place = np.concatenate(prints), np.concatenate(places)
    order = np.argsort(every, kind="stable")
    equal = np.flatnonzero(np.diff(every[order]) == 0)
    one, other = place[order[equal]], place[order[equal + 1]]
    matches = np.column_stack([one[:, 0], other[:, 0], one[:, 1] - other[:, 1]]).astype(np.int64)
    return np.asarray(matches[one[:, 0] != other[:, 0]])


def _is_copy(one: Array, other: Array, likeness: float = _LIKENESS) -> bool:
    """Whether the two agree even in their fine detail, which is mostly a sensor's noise."""
    rows = min(len(one), len(other), 512)
    if one.shape[1] != other.shape[1] or rows * one.shape[1] < 128 or rows < 32:
        return False
    a, b = (np.diff(own[:rows].astype(float), 4, axis=0) for own in (one, other))
    sizes = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
    return bool(sizes.any() and np.all((a * b).sum(axis=0) >= likeness * sizes))


def _families(count: int, ones: Any, others: Any) -> list[int]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(ones), bool), (ones, others)), (count, count))
    families = connected_components(graph, directed=False)[1]
    firsts: list[int] = np.unique(families, return_index=True)[1][families].tolist()
    return firsts


def _fingerprints(samples: Array, rows: int, share: int) -> tuple[Array, Array]:
    """A hash of each stretch of so many rows (a power of two), and the indices of those to keep."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(samples, np.float32) + np.float32(0)
        steps = np.abs(np.diff(values, axis=0, prepend=values[:1]))
    hashes = np.zeros(len(values), np.uint64)
    for channel in values.view(np.uint32).T:
        hashes = _mixed(hashes + channel)
    for span in 1 << np.arange(rows.bit_length() - 1):
        hashes = _mixed(hashes[:-span]) + hashes[span:]
    least = np.where(steps > 0, steps, np.inf).min(axis=0)
    bits = np.cumsum((steps > 0).sum(axis=1) + 3 * (steps > 2.5 * least).sum(axis=1))
    telling = bits[rows - 1 :] - bits[: len(hashes)] >= _LEAST_BITS
    # Thinned by their own values, so that every copy keeps the same ones.
    chosen = (hashes >> np.uint64(32)).astype(np.uint32) % share == 0
    return hashes, np.flatnonzero(telling & chosen)


def _mixed(hashes: Array) -> Array:
    hashes = hashes * _MIX
    return np.asarray(hashes ^ (hashes >> np.uint64(29)))


def recorded_now() -> str:
    """The source of a take that is being recorded."""
    return datetime.now().strftime(_RECORDED)[:-4]


def one_sitting_warning(takes: Sequence[Take]) -> list[str]:
    """A warning if a class's takes all share a file or a group, or were recorded together."""
    classes = defaultdict(list)
    for take in (take for take in takes if not take.vectors):
        classes[take.label].append(take)
    if not (labels := sorted(label for label, own in classes.items() if _one_sitting(own))):
        return []
    which = "each class" if len(labels) == len(classes) > 1 else quoted(labels)
    return [
        f"all takes of {which} come from one sitting, so the figures may not carry over to "
        "another day, grip or person; record some more at another time"
    ]


def _one_sitting(takes: list[Take]) -> bool:
    if len({take.group or take.source or take.id for take in takes}) == 1:
        return True
    try:
        times = [datetime.strptime(take.source, _RECORDED) for take in takes]
    except ValueError:
        return False
    return max(times) - min(times) < _SITTING
