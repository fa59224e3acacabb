"""The station's HTTP server."""

import asyncio
import socket

import uvicorn
from fastapi import FastAPI

from ood_edge.runtime.listening import BACKLOG, uvicorn_config
from ood_edge.runtime.service.connections import Connections
from ood_edge.runtime.service.options import Limits

_ACCEPTED_AT_ONCE = 16
_TICK_S = 0.5


class Server(uvicorn.Server):
    """uvicorn, with limits on connections."""

    def __init__(self, app: FastAPI, limits: Limits) -> None:
        # A little longer, so that the application can say why before the connection is cut.
        self._connections = Connections(limits.head_s, limits.upload_s + 2)
        super().__init__(
            uvicorn_config(app, http=self._connections.protocol, backlog=_ACCEPTED_AT_ONCE)
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio takes one number for both. The kernel's queue must be long, but accepting all of
        # it at once would run out of files before any connection could give way.
        for listener in sockets or []:
            listener.listen(BACKLOG)
        self._supervisor = asyncio.create_task(self._supervise())

    async def _supervise(self) -> None:
        """uvicorn's own timer follows the wall clock, so it stops when that is set back."""
        while True:
            self._connections.close_overdue()
            await asyncio.sleep(_TICK_S)
