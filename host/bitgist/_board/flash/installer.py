"""From a board in any state to installed firmware, with its sensor and its fleet.

It holds secrets, so unlike the firmware's other files it is never read back or backed up.
"""

import math
import re
import struct
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import serial

from bitgist._board import catalog, discovery, sensors
from bitgist._board.catalog import FleetMember, Installation, Kind
from bitgist._board.flash import build, files, parts, runtime
from bitgist._board.flash.files import Volume
from bitgist._board.flash.repl import NoRepl, Repl
from bitgist._board.link import DisarmsError
from bitgist._board.sensors import Settings
from bitgist._cluster.baseline import Centroids
from bitgist._core.input import same_rate
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically
from bitgist._paths import FIRMWARE
from bitgist_shared import container

# Each chip's addresses, id register and ids. The order matters where two share an address, since
# one chip's id register is another's ordinary data.
_IDS = {
    "mpu6050": ((0x68, 0x69), 0x75, (0x68, 0x69, *range(0x70, 0x76), 0x78, 0x98)),
    "bmi270": ((0x68, 0x69), 0x00, (0x24,)),
    "lsm6dsox": ((0x6A, 0x6B), 0x0F, (0x6C,)),
    "lsm6ds3trc": ((0x6A, 0x6B), 0x0F, (0x6A,)),
    "qmi8658": ((0x6B, 0x6A), 0x00, (0x05,)),
    "lis3dh": ((0x18, 0x19), 0x0F, (0x33,)),
    "adxl345": ((0x53, 0x1D), 0x00, (0xE5,)),
}
_READ_IDS = """R=[]
try:
 from machine import I2C,Pin
 B=I2C({bus},freq=100000)
 for a,r in {places}:
  try:R.append([a,r,B.readfrom_mem(a,r,1)[0]])
  except OSError:pass
except Exception:pass"""
# In this range an LSM6DSOX gives 16,384 counts a g, and an LSM6DSO32 half of that.
_READ_GRAVITY = """import time
B.writeto_mem({address},0x10,b'\\x40');time.sleep_ms(100);R=list(B.readfrom_mem({address},0x28,6))"""
_HALF_WAY = 16384 / math.sqrt(2)

_BOSCH = "https://github.com/boschsensortec/BMI270_SensorAPI"
_CONFIGURATION = re.compile(rb"config_file\[\]\s*=\s*\{([^}]*)\}")
_MOST_CONFIGURATION_BYTES = 8192

_FILE = "bitgist/fleet.json"
_HAS = "try:R=hasattr(__import__({!r}),{!r})\nexcept ImportError:R=False"
_ASK = f"try:F=__import__('json').load(open({_FILE!r},'rb'));R=%s\nexcept Exception:R=None"
_NAME = _ASK % "F['name']"

_OLDEST_MICROPYTHON = [1, 19]
_RESTART_SECONDS = 20.0
_CENTROIDS = ("bitgist/centroids.a", "bitgist/centroids.b")
_DESCRIBE = (
    "i=sys.implementation;"
    "R=[i.name,i.version[:3],getattr(i,'_machine',sys.platform),getattr(i,'_mpy',0)]"
)


def choose(run: Callable[[str], Any], wiring: dict[str, Any], note: Callable[[str], None]) -> str:
    """The driver of a chip that answers, or "none". `run` gives what a statement leaves in `R`."""
    found = _find_chips(run, wiring)
    where = f"on SDA {wiring['sda']} and SCL {wiring['scl']}"
    if not found:
        note(f"No known sensor answers {where}, so it will have none; --sensor names any other.")
        return "none"
    others = f"; --sensor chooses the {' or '.join(found[1:])} instead" if found[1:] else ""
    note(f"Found the {found[0]} {where}{others}.")
    return found[0]


def _find_chips(run: Callable[[str], Any], wiring: dict[str, Any]) -> list[str]:
    sda, scl = wiring["sda"], wiring["scl"]
    if isinstance(sda, str):  # a Pyboard's buses have their own pins
        bus = str(wiring.get("i2c", 2 if sda == "Y10" else 1))
    else:
        bus = f"{wiring.get('i2c', sda >> 1 & 1)},sda=Pin({sda!r}),scl=Pin({scl!r})"
    places = {(at, register) for addresses, register, _ in _IDS.values() for at in addresses}
    answers = run(_READ_IDS.format(bus=bus, places=sorted(places)))
    found: dict[int, str] = {}
    for name, (addresses, register, ids) in _IDS.items():
        for address, asked, answer in answers:
            if address in addresses and asked == register and answer in ids:
                found.setdefault(address, name)
    for address in [address for address in found if found[address] == "lsm6dsox"]:
        axes = struct.unpack("<3h", bytes(run(_READ_GRAVITY.format(address=address))))
        if math.hypot(*axes) < _HALF_WAY:
            found[address] = "lsm6dso32"
    return list(found.values())


