"""The register map. `docs/station.md` explains each field.

Addresses count from 0. A number in two registers has its high word first, and text has its first
character in the high byte. All zeros mean nothing: no trigger, not ready and no verdict.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

COMMANDS_AT, STATUS_AT = 0, 100
PART_ID_BYTES = 32
VERDICTS = (None, "pass", "reject", "review", "error")

_COMMANDS = struct.Struct(f">3H{PART_ID_BYTES}s")
_STATUS = struct.Struct(f">6HI2HIHi{PART_ID_BYTES}s")
COMMAND_REGISTERS, STATUS_REGISTERS = _COMMANDS.size // 2, _STATUS.size // 2


class Commands(NamedTuple):
    """What the PLC writes."""

    trigger: int = 0
    acknowledge: int = 0
    part_type: int = 0
    part_id: bytes = b""

    @classmethod
    def of(cls, registers: Sequence[int]) -> "Commands":
        return cls(*_COMMANDS.unpack(_as_bytes(registers)))

    def registers(self) -> list[int]:
        return _as_registers(_COMMANDS.pack(*self))


class Status(NamedTuple):
    """What the PLC reads. One read gives one moment."""

    heartbeat: int = 0
    ready: int = 0
    triggered: int = 0
    overrun: int = 0
    alarms: int = 0
    part_type: int = 0
    inspection: int = 0
    result_valid: int = 0
    verdict: int = 0
    result_inspection: int = 0
    result_class: int = 0
    score: int = 0
    part_id: bytes = b""

    @classmethod
    def of(cls, registers: Sequence[int]) -> "Status":
        return cls(*_STATUS.unpack(_as_bytes(registers)))

    def registers(self) -> list[int]:
        return _as_registers(_STATUS.pack(*self))


def as_text(part_id: bytes) -> str:
    """A PLC pads with zeros or with spaces."""
    return part_id.partition(b"\0")[0].decode(errors="backslashreplace").strip()


def _as_bytes(registers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(registers)}H", *registers)


def _as_registers(data: bytes) -> list[int]:
    return list(struct.unpack(f">{len(data) // 2}H", data))
