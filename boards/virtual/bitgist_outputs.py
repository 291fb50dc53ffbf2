"""The virtual board's pins are files in its flash, each holding 0 or 1."""

from bitgist_device.hints import Callable


def output(name: str) -> "Callable[[int], None]":
    if not all(letter.isalpha() or letter.isdigit() or letter == "_" for letter in name):
        raise ValueError("invalid pin")

    def drive(value: int) -> None:
        with open("pin-" + name, "w") as file:
            file.write(str(value))

    return drive
