"""Files that describe recordings: tables that name them, and tracks of labelled spans."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, words
from bitgist._importers.columns import one_spelling, role_of_name
from bitgist._importers.labels import is_generic, without_numbers
from bitgist._importers.sources import SPLITS, TEXT, Source, Span, parsing
from bitgist._importers.table import ReadOptions, Recording, Samples
from bitgist._importers.text import split_lines, whole_text
from bitgist._words import about, counted, note, quietly

Index = dict[str, list[Source]]  # by the file's name, with and without its suffix

_LISTING = (*TEXT, ".json", ".jsonl")
_GLANCE = 1024  # bytes in which a table must name a file
_CELL = re.compile(r"[^,;\t\r\n\"/\\]+")
_TRACK_WORD = re.compile(r"(?i)[ _.-]*(labels?|annotations?|track|spans|segments)[ \d]*$")
_EDGE = re.compile(r"(\d{1,15}[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?")
_STARTS, _ENDS = {"start", "begin", "onset", "from"}, {"end", "stop", "offset", "to"}
_IN_ROWS = {"sample", "samples", "index", "idx", "row", "frame"}


def annotate(sources: list[Source], options: ReadOptions) -> list[Source]:
    """The recordings among these files, with the facts and spans that the others give them."""
    index: Index = defaultdict(list)
    for one in sources:
        for name in {one.parts[-1], one.parts[-1].rpartition(".")[0]} if not one.aside else ():
            index[name].append(one)
    recordings = []
    for one in sources:
        with about(one.name):
            if one.suffix == ".labels":
                _read_impulse_labels(one, index)
            elif one.suffix in _LISTING and len(sources) > 1 and _describes(one, index, options):
                note("describes other files, and is no recording")
            elif not one.aside:
                recordings.append(one)
    if any(one.suffix == ".labels" for one in sources) and any(one.facts for one in recordings):
        for one in recordings:  # Edge Impulse names the samples that it does not list by label
            one.facts.setdefault("label", one.stem)
    return recordings


def _named(path: str, index: Index, near: Source) -> Source | None:
    """The file that a path means: of several, the one with most of its folders, or the nearest."""
    *folders, name = re.split(r"[/\\]", path.strip())

    def fit(one: Source) -> tuple[int, int]:
        return len({*folders} & {*one.parts[:-1]}), len({*near.parts[:-1]} & {*one.parts[:-1]})

    return max((one for one in index.get(name, ()) if one is not near), key=fit, default=None)


def _read_impulse_labels(source: Source, index: Index) -> None:
    """Edge Impulse's info.labels and structured_labels.labels. A span includes its last row."""
    with parsing("a list of labels", "delete it"), source.open() as file:
        document = json.load(file)
        entries = [(one["path"], one["label"]) for one in document.get("files", ())]
        entries += [(k, {"labels": v}) for k, v in document.get("structuredLabels", {}).items()]
        for path, label in entries:
            if (one := _named(path, index, source)) and "label" in label:
                one.facts["label"] = str(label["label"])
            elif one:
                one.spans = [
                    Span(int(span["startIndex"]), int(span["endIndex"]) + 1, str(span["label"]))
                    for span in label.get("labels", ())
                ]


def _describes(source: Source, index: Index, options: ReadOptions) -> bool:
    """Whether this is a track or a table of files. If so, those files are given what it says."""
    name, twin, rows = source.parts[-1].rpartition(".")[0], _twin(source, index), []
    # A file that cannot be read is reported when it is tried as a recording.
    with suppress(BitgistError), parsing("a table", ""), quietly(), source.open() as file:
        cells = _CELL.findall(file.read(_GLANCE).replace(b"\0", b"").decode(errors="replace"))
        names = {cell.strip() for cell in cells} | {cell.split(" ")[0] for cell in cells}
        names = {one for one in names if one in index and one != name}
        # Numbers are in every table, so they name files only beside a heading for labels.
        if name.isdigit() or "label" not in map(role_of_name, cells[:9]):
            names = {one for one in names if not one.isdigit()}
        if (twin or names) and sum(bool(axis_of(cell)) for cell in cells[:16]) < 2:
            rows = _rows(whole_text(source, options.encoding))
    return bool(rows and ((twin and _read_track(rows, twin)) or _read_list(rows, index, source)))


