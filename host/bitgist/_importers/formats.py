"""Step 1: a file's bytes to tables, by one reader for each format."""

import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import IO, Any

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import named
from bitgist._folder.takes import FULL_SCALE
from bitgist._importers import arrays, documents
from bitgist._importers.sources import AUDIO, DOCUMENTS, WORKBOOKS, Source
from bitgist._importers.table import (
    BLOCK_VALUES,
    NoDataError,
    ReadOptions,
    Recording,
    Rows,
    Samples,
    Table,
    cells_of,
    parsing,
    table_of,
    texts,
)
from bitgist._importers.text import read_lines, split_lines, text_table, whole_text
from bitgist._words import Notify
from bitgist_shared import limits

MOST_VALUES = 1 << 29  # three hours of one channel at 48 kHz

# How samples are kept: as 16-bit counts, unless that would lose some of their depth.
_DEEP = {
    "PCM_24": ("pcm32", 2.0**31),
    "PCM_32": ("pcm32", 2.0**31),
    "FLOAT": ("full scale", 1.0),
    "DOUBLE": ("full scale", 1.0),
}
_ENDLESS = b"\xf0\xff\xff\x7f"
_CHUNK = re.compile(rb"[ -~]{4}")
_NO_SOUND = re.compile(rb"ID3|TAG|\0*$")  # a tag, or room that the recorder never filled

