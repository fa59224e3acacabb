"""What the page is told: one group at a time, so that its cost does not grow with the pile."""

from typing import Any

import msgspec

from ood_edge.calibrate.review.pile import strangeness
from ood_edge.calibrate.review.session import Session
from ood_edge.runtime.labels import Label
from ood_edge.runtime.results import Result

REASONS = {
    "unfamiliar": "It looks unlike what the model was trained on.",
    "low_confidence": "The model is torn between the classes that it knows.",
    "non_finite": "The model broke down on this picture, and gave no answer.",
    "damaged": "The file is damaged, so the picture may be garbled.",
    "crowded": "There was no room for every box, so some may be missing.",
}
_SHOWN = (
    *("id", "source", "frame", "width", "height", "captured_at", "event"),
    *("top_labels", "detections", "ood_score", "threshold"),
)


def describe(session: Session, number: int | None) -> dict[str, Any]:
    """The pile's progress and, unless `number` is None, that group."""
    pile, labels = session.pile, session.file.labels
    view: dict[str, Any] = {
        "file": pile.path.name,
        "statuses": pile.statuses,
        "total": len(pile.rows),
        "waiting": session.waiting,
        "groups": len(pile.groups),
        "widest_margin": pile.widest_margin,
        "stale": pile.stale,
        "classes": list(session.classes.values()),
        "model_classes": len(pile.classes),
        "group": None,
    }
    if number is not None:
        rows, following = pile.groups[number], session.waiting_from(number + 1)
        upcoming = [] if following is None else pile.groups[following]
        view["group"] = {
            "number": number,
            "boxed": rows[0].bundle_id in pile.detectors,
            "strangest": min(rows, key=strangeness).id,
            "frames": [_frame(row, labels.get(row.id)) for row in rows],
            "upcoming": [row.id for row in upcoming if row.id not in labels],
        }
    return view


def _frame(row: Result, label: Label | None) -> dict[str, Any]:
    return {name: msgspec.to_builtins(getattr(row, name)) for name in _SHOWN} | {
        "why": [REASONS.get(reason, reason) for reason in row.reasons],
        "heat": list(row.looks.heat) if row.looks and row.looks.heat else None,
        "answer": msgspec.to_builtins(label),
    }
