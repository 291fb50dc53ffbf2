"""Wi-Fi for a board that has a broker, on a Pico W or an ESP32. Nothing here waits to be joined."""

import time
from time import ticks_diff, ticks_ms

import network
from machine import RTC

from bitgist_device.fleet.dialing import Dialer
from bitgist_device.hints import Any
from bitgist_shared.messages import NO_RADIO, NO_WIFI

__all__ = ("Network", "ticks_diff", "ticks_ms")

_JOIN_MS = 30_000  # before an attempt to join is given up and made again
_SECONDS_TO_2000 = 946_684_800  # some ports count time from then
_NOT_JOINED = "it has not joined the Wi-Fi network"
_CAUSES = {
    network.STAT_WRONG_PASSWORD: "the Wi-Fi network refused the password",
    network.STAT_NO_AP_FOUND: "the Wi-Fi network was not found",
}


class Network:
    reason = ""  # the code of why `dial` last found no Wi-Fi

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._login = settings["wifi"], settings["wifi_password"]
        self._dialer = Dialer(settings["host"], settings["port"], settings["authority"])
        self._radio: Any = None
        self._joining: Any = None
        self._cause = _NOT_JOINED
        self._doubts_clock = False
        if settings["authority"]:
            _advance_clock(settings["joined"])

    def dial(self) -> "Any":
        """A stream to the broker, or the reason why there is no Wi-Fi."""
        try:
            if not (radio := self._radio):
                radio = network.WLAN(network.STA_IF)
                radio.active(True)
                self._radio = radio
        except (OSError, RuntimeError) as error:
            self.reason = NO_RADIO
            raise OSError("the Wi-Fi radio did not start: %s" % error)
        self.reason = "" if radio.isconnected() else NO_WIFI
        if not self.reason:
            self._joining, self._cause = None, _NOT_JOINED
            if self._doubts_clock:
                self._doubts_clock = False
                __import__("ntptime").settime()
            return self._dialer.dial()
        self._cause = _CAUSES.get(radio.status(), self._cause)  # it outlasts the next attempt
        if self._joining is None or not 0 <= ticks_diff(ticks_ms(), self._joining) < _JOIN_MS:
            self._joining = ticks_ms()
            radio.disconnect()  # an ESP32 refuses to connect while it is still trying
            radio.connect(*self._login)
        return self._cause

    def failed(self, problem: str) -> None:
        """A certificate that was issued after `flash` seems to come from the future."""
        self._doubts_clock = "certificate" in problem


def _advance_clock(unix_seconds: int) -> None:
    """A board wakes in 2000 or 2021, when no certificate of today was valid."""
    seconds = unix_seconds - (_SECONDS_TO_2000 if time.gmtime(0)[0] == 2000 else 0)
    if time.time() < seconds:
        year, month, day, hour, minute, second, weekday = time.gmtime(seconds)[:7]
        RTC().datetime((year, month, day, weekday, hour, minute, second, 0))
