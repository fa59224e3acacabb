"""Listening on a socket."""

import ipaddress
import socket

import uvicorn
from fastapi import FastAPI

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.systemd import notify

SHORTEST_TOKEN = 16


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Any address but loopback needs a token. Port 0 takes a free one."""
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise OodEdgeError(
            f"OOD_EDGE_TOKEN is under {SHORTEST_TOKEN} characters. Use `openssl rand -hex 16`."
        )
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError as error:
        raise OodEdgeError(f"--host {host} is not an IP address, such as 0.0.0.0.") from error
    if token is None and str(address) not in ("127.0.0.1", "::1"):
        raise OodEdgeError(f"--host {host} lets others in. Set a token in OOD_EDGE_TOKEN first.")
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), port), family=family, backlog=1024)
    except OSError as error:
        raise OodEdgeError(f"Cannot listen: {error.strerror}. Choose another --port.") from error
    # Connections inherit this. Without it, each answer waits 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in hand are finished."""
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        callback_notify=_tell_systemd,
        timeout_notify=1,
    )
    uvicorn.Server(config).run([listener])


async def _tell_systemd() -> None:
    notify("READY=1\nWATCHDOG=1")
