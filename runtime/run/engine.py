"""What happens to every picture, whether it came as a file, a frame, a request or a trigger.

    sight     the model scores it, on its source's thread
    take      its row joins its part
    _finish   the part gets its verdict, which is recorded, and only then given

One lock puts `take` and `_finish` in order. The engine's own thread finishes each part whose time
has run out, so a part gets its verdict even if a camera or the model never answers.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.media.name_times import NamePattern
from ood_edge.runtime.predictors.verdict import gravity
from ood_edge.runtime.predictors.words import words_for
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.hash_index import HashIndex
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.run.health import Health
from ood_edge.runtime.run.inspector import Inspector
from ood_edge.runtime.run.keep_folder import KeepFolder
from ood_edge.runtime.run.keeping import MAX_UNSAVED, Keeper
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.part_types import PartType, PartTypes, View
from ood_edge.runtime.run.parts import LATE, UNRECORDED, OpenParts, Outcome, Part, Seen, withdrawn
from ood_edge.runtime.run.record.numbers import inspection_numbers
from ood_edge.runtime.run.record.recognition import Circumstances
from ood_edge.runtime.run.record.recorder import PassingRecorder, Recorder
from ood_edge.runtime.run.record.sighting import Sighter, Sighting
from ood_edge.runtime.run.record.writer import Writer
from ood_edge.runtime.run.routing import Route, is_file
from ood_edge.runtime.run.tally import Tally

TICK_S = 0.1


class Listener(Protocol):
    def recall(self, row: Digest) -> None:
        """Each row of earlier runs, oldest first."""

    def hear(self, outcome: Outcome) -> None:
        """Each new part. The next one waits meanwhile."""


class Engine:
    """Any thread may call it.

    Attributes:
        file: the results file, if there is one.
        ticks: counts tenths of a second, for as long as parts can be given their verdicts.
    """

    def __init__(
        self,
        part_types: PartTypes,
        options: RunOptions,
        paths: list[str],
        is_live: bool,
        listeners: Sequence[Listener],
    ) -> None:
        self.part_types, self._options, self._listeners = part_types, options, listeners
        self._is_live, self._numbers_parts = is_live, options.is_station or part_types.are_named
        self.tally = Tally(words_for(part_types.inspectors[0].bundle.model))
        self.health, self.open_parts = Health(), OpenParts()
        self.ticks = self._last_inspection = 0
        self.recorder: Recorder | PassingRecorder = PassingRecorder(options.watch)
        self.keeper: Keeper | None = None
        self._lately_kept: deque[Digest] = deque(maxlen=2 * MAX_UNSAVED)
        self._in_use = part_types[0].inspectors
        self._lock = threading.Lock()
        pattern = None if options.time_pattern is None else NamePattern(options.time_pattern)
        with ExitStack() as stack:
            if options.output is not None:
                self._resume(stack, Path(options.output), paths)
            self._stack = stack.pop_all()
        self.writer = Writer(self.recorder, is_live)
        self.sighter = Sighter(
            self.recorder.answers, pattern, options.keep is not None, self._numbers_parts
        )
        self._fresh_sighter = replace(self.sighter, answers=HashIndex())
        # Only a PLC hears a number before it is recorded.
        results = Path(options.output) if options.output and options.is_triggered else None
        self._inspections = inspection_numbers(self._last_inspection, results)
        self._clock = threading.Thread(target=self._keep_time, daemon=True)
        self._clock.start()

    def _resume(self, stack: ExitStack, output: Path, paths: list[str]) -> None:
        options, inspectors = self._options, self.part_types.inspectors
        rotate_bytes = options.rotate_mib * 2**20 if self._is_live else None
        self.file = file = stack.enter_context(ResultsFile(output, rotate_bytes))
        sources = [] if options.is_triggered else [os.path.abspath(path) for path in paths]
        self.recorder = Recorder(
            file,
            inspectors,
            Circumstances(sources, options.watch, inspectors[0].pass_rule is not None),
            recall=self._recall,
            wants_pictures=bool(options.heatmaps or options.annotate),
        )
        if options.keep is not None:
            limits = options.keep_max_mib * 2**20, options.keep_free_mib * 2**20
            keeper = Keeper(KeepFolder(Path(options.keep), file.path, *limits), options.is_station)
            self.keeper = stack.enter_context(closing(keeper))
            keeper.report_lost(self._lately_kept)

    def _recall(self, row: Digest) -> None:
        if row.inspection is not None:
            self._last_inspection = max(self._last_inspection, row.inspection)
        if row.kept:
            self._lately_kept.append(row)
        for part_type in self.part_types:
            inspector = part_type.inspectors.get(row.view)
            is_own = inspector and inspector.calibration.id == row.calibration_id
            if inspector and is_own and part_type.name == row.part_type:
                inspector.cameras.recall(row)
        for listener in self._listeners:
            listener.recall(row)

    @property
    def workers(self) -> int:
        """How many images a source should have scored at once."""
        return self._options.workers or self.part_types.inspectors[0].scorer.workers

    def inspector_for(self, route: Route) -> Inspector:
        """A picture that has no part type needs one too, for its `error` row."""
        if route.part_type is None:
            return self.part_types.inspectors[0]
        return route.part_type.inspectors[route.view]

    def sight(self, item: SourceFile | Frame, inspector: Inspector) -> Sighting:
        """Score a file or a frame, unless the results hold its answer."""
        return self.health.watch(lambda: self.sighter.sight(item, inspector.scorer))

    def take(self, sighting: Sighting, inspector: Inspector, route: Route) -> None:
        """Record what `sight` gave. It may be a photo that the results know."""
        with self._lock:
            row = self.recorder.row_for(sighting, inspector)
            if row is None or row.repeat or row.inspection is not None:
                self._take_again(sighting, inspector, row)
                return
            frame, part_type = sighting.frame, route.part_type
            if part_type and len(part_type.inspectors) > 1:
                part = self.gather(part_type, route.part_id, route.view, frame, is_awaited=False)
                row = msgspec.structs.replace(row, id=random_id())  # Its twin may be unwritten.
            else:
                part = self.open(part_type, route.part_id, is_one=_is_one_part(frame))
                part.frames[route.view] = frame
            self._add(part, route.view, Seen(row, frame, inspector, sighting.prediction))

    def _take_again(self, sighting: Sighting, inspector: Inspector, row: Result | None) -> None:
        """An earlier answer stands. Its file may have moved, or have no copy yet."""
        if self.keeper and (known := row or self.recorder.repeat_of(sighting)):
            kept = self.keeper.keep(known, Seen(known, sighting.frame, inspector), can_wait=True)
            row = kept if kept.kept != known.kept else row
        self.tally.add(sighting.result if sighting.failed else row)
        if row is not None:
            self.writer.write_when_possible([inspector.cameras.place(row)])

    def open(
        self,
        part_type: PartType | None,
        part_id: str | None,
        *,
        is_one: bool = True,
        is_awaited: bool = False,
        has_deadline: bool = False,
    ) -> Part:
        """A new part. `is_one` is false for a frame of a stream, and for a source's fault."""
        if part_type is None:
            part = Part(None, {None: self.part_types.inspectors[0]}, part_id)
        else:
            part = Part(part_type.name, dict(part_type.inspectors), part_id)
            self._in_use = part_type.inspectors
        part.is_awaited = is_awaited
        if is_one and self._numbers_parts:
            part.inspection = next(self._inspections)
        if has_deadline:
            part.due = part.opened + self._options.deadline
        self.open_parts.add(part)
        return part

    def gather(
        self, part_type: PartType, part_id: str | None, view: View, frame: Frame, is_awaited: bool
    ) -> Part:
        """The part that `frame` is a view of. The others are due within the deadline."""
        has_more = len(part_type.inspectors) > 1
        new = partial(self.open, part_type, part_id, is_awaited=is_awaited, has_deadline=has_more)
        return self.open_parts.gather(new, (part_type.name, part_id), view, frame)

    def inspect(self, part: Part, view: View) -> None:
        """`sight` and `take`, for a requested or triggered part. It is new, however it looks."""
        frame, inspector = part.frames[view], part.inspectors[view]
        if part.fault:
            return
        if frame.source is None:  # Drift is watched, and thresholds are chosen, by camera.
            frame = replace(frame, camera=view or "http")
        try:
            sighting = self.health.watch(lambda: self._fresh_sighter.sight(frame, inspector.scorer))
        except Exception as error:
            self.open_parts.abort(part, f"the model failed: {error}")
            raise
        assert sighting.result is not None
        row = msgspec.structs.replace(sighting.result, **sighting.origin)
        with self._lock:
            self._add(part, view, Seen(row, sighting.frame, inspector, sighting.prediction))

    def _add(self, part: Part, view: View, seen: Seen) -> None:
        part.seen[view] = seen
        if len(part.seen) == len(part.inspectors):
            self._finish(part)

    def _finish(self, part: Part) -> None:
        if not self.open_parts.remove(part):
            return
        views = part.views()
        rows = part.rows(views)
        for index, seen in enumerate(views):
            if self.keeper:
                rows[index] = self.keeper.keep(rows[index], seen, can_wait=not part.is_awaited)
            rows[index] = seen.inspector.cameras.place(rows[index])
        rows, is_recorded = self._record(part, rows)

        worst = max(range(len(views)), key=lambda index: gravity(views[index].row.verdict))
        seconds = time.monotonic() - part.opened if part.is_awaited else None
        outcome = Outcome(rows, views[worst], rows[worst], seconds, is_recorded)
        self.tally.add(outcome.row)
        for listener in self._listeners:
            listener.hear(outcome)
        part.outcome.set_result(outcome)

    def _record(self, part: Part, rows: list[Result]) -> tuple[list[Result], bool]:
        """The rows that stand. Whoever waits gets `error`, unless the record is made in time."""
        if part.is_awaited and time.monotonic() > part.due and rows[0].verdict != "error":
            rows = withdrawn(rows, LATE)
        if written := self.writer.write_now(rows) if part.is_awaited else None:
            if time.monotonic() <= part.due or written[0].verdict == "error":
                return written, True
            rows = withdrawn(rows, f"{LATE}: the disk was slow")
        elif part.is_awaited:
            rows = withdrawn(rows, UNRECORDED)
        self.writer.write_when_possible(rows)
        return rows, self.writer.failure is None

    def _keep_time(self) -> None:
        started = time.monotonic()
        for parts in self.open_parts.overdue(TICK_S):
            if parts or self.writer.failure or time.monotonic() >= started + self.ticks * TICK_S:
                with self._lock:
                    self.writer.catch_up()
                    for part in parts:
                        self._finish(part)
                    self.ticks = 1 + int((time.monotonic() - started) / TICK_S)

    @property
    def drifting(self) -> list[str]:
        """The cameras that have drifted, for the part type that is running."""
        return [name for one in list(self._in_use.values()) for name in one.cameras.drifting]

    @property
    def alarms(self) -> list[str]:
        alarms = {
            "backend_down": self.health.is_down,
            "disk_full": self.writer.failure,
            "drift": self.drifting,
            "keep_full": self.keeper and self.keeper.is_full,
            "not_kept": self.keeper and self.keeper.is_failing,
            "bundle_unusable": self.part_types.has_unusable_update,
        }
        return [name for name, is_on in alarms.items() if is_on]

    def stop(self) -> None:
        """Each part that still lacks a view gets `error`."""
        self.open_parts.close()
        self._clock.join()

    def close(self) -> None:
        self.stop()
        self._stack.close()


def _is_one_part(frame: Frame) -> bool:
    return is_file(frame) and frame.number is None
