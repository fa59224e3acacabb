"""Readiness and the watchdog, by the protocol of sd_notify(3). Without systemd it does nothing."""

import os
import socket
import time
from contextlib import suppress

from ood_edge.runtime.printable import printable

_BEAT_EVERY_S = 1.0


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            name = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto(message.encode(errors="replace"), name)


class Heartbeat:
    def __init__(self) -> None:
        self._last = -_BEAT_EVERY_S

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= _BEAT_EVERY_S

    def beat(self, status: str) -> None:
        self._last = time.monotonic()
        notify(f"WATCHDOG=1\nSTATUS={printable(status)}")
