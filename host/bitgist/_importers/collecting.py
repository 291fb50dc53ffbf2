"""The takes under some paths, whole or in pieces."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from bitgist._errors import BitgistError
from bitgist._folder.takes import Piece, Take, checked_label
from bitgist._importers.admitting import SpooledTake, gather
from bitgist._importers.annotations import annotate, with_spans
from bitgist._importers.cutting import cut
from bitgist._importers.labels import is_generic, label_sources
from bitgist._importers.sensors import recordings_of
from bitgist._importers.sources import (
    NoDataError,
    Source,
    UnreadError,
    bundled,
    file_at,
    find_files,
)
from bitgist._importers.table import ReadOptions
from bitgist._words import about, counted, note


def read_takes(paths: Sequence[Path], options: ReadOptions) -> Iterator[Take]:
    return (one.whole() for one in read_spooled(paths, options, None))


def read_spooled(
    paths: Sequence[Path], options: ReadOptions, spool: IO[bytes] | None
) -> Iterator[SpooledTake]:
    """The takes, with their samples in a temporary file if one is given."""
    given = options.label is not None and checked_label(options.label)
    labels: dict[str, str] = {}
    read: list[Source] = []
    for source in (sources := _sources(paths, options)):
        with about(source.name):
            found = takes_of(source, options, spool)
            for label in {one.take.label for one in found}:
                if (other := labels.setdefault(label.casefold(), label)) != label:
                    note(f"{label!r} and {other!r} are kept as different labels")
        by_place = not given and any(one.take.label == source.label for one in found)
        if by_place and source.remark and options.needs_labels:
            note(source.remark)
        read += [source] * bool(found)
        yield from found
    by_place = not given and any(one.label.casefold() in labels for one in read)
    _check_skipped(sources, read, options.needs_labels and by_place)


def stream_takes(paths: Sequence[Path], options: ReadOptions) -> Iterator[Piece]:
    """The rows of `read_takes`, and those with no label, in a few megabytes of memory."""
    previous = None
    for source in (sources := _sources(paths, options)):
        pieces = _pieces(source, options)
        next_piece = about(source.name)(next)  # so that the name is on no note of the caller's
        while found := next_piece(pieces, None):
            key, take = found
            take = replace(take, label=options.label or take.label or source.label)
            yield Piece(take, previous == (source, key))
            previous = source, key
    _check_skipped(sources, [previous[0]] if previous else [], False)


def _sources(paths: Sequence[Path], options: ReadOptions) -> list[Source]:
    """The recordings of the part that is asked for, each with its label and group."""
    sets = find_files(paths)
    files = [one for own in sets for one in own]
    if "." in options.label_from and os.path.isfile(table := Path(options.label_from)):
        files.append(file_at(table, (table.name,), aside=True))
        options = replace(options, label_from="")
    kept = {*annotate(files, options)}
    sets = [bundled([one for one in own if one in kept], options.part) for own in sets]
    label_sources([one for own in sets for one in own], options)
    sources = []
    for own in sets:
        if len(parts := {one.part for one in own}) > 1:
            part = options.part if options.part in parts else "validation"
            note(f"{own[0].parts[0]}: comes split; reading the {part} part")
        sources += [one for one in own if len(parts) < 2 or one.part == part]
    return sources


def _pieces(source: Source, options: ReadOptions) -> Iterator[tuple[object, Take]]:
    """The pieces of a file, each with a key for its take. A file with none may be skipped."""
    try:
        recordings = recordings_of(source, options)
        by_table = source.origin in ("name", "file") and any(one.label for one in recordings)
        for at, one in enumerate(recordings):
            one.label = (one.label or source.label) if by_table else ""
            if source.spans and options.needs_labels and options.label_from in ("", "track"):
                one = with_spans(one, source, options.rate)
            yield from (((at, number), take) for number, take in cut(one, source, options))
    except NoDataError as error:
        if source.named:
            raise
        source.skipped = error
        note(f"skipped, as it {error if type(error) is UnreadError else str(error).split(';')[0]}")
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError):
        raise BitgistError("is damaged or cut short; copy it again") from None


def _check_skipped(sources: list[Source], read: list[Source], classes: bool) -> None:
    """Refuse if nothing was read, or if all the files of one of the `classes` were skipped."""
    labels, kinds = {one.label for one in read}, {(one.suffix, len(one.parts)) for one in read}
    for one in (one for one in sources if one.skipped):
        alike = one.folders and (one.suffix, len(one.parts)) in kinds
        if (unread := type(one.skipped) is UnreadError) and not read:
            raise BitgistError(f"{one.name} {one.skipped}")
        named = one.label.isdigit() or not is_generic(one.label)
        if classes and named and one.label not in labels and (alike or unread):
            raise BitgistError(
                f"{one.name} {one.skipped}. No other file is labelled {one.label!r}; to go on "
                "without that class, move its files away"
            )
    if not read:
        raise BitgistError("none of those files holds a recording; see the notes above")


def takes_of(source: Source, options: ReadOptions, spool: IO[bytes] | None) -> list[SpooledTake]:
    """A file's takes, but for single rows that were cut off from the rest, as by a wrong time."""
    found = _labelled(gather(_pieces(source, options), spool), source, options)
    scraps = sum(one.take.rows == 1 and not one.take.vectors for one in found)
    if not scraps or len(found) == 1:
        return found
    if 2 * scraps > sum(one.take.rows for one in found):
        raise BitgistError(
            "changes its label, sensor or subject from one row to the next; give each "
            "recording's rows together, all labelled, or --vectors if each row is an example"
        )
    note(f"skipped {counted(scraps, 'single row')} between two cuts")
    return [one for one in found if one.take.rows > 1]


def _labelled(found: list[SpooledTake], source: Source, options: ReadOptions) -> list[SpooledTake]:
    """The takes with their labels: from a flag, else from inside the file, else from its place."""
    own, given = {one.take.label for one in found}, options.label
    if not given and (own == {""} or options.label_from == source.origin):
        if options.label_from in ("column", "track"):
            raise BitgistError(f"has no {options.label_from} of labels")
        if not (given := source.label):
            note(f"skipped, as no table gives it a {source.origin!r}")
            return []
        if source.doubt and options.needs_labels:
            raise BitgistError(source.doubt)
    elif given and len(own) > 1:
        note(f"--label overrides its {len(own):,} labels")
    kept = [one for one in found if one.take.label or (given and not source.spans) or own == {""}]
    if unlabelled := sum(one.take.rows for one in found) - sum(one.take.rows for one in kept):
        note(f"skipped {counted(unlabelled, 'row')} whose label is empty")
    try:
        return [one.describe(label=checked_label(given or one.take.label)) for one in kept]
    except BitgistError as error:
        raise BitgistError(f"cannot be labelled: {error}, or give --label") from None