def bmi270_files(folder: Path) -> dict[str, bytes]:
    """The chip's own program, from a copy of Bosch's driver in the working folder."""
    path = next(iter(sorted(folder.glob("bmi270*.c"))), None)
    if not path:
        raise BitgistError(
            "a bmi270 needs Bosch's configuration file, which bitgist does not ship; "
            f"save bmi270.c from {_BOSCH} in {folder}, and flash again"
        )
    array = _CONFIGURATION.search(path.read_bytes())
    numbers = re.findall(rb"0[xX]([0-9a-fA-F]{2})\b", array[1]) if array else []
    if not 0 < len(numbers) <= _MOST_CONFIGURATION_BYTES or len(numbers) % 2:
        raise BitgistError(
            f"{path} holds no configuration for a bmi270; save the raw bmi270.c from {_BOSCH}, "
            "not the page that shows it"
        )
    return {"bitgist/bmi270.bin": bytes(int(number, 16) for number in numbers)}


class Joining(NamedTuple):
    """With neither field, a board stays in its fleet, or out of any."""

    membership: FleetMember | None = None
    leaves: bool = False

    def is_member(self, repl: Repl, volume: Volume) -> bool:
        """Whether the board will be in a fleet. Refuses one that cannot be."""
        if not self.membership:
            return not self.leaves and bool(volume.scan(_FILE))
        if not repl.run(_HAS.format("network", "WLAN")):
            raise BitgistError(
                "this board's MicroPython has no Wi-Fi, so nothing was changed; "
                "--broker needs a Pico W, a Pico 2 W or an ESP32, with the MicroPython made for it"
            )
        if self.membership.secure and not repl.run(_HAS.format("tls", "SSLContext")):
            raise BitgistError("mqtts:// needs MicroPython 1.23 or later on the board; upgrade it")
        return True

    @staticmethod
    def uses_tls(repl: Repl) -> bool:
        """Whether the board, as it now stands, reaches a broker by TLS."""
        return bool(repl.run(_ASK % "bool(F['authority'])"))

    def before_firmware(self, volume: Volume) -> None:
        """A board that has the file must have the fleet's modules, wherever flashing stops."""
        if self.leaves:
            volume.remove(_FILE)

    def after_firmware(self, repl: Repl, volume: Volume) -> None:
        if member := self.membership:
            volume.write(_FILE, member.board_file(repl.run(_NAME)))


class Installed(NamedTuple):
    port: str
    settings: Settings
    written: int  # files
    installation: Installation


