"""Storing what was read, all of it or nothing, with its samples spooled to disk meanwhile."""

import hashlib
import json
import struct
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.atomic import writing
from bitgist._folder.channels import axis_of
from bitgist._folder.conform import Converter, Form, common_form
from bitgist._folder.takes import Take, TakeStore, add_values, compact
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify, quietly
from bitgist_shared import container, limits

Array = NDArray[Any]

_SPOOL = threading.Lock()  # takes are written by several threads

_DESCRIPTION = ("label", "names", "units", "rate_hz", "vectors", "group", "events")
_WORDS = {"rate_hz": "rate", "vectors": "kind", "first_row": "place in the file"}
_MOST_APART = 3.0  # g and m/s^2 are 9.8 apart


class SpooledTake:
    """A take whose samples lie elsewhere. Those of `take` have the right shape, and are zero."""

    def __init__(self, take: Take, spool: IO[bytes] | None = None) -> None:
        self.take = take  # `add` or `of` hollows it
        self.start: tuple[float, ...] = ()  # the first few values
        self._spool = spool
        self._pieces: list[Callable[[], Array]] = []
        self._load: Callable[[], Take] | None = None

    @classmethod
    def of(cls, take: Take, load: Callable[[], Take] | None = None) -> "SpooledTake":
        """A whole take, which is let go if it can be loaded again."""
        spooled = cls(replace(take, codes=None))
        spooled._load = loaded = load or (lambda: take)
        spooled.id = take.id
        if take.samples is not None:
            spooled._extend(compact(take.samples), lambda: np.asarray(loaded().samples))
        if take.codes is not None:  # a recording, which no file continues
            spooled.start = ()
        return spooled

    def add(self, piece: Take) -> int:
        """Append samples, and give the bytes that they take up."""
        assert piece.samples is not None
        samples = compact(piece.samples)
        if self._spool is None:
            self._extend(samples, lambda: samples)
        else:
            with writing(Path(tempfile.gettempdir())):
                at, rest = self._spool.seek(0, 2), samples.tobytes()
                while rest:  # unbuffered, or closing it would raise a full disk's error again
                    rest = rest[self._spool.write(rest) :]
            self._extend(samples, partial(_read, self._spool, at, samples.dtype, samples.shape))
        return samples.nbytes

    def _extend(self, samples: Array, load: Callable[[], Array]) -> None:
        self._pieces.append(load)
        self.start = self.start or tuple(samples[:1].ravel()[:16].tolist())
        kind, rows = samples.dtype, len(samples)
        if len(self._pieces) > 1 and (before := self.take.samples) is not None:
            kind, rows = np.promote_types(kind, before.dtype), rows + len(before)
        self.take = replace(self.take, samples=_shape_only((rows, samples.shape[1]), kind))

    def describe(self, **changes: Any) -> "SpooledTake":
        if all(getattr(self.take, field) == value for field, value in changes.items()):
            return self
        other = copy(self)
        other.take = replace(self.take, **changes)
        return other

    def blocks(self) -> Iterator[Array]:
        return (load() for load in self._pieces)

    @property
    def mean(self) -> list[float] | None:
        total = sum(block.sum(axis=0, dtype=float) for block in self.blocks())
        return (np.asarray(total) / self.take.rows).tolist() if self.take.rows else None

    def whole(self) -> Take:
        if self._load:
            stored = self._load()
            return replace(self.take, samples=stored.samples, codes=stored.codes)
        blocks = list(self.blocks())
        return replace(self.take, samples=np.concatenate(blocks) if blocks[1:] else blocks[0])

    @cached_property
    def _like(self) -> Array:
        """With the type that `compact` would give the whole."""
        like = np.asarray(self.take.samples)
        mixed = like.dtype == np.float64 and len(self._pieces) > 1
        if mixed and all(np.array_equal(one.astype(np.float32), one) for one in self.blocks()):
            return _shape_only(like.shape, np.dtype(np.float32))
        return like

    def _stored_blocks(self) -> Iterator[Array]:
        return (block.astype(self._like.dtype, copy=False) for block in self.blocks())

    @cached_property
    def id(self) -> str:
        add_values(digest := hashlib.sha256(), self._like, self._stored_blocks())
        digest.update(b";;")
        return digest.hexdigest()[:16]

    def begins_with(self, other: "SpooledTake") -> bool:
        rest = np.concatenate([*other.blocks()])
        for block in self.blocks():
            if not np.array_equal(block[: len(rest)], rest[: len(block)]):
                return False
            rest = rest[len(block) :]
        return not len(rest)

    def chunks(self) -> Iterator[bytes]:
        """The bytes of `whole().to_bytes()`."""
        if len(self._pieces) < 2 or self.take.events:
            yield self.whole().to_bytes()
            return
        like, size = self._like, self._like.nbytes
        about = self.take.description() | {"samples": [like.dtype.str, *like.shape]}
        head = bytearray(
            container.pack("take", {b"INFO": json.dumps(about).encode(), b"SAMP": b""})
        )
        struct.pack_into("<I", head, container.CRC_AT - 4, len(head) + container.padded(size))
        struct.pack_into("<I", head, len(head) - 4, size)
        crc = zlib.crc32(head[container.HEADER_BYTES :], zlib.crc32(head[: container.CRC_AT]))
        for block in self._stored_blocks():
            crc = zlib.crc32(block.data, crc)
        struct.pack_into("<I", head, container.CRC_AT, zlib.crc32(bytes(-size % 4), crc))
        yield bytes(head)
        yield from (block.tobytes() for block in self._stored_blocks())
        yield bytes(-size % 4)


