"""The installer without its command, and make-believe boards to run it on."""

from contextlib import contextmanager
from types import SimpleNamespace

from bitgist._board import catalog, sensors
from bitgist._commands.flash import FlashFlags, Installer
from bitgist._commands.session import Reporter, Session
from bitgist._words import Notes
from rig import micropython

PICO = "Raspberry Pi Pico with RP2040", 6 | 3 << 8 | 4 << 10
ESP32 = "Generic ESP32 module with ESP32", 6 | 3 << 8 | 10 << 10
PYBOARD = "PYBv1.1 with STM32F405RG", 6 | 3 << 8 | 7 << 10


def install(
    folder,
    port,
    kind=None,
    image=None,
    yes=False,
    disarm=False,
    member=None,
    broker=None,
    **changes,
):
    """Returns what was installed, and the notes and questions that the user saw."""
    said, user = [], Reporter()
    user.confirms = lambda question: said.append(question) or yes
    flags = FlashFlags(broker, settings=changes, board=kind and kind.name, image=image)
    with Notes(said.append):
        port, written = Installer(Session(folder, port, user, disarm), flags).install(member)
    kept = {
        "settings": sensors.settings_of(folder),
        "installation": catalog.load_installation(folder),
    }
    return SimpleNamespace(port=port, written=written, **kept), "\n".join(said)


@contextmanager
def board(flash, claims=PICO, files=None):
    flash.mkdir(exist_ok=True)
    for name, data in (files or {}).items():
        (flash / name).parent.mkdir(parents=True, exist_ok=True)
        (flash / name).write_bytes(data)
    with micropython.raw_repl(flash, *claims) as port:
        yield port


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
