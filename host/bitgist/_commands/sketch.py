"""`sketch` and `merge`: snapshots of a board's sums or of files, and adding such files up."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.stream import RecordStream
from bitgist._commands import encoders, slots
from bitgist._commands.history import History
from bitgist._commands.session import Session
from bitgist._core import merging
from bitgist._core.front_ends import named, sketched
from bitgist._core.input import Input
from bitgist._core.provenance import Provenance
from bitgist._core.sketch import Sketch, Sums, Taken
from bitgist._core.sketcher import Sketcher
from bitgist._core.state_list import Lister
from bitgist._errors import BitgistError
from bitgist._fleet.ranking import odd_ones
from bitgist._folder.inputs import Shape
from bitgist._folder.takes import Piece
from bitgist._folder.windows import stretches
from bitgist._folder.workspace import Output, Workspace, of_kind, read_header, read_stored
from bitgist._importers.collecting import stream_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify, listed
from bitgist_shared import messages
from bitgist_shared.container import MAGIC

_MOST_NOTES = 5


def sketch(
    session: Session,
    paths: Sequence[Path] = (),
    *,
    output: Path | None = None,
    replay: Path | None = None,
    window: int | None = None,
    hop: int | None = None,
    features: str | None = None,
    far: bool = True,
    options: ReadOptions | None = None,
) -> dict[str, Any]:
    """Keep a snapshot of these files, or else of the board's running sums."""
    workspace, note = session.workspace, session.reporter.note
    if paths and (session.port or replay):
        raise BitgistError("sketch either files or a board; leave out the paths, or the port")
    copy = output and Output(output, workspace.folder, "sketch", of_kind("sketch"))
    work = _Sketching(session, options or ReadOptions(), Shape(window, hop, features), far)
    made = drop_far_list(workspace, work.of_files(paths) if paths else work.of_board(replay), far)
    path = workspace.add_sketch(made)
    if copy:
        _write_copy(workspace, copy, made, note)
    if kept := len(made.sums.far):
        note(f"It holds {kept} actual samples, the most unusual; see --no-far-list.")
    return {
        "samples": made.windows,
        "bytes": len(made.to_bytes()),
        "path": str(output or path),
        "encoder": made.hash,
        "features": made.sketcher.input.front_end.title,
    }


def drop_far_list(workspace: Workspace, sketch: Sketch, far: bool) -> Sketch:
    """The sketch without its far list, once that has been asked for. Its sums stay."""
    if not far and sketch.sketcher.far:
        workspace.save_json("sketching", {"no_far_list": sketch.hash})
    if (workspace.find_json("sketching") or {}).get("no_far_list") != sketch.hash:
        return sketch
    return replace(sketch, sums=replace(sketch.sums, far=sketch.sums.far[:0]))


def _write_copy(workspace: Workspace, output: Output, sketch: Sketch, notify: Notify) -> None:
    """Write the copy, and keep a sketch that it displaces, since sums cannot be made again."""
    if output.path.is_file() and output.path.stat().st_size:
        old = read_stored(output.path, "sketch")
        if not sketch.follows(old) and not History(workspace, notify).copies(old):
            path = workspace.retire(f"sketch-{old.name}", old)
            notify(f"the sketch that was in {output.path} is kept as {path}")
    output.write(sketch.to_bytes())


