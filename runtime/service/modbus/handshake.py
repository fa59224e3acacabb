"""The station's side of the handshake.

The result registers show the latest trigger's verdict, or nothing. So a PLC that has triggered can
never read the verdict of an earlier part.
"""

from collections.abc import Callable

from ood_edge.runtime.run.alarms import ALARMS, stops_inspection
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.run.part_types import PartType
from ood_edge.runtime.run.parts import Outcome, Part
from ood_edge.runtime.service.modbus.registers import VERDICTS, Commands, Status, as_text

_SCORE_SCALE = 1000
_LARGEST_SCORE = 2**31 - 1


class Handshake:
    """For one thread, which it never holds up."""

    def __init__(self, run: Run, on_changeover: Callable[[PartType | None], None]) -> None:
        assert run.triggers is not None
        self._run, self._triggers, self._on_changeover = run, run.triggers, on_changeover
        self.commands = Commands()
        self._part: Part | None = None
        """The latest trigger's, until its result is acknowledged."""
        self._inspection = 0
        self._is_overrun = False

    def write(self, commands: Commands) -> None:
        before, self.commands = self.commands, commands
        if commands.part_type != before.part_type:
            self._on_changeover(self._part_type)
        if commands.acknowledge and not before.acknowledge and self._outcome:
            self._part, self._is_overrun = None, False
        if commands.trigger and not before.trigger:
            self._is_overrun = self._part is not None
            part_id = as_text(commands.part_id) or None
            self._part = self._triggers.trigger(
                commands.part_type, part_id, is_overrun=self._is_overrun
            )
            self._inspection = (self._part.inspection or 0) % 2**32

    def read(self) -> Status:
        alarms, part_type = self._run.alarms, self._part_type
        status = Status(
            heartbeat=self._run.engine.ticks % 2**16,
            ready=self._is_ready(part_type, alarms),
            triggered=bool(self.commands.trigger),
            overrun=self._is_overrun,
            alarms=sum(1 << bit for bit, name in enumerate(ALARMS) if name in alarms),
            part_type=part_type.number if part_type else 0,
            inspection=self._inspection,
        )
        return status if (outcome := self._outcome) is None else self._with_result(status, outcome)

    @property
    def _part_type(self) -> PartType | None:
        return self._run.engine.part_types.numbered(self.commands.part_type)

    @property
    def _outcome(self) -> Outcome | None:
        return self._part.outcome.result() if self._part and self._part.outcome.done() else None

    def _is_ready(self, part_type: PartType | None, alarms: list[str]) -> bool:
        if self._part or self.commands.trigger or part_type is None:
            return False
        # A camera that this part type does not use may be down.
        is_broken = stops_inspection([name for name in alarms if name != "source_down"])
        return not (is_broken or self._run.inputs.is_stopping) and self._triggers.can_see(part_type)

    def _with_result(self, status: Status, outcome: Outcome) -> Status:
        row, inspector = outcome.row, outcome.deciding.inspector
        passing = inspector.pass_rule.classes if inspector.pass_rule else ()
        boxes = sorted(row.detections or (), key=lambda box: box.label in passing)
        label = (boxes[0].label if boxes else row.label) if row.verdict in VERDICTS[1:3] else None
        score = min(_LARGEST_SCORE, max(-_LARGEST_SCORE, _SCORE_SCALE * (row.ood_score or 0)))
        return status._replace(
            result_valid=1,
            verdict=VERDICTS.index(row.verdict),
            result_inspection=self._inspection,
            result_class=0 if label is None else inspector.labels.index(label) + 1,
            score=round(score),
            part_id=(row.part_id or "").encode(errors="replace"),
        )
