"""Making programs of packs' kernels, and testing each pack before its first use."""

from array import array
from binascii import crc32

from bitgist_device import overlay
from bitgist_device.hints import Any, Job, Program
from bitgist_device.kernels import TIERS, Tier, at_once, in_turn


def bind(tier: Tier, steps: "list[Job]", packs: "tuple[str, ...]") -> "Program":
    """If one of the packs fails its self-test, the whole program runs on the next tier."""
    for pack in packs if tier.name != "portable" else ():
        if pack not in tier.faults:
            tier.faults[pack] = fault(tier, pack)
        if tier.faults[pack]:
            return bind(Tier(TIERS[TIERS.index(tier.name) + 1]), steps, ("core",) + packs)
    return _link(tier, steps, [tier.load(pack) for pack in ("core",) + packs])


def _link(tier: Tier, steps: "list[Job]", modules: "list[Any]") -> "Program":
    homes = {step[0]: each for step in steps for each in modules if hasattr(each, step[0])}
    if tier.name != "thumb":
        return in_turn([(getattr(homes[step[0]], step[0]), step[1:]) for step in steps])
    # Here a kernel is an offset in its pack's code, and one call runs the whole program.
    core = homes["stop"] = tier.load("core")
    words: Job = ()
    for step in steps + [("stop",)]:
        home = homes[step[0]]
        words += (home.locate() + getattr(home, step[0]), 4 * len(step) - 4) + step[1:]
    return at_once(core.run, tier.words(words), (steps, [each.locate for each in modules]))


def fault(tier: Tier, pack: str) -> str:
    """Names the first kernel that differs from the portable one, or what stopped the test."""
    try:
        pairs = zip(checksums(tier, pack), checksums(Tier("portable"), pack))
        differing = [found[0] for found, expected in pairs if found != expected]
    except MemoryError:
        raise
    except Exception as error:  # left out, or compiled for another chip
        differing = [repr(error)]
    finally:
        for tested in ("trial", "portable"):  # a small heap needs their room now
            overlay.forget("bitgist_device.kernels.%s.%s" % (pack, tested))
    return "failed its self-test (%s)" % differing[0] if differing else ""


def checksums(tier: Tier, pack: str) -> "list[tuple[str, int]]":
    """Each step's kernel, with a checksum of its buffers afterwards. A memoryview is scratch."""
    found, noise = [], bytearray(pow(7, 455).to_bytes(160, "little"))
    for step in overlay.load("kernels.%s.trial" % pack).steps(noise):
        if step[0] == "push":
            result: object = tier.pusher(step[1:])(noise, 3)
        else:
            result = _link(tier, [step], [tier.load(pack)])()
        checksum = 1 if result else 0
        for each in step:
            if isinstance(each, (array, bytearray)):
                checksum = crc32(each, checksum)
        found.append((step[0], checksum))
    return found
