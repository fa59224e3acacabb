"""Parts that a PLC announces. Each takes the next picture from each of its cameras.

A picture from before the trigger may show the part before, so it is used only if its name says
that it does not.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import random_id
from ood_edge.runtime.progress import log
from ood_edge.runtime.run.engine import Engine
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.part_types import PartType, View
from ood_edge.runtime.run.parts import Part
from ood_edge.runtime.run.record.sighting import shareable
from ood_edge.runtime.run.routing import Router, folders_of, is_file
from ood_edge.runtime.run.sources.inputs import Inputs

MAX_STRAYS = 16

_OVERRUN = "overrun: a trigger came before the last result was acknowledged; check the PLC"
_UNCLAIMED = "no trigger asked for this picture"
_OUT_OF_STEP = "its picture may be the one that the part before never got; use --part-pattern"


@dataclass(frozen=True)
class _Stray:
    """A file that no trigger has taken yet."""

    frame: Frame
    arrived: float


class Triggers:
    """No method waits for a disk or a model."""

    def __init__(self, engine: Engine, router: Router, inputs: Inputs, options: RunOptions):
        self._engine, self._router, self._inputs, self._options = engine, router, inputs, options
        self._camera_views = [view for view, _ in inputs.cameras]
        self._require_a_source_for_each_view()
        self._lock = threading.Lock()
        self._part: Part | None = None
        self._given_id: str | None = None
        self._strays: deque[_Stray] = deque()
        self._owed_until = 0.0
        """Until then, the next file may belong to a part that has gone."""
        self._is_in_doubt = False
        self._fresh_at: dict[View, float] = {}
        # Their own threads, so that no trigger waits behind a request.
        views = max(len(part_type.inspectors) for part_type in engine.part_types)
        self._pool = ThreadPoolExecutor(options.workers or views + 1)

    def _require_a_source_for_each_view(self) -> None:
        views = self._engine.part_types.views
        cameras, has_folder = self._camera_views, bool(self._inputs.paths)
        if len(set(cameras)) < len(cameras) or (None in cameras and has_folder):
            raise OodEdgeError(
                "Several sources could answer one trigger. Give one camera, or folders; or give "
                "each view its own bundle and its camera as --view NAME=CAMERA."
            )
        if unknown := set(cameras) - views:
            names = ", ".join(sorted(filter(None, views))) or "none"
            camera = f"the view {name}" if (name := unknown.pop()) else "a camera with no name"
            raise OodEdgeError(
                f"No bundle is for {camera}. Give --view NAME=CAMERA for these views: {names}."
            )
        if (unseen := views - set(cameras)) and not has_folder:
            remedy = f"--view {name}=CAMERA" if (name := unseen.pop()) else "a camera"
            raise OodEdgeError(f"A trigger needs a picture. Give {remedy}, or a folder to watch.")

    def trigger(self, type_number: int, part_id: str | None, *, is_overrun: bool) -> Part:
        """After an overrun nobody can say which part is in view, so neither passes."""
        engine, types = self._engine, self._engine.part_types
        part_type = types.numbered(type_number)
        with self._lock:
            before = self._part
            part = engine.open(part_type, part_id, is_awaited=True, has_deadline=True)
            self._part, self._given_id = part, part_id
            part.part_id = part_id or str(part.inspection)
            self._is_in_doubt = part.opened < self._owed_until
            if self._needs_a_file(part):
                self._owed_until = part.opened + self._options.timeout
            if is_overrun:
                for one in filter(None, (before, part)):
                    engine.open_parts.abort(one, _OVERRUN)
            elif part_type is None:
                fault = f"there is no part type {type_number}; choose from {types.choices}"
                engine.open_parts.abort(part, fault)
            for stray in list(self._strays):
                is_its_own = part_id and self._router.part_id(stray.frame) == part_id
                if is_its_own and self._claim_file(stray.frame):
                    self._strays.remove(stray)
        return part

    def taker(self, view: View) -> Callable[[Frame], None]:
        """What a source calls with each picture, on its own thread. A folder has no `view`."""
        return partial(self._take, view)

    def _take(self, view: View, frame: Frame) -> None:
        now = time.monotonic()
        with self._lock:
            if not is_file(frame):
                taken = now - frame.behind_s
                self._fresh_at[view] = taken
                if (part := self._waiting) and view in part.missing and taken >= part.opened:
                    self._inspect(part, view, frame)
            elif not self._claim_file(frame):
                if self._waiting is None:
                    self._owed_until = 0.0
                self._strays.append(_Stray(frame, now))
        if len(self._strays) > MAX_STRAYS:
            self.give_up_on_strays()

    @property
    def _waiting(self) -> Part | None:
        part = self._part
        return part if part and not part.fault and time.monotonic() < part.due else None

    def _claim_file(self, frame: Frame) -> bool:
        if (part := self._waiting) is None or not (views := self._views_shown(frame, part)):
            return False
        name = self._router.part_id(frame)
        is_named = self._given_id is not None and name == self._given_id
        if self._given_id and self._options.part_pattern and not is_named:
            return False
        if self._given_id is None and name:
            part.part_id = name
        fault = _OUT_OF_STEP if self._is_in_doubt and not is_named else None
        self._inspect(part, views[0], frame, fault)
        if not self._needs_a_file(part):
            self._owed_until = 0.0
        return True

    def _needs_a_file(self, part: Part) -> bool:
        return any(view not in self._camera_views for view in part.missing)

    def _views_shown(self, frame: Frame, part: Part) -> list[View]:
        """The view that `part` lacks and this file is of, if there is one."""
        folders, part_types = folders_of(frame), self._engine.part_types
        if (named := part_types.named(*folders)) and named.name != part.part_type:
            return []
        shown = part_types.views.intersection(folders)
        if not shown and len(part.inspectors) == 1:
            shown = set(part.inspectors)
        lacking = [view for view in part.missing if view not in self._camera_views]
        return [view for view in lacking if shown == {view}]

    def _inspect(self, part: Part, view: View, frame: Frame, fault: str | None = None) -> None:
        part.frames[view] = shareable(replace(frame, id=random_id()))
        if fault:
            self._engine.open_parts.abort(part, fault)
        else:
            self._pool.submit(self._engine.inspect, part, view).add_done_callback(_report)

    def give_up_on_strays(self, *, every_one: bool = False) -> None:
        """A file that no trigger wants may show a part, so it gets an `error` row."""
        with self._lock:
            while self._strays:
                is_old = time.monotonic() - self._strays[0].arrived > self._options.deadline
                if not (every_one or is_old or len(self._strays) > MAX_STRAYS):
                    break
                frame = replace(self._strays.popleft().frame, id=random_id())
                part_id = self._router.part_id(frame)
                part = self._engine.open(None, part_id, is_one=False, is_awaited=True)
                part.frames[None] = frame
                self._engine.open_parts.abort(part, _UNCLAIMED)

    def can_see(self, part_type: PartType) -> bool:
        """Whether each of its views has a source that is delivering."""
        since = time.monotonic() - self._options.deadline
        return all(
            self._fresh_at.get(view, since) > since
            if view in self._camera_views
            else self._inputs.are_folders_watched
            for view in part_type.inspectors
        )

    @property
    def alarms(self) -> list[str]:
        """A PLC cannot wait for `--timeout` to hear that a camera has stalled."""
        return [] if all(map(self.can_see, self._engine.part_types)) else ["source_down"]

    def close(self) -> None:
        self.give_up_on_strays(every_one=True)
        self._pool.shutdown(wait=not self._engine.health.hung, cancel_futures=True)


def _report(inspection: Future[None]) -> None:
    """The part has its `error` already, and a backend's failure has been logged."""
    error = None if inspection.cancelled() else inspection.exception()
    if error and not isinstance(error, BackendError):
        log.error("A part could not be inspected: %r", error)
