"""What an audit's labels say of a run: how often `accept` was wrong, and what was lost."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from ood_edge.calibrate.data.samples import label_key, names_good_parts
from ood_edge.calibrate.evaluation.metrics import Share, share
from ood_edge.runtime.labels import Label
from ood_edge.runtime.predictors.words import words_for_row
from ood_edge.runtime.results.categories import PERSON, VEHICLE, names_empty
from ood_edge.runtime.results.row import Result


class LabelledEvent(NamedTuple):
    camera: str
    frames: list[tuple[Result, Label]]


class AuditFigures(msgspec.Struct, frozen=True, kw_only=True):
    """The counts are the sample's. The shares are estimates for all the frames behind it."""

    events: int
    frames: int
    cannot_tell: int
    """Frames. They are in no share's value, and each interval allows for any answer to them."""
    accepted: int
    wrong: int
    error: Share | None
    """Wrong among the accepted, new species and defects included. None if none was accepted."""
    with_something: int
    """Frames that show an animal or a defect."""
    lost: int
    miss: Share | None
    """Accepted as empty or good, among those with something. None if there were none."""


class AuditResult(msgspec.Struct, frozen=True, kw_only=True):
    overall: AuditFigures
    """For the cameras that have a counted event, each weighted by its events in the run."""
    cameras: dict[str, AuditFigures]
    events_drawn: int
    events_waiting: int
    events_gone: int
    """Their rows are no longer in the results."""
    events_trained_on: int
    """Labelled, but in no figure: the model that has since scored them was trained on them."""
    frames_trained_on: int
    """In the whole run. The figures say nothing of their events."""
    frames_not_saved: int
    """Members with no picture to label, as are a live camera's accepted frames."""
    frames_added: int
    """Scored since the audit was drawn, so that it says nothing of them."""
    frames_judged_again: int
    """Members whose rows are from another calibration than when they were drawn."""


class _Frame(NamedTuple):
    accepted: bool
    cleared: bool
    """Accepted as empty or good."""
    told: bool
    wrong: bool
    has_something: bool


def measure(
    events: list[LabelledEvent], sizes: dict[str, int]
) -> tuple[AuditFigures, dict[str, AuditFigures]]:
    """Overall, and for each camera. `sizes` has each camera's events in the whole run."""
    judged = [[_judge(row, label) for row, label in event.frames] for event in events]
    counts = Counter(event.camera for event in events)
    weights = [sizes[event.camera] / counts[event.camera] for event in events]
    own: defaultdict[str, list[list[_Frame]]] = defaultdict(list)
    for event, frames in zip(events, judged, strict=True):
        own[event.camera].append(frames)
    cameras = {camera: _figures(own[camera], [1.0] * counts[camera]) for camera in sizes}
    return _figures(judged, weights), cameras


def _figures(events: list[list[_Frame]], weights: list[float]) -> AuditFigures:
    def count(test: Callable[[_Frame], bool]) -> np.ndarray:
        return np.array([sum(map(test, frames)) for frames in events], np.int64)

    accepted = count(lambda frame: frame.accepted and frame.told)
    wrong = count(lambda frame: frame.accepted and frame.wrong)
    untold_accepted = count(lambda frame: frame.accepted and not frame.told)
    something = count(lambda frame: frame.has_something)
    lost = count(lambda frame: frame.cleared and frame.has_something)
    untold = count(lambda frame: not frame.told)
    untold_cleared = count(lambda frame: frame.cleared and not frame.told)
    return AuditFigures(
        events=len(events),
        frames=sum(map(len, events)),
        cannot_tell=int(untold.sum()),
        accepted=int(accepted.sum()),
        wrong=int(wrong.sum()),
        error=_estimate(wrong, accepted, untold_accepted, untold_accepted, weights),
        with_something=int(something.sum()),
        lost=int(lost.sum()),
        miss=_estimate(lost, something, untold_cleared, untold - untold_cleared, weights),
    )


def _estimate(
    hits: np.ndarray,
    tries: np.ndarray,
    maybe_hits: np.ndarray,
    maybe_not: np.ndarray,
    weights: list[float],
) -> Share | None:
    """Each has an entry an event. The interval spans the best and worst case of the `maybe`s."""
    events, weight = np.arange(len(tries)), np.array(weights, np.float64)
    cases = (hits, tries), (hits, tries + maybe_not), (hits + maybe_hits, tries + maybe_hits)
    told, best, worst = (share(top * weight, events, bottom * weight) for top, bottom in cases)
    if not (told and best and worst):
        return None
    return Share(told.value, (best.interval[0], worst.interval[1]))


def _judge(row: Result, label: Label) -> _Frame:
    found = [row.label] if row.label else [box.label for box in row.detections or ()]
    there = [label.label] if label.label else [box.label for box in label.boxes or ()]
    said, truth = _things(found), _things(there + [other.label for other in label.others])
    harmless, accepted = _harmless(row), row.status == "accept"
    notable = {name for name in said | truth if name not in harmless and not names_good_parts(name)}
    if not words_for_row(row).has_labels:
        is_right = notable.isdisjoint(truth)
    elif row.label and said:  # A frame's one label is right if that is among the things in it.
        is_right = said <= truth
    else:
        is_right = said == truth
    return _Frame(
        accepted=accepted,
        cleared=accepted and notable.isdisjoint(said),
        told=label.decided,
        wrong=label.decided and not is_right,
        has_something=bool((notable & truth) - {PERSON, VEHICLE}),
    )


def _things(labels: list[str]) -> set[str]:
    return {label_key(label) for label in labels if not names_empty(label)}


def _harmless(row: Result) -> set[str]:
    """The classes that may pass, and the one class of a model of good parts."""
    passing = list(row.pass_rule.classes) if row.pass_rule else []
    return _things(passing if words_for_row(row).has_labels else [*passing, row.label or ""])
