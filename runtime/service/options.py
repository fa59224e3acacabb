"""What the user asks of a station, besides what any run takes."""

from dataclasses import dataclass, field
from datetime import datetime, time

from ood_edge.runtime.errors import OodEdgeError, require_extra
from ood_edge.runtime.run.health import HUNG_AFTER_S
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.sources.streams import is_camera
from ood_edge.runtime.urls import host_and_port


@dataclass(frozen=True)
class Limits:
    workers: int | None = None
    queue: int = 32
    """Whole images in hand at once, those being scored included."""
    body_bytes: int = 32 * 2**20
    upload_s: float = 30
    head_s: float = 10
    """For a request's headers, from connecting or from the last answer."""
    hang_s: float = HUNG_AFTER_S
    """A backend that takes longer over one image has hung."""


@dataclass(frozen=True, kw_only=True)
class StationOptions(RunOptions):
    """Each is the option of `ood-edge serve` that has its name."""

    watch: bool = True
    modbus: str | None = None
    views: tuple[str, ...] = field(default=(), repr=False)
    """Each is `NAME=CAMERA`."""
    shifts: tuple[str, ...] = ()
    """The times of day at which the screen's counts begin again. By default, midnight."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.modbus is not None:
            require_extra("modbus", ("pymodbus",), "--modbus needs")
            host_and_port(self.modbus)
        elif self.views:
            raise OodEdgeError("--view needs --modbus, whose trigger joins the views. Add it.")
        _ = self.named_cameras, self.shift_starts

    @property
    def is_station(self) -> bool:
        return True

    @property
    def is_triggered(self) -> bool:
        return self.modbus is not None

    @property
    def named_cameras(self) -> list[tuple[str, str]]:
        cameras = [view.partition("=")[::2] for view in self.views]
        if not all(name and is_camera(source) for name, source in cameras):
            raise OodEdgeError(
                "--view takes a name and a camera, as in top=rtsp://camera/live. A folder needs "
                "no --view: name it after its view."
            )
        return cameras

    @property
    def shift_starts(self) -> list[time]:
        try:
            return [datetime.strptime(text, "%H:%M").time() for text in self.shifts or ["00:00"]]
        except ValueError as error:
            raise OodEdgeError("--shift takes a time of day, such as 06:00.") from error
