"""`sketch` and `merge`: snapshots of a board's sums or of files, and adding such files up."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.stream import RecordStream
from bitgist._cluster import peers
from bitgist._commands import encoders, slots
from bitgist._commands.history import History
from bitgist._commands.session import Session
from bitgist._core import merging
from bitgist._core.front_ends import named, sketched
from bitgist._core.merging import Provenance, distinct
from bitgist._core.sketch import Sketch, Sums, Taken
from bitgist._core.sketcher import Sketcher
from bitgist._core.state_list import Lister
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape
from bitgist._folder.takes import Piece, Take
from bitgist._folder.windows import stretches
from bitgist._folder.workspace import Output, Workspace, read_header, read_stored
from bitgist._importers.collecting import stream_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import listed, note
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
    workspace, options = session.workspace, options or ReadOptions()
    if paths and (session.port or replay):
        raise BitgistError("sketch either files or a board; leave out the paths, or the port")
    copy = output and Output(output, workspace.folder, "sketch")
    paths = list({path.resolve(): path for path in paths}.values())
    takes, asked = session.replayed(replay, options), Shape(window, hop, sketched(features))
    ours = _sketcher(workspace, [replay] if replay else paths, options, asked, far)
    if ours and paths:
        made = sketch_of(stream_takes(paths, options), _kept(workspace, ours))
    else:
        made = _of_board(session, ours, takes)
    if paths and not made.windows:
        window = made.sketcher.input.window
        raise BitgistError(f"no take in those files is as long as a window of {window} samples")
    if made.sketcher.far and not far:
        workspace.save_json("sketching", {"no_far_list": made.hash})
        if not paths:
            note("The board still has a far list; `calibrate --no-far-list` starts it afresh.")
    made = drop_far_list(workspace, made)
    path = workspace.add_sketch(made)
    if copy:
        _write_copy(workspace, copy, made)
    if kept := len(made.sums.far):
        note(f"It holds {kept} actual samples, the most unusual; see --no-far-list.")
    return {
        "samples": made.windows,
        "bytes": len(made.to_bytes()),
        "path": str(output or path),
        "encoder": made.hash,
        "features": made.sketcher.input.front_end.title,
    }


def drop_far_list(workspace: Workspace, sketch: Sketch) -> Sketch:
    """The sketch without its far list, once that has been asked for. Its sums stay."""
    if (workspace.find_json("sketching") or {}).get("no_far_list") != sketch.hash:
        return sketch
    return replace(sketch, sums=replace(sketch.sums, far=sketch.sums.far[:0]))


def _write_copy(workspace: Workspace, output: Output, sketch: Sketch) -> None:
    """Write the copy, and keep a sketch that it displaces, since sums cannot be made again."""
    if output.path.is_file() and output.path.stat().st_size:
        old = read_stored(output.path, "sketch")
        if not sketch.follows(old) and not History(workspace).copies(old):
            path = workspace.retire(f"sketch-{old.name}", old)
            note(f"the sketch that was in {output.path} is kept as {path}")
    output.write(sketch.to_bytes())


def _sketcher(
    workspace: Workspace, paths: Sequence[Path], options: ReadOptions, asked: Shape, far: bool
) -> Sketcher | None:
    """The folder's sketcher; or else a new one from its takes or these files, not yet kept."""
    sketcher: Sketcher | None = workspace.find("sketcher")
    if not sketcher:
        read = partial(stream_takes, paths, options)
        first = next(read(), None) if paths else None
        if takes := encoders.kindred_takes(workspace, asked, first.take.rate_hz if first else None):
            input = encoders.input_for(workspace, takes, asked)
            sketcher = encoders.sketcher_from(takes, input, far=True)
        elif paths:
            sketcher = encoders.design_for(read, asked)
        else:
            return None
        sketcher = sketcher if far else replace(sketcher, far=0)
    asked.require_fits(sketcher.input)
    held, wanted = sketcher.input.front_end.title, asked.features
    if wanted and held not in (wanted, named(wanted).stand_in):
        raise BitgistError(
            f"this folder sketches {held} features; for {wanted}, use another folder, or run "
            f"`bitgist calibrate --features {wanted}`"
        )
    return sketcher


