"""Kernels for ladders: samples to frames, those or features to levels, and levels to values."""
