"""Which tier to run on."""

import gc

from bitgist_device import overlay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container

    from bitgist_device.kernels import Tier

_FAST_TIERS = ("thumb", "viper")


def choose(
    skip: "Container[str]" = (),
    trying: "Callable[[str | None], object]" = bool,
) -> "tuple[Tier, list[str], bool]":
    """The fastest tier that passes its self-test, why the faster ones were passed over, and whether
    the choice is lasting: one that a lack of memory forced is not.

    `trying` hears a tier's name before its code first runs, and None once it has come back.
    """
    notes: list[str] = []
    lasting = True
    for name in _FAST_TIERS:
        try:
            problem = "skipped" if name in skip else _problem(name, trying)
        except MemoryError:
            problem, lasting = "not enough memory", False
        if not problem:
            _forget("portable")
            return _load(name), notes, lasting
        notes.append("%s: %s" % (name, problem))
        _forget(name)
    return _load("portable"), notes, lasting


def _problem(name: str, trying: "Callable[[str | None], object]") -> "str | None":
    try:
        tier = _load(name)
    except MemoryError:
        raise
    except Exception:  # left out, or no such emitter, or compiled for another chip
        return "not available on this board"
    trying(name)
    try:
        difference = _load("packs").difference(tier, "core", name)
    finally:
        _forget("packs")
        _forget("trial")
        trying(None)
    return "failed its self-test (%s)" % difference if difference else None


def _load(name: str) -> "Tier":
    return overlay.load("kernels." + name)


def _forget(prefix: str) -> None:
    overlay.forget("bitgist_device.kernels." + prefix)
    gc.collect()
