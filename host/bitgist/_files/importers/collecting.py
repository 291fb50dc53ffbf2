"""The takes under some paths, whole or in pieces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitgist._errors import BitgistError
from bitgist._files.importers.notes import counted
from bitgist._files.importers.pieces import source_pieces
from bitgist._files.importers.reading import Notify, Piece, ReadOptions
from bitgist._files.importers.sources import Source, find_sources
from bitgist._files.takes import Take, checked_label, compact

FILE_BYTES = 1 << 30  # of samples held from one file
FILE_TAKES = 200_000

_NOTHING = "none of those files holds a recording; see the notes above, or check the path"


def read_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Take]:
    given = None if options.label is None else checked_label(options.label)
    sources = find_sources(paths, options, notify)
    labels: dict[str, str] = {}
    numbered = []
    for source in sources:
        takes = whole_takes(source_pieces(source, options, notify), source.name)
        takes = _without_scraps(_labelled(takes, source, given, notify), source, notify)
        for label in {take.label for take in takes}:
            if (other := labels.setdefault(label.casefold(), label)) != label:
                notify(f"{source.name}: {label!r} and {other!r} are kept as different labels")
        if takes and not given and takes[0].label == source.stem and source.stem.isdigit():
            numbered.append(source)
        yield from takes
    if not labels:
        raise BitgistError(_NOTHING)
    if numbered:
        notify(
            f"{numbered[0].name}: labelled {numbered[0].stem!r}, after the file; to label files "
            "by their folder, give the folder above it, or --label"
        )


def stream_takes(paths: Sequence[Path], options: ReadOptions, notify: Notify) -> Iterator[Piece]:
    """The rows of `read_takes`, and those with no label, in a few megabytes of memory."""
    previous = None
    for at, source in enumerate(find_sources(paths, options, notify)):
        for number, take in source_pieces(source, options, notify):
            if options.label or not take.label:
                take = replace(take, label=options.label or source.label)
            yield Piece(take, previous == (at, number))
            previous = at, number
    if previous is None:
        raise BitgistError(_NOTHING)


def whole_takes(pieces: Iterable[tuple[int, Take]], name: str) -> list[Take]:
    firsts: dict[int, Take] = {}
    parts: dict[int, list[np.ndarray]] = {}
    size = 0
    for number, take in pieces:
        assert take.samples is not None
        samples = compact(take.samples)
        firsts.setdefault(number, replace(take, samples=samples))
        parts.setdefault(number, []).append(samples)
        size += samples.nbytes
        if size > FILE_BYTES or len(firsts) > FILE_TAKES:
            raise BitgistError(
                f"{name} holds over {FILE_BYTES >> 30} GB of samples or {FILE_TAKES:,} takes; "
                "import a part of it (`bitgist sketch` reads files of any size)"
            )
    return [
        take
        if len(parts[number]) == 1
        else replace(take, samples=np.concatenate(parts.pop(number)))
        for number, take in firsts.items()
    ]


def _labelled(takes: list[Take], source: Source, given: str | None, notify: Notify) -> list[Take]:
    found = {take.label for take in takes}
    if given:
        if len(found) > 1:
            notify(f"{source.name}: --label overrides its {len(found):,} labels")
        labels = dict.fromkeys(found, given)
    else:
        try:
            labels = {label: checked_label(label) for label in found if label}
            if found == {""}:
                labels[""] = checked_label(source.label)
        except BitgistError as error:
            raise BitgistError(f"{source.name}: {error}, or give --label") from None
    if unlabelled := sum(take.rows for take in takes if take.label not in labels):
        notify(f"{source.name}: skipped {counted(unlabelled, 'row')} whose label is empty")
    return [replace(take, label=labels[take.label]) for take in takes if take.label in labels]


def _without_scraps(takes: list[Take], source: Source, notify: Notify) -> list[Take]:
    """One row cut off from the rest, as by a wrong time, is no recording."""
    scraps = sum(take.rows == 1 and not take.vectors for take in takes)
    if not scraps or len(takes) == 1:
        return takes
    if 2 * scraps > sum(take.rows for take in takes):
        raise BitgistError(
            f"{source.name} changes its label, sensor or subject from one row to the next; give "
            "each recording's rows together, all labelled, or --vectors if each row is an example"
        )
    notify(f"{source.name}: skipped {counted(scraps, 'single row')} between two cuts")
    return [take for take in takes if take.rows > 1]
