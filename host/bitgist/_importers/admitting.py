"""Storing what was read, all of it or nothing, with its samples spooled to disk meanwhile."""

import hashlib
import json
import struct
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.atomic import writing
from bitgist._folder.channels import axis_of
from bitgist._folder.conform import Converter, Form, common_form
from bitgist._folder.takes import Take, TakeStore, add_values, compact
from bitgist._importers.table import Array, ReadOptions
from bitgist._words import note, quietly
from bitgist_shared import container, limits

_Load = Callable[[], Array]

_SPOOL = threading.Lock()  # takes are written by several threads
_FILE_BYTES, _FILE_TAKES = 1 << 30, 200_000  # held from one file
_DESCRIPTION = ("label", "names", "units", "rate_hz", "vectors", "group", "events")
_WORDS = {"rate_hz": "rate", "vectors": "kind", "first_row": "place in the file"}
_MOST_APART = 3.0  # g and m/s^2 are 9.8 apart


class SpooledTake(NamedTuple):
    """A take whose samples are fetched a piece at a time."""

    take: Take  # its samples have the stored shape and type, and are zero
    id: str
    pieces: list[_Load]

    @classmethod
    def of(cls, take: Take, fetch: Callable[[], Take]) -> "SpooledTake":
        """A whole take, which is let go."""
        if (samples := take.samples) is None:
            return cls(take, take.id, [])
        codes = None if take.codes is None else take.codes.copy()  # a view would hold the file
        hollow = _hollow(replace(take, codes=codes), samples.shape, compact(samples).dtype)
        return cls(hollow, take.id, [lambda: np.asarray(fetch().samples)])

    def describe(self, **changes: Any) -> "SpooledTake":
        return self._replace(take=replace(self.take, **changes))

    def blocks(self) -> Iterator[Array]:
        return (load().astype(np.asarray(self.take.samples).dtype) for load in self.pieces)

    def whole(self) -> Take:
        return replace(self.take, samples=np.concatenate([*self.blocks()]) if self.pieces else None)

    def mean(self) -> list[float]:
        total = sum(block.sum(axis=0, dtype=float) for block in self.blocks())
        return [*map(float, np.asarray(total) / self.take.rows)]

    def begins_with(self, other: "SpooledTake") -> bool:
        rest = np.concatenate([*other.blocks()])
        for block in self.blocks():
            if not np.array_equal(block[: len(rest)], rest[: len(block)]):
                return False
            rest = rest[len(block) :]
        return not len(rest)

    def chunks(self) -> Iterator[bytes]:
        """The bytes of `whole().to_bytes()`."""
        if len(self.pieces) < 2 or self.take.events or (like := self.take.samples) is None:
            yield self.whole().to_bytes()
            return
        about = self.take.description() | {"samples": [like.dtype.str, *like.shape]}
        sections = {b"INFO": json.dumps(about).encode(), b"SAMP": b""}
        head, padding = bytearray(container.pack("take", sections)), bytes(-like.nbytes % 4)
        struct.pack_into("<I", head, container.CRC_AT - 4, len(head) + like.nbytes + len(padding))
        struct.pack_into("<I", head, len(head) - 4, like.nbytes)
        crc = zlib.crc32(head[container.HEADER_BYTES :], zlib.crc32(head[: container.CRC_AT]))
        for block in self.blocks():
            crc = zlib.crc32(block.data, crc)
        struct.pack_into("<I", head, container.CRC_AT, zlib.crc32(padding, crc))
        yield bytes(head)
        yield from (block.tobytes() for block in self.blocks())
        yield padding


def _hollow(take: Take, shape: tuple[int, ...], kind: np.dtype[Any]) -> Take:
    return replace(take, samples=np.ndarray(shape, kind, bytes(8), strides=(0, 0)))


def gather(pieces: Iterable[tuple[object, Take]], spool: IO[bytes] | None) -> list[SpooledTake]:
    """The takes of one file, from their pieces. The samples go to the spool, if there is one."""
    found: dict[object, tuple[Take, list[_Load]]] = {}
    size = 0
    for key, piece in pieces:
        samples = compact(np.asarray(piece.samples))
        _, loads = found.setdefault(key, (replace(piece, samples=None), []))
        loads.append(_spooled(samples, spool) if spool else partial(np.asarray, samples))
        if (size := size + samples.nbytes) > _FILE_BYTES or len(found) > _FILE_TAKES:
            raise BitgistError(
                f"holds over {_FILE_BYTES >> 30} GB of samples or {_FILE_TAKES:,} takes; import a "
                "part of it (`bitgist sketch` reads files of any size)"
            )
    return [_joined(take, loads) for take, loads in found.values()]


def _spooled(samples: Array, spool: IO[bytes]) -> _Load:
    with writing(Path(tempfile.gettempdir())):
        at, rest = spool.seek(0, 2), samples.tobytes()
        while rest:  # unbuffered, or closing it would raise a full disk's error again
            rest = rest[spool.write(rest) :]
    size, kind, shape = samples.nbytes, samples.dtype, samples.shape

    def load() -> Array:
        with _SPOOL:
            spool.seek(at)
            return np.frombuffer(spool.read(size), kind).reshape(shape)

    return load


