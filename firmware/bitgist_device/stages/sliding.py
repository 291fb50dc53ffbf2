"""The part of a stage with motifs or ladders that stays in RAM."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    from bitgist_device.front_ends import FrontEnd
    from bitgist_device.kernels import Program


def in_turn(first: "Program", second: "Program", third: "Program") -> "Program":
    return lambda: first() or second() or third()


def chain(front: "FrontEnd", fresh: "array[int]", program: "Program") -> "Program":
    def run() -> None:
        fresh[0] = front.fresh or len(front.frames)  # a front end that does not say shares nothing
        program()

    return run
