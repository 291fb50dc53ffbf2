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
    trying: "Callable[[str | None], object] | None" = None,
) -> "tuple[Tier, list[str]]":
    """The fastest tier that passes its self-test, and why the faster ones were passed over.

    `trying` hears a tier's name before its code first runs, and None once it has come back.
    """
    notes: list[str] = []
    for name in _FAST_TIERS:
        problem = "skipped" if name in skip else _problem(name, trying)
        if not problem:
            _forget("portable")
            return _load(name), notes
        notes.append("%s: %s" % (name, problem))
        _forget(name)
    return _load("portable"), notes


def _problem(name: str, trying: "Callable[[str | None], object] | None") -> "str | None":
    try:
        tier = _load(name)
    except MemoryError:
        return "not enough memory"
    except Exception:  # left out, or no such emitter, or compiled for another chip
        return "not available on this board"
    if trying:
        trying(name)
    try:
        kernel = _load("selftest").first_difference(tier, _load("portable"))
        return "failed its self-test (%s)" % kernel if kernel else None
    except Exception as error:
        return "failed its self-test (%r)" % error
    finally:
        _forget("selftest")
        if trying:
            trying(None)


def _load(name: str) -> "Tier":
    return overlay.load("kernels." + name)


def _forget(prefix: str) -> None:
    overlay.forget("bitgist_device.kernels." + prefix)
    gc.collect()
