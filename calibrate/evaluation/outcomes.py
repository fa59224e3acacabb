"""What became of the test images: the mistakes that nobody would see, and the work for people."""

from typing import Any

import msgspec
import numpy as np

from ood_edge.calibrate.evaluation.metrics import Count, count
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.evaluation.standing import shows_nothing


class Outcomes(msgspec.Struct, frozen=True, kw_only=True):
    wrong_accepted: Count | None
    """Among all accepted images, those with anything unknown, or a wrong or missing label.

    None if no image was accepted, or none could be wrong.
    """
    accepted_known: Count | None
    wrong_accepted_known: Count | None
    """Among the known images, and among the accepted ones of those."""
    lost_as_empty: Count | None
    """Among the images that show something, those accepted with no box, or as `empty_classes`.

    None if the model can never accept that, or no image shows anything.
    """
    lost_as_empty_known: Count | None
    empty_cleared: Count | None
    """Among the images that show nothing, those accepted as such."""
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
    accepted, known, wrong, groups = ~scored.review, scored.known, scored.is_wrong, scored.groups
    can_be_wrong = scored.can_mislabel or not known.all()
    is_line = not scored.words.has_labels
    outcomes = {
        "right": accepted & ~wrong,
        "unfamiliar": scored.unfamiliar,
        "doubted": scored.review & ~scored.unfamiliar,
        "wrong": accepted & wrong,
    }
    return _empty_fields(scored) | {
        "wrong_accepted": count(wrong, accepted, groups) if can_be_wrong else None,
        "accepted_known": count(accepted, known, groups),
        "wrong_accepted_known": count(wrong, accepted & known, groups)
        if scored.can_mislabel
        else None,
        "review_work": count(scored.review, np.ones_like(accepted), groups),
        "false_rejects": count(scored.review, known, groups) if is_line else None,
        "escapes": count(accepted, ~known, groups) if is_line else None,
        "outcomes": {
            name: {outcome: int(rows[side].sum()) for outcome, rows in outcomes.items()}
            for name, side in (("known", known), ("unknown", ~known))
            if side.any()
        },
    }


def _empty_fields(scored: ScoredSet) -> dict[str, Any]:
    said = [scored.said(index) for index in range(len(scored.images))]
    empty = [name for name in scored.classes if shows_nothing(name, scored.card)]
    # A known frame with no label is background; an unknown one needs no label.
    shows_something = np.array(
        [
            not set(empty).issuperset(image.sample.labels) if image.sample.labels else not is_known
            for image, is_known in zip(scored.images, scored.known, strict=True)
        ]
    )
    cleared = np.array([set(empty).issuperset(labels) for labels in said]) & ~scored.review
    among = {
        "lost_as_empty": shows_something,
        "lost_as_empty_known": shows_something & scored.known,
        "empty_cleared": ~shows_something,
    }
    can_say_empty = bool(empty or scored.boxes) and not scored.lacks_empties
    return {"empty_classes": empty} | {
        field: count(cleared, rows, scored.groups) if can_say_empty else None
        for field, rows in among.items()
    }
