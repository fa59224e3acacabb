"""Where to publish, checked before any work is done."""

import ssl
from urllib.parse import unquote, urlsplit

from ood_edge.runtime.errors import OodEdgeError, require_extra
from ood_edge.runtime.storage import StrPath
from ood_edge.runtime.urls import Url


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
        self.destination = f"{self.host}:{self.port}/{self.topic}"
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
