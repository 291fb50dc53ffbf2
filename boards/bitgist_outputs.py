"""The pin that an alarm drives."""

from machine import Pin


def output(name: str) -> Pin:
    """By its number, or by the name that MicroPython gives it, such as LED. It keeps its level."""
    return Pin(int(name) if name.isdigit() else name, Pin.OUT)
