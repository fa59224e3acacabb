"""The result of scoring one image, and its JSON form."""

import json
from typing import Literal

import msgspec

from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.journal import SCHEMA, Entry
from ood_edge.runtime.media.identity import FileFacts
from ood_edge.runtime.printable import printable_lines
from ood_edge.runtime.results.appearance import Appearance

Status = Literal["accept", "review", "error"]
Verdict = Literal["pass", "reject", "review", "error"]
Reason = Literal[
    "unfamiliar",
    "low_confidence",
    "non_finite",
    "damaged",
    "crowded",
    "camera_changed",
    "untrained",
]
Notice = Literal["drift", "clock", "camera_clock", "time_inferred", "not_kept"]


class Guess(msgspec.Struct, frozen=True):
    label: str
    confidence: float


class Detection(msgspec.Struct, frozen=True):
    xyxy_px: tuple[float, float, float, float]
    """Left, top, right and bottom, in the original's pixels after EXIF rotation."""
    label: str
    confidence: float
    ood_score: float
    p_value: float
    status: Literal["accept", "review"]
    top_labels: tuple[Guess, ...] = ()
    detector: Guess | None = None
    """Where a classifier gave `label`, `confidence` and `top_labels`: what the detector said."""


class Flaw(msgspec.Struct, frozen=True):
    xyxy_px: tuple[float, float, float, float]
    """As in `Detection`."""
    score: float
    """The flaw map's peak in it."""


class PassRule(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    empty: bool
    """Whether a detector's accepted frame with no box passes."""


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One row of results. `docs/results.md` describes each field."""

    schema: int = SCHEMA
    id: str
    sequence: int | None = None
    repeat: bool = False
    earlier_ids: tuple[str, ...] = ()
    source: str | None
    root: str | None
    file: FileFacts | None = None
    frame: int | None = None
    frame_rate: float | None = None
    frame_time_s: float | None = None
    width: int | None = None
    height: int | None = None
    status: Status
    label: str | None = None
    confidence: float | None = None
    top_labels: tuple[Guess, ...] = ()
    ood_score: float | None = None
    threshold: float
    p_value: float | None = None
    reasons: tuple[Reason, ...] = ()
    detections: tuple[Detection, ...] | None = None
    frame_score: float | None = None
    empty_confidence: float | None = None
    flaws: tuple[Flaw, ...] | None = None
    verdict: Verdict | None = None
    pass_rule: PassRule | None = None
    part_id: str | None = None
    part_type: str | None = None
    view: str | None = None
    inspection: int | None = None
    error: str | None = None
    picture: str | None = None
    kept: str | None = None
    looks: Appearance | None = None
    captured_at: str | None = None
    processed_at: str
    camera: str | None = None
    event: str | None = None
    event_limits: Limits | None = None
    warnings: tuple[Notice, ...] = ()
    trained_on: bool = False
    bundle_id: str
    classifier_id: str | None = None
    calibration_id: str
    scoring_id: str | None = None
    backend: str
    graph: str

    @property
    def is_worth_keeping(self) -> bool:
        """Whether `--keep` saves its picture."""
        return self.status == "review" or self.verdict not in (None, "pass")

    def to_json(self) -> bytes:
        """One line of UTF-8 JSON, with its newline."""
        text = json.dumps(msgspec.to_builtins(self), ensure_ascii=False, allow_nan=False)
        # A file name that is not valid UTF-8 becomes JSON escapes, which Python reads back exactly.
        return printable_lines(text).encode("utf-8", "backslashreplace") + b"\n"


class Digest(Entry, frozen=True, kw_only=True, gc=False):
    """The fields of a `Result` that are read from every row. Skipping the others is quick."""

    id: str
    sequence: int | None = None
    repeat: bool = False
    earlier_ids: tuple[str, ...] = ()
    source: str | None
    file: FileFacts | None = None
    frame: int | None = None
    status: Status
    ood_score: float | None = None
    threshold: float
    reasons: tuple[str, ...] = ()
    verdict: Verdict | None = None
    pass_rule: PassRule | None = None
    part_id: str | None = None
    part_type: str | None = None
    view: str | None = None
    inspection: int | None = None
    error: str | None = None
    kept: str | None = None
    captured_at: str | None = None
    processed_at: str = ""
    camera: str | None = None
    event: str | None = None
    bundle_id: str
    classifier_id: str | None = None
    calibration_id: str
    scoring_id: str | None = None
    backend: str
    graph: str
