"""Knowles SPH0645, which is read as an INMP441 is."""

import sys

from bitgist_device.sensors.inmp441 import I2sMicrophone


class Sph0645(I2sMicrophone):
    # It changes its data at the edge on which an ESP32 reads, so each word comes doubled there.
    shift = I2sMicrophone.shift + (sys.platform == "esp32")


create = Sph0645