def _twin(source: Source, index: Index) -> Source | None:
    """The recording that this file is named after, as a track is, or the only one there is."""
    name = source.parts[-1].rpartition(".")[0]
    bare = _TRACK_WORD.sub("", name)
    said = bare != name or any(map(_TRACK_WORD.fullmatch, source.folders))
    found = index.get(bare, []) if bare else [*{one for own in index.values() for one in own}]
    found = [one for one in found if one is not source and (said or one.suffix != source.suffix)]
    return _named(found[0].parts[-1], index, source) if found and (bare or not found[1:]) else None


def _rows(text: str) -> list[list[str]]:
    """Equally long rows, from delimited text or from JSON with a record or label for each file."""
    if text.lstrip()[:1] in "[{":
        found = json.loads(f"[{','.join(text.splitlines())}]" if "}\n{" in text else text)
        if isinstance(found, dict):
            return [[name, label] for name, label in found.items() if isinstance(label, str)]
        return [[*found[0]], *([str(record.get(key, "")) for key in found[0]] for record in found)]
    lines = [line + "\n" for line in split_lines(text).texts]
    marks = (mark for mark in "\t;,|" if 2 * sum(mark in line for line in lines) >= len(lines))
    cells = csv.reader(lines, delimiter=next(marks, " "))
    rows = [[" ".join(cell.split()) for cell in row] for row in cells]
    # Titles have one cell, and Audacity puts a span's frequencies after a backslash.
    rows = [row for row in rows if sum(map(bool, row)) > 1 and row[0] != "\\"]
    width = max(map(len, rows))
    return [row + [""] * (width - len(row)) for row in rows]


def _spans(headings: list[str], rows: list[list[str]]) -> list[Span]:
    """The rows as spans, if most have a start and an end under such headings."""
    heads = [{*words(heading)} for heading in headings]
    places = [at for edge in (_STARTS, _ENDS) for at, own in enumerate(heads) if own & edge]
    if len(places) != 2:
        return []
    unit = None if heads[places[0]] & _IN_ROWS else 1e-3 if "ms" in heads[places[0]] else 1.0
    others = [at for at in range(len(headings)) if at not in places]
    labels = [at for at in others if role_of_name(headings[at]) == "label"][:1] or others[-1:]
    spans, faults = [], []
    for row in rows:
        start, end = (row[at].replace(",", ".") for at in places)
        if _EDGE.fullmatch(start) and _EDGE.fullmatch(end) and float(start) <= float(end):
            spans.append(Span(float(start), float(end), "".join(row[at] for at in labels), unit))
        else:
            faults.append(row)
    if faults and len(spans) > len(faults) and not all(_EDGE.fullmatch(one.label) for one in spans):
        raise BitgistError(f"has a span with no start or end ({' '.join(faults[0])[:60]}); mend it")
    return [] if faults else spans


def _read_track(table: list[list[str]], recording: Source) -> bool:
    """Audacity's start, end and text, or the same under headings."""
    first = next((at for at, row in enumerate(table) if [*filter(_EDGE.fullmatch, row)][1:]), 0)
    rows, headings = table[first:], table[first - 1] if first else []
    if not (spans := _spans(headings, rows)):
        whole = all(cell.isdigit() for row in rows for cell in row)
        above = table[:first] if first and sum(map(bool, headings)) > 2 else []
        if not whole and not any(any(row[3:]) for row in rows):
            spans = _spans(["start", "end", "label"][: len(rows[0])], above + rows)
    if not spans or any(re.fullmatch(r"-?\d*[.,]\d+", one.label) for one in spans):
        return False
    texts = one_spelling(np.array([one.label for one in spans], object), {}).tolist()
    counts = [re.fullmatch(r"(\D*)(\d+)", text) for text in texts]
    if all(one and int(one[2]) == at for at, one in enumerate(counts, 1)):
        texts = ["" if is_generic(_TRACK_WORD.sub("", text)) else text for text in texts]
    numbered = sum(bool(one and one[1]) for one in counts)
    if 2 * numbered > len({*texts}) == len(texts) > 1:
        texts = without_numbers(texts, insist=True)  # clap 1, clap 2, snap 1
    recording.spans = [one._replace(label=text) for one, text in zip(spans, texts, strict=True)]
    return True


