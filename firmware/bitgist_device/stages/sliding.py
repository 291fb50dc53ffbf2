"""The part of a stage with frames that stays in RAM."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    from bitgist_device.front_ends import FrontEnd
    from bitgist_device.kernels import Program


def chain(front: "FrontEnd", fresh: "array[int]", program: "Program") -> "Program":
    def run() -> None:
        fresh[0] = front.fresh or len(front.frames)  # a front end that does not say shares nothing
        program()

    return run
