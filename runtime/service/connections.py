"""Limits on connections. uvicorn alone waits for ever for a request, and buffers any amount."""

import math
import os
import sys
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 1024
MAX_HEAD_BYTES = 16 * 2**10
MAX_HEADERS = 100
MAX_PIPELINED = 32

_SPARE_FILES = 128
"""For the backend, and for connections that are accepted but not yet counted."""


class Connections:
    """A connection that waits for its client has a deadline, and gives way to a newer one.

    Args:
        head_s: for a request's headers, from connecting or from the last answer.
        body_s: for its body, from the headers.
    """

    def __init__(self, head_s: float, body_s: float) -> None:
        self.head_s, self.body_s = head_s, body_s
        self._most = MAX_CONNECTIONS
        if sys.platform != "win32":
            files = os.sysconf("SC_OPEN_MAX")
            self._most = min(MAX_CONNECTIONS, max(files - _SPARE_FILES, files // 4))
        self._open: dict[Connection, None] = {}
        """The longest silent first."""

    def protocol(self, **arguments: Any) -> "Connection":
        """What uvicorn calls for each new connection."""
        return Connection(self, **arguments)

    def hear(self, connection: "Connection") -> None:
        self.forget(connection)
        self._open[connection] = None
        if len(self._open) > self._most:
            # There is one, if only the newcomer.
            next(other for other in self._open if other.waits_for_client).abort()

    def forget(self, connection: "Connection") -> None:
        self._open.pop(connection, None)

    def close_overdue(self) -> None:
        now = time.monotonic()
        for connection in list(self._open):
            if connection.waits_for_client and now > connection.due:
                connection.abort()


class Connection(HttpToolsProtocol):
    """The `on_...` methods are the parser's callbacks, where an exception gives a 400."""

    def __init__(self, others: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._others = others
        self.due = math.inf
        self._unanswered = self._head_bytes = self._header_count = 0
        self._is_unread = False

    @property
    def waits_for_client(self) -> bool:
        return self._unanswered <= 0 or self._is_unread

    def abort(self) -> None:
        self._others.forget(self)
        self.transport.abort()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._allow(self._others.head_s)
        self._others.hear(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._others.forget(self)
        super().connection_lost(error)

    def data_received(self, data: bytes | memoryview) -> None:
        self._others.hear(self)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.abort()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._header_count += 1
        if self._header_count > MAX_HEADERS:
            raise ValueError("Too many headers.")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self._unanswered >= MAX_PIPELINED:
            raise ValueError("Too many requests at once.")
        self._allow(self._others.body_s)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = self._header_count = 0
        self._unanswered += 1
        self._allow(self._others.head_s)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered -= 1  # Below zero while the body of a refused request is still coming.
        self._allow(self._others.head_s)
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._is_unread = True
        super().pause_writing()

    def resume_writing(self) -> None:
        self._is_unread = False
        super().resume_writing()

    def _allow(self, seconds: float) -> None:
        self.due = time.monotonic() + seconds
