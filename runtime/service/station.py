"""A station: a run whose parts also come by request or by a PLC's trigger."""

import socket
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing

from fastapi import FastAPI

from ood_edge.runtime.listening import announce
from ood_edge.runtime.progress import log
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.service.app import build_app
from ood_edge.runtime.service.metrics import Metrics
from ood_edge.runtime.service.options import Limits, StationOptions
from ood_edge.runtime.service.screen import Board
from ood_edge.runtime.service.server import Server
from ood_edge.runtime.storage import StrPath


class Station(ExitStack):
    """Everything that `ood-edge serve` does.

    Without a `token`, it answers only requests that are addressed to this machine's loopback.

    Attributes:
        modbus_port: the one that it listens on, if it does.
    """

    def __init__(
        self,
        bundle: StrPath | Scorer,
        sources: Iterable[StrPath] = (),
        options: StationOptions | None = None,
        token: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        super().__init__()
        options, self._limits = options or StationOptions(), limits or Limits()
        board, metrics = Board(options.shift_starts), Metrics()
        self.modbus_port: int | None = None
        with ExitStack() as stack:
            self.run = stack.enter_context(Run(bundle, sources, options, [board, metrics]))
            self.app = build_app(self.run, board, metrics, token, self._limits)
            if options.modbus is not None:
                from ood_edge.runtime.service.modbus.handshake import Handshake
                from ood_edge.runtime.service.modbus.server import ModbusServer

                server = ModbusServer(options.modbus, Handshake(self.run, board.change_over))
                self.modbus_port = stack.enter_context(closing(server)).port
                if options.output is None:
                    log.warning("No record of the parts is kept. For one, add -o FILE.")
            self.push(stack.pop_all())

    def serve(self, listener: socket.socket) -> None:
        """Until `stop`, after which the requests in hand are finished."""
        server = Server(self.app, self._limits)

        def answer_requests() -> None:
            try:
                server.run([listener])
            finally:
                self.stop()

        thread = threading.Thread(target=answer_requests, daemon=True)
        thread.start()
        announce(listener)
        try:
            for _ in self.run.steps():
                pass
        finally:
            server.should_exit = True
            thread.join()

    def stop(self) -> None:
        """Any thread or signal may call this."""
        self.run.stop()


def create_app(scorer: Scorer, token: str | None = None, limits: Limits | None = None) -> FastAPI:
    """The application of a station that keeps no record, for a server of your own."""
    return Station(scorer, token=token, limits=limits).app
