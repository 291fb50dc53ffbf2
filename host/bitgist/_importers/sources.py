"""Finds the recordings under the paths given, and the label that its place gives to each."""

import gzip
import json
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import IO, cast

from bitgist._errors import BitgistError
from bitgist._folder.channels import words
from bitgist._importers.sensors import choose_sensors, is_sensor, sensor_in
from bitgist._importers.table import ReadOptions, naming, parsing
from bitgist._words import Notify

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".log", ".dat", ".data")
AUDIO = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
DOCUMENTS = (".json", ".jsonl", ".ndjson", ".cbor")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SETS = (".npy", ".ts", ".arff")  # may come as NAME_train and NAME_test
_TABLES = (*_TEXT, *DOCUMENTS, *WORKBOOKS, ".parquet")
_READ = (*_TABLES, *AUDIO, *_SETS, ".npz", ".mat")
_LISTS = ("testing_list.txt",), ("validation_list.txt",)
_PHYPHOX_NOTES = ("meta", "device.csv"), ("meta", "time.csv")  # on the phone and its clock
_LONE_X = re.compile(r"(?<![a-z])x(?![a-z])")
_SPEAKER = re.compile(r"(.+)_nohash_\d+")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "")
_NO_DATA = re.compile(r"(readme|licen[cs]e|notes?|requirements)\b.*", re.IGNORECASE)


@dataclass
class Source:
    parts: tuple[str, ...]  # its path, from the name of the folder given
    open: Callable[[], IO[bytes]]
    path: Path | None = None  # unless it is compressed
    label: str = ""
    named: bool = False  # by the user, so that it may not be passed over
    companions: list["Source"] = field(default_factory=list)  # other sensors, or the labels

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @property
    def stem(self) -> str:
        return self.parts[-1].partition(".")[0]

    @property
    def group(self) -> str:
        """The speaker, where the file is named as in Speech Commands."""
        return found[1] if (found := _SPEAKER.fullmatch(self.stem)) else ""

    @cached_property
    def sensor(self) -> str:
        """Its name or its folder's, if that tells of a sensor."""
        names = (os.path.splitext(self.parts[-1])[0], *self.parts[1:-1][::-1])
        return next(filter(sensor_in, names), "") if self.suffix in _TABLES else ""

    @cached_property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1].lower().removesuffix(".gz"))[1]


