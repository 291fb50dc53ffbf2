"""The program of a model whose motifs or ladders weigh rows of scores."""

from bitgist_device import kernels, overlay
from bitgist_device.kernels import packs
from bitgist_device.samples import zeros
from bitgist_device.stages.sliding import chain, in_turn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

    from bitgist_device.front_ends import FrontEnd
    from bitgist_device.kernels import Job, Program
    from bitgist_shared.models import ModelView


def program(
    front: "FrontEnd",
    view: "ModelView",
    scores: "array[int]",
    before: "list[Job]",
    after: "list[Job]",
) -> "Program":
    """`before` and `after` are steps of the tier's own kernels: the tables, and the verdict."""
    head, tier, fresh = view.motifs or view.ladders, front.tier, zeros("i", 1)
    assert head
    pack = "motifs" if view.motifs else "ladders"
    steps, values = overlay.load("stages." + pack).steps(front, head, fresh)
    rows = (head.weights, len(head.weights) // (2 * ((len(scores) + 3) // 4)))
    steps.append(
        ("weigh_rows", values) + rows + (head.biases, head.table_gain, scores, len(scores))
    )
    run = packs.bind(tier, pack, steps)
    if kernels.pack_tiers[pack, tier.NAME] == "thumb":  # each call that this saves is 1,500 cycles
        run = tier.bind(before + steps + after, tier.load_pack(pack))
    else:
        run = in_turn(tier.bind(before), run, tier.bind(after))
    return chain(front, fresh, run) if len(front.frames) else run
