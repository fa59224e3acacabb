"""The one definition of an event, for `run` and for labelled data alike."""

from datetime import datetime, timedelta

from ood_edge.runtime.storage import short_hash

EVENT_GAP = timedelta(seconds=60)
"""One camera's frames belong to one event until it has been idle for longer than this."""
LONGEST_EVENT = timedelta(minutes=5)
"""A camera that never rests would otherwise have one event for ever."""

_REMEMBERED = 32


def event_id(camera: str, start: datetime) -> str:
    return short_hash([camera, start.isoformat()])


class CameraEvents:
    """One camera's recent events. Frames may come a little out of order, as file names do."""

    def __init__(self, camera: str, gap: timedelta = EVENT_GAP) -> None:
        """With a longer `gap`, the longest event grows in step."""
        self._camera, self._gap = camera, gap
        self._longest = LONGEST_EVENT * max(1, gap / EVENT_GAP)
        self._spans: dict[str, tuple[datetime, datetime]] = {}

    def __contains__(self, event: object) -> bool:
        return event in self._spans

    def find(self, time: datetime, *, was_filming: bool = False) -> str:
        """The event that a frame taken at `time` belongs to, which may be a new one.

        Args:
            was_filming: the camera has not been idle since its last frame, however long ago.
        """
        for event, (first, last) in reversed(self._spans.items()):
            is_near = was_filming or max(first - time, time - last) <= self._gap
            if is_near and max(last, time) - min(first, time) <= self._longest:
                return event
        return event_id(self._camera, time)

    def add(self, event: str, time: datetime) -> None:
        first, last = self._spans.get(event, (time, time))
        self._spans[event] = min(first, time), max(last, time)
        if len(self._spans) > _REMEMBERED:
            del self._spans[next(iter(self._spans))]
