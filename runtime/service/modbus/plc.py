"""The PLC's side of the handshake, for trying a station before it is wired to a line."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.run.alarms import ALARMS
from ood_edge.runtime.service.modbus.registers import (
    COMMANDS_AT,
    PART_ID_BYTES,
    STATUS_AT,
    STATUS_REGISTERS,
    VERDICTS,
    Commands,
    Status,
    as_text,
)
from ood_edge.runtime.storage import atomic_path
from ood_edge.runtime.urls import host_and_port

PATIENCE_S = 30

_SCAN_S = 0.005


class Answer(NamedTuple):
    inspection: int
    part_id: str
    verdict: str | None
    seconds: float


class SimulatedPlc:
    def __init__(self, address: str, part_type: int = 0) -> None:
        self._address, self._idle = address, Commands(part_type=part_type)
        host, port = host_and_port(address)
        self._client = ModbusTcpClient(host, port=port, retries=0)

    def inspect(self, picture: Path | None = None, inbox: Path | None = None) -> Answer:
        """One part. Given a `picture`, it plays the camera too, and saves that in `inbox`."""
        try:
            return self._inspect(picture, inbox)
        except (ModbusException, ConnectionError) as error:
            raise OodEdgeError(
                f"No station answers at {self._address}. Start `ood-edge serve` with --modbus."
            ) from error

    def _inspect(self, picture: Path | None, inbox: Path | None) -> Answer:
        self._write(self._idle)
        self._wait("ready", lambda status: status.ready or status.result_valid)
        self._acknowledge()  # A PLC that was stopped may have left a result behind.
        self._wait("ready", lambda status: status.ready)

        part_id = picture.stem.encode(errors="replace")[:PART_ID_BYTES] if picture else b""
        started = time.monotonic()
        self._write(self._idle._replace(trigger=1, part_id=part_id))
        inspection = self._wait("triggered", lambda status: status.triggered).inspection
        self._write(self._idle)
        if picture and inbox:
            with atomic_path(inbox / picture.name) as staged:
                shutil.copyfile(picture, staged)
        result = self._wait("done", lambda status: status.result_inspection == inspection)
        seconds = time.monotonic() - started
        self._acknowledge()
        return Answer(inspection, as_text(result.part_id), VERDICTS[result.verdict], seconds)

    def _acknowledge(self) -> None:
        self._write(self._idle._replace(acknowledge=1))
        self._write(self._idle)

    def _write(self, commands: Commands) -> None:
        if self._client.write_registers(COMMANDS_AT, commands.registers()).isError():
            raise ModbusException("refused")

    def _wait(self, state: str, holds: Callable[[Status], object]) -> Status:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            answer = self._client.read_holding_registers(STATUS_AT, count=STATUS_REGISTERS)
            if answer.isError():
                raise ModbusException("refused")
            if holds(status := Status.of(answer.registers)):
                return status
            if not status.part_type:
                raise OodEdgeError("The station has other part types. Choose one with --part-type.")
            if time.monotonic() > deadline:
                on = [
                    alarm for bit, alarm in enumerate(ALARMS.values()) if status.alarms >> bit & 1
                ]
                advice = " ".join(alarm.text for alarm in on) or "See its log."
                raise OodEdgeError(f"The station is not {state} after {PATIENCE_S} s. {advice}")
            time.sleep(_SCAN_S)

    def close(self) -> None:
        self._client.close()
