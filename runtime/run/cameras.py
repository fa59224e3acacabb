"""What one result cannot say alone: its event, and whether its camera has drifted.

All of it is rebuilt from the results file at each start, so there is no other state to lose.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime, timezone

import msgspec

from ood_edge.runtime.bundle.calibration import Calibration
from ood_edge.runtime.progress import LastingFault, log
from ood_edge.runtime.results.camera_clock import SLACK, is_plausible
from ood_edge.runtime.results.events import CameraEvents
from ood_edge.runtime.results.row import Digest, Notice, Result
from ood_edge.runtime.run.drift import Cusum

MAX_CAMERAS = 10_000


@dataclass(slots=True)
class _Camera:
    events: CameraEvents
    cusum: Cusum
    event: str | None = None
    witness: tuple[str, bool] | None = None
    """Of the open event, the frame with the lowest id, which is a random one; and its flag."""
    evidence: float = 0.0
    is_drifting: bool = False
    clock: LastingFault = field(default_factory=LastingFault)


class Cameras:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._cusum = Cusum.of(calibration)
        self._own_cusums = {name: Cusum.of(own) for name, own in calibration.cameras.items()}
        self._calibrated_at = datetime.fromisoformat(calibration.created_at)
        self._cameras: OrderedDict[str, _Camera] = OrderedDict()
        self._clock = LastingFault()

    @property
    def drifting(self) -> list[str]:
        return [name for name, camera in list(self._cameras.items()) if camera.is_drifting]

    def place(self, result: Result) -> Result:
        """Remember `result`, and return it with its `event` and `warnings`."""
        warnings = (*result.warnings, *self._clock_warnings(result))
        if result.camera is None or result.status == "error":
            return msgspec.structs.replace(result, warnings=warnings)
        camera = self._camera(result.camera)
        if "camera_clock" in warnings:
            camera.clock.begin(
                "The clock of %s is wrong: %s is dated %s. Its photos are scored as usual. To "
                "correct their times in your exports, give `convert` a --clocks table.",
                result.camera,
                result.source,
                result.captured_at,
            )
        if result.captured_at is not None and result.inspection is None:  # A part stands alone.
            event = camera.events.find(datetime.fromisoformat(result.captured_at))
            result = msgspec.structs.replace(result, event=event)
        was_drifting = camera.is_drifting
        self.recall(result)
        if camera.is_drifting and not was_drifting:
            log.warning(
                "Drift at %s: far more events are unfamiliar than calibration allows. Look at its "
                "reviews first. If they show bad parts or a new animal, the alarm is right: never "
                "calibrate on those. If they are ordinary, check the lens, the light and the view.",
                result.camera,
            )
        elif was_drifting and not camera.is_drifting:
            log.warning("The drift at %s is over.", result.camera)
        if camera.is_drifting:
            warnings = ("drift", *warnings)
        return msgspec.structs.replace(result, warnings=warnings)

    def recall(self, row: Result | Digest) -> None:
        if row.camera is None or row.status == "error":
            return
        camera, event, time = self._camera(row.camera), row.event, row.captured_at
        is_late = event != camera.event and event in camera.events
        if event is not None and time is not None:
            camera.events.add(event, datetime.fromisoformat(time))
        if is_late:  # Its event has had its say.
            return
        frame = row.id, "unfamiliar" in row.reasons
        if camera.witness is None or (event is not None and event == camera.event):
            camera.witness = min(frame, camera.witness or frame)
        else:
            camera.evidence, camera.is_drifting = camera.cusum.step(
                camera.evidence, camera.is_drifting, camera.witness[1]
            )
            camera.witness = frame
        camera.event = event

    def _camera(self, name: str) -> _Camera:
        if name in self._cameras:
            self._cameras.move_to_end(name)
        else:
            own = self._calibration.name_for(name)
            cusum = self._cusum if own is None else self._own_cusums[own]
            self._cameras[name] = _Camera(CameraEvents(name), cusum)
            if len(self._cameras) > MAX_CAMERAS:
                self._cameras.popitem(last=False)
        return self._cameras[name]

    def _clock_warnings(self, result: Result) -> tuple[Notice, ...]:
        now = datetime.now(timezone.utc)
        clock_is_wrong = now < self._calibrated_at - SLACK
        if clock_is_wrong:
            self._clock.begin(
                "This machine's clock says %s, before the bundle was calibrated. Set it. Until "
                "then, rows carry the warning `clock`: order them by `sequence`.",
                now.date(),
            )
        else:
            self._clock.end("This machine's clock is plausible again.")
        taken = result.captured_at
        is_unset = taken is not None and not is_plausible(taken, None if clock_is_wrong else now)
        notices: dict[Notice, bool] = {"clock": clock_is_wrong, "camera_clock": is_unset}
        return tuple(notice for notice, holds in notices.items() if holds)
