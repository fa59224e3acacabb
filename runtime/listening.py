"""Listening on a socket. Needs the `serve` extra."""

import ipaddress
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

SHORTEST_TOKEN = 16
BACKLOG = 2048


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
        listener = socket.create_server((str(address), port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise OodEdgeError(f"Cannot listen: {error.strerror}. Choose another --port.") from error
    # Connections inherit this. Without it, each answer waits 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_page(app: ASGIApp, listener: socket.socket) -> None:
    """An application that only this machine's browser uses, until SIGTERM or Ctrl-C."""
    announce(listener)
    uvicorn.Server(uvicorn_config(app)).run([listener])


def announce(listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)


def uvicorn_config(app: ASGIApp, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws="none",
        loop="asyncio",
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        **more,
    )
