"""The figures for whole visits, of a model that gives each frame a label. A group is an event."""

from collections import defaultdict

import msgspec
import numpy as np

from ood_edge.calibrate.answers import event_label
from ood_edge.calibrate.conversion.calling import call_event
from ood_edge.calibrate.evaluation.metrics import Count, Interval, count, separation
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.evaluation.standing import has_good_class
from ood_edge.runtime.results.categories import EMPTY, names_empty
from ood_edge.runtime.results.photos import Photo


class EventReport(msgspec.Struct, frozen=True, kw_only=True):
    """A figure is None if there is no event to count it among."""

    known: int
    """Events with a known species."""
    empty: int
    unknown: int
    named_right: Count | None
    """Among the `known`, those whose best guess is right, whether accepted or not."""
    auroc: float | None
    auroc_interval: Interval | None
    """The `known` against the `unknown`, by their pooled scores."""
    accepted: Count | None
    wrong_accepted: Count | None
    """Among all events, and among all the accepted. An accepted unknown one is wrong."""
    accepted_known: Count | None
    wrong_accepted_known: Count | None
    """The same, with the unknown events left out."""
    lost_as_empty: Count | None
    """Among the events with an animal, known or not."""


def measure_events(scored: ScoredSet) -> EventReport | None:
    """None for parts, and for a model that gives a frame no label, or labels each crop of it."""
    is_of_parts = has_good_class(scored.card) or not scored.words.has_labels
    if is_of_parts or scored.boxes or any(image.sample.crop for image in scored.images):
        return None
    frames = defaultdict(list)
    for index, group in enumerate(scored.groups.tolist()):
        frames[group].append(index)
    truths = np.array([_truth(scored, own) for own in frames.values()], object)
    calls = [
        call_event([Photo(scored.row(index), None, False) for index in own])
        for own in frames.values()
    ]
    said = np.array([_one_empty(c.best_guess.label if c.best_guess else "") for c in calls], object)
    accepted = np.array([call.status == "accept" for call in calls])
    scores, events = np.array([call.ood_score for call in calls]), np.arange(len(calls))

    unknown, empty = np.array([truth is None for truth in truths]), truths == EMPTY
    known, wrong = ~unknown & ~empty, said != truths
    apart = separation(scores[known], events[known], scores[unknown], events[unknown])
    return EventReport(
        known=int(known.sum()),
        empty=int(empty.sum()),
        unknown=int(unknown.sum()),
        named_right=count(~wrong, known, events),
        auroc=apart.auroc,
        auroc_interval=apart.auroc_interval,
        accepted=count(accepted, np.ones_like(accepted), events),
        wrong_accepted=count(wrong, accepted, events),
        accepted_known=count(accepted, ~unknown, events),
        wrong_accepted_known=count(wrong, accepted & ~unknown, events),
        lost_as_empty=count(accepted & (said == EMPTY), ~empty, events),
    )


def _truth(scored: ScoredSet, frames: list[int]) -> str | None:
    """None for something unknown."""
    labels = [scored.images[index].sample.label for index in frames]
    label = event_label(labels)
    is_known = all(scored.known[i] for i, own in zip(frames, labels, strict=True) if own == label)
    return _one_empty(label) if is_known else None


def _one_empty(label: str) -> str:
    return EMPTY if names_empty(label) else label
