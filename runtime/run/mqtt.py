"""Publishing a results file to an MQTT broker, at the broker's pace.

The file is the queue: this reads it from where the broker's acknowledgements last reached.
"""

import hashlib
import json
import queue
import ssl
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ood_edge.runtime.errors import OodEdgeError, require_extra
from ood_edge.runtime.progress import LastingFault, log
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.storage import StrPath, atomic_path
from ood_edge.runtime.urls import Url

IN_FLIGHT = 20
KEEPALIVE_S = 30
LONGEST_RETRY_S = 10

_SAVE_EVERY_S = 1.0
_TAIL_BYTES = 4096


class Broker:
    """An address of the form `mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/TOPIC]`, checked."""

    def __init__(self, address: str, ca_file: StrPath | None) -> None:
        url = Url.parse(address, ("mqtt", "mqtts"))
        self.name = url.shown
        try:
            self.parts = parts = urlsplit(url.secret, allow_fragments=False)
            self.port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
            self.host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            self.host = ""
        if not self.host or {"#", "+"} & set(unquote(parts.path)):
            raise OodEdgeError(
                f"--mqtt {self.name} is not an address. Give mqtt://HOST:PORT/TOPIC, with no "
                "wildcard in the topic."
            )
        self.topic = unquote(parts.path).strip("/") or "ood-edge"
        if ca_file is not None and parts.scheme != "mqtts":
            raise OodEdgeError(f"--mqtt-ca is for TLS. Start {self.name} with mqtts://.")
        try:
            self.tls = (
                ssl.create_default_context(cafile=ca_file) if parts.scheme == "mqtts" else None
            )
        except OSError as error:
            raise OodEdgeError(
                f"--mqtt-ca {ca_file} cannot be read ({error.strerror}). Give a PEM certificate."
            ) from error
        require_extra("mqtt", ("paho",), "--mqtt needs")


class _Bookmark:
    """How much of the file this broker has. It starts over for another file or broker."""

    def __init__(self, results: Path, broker: Broker) -> None:
        self._results, self._path = results, results.with_name(f"{results.name}.mqtt")
        self._to = f"{broker.host}:{broker.port}/{broker.topic}".encode()
        self.offset = 0
        with suppress(OSError, ValueError):
            offset, proof = self._path.read_text(encoding="ascii").split()
            self.offset = int(offset) if proof == self._proof(int(offset)) else 0

    def _proof(self, offset: int) -> str:
        with self._results.open("rb") as file:
            start = file.seek(max(0, offset - _TAIL_BYTES))
            return hashlib.sha256(self._to + file.read(offset - start)).hexdigest()

    def move(self, offset: int) -> None:
        if offset > self.offset:
            # On a full disk the old one stands, and a few rows are sent twice.
            with suppress(OSError), atomic_path(self._path) as staged:
                staged.write_text(f"{offset} {self._proof(offset)}\n", encoding="ascii")
            self.offset = offset


