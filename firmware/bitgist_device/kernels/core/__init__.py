"""The kernels that every board has: samples to features, to a verdict, and to sums."""
