"""`sketch`: a snapshot of a board's running sums, or of files of any size."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from bitgist._board.stream import RecordStream
from bitgist._cluster.baseline import learn
from bitgist._cluster.drift import compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands import encoders, slots
from bitgist._commands.history import snapshots
from bitgist._commands.session import Session
from bitgist._core.input import Input
from bitgist._core.provenance import Provenance
from bitgist._core.sketch import Sketch, Sums, Taken
from bitgist._core.sketcher import Sketcher
from bitgist._core.state_list import Lister
from bitgist._errors import BitgistError
from bitgist._folder.streams import stretches
from bitgist._folder.takes import Piece
from bitgist._folder.windows import Shape
from bitgist._folder.workspace import Output, Workspace, read_stored
from bitgist._importers.collecting import stream_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify, counted
from bitgist_shared import messages

_WINDOWS_A_STATE = 10
_FEWEST_WINDOWS = 20

_SERVED_BY = {("vibration", "process"), ("summary", "vector")}  # on slow data, and on vectors


def stamped(sketch: Sketch) -> Sketch:
    """A snapshot that has just come from a board, whose id begins the name of its stream."""
    stream = next(iter(sketch.provenance.streams), None)
    return replace(sketch, taken=Taken(stream[:8], int(time.time()))) if stream else sketch


def drop_far_list(workspace: Workspace, sketch: Sketch, far: bool) -> Sketch:
    """Without its far list, once that has been asked for. Its sums and its encoder stay."""
    if not far and sketch.sketcher.far:
        workspace.save_json("sketching", {"no_far_list": sketch.hash})
    if (workspace.find_json("sketching") or {}).get("no_far_list") != sketch.hash:
        return sketch
    return replace(sketch, sums=replace(sketch.sums, far=sketch.sums.far[:0]))


def write_copy(workspace: Workspace, output: Output, sketch: Sketch, notify: Notify) -> None:
    """Sums cannot be made again, so a sketch that the copy displaces is kept."""
    if output.path.is_file() and output.path.stat().st_size:
        old = read_stored(output.path, "sketch")
        kept = (each.name == old.name for each in snapshots(workspace, notify).values())
        if not sketch.follows(old) and not any(kept):
            path = workspace.retire(f"sketch-{old.name}", old)
            notify(f"the sketch that was in {output.path} is kept as {path}")
    output.write(sketch.to_bytes())


def staleness(workspace: Workspace, sketch: Sketch) -> str | None:
    """Why a sketch does not describe what the folder's boards now measure, if it does not."""
    current = workspace.find("sketcher")
    retired = workspace.path(f"retired/sketcher-{sketch.hash}").exists()
    if not current or current.hash == sketch.hash or not retired:
        return None
    return (
        f"the sketch was made with encoder {sketch.hash}, which this folder has since retired; "
        "run `bitgist sketch` for one with the present encoder"
    )


def unsettled(workspace: Workspace, sketch: Sketch) -> list[str]:
    """A warning, if what a machine's sketch gained since its last snapshot was new to it."""
    if not feature_space(sketch.sketcher.input, sketch.sketcher.projection).is_machine:
        return []
    kept = snapshots(workspace, lambda note: None).values()
    earlier = [each for each in kept if each.windows >= _FEWEST_WINDOWS and sketch.follows(each)]
    before = max(earlier, key=lambda each: each.windows, default=None)
    if not before or not sketch.sums.without(before.sums).possible:
        return []
    if not (found := compare(learn(before)[0], sketch - before)).drifted:
        return []
    return [
        f"the baseline is still changing: {found.shifts[0].share:.0%} of the time since the "
        "snapshot before was unlike anything earlier; let it run until nothing new appears"
    ]


def require_enough(sketch: Sketch, k: int) -> None:
    """A board judges by each state's edge, which a handful of windows cannot show."""
    if sketch.windows < (needed := max(_FEWEST_WINDOWS, _WINDOWS_A_STATE * k)):
        raise BitgistError(
            f"the sketch holds {counted(sketch.windows, 'window')}, too few to deploy: that takes "
            f"{needed} or more; let the board run longer, or sketch more data"
        )


@dataclass(frozen=True)
class Sketching:
    """`asked` and `far` say how to design a sketcher, if the folder has none."""

    session: Session
    reading: ReadOptions
    asked: Shape
    far: bool

    def of_files(self, paths: Sequence[Path]) -> Sketch:
        paths = once_each(paths, self.session.reporter.note)
        designed = self._sketcher(paths)
        assert designed
        sketcher = self._kept(designed)
        with self.session.notes() as notify:
            sketch = sketch_of(stream_takes(paths, self.reading, notify), sketcher, notify)
        if not sketch.windows:
            raise BitgistError(
                f"no take in those files is as long as a window of {sketcher.input.window} samples"
            )
        return drop_far_list(self.session.workspace, sketch, self.far)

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
                slots.start_sketching(client, workspace, ours, reporter.note, needed=True)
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
        return drop_far_list(workspace, stamped(sketch), self.far)

    def _sketcher(self, paths: Sequence[Path]) -> Sketcher | None:
        """The folder's; or else one designed from its takes or these files, and not yet kept."""
        workspace, asked = self.session.workspace, self.asked
        if asked.features == "motion":  # its frames are for motifs; the summary is sketched
            asked = asked._replace(features="summary")

        def read() -> Iterator[Piece]:
            return stream_takes(paths, self.reading, lambda note: None)  # said when sketching

        sketcher: Sketcher | None = workspace.find("sketcher")
        if not sketcher:
            first = next(read(), None) if paths else None
            takes = encoders.kindred_takes(workspace, asked, first.take.rate_hz if first else None)
            if not takes:
                return encoders.design_for(read, asked) if paths else None
            with self.session.notes() as notify:
                input = encoders.input_for(workspace, takes, asked, notify)
                sketcher = encoders.sketcher_from(takes, input, notify, far=True)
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
    if asked not in (None, held) and (asked, held) not in _SERVED_BY:
        raise BitgistError(
            f"this folder sketches {held} features; for {asked}, use another folder, or run "
            f"`bitgist calibrate --features {asked}`"
        )


def once_each(paths: Sequence[Path], notify: Notify) -> list[Path]:
    kept: dict[Path, Path] = {}
    for path in paths:
        if (place := path.resolve()) in kept:
            notify(f"{path} is named twice, and counted once")
        else:
            kept[place] = path
    return list(kept.values())


def sketch_of(pieces: Iterable[Piece], sketcher: Sketcher, notify: Notify) -> Sketch:
    """A recording that repeats an earlier one, value for value, adds nothing."""
    input, nothing = sketcher.input, Sketch.empty(sketcher).sums
    total, content, seen = nothing, hashlib.sha256(), set()
    lister = Lister(sketcher)
    for (_, source), parts in groupby(stretches(pieces, input, notify), lambda part: part[0]):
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
