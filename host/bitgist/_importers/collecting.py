"""The takes under some paths, whole or in pieces: one recording for each table or device."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from bitgist._errors import BitgistError
from bitgist._folder.takes import Piece, Take, checked_label
from bitgist._importers.admitting import SpooledTake
from bitgist._importers.annotations import annotate, with_spans
from bitgist._importers.cutting import cut
from bitgist._importers.formats import read_tables
from bitgist._importers.labels import is_generic, label_sources
from bitgist._importers.recordings import recordings_of
from bitgist._importers.sensors import (
    is_gyroscope,
    is_sensor,
    join,
)
from bitgist._importers.sources import Source, aside, bundled, find_files
from bitgist._importers.table import NoDataError, ReadOptions, UnreadError, naming
from bitgist._words import Notify, counted

FILE_BYTES = 1 << 30  # of samples held from one file
FILE_TAKES = 200_000


def read_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Take]:
    return (one.whole() for one in read_spooled(paths, options, notify, None))


def read_spooled(
    paths: Sequence[Path], options: ReadOptions, notify: Notify, spool: IO[bytes] | None
) -> Iterator[SpooledTake]:
    """The takes of `read_takes`, with their samples in a temporary file if one is given."""
    given = options.label is not None and checked_label(options.label)
    labels: dict[str, str] = {}
    read: list[Source] = []
    skipped: dict[Source, NoDataError] = {}
    for source in _sources(paths, options, notify):
        found = gather(_pieces(source, options, notify, skipped), source.name, spool)
        found = _without_scraps(_labelled(found, source, options, notify), source, notify)
        for label in {one.take.label for one in found}:
            if (other := labels.setdefault(label.casefold(), label)) != label:
                notify(f"{source.name}: {label!r} and {other!r} are kept as different labels")
        read += [source] * bool(found)
        yield from found
    by_place = any(one.label.casefold() in labels for one in read) and not given
    _check_skipped(skipped, read, options.needs_labels and by_place)


def stream_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Piece]:
    """The rows of `read_takes`, and those with no label, in a few megabytes of memory."""
    previous = None
    skipped: dict[Source, NoDataError] = {}
    for source in _sources(paths, options, notify):
        for number, take in _pieces(source, options, notify, skipped):
            if options.label or not take.label:
                take = replace(take, label=options.label or source.label)
            yield Piece(take, previous == (source, number))
            previous = source, number
    _check_skipped(skipped, [previous[0]] if previous else [], False)


def _sources(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> list[Source]:
    """The recordings of the part that is asked for, each with its label and group."""
    sets = find_files(paths, notify)
    files = [one for own in sets for one in own]
    if "." in options.label_from and os.path.isfile(options.label_from):
        files.append(aside(Path(options.label_from)))
        options = replace(options, label_from="")
    kept = {*annotate(files, options, notify)}
    sets = [bundled([one for one in own if one in kept], options, notify) for own in sets]
    label_sources([one for own in sets for one in own], options)
    sources = []
    for own in sets:
        parts = {one.part or "train" for one in own}
        if len(parts) > 1:
            part = options.part if options.part in parts else "validation"
            notify(f"{own[0].parts[0]}: comes split; reading the {part} part")
        sources += [one for one in own if len(parts) < 2 or (one.part or "train") == part]
    return sources


def _pieces(
    source: Source, options: ReadOptions, notify: Notify, skipped: dict[Source, NoDataError]
) -> Iterator[tuple[int, Take]]:
    """The numbered pieces of one file and those of its other sensors. Adds to `skipped`."""

    def note(text: str) -> None:
        notify(f"{source.name}: {text}")

    if show := options.show:
        options = replace(options, show=lambda _, columns: show(source.name, columns))
    files = [source, *source.companions] if source.sensor else [source]
    with naming(source.name):
        try:
            tables = (read_tables(file, options, note) for file in files)
            found = [one for own in tables for one in recordings_of(own, options, note)]
            if len(found) > len(files) > 1:
                raise BitgistError("has several recordings for each sensor; import one file")
            if len(files) > 1:
                found = [join(zip((file.sensor for file in files), found, strict=True), note)]
            elif source.sensor and (is_sensor(source.stem) or is_gyroscope(source.sensor)):
                found = [join([(source.sensor, one)], note) for one in found]
            if source.spans and options.needs_labels and options.label_from in ("", "track"):
                found = [with_spans(one, source, options.rate, note) for one in found]
            yield from cut(found, source, options, note)
        except NoDataError as error:
            if source.named:
                raise
            skipped[source] = error
            cause = str(error) if isinstance(error, UnreadError) else str(error).partition(";")[0]
            note(f"skipped, as it {cause}")
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError):
            raise BitgistError("is damaged or cut short; copy it again") from None


def _check_skipped(skipped: dict[Source, NoDataError], read: list[Source], classes: bool) -> None:
    """Refuse if nothing was read, or if all the files of one of the `classes` were skipped."""
    labels, kinds = {one.label for one in read}, {(one.suffix, len(one.parts)) for one in read}
    for one, error in skipped.items():
        alike = one.folders and (one.suffix, len(one.parts)) in kinds
        if isinstance(error, UnreadError) and not read:
            raise BitgistError(f"{one.name} {error}")
        named = one.label.isdigit() or not is_generic(one.label)
        if classes and named and one.label not in labels and (alike or type(error) is UnreadError):
            raise BitgistError(
                f"{one.name} {error}. No other file is labelled {one.label!r}; to go on without "
                "that class, move its files away"
            )
    if not read:
        raise BitgistError("none of those files holds a recording; see the notes above")


def gather(
    pieces: Iterable[tuple[int, Take]], name: str, spool: IO[bytes] | None = None
) -> list[SpooledTake]:
    found: dict[int, SpooledTake] = {}
    size = 0
    for number, take in pieces:
        size += found.setdefault(number, SpooledTake(take, spool)).add(take)
        if size > FILE_BYTES or len(found) > FILE_TAKES:
            raise BitgistError(
                f"{name} holds over {FILE_BYTES >> 30} GB of samples or {FILE_TAKES:,} takes; "
                "import a part of it (`bitgist sketch` reads files of any size)"
            )
    return list(found.values())


def _labelled(
    found: list[SpooledTake], source: Source, options: ReadOptions, notify: Notify
) -> list[SpooledTake]:
    """The takes with their labels: from a flag, else from inside the file, else from its place."""
    own, given = {one.take.label for one in found}, options.label
    if not given and (own == {""} or options.label_from == source.origin):
        if options.label_from in ("column", "track"):
            raise BitgistError(f"{source.name} has no {options.label_from} of labels")
        if not source.label:
            notify(f"{source.name}: skipped, as no table gives it a {source.origin!r}")
            return []
        if source.doubt and options.needs_labels:
            raise BitgistError(f"{source.name} {source.doubt}")
        if source.remark and options.needs_labels:
            notify(source.remark)
        given = source.label
    elif given and len(own) > 1:
        notify(f"{source.name}: --label overrides its {len(own):,} labels")
    try:
        labels = {label: checked_label(given or label) for label in own if label or own == {""}}
        labels |= {"": checked_label(given)} if given and not source.spans else {}
    except BitgistError as error:
        raise BitgistError(f"{source.name}: {error}, or give --label") from None
    if unlabelled := sum(one.take.rows for one in found if one.take.label not in labels):
        notify(f"{source.name}: skipped {counted(unlabelled, 'row')} whose label is empty")
    return [one.describe(label=labels[one.take.label]) for one in found if one.take.label in labels]


def _without_scraps(found: list[SpooledTake], source: Source, notify: Notify) -> list[SpooledTake]:
    """The takes but for single rows that were cut off from the rest, as by a wrong time."""
    scraps = sum(one.take.rows == 1 and not one.take.vectors for one in found)
    if not scraps or len(found) == 1:
        return found
    if 2 * scraps > sum(one.take.rows for one in found):
        raise BitgistError(
            f"{source.name} changes its label, sensor or subject from one row to the next; give "
            "each recording's rows together, all labelled, or --vectors if each row is an example"
        )
    notify(f"{source.name}: skipped {counted(scraps, 'single row')} between two cuts")
    return [one for one in found if one.take.rows > 1]