@dataclass
class Installer:
    folder: Path  # the working folder
    kind: Kind | None
    image: Path | None
    changes: Settings  # to the folder's settings
    note: Callable[[str], None]
    ask: Callable[[str], bool]
    permit: Callable[[str], bool]  # like `ask`, for what would destroy something of the user's
    progress: Callable[[str], AbstractContextManager[Callable[..., None]]]
    joining: Joining = Joining()  # noqa: RUF009
    looks_for_sensor: bool = False  # even if the settings name one
    disarm: bool = False  # whether the user allows an alarm to be stopped

    def install(self, port: str | None) -> Installed:
        # Whatever can be refused without a board is refused before one is disturbed.
        self._stored = sensors.load_settings(self.folder / sensors.SETTINGS_FILE)
        self._sensor_module({**(self._stored or {}), **self.changes})
        if self.image and not self.image.is_file():
            raise BitgistError(f"{self.image} is not a file; check the path after --image")
        if moved := files.move_backups_from(self.folder):
            self.note(f"Moved board-backups to {moved}, since a main.py may hold a password.")

        if drive := self._bootloader(port):
            return self._install_firmware(self._install_by_uf2(drive))
        if not port and self.kind and not discovery.serial_ports():
            steps = runtime.manual_steps(self.kind, self.image)
            raise BitgistError(f"no {self.kind.title} was found; {steps}")
        port = port or discovery.find_port()
        try:
            installed = self._install_firmware(port)
        except _NoMicroPython:
            return self._install_firmware(self._install_by_esptool(port))
        if self.image:
            self.note(f"The board has MicroPython already, so {self.image} was not used.")
        return installed

    def _bootloader(self, port: str | None) -> discovery.Attached | None:
        if port and Path(port).is_dir():
            if drive := discovery.bootloader(Path(port)):
                return drive
            raise BitgistError(
                f"{port} is not the drive of a supported board's bootloader; see `bitgist boards`"
            )
        drives = [] if port else discovery.bootloaders()
        if len(drives) > 1:
            names = ", ".join(drive.port for drive in drives)
            raise BitgistError(f"several boards are in their bootloaders ({names}); give --port")
        return drives[0] if drives else None

    def _install_by_uf2(self, drive: discovery.Attached) -> str:
        plain, *variants = drive.kinds
        kind = self.kind or next((k for k in variants if self.ask(f"Is it a {k.title}?")), plain)
        if kind not in drive.kinds:
            raise BitgistError(
                f"{drive.port} is a {plain.title}, not a {kind.title}; check --board"
            )
        self.note(f"Installing MicroPython for the {kind.title} on {drive.port}.")
        image, others = runtime.obtain(kind, self.image), _ports()
        runtime.copy_uf2(image, Path(drive.port))
        return _await_port(lambda: _ports() - others)

    def _install_by_esptool(self, port: str) -> str:
        attached = dict(discovery.serial_ports()).get(port, [])
        kind = self.kind or (attached[0] if len(attached) == 1 else None)
        silent = f"MicroPython does not answer on {port}"
        if not kind:
            choices = " or ".join(kind.name for kind in attached) or "NAME"
            raise BitgistError(f"{silent}; to install it, say what this is with --board {choices}")
        if kind.micropython.method != "esptool":
            raise BitgistError(f"{silent}; to install it, {runtime.manual_steps(kind, self.image)}")
        if not self.permit(f"{silent}. Erase everything on this {kind.title} and install it?"):
            raise BitgistError(f"{silent}; add --yes to erase the board and install it")
        self.note(f"Installing MicroPython for the {kind.title}; this takes about a minute.")
        image, others = runtime.obtain(kind, self.image), _ports() - {port}
        runtime.run_esptool(kind, image, port)
        # A chip with its own USB comes back as a new device, perhaps under another name.
        return _await_port(lambda: _ports() - others) if attached else port

    def _install_firmware(self, port: str) -> Installed:
        try:
            with discovery.open_port(port) as line:
                try:
                    repl = Repl(line)
                except NoRepl as error:
                    raise _NoMicroPython(str(error)) from None
                try:
                    installed = self._update(port, repl)
                except BitgistError:
                    repl.restart()  # a refusal must not leave the board's own program stopped
                    raise
                repl.leave()  # the next connection starts main.py, and sees how that goes
                return installed
        except serial.SerialException:
            raise BitgistError(
                f"the board on {port} went away; plug it in and flash again to go on"
            ) from None

    def _update(self, port: str, repl: Repl) -> Installed:
        name, version, machine, mpy = repl.run(_DESCRIBE)
        release = ".".join(map(str, version))
        if name != "micropython" or version < _OLDEST_MICROPYTHON:
            raise BitgistError(
                f"the board runs {name} {release} and bitgist needs MicroPython 1.19 or later; "
                "save your files, and install it from https://micropython.org/download"
            )
        kind, volume = self._identify(machine), Volume(repl)
        self.note(f"Found {machine}, MicroPython {release}.")
        repl.paced = not kind.limits.flow_control
        chosen = self._choose_settings(kind, repl, volume)
        sensors.require_micropython(chosen["sensor"], kind, version)
        if not self.disarm:
            _keep_alarm(volume, kind, chosen)
        has_broker = self.joining.is_member(repl, volume)
        firmware = parts.select(
            kind,
            build.Target.of(mpy),
            files.space(volume),
            chosen["sensor"],
            fleet=has_broker,
            may_pack=version >= build.OLDEST_MICROPYTHON,
        )
        wanted = {
            **firmware.files,
            **self._sensor_module(chosen),
            files.SETTINGS: sensors.dump(chosen),
            files.MAIN: (FIRMWARE / "main.py").read_bytes(),
        }
        changes = files.plan(volume, wanted)
        self._protect(volume, changes.users)
        if changes.keeps_main:
            self.note("Your main.py uses bitgist, so it stays.")
        write_atomically(self.folder / sensors.SETTINGS_FILE, sensors.dump(chosen))
        self.joining.before_firmware(volume)
        with self.progress("Copying") as update:
            files.apply(volume, changes, update)
        self.joining.after_firmware(repl, volume)
        files.forget_self_tests(volume)
        network = has_broker, self.joining.uses_tls(repl)
        installation = Installation(kind.name, firmware.free_bytes, firmware.without, *network)
        installation.save(self.folder)
        return Installed(port, chosen, len(changes.write), installation)

    def _identify(self, machine: str) -> Kind:
        found = catalog.identify(machine)
        if found and self.kind and found.chip != self.kind.chip:
            raise BitgistError(f"this is a {machine}, not a {self.kind.title}; leave --board out")
        if kind := self.kind or found:
            return kind
        raise BitgistError(
            f"{machine} is not a supported board; name the most similar one with --board "
            f"({', '.join(catalog.kinds())})"
        )

    def _choose_settings(self, kind: Kind, repl: Repl, volume: Volume) -> Settings:
        base = self._stored
        if base is None and volume.scan(files.SETTINGS):  # an upgrade from another folder
            base = sensors.parse(volume.read(files.SETTINGS), f"the board's {files.SETTINGS}")
        base, changes = base or {}, self.changes
        if self.looks_for_sensor or "sensor" not in base | changes:
            wiring = kind.defaults | base | changes
            changes = changes | {"sensor": choose(repl.run, wiring, self.note)}
        chosen = sensors.changed(base, changes)
        sensors.check_together({**kind.defaults, **chosen}, kind)
        return chosen

    def _sensor_module(self, chosen: Settings) -> dict[str, bytes]:
        """The user's own sensor, if the working folder has it; or what a chip needs."""
        name = chosen.get("sensor", "")
        if name == "bmi270":
            return bmi270_files(self.folder)
        if not name.endswith(".py"):
            return {}
        path = self.folder / name
        if path.is_file():
            build.check_syntax(path)
            return {name: path.read_bytes()}
        if "sensor" in self.changes:
            raise BitgistError(f"{path} does not exist; put your sensor's module there")
        return {}

    def _protect(self, volume: Volume, paths: list[str]) -> None:
        if not paths:
            return
        names = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if paths[5:] else "")
        backups = files.backups()
        if not self.permit(f"Replace your {names} on the board, keeping a copy in {backups}?"):
            raise BitgistError(
                f"flashing would replace your {names} on the board, so nothing was changed; "
                f"add --yes to go on and keep a copy in {backups}"
            )
        self.note(f"Kept a copy of {names} in {files.back_up(volume, paths)}.")


