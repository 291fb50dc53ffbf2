"""Frames and binary formats: written once, run on both board and host."""