def _shape_only(shape: tuple[int, ...], kind: np.dtype[Any]) -> Array:
    return np.ndarray(shape, kind, bytes(8), strides=(0, 0))


def _read(spool: IO[bytes], at: int, kind: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    with _SPOOL:
        spool.seek(at)
        return np.frombuffer(spool.read(shape[0] * shape[1] * kind.itemsize), kind).reshape(shape)


def admit(
    store: TakeStore,
    found: Sequence[SpooledTake],
    options: ReadOptions,
    notify: Notify,
    dry: bool = False,
) -> tuple[list[SpooledTake], list[bool]]:
    """The takes as they are now stored, and whether each was new."""
    stored = {take.id: SpooledTake.of(take, partial(store.get, take.id)) for take in store}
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
    """The changes to a stored take: what a flag says, and what was missing and is now inferred."""
    changes = {
        field: getattr(new, field)
        for field, given in (
            ("label", options.label or options.label_from),
            ("group", options.group_from or (new.group and not old.group)),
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
    if new.label != old.label and "label" not in changes:
        notify(
            f"{new.source}: the same values are stored as {old.label!r}, and stay so; "
            f"--label would make them {new.label!r}"
        )
    return changes


def _check(spooled: list[SpooledTake], new: list[SpooledTake], notify: Notify) -> None:
    everything, changed = [one.take for one in spooled], [one.take for one in new]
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
            with quietly():
                Converter(take, Form(wanted, ("",) * len(wanted), None))
    for take in (*changed, *others):
        # Sound is resampled to a microphone's rate, whatever the other files have.
        Converter(take, Form(names, units, None if take.is_sound else rate_hz))
    _check_sizes(spooled)
    _check_heard([one for one in spooled if one.take.is_sound], {take.label for take in changed})


def _check_heard(sounds: list[SpooledTake], labels: set[str]) -> None:
    """Refuse a class of sounds whose samples never change, unless it is meant to be silence."""
    for label in sorted(one for one in labels if not is_background(one, labels)):
        own = [one for one in sounds if one.take.label == label]
        if own and not any(np.any(block != block[:1]) for one in own for block in one.blocks()):
            raise BitgistError(
                f"every take of {label!r} is silent: the samples of {own[0].take.source} never "
                "change; check the microphone's wiring and channel, and record it again"
            )


def _check_sizes(spooled: list[SpooledTake]) -> None:
    """Refuse takes with no units whose acceleration is unlike that of the takes with units."""
    sizes: dict[bool, list[tuple[float, str]]] = {True: [], False: []}
    mixed = len({any(one.take.units) for one in spooled}) > 1
    for one in spooled if mixed else ():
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
