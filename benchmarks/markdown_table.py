"""Benchmarks print tables that can be pasted into the manual."""

from collections.abc import Sequence


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]], texts: int = 1) -> None:
    """The first `texts` columns are aligned left, and the rest right."""
    rule = ["---"] * texts + ["--:"] * (len(head) - texts)
    print("", *("| " + " | ".join(row) + " |" for row in [head, rule, *rows]), sep="\n", flush=True)
