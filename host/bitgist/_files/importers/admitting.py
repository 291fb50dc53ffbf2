"""Stores what was read: all of it, or nothing if it does not go with what is there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.conform import common_form, plan
from bitgist._files.importers.channels import axis_of
from bitgist._files.importers.reading import Notify, ReadOptions
from bitgist._files.parked import Parked
from bitgist._files.takes import Take, TakeStore
from bitgist_shared import limits

_DESCRIPTION = ("label", "names", "units", "rate_hz", "vectors", "group", "events")
_WORDS = {"rate_hz": "rate", "vectors": "kind", "first_row": "place in the file"}
_MOST_APART = 3.0  # g and m/s^2 are 9.8 apart


def admit(
    store: TakeStore, takes: Sequence[Take], options: ReadOptions, notify: Notify
) -> tuple[list[Take], list[bool]]:
    """The takes as they are now stored, and whether each was new."""
    parked, added = admit_parked(store, [*map(Parked.of, takes)], options, notify)
    return [one.whole() for one in parked], added


def admit_parked(
    store: TakeStore,
    found: Sequence[Parked],
    options: ReadOptions,
    notify: Notify,
    dry: bool = False,
) -> tuple[list[Parked], list[bool]]:
    stored = {take.id: Parked.of(take, partial(store.get, take.id)) for take in store}
    # A log that was appended to has a stored take as its beginning.
    starts = {(old.take.source, old.start): old for old in stored.values() if old.start}
    ids = {one.id for one in found}
    after, outgrown, added = dict(stored), {}, []
    for one in found:
        old = starts.get((one.take.source, one.start))
        added.append(one.id not in after)
        if one.id in after:
            known = after[one.id]
        elif old and old.id in after and old.id not in ids and one.begins_with(old):
            notify(f"{one.take.source}: has grown since it was imported, and replaces its old take")
            outgrown[one.id] = after.pop(old.id)
            known = one.describe(**{field: getattr(old.take, field) for field in _DESCRIPTION})
        else:
            known = one
        changes = {} if known is one else _corrections(known.take, one.take, options, notify)
        after[one.id] = known.describe(**changes) if changes else known
    changed = [one for one in after.values() if one is not stored.get(one.id)]
    _check(list(after.values()), changed, notify)
    for one in () if dry else changed:
        if old := stored.get(one.id) or outgrown.get(one.id):
            store.replace(old, one)
    store.add_all([] if dry else changed)
    return [after[one.id] for one in found], added


def _corrections(old: Take, new: Take, options: ReadOptions, notify: Notify) -> dict[str, Any]:
    """What a flag says replaces what is stored. What is only inferred fills in what is missing."""
    changes = {
        field: getattr(new, field)
        for field, given in (
            ("label", options.label),
            ("units", options.units or (any(new.units) and not any(old.units))),
            ("names", options.columns or (any(new.names) and not any(old.names))),
            ("rate_hz", options.rate or options.vectors or (new.rate_hz and not old.rate_hz)),
            ("vectors", options.vectors or options.rate),
            ("events", new.events),
            ("first_row", new.source == old.source and not old.first_row),
        )
        if given and getattr(new, field) != getattr(old, field)
    }
    if changes:
        what = " and ".join(_WORDS.get(field, field) for field in changes)
        notify(f"{new.source}: already stored; corrected its {what}")
    if new.label != old.label and not options.label:
        notify(
            f"{new.source}: the same values are stored as {old.label!r}, and stay so; "
            f"--label would make them {new.label!r}"
        )
    return changes


def _check(parked: list[Parked], new: list[Parked], notify: Notify) -> None:
    everything, changed = [one.take for one in parked], [one.take for one in new]
    labels = {take.label for take in everything}
    if len(labels) > limits.CLASSES and changed:
        raise BitgistError(
            f"that makes {len(labels):,} labels, and the limit is {limits.CLASSES}; put each "
            "label's files in one folder, or check the label column"
        )
    fresh = set(changed)
    others = [take for take in everything if take not in fresh and take.names]
    for take in changed:
        if take.vectors != (others or changed)[0].vectors:
            kinds = ("a recording", "vectors")
            raise BitgistError(
                f"{take.source} holds {kinds[take.vectors]} and {(others or changed)[0].source} "
                f"{kinds[not take.vectors]}; settle it with --vectors or --rate, or keep them in "
                "different working folders (-C)"
            )
    if not changed:
        return
    described = [take for take in everything if take.names]
    names, units, rate_hz = common_form(described)
    if others:  # new takes may not cost the stored ones a channel
        wanted = common_form(others)[0]
        for take in changed:
            plan(take, wanted, [""] * len(wanted), None, lambda _: None)
    for take in (*changed, *others):
        # Sound is resampled to a microphone's rate, whatever the other files have.
        plan(take, names, units, None if take.is_sound else rate_hz, notify)
    _check_sizes(parked)


def _check_sizes(parked: list[Parked]) -> None:
    """Takes with no units pass for having those of the others, unless gravity says no."""
    sizes: dict[bool, list[tuple[float, str]]] = {True: [], False: []}
    mixed = len({any(one.take.units) for one in parked}) > 1
    for one in parked if mixed else ():
        take, axes = one.take, map(axis_of, one.take.names)
        columns = [
            at for at, axis in enumerate(axes) if axis and axis.sensor in ("", "acceleration")
        ]
        columns = columns or [0, 1, 2][: len(take.names)] * (not any(take.names))
        if columns and take.rows:
            rows = next(one.blocks())[:4096, columns].astype(float)
            size = float(np.median(np.linalg.norm(rows, axis=1)))
            sizes[bool(take.units[columns[0]])].append((size, take.source))
    if sizes[True] and sizes[False]:
        low, high = min(sizes[True])[0], max(sizes[True])[0]
        for size, source in sizes[False]:
            if not low / _MOST_APART <= size <= high * _MOST_APART:
                raise BitgistError(
                    f"{source} states no units, and its values (about {size:.3g}) are unlike "
                    f"those of the takes that do (about {high:.3g}); import it with --units"
                )