@dataclass(frozen=True)
class _Sketching:
    """One run of `sketch`. `asked` and `far` shape the sketcher, if the folder has none."""

    session: Session
    reading: ReadOptions
    asked: Shape
    far: bool

    def of_files(self, paths: Sequence[Path]) -> Sketch:
        paths = _once_each(paths, self.session.reporter.note)
        with self.session.notes() as notify:  # one for both readings, so nothing is said twice
            designed = self._sketcher(paths)
            assert designed
            sketcher = self._kept(designed)
            sketch = sketch_of(stream_takes(paths, self.reading), sketcher, notify)
        if not sketch.windows:
            raise BitgistError(
                f"no take in those files is as long as a window of {sketcher.input.window} samples"
            )
        return sketch

    def of_board(self, replay: Path | None) -> Sketch:
        session, workspace, reporter = self.session, self.session.workspace, self.session.reporter
        takes = session.replayed(replay, self.reading)
        ours = self._sketcher([replay] if replay and takes else [])
        installs = takes or "sketcher" not in session.client.status()["slots"]
        if ours and installs:
            session.keep_alarm(ours)
            ours = self._kept(ours)
        with session.playing(session.replay_of(takes, ours.input) if ours else None) as client:
            if ours and installs:
                slots.start_sketching(client, workspace, ours, needed=True)
            if ours and takes:
                with RecordStream(client, messages.TICKS, 0, ours.input) as stream:
                    for _ in stream:
                        pass
            sketch = slots.pull_sketch(client, workspace)
            if problem := client.status()["problems"].get("sketcher"):
                reporter.warn(f"the board has stopped sketching: its encoder is {problem}")
        if sketch is None:
            raise BitgistError(
                "the board has no encoder to sketch with; run `bitgist calibrate` first"
            )
        if sketch.sketcher.far and not self.far:
            reporter.note(
                "The board still has a far list; `calibrate --no-far-list` starts it afresh."
            )
        if (own := workspace.find("sketcher")) and own.hash != sketch.hash:
            reporter.warn(
                "the board sketches with another encoder than this folder's; they cannot mix"
            )
        name = next(iter(sketch.provenance.streams), None)  # it begins with the board's id
        return replace(sketch, taken=Taken(name[:8], int(time.time()))) if name else sketch

    def _sketcher(self, paths: Sequence[Path]) -> Sketcher | None:
        """The folder's sketcher; or else a new one from its takes or these files, not yet kept."""
        workspace = self.session.workspace
        asked = self.asked._replace(features=sketched(self.asked.features))

        def read() -> Iterator[Piece]:
            return stream_takes(paths, self.reading)

        sketcher: Sketcher | None = workspace.find("sketcher")
        if not sketcher:
            first = next(read(), None) if paths else None
            takes = encoders.kindred_takes(workspace, asked, first.take.rate_hz if first else None)
            if not takes:
                return encoders.design_for(read, asked) if paths else None
            input = encoders.input_for(workspace, takes, asked)
            sketcher = encoders.sketcher_from(takes, input, far=True)
        asked.require_fits(sketcher.input)
        _require_features(asked.features, sketcher.input)
        return sketcher

    def _kept(self, designed: Sketcher) -> Sketcher:
        """The folder's sketcher, which this one becomes if there is none."""
        workspace = self.session.workspace
        with workspace.locked():  # another command may have designed one meanwhile
            sketcher: Sketcher | None = workspace.find("sketcher")
            if not sketcher:
                sketcher = designed if self.far else replace(designed, far=0)
                path = workspace.save("sketcher", sketcher)
                self.session.reporter.note(f"Designed an encoder: {path}")
        return sketcher


def _require_features(asked: str | None, input: Input) -> None:
    held = input.front_end.title
    if asked and held not in (asked, named(asked).stand_in):
        raise BitgistError(
            f"this folder sketches {held} features; for {asked}, use another folder, or run "
            f"`bitgist calibrate --features {asked}`"
        )


def _once_each(paths: Sequence[Path], notify: Notify) -> list[Path]:
    kept: dict[Path, Path] = {}
    for path in paths:
        if (place := path.resolve()) in kept:
            notify(f"{path} is named twice, and counted once")
        else:
            kept[place] = path
    return list(kept.values())


def sketch_of(pieces: Iterable[Piece], sketcher: Sketcher, notify: Notify) -> Sketch:
    """The sketch of recordings. One that repeats an earlier one exactly adds nothing."""
    input, nothing = sketcher.input, Sketch.empty(sketcher).sums
    total, content, seen = nothing, hashlib.sha256(), set()
    lister = Lister(sketcher)
    for (_, source), parts in groupby(stretches(pieces, input), lambda part: part[0]):
        sums, own, longer, before = nothing, hashlib.sha256(), content.copy(), deepcopy(lister)
        for _, samples in parts:
            features = np.ascontiguousarray(input.scan(samples).observed.features, "<i2")
            own.update(features.data)
            lister.add(features)
            longer.update(features.data)
            sums = Sums.total(sketcher, [sums, Sums.of(sketcher, features)])
        if own.digest() in seen:
            notify(f"{source} repeats an earlier recording, which is counted once")
            lister = before
        else:
            seen.add(own.digest())
            total, content = Sums.total(sketcher, [total, sums]), longer
    provenance = Provenance.of(content.digest(), total.windows)
    return Sketch(sketcher, total, provenance, entries=lister.entries())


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
