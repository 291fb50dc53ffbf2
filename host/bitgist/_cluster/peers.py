"""Which machines are unlike the rest of their fleet, or their own past, from sketches alone.

A sketch is a mean over windows, so machines that share their states, and differ only in how long
they spend in each, have sketches that are weighted sums of each other. What no weighted sum of its
peers explains of a machine is something that they do not do.

Results are multiples of the largest ordinary value, or None where there is too little to go on.
Machines are asked for by number, so that a large fleet need not be in memory.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.sketch import Sums

FEWEST = 5  # machines; among fewer, there is no saying who is the odd one

_MOST = 256  # peers: a sample of this many stands for a larger fleet
_FEWEST_WINDOWS = 30
_COMMITTEES, _SEATS = 48, 8
_TRUSTED = 0.75  # of the peers; so at most a quarter of a fleet can be odd in the same way
_RIDGE = 1e-4
_WHOLE = 100  # the price of weights that do not add up to 1
_ODD = 2.1  # times the usual distance; about one healthy machine in a hundred is beyond it
_CHANGED = 3.0  # likewise, for a change: the stretch that it starts from is noisy too
_LEAST = 0.03  # unexplained distance that can be odd; sketches with nothing in common have about 1

_Source = Callable[[int], Sums | None]


class Change(NamedTuple):
    distance: float
    size: float | None  # 1 is the most that is ordinary in this fleet


class _Usual(NamedTuple):
    distance: float
    windows: float

    def edge(self, windows: Array | int, times: float) -> Array:
        chance = np.sqrt(np.maximum(1, self.windows / windows))  # a short sketch is noisier
        return np.asarray(np.maximum(_LEAST, times * self.distance * chance))


def oddness(count: int, sums_of: _Source) -> list[float | None]:
    found: list[float | None] = [None] * count
    machines = _usable(count, sums_of)
    if len(sample := dict(islice(machines, _MOST))) >= FEWEST:
        peers = _Peers(list(sample.values()))
        for index, own in zip(sample, peers.own, strict=True):
            found[index] = float(own)
        for index, sums in machines:
            found[index] = peers.unexplained(sums).size
    return found


def drift(count: int, first_of: _Source, last_of: _Source) -> dict[int, Change]:
    """What is in each machine's last stretch that was neither in its first nor in its peers'."""
    sample = dict(islice(_usable(count, first_of), _MOST))
    peers = _Peers(list(sample.values())) if len(sample) >= FEWEST else None
    found = {}
    for index, last in _usable(count, last_of):
        if (first := first_of(index)) and first.windows >= _FEWEST_WINDOWS:
            if peers:
                found[index] = peers.unexplained(last, besides=first)
            else:
                found[index] = Change(float(np.linalg.norm(_waves(last) - _waves(first))), None)
    return found


def departure(count: int, states: Sequence[Sums], last_of: _Source) -> dict[int, Change]:
    """What is in each machine's last stretch that is in none of the states that they all share."""
    span = _Span(np.array([_waves(each) for each in states]))
    apart = {
        index: (float(np.linalg.norm(span.remainder(_waves(last)))), last.windows)
        for index, last in _usable(count, last_of)
    }
    if len(apart) < FEWEST:
        return {index: Change(distance, None) for index, (distance, _) in apart.items()}
    usual = _Usual(*np.median(list(apart.values()), axis=0))
    return {at: Change(far, far / float(usual.edge(n, _CHANGED))) for at, (far, n) in apart.items()}


def _usable(count: int, sums_of: _Source) -> Iterator[tuple[int, Sums]]:
    for index in map(int, np.random.default_rng(0).permutation(count)):
        if (sums := sums_of(index)) and sums.windows >= _FEWEST_WINDOWS:
            yield index, sums


class _Peers:
    def __init__(self, peers: Sequence[Sums]) -> None:
        waves = np.array([_waves(each) for each in peers])
        # Machines with the same fault would explain each other. So each is first judged by small
        # committees, of which most have no such member, and only the best explained are trusted.
        random = np.random.default_rng(0)
        seats = min(_SEATS, (len(waves) + 1) // 2)
        left = np.empty((_COMMITTEES, len(waves)))
        for row in left:
            committee = random.permutation(len(waves))[:seats]
            row[:] = np.linalg.norm(_Span(waves[committee]).remainder(waves), axis=1)
            row[committee] = np.nan
        order = np.argsort(np.nanquantile(left, 0.75, axis=0), kind="stable")
        trusted = order[: int(np.ceil(_TRUSTED * len(waves)))]
        self._span = _Span(waves[trusted])
        remainders = self._span.remainder(waves)
        remainders[trusted] = self._span.remainders_of_members()
        apart = np.linalg.norm(remainders, axis=1)
        windows = np.array([each.windows for each in peers], float)
        self._usual = _Usual(float(np.median(apart)), float(np.median(windows)))
        self.own: Array = apart / self._usual.edge(windows, _ODD)  # of each of the peers

    def unexplained(self, sums: Sums, besides: Sums | None = None) -> Change:
        """What the peers, and `besides`, leave unexplained of a machine that is not one of them."""
        remainder = self._span.remainder(_waves(sums))
        edge = float(self._usual.edge(sums.windows, _CHANGED if besides else _ODD))
        if besides:
            extra = self._span.remainder(_waves(besides))
            remainder -= extra * (extra @ remainder) / (extra @ extra + _RIDGE)
            # With states of its own, a mere change of hours can leave this much.
            edge = max(edge, float(np.linalg.norm(extra)))
        distance = float(np.linalg.norm(remainder))
        return Change(distance, distance / edge)


class _Span:
    """The weighted sums of some rows, with weights that add up to 1 and are not extreme."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        self._inverse = np.linalg.inv(rows @ rows.T + _WHOLE + _RIDGE * np.eye(len(rows)))

    def remainder(self, others: Array) -> Array:
        return np.asarray(others - (others @ self._rows.T + _WHOLE) @ self._inverse @ self._rows)

    def remainders_of_members(self) -> Array:
        """Each row's remainder, when only the other rows explain it."""
        return np.asarray(self._inverse @ self._rows / self._inverse.diagonal()[:, None])


def _waves(sums: Sums) -> Array:
    return np.asarray(sums.waves.ravel() / np.sqrt(sums.counts.size))
