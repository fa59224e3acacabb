"""A pipeline, followed like any camera."""

from collections.abc import Callable, Iterator

import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.run.sources.feeds import TICK_S, Lane
from ood_edge.runtime.run.sources.gstreamer.connection import Connection, Offered
from ood_edge.runtime.run.sources.gstreamer.pipeline import Pipeline
from ood_edge.runtime.run.sources.streams import LiveStream


class PipelineStream(LiveStream):
    def __init__(self, source: str, fps: float | None, timeout_s: float) -> None:
        self._pipeline = Pipeline.parse(source)
        super().__init__(self._pipeline.shown, fps, timeout_s)
        Connection(self._pipeline).close()  # A mistake is refused before any work.

    def _play(self, lane: Lane) -> tuple[str, str] | None:
        self._is_live, cause = True, "the pipeline ended"
        try:
            with Connection(self._pipeline) as connection:
                self._follow(self._frames(connection, lane), lane)
        except OodEdgeError as error:
            cause = str(error)
            if not self._is_live:  # Playing it again would score its frames twice.
                lane.report(f"the rest of the recording was not read ({cause})")
        return (cause, "check the camera and the pipeline") if self._is_live else None

    def _frames(self, connection: Connection, lane: Lane) -> Iterator[tuple[Offered, bool]]:
        for frame in connection.frames(self._timeout_s):
            self._is_live = frame.is_live
            while not (self._is_live or lane.has_room or lane.stopping.is_set()):
                lane.hear()
                lane.wait_for_room(TICK_S)  # A recording can wait, so it loses no frame.
            yield frame, frame.damaged

    def _image(self, frame: Offered) -> Callable[[], np.ndarray]:
        return frame.take()
