"""Checking an `rtsps` camera's certificate before it is sent a password.

FFmpeg does the checking, on the connection that it then uses, but gives no reason for a refusal.
So a bare handshake goes first, which can say what is wrong.
"""

import os
import socket
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ood_edge.runtime.errors import CertificateError, OodEdgeError
from ood_edge.runtime.storage import StrPath
from ood_edge.runtime.urls import Url

_RTSPS_PORT = 322


class CameraTrust:
    """Trusts the certificates in `ca_file`, or else the system's authorities."""

    def __init__(self, url: Url, ca_file: StrPath | None) -> None:
        import av

        if av.library_versions["libavformat"] < (62,):
            raise OodEdgeError(
                f"The FFmpeg inside PyAV is too old to check the certificate of {url.shown}. "
                "Upgrade it: pip install --upgrade av"
            )
        try:
            parts = urlsplit(url.secret)
            self._address = parts.hostname, parts.port or _RTSPS_PORT
        except ValueError:
            raise OodEdgeError(f"{url.shown} has no valid host and port. Correct it.") from None
        self._is_chosen = ca_file is not None
        # PyAV's GnuTLS looks for the system's authorities only where Red Hat keeps them.
        self._ca_file = os.fspath(ca_file) if ca_file else ssl.get_default_verify_paths().cafile
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self._ca_file:
                self._context.load_verify_locations(self._ca_file)
        except OSError as error:
            raise OodEdgeError(
                f"--camera-ca {self._ca_file} cannot be read ({error.strerror}). "
                "Give a PEM certificate."
            ) from error

    def options(self, timeout_s: float) -> dict[str, str]:
        """FFmpeg's options for one connection.

        Raises:
            CertificateError: if the camera shows a certificate that is not trusted.
        """
        options = {"tls_verify": "1"}
        if self._ca_file:
            options["ca_file"] = self._ca_file
        try:
            self._handshake(timeout_s, check_name=True)
        except ssl.SSLCertVerificationError as error:
            if (name := self._own_name(timeout_s)) is None:
                reason = error.verify_message.rstrip(".")
                raise CertificateError(f"its certificate is not trusted: {reason}") from error
            options["verifyhost"] = name
        except (OSError, UnicodeError):
            pass  # FFmpeg meets the same fault and reports it, or else does its own check.
        return options

    def _own_name(self, timeout_s: float) -> str | None:
        """The name in the camera's self-signed certificate, if the user gave that very one.

        It was made before the camera had an address, and only the camera has its key.
        """
        with suppress(OSError):
            certificate = self._handshake(timeout_s, check_name=False)
            if self._is_chosen and certificate["subject"] == certificate["issuer"]:
                names = [*certificate.get("subjectAltName", ())]
                names += [field for part in certificate["subject"] for field in part]
                kinds = ("DNS", "IP Address", "commonName")
                return next((name for kind, name in names if kind in kinds), None)
        return None

    def _handshake(self, timeout_s: float, check_name: bool) -> Any:
        self._context.check_hostname = check_name
        with (
            socket.create_connection(self._address, timeout_s) as plain,
            self._context.wrap_socket(plain, server_hostname=self._address[0]) as secure,
        ):
            return secure.getpeercert()
