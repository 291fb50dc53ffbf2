from bitgist_device import Device

with Device() as device:
    device.run()
