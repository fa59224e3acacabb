"""A part, from its trigger or its first picture until its one verdict.

Off a production line, each photo or frame takes the same way, as a part with one view.
"""

import io
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.predictors.verdict import gravity
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.inspector import Inspector
from ood_edge.runtime.run.part_types import View

MAX_GATHERING = 64
"""Parts that wait for further views."""

LATE = "there was no verdict by the deadline"
UNRECORDED = "the verdict could not be recorded; check the disk"

_MISSING = "no picture came; check the camera"
_UNFINISHED = "the model had not finished; lighten the load, or raise --deadline"


@dataclass(frozen=True)
class Seen:
    """One view's row, with what its picture can be drawn from."""

    row: Result
    frame: Frame
    inspector: Inspector
    prediction: Prediction | None = None

    def marked_jpeg(self) -> bytes:
        """The frame, with whatever kept it from passing marked. It must have an image.

        Raises:
            ImageError: if the frame cannot be decoded.
        """
        buffer = io.BytesIO()
        self.inspector.draw(self.frame, self.row, self.prediction).save(buffer, "JPEG", quality=88)
        return buffer.getvalue()


@dataclass(frozen=True)
class Outcome:
    """What became of a part. Every row has the part's verdict."""

    rows: list[Result]
    deciding: Seen
    """The view that fared worst, as the model saw it."""
    row: Result
    """That view's row."""
    seconds: float | None
    """From its trigger or request, if it had one."""
    is_recorded: bool


@dataclass(eq=False)
class Part:
    part_type: str | None
    inspectors: dict[View, Inspector]
    """As they were when it arrived, whatever changes meanwhile."""
    part_id: str | None = None
    inspection: int | None = None
    is_awaited: bool = False
    """A PLC or a caller waits for its verdict, which is therefore of no use later."""
    opened: float = field(default_factory=time.monotonic)
    due: float = math.inf
    frames: dict[View, Frame] = field(default_factory=dict)
    seen: dict[View, Seen] = field(default_factory=dict)
    fault: str | None = None
    """Why it cannot pass, whatever its pictures show."""
    outcome: Future[Outcome] = field(default_factory=Future)

    @property
    def missing(self) -> list[View]:
        """The views of which no picture has come."""
        return [view for view in self.inspectors if view not in self.frames]

    def views(self) -> list[Seen]:
        """One for each view, with an `error` row for each that was not scored."""
        return [self.seen.get(view) or self._unseen(view) for view in self.inspectors]

    def _unseen(self, view: View) -> Seen:
        frame = self.frames.get(view) or Frame(id=random_id(), source=None, root=None)
        problem = frame.problem or self.fault
        if problem == LATE:
            problem = f"{LATE}: {_UNFINISHED if view in self.frames else _MISSING}"
        inspector = self.inspectors[view]
        report = Frame(
            id=frame.id, source=frame.source, root=frame.root, number=frame.number, problem=problem
        )
        return Seen(inspector.scorer.score(report), frame, inspector)

    def rows(self, views: list[Seen]) -> list[Result]:
        """Their rows as this part's, all with the worst verdict among them."""
        verdict = max((seen.row.verdict for seen in views), key=gravity)
        part = {"part_id": self.part_id, "part_type": self.part_type, "inspection": self.inspection}
        rows = [
            replace(seen.row, verdict=verdict, view=view, **part)
            for view, seen in zip(self.inspectors, views, strict=True)
        ]
        return withdrawn(rows, self.fault) if self.fault and verdict != "error" else rows


def withdrawn(rows: list[Result], fault: str) -> list[Result]:
    """What the model said stays, but the part gets `error`."""
    return [replace(row, verdict=row.verdict and "error", error=row.error or fault) for row in rows]


class OpenParts:
    """The parts that have no verdict yet. No method waits for a disk or a model."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._parts: dict[Part, None] = {}
        self._gathering: dict[tuple[str | None, str | None], Part] = {}
        self._is_closing = False

    def add(self, part: Part) -> None:
        with self._changed:
            self._parts[part] = None
            if part.due < math.inf:
                self._changed.notify()

    def gather(self, new: Callable[[], Part], key: tuple, view: View, frame: Frame) -> Part:
        """Give `frame` to the part with this type and id that lacks it, or else to a `new` one."""
        with self._changed:
            part = self._gathering.pop(key, None)
            if part and view in part.frames:
                self.abort(part, "another picture came with this part's id before its last view")
            if part is None or part.fault:
                part = new()
            part.frames[view] = frame
            if part.missing:
                self._gathering[key] = part
            if len(self._gathering) > MAX_GATHERING:
                oldest = self._gathering.pop(next(iter(self._gathering)))
                self.abort(oldest, f"over {MAX_GATHERING} parts lacked a view; check the cameras")
            return part

    def abort(self, part: Part, fault: str) -> None:
        """The part gets `error` at once, unless it has its verdict."""
        with self._changed:
            if part in self._parts:
                part.fault, part.due = part.fault or fault, -math.inf
                self._changed.notify()

    def remove(self, part: Part) -> bool:
        """True for the one caller that is to give the part its verdict."""
        with self._changed:
            if part not in self._parts:
                return False
            del self._parts[part]
            if self._gathering.get(key := (part.part_type, part.part_id)) is part:
                del self._gathering[key]
            if time.monotonic() > part.due:
                part.fault = part.fault or LATE
            return True

    @property
    def longest_wait_s(self) -> float:
        with self._changed:
            return next((time.monotonic() - part.opened for part in self._parts), 0.0)

    def overdue(self, tick_s: float) -> Iterator[list[Part]]:
        """Parts as their time runs out, and an empty list each `tick_s`, until `close`."""
        while True:
            with self._changed:
                if not self._is_closing:
                    due = min((part.due for part in self._parts), default=math.inf)
                    self._changed.wait(max(0, min(tick_s, due - time.monotonic())))
                now, is_last = time.monotonic(), self._is_closing
                parts = [part for part in self._parts if part.due < now]
            yield parts
            if is_last:
                return

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            for part in self._parts:
                self.abort(part, "the station stopped before this part was finished")
            self._changed.notify()
