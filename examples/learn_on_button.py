"""A machine's alarm with no host. Copy this as main.py, and wire a button from pin 16 to ground.

A short press has the board learn for ten minutes, while its LED blinks. After that the LED is on
during an alarm, pin 15 is high with it, and pin 14 is high in danger. A press of three seconds
accepts what raised the alarm, and one of ten seconds learns afresh.
"""

from time import ticks_diff, ticks_ms

from bitgist_board import led
from machine import Pin

from bitgist_device import Device

BOUNCE_MS, ACCEPT_MS, AFRESH_MS = 30, 3000, 10_000

button, light = Pin(16, Pin.IN, Pin.PULL_UP), led()
pressed_at = None
with Device() as device:
    while True:
        device.step()
        if not button.value():
            pressed_at = pressed_at or ticks_ms()
        elif pressed_at:
            held, pressed_at = ticks_diff(ticks_ms(), pressed_at), None
            if ACCEPT_MS <= held < AFRESH_MS:
                device.accept()
            elif held >= BOUNCE_MS:
                device.learn(600, pin=15, danger_pin=14, disarm=held >= AFRESH_MS, wait=False)
        light.value(ticks_ms() // 500 % 2 if device.learning else device.alarm)
