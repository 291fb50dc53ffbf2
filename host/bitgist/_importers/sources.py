"""Finds the files under the paths given, and puts together those of one recording."""

import gzip
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from errno import EACCES, ENOSPC
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from bitgist._errors import BitgistError
from bitgist._folder.channels import choose_sensors, is_sensor, sensor_in, words
from bitgist._words import note

TEXT = (".csv", ".tsv", ".tab", ".txt", ".log", ".dat", ".data")
AUDIO = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
_VIDEO = (".mp4", ".mov", ".webm")  # read for their sound only where they stand for recordings
_MEMOS = (".m4a", ".aac", ".3gp", ".amr", ".caf", ".wma")
PHONE = (*_MEMOS, *_VIDEO)
DOCUMENTS = (".json", ".jsonl", ".ndjson", ".cbor")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
SPLITS |= {name + end: part for name, part in SPLITS.items() for end in ("_data", "_set", "set")}

_SETS = (".npy", ".ts", ".arff")  # may come as NAME_train and NAME_test
_TABLES = (*TEXT, *DOCUMENTS, *WORKBOOKS, ".parquet")
_RECORDINGS = (*_TABLES, *AUDIO, *_MEMOS, *_SETS, ".npz", ".mat", ".tdms", ".uff", ".unv")
_RAW = (".h5", ".hdf5", ".pkl", ".feather", ".raw", ".pcm", ".edf", ".lvm", ".numbers")
_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".gif", ".pdf", ".html", ".md")
_LISTS = ("testing_list.txt",), ("validation_list.txt",)
_PHYPHOX_NOTES = ("meta", "device.csv"), ("meta", "time.csv")  # on the phone and its clock
_LONE_X = re.compile(r"(?<![a-z])x(?![a-z])")
_NO_DATA = re.compile(r"(readme|licen[cs]e|notes?|requirements)\b.*", re.IGNORECASE)


class NoDataError(BitgistError):
    """A file holds no recording. One that merely lies in a folder is passed over."""


class UnreadError(NoDataError):
    """A file is meant to be a recording, and cannot be read. Its class may not be passed over."""


def optional_reader(module: str, extra: str, kind: str, remedy: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UnreadError(
            f'{kind}, whose reader is not installed; run `pip install ".[{extra}]"` in the folder '
            f"of bitgist's source, or {remedy}"
        ) from None


@contextmanager
def parsing(kind: str, remedy: str, raised: type[BitgistError] = BitgistError) -> Iterator[None]:
    """Turns any failure of a library's reader into an error about the file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, BitgistError) or getattr(error, "errno", 0) in (EACCES, ENOSPC):
            raise  # it is worded already, or no fault of the file's
        if "pickle" in str(error) or "Python objects" in str(error):
            raise BitgistError("holds unsafe Python objects; save numbers or str instead") from None
        raise raised(f"is damaged, or is not {kind}; {remedy}") from None


class Span(NamedTuple):
    start: float
    end: float
    label: str
    unit: float | None = None  # of `start` and `end`, in seconds; None if they count rows


@dataclass(eq=False)
class Source:
    """A file, and what is known of it before it is read."""

    parts: tuple[str, ...]  # its path, from the name of the folder given
    open: Callable[[], IO[bytes]]
    path: Path | None = None  # unless it is compressed
    named: bool = False  # by the user, so that it may not be passed over
    aside: bool = False  # only looked at for what it says of other files
    skipped: NoDataError | None = None  # why it was passed over
    part: str = "train"  # of a data set that comes split
    companions: list["Source"] = field(default_factory=list)  # other sensors, or the labels
    # Where its label may be.
    parent: str = ""  # the folder given, or the one that a file given lies in
    folders: tuple[str, ...] = ()  # below that, without those of a split or a sensor
    title: str = ""  # its name, without a sensor's
    facts: dict[str, str] = field(default_factory=dict)  # its row in a table of files
    spans: list[Span] = field(default_factory=list)
    # What `labels` makes of those.
    label: str = ""
    group: str = ""
    origin: str = ""  # the candidate that gave the label
    doubt: str = ""  # why the label cannot be used
    remark: str = ""  # what to say if it is

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    @property
    def stem(self) -> str:
        return self.parts[-1].partition(".")[0]

    @cached_property
    def sensor(self) -> str:
        """Its name or its folder's, if that tells of a sensor."""
        names = (os.path.splitext(self.parts[-1])[0], *self.parts[1:-1][::-1])
        sensed = self.suffix in _TABLES or names[0] == "Microphone"  # as Sensor Logger calls it
        return next(filter(sensor_in, names), "") if sensed else ""

    @cached_property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1].lower().removesuffix(".gz"))[1]


