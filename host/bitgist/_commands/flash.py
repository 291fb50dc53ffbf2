"""`flash`: from a board in any state to installed firmware, with its sensor and its fleet."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bitgist._board import catalog, discovery, doctor, sensors
from bitgist._board.catalog import Installation, Kind
from bitgist._board.client import open_client
from bitgist._board.flash import build, files, parts, repl, runtime
from bitgist._board.flash.files import Volume
from bitgist._board.link import DisarmsError
from bitgist._board.sensors import Settings
from bitgist._board.virtual import flash_like
from bitgist._cluster.baseline import Centroids
from bitgist._commands import fleet
from bitgist._commands.session import Session
from bitgist._core.input import same_rate
from bitgist._errors import BitgistError
from bitgist._fleet.keys import Membership
from bitgist._folder.atomic import write_atomically
from bitgist._paths import FIRMWARE
from bitgist._words import listed, note
from bitgist_shared import container

_FLEET = "bitgist/fleet.json"  # it holds secrets, so it is never read back or backed up
_FROM_FLEET = f"try:R=json.load(open({_FLEET!r},'rb'))[%r]\nexcept Exception:R=None"
_HAS = "try:R=hasattr(__import__(%r),%r)\nexcept ImportError:R=False"
_DESCRIBE = (
    "i=sys.implementation;"
    "R=[i.name,i.version[:3],getattr(i,'_machine',sys.platform),getattr(i,'_mpy',0)]"
)
_CENTROIDS = ("bitgist/centroids.a", "bitgist/centroids.b")


@dataclass(frozen=True)
class FlashFlags(fleet.FleetFlags):
    settings: Settings = field(default_factory=dict)  # those that are to change
    board: str | None = None
    image: Path | None = None
    yes: bool = False


def flash(session: Session, flags: FlashFlags) -> dict[str, Any]:
    """Install MicroPython if it is absent, then the firmware, with these changes of settings."""
    folder, say = session.workspace.folder, session.reporter.say
    session.close()
    session.port = "virtual" if flags.board == "virtual" else session.port
    installer = Installer(session, flags)
    member = fleet.membership(session, flags, for_flash=True)
    if session.port == "virtual":
        note("The virtual board always runs this firmware; --replay FILE is its sensor.")
        if "sensor" in installer.changes and "rate_hz" in installer.changes:
            sensors.require_rate(installer.changes["sensor"], installer.changes["rate_hz"])
        port, written = "virtual", 0
        if flags.board:
            flash_like(flags.board, folder, broker=False)
    else:
        port, written = installer.install(member)

    with closing(open_client(port, folder)) as client:
        status = fleet.welcome(session, client) if member else client.status()
    say(f"Firmware {status['firmware']} runs on {port}; {written} files were written.")
    board = catalog.load_installation(folder)
    if board and board.board in (status["board"], flags.board):
        if lacks := [name for name in catalog.FRONT_ENDS if not board.runs(name)]:
            say(f"It has no room for these front ends: {', '.join(lacks)}.")
        say(f"{board.flash_bytes:,} bytes of flash are left for models and sums.")
    wiring = sensors.settings_of(folder)
    for check in (doctor.kernels(status), doctor.sensor(status, wiring), *doctor.broker(status)):
        say(str(check))
    data = {key: status[key] for key in ("tier", "board", "firmware", "sensor")}
    return data | {"port": port, "files_written": written}


class Installer:
    def __init__(self, session: Session, flags: FlashFlags) -> None:
        self._session, self._flags, self._folder = session, flags, session.workspace.folder
        given = dict(flags.settings)
        self._looks_for_sensor = given.get("sensor") == "auto"
        if self._looks_for_sensor:
            del given["sensor"]
        self.changes = sensors.checked(given)
        named = flags.board and flags.board != "virtual"
        self._kind = catalog.kind_named(str(flags.board)) if named else None

    def install(self, member: Membership | None) -> tuple[str, int]:
        """Returns the board's port, and how many files were written."""
        port, kind, image = self._session.port, self._kind, self._flags.image
        # Whatever can be refused without a board is refused before one is disturbed.
        self._sensor_files(sensors.settings_of(self._folder) | self.changes)
        if image and not image.is_file():
            raise BitgistError(f"{image} is not a file; check the path after --image")
        files.move_backups_from(self._folder)

        if drive := runtime.bootloader(port):
            port = runtime.install_by_uf2(drive, kind, image, self._session.reporter.confirms)
            return port, self._update(port, member)
        if kind and not port and not discovery.serial_ports():
            raise BitgistError(f"no {kind.title} was found; {runtime.manual_steps(kind, image)}")
        port = port or discovery.find_port()
        try:
            written = self._update(port, member)
        except repl.NoRepl:
            port = runtime.install_by_esptool(port, kind, image, self._permits)
            return port, self._update(port, member)
        if image:
            note(f"The board has MicroPython already, so {image} was not used.")
        return port, written

    def _update(self, port: str, member: Membership | None) -> int:
        with repl.opened(port) as prompt:
            kind, version, target = self._identify(prompt)
            volume = Volume(prompt)
            chosen = self._choose_settings(volume, kind, version)
            if member:
                _require_network(volume, member)
            leaves = self._flags.broker == "none"
            in_fleet = bool(member or (not leaves and volume.scan(_FLEET)))
            may_pack = version >= parts.OLDEST_MICROPYTHON
            found = parts.select(kind, target, volume.space(), chosen["sensor"], in_fleet, may_pack)
            wanted = found.files | self._sensor_files(chosen)
            wanted[files.SETTINGS] = sensors.dump(chosen)
            wanted[files.MAIN] = (FIRMWARE / "main.py").read_bytes()
            update = files.Update(volume, wanted)
            self._protect(update)

            write_atomically(self._folder / sensors.SETTINGS_FILE, wanted[files.SETTINGS])
            # A board that has the fleet's file must have its modules, wherever flashing stops.
            if leaves:
                volume.remove(_FLEET)
            with self._session.reporter.progress("Copying") as progress:
                update.apply(progress)
            if member:
                volume.write(_FLEET, member.board_file(volume.run(_FROM_FLEET % "name")))
            tls = bool(volume.run(_FROM_FLEET % "authority" + "\nR=bool(R)"))
            installation = Installation(kind.name, found.free_bytes, found.without, in_fleet, tls)
            installation.save(self._folder)
            return len(update.write)

    def _identify(self, prompt: repl.Repl) -> tuple[Kind, list[int], build.Target]:
        name, version, machine, mpy = prompt.run(_DESCRIBE)
        release = ".".join(map(str, version))
        if name != "micropython" or version < [1, 19]:
            raise BitgistError(
                f"the board runs {name} {release} and bitgist needs MicroPython 1.19 or later; "
                "save your files, and install it from https://micropython.org/download"
            )
        found = catalog.identify(machine)
        if not (kind := self._kind or found):
            raise BitgistError(
                f"{machine} is not a supported board; name the most similar one with --board "
                f"({', '.join(catalog.kinds())})"
            )
        if found and found.chip != kind.chip:
            raise BitgistError(f"this is a {machine}, not a {kind.title}; leave --board out")
        note(f"Found {machine}, MicroPython {release}.")
        prompt.paced = not kind.limits.flow_control
        return kind, version, build.Target.of(mpy)

    def _choose_settings(self, volume: Volume, kind: Kind, version: list[int]) -> Settings:
        base, changes = sensors.settings_of(self._folder) or _settings_on(volume), self.changes
        if self._looks_for_sensor or "sensor" not in base | changes:
            changes = changes | {"sensor": sensors.find(volume.run, kind.defaults | base | changes)}
        chosen = sensors.changed(base, changes)
        sensors.check_together(kind.defaults | chosen, kind, version)
        if not self._session.disarm:
            _keep_alarm(volume, kind, kind.defaults | chosen)
        return chosen

    def _sensor_files(self, chosen: Settings) -> dict[str, bytes]:
        """The user's own sensor, if the working folder has it; or what a chip needs."""
        name = chosen.get("sensor", "")
        if name == "bmi270":
            return {"bitgist/bmi270.bin": sensors.bmi270_program(self._folder)}
        if name.endswith(".py"):
            if (path := self._folder / name).is_file():
                build.check_syntax(path)
                return {name: path.read_bytes()}
            if "sensor" in self.changes:
                raise BitgistError(f"{path} does not exist; put your sensor's module there")
        return {}

    def _protect(self, update: files.Update) -> None:
        if not update.users:
            return
        names, backups = listed(update.users, 6), files.backups()
        if not self._permits(f"Replace your {names} on the board, keeping a copy in {backups}?"):
            raise BitgistError(
                f"flashing would replace your {names} on the board, so nothing was changed; "
                f"add --yes to go on and keep a copy in {backups}"
            )
        note(f"Kept a copy of {names} in {update.back_up()}.")

    def _permits(self, question: str) -> bool:
        return self._flags.yes or self._session.reporter.confirms(question)


