"""A file's bytes to tables, by one reader for each format. Nothing is ever unpickled."""

import csv
import io
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import key_of, named
from bitgist._folder.takes import FULL_SCALE
from bitgist._importers import arrays, documents, sources
from bitgist._importers.columns import texts
from bitgist._importers.delimited import text_table
from bitgist._importers.sources import NoDataError, Source, UnreadError, parsing
from bitgist._importers.table import Array, ReadOptions, Recording, Rows, Samples, Table
from bitgist._importers.text import read_lines, split_lines, whole_text
from bitgist._words import note
from bitgist_shared import limits

_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\S+)""")
_EXPORT = "export it as CSV with the program that wrote it"
_UNREAD = {  # by how the file starts
    rb"version https://git-lfs": "is only a Git LFS pointer; run `git lfs pull` for the data",
    rb"TDS[mh]": f"is in LabVIEW's TDMS format, which is not read; {_EXPORT}, or with npTDMS",
    rb" +-1 *\r?\n +\d\d+b?\s": f"is in Universal File Format (UFF), which is not read; {_EXPORT}",
    rb"\x89HDF|SQLite format|ARROW1": f"is HDF5, SQLite or Feather, which are not read; {_EXPORT}",
    rb"\x80[\x02-\x05]": "is a pickle, which is unsafe to load; save it as CSV or .npz",
}
_HISTORY = ["entityid", "state", "lastchanged"]  # Home Assistant's download
_HISTORY_ROWS = 1 << 24

_MOST_SAMPLES = 1 << 29  # three hours of one channel at 48 kHz
# How samples are kept: as 16-bit counts, unless that would lose some of their depth.
_DEEP = dict.fromkeys(("PCM_24", "PCM_32"), ("pcm32", 2.0**31))
_DEEP |= dict.fromkeys(("FLOAT", "DOUBLE"), ("full scale", 1.0))
_ENDLESS = b"\xf0\xff\xff\x7f"
_CHUNK = re.compile(rb"[ -~]{4}")
_NO_SOUND = re.compile(rb"ID3|TAG|\0*$")  # a tag, or room that the recorder never filled
# FFmpeg also knows playlists, which would have it open other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,aac,amr,caf,asf,matroska,wav,mp3,ogg"}
_TOO_LONG = f"has no end, or over {_MOST_SAMPLES:,} samples; export it in parts of an hour or less"


def read_tables(source: Source, options: ReadOptions) -> list[Table] | Recording:
    """A file's tables, or its recording where the format leaves nothing to decide."""
    with source.open() as file:
        start = file.read(200)
    for form, problem in _UNREAD.items():
        if re.match(form, start):
            raise UnreadError(problem)
    if source.suffix in _READERS:
        return _READERS[source.suffix](source, options)
    if not source.named and source.suffix not in sources.TEXT:
        raise UnreadError(f"is of a kind that is not read ({source.suffix}); {_EXPORT}")
    table = text_table(partial(read_lines, source, options.encoding), options)
    keys = [*map(key_of, table.headings[:8])]
    return [_held(table, [*map(keys.index, _HISTORY)]) if {*_HISTORY} <= {*keys} else table]


def _held(history: Table, places: list[int]) -> Table:
    """A table with a column for each entity and even rows, from a row for each change."""
    import pandas as pd

    blocks = [[rows.columns[at] for at in places] for rows in history.blocks()]
    entities, states, stamps = map(np.concatenate, zip(*blocks, strict=True))
    with parsing("a history with ISO times", "download it again"):
        moments = pd.to_datetime(stamps, utc=True, format="ISO8601")
        times = np.asarray((moments - moments.min()).total_seconds())
        order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
        names = dict.fromkeys(entities[np.isfinite(times)])
        own = {name: order[entities[order] == name] for name in names}
        waits = np.concatenate([np.diff(times[rows]) for rows in own.values()])
        waits = waits[waits > 0]
        step = float(f"{np.median(waits[waits < 1.5 * np.quantile(waits, 0.1)]):.2g}")
    began = max(times[rows[0]] for rows in own.values())
    if len(own) * (ended := times[order[-1]]) / step > _HISTORY_ROWS:
        raise BitgistError(f"would have over {_HISTORY_ROWS:,} values; download a shorter time")
    note(f"has a row for each change; each value is held, with a sample every {step:g} s")
    grid = np.arange(began + step / 2, ended + step, step)
    states = np.where(np.isin(states, ("unavailable", "unknown")), "", states)
    columns = [states[rows[np.searchsorted(times[rows], grid) - 1]] for rows in own.values()]
    return Table.of([*own], columns, 1 / step)


