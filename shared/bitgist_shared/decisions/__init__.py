"""Decisions turn each window's verdict into what a user sees. Board and host run this same code.

A container's DECI section names one and holds its settings. Each is a module with a `Decision`.
"""

from bitgist_shared.container import Reader, Sections, expect, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Settings = Reader
    Values = Sequence[int]

HEAD = "<14sH"  # name, version; the decision's own settings follow

# The newest version of each.
VERSIONS = {"vote": 1, "event": 1, "peak": 1, "alarm": 2}


class Decision:
    """Made from its settings, which it checks, their version and the count of classes or states."""

    fires = False  # whether it gives events, rather than a steady label

    def reset(self) -> None:
        """Forget every window so far."""

    def gap(self) -> None:
        """Samples were lost since the last window."""

    def step(self, verdict: bytearray, values: "Values", end: int, length: int) -> None:
        """Fill in this decision's fields of the verdict, without allocating.

        `values` are its stage's output: a model's scores. The window is `length` samples long and
        ended at `end` on the sample clock, which wraps at 2**30.
        """
        raise NotImplementedError


def read(sections: Sections, count: int, allowed: "tuple[str, ...]") -> "Decision | None":
    """The decision that a container names, if it names one."""
    if b"DECI" not in sections:
        return None
    settings = Reader(sections, b"DECI")
    name, version = settings.named(HEAD)
    require(1 <= version <= VERSIONS.get(name, 0), "made by a newer bitgist (its decision)")
    expect(name in allowed, "its decision is for another kind of file")
    module = __import__("bitgist_shared.decisions." + name, None, None, ("_",))
    decision: Decision = module.Decision(settings, version, count)
    settings.finish()
    return decision
