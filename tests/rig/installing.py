"""The installer without its command, and make-believe boards to run it on."""

from contextlib import contextmanager, nullcontext

from bitgist._board.flash.installer import Installer
from rig import micropython

PICO = "Raspberry Pi Pico with RP2040", 6 | 3 << 8 | 4 << 10
ESP32 = "Generic ESP32 module with ESP32", 6 | 3 << 8 | 10 << 10
PYBOARD = "PYBv1.1 with STM32F405RG", 6 | 3 << 8 | 7 << 10


def install(folder, port, kind=None, image=None, yes=False, update=None, disarm=False, **changes):
    """Returns what was installed, and the notes and questions that the user saw."""
    said = []

    def answer(question):
        said.append(question)
        return yes

    def progress(title):
        return nullcontext(update or (lambda *_: None))

    installer = Installer(folder, kind, image, changes, said.append, answer, answer, progress)
    installer.disarm = disarm
    return installer.install(port), "\n".join(said)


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
