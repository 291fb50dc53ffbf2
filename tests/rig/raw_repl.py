"""A board's raw REPL, imitated by unix MicroPython in its current folder.

    raw_repl.py MACHINE MPY MINOR_VERSION

It is a thousand times faster than the emulator, and can claim to be any board. It runs no main.py.
While there is a file named `full`, its flash is. A Pyboard's is a real FAT volume of its size,
with the factory's files, and is kept in the file `volume`.
"""

import os
import sys

import vfs


class Claimed:
    """Stands in for `sys` and for `sys.implementation`."""

    name, version, platform = "micropython", (1, int(sys.argv[3]), 0, ""), "rig"
    _machine, _mpy = sys.argv[1], int(sys.argv[2])


def open_unless_full(path, mode):
    if "w" in mode and "full" in os.listdir():
        raise OSError(28)
    return open(path, mode)


class PyboardFlash:
    def __init__(self):
        self.file = open("volume", "r+b" if "volume" in os.listdir() else "w+b")  # noqa: SIM115

    def readblocks(self, block, data):
        self.file.seek(512 * block)
        self.file.readinto(data)

    def writeblocks(self, block, data):
        self.file.seek(512 * block)
        self.file.write(data)

    def ioctl(self, request, _):
        return {4: 224, 5: 512}.get(request, 0)


if Claimed._machine.startswith("PYB"):
    is_new, flash = "volume" not in os.listdir(), PyboardFlash()
    if is_new:
        vfs.VfsFat.mkfs(flash)
    vfs.mount(vfs.VfsFat(flash), "/flash")
    os.chdir("/flash")
    for name, size in (("boot.py", 366), ("pybcdc.inf", 2999), ("README.txt", 528)) * is_new:
        with open(name, "wb") as file:
            file.write(bytes(size))

Claimed.implementation = Claimed
BANNER = "raw REPL; CTRL-B to exit\r\n>"
write, code, names, raw = sys.stdout.write, bytearray(), {}, False

while byte := sys.stdin.buffer.read(1):
    if byte not in b"\x01\x02\x03\x04":
        code.extend(byte)
        continue
    if byte in b"\x01\x02":
        raw = byte == b"\x01"
        write(BANNER if raw else "\r\n>>> ")
    elif byte == b"\x04" and not code:
        names = {}
        write("MPY: soft reboot\r\n" + (BANNER if raw else ">>> "))
    elif byte == b"\x04" and raw:
        write("OK")
        names.update(sys=Claimed, open=open_unless_full, print=lambda text: write(text + "\r\n"))
        try:
            exec(bytes(code), names)
            write("\x04\x04>")
        except Exception as error:
            write(f"\x04{error!r}\x04>")
    code = bytearray()
