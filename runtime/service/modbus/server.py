"""The handshake's registers on the network, on a thread of their own."""

import asyncio
import socket
import threading
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.service.modbus.handshake import Handshake
from ood_edge.runtime.service.modbus.registers import (
    COMMAND_REGISTERS,
    COMMANDS_AT,
    STATUS_AT,
    STATUS_REGISTERS,
    Commands,
)
from ood_edge.runtime.urls import host_and_port

MAX_CONNECTIONS = 32

_ANY_UNIT = 0
_REGISTER_FUNCTIONS = (3, 4, 6, 16, 22, 23)
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


class _Listener(ModbusTcpServer):
    """Beyond the limit it hangs up on the newcomer, since the PLC was probably there first."""

    def handle_new_connection(self) -> Any:
        if len(self.active_connections) >= MAX_CONNECTIONS:
            return _HangUp()
        return super().handle_new_connection()


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        transport.abort()


class ModbusServer:
    def __init__(self, address: str, handshake: Handshake) -> None:
        self._handshake = handshake
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener: Any = None
        try:
            listening = self._listen(*host_and_port(address))
            self.port = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        except BaseException:
            self.close()
            raise

    async def _listen(self, host: str, port: int) -> int:
        blocks = [
            SimData(COMMANDS_AT, COMMAND_REGISTERS, datatype=DataType.REGISTERS),
            SimData(STATUS_AT, STATUS_REGISTERS, datatype=DataType.REGISTERS, readonly=True),
        ]
        device = SimDevice(_ANY_UNIT, blocks, action=self._access)
        self._listener = _Listener(device, address=(host, port))
        if not await self._listener.listen():
            raise OodEdgeError(
                f"Cannot listen for Modbus on {host}, port {port}. Give --modbus an address of "
                "this machine and a free port. One under 1024 needs special rights."
            )
        for listening in self._listener.transport.sockets:
            # Connections inherit these, so one from a PLC that was switched off gives up its place.
            listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in _KEEPALIVE.keys() & vars(socket).keys():
                listening.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        port = listening.getsockname()[1]
        log.info("Modbus TCP on %s, port %d.", host, port)
        return port

    async def _access(
        self, function: int, _: int, address: int, count: int, registers: list[int], values: Any
    ) -> ExcCodes | None:
        """pymodbus calls this before each read or write that is within the map."""
        if function not in _REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if values:
            registers[address : address + count] = values
            self._handshake.write(Commands.of(registers[COMMANDS_AT:COMMAND_REGISTERS]))
        elif address >= STATUS_AT:
            registers[STATUS_AT : STATUS_AT + STATUS_REGISTERS] = self._handshake.read().registers()
        return None

    def close(self) -> None:
        if self._listener:
            asyncio.run_coroutine_threadsafe(self._listener.shutdown(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
