"""One connection to a broker, which keeps to the limits that the broker states.

Each has a paho client of its own. paho ignores those limits, and a client that reconnects sends its
unanswered messages again as they were, even the one for which it was thrown out.
"""

import json
import ssl
from collections import deque
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ood_edge.runtime.run.mqtt.broker import Broker

KEEPALIVE_S = 30
IN_FLIGHT = 20
RESULTS, STATUS = "results", "status"

_LARGEST_PACKET_BYTES = 2**28
_TOO_LARGE = "Packet too large"
_REMEDIES = {
    "Bad user name or password": "Check the user name and password.",
    "Not authorized": "Check the user name and password, and that this user may use the topic.",
    "Unsupported protocol version": "Use a broker that speaks MQTT 5.",
    _TOO_LARGE: "Raise the broker's packet limit.",
}


class ConnectionLost(Exception):
    """Its message gives the cause and the remedy."""


@dataclass
class Limits:
    """What refusals have taught about a broker. The last will is sent before it states anything."""

    qos: int = 1
    retain: bool = True
    packet_bytes: int = _LARGEST_PACKET_BYTES


@dataclass
class Message:
    """One that is on its way."""

    subtopic: str
    packet_bytes: int = 0
    number: int | None = None
    """The packet identifier of the answer that it waits for, if it was sent."""
    refusal: str | None = None


def explain(reason: str) -> str:
    """An MQTT reason code's name, with its remedy."""
    return f"({reason}). {_REMEDIES.get(reason, 'The log of the broker says more.')}"


