"""The file that makes a board part of a fleet.

It holds secrets, so unlike the firmware's other files it is never read back or backed up.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from bitgist._board.flash.repl import Repl
from bitgist._board.flash.volume import Volume
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._fleet.membership import Membership

_FILE = "bitgist/fleet.json"
_HAS = "try:R=hasattr(__import__({!r}),{!r})\nexcept ImportError:R=False"
_ASK = f"try:F=__import__('json').load(open({_FILE!r},'rb'));R=%s\nexcept Exception:R=None"
_NAME = _ASK % "F['name']"


class Joining(NamedTuple):
    """With neither field, a board stays in its fleet, or out of any."""

    membership: "Membership | None" = None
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
        if self.membership.broker.secure and not repl.run(_HAS.format("tls", "SSLContext")):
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
            volume.write(_FILE, replace(member, name=member.name or repl.run(_NAME)).board_file())
