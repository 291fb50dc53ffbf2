"""What to record or calibrate on, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bitgist._errors import BitgistError
from bitgist._files.importers import ReadOptions
from bitgist._files.takes import Take, checked_label
from bitgist._workflow.session import Session

TAKE_S = 15


@dataclass
class Plan:
    """The flags of `record` and `calibrate`."""

    labels: Sequence[str] = ()
    seconds: float | None = None
    takes: int | None = None
    way: str = "codes"  # or raw, tally, events, listen
    replay: Path | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    window: int | None = None
    hop: int | None = None
    features: str | None = None
    far: bool = True
    method: str = "softmax"
    seed: int = 0
    again: bool = False  # set aside what the present encoder recorded

    def __post_init__(self) -> None:
        self.labels = list(dict.fromkeys(map(checked_label, self.labels)))

    def shown(self, takes: list[Take]) -> dict[str, list[Take]]:
        """Each label gets the takes that carry it; a single label gets all, whatever they carry."""
        shown = {label: [take for take in takes if take.label == label] for label in self.labels}
        if missing := [label for label, own in shown.items() if not own]:
            if len(shown) > 1:
                raise BitgistError(
                    f"{self.replay} has no take labelled {missing[0]!r}; replay a folder with a "
                    "subfolder for each label, or record one label at a time"
                )
            shown = {self.labels[0]: takes}
        return shown

    def turns(self, session: Session) -> Iterator[str]:
        """Labels in rounds, so that no two takes of one are made in one breath.

        It goes on from where an interrupted run of the same plan stopped.
        """
        workspace = session.workspace
        rounds = self.takes or (1 if self.seconds or self.way == "tally" else 2)
        turns = list(self.labels) * rounds
        ways = [self.way == way for way in ("raw", "tally", "listen")]
        plan = {"labels": turns, "way": [self.seconds, *ways]}
        before = workspace.find_json("recording") or {}
        resumed = before.get("plan") == plan and before.get("done") in range(len(turns))
        start = int(before["done"]) if resumed else 0
        if start:
            session.audience.note(
                f"Going on after the {start} takes that an interrupted run finished."
            )
        for turn in range(start, len(turns)):
            session.audience.count_down(
                f"Take {turn // len(self.labels) + 1} of {rounds}: show {turns[turn]!r} "
                f"for {self.seconds or TAKE_S:g} s."
            )
            yield turns[turn]
            workspace.save_json("recording", {"plan": plan, "done": turn + 1})
        (workspace.folder / "recording.json").unlink()
