"""Learning from a sketch alone: designing its encoder, decoding it, and comparing two.

SciPy and scikit-learn take a second to import, so only decoding imports them, when it runs.
"""

from bitgist._learn.clustering.decoding import METHODS, Clustering, decode
from bitgist._learn.clustering.design import CALIBRATION_VECTORS, board_bytes, design_sketcher
from bitgist._learn.clustering.quality import sse_ratio

__all__ = [
    "CALIBRATION_VECTORS",
    "METHODS",
    "Clustering",
    "board_bytes",
    "decode",
    "design_sketcher",
    "sse_ratio",
]
