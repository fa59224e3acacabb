"""What the screen says."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from datetime import time as time_of_day
from functools import cached_property
from typing import Any

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.run.alarms import ALARMS, stops_inspection
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.run.part_types import PartType
from ood_edge.runtime.run.parts import Outcome
from ood_edge.runtime.service.screen.shift import Shift

OK_LASTS_S = 5.0
CHECKING_AFTER_S = 0.5
"""The next part is usually done sooner, and the screen would only flicker."""
RECENT_REJECTS = 6

_REASONS = {
    "unfamiliar": "Unlike the known parts",
    "low_confidence": "The model is unsure",
    "non_finite": "The model gave no score",
    "damaged": "The picture is damaged",
    "crowded": "Too many marks to count",
    "camera_changed": "Wrong picture size",
    "untrained": "The model is not trained yet",
}


class _Shown:
    def __init__(self, outcome: Outcome) -> None:
        self.row, self._seen = outcome.row, outcome.deciding
        self.finished, self._time = time.monotonic(), datetime.now()

    @cached_property
    def jpeg(self) -> bytes | None:
        with suppress(ImageError):
            return self._seen.marked_jpeg() if self._seen.frame.image else None
        return None

    def describe(self) -> dict[str, Any]:
        row = self.row
        number = None if row.inspection is None else f"No. {row.inspection}"
        return {
            "id": row.id,
            "name": row.part_id or number or "",
            "time": f"{self._time:%H:%M:%S}",
            "is_ng": _is_ng(row),
            "reason": ": ".join(filter(None, (row.view, _reason(row)))) if _is_ng(row) else "",
            "has_picture": self._seen.frame.image is not None,
        }


class Board:
    def __init__(self, shift_starts: list[time_of_day]) -> None:
        self._lock = threading.Lock()
        self._shift = Shift(shift_starts)
        self._last: _Shown | None = None
        self._is_current = False
        """Whether the last part's verdict is the last thing that happened."""
        self._rejects: deque[_Shown] = deque(maxlen=RECENT_REJECTS)
        self._lately: deque[_Shown] = deque(maxlen=4)
        """A page asks for a picture a moment after it has heard of the part."""
        self._part_type: str | None = None

    def recall(self, row: Digest) -> None:
        self._shift.count(row)

    def hear(self, outcome: Outcome) -> None:
        shown, row = _Shown(outcome), outcome.row
        if row.inspection is None and outcome.deciding.frame.image is None:  # A source's fault.
            self.forget_last_part()
            return
        with self._lock:
            self._shift.keep_up()
            self._shift.count(row)
            self._last, self._is_current = shown, True
            self._part_type = row.part_type or self._part_type
            if _is_ng(row):
                self._rejects.appendleft(shown)

    def forget_last_part(self) -> None:
        self._is_current = False

    def change_over(self, part_type: PartType | None) -> None:
        with self._lock:
            self._part_type, self._is_current = part_type.name if part_type else None, False

    def picture(self, identifier: str) -> bytes | None:
        with self._lock:
            held = [*self._lately, *self._rejects]
        return next((shown.jpeg for shown in held if shown.row.id == identifier), None)

    def state(self, run: Run) -> dict[str, Any]:
        part_types, alarms = run.engine.part_types, run.alarms
        only = part_types.named()
        with self._lock:
            self._shift.keep_up()
            counts, last = self._shift.verdicts, self._last
            if last and last not in self._lately:
                self._lately.append(last)
            return {
                "state": self._state(run, alarms),
                "part_type": (only.name or part_types.path.name) if only else self._part_type,
                "last": last.describe() if last else None,
                "rejects": [shown.describe() for shown in self._rejects],
                "since": f"{self._shift.start:%H:%M}",
                "counts": {name: counts[name] for name in ("pass", "reject", "review", "error")},
                "alarms": [ALARMS[name].text for name in alarms],
            }

    def _state(self, run: Run, alarms: list[str]) -> str:
        if stops_inspection(alarms):
            return "fault"
        if run.engine.part_types.inspectors[0].pass_rule is None:
            return "no_rule"
        age_s = time.monotonic() - self._last.finished if self._last else math.inf
        if min(age_s, run.engine.open_parts.longest_wait_s) > CHECKING_AFTER_S:
            return "checking"
        if self._last is None or not self._is_current:
            return "waiting"
        if _is_ng(self._last.row):
            return "ng"
        return "ok" if age_s < OK_LASTS_S else "waiting"


def _is_ng(row: Result) -> bool:
    return row.verdict not in (None, "pass")


def _reason(row: Result) -> str:
    if row.error:
        return row.error[0].upper() + row.error[1:]
    if row.verdict == "reject":
        labels = [box.label for box in row.detections] if row.detections else [str(row.label)]
        passing = row.pass_rule.classes if row.pass_rule else ()
        return ", ".join(label for label in dict.fromkeys(labels) if label not in passing)
    return ". ".join(_REASONS[reason] for reason in row.reasons) or "Nothing was found"
