"""Finds the files under the paths given, and puts together those of one recording."""

import gzip
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from errno import EACCES, ENOSPC
from functools import cache, lru_cache, partial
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
# Speech Commands' lists, phyphox's notes on the phone and its clock, and bitgist's own files.
_UNSAID = re.compile(r"/(testing|validation)_list\.txt$|/meta/(device|time)\.csv$|\.bitgist$")
_EXTRAS = {"python_calamine": "excel", "pyarrow": "parquet", "av": "phone"}
_LONE_X = re.compile(r"(?<![a-z])x(?![a-z])")
_NO_DATA = re.compile(r"(?i)/(readme|licen[cs]e|notes?|requirements)\b[^/]*$")


class NoDataError(BitgistError):
    """A file holds no recording. One that merely lies in a folder is passed over."""


class UnreadError(NoDataError):
    """A file is meant to be a recording, and cannot be read. Its class may not be passed over."""


@contextmanager
def parsing(kind: str, remedy: str, raised: type[BitgistError] = BitgistError) -> Iterator[None]:
    """Turns any failure of a library's reader, or the lack of it, into an error about the file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, BitgistError) or getattr(error, "errno", 0) in (EACCES, ENOSPC):
            raise  # it is worded already, or no fault of the file's
        if isinstance(error, ImportError) and (extra := _EXTRAS.get(str(error.name).split(".")[0])):
            install = f'run `pip install ".[{extra}]"` in the folder of bitgist\'s source'
            raise UnreadError(f"is {kind}, which needs a reader; {install}, or {remedy}") from None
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
    facts: dict[str, str] = field(default_factory=dict)  # its row in a table of files
    spans: list[Span] = field(default_factory=list)
    # What `labels` makes of those.
    label: str = ""
    group: str = ""
    origin: str = ""  # the candidate that gave the label
    doubt: str = ""  # why the label cannot be used
    remark: str = ""  # what to say if it is

    def __post_init__(self) -> None:
        self.name, self.stem = "/".join(self.parts), self.parts[-1].partition(".")[0]
        self.suffix = os.path.splitext(self.parts[-1].lower().removesuffix(".gz"))[1]
        names = [re.sub(r"(?i)\.(.*\.)?zip$", "", name) for name in self.parts[:-1]]
        self.parent = self.parent or "".join(names[:1])
        self.folders = tuple(names[1:])  # below the parent; a split's or a sensor's are taken out
        # An app gives some names to every recording.
        stock = is_sensor(self.stem) and choose_sensors([self.stem])
        self.title = "" if stock or self.stem.lower() == "raw data" else self.stem
        # Its name or its folder's, if that tells of a sensor. Sensor Logger has a Microphone.
        names = [os.path.splitext(self.parts[-1])[0], *self.parts[1:-1][::-1]]
        sensed = self.suffix in _TABLES or names[0] == "Microphone"
        self.sensor = next(filter(sensor_in, names), "") if sensed else ""


def find_files(paths: Sequence[Path]) -> list[list[Source]]:
    """The files under each folder or archive given, and those given from each folder."""
    found: list[list[Source]] = []
    loose: dict[Path, list[Source]] = defaultdict(list)
    for path in map(Path, paths):
        if not path.exists():
            raise BitgistError(f"{path} does not exist; check the path")
        name = _text((whole := Path(os.path.abspath(path))).name)
        if path.is_dir() or path.suffix.lower() == ".zip":
            found.append(_chosen(path, sorted(_walk(path, (name,), set()), key=_in_order)))
        elif path.is_file():
            loose[whole.parent].append(file_at(path, (name,), _text(whole.parent.name), named=True))
        else:
            raise BitgistError(f"{path} is not a plain file; save its output to one first")
    for folder, files in loose.items():
        given = {one.name for one in files}
        tracks = [f"{name.rpartition('.')[0]}.txt" for name in sorted(given)]
        for name in ("info.labels", "structured_labels.labels", *tracks):
            if name not in given and os.path.isfile(folder / name):
                files.append(file_at(folder / name, (name,), aside=True))
    return [*found, *loose.values()]


def file_at(path: Path, parts: tuple[str, ...], parent: str = "", **flags: Any) -> Source:
    if path.suffix.lower() == ".gz":
        return Source(parts, lambda: cast(IO[bytes], gzip.open(path)), parent=parent, **flags)
    return Source(parts, lambda: path.open("rb"), path, parent=parent, **flags)


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _in_order(source: Source) -> list[str | int]:
    """A key that sorts 2.csv before 10.csv."""
    pieces = re.split(r"(\d{1,30})", source.name)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _walk(path: Path, parts: tuple[str, ...], inside: set[Path]) -> Iterator[Source]:
    if path.is_dir() and (real := path.resolve()) not in inside:  # which a link back up is
        names = [name for name in os.listdir(path) if not _is_hidden(name)]
        for name in names:
            # An archive that was unpacked where it lay has its labels a level down.
            alone = not inside and len(names) == 2 and any((path / name).glob("*/*"))
            below = () if alone and _is_unpacked(path / f"{name}.zip") else (_text(name),)
            yield from _walk(path / name, (*parts, *below), inside | {real})
    elif path.suffix.lower() == ".zip" and inside and _is_unpacked(path):
        note(f"{'/'.join(parts)}: skipped, as its files lie unpacked beside it")
    elif path.suffix.lower() == ".zip" and path.is_file():
        yield from _members(path, parts)
    elif path.is_file():
        yield file_at(path, parts)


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
    inner = {name: re.findall(r"[^/\\]+", name) for name in names if name[-1:] != "/"}
    inner = {name: own for name, own in inner.items() if own and not any(map(_is_hidden, own))}
    # Zipping a folder of labels puts that folder's own name on top.
    tops = {own[0] for own in inner.values()}
    wrapped = tops == {path.stem} or (len(tops) == 1 and max(map(len, inner.values())) > 2)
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


def _chosen(path: Path, found: list[Source]) -> list[Source]:
    """The files of a folder that may be recordings or describe them, each with its part."""
    known = {one for one in found if one.suffix in _RECORDINGS and not _NO_DATA.search(one.name)}
    tops, forms, chosen = {one.parts[1] for one in known}, {*map(_form, known)}, []
    for one in found:
        # A folder of other files that are named like the recordings is a class too.
        alike = one.suffix in _RAW or (_form(one) in forms and one.suffix not in _PICTURES)
        is_class = one.folders and one.parts[1] not in tops and alike
        if _UNSAID.search(one.name):
            continue
        if one in known or is_class or one.suffix in (".labels", *_VIDEO * (not known)):
            chosen.append(one)
        else:
            note(f"{one.name}: skipped, as it is not a kind of file that is read")
    if not chosen:
        raise BitgistError(f"{path} holds no CSV or other file of a kind that is read")
    if len(tops) == 1 and min(tops).lower().endswith(".zip") and all(o.folders[1:] for o in known):
        for one in chosen if len({one.folders[1] for one in known}) > 1 else ():
            one.folders = one.folders[1:]  # a folder that holds one archive of labels is that
    _split(chosen)
    # Speech Commands lists its test clips. The others, validation clips too, are to train on.
    for test_list in (one for one in found if one.parts[1:] == ("testing_list.txt",)):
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
            if one.sensor and one not in spare and not one.companions:
                alike[key(one)][sensor_in(one.sensor)].append(one)
        for sensors in alike.values():
            counts = {*map(len, sensors.values())}
            if len(sensors) > 1 and len(counts) == 1 and (key is _but_numbers or counts == {1}):
                for files in zip(*sensors.values(), strict=True):
                    spare |= _bundle(dict(zip(sensors, files, strict=True)))
    return [one for one in sources if one not in spare]


def _bundle(files: dict[str, Source]) -> set[Source]:
    """Make one sensor's file the leader of the others, and give those others."""
    chosen = choose_sensors(files)
    if len(chosen) < min(2, len({one.parts[:-1] for one in files.values()})):
        return set()  # folders named `acceleration` and `light` may be labels
    leader, *followers = map(files.pop, chosen)
    names = (leader.title, *leader.folders)
    leader.title, *bare = (re.sub(f"(?i)[ _-]?{chosen[0]}", "", one).strip(" _-") for one in names)
    leader.companions = followers
    if any(one.parts[:-1] != leader.parts[:-1] for one in followers):
        leader.folders = tuple(filter(None, bare))
    for what, others in (("joined by time with", followers), ("left out", [*files.values()])):
        if others:
            note(f"{leader.name}: {what} {', '.join(one.parts[-1] for one in others)}")
    return {*followers, *files.values()}


def _but_numbers(source: Source) -> tuple[object, ...]:
    return source.parts[:-1], *(word for word in _but_sensor(source) if not word.isdigit())


def _but_sensor(source: Source) -> tuple[str, ...]:
    if is_sensor(source.sensor):
        return tuple(part for part in source.parts if not part.startswith(source.sensor))
    parts = words(re.sub(r"(?i)[\d.]+ ?hz", "", source.name))
    return tuple(word for word in parts if len(word) < 3 or word not in sensor_in(source.sensor))


def _paired(sources: list[Source], part: str) -> set[Source]:
    """Label files such as y.npy, which join their X.npy, and the files of the other part."""
    own = [one for one in sources if one.suffix in _SETS]
    sets = {(one.parts[:-1], one.suffix, one.stem.lower()): one for one in own}
    unwanted = "test" if part == "train" else "train"
    spare = set()
    for (folder, suffix, stem), source in sets.items():
        y, z = (sets.get((folder, ".npy", _LONE_X.sub(letter, stem))) for letter in "yz")
        if unwanted in stem and (folder, suffix, stem.replace(unwanted, part)) in sets:
            spare.add(source)
        elif y and y is not source and not z:
            source.companions = [y]
            spare.add(y)
    return spare
