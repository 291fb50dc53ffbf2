"""Labelled examples to a measured model."""
