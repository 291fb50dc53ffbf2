"""Sketches to states, a baseline and drift."""
