"""What benchmarks/speed.py compiles for the emulated Pico, and runs on it."""
