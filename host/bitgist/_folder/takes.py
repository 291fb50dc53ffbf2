"""Takes, and the folder that keeps them."""

import hashlib
import json
import math
import os
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from bitgist._core.arrays import Array
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically, writing
from bitgist_shared import container, limits
from bitgist_shared.container import FormatError, expect

FULL_SCALE = 32768.0  # of a sound take, in counts
SOUND_HZ = 7000  # a sound file with fewer samples a second holds some other signal

_SOUND_CHANNEL = re.compile(r"audio( \d+)?|left|right")
_INTEGERS = {"|u1": 2**8, "<i2": 2**15, "<i4": 2**31, "<i8": 2**62}  # each holds values below this
_TYPES = (*_INTEGERS, "<f4", "<f8")
_TEXTS = ("label", "encoder", "source", "group")
_DESCRIBED = (*_TEXTS, "names", "units", "rate_hz", "vectors")
_LOST_ROWS = 1  # the importer skips a single row between two cuts
_HASHED = 1 << 16  # values at a time
_FILE_NAME = re.compile(r"(\d{1,18})-([0-9a-f]{16})\.bitgist")


def checked_label(text: str) -> str:
    """The label as it is stored: trimmed, and the same however a system spells its accents."""
    label = unicodedata.normalize("NFC", text.strip())
    if not label:
        raise BitgistError("a label is empty; give it a name")
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in label):
        raise BitgistError(f"the label {label[:40]!a} holds an unprintable character; rename it")
    if len(label.encode()) > limits.LABEL_BYTES:
        raise BitgistError(
            f"the label {label[:40]!r}... is over {limits.LABEL_BYTES} bytes long; shorten it"
        )
    return label


def compact(samples: Array) -> Array:
    """The same values in the first stored type that holds them all exactly."""
    first = samples[:2].ravel()[:16].tolist()  # most often these rule a type out
    kinds = ["<f4"] * all(abs(one) < 3e38 and float(np.float32(one)) == one for one in first)
    if all(one % 1 == 0 for one in first):
        low, high = (samples.min().item(), samples.max().item()) if samples.size else (0, 0)
        fitting = [k for k, most in _INTEGERS.items() if np.iinfo(k).min <= low and high < most]
        kinds = fitting[:1] + kinds
    with np.errstate(over="ignore"):
        for kind in kinds:
            narrow = np.ascontiguousarray(samples, kind)
            if narrow.dtype == samples.dtype or np.array_equal(narrow, samples):
                return narrow
    return np.ascontiguousarray(samples, "<f8")


def add_values(digest: Any, like: Array, blocks: Iterable[Array]) -> None:
    """Hash an array of this type and shape, given in blocks."""
    digest.update(f"{like.dtype.str}{like.shape}".encode())
    for values in (block.reshape(-1) for block in blocks):
        for start in range(0, len(values), _HASHED):
            digest.update((values[start : start + _HASHED] + 0).data)  # -0.0 + 0 is 0.0