def find_sources(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> list[Source]:
    sources: list[Source] = []
    loose: list[tuple[Path, Source]] = []
    for path in map(Path, paths):
        if not path.exists():
            raise BitgistError(f"{path} does not exist; check the path")
        name = _text(Path(os.path.abspath(path)).name)
        if path.is_dir():
            sources += _labelled(path, _walk(path, (name,), set(), notify), options, notify)
        elif path.suffix.lower() == ".zip":
            sources += _labelled(path, _members(path, (name,)), options, notify)
        elif path.is_file():
            source, folder = _file(path, (name,)), Path(os.path.abspath(path)).parent
            source.named, source.label = True, _own_label(source, _text(folder.name))
            loose.append((folder, source))
        else:
            raise BitgistError(f"{path} is not a plain file; save its output to one first")
    for _, pairs in groupby(loose, lambda pair: pair[0]):
        sources += _bundled([source for _, source in pairs], options, notify)
    return sources


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _in_order(source: Source) -> list[str | int]:
    """Sorts 2.csv before 10.csv."""
    pieces = re.split(r"(\d{1,30})", source.name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _file(path: Path, parts: tuple[str, ...]) -> Source:
    if path.suffix.lower() == ".gz":
        return Source(parts, lambda: cast(IO[bytes], gzip.open(path)))
    return Source(parts, lambda: path.open("rb"), path)


def _walk(
    folder: Path, parts: tuple[str, ...], inside: set[Path], notify: Notify
) -> Iterator[Source]:
    if (real := folder.resolve()) in inside:  # a link back up
        return
    names = [name for name in os.listdir(folder) if not _is_hidden(name)]
    for name in names:
        path, below = folder / name, (*parts, _text(name))
        if path.is_dir():
            # An archive that was unpacked where it lay has its labels a level down.
            alone = not inside and len(names) == 2 and any(path.glob("*/*"))
            unpacked = alone and _is_unpacked(folder / f"{name}.zip")
            yield from _walk(path, parts if unpacked else below, inside | {real}, notify)
        elif name.lower().endswith(".zip") and _is_unpacked(path):
            notify(f"{'/'.join(below)}: skipped, as its files lie unpacked beside it")
        elif name.lower().endswith(".zip"):
            yield from _members(path, below)
        elif path.is_file():
            yield _file(path, below)


def _is_unpacked(path: Path) -> bool:
    """Whether one of an archive's first recordings lies where unpacking would have put it."""
    with suppress(OSError, ValueError, zipfile.BadZipFile, NotImplementedError):
        members = _archive(path, path.stat().st_mtime_ns).infolist()
        for member in [one for one in members if one.file_size > 256][:50]:
            name = member.filename.lstrip("/")
            for place in (name, name.partition("/")[2], f"{path.stem}/{name}"):
                twin = path.parent / place
                alike = twin.is_file() and twin.stat().st_size == (size := member.file_size)
                if alike and (size > 1 << 24 or zlib.crc32(twin.read_bytes()) == member.CRC):
                    return True
    return False


def _members(path: Path, parts: tuple[str, ...]) -> Iterator[Source]:
    try:
        names = [
            name
            for name in _archive(path, path.stat().st_mtime_ns).namelist()
            if not name.endswith("/")
        ]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise BitgistError(f"{path} is not a whole zip file; download it again") from None
    inner = {name: tuple(filter(None, re.split(r"[/\\]", name))) for name in names}
    inner = {name: own for name, own in inner.items() if own and not any(map(_is_hidden, own))}
    # Zipping a folder of labels puts that folder's own name on top.
    wrapped = len({own[0] for own in inner.values()}) == 1 and (
        max(map(len, inner.values())) > 2 or next(iter(inner.values()))[0] == path.stem
    )
    for name, own in inner.items():
        yield Source((*parts, *own[wrapped and len(own) > 1 :]), partial(_member, path, name))


def _member(path: Path, name: str) -> IO[bytes]:
    try:
        archive = _archive(path, path.stat().st_mtime_ns)
        # From Python 3.12, a seek in an uncompressed member turns its checksum off.
        if archive.getinfo(name).compress_type == zipfile.ZIP_STORED:
            with archive.open(name) as whole:
                while whole.read(1 << 20):
                    pass
        return archive.open(name)
    except RuntimeError:
        raise BitgistError("is encrypted or oddly compressed; unpack it first") from None


@lru_cache(maxsize=1)
def _archive(path: Path, modified: int) -> zipfile.ZipFile:
    """Kept open: reading its list of members anew for each member would take quadratic time."""
    return zipfile.ZipFile(path)


def _own_label(source: Source, folder: str) -> str:
    """The file's name, unless an app gives that same name to every recording."""
    bare = is_sensor(source.stem) and choose_sensors([source.stem])
    return ((bare or source.stem.lower() == "raw data") and _unzipped(folder)) or source.stem


def _unzipped(folder: str) -> str:
    return folder.partition(".")[0] if folder.lower().endswith(".zip") else folder


def _labelled(
    path: Path, files: Iterable[Source], options: ReadOptions, notify: Notify
) -> list[Source]:
    found = sorted(files, key=_in_order)
    listed, readable = _listed_labels(found), []
    for source in found:
        if source.suffix in _READ and not _NO_DATA.fullmatch(source.parts[-1]):
            if source.parts[1:] not in _LISTS and source.parts[-2:] not in _PHYPHOX_NOTES:
                readable.append(source)
        elif source.suffix not in (".labels", ".bitgist"):
            notify(f"{source.name}: skipped, as not a kind of file that holds a recording")
    tops = {source.parts[1].lower() for source in readable if len(source.parts) > 2}
    in_folders = tops <= _SPLITS.keys() and {"train", "test"} <= {_SPLITS[top] for top in tops}
    if in_folders:
        readable = [one for one in readable if _SPLITS.get(one.parts[1].lower()) == options.part]
    # Speech Commands lists its test clips. The others, validation clips too, are to train on.
    if test_list := next((one for one in found if one.parts[1:] == _LISTS[0]), None):
        with test_list.open() as file:
            held = {tuple(line.strip().decode(errors="replace").split("/")) for line in file}
        readable = [one for one in readable if (one.parts[1:] in held) == (options.part == "test")]
    if in_folders or test_list:
        notify(f"{found[0].parts[0]}: comes split; reading the {options.part} part")
    if not readable:
        raise BitgistError(f"{path} holds no CSV or other file of a kind that is read")
    # A folder that holds one archive of labels is that archive.
    zipped = len(tops) == 1 and tops.pop().endswith(".zip")
    zipped &= len({one.parts[2:3] for one in readable}) > 1 and all(o.parts[3:] for o in readable)
    for source in readable:
        folders = source.parts[1 + (in_folders or zipped) : -1]
        placed = _unzipped(folders[0]) if folders else _own_label(source, source.parts[-2])
        source.label = listed.get(source.parts) or placed.replace("_background_noise_", "noise")
    return _bundled(readable, options, notify)


def _listed_labels(found: list[Source]) -> dict[tuple[str, ...], str]:
    """The labels in the info.labels files of an Edge Impulse export."""
    labels = {}
    for source in found:
        if source.parts[-1] != "info.labels":
            continue
        with naming(source.name), parsing("a list of labels", "delete it"), source.open() as file:
            for entry in json.load(file)["files"]:
                if entry["label"]["type"] == "multi-label":
                    raise BitgistError(f"gives {entry['path']} several labels; split that sample")
                if entry["label"]["type"] == "label":
                    parts = (*source.parts[:-1], *entry["path"].split("/"))
                    labels[parts] = str(entry["label"]["label"])
    return labels


def _bundled(sources: list[Source], options: ReadOptions, notify: Notify) -> list[Source]:
    """The files, with those that are parts of one recording or data set put together."""
    spare = _paired(sources, options)
    # Files of one recording have the same path but for the sensor, or else but for the time at
    # which each was opened too, or else they share a folder.
    for key in (_but_sensor, _but_numbers, lambda one: one.parts[:-1]):
        alike: dict[object, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
        for one in sources:
            if one.sensor and one.parts not in spare and not one.companions:
                alike[key(one)][sensor_in(one.sensor)].append(one)
        for sensors in alike.values():
            counts = {*map(len, sensors.values())}
            if len(sensors) > 1 and len(counts) == 1 and (key is _but_numbers or counts == {1}):
                for files in zip(*sensors.values(), strict=True):
                    spare |= _bundle(dict(zip(sensors, files, strict=True)), notify)
    return [one for one in sources if one.parts not in spare]


def _bundle(files: dict[str, Source], notify: Notify) -> set[tuple[str, ...]]:
    """Make one sensor's file the leader of the others, and give the paths that are dealt with."""
    chosen, paths = choose_sensors([*files]), {one.parts for one in files.values()}
    if len(chosen) < min(2, len({path[:-1] for path in paths})):
        return set()  # folders named `acceleration` and `light` may be labels
    leader, *followers = map(files.pop, chosen)
    leader.companions = followers
    if sensor_in(leader.label):
        rest = re.sub(f"(?i)[ _-]?{chosen[0]}", "", leader.label).strip(" _-")
        folders = (folder for folder in leader.parts[1:-1] if not sensor_in(folder))
        leader.label = rest or next(folders, leader.label)
    for what, others in (("joined by time with", followers), ("left out", [*files.values()])):
        if others:
            notify(f"{leader.name}: {what} {', '.join(one.parts[-1] for one in others)}")
    return paths - {leader.parts}


def _but_numbers(source: Source) -> tuple[object, ...]:
    return source.parts[:-1], *(word for word in _but_sensor(source) if not word.isdigit())


def _but_sensor(source: Source) -> tuple[str, ...]:
    if is_sensor(source.sensor):
        return tuple(part for part in source.parts if not part.startswith(source.sensor))
    parts = words(re.sub(r"(?i)[\d.]+ ?hz", "", source.name))
    return tuple(word for word in parts if len(word) < 3 or word not in sensor_in(source.sensor))


def _paired(sources: list[Source], options: ReadOptions) -> set[tuple[str, ...]]:
    """X.npy takes its labels from y.npy. Gives those, and the files of the part not asked for."""
    own = [one for one in sources if one.suffix in _SETS]
    sets = {(one.parts[:-1], one.suffix, one.stem.lower()): one for one in own}
    unwanted = "test" if options.part == "train" else "train"
    spare = set()
    for (folder, suffix, stem), source in sets.items():
        y, z = (sets.get((folder, ".npy", _LONE_X.sub(letter, stem))) for letter in "yz")
        if unwanted in stem and (folder, suffix, stem.replace(unwanted, options.part)) in sets:
            spare.add(source.parts)
        elif y and y is not source and not z:
            source.companions = [y]
            spare.add(y.parts)
    return spare
