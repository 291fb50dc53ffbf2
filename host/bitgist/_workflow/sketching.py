"""Making a snapshot for the working folder: of a board's running sums, or of files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bitgist._board.stream import Stream
from bitgist._errors import BitgistError
from bitgist._files.importers import Piece, ReadOptions, stream_takes
from bitgist._learn.input import Input
from bitgist._learn.sketch import Sketch
from bitgist._learn.sketcher import Sketcher
from bitgist._workflow import archives, boards, calibrating, snapshots
from bitgist._workflow.session import Session
from bitgist._workflow.windowing import Shape
from bitgist_shared import messages

_SERVED_BY = {("vibration", "process"), ("summary", "vector")}  # on slow data, and on vectors


@dataclass(frozen=True)
class Sketching:
    """`asked` and `far` say how to design a sketcher, if the folder has none."""

    session: Session
    reading: ReadOptions
    asked: Shape
    far: bool

    def of_files(self, paths: Sequence[Path]) -> Sketch:
        paths = archives.once_each(paths, self.session.audience.note)
        designed = self._sketcher(paths)
        assert designed
        sketcher = self._kept(designed)
        with self.session.notes() as notify:
            sketch = archives.sketch_of(stream_takes(paths, self.reading, notify), sketcher, notify)
        if not sketch.windows:
            raise BitgistError(
                f"no take in those files is as long as a window of {sketcher.input.window} samples"
            )
        return snapshots.as_wanted(self.session.workspace, sketch, self.far)

    def of_board(self, replay: Path | None) -> Sketch:
        session, workspace, audience = self.session, self.session.workspace, self.session.audience
        takes = session.replayed(replay, self.reading)
        ours = self._sketcher([replay] if replay and takes else [])
        installs = takes or "sketcher" not in session.client.status()["slots"]
        if ours and installs:
            session.keep_alarm(ours)
            ours = self._kept(ours)
        with session.playing(session.replay_of(takes, ours.input) if ours else None) as client:
            if ours and installs:
                boards.start_sketching(client, workspace, ours, audience.note, needed=True)
            if ours and takes:
                with Stream(client, messages.TICKS, 0, ours.input) as stream:
                    for _ in stream:
                        pass
            sketch = boards.pull_sketch(client, workspace)
            if problem := client.status()["problems"].get("sketcher"):
                audience.warn(f"the board has stopped sketching: its encoder is {problem}")
        if sketch is None:
            raise BitgistError(
                "the board has no encoder to sketch with; run `bitgist calibrate` first"
            )
        if sketch.sketcher.far and not self.far:
            audience.note(
                "The board still has a far list; `calibrate --no-far-list` starts it afresh."
            )
        if (own := workspace.find("sketcher")) and own.hash != sketch.hash:
            audience.warn(
                "the board sketches with another encoder than this folder's; they cannot mix"
            )
        return snapshots.as_wanted(workspace, snapshots.stamped(sketch), self.far)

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
            takes = calibrating.kindred_takes(
                workspace, asked, first.take.rate_hz if first else None
            )
            if not takes:
                return archives.design_for(read, asked) if paths else None
            with self.session.notes() as notify:
                input = calibrating.input_for(workspace, takes, asked, notify)
                sketcher = calibrating.sketcher_from(takes, input, notify, far=True)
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
                self.session.audience.note(f"Designed an encoder: {path}")
        return sketcher


def _require_features(asked: str | None, input: Input) -> None:
    held = input.front_end.title
    if asked not in (None, held) and (asked, held) not in _SERVED_BY:
        raise BitgistError(
            f"this folder sketches {held} features; for {asked}, use another folder, or run "
            f"`bitgist calibrate --features {asked}`"
        )
