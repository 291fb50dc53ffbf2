"""ST LSM6DSO32: an LSM6DSOX whose range codes each mean twice as much."""

from bitgist_device.sensors.lsm6dsox import Lsm6dsox


class Lsm6dso32(Lsm6dsox):
    ids = {0x6C: "lsm6dso32"}
    ranges_g = (4, 32, 8, 16)
    twin, twins_gravity = "lsm6dsox", 2


create = Lsm6dso32