def _settings_on(volume: Volume) -> Settings:
    text = volume.read(files.SETTINGS) if volume.scan(files.SETTINGS) else b"{}"
    return sensors.parse(text, f"the board's {files.SETTINGS}")


def _require_network(volume: Volume, member: Membership) -> None:
    if not volume.run(_HAS % ("network", "WLAN")):
        raise BitgistError(
            "this board's MicroPython has no Wi-Fi, so nothing was changed; "
            "--broker needs a Pico W, a Pico 2 W or an ESP32, with the MicroPython made for it"
        )
    if member.broker.secure and not volume.run(_HAS % ("tls", "SSLContext")):
        raise BitgistError("mqtts:// needs MicroPython 1.23 or later on the board; upgrade it")


def _keep_alarm(volume: Volume, kind: Kind, new: Settings) -> None:
    """Refuse another sensor or rate for a board whose alarm runs on the present ones."""
    if not (paths := list(filter(volume.scan, _CENTROIDS))) or not (old := _settings_on(volume)):
        return
    sensor, rate = old["sensor"], (kind.defaults | old)["rate_hz"]
    if (sensor, rate) == (new["sensor"], new["rate_hz"]):
        return
    # A file ends in a counter and a check. One that a power cut has left unsealed does not parse.
    for blob in sorted(map(volume.read, paths), key=lambda blob: blob[-8:-4][::-1], reverse=True):
        with suppress(container.FormatError):
            held = Centroids.from_bytes(blob[:-8])
            if held.baseline and same_rate(held.input.rate_hz, rate):
                raise DisarmsError(f"it was learnt from the {sensor} at {rate:g} Hz")
            return
