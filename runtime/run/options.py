"""What the user asks of a run."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError, require_extra, require_range
from ood_edge.runtime.media.boxes import BoxFiles
from ood_edge.runtime.media.name_times import NamePattern
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath

_DAY_S = 86_400


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each is the option of `ood-edge run` that has its name."""

    output: StrPath | None = None
    classifier: StrPath | None = None
    boxes: BoxFiles | None = None
    backend: str = "auto"
    workers: int | None = None
    heatmaps: StrPath | None = None
    annotate: StrPath | None = None
    pass_classes: tuple[str, ...] = ()
    pass_empty: bool = False
    watch: bool = False
    fps: float | None = None
    """The most frames a second to score, of each video or stream. By default, all."""
    timeout: float = 10
    """Seconds after which a silent stream has stalled, and an unchanged file is finished."""
    max_silence: float | None = None
    """Seconds that a watched folder may go without a new image."""
    time_pattern: str | None = None
    """Where file names hold the capture time, such as `%Y%m%d_%H%M%S`."""
    camera_ca: StrPath | None = None
    rotate_mib: float = 256
    """The size at which a live run begins a new part of its results file."""
    keep: StrPath | None = None
    keep_max_mib: float = 2048
    keep_free_mib: float = 512
    mqtt: str | None = field(default=None, repr=False)
    mqtt_ca: StrPath | None = None
    ray: str | None = None
    part_pattern: str | None = None
    """Where file names hold the part's id, such as `cam1_{id}_*`."""
    deadline: float = 2
    """Seconds from a part's trigger, or the first of its views, to its verdict."""

    def __post_init__(self) -> None:
        require_range("workers", self.workers, 1, 256)
        require_range("fps", self.fps, 0.0001, 1000)
        require_range("timeout", self.timeout, 0.5, _DAY_S)
        require_range("deadline", self.deadline, 0.001, 3600)
        require_range("max-silence", self.max_silence, 0.5, 365 * _DAY_S)
        require_range("rotate-mib", self.rotate_mib, 0.001, 2**23)
        require_range("keep-max-mib", self.keep_max_mib, 0.001, 2**30)
        require_range("keep-free-mib", self.keep_free_mib, 0, 2**30)
        if self.time_pattern is not None:
            NamePattern(self.time_pattern)  # Refuses one that is no date and time.
        for option, needed in (
            ("keep", "output"),
            ("mqtt", "output"),
            ("mqtt_ca", "mqtt"),
            ("max_silence", "watch"),
        ):
            if getattr(self, option) is not None and not getattr(self, needed):
                raise OodEdgeError(
                    f"--{option.replace('_', '-')} needs --{needed}. Add it, or leave both out."
                )
        if self.ray is not None:
            if self.keep is not None:
                raise OodEdgeError("--keep is for a device, and --ray for an archive. Choose one.")
            require_extra("ray", ("ray",), "--ray needs")
        if any(re.match(r"[a-z]{2,}:/", path.as_posix()) for path in self.written):
            raise OodEdgeError("An output must be a local path, not a URL. To publish, use --mqtt.")
        if self.output and Path(self.output).suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise OodEdgeError(
                f"-o {self.output}: results are JSON Lines, not a table. Give -o results.jsonl, "
                "then make a table with `ood-edge convert results.jsonl --to csv`."
            )

    @property
    def is_station(self) -> bool:
        """Whether parts may also come by request, and somebody waits for their verdicts."""
        return False

    @property
    def is_triggered(self) -> bool:
        """Whether the sources' pictures are inspected only when a PLC asks."""
        return False

    @property
    def named_cameras(self) -> list[tuple[str, str]]:
        """Each view's name and camera."""
        return []

    @property
    def written(self) -> list[Path]:
        paths = (self.output, self.heatmaps, self.annotate, self.keep)
        return [Path(path) for path in paths if path is not None]

    def open_scorer(self, bundle: Bundle) -> Scorer:
        return Scorer(
            bundle,
            boxes=self.boxes,
            backend=self.backend,
            heatmaps=self.heatmaps,
            annotate=self.annotate,
            pass_classes=self.pass_classes,
            pass_empty=self.pass_empty,
        )
