"""What the page is told: one cluster at a time, so that its cost does not grow.

The page calls a cluster a group.
"""

import base64
import io
from typing import Any

import msgspec

from ood_edge.calibrate.review.labelling import Labelling
from ood_edge.calibrate.review.queue import strangeness
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.labels import Label
from ood_edge.runtime.predictors.words import words_for_row
from ood_edge.runtime.results.appearance import unpack_flaw_levels
from ood_edge.runtime.results.drawing import flaw_tint
from ood_edge.runtime.results.photos import label_of
from ood_edge.runtime.results.row import Result

REASONS = {
    "unfamiliar": "It looks unlike what the model was trained on.",
    "low_confidence": "The model is torn between the classes that it knows.",
    "non_finite": "The model broke down on this picture, and gave no answer.",
    "damaged": "The file is damaged, so the picture may be garbled.",
    "camera_changed": "Its size is not that of the frames that the model was built from.",
    "crowded": "There was no room for every box, so some may be missing.",
}
_SHOWN = (
    "id",
    "source",
    "frame",
    "width",
    "height",
    "captured_at",
    "event",
    "top_labels",
    "detections",
    "flaws",
    "ood_score",
    "threshold",
)


def describe(labelling: Labelling, number: int | None) -> dict[str, Any]:
    """The queue's progress and, unless `number` is None, that cluster."""
    queue, labels = labelling.queue, labelling.file.labels
    view: dict[str, Any] = {
        "file": queue.path.name,
        "statuses": queue.statuses,
        "total": len(queue.rows),
        "waiting": labelling.waiting,
        "groups": len(queue.clusters),
        "widest_margin": queue.widest_margin,
        "stale": queue.stale,
        "classes": list(labelling.classes.values()),
        "model_classes": len(queue.classes),
        "group": None,
    }
    if number is not None:
        rows, following = queue.clusters[number], labelling.waiting_from(number + 1)
        upcoming = [] if following is None else queue.clusters[following]
        view["group"] = {
            "number": number,
            "boxed": rows[0].bundle_id in queue.detectors,
            "strangest": min(rows, key=strangeness).id,
            "frames": [_frame(row, label_of(row, labels)) for row in rows],
            "upcoming": [row.id for row in upcoming if label_of(row, labels) is None],
        }
    return view


def _frame(row: Result, label: Label | None) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(row, name)) for name in _SHOWN} | {
        "has_labels": words_for_row(row).has_labels,
        "why": [REASONS.get(reason, reason) for reason in row.reasons],
        "heat": list(row.looks.heat) if row.looks and row.looks.heat else None,
        "flaw_tint": _tint(row.looks.flaw_map) if row.looks and row.looks.flaw_map else None,
        "region": row.looks.region if row.looks else None,
        "answer": msgspec.to_builtins(label),
    }


def _tint(packed_map: bytes) -> str | None:
    """A PNG to lay over the picture, as a data URL."""
    try:
        tint = flaw_tint(unpack_flaw_levels(packed_map))
    except ImageError:  # The frame can be labelled without it.
        return None
    buffer = io.BytesIO()
    tint.save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
