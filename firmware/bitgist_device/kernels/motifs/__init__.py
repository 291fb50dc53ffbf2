"""Kernels for motifs: frames to planes, and planes to values."""
