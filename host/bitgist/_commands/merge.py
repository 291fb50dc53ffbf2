"""`merge`: adding up files of sketches or tallies, with no window counted twice."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._commands.session import Session
from bitgist._core import merging
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet.ranking import odd_ones
from bitgist._folder.workspace import Output, read_header, read_stored
from bitgist._words import Notify, listed
from bitgist_shared.container import MAGIC

_MOST_NOTES = 5


def merge(session: Session, paths: Sequence[Path], output: Path) -> dict[str, Any]:
    """Write the sum of these sketches, or of these tallies."""
    files, reporter = read_all(paths, "sketch", "tally"), session.reporter
    total = merged(files, reporter.note)
    kind, blob = "sketch" if isinstance(total, Sketch) else "tally", total.to_bytes()

    def is_part(path: Path) -> bool:
        # Sums cannot be made again, so only ones that the new file holds are written over.
        with suppress(BitgistError):
            return bool(merging.merge([total, read_stored(path, kind)])[0].to_bytes() == blob)
        return False

    Output(output, session.workspace.folder, kind, is_part).write(blob)
    names = list(files)
    if kind == "sketch" and (odd := odd_ones(list(files.values()), names)):
        reporter.warn(
            f"unlike the other machines: {listed([names[at] for at in sorted(odd)], 10)}; to "
            "leave them out, give the files themselves to `bitgist cluster`"
        )
    windows = int(np.sum(total.windows, dtype=object))
    reporter.say(f"Wrote {output}: a {kind} of {windows:,} windows, from {len(files):,} files.")
    return {"samples": windows, "bytes": len(blob), "kind": kind, "path": str(output)}


def read_all(paths: Sequence[Path], *kinds: str) -> dict[str, Any]:
    """The contents of these files, and of those of these kinds below these folders, by name."""

    def wanted(path: Path) -> bool:
        if path.name.startswith(".") or not path.is_file():
            return False
        with path.open("rb") as file:
            ours = file.read(len(MAGIC)) == MAGIC or path.suffix == ".bitgist"
        return ours and read_header(path)[0] in kinds

    found: dict[str, Any] = {}
    for path in paths:
        files = sorted(filter(wanted, path.rglob("*"))) if path.is_dir() else [path]
        if not files:
            raise BitgistError(f"{path} holds no {' or '.join(kinds)}; `bitgist sketch` makes one")
        found |= {str(file): read_stored(file, *kinds) for file in files}
    return found


def merged(found: Mapping[str, Any], notify: Notify) -> Any:
    """The sum of what `read_all` gave."""
    total, notes = merging.merge(list(found.values()), list(found))
    if isinstance(total, Sketch):
        _require_one_past(found)
    for text in notes[:_MOST_NOTES]:
        notify(f"{text}.")
    if len(notes) > _MOST_NOTES:
        notify(f"The same goes for {len(notes) - _MOST_NOTES:,} more.")
    return total


def _require_one_past(found: Mapping[str, Sketch]) -> None:
    """Refuse two snapshots of one stream unless the later really holds the earlier."""
    latest: dict[tuple[bytes, ...], tuple[str, Sketch]] = {}
    for name, sketch in sorted(found.items(), key=lambda each: -each[1].windows):
        other, later = latest.setdefault(tuple(sorted(sketch.provenance.streams)), (name, sketch))
        if later.follows(sketch) and not later.continues(sketch):
            raise BitgistError(
                f"{name} and {other} come from copies of one board's flash that then counted "
                "different windows, and sums cannot be taken apart; leave one of them out"
            )
