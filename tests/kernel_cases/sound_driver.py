"""The whole firmware, given sound from a file. This runs on the emulated Pico."""

from array import array
from binascii import crc32

from bitgist_device import Device
from bitgist_device.kernels import Tier
from bitgist_device.store import Store


def listen():
    """For each window: checksums of its frames and its planes, its scores and its verdict."""
    with open("model", "rb") as file:
        Store(("model",)).save("model", bytearray(file.read()))
    bind, planes, found = Tier.bind, [], []

    def watched_bind(tier, steps, *packs):
        planes[:] = [step[1] for step in steps if step[0] == "count_motifs"] or planes
        return bind(tier, steps, *packs)

    Tier.bind = watched_bind
    pipeline = Device()._pipeline
    assert pipeline.tier.name == "thumb" and not any(pipeline.tier.faults.values())
    stage = pipeline.stages["model"]

    def note():
        sums = crc32(stage.front.frames), crc32(planes[0])
        found.append((sums, list(stage.output), bytes(pipeline.verdict)))

    pipeline.listeners["test"] = note
    pipeline.arrange()
    with open("samples", "rb") as file:
        clock = 0
        while block := file.read(1000):
            pipeline.feed(array("h", block), clock)
            clock += len(block) // 2
    return found
