"""A front end, and the stages that take its windows.

The functions that run for every window are kept small. MicroPython puts the frame of one with over
11 locals and stack slots on the heap, which costs more than all the rest of the call.
"""

from array import array

from bitgist_device.hints import Decision, FrontEnd, Log, Pipeline, Program, Sequence, Store, Sums

# What a turn led to.
WINDOW = 1
VERDICT = 2


class Stage:
    """One thing that is done with each window of a front end. The `stages` package makes them."""

    names: "Sequence[str]" = ()  # of classes or states; a stage that has any fills the verdict
    output: "array[int] | bytearray" = bytearray()  # its scores, or its code
    decision: "Decision | None" = None  # follows `run`
    sums: "Sums | None" = None  # a stage that has these sees only the board's own samples
    log: "Log | None" = None  # a stage that has one is an alarm

    def __init__(self, front: "FrontEnd", run: "Program") -> None:
        self.front, self.run = front, run

    def save(self, store: "Store") -> None:
        if self.sums:
            self.sums.save(store)


class Lane:
    def __init__(self, pipeline: "Pipeline", front: "FrontEnd", stages: "list[Stage]") -> None:
        self.buffer, self._slide = front.buffer, front.buffer.slide
        self._pipeline, self._advance = pipeline, front.advance
        self._outcome = WINDOW
        self._judging: list[Program] = [front.extract]
        self._keeping: list[Program] = []
        for stage in stages:
            if stage.names:
                self._outcome |= VERDICT
                self._judging.append(stage.run)
                if stage.decision:
                    self._judging.append(_deciding(pipeline, stage, stage.decision))
            elif pipeline.live or not stage.sums:
                self._keeping.append(stage.run)

    def turn(self) -> int:
        """Take the span of samples that waits, and say what that led to."""
        advance = self._advance
        if advance is not None and not advance():
            self._slide()
            return 0
        for program in self._judging:
            program()
        self._pipeline.adding = True
        for program in self._keeping:
            program()
        self._pipeline.adding = False
        self._slide()
        return self._outcome


def _deciding(pipeline: "Pipeline", stage: Stage, decision: "Decision") -> "Program":
    step = decision.step
    return lambda: step(pipeline.verdict, stage.output, pipeline.end, stage.front.length)