@dataclass(frozen=True, eq=False)
class Take:
    """One continuous recording of one label, as samples, codes or both."""

    label: str
    samples: Array | None = None  # (rows, channels) in `units`; any integer or float type
    codes: Array | None = None  # (windows, bytes)
    encoder: str = ""  # hash of the encoder that made the codes
    names: tuple[str, ...] = ()  # one a channel; "" for a channel that has none
    units: tuple[str, ...] = ()  # one a channel; "" when unknown
    rate_hz: float | None = None
    vectors: bool = False  # each row is an example of its own, not a moment of a recording
    source: str = ""
    group: str = ""  # takes of one group, such as a person, are held out together
    events: bool = False  # it holds repeats of something that happens once, with pauses between
    first_row: int = 0  # counted in the unbroken recording that a label column cut up

    def __post_init__(self) -> None:
        channels = len(self.names) if self.samples is None else self.samples.shape[1]
        for field in ("names", "units"):
            object.__setattr__(self, field, tuple(getattr(self, field)) or ("",) * channels)

    @property
    def rows(self) -> int:
        return 0 if self.samples is None else len(self.samples)

    @property
    def is_sound(self) -> bool:
        """Whether it is from a microphone or a sound file, going by its channels and rate."""
        named = bool(self.names) and all(map(_SOUND_CHANNEL.fullmatch, self.names))
        return named and (self.rate_hz or 0) >= SOUND_HZ

    def follows(self, other: "Take") -> bool:
        """Whether it carries on where the other ends, in one recording."""
        lost = self.first_row - other.first_row - other.rows
        return self.source == other.source and self.first_row > 0 and 0 <= lost <= _LOST_ROWS

    @cached_property
    def id(self) -> str:
        """A hash of the values alone, which a take keeps when its description is corrected."""
        digest = hashlib.sha256(self.encoder.encode())
        for array in (self.samples, self.codes):
            if array is not None:
                array = compact(array)
                add_values(digest, array, [array])
            digest.update(b";")
        return digest.hexdigest()[:16]

    def description(self) -> dict[str, Any]:
        about = {field: getattr(self, field) for field in _DESCRIBED}
        about |= {"label": checked_label(self.label), "vectors": bool(self.vectors)}
        about["rate_hz"] = self.rate_hz and float(self.rate_hz)
        return about | ({"first_row": self.first_row} if self.first_row else {})

    def chunks(self) -> Iterable[bytes]:
        return [self.to_bytes()]

    def to_bytes(self) -> bytes:
        about = self.description()
        sections: dict[bytes, Any] = {}
        if self.samples is not None:
            samples = compact(self.samples)
            about["samples"] = [samples.dtype.str, *samples.shape]
            sections[b"SAMP"] = samples.reshape(-1).view(np.uint8).data
        if self.codes is not None:
            about["codes"] = ["|u1", *self.codes.shape]
            sections[b"CODE"] = self.codes.astype(np.uint8, copy=False).tobytes()
        if self.events:
            sections[b"EVNT"] = b""
        if sum(map(len, sections.values())) >= 1 << 31:
            raise BitgistError(f"{self.source}: one take is over 2 GB; split the recording")
        return container.pack("take", {b"INFO": json.dumps(about).encode(), **sections})

    @classmethod
    def from_bytes(cls, blob: bytes) -> "Take":
        """The take in these bytes. Anything that `to_bytes` cannot write is a FormatError."""
        sections = container.unpack(blob, "take")
        about = _description(bytes(sections[b"INFO"]))
        samples = _array(about["samples"], sections[b"SAMP"]) if "samples" in about else None
        codes = _array(about["codes"], sections[b"CODE"]) if "codes" in about else None
        expect(samples is not None or codes is not None, "no samples and no codes")
        expect(codes is None or codes.dtype == np.uint8, "its codes are not bytes")
        channels = len(about["names"]) if samples is None else samples.shape[1]
        matching = len(about["names"]) == len(about["units"]) == channels <= limits.FEATURES
        expect(matching, "its names and units do not match its channels")
        fields = {field: about[field] for field in (*_DESCRIBED, "first_row")}
        return cls(samples=samples, codes=codes, events=b"EVNT" in sections, **fields)


