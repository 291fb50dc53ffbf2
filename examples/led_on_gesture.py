"""Lights the board's LED while it is being waved. Copy this to the board as main.py."""

from bitgist_board import led

from bitgist_device import Device

light = led()  # or any output: machine.Pin(15, machine.Pin.OUT)
with Device() as device:
    while True:
        light.value(device.wait() == "wave")
