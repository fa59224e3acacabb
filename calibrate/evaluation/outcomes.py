"""What became of the test images: the mistakes that nobody would see, and the work for people."""

from typing import Any

import msgspec
import numpy as np

from ood_edge.calibrate.data.samples import label_key, names_good_parts
from ood_edge.calibrate.evaluation.metrics import Share, share
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_EMPTY = ("empty", "blank")
"""Names of classes that hold no animal."""


class Count(Share, frozen=True):
    """`count` images out of `among`."""

    count: int
    among: int


class Outcomes(msgspec.Struct, frozen=True, kw_only=True):
    wrong_accepted: Count | None
    """Among all accepted images, those with anything unknown, or a wrong or missing label.

    None if no image was accepted, or none could be wrong.
    """
    lost_as_empty: Count | None
    """Among the images that show something, those accepted with no box, or as `empty_classes`.

    None if the model never says that, or no image shows anything.
    """
    empty_classes: list[str]
    review_work: Count
    """Among all images, those sent to review for any reason."""
    false_rejects: Count | None
    escapes: Count | None
    """For a model of good parts: the good ones stopped for any reason, and the bad ones passed."""
    outcomes: dict[str, dict[str, int]]
    """`known` or `unknown` -> `right`, `unfamiliar`, otherwise `doubted`, or `wrong` -> images."""


def outcome_fields(scored: ScoredSet) -> dict[str, Any]:
    """The fields of `Outcomes`."""
    accepted = ~scored.review
    empty_classes = [
        name
        for name in scored.classes
        if label_key(name) in _EMPTY or names_good_parts(name) or name in scored.card.good_classes
    ]
    can_be_wrong = scored.can_mislabel or not scored.known.all()
    is_line = not scored.words.has_labels
    outcomes = {
        "right": accepted & ~scored.is_wrong,
        "unfamiliar": scored.unfamiliar,
        "doubted": scored.review & ~scored.unfamiliar,
        "wrong": accepted & scored.is_wrong,
    }
    return {
        "wrong_accepted": _count(scored, scored.is_wrong, accepted) if can_be_wrong else None,
        "lost_as_empty": _lost(scored, set(empty_classes)),
        "empty_classes": empty_classes,
        "review_work": _count(scored, scored.review, np.ones_like(accepted)),
        "false_rejects": _count(scored, scored.review, scored.known) if is_line else None,
        "escapes": _count(scored, accepted, ~scored.known) if is_line else None,
        "outcomes": {
            name: {outcome: int(rows[side].sum()) for outcome, rows in outcomes.items()}
            for name, side in (("known", scored.known), ("unknown", ~scored.known))
            if side.any()
        },
    }


def _lost(scored: ScoredSet, empty: set[str]) -> Count | None:
    if not empty and not scored.boxes:
        return None
    shows_something, called_empty = [], []
    for index, image in enumerate(scored.images):
        if labels := image.sample.labels:
            shows_something.append(not empty.issuperset(labels))
        else:  # A known frame with no label is background; an unknown one needs no label.
            shows_something.append(not scored.known[index])
        called_empty.append(empty.issuperset(scored.said(index)))
    return _count(scored, np.array(called_empty) & ~scored.review, np.array(shows_something))


def _count(scored: ScoredSet, hits: np.ndarray, among: np.ndarray) -> Count | None:
    part = share(hits[among], scored.groups[among])
    if part is None:
        return None
    return Count(part.value, part.interval, int(hits[among].sum()), int(among.sum()))