def _description(text: bytes) -> dict[str, Any]:
    try:
        about: dict[str, Any] = {"first_row": 0} | json.loads(text)
        texts = [*(about[field] for field in _TEXTS), *about["names"], *about["units"]]
        rate = about["rate_hz"]
        sound = (
            "".join(texts).encode()  # fails on anything but well-formed text
            and checked_label(about["label"]) == about["label"]
            and isinstance(about["names"], list)
            and isinstance(about["units"], list)
            and isinstance(about["vectors"], bool)
            and isinstance(about["first_row"], int)
            and (rate is None or (isinstance(rate, float) and 0 < rate < math.inf))
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        sound = False
    expect(sound, "its description is not that of a take")
    return about


def _array(form: object, data: memoryview) -> Array:
    match form:
        case [str(kind), int(rows), int(columns)] if (
            kind in _TYPES
            and 0 < columns <= limits.FEATURES
            and rows * columns * np.dtype(kind).itemsize == len(data)
        ):
            array = np.frombuffer(data, kind).reshape(int(rows), int(columns))
            expect(np.isfinite(array).all(), "a sample is not a finite number")
            return array
    raise FormatError("malformed (its data has the wrong length or type)")


def unbroken_runs(takes: Sequence[Take], silent: Container[str] | None = None) -> list[list[int]]:
    """The indices of the takes of each recording, which a label column has cut apart.

    For events, give the labels that are `silent`: a file with none of them is a table of clips.
    """
    starts = [at for at, take in enumerate(takes) if not (at and take.follows(takes[at - 1]))]
    runs = []
    for first, end in pairwise([*starts, len(takes)]):
        whole = silent is None or any(take.label in silent for take in takes[first:end])
        runs += [list(range(first, end))] if whole else [[at] for at in range(first, end)]
    return runs


class Piece(NamedTuple):
    """Part of a take that is read a little at a time."""

    take: Take
    continues: bool  # its rows follow those of the piece before, in the same take


class Storable(Protocol):
    @property
    def id(self) -> str: ...

    def chunks(self) -> Iterable[bytes]: ...


class TakeStore:
    """A folder's takes, each in a file named by its number and id. No label becomes a path."""

    def __init__(self, folder: Path, name: str = "takes") -> None:
        self.folder = Path(folder) / name
        self.removed = self.folder / "removed"
        # A copied file, or two merged folders, can leave several files of one take.
        self._paths: dict[str, list[Path]] = {}
        self._last = 0
        for place, path in self._list():
            if place:
                self._paths.setdefault(path.stem[-16:], []).append(path)
                self._last = place

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, take: Take) -> bool:
        return take.id in self._paths

    def __iter__(self) -> Iterator[Take]:
        """The take of each file, oldest first, one in memory at a time."""
        paths: dict[str, list[Path]] = {}
        for _, path in self._list():
            take = _load(path)
            paths.setdefault(take.id, []).append(path)
            yield take
        self._paths = paths

    def all(self) -> list[Take]:
        """Every take, oldest first."""
        return list({take.id: take for take in self}.values())

    def get(self, id: str) -> Take:
        return _load(self._paths[id][-1])

    def add(self, take: Take) -> bool:
        """Store a take. False when its values are there already."""
        return self.add_all([take])[0]

    def add_all(self, takes: Iterable[Storable]) -> list[bool]:
        fresh: dict[str, tuple[Path, Storable]] = {}
        added = []
        for take in takes:
            added.append(take.id not in self._paths and take.id not in fresh)
            if added[-1]:
                self._last += 1
                fresh[take.id] = self._path(self._last, take), take
        # Each write waits for the disk, and thousands of waits had better overlap.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._write, fresh.values()))
        return added

    def replace(self, old: Storable, new: Storable) -> None:
        """Put `new` in the place of `old`. A stop at any moment leaves exactly one of them."""
        if old.id not in self._paths:
            self.add_all([new])
            return
        *copies, path = self._paths[old.id]
        with writing(path):
            for copy in copies:
                copy.unlink()
            if new.id != old.id and new.id in self._paths:
                path.unlink()
            else:
                write_atomically(path, new.chunks())
                self._paths[new.id] = [path.replace(self._path(_place(path.name), new))]
        if new.id != old.id:
            del self._paths[old.id]

    def relabel(self, take: Take, label: str) -> Take:
        renamed = replace(take, label=checked_label(label))
        self.replace(take, renamed)
        return renamed

    def remove(self, take: Take) -> None:
        """Move a take to `removed`."""
        with writing(self.removed):
            self.removed.mkdir(exist_ok=True)
            for path in self._paths.pop(take.id):
                path.replace(self.removed / path.name)

    def restore(self, take: Take) -> None:
        """Move a take back from `removed`, to its old place in the order."""
        with writing(self.folder):
            for path in self.removed.glob(f"*-{take.id}.bitgist"):
                self._paths.setdefault(take.id, []).append(path.replace(self.folder / path.name))

    def _write(self, job: tuple[Path, Storable]) -> None:
        path, take = job
        write_atomically(path, take.chunks())
        self._paths[take.id] = [path]

    def _path(self, place: int, take: Storable) -> Path:
        return self.folder / f"{place:06}-{take.id}.bitgist"

    def _list(self) -> list[tuple[int, Path]]:
        names = os.listdir(self.folder) if self.folder.is_dir() else ()
        ours = (name for name in names if name.endswith(".bitgist") and not name.startswith("."))
        return sorted((_place(name), self.folder / name) for name in ours)


def _place(name: str) -> int:
    """0 for a file that the store did not name."""
    return int(named[1]) if (named := _FILE_NAME.fullmatch(name)) else 0


def _load(path: Path) -> Take:
    try:
        return Take.from_bytes(path.read_bytes())
    except FormatError as error:
        raise BitgistError(
            f"{path} is {error}; restore it from a copy, or move it out of the folder"
        ) from None
