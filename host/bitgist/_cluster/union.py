"""Joining a sketch's modes with its list of states."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bitgist._cluster.feature_spaces import FeatureSpace
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array
from bitgist._core.state_list import Entries
from bitgist_shared import alarm_rule
from bitgist_shared.decisions.alarm import LASTS
from bitgist_shared.state_list import FINE, FLOOR, VISIT

_PASSING = 0.1  # of a mode's windows; one that holds more of what keeps coming and going is a fault
_VISITS = 3  # from so many on, a brief entry keeps coming and going
_DRAWS = 64  # for each entry


def trusted(space: FeatureSpace, modes: Modes, entries: Entries) -> Array:
    """Returns which modes hold listed windows, and few of a brief state that often came back.

    A sketch cannot tell a fault of ten seconds, heard twenty times, from a state of 200 seconds.
    """
    inside = space.distances(points(entries), modes) <= 1
    passing = ~entries.lasting & (VISIT * entries.counts >= _VISITS * entries.stays)
    return np.asarray(entries.counts * passing @ inside < _PASSING * (entries.counts @ inside))


def united(
    space: FeatureSpace, modes: Modes, entries: Entries, same: float
) -> tuple[Modes, Array, Array, Array]:
    """Returns the modes with the entries after them, and each one's state, gains and stay.

    A lasting entry joins the state of a mode, or of a commoner entry, within `same` edges.
    """
    entries = entries[np.lexsort((-entries.counts, ~entries.lasting))]
    gains = np.array([alarm_rule.entry_gains(row) for row in (entries.spreads / FINE).tolist()])
    listed = Modes(1.0 * entries.counts, points(entries), space.variances(gains))
    count, every = len(modes), Modes.joined([modes, listed])
    stays = np.append(np.full(count, LASTS), np.where(entries.lasting, LASTS, entries.stays))
    distances, owners = space.distances(listed.means, every), list(range(count))
    for at, row in enumerate(distances):
        # To a state's first mode only, or all the speeds of a machine would chain into one.
        firsts = np.unique(owners, return_index=True)[1]
        joins = len(firsts) and (row[firsts].min() <= same or not entries.lasting[at])
        owners.append(int(row[firsts].argmin()) if joins else len(firsts))
    # A mode keeps the windows that its entries do not account for.
    every.weights[:count] -= np.bincount(owners[count:], entries.counts, count)[:count]
    gains = np.vstack([space.gains(modes), gains])
    every = replace(every, weights=np.maximum(every.weights, 1))
    return every, np.array(owners), gains, stays


def draws(entries: Entries) -> Iterator[Array]:
    """Yields, for each entry, features such as its windows had."""
    random = np.random.default_rng(0)
    for centre, spreads in zip(points(entries), entries.spreads, strict=True):
        deviations = np.pad(spreads / FINE - FLOOR, (1, 2))
        yield np.rint(random.normal(centre, deviations, (_DRAWS, len(centre))))


def points(entries: Entries) -> Array:
    """Returns the centres as features, of which the last two watch the sensor."""
    return np.pad(entries.centres, ((0, 0), (0, 2))).astype(float)
