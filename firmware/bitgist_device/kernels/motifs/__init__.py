"""Kernels for motifs: frames to planes, planes to values, values to scores."""
