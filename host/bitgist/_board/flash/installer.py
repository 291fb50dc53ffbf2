"""From a board in any state to installed firmware."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import serial

from bitgist._board import catalog, discovery, sensors
from bitgist._board.catalog import Kind
from bitgist._board.flash import build, files, pack, parts, runtime, sensing, settings
from bitgist._board.flash.repl import NoRepl, Repl
from bitgist._board.flash.settings import Settings
from bitgist._board.flash.volume import Volume
from bitgist._board.installed import Installation
from bitgist._board.link import DisarmsError
from bitgist._errors import BitgistError
from bitgist._files.atomic import write_atomically
from bitgist._fleet.joining import Joining
from bitgist._learn.centroids import Centroids
from bitgist._learn.input import same_rate
from bitgist._paths import FIRMWARE
from bitgist_shared import container

_OLDEST_MICROPYTHON = [1, 19]
_RESTART_SECONDS = 20.0
_CENTROIDS = ("bitgist/centroids.a", "bitgist/centroids.b")
_DESCRIBE = (
    "i=sys.implementation;"
    "R=[i.name,i.version[:3],getattr(i,'_machine',sys.platform),getattr(i,'_mpy',0)]"
)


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
        self._stored = settings.load(self.folder / settings.FILE_NAME)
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
            may_pack=version >= pack.OLDEST_MICROPYTHON,
        )
        wanted = {
            **firmware.files,
            **self._sensor_module(chosen),
            files.SETTINGS: settings.dump(chosen),
            files.MAIN: (FIRMWARE / "main.py").read_bytes(),
        }
        changes = files.plan(volume, wanted)
        self._protect(volume, changes.users)
        if changes.keeps_main:
            self.note("Your main.py uses bitgist, so it stays.")
        write_atomically(self.folder / settings.FILE_NAME, settings.dump(chosen))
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
            base = settings.parse(volume.read(files.SETTINGS), f"the board's {files.SETTINGS}")
        base, changes = base or {}, self.changes
        if self.looks_for_sensor or "sensor" not in base | changes:
            wiring = kind.defaults | base | changes
            changes = changes | {"sensor": sensing.choose(repl.run, wiring, self.note)}
        chosen = sensors.changed(base, changes)
        settings.check_together({**kind.defaults, **chosen}, kind)
        return chosen

    def _sensor_module(self, chosen: Settings) -> dict[str, bytes]:
        """The user's own sensor, if the working folder has it; or what a chip needs."""
        name = chosen.get("sensor", "")
        if name == "bmi270":
            return sensing.bmi270_files(self.folder)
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
    old = kind.defaults | settings.parse(volume.read(files.SETTINGS), "the board's settings")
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
