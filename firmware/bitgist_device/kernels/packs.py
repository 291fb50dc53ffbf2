"""Packs of kernels, and their self-tests. A pack is a folder here, loaded when a model asks for it.

It holds `portable`, `viper` and `thumb_code`, each with the pack's kernels, and `trial`, whose
`steps()` gives fresh (step, buffers to compare) pairs for a self-test that lasts a moment. The pack
"core" is this folder itself, and its modules are the tiers.
"""

from binascii import crc32

from bitgist_device import kernels, overlay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Job, Program, Tier

_TIERS = ("thumb", "viper", "portable")


def bind(tier: "Tier", pack: str, steps: "list[Job]") -> "Program":
    """A program of the pack's kernels, on this tier or else the next that passes its self-test."""
    key = pack, tier.NAME
    if key not in kernels.pack_tiers:
        names = _TIERS[_TIERS.index(tier.NAME) :]
        while names[1:] and difference(tier, pack, names[0]):
            names = names[1:]
        kernels.pack_tiers[key] = names[0]
        for tested in ("trial", "portable"):  # a small heap needs their room now
            overlay.forget("bitgist_device.kernels.%s.%s" % (pack, tested))
    return _bind(tier, pack, kernels.pack_tiers[key], steps)


def difference(tier: "Tier", pack: str, name: str) -> "str | None":
    """The pack's first kernel that differs from the portable one, or what stopped the test."""
    try:
        pairs = zip(checksums(tier, pack, name), checksums(tier, pack, "portable"))
        differing = [found[0] for found, expected in pairs if found != expected]
    except MemoryError:
        raise
    except Exception as error:  # left out, or compiled for another chip
        return repr(error)
    return differing[0] if differing else None


def checksums(tier: "Tier", pack: str, name: str) -> "list[tuple[str, int]]":
    """Each kernel's name, with a checksum of each buffer that it left in the pack's trial."""
    trial = _load(pack, "trial")
    found = [("push", trial.push(_load(pack, name)))] if pack == "core" else []
    for step, buffers in trial.steps():
        _bind(tier, pack, name, [step])()
        found += [(step[0], crc32(buffer)) for buffer in buffers]
    return found


def _bind(tier: "Tier", pack: str, name: str, steps: "list[Job]") -> "Program":
    program: Program
    if pack == "core":
        program = _load(pack, name).bind(steps)
    elif name == "thumb":
        program = tier.bind(steps, tier.load_pack(pack))
    else:
        program = kernels.bind_functions(steps, (_load(pack, name),))
    return program


def _load(pack: str, name: str) -> "Any":
    return overlay.load("kernels." + (name if pack == "core" else pack + "." + name))
