"""Which of a run's labelled frames no model's doubt chose, so that they can calibrate."""

from contextlib import closing
from pathlib import Path

from ood_edge.calibrate.review.audit import open_audit
from ood_edge.runtime.labels import Label, read_labels
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.file import ResultsReader
from ood_edge.runtime.results.row import Result

MOST_MISSING = 0.2
"""The share of a fair sample's accepted frames that may be unusable."""

_TO_THE_SECOND = len("2026-01-01T00:00:00")


def fair_frames(results: Path, labelled: list[tuple[Result, Label]], usable: set[str]) -> set[str]:
    """The ids of those that an audit drew, or that were labelled with no choice by doubt.

    Args:
        labelled: every frame with a label, "cannot tell" included.
        usable: the ids of those that have both an answer and a picture.
    """
    audit = open_audit(results)
    events = audit.counted(read_labels(results)) if audit else []
    fair = {row.id for event in events for row, _ in event.frames} | _unchosen(results, labelled)
    # `run --keep` saves only the doubted frames of a live camera, so doubt can choose that way too.
    accepted = {
        row.id
        for row, label in labelled
        if row.id in fair and row.status == "accept" and not label.unseen
    }
    if len(missing := accepted - usable) > MOST_MISSING * len(accepted):
        log.warning(
            "%d of the %d accepted frames have no picture or answer, so no frame is fair.",
            len(missing),
            len(accepted),
        )
        return set()
    return fair


def _unchosen(results: Path, labelled: list[tuple[Result, Label]]) -> set[str]:
    """Frames of a bundle all of whose frames have labels, or of a starter, which doubts none.

    What counts is the bundle whose row the person saw, so that a later run changes nothing.
    """
    photos = {key: (row.id, label) for row, label in labelled for key in (row.id, *row.earlier_ids)}
    seen: dict[str, str] = {}
    unfinished, starters = set(), set()
    with closing(ResultsReader(results)) as reader:
        for _, digest in reader.scan():
            if digest.status == "error":
                continue
            if "untrained" in digest.reasons:
                starters.add(digest.bundle_id)
            if digest.id not in photos:
                unfinished.add(digest.bundle_id)
                continue
            photo, label = photos[digest.id]
            if photo not in seen or digest.processed_at[:_TO_THE_SECOND] <= label.labelled_at:
                seen[photo] = digest.bundle_id
    choosers = unfinished - starters
    return {photo for photo, bundle in seen.items() if bundle not in choosers}