def _npy(source: Source, options: ReadOptions) -> list[Table] | Recording:
    labels = None
    for companion in source.companions:
        note(f"labels are taken from {companion.name}")
        labels = arrays.labels_of(_mapped(companion), None)
    # A file is mapped afresh for each block, or its pages would pile up.
    load = partial(_mapped, source) if source.path else partial(np.asarray, _mapped(source))
    return arrays.read(load, options, None, labels)


def _mapped(source: Source) -> Array:
    with parsing("a NumPy file", "save it again with numpy.save"), source.open() as file:
        with suppress(ValueError):
            array = np.load(source.path, "r") if source.path else np.load(io.BytesIO(file.read()))
            return np.asarray(array[...])
        # Its writer may have been stopped, which leaves the whole rows before that.
        file.seek(np.lib.format.MAGIC_LEN)
        shape, by_column, kind = np.lib.format.read_array_header_1_0(file)
        if by_column or kind.hasobject:
            raise ValueError("Python objects" if kind.hasobject else "no whole rows")
        data, size = file.read(), kind.itemsize * math.prod(shape[1:])
        note(f"is shorter than its header says; reading the {len(data) // size:,} rows it has")
        return np.frombuffer(data[: len(data) // size * size], kind).reshape(-1, *shape[1:])


def _npz(source: Source, options: ReadOptions) -> list[Table] | Recording:
    with parsing("a NumPy file", "save it again with numpy.savez"), source.open() as file:
        found = {key: np.asarray(array) for key, array in np.lib.npyio.NpzFile(file).items()}
    return arrays.read_named(found, options)


def _mat(source: Source, options: ReadOptions) -> list[Table] | Recording:
    from scipy.io import loadmat

    def variables(struct: dict[str, Any], above: str = "") -> Iterator[tuple[str, Array]]:
        for key, value in struct.items():
            name = re.sub(r"^X\d+_", "", key)  # MATLAB's name for the number of a recording
            if isinstance(value, dict):
                yield from variables(value, f"{name} " if above or len(own) > 1 else "")
            elif not key.startswith("__"):
                yield above + name, np.asarray(value)

    with parsing("a MAT-file up to version 7", "save it with -v7"), source.open() as file:
        loaded = loadmat(io.BytesIO(file.read()), simplify_cells=True)
        own = [key for key, value in loaded.items() if isinstance(value, dict)]
        found = list(variables(loaded))
    if len(dict(found)) < len(found):
        raise BitgistError("holds several recordings; save each in a file of its own")
    return arrays.read_named(dict(found), options)


def _workbook(source: Source, options: ReadOptions) -> list[Table]:
    """A table for each sheet, which is read as a CSV file is."""
    import pandas as pd

    with parsing("a workbook", "save its sheet as CSV"), source.open() as file:
        import python_calamine  # noqa: F401 (pandas would not say which module it lacks)

        book = pd.read_excel(
            file, None, header=None, dtype=object, engine="calamine", na_filter=False
        )
    tables = []
    for name, sheet in book.items():
        lines = split_lines(sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n"))
        with suppress(NoDataError):
            tables.append(replace(text_table(partial(iter, [lines]), options), name=str(name)))
    return tables


def _parquet(source: Source, options: ReadOptions) -> list[Table]:
    def blocks() -> Iterator[Rows]:
        with parsing("Parquet", "save it as CSV"), source.open() as file:
            for batch in parquet.ParquetFile(file).iter_batches(1 << 15):
                yield Rows.of(one.to_numpy(zero_copy_only=False) for one in batch.columns)

    with parsing("Parquet", "save it as CSV"), source.open() as file:
        from pyarrow import parquet

        schema = parquet.read_schema(file)
        if any(kind.num_fields for kind in schema.types):  # lists or records, as in JSON
            return documents.tables_in(parquet.read_table(file).to_pylist())
        return [Table(schema.names, blocks)]


def _series(source: Source, options: ReadOptions) -> list[Table] | Recording:
    """The text of Weka (.arff) and sktime (.ts): declarations, then `@data`, then examples."""
    text = whole_text(source, options.encoding)
    with parsing("in the form of Weka or sktime", "it needs a line @data, and rows below"):
        header, body = re.split(r"(?im)^\s*@data\s*$", text, maxsplit=1)
        lines = [line.strip() for line in body.split("\n") if line.strip()[:1] not in "%#"]
        if source.suffix == ".ts":
            labelled = bool(re.search(r"(?im)^@(class|target)label\s+true", header))
            rows = [re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line).split(":") for line in lines]
            return _examples([row if labelled else [*row, ""] for row in rows], options)
        if lines[0].startswith("{"):
            raise BitgistError("is sparse; save it with Weka's SparseToNonSparse filter")
        quote = '"' if '"' in body and "'" not in body else "'"
        lines = [line.replace("\t", "," if "," not in lines[0] else " ") for line in lines]
        cells = np.array([*csv.reader(lines, quotechar=quote, skipinitialspace=True)], object)
        names, kinds = zip(*_ATTRIBUTE.findall(header), strict=True)
        if kinds[0].lower() == "relational":  # a cell holds a line for each channel
            return _examples([[*row[0].split("\\n"), row[-1]] for row in cells], options)
        columns = [np.where(one == "?", "", one) for _, one in zip(names, cells.T, strict=True)]
    headings = [name.strip("'\"") for name in names]
    if kinds[-1].startswith("{") and "label" not in headings:  # Weka's class is the last
        headings[-1] = "label"
    return [Table.of(headings, columns, None)]


def _examples(rows: list[list[str]], options: ReadOptions) -> Recording:
    """The recording in rows that have a text of values for each channel, and then a label."""
    count, blocks = len(rows[0]) - 1, []
    for at, (*channels, label) in enumerate(rows):
        with parsing("equally long channels of numbers", f"mend example {at + 1}"):
            cells = [channel.replace("?", "nan").split(",") for channel in channels]
            values = np.array(cells, np.float64).reshape(count, len(cells[0])).T
        values = values[: 1 + np.flatnonzero(~np.isnan(values).all(axis=1)).max(initial=0)]
        labels = texts(np.array([label])).repeat(len(values))
        blocks.append(Samples(values, None, labels, None, np.full(len(values), at)))
    return Recording(*named(count, options.columns), blocks)


def _sound(source: Source, options: ReadOptions) -> Recording:
    blocks = _by_av(source) if source.suffix in sources.PHONE else _by_libsndfile(source)
    rate, channels, depth = next(blocks)
    unit, scale = _DEEP.get(depth, ("counts", FULL_SCALE))
    if averaged := channels > limits.CHANNELS:
        note(f"its {channels} channels are averaged, as a take holds {limits.CHANNELS} at most")
        channels = 1

    def scaled(values: Array) -> Samples:
        if not (np.abs(values) < 1e30).all():
            raise BitgistError("is damaged: some samples are no numbers; copy it again")
        values = values * scale
        if unit == "counts":  # a lossy codec overshoots
            values = values.round().clip(-scale, scale - 1)
        return Samples(values.mean(axis=1, keepdims=True) if averaged else values)

    usual = {1: ["audio"], 2: ["left", "right"]}.get(channels)
    names = options.columns or usual or [f"audio {at + 1}" for at in range(channels)]
    return Recording(named(channels, names)[0], [unit] * channels, map(scaled, blocks), rate)


def _by_libsndfile(source: Source) -> Iterator[Any]:
    """The rate, the channel count and the depth, and then blocks of samples."""
    import soundfile

    with parsing("audio that can be read", "export it again as WAV or FLAC"), ExitStack() as stack:
        file = stack.enter_context(source.open())
        # libsndfile, being C, would not pass on the errors of a damaged archive.
        if (header := _mended_header(file)) or not source.path:
            original, file = file, stack.enter_context(tempfile.TemporaryFile())
            original.seek(file.write(header))
            shutil.copyfileobj(original, file)
        file.seek(0)
        sound = stack.enter_context(soundfile.SoundFile(file))
        if not sound.frames:
            raise UnreadError("has no samples; export it again")
        if sound.frames * sound.channels > _MOST_SAMPLES:
            raise BitgistError(_TOO_LONG)
        if not header and re.search(r"data : \d+ \(should be", sound.extra_info):
            note("is shorter than its header says; reading what is there")
        yield float(sound.samplerate), sound.channels, sound.subtype
        while len(values := sound.read((1 << 18) // sound.channels, always_2d=True)):
            yield values


def _by_av(source: Source) -> Iterator[Any]:
    """The same as `_by_libsndfile`, for AAC and the other codecs of phones."""
    kind, remedy = "AAC or other sound from a phone", "convert it to WAV, as Audacity does"
    with source.open() as file, ExitStack() as stack:
        with parsing(kind, remedy, UnreadError):
            import av

            container = stack.enter_context(av.open(file, "r", container_options=_CONTAINERS))
            first = next(frames := container.decode(audio=0))
        yield float(first.sample_rate), first.layout.nb_channels, ""
        resampler, count = av.AudioResampler("fltp", first.layout, first.sample_rate, 1 << 15), 0
        with parsing(kind, remedy):
            for frame in chain([first], frames, [None]):  # None lets the last samples out
                for block in resampler.resample(frame):
                    if (count := count + block.samples * first.layout.nb_channels) > _MOST_SAMPLES:
                        raise BitgistError(_TOO_LONG)
                    yield block.to_ndarray().T.astype(np.float64)


def _mended_header(file: IO[bytes]) -> bytes:
    """An endless header for a WAV file whose recorder left the length too short, or else b""."""
    start, at = file.read(1 << 16), 12
    while at < len(start) and start[at : at + 4] != b"data":
        at += 8 + (int.from_bytes(start[at + 4 : at + 8], "little") + 1) // 2 * 2
    if not re.match(rb"(?s)RIFF....WAVE", start) or at >= len(start):
        return b""
    stated = int.from_bytes(start[at + 4 : at + 8], "little")
    after = file.seek(min(size := file.seek(0, 2), at + 8 + stated + stated % 2))
    rest = file.read(4096)
    chunk = _CHUNK.match(rest) and after + int.from_bytes(rest[4:8], "little") < size
    if not rest or chunk or (stated and _NO_SOUND.match(rest)):
        return b""
    note("its header gives no length, or too short a one; reading to the end of the file")
    return b"RIFF" + _ENDLESS + start[8 : at + 4] + _ENDLESS


_READERS: dict[str, Callable[[Source, ReadOptions], list[Table] | Recording]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mat": _mat,
    ".parquet": _parquet,
    **dict.fromkeys((".arff", ".ts"), _series),
    **dict.fromkeys((*sources.AUDIO, *sources.PHONE), _sound),
    **dict.fromkeys(sources.DOCUMENTS, documents.read_document),
    **dict.fromkeys(sources.WORKBOOKS, _workbook),
}