def _kept(workspace: Workspace, designed: Sketcher) -> Sketcher:
    """The folder's sketcher, which this one becomes if there is none."""
    with workspace.locked():  # another command may have designed one meanwhile
        if not (sketcher := workspace.find("sketcher")):
            note(f"Designed an encoder: {workspace.save('sketcher', designed)}")
    return sketcher or designed


def _of_board(session: Session, ours: Sketcher | None, takes: Sequence[Take]) -> Sketch:
    """The board's sketch, after it has been played these takes. One that has none gets `ours`."""
    workspace, warn, replay = session.workspace, session.reporter.warn, None
    installs = takes or "sketcher" not in session.client.status()["slots"]
    if ours and installs:
        session.client.keep_alarm(ours)
        ours = _kept(workspace, ours)
        replay = session.replay_of(takes, ours.input)
    with session.playing(replay) as client:
        if ours and installs:
            slots.start_sketching(client, workspace, ours, needed=True)
        if ours and takes:
            with RecordStream(client, messages.TICKS, 0, ours.input) as stream:
                for _ in stream:
                    pass
        sketch = slots.pull_sketch(client, workspace)
        if problem := client.status()["problems"].get("sketcher"):
            warn(f"the board has stopped sketching: its encoder is {problem}")
    if sketch is None:
        raise BitgistError("the board has no encoder to sketch with; run `bitgist calibrate` first")
    if (own := workspace.find("sketcher")) and own.hash != sketch.hash:
        warn("the board sketches with another encoder than this folder's; they cannot mix")
    name = next(iter(sketch.provenance.streams), None)  # it begins with the board's id
    return replace(sketch, taken=Taken(name[:8], int(time.time()))) if name else sketch


def sketch_of(pieces: Iterable[Piece], sketcher: Sketcher) -> Sketch:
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
            note(f"{source} repeats an earlier recording, which is counted once")
            lister = before
        else:
            seen.add(own.digest())
            total, content = Sums.total(sketcher, [total, sums]), longer
    provenance = Provenance.of(content.digest(), total.windows)
    return Sketch(sketcher, total, provenance, entries=lister.entries())


def merge(session: Session, paths: Sequence[Path], output: Path) -> dict[str, Any]:
    """Write the sum of these sketches, or of these tallies."""
    files, reporter = read_all(paths, "sketch", "tally"), session.reporter
    total = merged(files)
    kind, blob = "sketch" if isinstance(total, Sketch) else "tally", total.to_bytes()

    def is_part(path: Path) -> bool:
        # Sums cannot be made again, so only ones that the new file holds are written over.
        return bool(merging.merge([total, read_stored(path, kind)])[0].to_bytes() == blob)

    Output(output, session.workspace.folder, kind, is_part).write(blob)
    if kind == "sketch" and (odd := odd_ones(files)):
        reporter.warn(
            f"unlike the other machines: {listed(sorted(odd), 10)}; to leave them out, give the "
            "files themselves to `bitgist cluster`"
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


def merged(found: Mapping[str, Any]) -> Any:
    """The sum of what `read_all` gave."""
    total, notes = merging.merge(list(found.values()), list(found))
    if isinstance(total, Sketch):
        _require_one_past(found)
    for text in notes[:_MOST_NOTES]:
        note(f"{text}.")
    if len(notes) > _MOST_NOTES:
        note(f"The same goes for {len(notes) - _MOST_NOTES:,} more.")
    return total


def odd_ones(sketches: Mapping[str, Sketch]) -> set[str]:
    """The sketches of the machines that are unlike the rest, their earlier snapshots included."""
    every = list(sketches.values())
    latest = [every[at] for at in distinct([each.provenance for each in every], [*sketches])[0]]
    sizes = zip(latest, peers.oddness(len(latest), lambda at: latest[at].sums), strict=True)
    odd = Provenance.union(each.provenance for each, size in sizes if (size or 0) >= 1)
    return {name for name, each in sketches.items() if odd.shared(each.provenance)}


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