class Connection:
    """Used by one thread, which calls `exchange` to do the network's work.

    Args:
        learnt: is tightened when the broker refuses something that a new connection can avoid.

    Attributes:
        limits: those in force, once the broker has accepted the connection; None until then.
    """

    def __init__(self, broker: Broker, learnt: Limits) -> None:
        from paho.mqtt import client as paho
        from paho.mqtt.enums import CallbackAPIVersion

        self._broker, self._learnt = broker, learnt
        self.limits: Limits | None = None
        self.in_flight: deque[Message] = deque()
        self._window, self._has_taken_a_row = 0, False
        self._loss: str | None = None
        # Version 5, since an older broker acknowledges even the messages that it throws away.
        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        if broker.parts.username:
            password = broker.parts.password
            if password is not None:
                password = unquote(password)
            client.username_pw_set(unquote(broker.parts.username), password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        will = json.dumps({"state": "offline"})
        client.will_set(f"{broker.topic}/{STATUS}", will, learnt.qos, learnt.retain)
        client.on_connect = self._on_connect
        client.on_publish = self._on_publish
        client.on_unsubscribe = self._on_unsubscribe
        client.on_disconnect = self._on_disconnect

    @property
    def has_room(self) -> bool:
        # One at a time at first: a broker that hangs up on a burst takes its reason with it.
        return len(self.in_flight) < (self._window if self._has_taken_a_row else 1)

    def fits(self, subtopic: str, payload: bytes) -> bool:
        assert self.limits
        return self._packet_bytes(subtopic, payload) <= self.limits.packet_bytes

    def send(self, subtopic: str, payload: bytes, retain: bool = False) -> None:
        assert self.limits
        message = Message(subtopic, self._packet_bytes(subtopic, payload))
        self.in_flight.append(message)
        topic = f"{self._broker.topic}/{subtopic}"
        sent = self._client.publish(topic, payload, self.limits.qos, retain and self.limits.retain)
        message.number = sent.mid
        if self.limits.qos == 0:
            # Nothing acknowledges such a message. But a broker reads in order, so its answer to
            # a harmless request shows that it has read what came before.
            message.number = self._client.unsubscribe(topic)[1] or sent.mid

    def skip(self, subtopic: str) -> None:
        """Have `exchange` report a message that cannot be sent, in its place among the others."""
        self.in_flight.append(Message(subtopic))

    def exchange(self, timeout_s: float) -> list[Message]:
        """The messages that have now been answered, in the order in which they were sent.

        Raises:
            ConnectionLost: once the answers that came before the loss have been returned.
        """
        if self._loss:
            raise ConnectionLost(self._loss)
        try:
            if self._client.socket() is None:
                self._client.connect(self._broker.host, self._broker.port, KEEPALIVE_S)
            self._client.loop(timeout_s)
        except ssl.SSLError as error:
            raise ConnectionLost(
                f"({error}). Check that this port speaks TLS, and give the broker's authority "
                "with --mqtt-ca."
            ) from error
        except OSError as error:
            raise ConnectionLost(
                f"({error}). Check the address, and that the broker is running."
            ) from error
        answered = []
        while self.in_flight and self.in_flight[0].number is None:
            answered.append(self.in_flight.popleft())
        return answered

    def close(self) -> None:
        """Say goodbye, if the broker is still there, so that it drops the last will."""
        client = self._client
        # These refer back to this object, and the cycle would keep paho's sockets open.
        client.on_connect = client.on_publish = client.on_unsubscribe = client.on_disconnect = None
        client.disconnect()

    def _packet_bytes(self, subtopic: str, payload: bytes) -> int:
        """The size of a PUBLISH packet with no properties: MQTT 5, section 3.3."""
        assert self.limits
        topic = f"{self._broker.topic}/{subtopic}".encode()
        identifier_bytes = 2 if self.limits.qos else 0
        remaining = 2 + len(topic) + identifier_bytes + 1 + len(payload)
        length_bytes = (remaining.bit_length() + 6) // 7
        return 1 + length_bytes + remaining

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, stated: Any) -> None:
        if reason.is_failure:
            self._loss = self._learn_from(str(reason))
            return
        self._window = min(IN_FLIGHT, getattr(stated, "ReceiveMaximum", IN_FLIGHT))
        packet_bytes = getattr(stated, "MaximumPacketSize", _LARGEST_PACKET_BYTES)
        self.limits = Limits(
            qos=min(self._learnt.qos, getattr(stated, "MaximumQoS", 1)),
            retain=self._learnt.retain and bool(getattr(stated, "RetainAvailable", True)),
            packet_bytes=min(self._learnt.packet_bytes, packet_bytes),
        )

    def _on_publish(self, _client: Any, _data: Any, number: int, reason: Any, _more: Any) -> None:
        if self.limits and self.limits.qos:
            self._answer(number, str(reason) if reason.is_failure else None)

    def _on_unsubscribe(self, _client: Any, _data: Any, number: int, *_: Any) -> None:
        self._answer(number, None)

    def _answer(self, number: int, refusal: str | None) -> None:
        for message in self.in_flight:
            if message.number == number:
                message.number, message.refusal = None, refusal
                if message.subtopic == RESULTS and refusal is None:
                    self._has_taken_a_row = True

    def _on_disconnect(self, _client: Any, _data: Any, flags: Any, reason: Any, _more: Any) -> None:
        if self._loss:
            return
        if flags.is_disconnect_packet_from_server or reason == "Keep alive timeout":
            self._loss = self._learn_from(str(reason))
        elif self.limits is None:
            self._loss = (
                "(it hung up at once). Check that this port speaks MQTT 5, and whether it needs "
                "mqtts://."
            )
        elif reason == "Protocol error" and any(message.number for message in self.in_flight):
            # Mosquitto does not state its `message_size_limit`. It answers "Packet too large",
            # which the standard does not allow in an acknowledgement, so paho hangs up.
            self._loss = self._learn_from(_TOO_LARGE)
        else:
            self._loss = "(it closed the connection). Check that the broker is running."

    def _learn_from(self, reason: str) -> str:
        if reason == "Retain not supported":
            self._learnt.retain = False
        elif reason == "QoS not supported":
            self._learnt.qos = 0
        elif reason == _TOO_LARGE and any(message.number for message in self.in_flight):
            largest = max(message.packet_bytes for message in self.in_flight if message.number)
            self._learnt.packet_bytes = largest - 1
        return explain(reason)
