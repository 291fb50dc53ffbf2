"""Log-mel frames. A step makes all the frames of a hop, so that Python runs five times a second."""

from bitgist_device.front_ends.sound.filling import Filling
from bitgist_device.hints import Any, InputView, Job, Tier
from bitgist_device.kernels.spectrum import Spectrum
from bitgist_device.samples import zeros
from bitgist_shared.front_ends.sound import GROUP, MEAN_EVERY


def build(tier: "Tier", view: "InputView", block: int) -> Filling:
    layout: Any = view.layout
    fresh, count, bands = layout.fresh, layout.frames, layout.bands
    front = Filling(tier, view, block)
    plan = Spectrum(layout.size, 1, layout.table, MEAN_EVERY)
    levels = zeros("h", fresh * bands)
    steps: list[Job] = []
    for frame in range(fresh):
        steps += plan.add(front.buffer.samples, frame * layout.stride)
        steps += plan.finish(memoryview(levels)[frame * bands :])
    frames, kept = memoryview(front.frames), (count - fresh) * bands
    front.newest = frames[kept:]
    steps.append(("move", frames[fresh * bands :], frames, kept))
    steps.append(("smooth_frames", levels, fresh, bands, layout.floor, front.newest))
    shares = (65536 // count, 65536 // (GROUP * (count - 1)))
    summarise = ("summarise_frames", front.frames, count, bands, front.features) + shares

    front.start(tier.bind(steps, "spectrum", "sound"), count // fresh)
    front.extract = tier.bind([summarise, front.sharing(fresh)], "sound")
    return front