class Publisher:
    def __init__(self, broker: Broker, file: ResultsFile) -> None:
        from paho.mqtt import client as paho
        from paho.mqtt.enums import CallbackAPIVersion

        self._broker, self._file = broker, file
        self._bookmark = _Bookmark(file.path, broker)
        self._sent = self._acknowledged = self._bookmark.offset
        self._in_flight: deque[tuple[int, int]] = deque()
        """Each message's id, and where its row ends."""
        self._news: queue.SimpleQueue[tuple[int, Any] | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._status: dict[str, object] = {"state": "online", "faults": []}
        self._down, self._refusing = LastingFault(), LastingFault()
        # Version 5, since an older broker acknowledges even the messages that it throws away.
        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        if broker.parts.username:
            password = broker.parts.password
            client.username_pw_set(unquote(broker.parts.username), password and unquote(password))
        if broker.tls:
            client.tls_set_context(broker.tls)
        client.will_set(f"{broker.topic}/status", json.dumps({"state": "offline"}), 1, retain=True)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.on_connect = lambda _, __, ___, reason, ____: self._on_connect(reason)
        client.on_connect_fail = lambda *_: self._on_loss(_current_cause())
        client.on_disconnect = lambda *_: self._on_loss("it closed the connection")
        client.on_publish = lambda _, __, number, reason, ___: self._news.put((number, reason))
        client.connect_async(broker.host, broker.port, KEEPALIVE_S)
        client.loop_start()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """There is a new row."""
        if self._news.empty():
            self._news.put(None)

    def announce(self, faults: list[str]) -> None:
        if faults != self._status["faults"]:
            self._status = {"state": "online", "faults": faults}
            if self._client.is_connected():
                self._send_status()

    def _send_status(self) -> Any:
        topic = f"{self._broker.topic}/status"
        return self._client.publish(topic, json.dumps(self._status), qos=1, retain=True)

    def _on_connect(self, reason: Any) -> None:
        if reason.is_failure:
            self._on_loss(reason)
        else:
            self._down.end("%s is back. Catching up.", self._broker.name)
            self._send_status()

    def _on_loss(self, cause: object) -> None:
        if not self._closing.is_set():
            self._down.begin(
                "Cannot publish to %s (%s). Check the broker, which must speak MQTT 5, and the "
                "password. Results wait in %s.",
                *(self._broker.name, cause, self._file.path),
            )

    def _follow(self) -> None:
        saved = time.monotonic()
        answers: dict[int, Any] = {}
        with self._file.path.open("rb", buffering=0) as raw:
            while not self._closing.is_set():
                self._send(raw)
                with suppress(queue.Empty):
                    news = self._news.get(timeout=0.2)
                    if news and any(news[0] == number for number, _ in self._in_flight):
                        answers[news[0]] = news[1]
                while self._in_flight and self._in_flight[0][0] in answers:
                    number, end = self._in_flight.popleft()
                    self._on_answer(answers.pop(number), end, answers)
                # Never past what is on disk: after a power cut, other rows may take that place.
                if time.monotonic() - saved >= _SAVE_EVERY_S:
                    self._bookmark.move(min(self._acknowledged, self._file.synced_size))
                    saved = time.monotonic()

    def _send(self, raw: Any) -> None:
        while (
            len(self._in_flight) < IN_FLIGHT
            and self._sent < self._file.size
            and self._client.is_connected()
        ):
            raw.seek(self._sent)
            # A reader for each row, whose buffer cannot hold half a row that was taken back.
            with open(raw.fileno(), "rb", closefd=False) as reader:
                row = reader.readline()
            self._sent += len(row)
            if row.strip():
                message = self._client.publish(f"{self._broker.topic}/results", row.strip(), qos=1)
                self._in_flight.append((message.mid, self._sent))
            elif not self._in_flight:
                self._acknowledged = self._sent

    def _on_answer(self, reason: Any, end: int, answers: dict[int, Any]) -> None:
        if not reason.is_failure:
            self._acknowledged = end if self._in_flight else self._sent
            self._refusing.end("%s takes results again.", self._broker.name)
            return
        self._refusing.begin(
            "%s refuses results (%s). Allow this user the topic. Results wait in %s.",
            *(self._broker.name, reason, self._file.path),
        )
        self._in_flight.clear()
        answers.clear()
        self._sent = self._acknowledged
        self._closing.wait(LONGEST_RETRY_S)

    def drain(self, patience_s: float, limit_s: float = float("inf")) -> bool:
        """Wait while the broker makes progress. Returns whether it has every row."""
        started = moved = time.monotonic()
        reached = self._acknowledged
        while self._acknowledged < self._file.size:
            now = time.monotonic()
            if self._acknowledged > reached:
                reached, moved = self._acknowledged, now
            if now - moved > patience_s or now - started > limit_s:
                return False
            time.sleep(0.01)
        return True

    def close(self) -> None:
        if not self.drain(1, limit_s=2):
            log.warning("%s lacks some results. The next run sends them.", self._broker.name)
        self._closing.set()
        self._news.put(None)
        self._thread.join()
        self._bookmark.move(self._acknowledged)
        self._status = {"state": "stopped"}
        if self._client.is_connected():
            with suppress(RuntimeError):
                self._send_status().wait_for_publish(1)
        self._client.disconnect()
        # This joins paho's thread, which may be waiting for a host that does not answer.
        stopper = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopper.start()
        stopper.join(1)


def _current_cause() -> str:
    """paho reports a failed connection from inside its `except`, and passes no reason."""
    return str(sys.exc_info()[1] or "no connection")