def find_files(paths: Sequence[Path]) -> list[list[Source]]:
    """The files under each folder or archive given, and those given from each folder."""
    found: list[list[Source]] = []
    loose: dict[Path, list[Source]] = defaultdict(list)
    for path in map(Path, paths):
        if not path.exists():
            raise BitgistError(f"{path} does not exist; check the path")
        name = _text((whole := Path(os.path.abspath(path))).name)
        if path.is_dir():
            found.append(_chosen(path, _walk(path, (name,), set())))
        elif path.suffix.lower() == ".zip":
            found.append(_chosen(path, _members(path, (name,))))
        elif path.is_file():
            loose[whole.parent].append(replace(_file(path, (name,)), named=True))
        else:
            raise BitgistError(f"{path} is not a plain file; save its output to one first")
    for folder, files in loose.items():
        given = {one.name for one in files}
        tracks = [f"{name.rpartition('.')[0]}.txt" for name in sorted(given)]
        for name in ("info.labels", "structured_labels.labels", *tracks):
            if name not in given and os.path.isfile(folder / name):
                files.append(aside(folder / name))
        found.append([_placed(one, _text(folder.name)) for one in files])
    return found


def aside(path: Path) -> Source:
    """A file that is only looked at for what it says of others."""
    return replace(_file(path, (path.name,)), aside=True)


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _in_order(source: Source) -> list[str | int]:
    """A key that sorts 2.csv before 10.csv."""
    pieces = re.split(r"(\d{1,30})", source.name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _file(path: Path, parts: tuple[str, ...]) -> Source:
    if path.suffix.lower() == ".gz":
        return Source(parts, lambda: cast(IO[bytes], gzip.open(path)))
    return Source(parts, lambda: path.open("rb"), path)


def _walk(folder: Path, parts: tuple[str, ...], inside: set[Path]) -> Iterator[Source]:
    if (real := folder.resolve()) in inside:  # a link back up
        return
    names = [name for name in os.listdir(folder) if not _is_hidden(name)]
    for name in names:
        path, below = folder / name, (*parts, _text(name))
        if path.is_dir():
            # An archive that was unpacked where it lay has its labels a level down.
            alone = not inside and len(names) == 2 and any(path.glob("*/*"))
            unpacked = alone and _is_unpacked(folder / f"{name}.zip")
            yield from _walk(path, parts if unpacked else below, inside | {real})
        elif name.lower().endswith(".zip") and _is_unpacked(path):
            note(f"{'/'.join(below)}: skipped, as its files lie unpacked beside it")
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
        names = _archive(path, path.stat().st_mtime_ns).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise BitgistError(f"{path} is not a whole zip file; download it again") from None
    inner = {
        name: tuple(filter(None, re.split(r"[/\\]", name))) for name in names if name[-1:] != "/"
    }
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
    """The archive, kept open: to list its members anew for each would take quadratic time."""
    return zipfile.ZipFile(path)


def _placed(source: Source, parent: str) -> Source:
    """The file with its folders and title. An app gives some names to every recording."""
    stock = is_sensor(source.stem) and choose_sensors([source.stem])
    source.title = "" if stock or source.stem.lower() == "raw data" else source.stem
    names = (re.sub(r"(?i)\.(.*\.)?zip$", "", name) for name in (parent, *source.parts[1:-1]))
    source.parent, source.folders = next(names), tuple(names)
    return source


def _chosen(path: Path, files: Iterable[Source]) -> list[Source]:
    """The files of a folder that may be recordings or describe them, each with its part."""
    found = [_placed(one, one.parts[0]) for one in sorted(files, key=_in_order)]
    known = [one for one in found if one.suffix in _RECORDINGS]
    known = [one for one in known if not _NO_DATA.fullmatch(one.parts[-1])]
    tops, forms = {one.parts[1] for one in known}, {_form(one) for one in known}
    kept = {*known}
    for one in found:
        # A folder of other files that are named like the recordings is a class too.
        alike = one.suffix in _RAW or (_form(one) in forms and one.suffix not in _PICTURES)
        is_class = one.folders and one.parts[1] not in tops and alike
        if one.parts[1:] in _LISTS or one.parts[-2:] in _PHYPHOX_NOTES or one.suffix == ".bitgist":
            kept.discard(one)
        elif is_class or one.suffix == ".labels" or (one.suffix in _VIDEO and not known):
            kept.add(one)
        elif one not in kept:
            note(f"{one.name}: skipped, as it is not a kind of file that is read")
    if not kept:
        raise BitgistError(f"{path} holds no CSV or other file of a kind that is read")
    chosen = [one for one in found if one in kept]
    if len(tops) == 1 and min(tops).lower().endswith(".zip") and all(o.folders[1:] for o in known):
        for one in chosen if len({one.folders[1] for one in known}) > 1 else ():
            one.folders = one.folders[1:]  # a folder that holds one archive of labels is that
    _split(chosen)
    # Speech Commands lists its test clips. The others, validation clips too, are to train on.
    if test_list := next((one for one in found if one.parts[1:] == _LISTS[0]), None):
        with test_list.open() as file:
            held = {tuple(line.strip().decode(errors="replace").split("/")) for line in file}
        for one in chosen:
            one.part = "test" if one.parts[1:] in held else "train"
    return chosen


def _form(source: Source) -> tuple[int, str]:
    """What the files of different classes have in common."""
    return len(source.folders), re.sub(r"\d+", "1", source.stem.replace(source.parts[1], ""))


def _split(files: list[Source]) -> None:
    """Take folders such as `train` and `test` out of the files' paths, and make them their part."""
    below: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for one in files:
        for at, name in enumerate((*one.folders, re.sub(r"[ _-]*\d+$", "", one.title))):
            below[one.folders[:at]].add(name)

    @cache
    def is_part(above: tuple[str, ...], name: str) -> bool:
        parts = {SPLITS.get(one.lower()): one for one in below[above] if (*above, one) in below}
        others = [one for one in below[above] - {*parts.values()} if (*above, one) in below]
        again = below.get((*above, parts.get("test") or parts.get("validation", "")), set())
        if again & (below[above] - {parts.get("test")}):
            return name not in again  # it has the labels again, and one of them may be `train`
        return "train" in parts and len(parts.keys() - {None}) > 1 and len(others) < 2

    for one in files:
        for at, name in enumerate(one.folders):
            if name.lower() in SPLITS and is_part(one.folders[:at], name):
                one.part = SPLITS[name.lower()]
                one.folders = one.folders[:at] + one.folders[at + 1 :]
                break


def bundled(sources: list[Source], part: str) -> list[Source]:
    """The files, with those that are parts of one recording or data set put together."""
    spare = _paired(sources, part)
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
                    spare |= _bundle(dict(zip(sensors, files, strict=True)))
    return [one for one in sources if one.parts not in spare]


def _bundle(files: dict[str, Source]) -> set[tuple[str, ...]]:
    """Make one sensor's file the leader of the others, and give the paths that are dealt with."""
    chosen, paths = choose_sensors([*files]), {one.parts for one in files.values()}
    if len(chosen) < min(2, len({path[:-1] for path in paths})):
        return set()  # folders named `acceleration` and `light` may be labels
    leader, *followers = map(files.pop, chosen)
    leader.companions = followers
    leader.title = re.sub(f"(?i)[ _-]?{chosen[0]}", "", leader.title).strip(" _-")
    bare = (re.sub(f"(?i)[ _-]?{chosen[0]}", "", name).strip(" _-") for name in leader.folders)
    if any(one.parts[:-1] != leader.parts[:-1] for one in followers):
        leader.folders = tuple(filter(None, bare))
    for what, others in (("joined by time with", followers), ("left out", [*files.values()])):
        if others:
            note(f"{leader.name}: {what} {', '.join(one.parts[-1] for one in others)}")
    return paths - {leader.parts}


def _but_numbers(source: Source) -> tuple[object, ...]:
    return source.parts[:-1], *(word for word in _but_sensor(source) if not word.isdigit())


def _but_sensor(source: Source) -> tuple[str, ...]:
    if is_sensor(source.sensor):
        return tuple(part for part in source.parts if not part.startswith(source.sensor))
    parts = words(re.sub(r"(?i)[\d.]+ ?hz", "", source.name))
    return tuple(word for word in parts if len(word) < 3 or word not in sensor_in(source.sensor))


def _paired(sources: list[Source], part: str) -> set[tuple[str, ...]]:
    """The paths of label files such as y.npy, which join their X.npy, and of the other part."""
    own = [one for one in sources if one.suffix in _SETS]
    sets = {(one.parts[:-1], one.suffix, one.stem.lower()): one for one in own}
    unwanted = "test" if part == "train" else "train"
    spare = set()
    for (folder, suffix, stem), source in sets.items():
        y, z = (sets.get((folder, ".npy", _LONE_X.sub(letter, stem))) for letter in "yz")
        if unwanted in stem and (folder, suffix, stem.replace(unwanted, part)) in sets:
            spare.add(source.parts)
        elif y and y is not source and not z:
            source.companions = [y]
            spare.add(y.parts)
    return spare
