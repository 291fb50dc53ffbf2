"""Encoders, tables, sketches and what learns them. Knows nothing of ports, files or printing."""