_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\S+)""")
_UNREAD = {
    (".pkl", ".pickle"): "is a pickle, which is unsafe to load; save it as CSV or .npz",
    (".m4a", ".aac"): "is AAC audio; convert it to WAV",
    (".numbers", ".feather", ".h5", ".hdf5", ".sqlite"): "is not read; save it as CSV",
}


def read_audio(source: Source, options: ReadOptions, notify: Notify) -> Recording:
    blocks = _decoded(source, notify)
    rate, channels, unit = next(blocks)
    if channels > limits.CHANNELS:
        notify(f"its {channels} channels are averaged, as a take holds {limits.CHANNELS} at most")
        channels, blocks = 1, (values.mean(axis=1, keepdims=True) for values in blocks)
    usual = {1: ["audio"], 2: ["left", "right"]}.get(channels)
    names = options.columns or usual or [f"audio {at + 1}" for at in range(channels)]
    return Recording(named(channels, names)[0], [unit] * channels, map(Samples, blocks), rate)


def _decoded(source: Source, notify: Notify) -> Iterator[Any]:
    """The rate, channel count and unit, and then blocks of samples."""
    import soundfile

    with parsing("audio that can be read", "export it again as WAV or FLAC"), ExitStack() as stack:
        file = stack.enter_context(source.open())
        # libsndfile, being C, would not pass on the errors of a damaged archive.
        if (header := _mended_header(file, notify)) or not source.path:
            original, file = file, stack.enter_context(tempfile.TemporaryFile())
            original.seek(file.write(header))
            shutil.copyfileobj(original, file)
        file.seek(0)
        sound = stack.enter_context(soundfile.SoundFile(file))
        if not sound.frames:
            raise NoDataError("has no samples; export it again")
        if sound.frames * sound.channels > MOST_VALUES:
            raise BitgistError(
                f"has no end, or over {MOST_VALUES:,} samples; export it again, in parts of an "
                "hour or less"
            )
        unit, scale = _DEEP.get(sound.subtype, ("counts", FULL_SCALE))
        if not header and re.search(r"data : \d+ \(should be", sound.extra_info):
            notify("is shorter than its header says; reading what is there")
        yield float(sound.samplerate), sound.channels, unit
        while len(values := sound.read(BLOCK_VALUES // sound.channels, always_2d=True)):
            if not (np.abs(values) < 1e30).all():
                raise BitgistError("is damaged: some samples are no numbers; copy it again")
            values *= scale
            # A lossy codec overshoots.
            yield values.round().clip(-scale, scale - 1) if unit == "counts" else values


def _mended_header(file: IO[bytes], notify: Notify) -> bytes:
    """A recorder that loses power leaves 0 in its WAV header, or the length that it last wrote."""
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
    notify("its header gives no length, or too short a one; reading to the end of the file")
    return b"RIFF" + _ENDLESS + start[8 : at + 4] + _ENDLESS


def read_tables(source: Source, options: ReadOptions, notify: Notify) -> list[Table] | Recording:
    """A recording at once where the format leaves nothing to decide."""
    for suffixes, problem in _UNREAD.items():
        if source.suffix in suffixes:
            raise BitgistError(problem)
    if source.suffix in _READERS:
        return _READERS[source.suffix](source, options, notify)
    return [text_table(partial(read_lines, source.open, options.encoding, notify), options, notify)]


def _extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise BitgistError(
            f'needs a reader that is not installed; run `pip install ".[{extra}]"` in the folder '
            "of bitgist's source, or save it as CSV"
        ) from None


def _workbook(source: Source, options: ReadOptions, notify: Notify) -> list[Table]:
    """People lay out a sheet as they do a CSV file, so it is read as one."""
    import pandas as pd

    _extra("python_calamine", "excel")
    with parsing("a workbook", "save its sheet as CSV"), source.open() as file:
        book = pd.read_excel(
            file, None, header=None, dtype=object, engine="calamine", na_filter=False
        )
    tables = []
    for name, sheet in book.items():
        lines = split_lines(sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n"))
        with suppress(NoDataError):
            tables.append(replace(text_table(partial(iter, [lines]), options, notify), name=name))
    return tables


def _parquet(source: Source, options: ReadOptions, notify: Notify) -> list[Table]:
    parquet = _extra("pyarrow.parquet", "parquet")

    def blocks(_: object) -> Iterator[Rows]:
        with parsing("a Parquet file", "export it again"), source.open() as file:
            for batch in parquet.ParquetFile(file).iter_batches(1 << 15):
                columns = [cells_of(one.to_numpy(zero_copy_only=False)) for one in batch.columns]
                yield Rows(columns, 1 + np.arange(len(batch)))

    with parsing("a Parquet file", "export it again"), source.open() as file:
        schema = parquet.read_schema(file)
        if any(kind.num_fields for kind in schema.types):  # lists or records, as in JSON
            return documents.tables_in(parquet.read_table(file).to_pylist())
        return [Table(schema.names, blocks)]


def _series(source: Source, options: ReadOptions, notify: Notify) -> list[Table] | Recording:
    """The text of Weka (.arff) and sktime (.ts): declarations, then `@data`, then examples."""
    import pandas as pd

    text = whole_text(source.open, options.encoding, notify)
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
        data = io.StringIO("\n".join(lines).replace("\t", "," if "," not in lines[0] else " "))
        form = {"quotechar": quote, "skipinitialspace": True, "na_filter": False}
        cells = pd.read_csv(data, header=None, dtype=object, **form).to_numpy()  # type: ignore[call-overload]
        names, kinds = zip(*_ATTRIBUTE.findall(header), strict=True)
        if kinds[0].lower() == "relational":  # a cell holds a line for each channel
            return _examples([[*row[0].split("\\n"), row[-1]] for row in cells], options)
        columns = [np.where(one == "?", "", one) for _, one in zip(names, cells.T, strict=True)]
    headings = [name.strip("'\"") for name in names]
    if kinds[-1].startswith("{") and "label" not in headings:  # Weka's class is the last
        headings[-1] = "label"
    return [table_of(headings, columns)]


def _examples(rows: list[list[str]], options: ReadOptions) -> Recording:
    """Each row has a text of values for each channel, and then its label."""

    def blocks() -> Iterator[Samples]:
        for at, (*channels, label) in enumerate(rows):
            with parsing("equally long channels of numbers", f"mend example {at + 1}"):
                cells = [channel.replace("?", "nan").split(",") for channel in channels]
                values = np.array(cells, np.float64).reshape(len(rows[0]) - 1, len(cells[0])).T
            values = values[: 1 + np.flatnonzero(~np.isnan(values).all(axis=1)).max(initial=0)]
            labels = texts(np.array([label])).repeat(len(values))
            yield Samples(values, None, labels, None, np.full(len(values), at))

    return Recording(*named(len(rows[0]) - 1, options.columns), blocks())


_READERS: dict[str, Callable[[Source, ReadOptions, Notify], list[Table] | Recording]] = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".parquet": _parquet,
    **dict.fromkeys((".arff", ".ts"), _series),
    **dict.fromkeys(AUDIO, read_audio),
    **dict.fromkeys(DOCUMENTS, documents.read_document),
    **dict.fromkeys(WORKBOOKS, _workbook),
}
