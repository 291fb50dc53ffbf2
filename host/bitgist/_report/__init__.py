"""One self-contained HTML page about a working folder."""

from bitgist._report.findings import gather
from bitgist._report.page import SIGNATURE, render

__all__ = ["SIGNATURE", "gather", "render"]
