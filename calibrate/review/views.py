"""What the page is told: one group at a time, so that its cost does not grow."""

import base64
import io
from typing import Any

import msgspec

from ood_edge.calibrate.review.answers import ShownFrame, Visit, version_of
from ood_edge.calibrate.review.audit import audit_path
from ood_edge.calibrate.review.frames import Model
from ood_edge.calibrate.review.reviewing import Review
from ood_edge.calibrate.review.visits import Filter
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.labels import Label
from ood_edge.runtime.media.regions import WHOLE, Region, area
from ood_edge.runtime.results.appearance import unpack_flaw_levels
from ood_edge.runtime.results.categories import ANIMAL, EMPTY, names_empty
from ood_edge.runtime.results.drawing import flaw_tint
from ood_edge.runtime.results.event_calls import Answer, pool
from ood_edge.runtime.results.row import Guess, Result

REASONS = {
    "unfamiliar": "It looks unlike what the model was trained on.",
    "low_confidence": "The model is torn between the classes that it knows.",
    "non_finite": "The model broke down on this picture, and gave no answer.",
    "damaged": "The file is damaged, so the picture may be garbled.",
    "camera_changed": "Its size is not that of the frames that the model was built from.",
    "crowded": "There was no room for every box, so some may be missing.",
    "untrained": "This bundle only finds animals, so every visit waits for you.",
}
_OF_THE_PHOTO = ("id", "source", "frame", "width", "height", "captured_at", "camera", "error")
_OF_THE_MODEL = ("status", "detections", "flaws", "threshold")
_EDGE = 0.05
_CROP_MARGIN = 1.3
_LEAST_CROP = {"find": 0.12, "flaw": 0.3}
"""As shares of the frame's shorter side. A flaw means little without the part around it."""


def summary(review: Review, wanted: Filter) -> dict[str, Any]:
    """All that is not about one group."""
    frames, names = review.frames, review.names
    visits = review.visits(by_frame=wanted.by_frame)
    return {
        "file": review.path.name,
        "stale": frames.stale,
        "matching": review.count(wanted),
        "waiting": int(visits.waiting().sum()),
        "done": int(visits.done().sum()),
        "doubtful_frames": review.count(Filter(by_frame=True)),
        "has_visits": review.has_visits,
        "all_visits": len(review.visits()),
        "is_starter": {model.is_starter for model in frames.models.values()} == {True},
        "has_audit": audit_path(review.path).exists(),
        "classes": [name for name in names.classes if not names_empty(name)],
        "empty": next(filter(names_empty, names.classes), EMPTY),
        "by_people": list(names.by_people.items()),
        "species": names.in_use(),
        "cameras": sorted(filter(None, frames.cameras)),
        "latest": review.file.latest_number,
    }


def describe(visit: Visit, *, blind: bool) -> dict[str, Any]:
    """With `blind`, it holds nothing that the model said, not even where the animal is."""
    rows = [frame.result for frame in visit.frames]
    return {
        "id": visit.id,
        "version": visit.version,
        "waits": visit.waits,
        "boxed": visit.model.boxed,
        "is_part": not visit.model.has_labels or rows[0].verdict is not None,
        "answer": None if _is_asked(visit, blind) else msgspec.to_builtins(visit.label),
        "of_visit": None if blind else msgspec.to_builtins(_label_of_its_visit(visit)),
        "frames": [_frame(frame, visit, blind) for frame in visit.frames],
        "lead": rows.index(max(rows, key=_clarity)),
    } | ({} if blind else _opinion(rows, visit.model))


def _is_asked(visit: Visit, blind: bool) -> bool:
    """A lone frame that waits can only have its visit's label, which is no answer about it."""
    return visit.waits and (blind or len(visit.frames) == 1)


def _label_of_its_visit(visit: Visit) -> Label | None:
    return visit.label if _is_asked(visit, blind=False) else None


def _opinion(rows: list[Result], model: Model) -> dict[str, Any]:
    if not model.has_labels:  # Its one label is no guess: it says that of every part.
        return {"guesses": [], "good": rows[0].label}
    answers = [Answer(row.top_labels, 0.0) for row in rows if row.top_labels]
    guesses = list(pool(answers).guesses[:3]) if answers else []
    if model.is_starter:
        guesses = [guess for guess in guesses[:1] if guess.label != ANIMAL]
    if model.boxed:
        guesses = [Guess(box.label, box.confidence) for box in rows[0].detections or ()][:3]
    return {"guesses": msgspec.to_builtins(guesses)}


def _clarity(row: Result) -> tuple[bool, bool, bool, float]:
    """Highest for the frame that stands for its visit: the largest animal wholly in view."""
    has_picture, is_whole, size = bool(row.file or row.kept), False, row.ood_score or 0.0
    if row.detections and row.width and row.height:
        box = _largest_box(row)
        gaps = box[0], box[1], row.width - box[2], row.height - box[3]
        is_whole, size = min(gaps) > _EDGE * row.height, area(box)
    return has_picture, not names_empty(row.label), is_whole, size


def _largest_box(row: Result) -> tuple[float, float, float, float]:
    return max((find.xyxy_px for find in row.detections or ()), key=area)


def _frame(frame: ShownFrame, visit: Visit, blind: bool) -> dict[str, Any]:
    row, looks = frame.result, frame.result.looks
    view = {name: getattr(row, name) for name in _OF_THE_PHOTO} | {"version": version_of([frame])}
    view["answer"] = None if _is_asked(visit, blind) else msgspec.to_builtins(frame.label)
    if blind:
        return view
    reasons = [REASONS.get(reason, reason) for reason in row.reasons]
    return (
        view
        | {name: msgspec.to_builtins(getattr(row, name)) for name in _OF_THE_MODEL}
        | {
            "ood_score": None if visit.model.is_starter else row.ood_score,
            "label": row.label if visit.model.has_labels else None,
            "blank": names_empty(row.label),
            "why": reasons,
            "crop": crop_of(row, visit.model),
            "heat": msgspec.to_builtins(looks and looks.heat),
            "flaw_tint": _tint(looks.flaw_map) if looks and looks.flaw_map else None,
            "region": looks and looks.region,
        }
    )


def crop_of(row: Result, model: Model) -> Region:
    """A square around the frame's largest find or strongest flaw, as far as the frame allows."""
    if model.boxed or not (row.width and row.height):
        return WHOLE
    if row.detections:
        kind, box = "find", _largest_box(row)
    elif row.flaws:
        kind, box = "flaw", row.flaws[0].xyxy_px
    else:
        return WHOLE
    least = _LEAST_CROP[kind] * min(row.width, row.height)
    side = max(_CROP_MARGIN * max(box[2] - box[0], box[3] - box[1]), least)
    left, right = _span((box[0] + box[2]) / 2, side, row.width)
    top, bottom = _span((box[1] + box[3]) / 2, side, row.height)
    return left, top, right, bottom


def _span(middle: float, length: float, whole: int) -> tuple[float, float]:
    start = max(0.0, min(middle - length / 2, whole - length))
    return start / whole, min(1.0, (start + length) / whole)


def _tint(packed_map: bytes) -> str | None:
    """A PNG to lay over the picture, as a data URL."""
    try:
        tint = flaw_tint(unpack_flaw_levels(packed_map))
    except ImageError:  # The frame can be labelled without it.
        return None
    buffer = io.BytesIO()
    tint.save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