def _joined(take: Take, loads: list[_Load]) -> SpooledTake:
    """The take of these pieces, in the type that `compact` would give the whole."""
    rows, kinds = zip(*((len(block), block.dtype) for block in map(call, loads)), strict=True)
    kind = np.result_type(*{*kinds})
    if kind == "<f8" and all(np.array_equal(one.astype("<f4"), one) for one in map(call, loads)):
        kind = np.dtype("<f4")
    take = _hollow(take, (sum(rows), len(take.names)), kind)
    blocks = (load().astype(kind) for load in loads)
    add_values(digest := hashlib.sha256(), np.asarray(take.samples), blocks)
    digest.update(b";;")
    return SpooledTake(take, digest.hexdigest()[:16], loads)


def admit(
    store: TakeStore, found: Sequence[SpooledTake], options: ReadOptions, dry: bool = False
) -> list[tuple[SpooledTake, bool]]:
    """Each take as it is now stored, and whether it was new."""
    stored, logs = {}, {}  # a log that was appended to has a stored take as its beginning
    for take in store:
        stored[take.id] = SpooledTake.of(take, partial(store.get, take.id))
        if take.samples is not None and take.codes is None:
            logs[take.source, *take.samples[:1, :16].ravel()] = stored[take.id]
    ids = {one.id for one in found}
    after, outgrown, added = dict(stored), {}, []
    for one in found:
        old = logs and logs.get((one.take.source, *one.pieces[0]()[0, :16]))
        added.append(one.id not in after)
        if added[-1] and old and old.id in after and old.id not in ids and one.begins_with(old):
            note(f"{one.take.source}: has grown since it was imported, and replaces its old take")
            outgrown[one.id] = after.pop(old.id)
            after[one.id] = one.describe(**{key: getattr(old.take, key) for key in _DESCRIPTION})
        known = after.setdefault(one.id, one)
        if changes := _corrections(known.take, one.take, options):
            after[one.id] = known.describe(**changes)
    if changed := [one for one in after.values() if one is not stored.get(one.id)]:
        _check(list(after.values()), [one.take for one in changed])
    if not dry:
        for one in changed:
            if replaced := stored.get(one.id) or outgrown.get(one.id):
                store.replace(replaced, one)
        store.add_all(changed)
    return [(after[one.id], new) for one, new in zip(found, added, strict=True)]


def _corrections(old: Take, new: Take, options: ReadOptions) -> dict[str, Any]:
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
        note(f"{new.source}: already stored; corrected its {what}")
    if new.label != old.label and "label" not in changes:
        note(
            f"{new.source}: the same values are stored as {old.label!r}, and stay so; "
            f"--label would make them {new.label!r}"
        )
    return changes


def _check(spooled: list[SpooledTake], changed: list[Take]) -> None:
    everything = [one.take for one in spooled]
    if (labels := len({take.label for take in everything})) > limits.CLASSES:
        raise BitgistError(
            f"that makes {labels:,} labels, and the limit is {limits.CLASSES}; put each label's "
            "files in one folder, or check the label column"
        )
    fresh = set(changed)
    others = [take for take in everything if take not in fresh and take.names]
    first, kinds = (others or changed)[0], ("a recording", "vectors")
    if odd := next((take for take in changed if take.vectors != first.vectors), None):
        raise BitgistError(
            f"{odd.source} holds {kinds[odd.vectors]} and {first.source} {kinds[first.vectors]}; "
            "settle it with --vectors or --rate, or keep them in different working folders (-C)"
        )
    form = common_form(take for take in everything if take.names)
    if others:  # new takes may not cost the stored ones a channel
        names = common_form(others).names
        with quietly():
            for take in changed:
                Converter(take, Form(names, ("",) * len(names), None))
    for take in (*changed, *others):
        # Sound is resampled to a microphone's rate, whatever the other files have.
        Converter(take, form._replace(rate_hz=None) if take.is_sound else form)
    if len({any(take.units) for take in everything}) > 1:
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
    for one in spooled:
        take, axes = one.take, enumerate(map(axis_of, one.take.names))
        columns = [at for at, axis in axes if axis and axis.sensor in ("", "acceleration")]
        columns = columns or [0, 1, 2][: len(take.names)] * (not any(take.names))
        if columns and take.rows:
            rows = next(one.blocks())[:4096, columns].astype(float)
            size = float(np.median(np.linalg.norm(rows, axis=1)))
            sizes[bool(take.units[columns[0]])].append((size, take.source))
    stated = sorted(size for size, _ in sizes[True])
    for size, source in sizes[False] if stated else ():
        if not stated[0] / _MOST_APART <= size <= stated[-1] * _MOST_APART:
            raise BitgistError(
                f"{source} states no units, and its values (about {size:.3g}) are unlike those of "
                f"the takes that do (about {stated[-1]:.3g}); import it with --units"
            )
