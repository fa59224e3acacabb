"""Publishing a results file to an MQTT broker, at the broker's pace."""

import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from ood_edge.runtime.progress import LastingFault, log
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.run.mqtt.backlog import Backlog
from ood_edge.runtime.run.mqtt.broker import Broker
from ood_edge.runtime.run.mqtt.connection import (
    KEEPALIVE_S,
    RESULTS,
    STATUS,
    Connection,
    ConnectionLost,
    Limits,
    Message,
    explain,
)

LONGEST_RETRY_S = 10

_POLL_S = 0.02
_IDLE_POLL_S = 0.2
_LAST_CHANCE_S = 1.0
_FAREWELL_S = 1.0
_ESSENTIAL = ("id", "status", "verdict")
_USEFUL = ("schema", "sequence", "part_id", "label", "reasons", "source", "camera", "captured_at")


class Publisher:
    """Sends the file's rows in order, on a thread of its own, until the broker has each one."""

    def __init__(self, broker: Broker, file: ResultsFile) -> None:
        self._broker, self._path = broker, file.path
        self._backlog = Backlog(file, broker.destination)
        self._faults: list[str] = []
        self._oversized: set[str] = set()
        """What has become of rows over the packet limit. Each fate is reported once."""
        self._resend_at: float | None = None
        self._down, self._refusing = LastingFault(), LastingFault()
        self._unacknowledged = LastingFault()
        self._news, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """There is a new row."""
        self._news.set()

    def announce(self, faults: list[str]) -> None:
        """These are the run's faults now."""
        self._faults = list(faults)

    def drain(
        self,
        patience_s: float,
        while_waiting: Callable[[], None] = lambda: None,
        limit_s: float = math.inf,
    ) -> bool:
        """Wait while the broker makes progress. Returns whether it has every row.

        Args:
            while_waiting: is called about a hundred times a second, on the caller's thread.
        """
        started = moved = time.monotonic()
        reached = self._backlog.confirmed_rows
        while not self._backlog.is_empty:
            now = time.monotonic()
            if self._backlog.confirmed_rows > reached:
                reached, moved = self._backlog.confirmed_rows, now
            if now - moved > patience_s or now - started > limit_s:
                return False
            while_waiting()
            time.sleep(0.01)
        return True

    def close(self) -> None:
        if not self.drain(_LAST_CHANCE_S, limit_s=2 * _LAST_CHANCE_S):
            log.warning("%s lacks some results. The next run sends them.", self._broker.name)
        self._closing.set()
        self._news.set()
        self._thread.join(2 * _FAREWELL_S)  # It may be waiting for a host that does not answer.
        self._backlog.close()

    def _stay_connected(self) -> None:
        learnt, delay_s = Limits(), 1
        while not self._closing.is_set():
            before = replace(learnt)
            with closing(Connection(self._broker, learnt)) as connection:
                try:
                    self._publish(connection)
                except ConnectionLost as loss:
                    cause = str(loss)
            self._backlog.rewind()
            if self._closing.is_set() or learnt != before:
                continue
            if self._resend_at is None:  # Some brokers hang up after a refusal, already reported.
                message = "Cannot publish to %s %s Results wait in %s."
                self._down.begin(message, self._broker.name, cause, self._path)
            if connection.limits:
                delay_s = 1
            else:
                learnt = Limits()  # It may come back with other settings.
            self._closing.wait(delay_s)
            delay_s = min(2 * delay_s, LONGEST_RETRY_S)

    def _publish(self, connection: Connection) -> None:
        """Until the publisher is closed or the connection is lost."""
        while connection.limits is None:
            if self._closing.is_set():
                return
            connection.exchange(_POLL_S)
        self._down.end("%s is back. Catching up.", self._broker.name)
        if connection.limits.qos == 0:
            self._unacknowledged.begin(
                "%s takes only QoS 0, so it cannot say when it refuses a result, and a subscriber "
                "that is away misses results. Allow QoS 1 if each one matters.",
                self._broker.name,
            )
        # Where the status is not retained, a subscriber that comes later must hear it again.
        repeat_s = math.inf if connection.limits.retain else KEEPALIVE_S
        announced, announced_at = None, 0.0
        while not self._closing.is_set():
            self._news.clear()
            status = self._status()
            is_due = status != announced or time.monotonic() - announced_at >= repeat_s
            if is_due and connection.has_room:
                self._send_status(connection, status)
                announced, announced_at = status, time.monotonic()
            self._send_rows(connection)
            if not connection.in_flight:
                self._news.wait(_IDLE_POLL_S)
            self._collect(connection)
            self._backlog.save_if_due()
        self._say_farewell(connection)

    def _status(self) -> dict[str, object]:
        faults = self._faults
        if self._oversized:
            faults = [*faults, "packet_limit"]
        return {"state": "online", "faults": faults}

    def _send_status(self, connection: Connection, status: dict[str, object]) -> None:
        payload = json.dumps(status).encode()
        if connection.fits(STATUS, payload):
            connection.send(STATUS, payload, retain=True)

    def _say_farewell(self, connection: Connection) -> None:
        deadline, is_said = time.monotonic() + _FAREWELL_S, False
        while time.monotonic() < deadline and (connection.in_flight or not is_said):
            if connection.has_room and not is_said:
                self._send_status(connection, {"state": "stopped"})
                is_said = True
            self._collect(connection)

    def _send_rows(self, connection: Connection) -> None:
        if self._resend_at is not None:
            if connection.in_flight or time.monotonic() < self._resend_at:
                return
            self._resend_at = None
            self._backlog.rewind()
        while connection.has_room and (row := self._backlog.take()):
            if connection.fits(RESULTS, row):
                connection.send(RESULTS, row)
            else:
                self._send_shortened(connection, row)

    def _send_shortened(self, connection: Connection, row: bytes) -> None:
        fields = json.loads(row)
        for names in (_ESSENTIAL + _USEFUL, _ESSENTIAL):
            short = {name: fields.get(name) for name in names}
            payload = json.dumps({**short, "shortened": True}, separators=(",", ":")).encode()
            if connection.fits(RESULTS, payload):
                connection.send(RESULTS, payload)
                fate = 'are sent in short, marked "shortened"'
                break
        else:
            connection.skip(RESULTS)
            fate = "cannot be sent at all, even in short"
        if fate not in self._oversized:
            self._oversized.add(fate)
            log.warning(
                "Result %s, of %d bytes, is over the packet limit of %s. Such rows %s; they are "
                "whole in %s. Raise the broker's limit.",
                fields["id"],
                len(row),
                self._broker.name,
                fate,
                self._path,
            )

    def _collect(self, connection: Connection) -> None:
        for message in connection.exchange(_POLL_S if connection.in_flight else 0):
            # After a refusal, the rows that followed are sent again too, to keep the order.
            if message.subtopic == RESULTS and self._resend_at is None:
                self._on_answer(message)

    def _on_answer(self, message: Message) -> None:
        if message.refusal is None:
            self._backlog.confirm()
            self._refusing.end("%s takes results again.", self._broker.name)
            return
        self._resend_at = time.monotonic() + LONGEST_RETRY_S
        self._refusing.begin(
            "%s refuses results %s Results wait in %s.",
            self._broker.name,
            explain(message.refusal),
            self._path,
        )