def _read_list(rows: list[list[str]], index: Index, source: Source) -> bool:
    """A table with a column of file names: a row for each file, or for each span of one."""
    width = len(rows[0])
    named = [[_named(cell, index, source) for cell in cells] for cells in zip(*rows, strict=True)]
    at = max(range(width), key=lambda at: len({id(one) for one in named[at] if one}))
    # The header is above the first file's name, perhaps with titles or merged headings over it.
    first = next((n for n, row in enumerate(rows) if named[at][n] or "." in row[at]), 0)
    plain = ["label" if width == 2 else f"column{n + 1}" for n in range(width)]
    above = rows[:first][:9] or [plain]
    headings = max(above, key=lambda row: sum(map(bool, map(role_of_name, row))) + all(row))
    pairs = [(one, row) for one, row in zip(named[at], rows, strict=True) if one]
    repeats = len({id(one) for one, _ in pairs}) < len(pairs)
    # With one row a file, start and end tell where the clip was cut from.
    spans = _spans(headings, [row for _, row in pairs]) if repeats else []
    if not pairs or (repeats and not spans):
        return False
    for number, (one, row) in enumerate(pairs):
        one.spans += spans[number : number + 1]
        facts = {k: v for n, (k, v) in enumerate(zip(headings, row, strict=True)) if k and n != at}
        one.part = SPLITS.get(facts.pop("split", "").lower(), one.part)
        one.facts |= facts
    return True


def with_spans(recording: Recording, source: Source, rate: float | None) -> Recording:
    """The recording with the labels of its spans, and an empty label between them."""
    spans = sorted(one for one in source.spans if one.end > one.start)
    if points := len(source.spans) - len(spans):
        note(f"skipped {counted(points, 'mark')} of no length; a label needs a start and an end")
    if any(later.start < one.end - 1e-6 for one, later in pairwise(spans)):
        note("some of its spans overlap; each ends where the next begins")
    labels = np.array([*(one.label or source.label for one in spans), ""], object)
    starts, ends = np.array([one[:2] for one in (*spans, Span(np.inf, 0, ""))]).T
    unit, rate = source.spans[0].unit, rate or recording.rate_hz

    def blocks() -> Iterator[Samples]:
        row, origin, seen = 0, None, {""}
        for block in recording.blocks:
            places = row + 0.5 + np.arange(len(block.values))
            if unit and block.times is not None:
                # Spans count from the start of the recording, unless they lie on its own clock.
                first = np.nanmin(block.times)
                origin = (first if first > starts[0] * unit else 0) if origin is None else origin
                places = (block.times - origin + 1e-7) / unit
            elif unit and rate:
                places /= rate * unit
            elif unit:
                raise BitgistError("has spans in seconds, and no rate; give it with --rate")
            at = np.searchsorted(starts, places, "right") - 1
            at[~(places < ends[at])] = -1
            row, seen = row + len(at), seen | {*labels[np.unique(at)]}
            yield block._replace(labels=labels[at], spans=at)
        if not spans or (lost := {*labels} - seen):
            what = f"for {min(lost)!r}" if spans else "at all"
            raise BitgistError(f"has no span with rows in it {what}; mend it, or give --label-from")

    return replace(recording, blocks=blocks())
