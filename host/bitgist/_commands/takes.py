"""`import` and `takes`: adding takes from files, and listing, changing or exporting them."""

import tempfile
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._classify.examples import rate_of
from bitgist._commands.clips import learner_for
from bitgist._commands.session import Session
from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, fit_input
from bitgist._folder.takes import Take, TakeStore
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Output, equal_to
from bitgist._importers.admitting import admit
from bitgist._importers.collecting import read_spooled
from bitgist._importers.exporting import file_name, to_csv, to_track, to_wav
from bitgist._importers.table import ReadOptions
from bitgist._words import note

_SHOWN_FILES = 5
_DESCRIBED = "label", "rows", "rate_hz", "names", "units", "vectors", "events", "group", "source"


def import_files(
    session: Session, paths: Sequence[Path], options: ReadOptions, dry_run: bool = False
) -> dict[str, Any]:
    """Store the takes in these files. A dry run only says how each form of file is read."""
    files: dict[object, dict[str, Any]] = {}
    candidates: list[dict[str, Any]] = []

    def show(source: str, columns: list[Any]) -> None:
        form = tuple((column["column"], column["role"]) for column in columns)
        if form not in files and len(files) < _SHOWN_FILES:
            files[form] = {"source": source, "columns": columns}
            session.reporter.columns(source, columns)  # at once, since a refusal may follow

    def show_labels(found: list[Any]) -> None:
        candidates.extend(found)
        session.reporter.candidates(found)

    options = replace(options, needs_labels=True)
    if dry_run:
        options = replace(options, show=show, show_labels=show_labels)
    with tempfile.TemporaryFile(buffering=0) as spool:
        found = list(read_spooled(paths, options, spool))
        entries = [
            _described(one.take, one.id, one.mean()) | {"new": new}
            for one, new in admit(session.workspace.takes, found, options, dry_run)
        ]
    shown = {"files": list(files.values()), "labels": candidates} if dry_run else {}
    return {"takes": entries, **shown}


def takes(
    session: Session,
    which: Sequence[str] = (),
    relabel: str | None = None,
    remove: bool = False,
    export: Path | None = None,
    restore: bool = False,
    span: Sequence[float] | None = None,
) -> dict[str, Any]:
    """List, relabel, remove, restore, export or cut the takes with these labels or starts of ids.

    A cut keeps the `span` of seconds, and removes the whole take, which can be restored.
    """
    store, files = session.workspace.takes, {}
    chosen = _chosen((TakeStore(store.folder, "removed") if restore else store).all(), which)
    if (remove or span or relabel is not None) and not which:
        raise BitgistError("no take is named; give a label or an id from `bitgist takes`")
    if relabel is not None:
        chosen = [store.relabel(take, relabel) for take in chosen]
    elif remove or restore:
        for take in chosen:
            (store.remove if remove else store.restore)(take)
    elif span:
        wholes, chosen = chosen, [cut(take, *span) for take in chosen]
        for whole, part in zip(wholes, chosen, strict=True):
            if store.add(part):
                store.remove(whole)
    elif export:
        files = {"files": _export(session.workspace.folder, chosen, export)}
    entries = [
        describe(take) | {"codes": 0 if take.codes is None else len(take.codes)} for take in chosen
    ]
    return {**files, "takes": entries}


def cut(take: Take, start_s: float, end_s: float) -> Take:
    """The part of a take between these times."""
    if take.samples is None or take.vectors or not take.rate_hz:
        raise BitgistError(f"take {take.id[:8]} has no samples at a known rate, so it stays whole")
    times = np.nan_to_num([start_s, end_s]).clip(0, take.rows / take.rate_hz)
    first, last = (round(at * take.rate_hz) for at in times)
    if last - first < 2:
        raise BitgistError(
            f"nothing of take {take.id[:8]} lies from {start_s:g} to {end_s:g} s; it is "
            f"{take.rows / take.rate_hz:.2f} s long"
        )
    first_row = take.first_row and take.first_row + first
    return replace(take, samples=take.samples[first:last], codes=None, first_row=first_row)


def repeats_in(take: Take) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each repeat that is found in a take of an event."""
    whole = take.vectors or take.first_row or is_background(take.label)
    if whole or not take.rate_hz or not take.rows:
        return []
    input = fit_input([take], Shape())
    found = learner_for(take.is_sound).repeats(input, integers(take, input))
    return [(start / rate_of(input), end / rate_of(input)) for start, end in found]


def describe(take: Take) -> dict[str, Any]:
    """A take's entry in the JSON of `takes`, `import` and `inspect`."""
    rows = take.samples
    mean = rows.mean(axis=0, dtype=float).tolist() if rows is not None and len(rows) else None
    return _described(take, take.id, mean)


def _described(take: Take, id: str, mean: list[float] | None) -> dict[str, Any]:
    own = {field: getattr(take, field) for field in _DESCRIBED}
    return {"id": id, **own, "channels": len(take.names), "mean": mean}


def _chosen(takes: list[Take], which: Sequence[str]) -> list[Take]:
    ids: set[str] = set()
    for word in which:
        label = unicodedata.normalize("NFC", word)
        labelled = {take.id for take in takes if take.label == label}
        begun = {take.id for take in takes if len(word) >= 4 and take.id.startswith(word)}
        if not labelled and len(begun) > 1:
            raise BitgistError(f"{len(begun)} ids start with {word}; give more of one")
        if not (labelled or begun):
            raise BitgistError(f"no take has the label or id {word!r}; `bitgist takes` lists them")
        ids |= labelled or begun
    return [take for take in takes if take.id in ids or not which]


def _export(folder: Path, takes: list[Take], target: Path) -> list[str]:
    raw = [take for take in takes if take.rows]
    if not raw:
        raise BitgistError(
            "there are no samples to export; `bitgist import` and `bitgist record --raw` keep them"
        )
    if len(raw) < len(takes):
        note(f"{len(takes) - len(raw)} of the takes hold no samples, and are left out")
    if target.suffix.lower() in (".csv", ".wav"):
        files = {target: raw}
    else:
        files = {target / file_name(take): [take] for take in raw}
    written: list[str] = []
    for path, own in files.items():
        if path.suffix.lower() == ".wav":
            contents = {path: to_wav(own), path.with_suffix(".txt"): to_track(own)}
        else:
            contents = {path: to_csv(own)}
        outputs = [Output(one, folder, "file", equal_to(data)) for one, data in contents.items()]
        for output in outputs:
            output.write(contents[output.path])
        written += map(str, contents)
    return written