class _NoMicroPython(BitgistError):
    pass


def _keep_alarm(volume: Volume, kind: Kind, chosen: Settings) -> None:
    """Refuse another sensor or rate for a board whose alarm runs on the present ones."""
    if not volume.scan(files.SETTINGS) or not (paths := list(filter(volume.scan, _CENTROIDS))):
        return
    old = kind.defaults | sensors.parse(volume.read(files.SETTINGS), "the board's settings")
    new = kind.defaults | chosen
    if (old["sensor"], old["rate_hz"]) == (new["sensor"], new["rate_hz"]):
        return
    # A file ends in a counter and a check. One that a power cut has left unsealed does not parse.
    for blob in sorted(map(volume.read, paths), key=lambda blob: blob[-8:-4][::-1], reverse=True):
        with suppress(container.FormatError):
            held = Centroids.from_bytes(blob[:-8])
            if held.baseline and same_rate(held.input.rate_hz, old["rate_hz"]):
                raise DisarmsError(
                    f"it was learnt from the {old['sensor']} at {old['rate_hz']:g} Hz"
                )
            return


def _ports() -> set[str]:
    return {found.port for found in discovery.serial_ports()}


def _await_port(new_ports: Callable[[], set[str]]) -> str:
    deadline = time.monotonic() + _RESTART_SECONDS
    while time.monotonic() < deadline:
        seen = new_ports()
        time.sleep(0.5)  # a port is listed a moment before the user is given access to it
        if steady := seen & new_ports():
            return min(steady)
    raise BitgistError(
        "MicroPython was written, but the board's serial port has not appeared; "
        "unplug the board, plug it in without holding a button, and flash again"
    )
