"""What a model said of labelled frames or events, and how much of it was wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ood_edge.runtime.bundle.calibration import Calibration, Record, group_weights
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.results.categories import names_empty, names_nothing
from ood_edge.runtime.results.event_calls import Answer, pool
from ood_edge.runtime.results.reasons import Evidence, review_reasons
from ood_edge.runtime.results.row import Guess, Reason


@dataclass(frozen=True, kw_only=True)
class Answers:
    """Each array has one entry a frame, or one an event. The first six are its `Evidence`."""

    score: np.ndarray
    confidence: np.ndarray
    crowded: np.ndarray
    damaged: np.ndarray
    says_empty: np.ndarray
    box_confidence: np.ndarray
    is_empty: np.ndarray
    """By its true label: it has no animal and no defect."""
    given: np.ndarray
    """How many labels it got. That is one, but a detector gives one for each box."""
    wrong: np.ndarray
    groups: np.ndarray
    units: np.ndarray
    """What the promises count: its site, or else its group."""

    @classmethod
    def of(cls, evidence: Sequence[Evidence], **truth: Any) -> "Answers":
        own = [name for name in Evidence._fields if name != "camera_changed"]
        columns = {name: [getattr(one, name) for one in evidence] for name in own} | truth
        return cls(**{name: np.array(column) for name, column in columns.items()})

    def take(self, chosen: np.ndarray) -> "Answers":
        return Answers(**{one.name: getattr(self, one.name)[chosen] for one in fields(self)})

    @property
    def weights(self) -> np.ndarray:
        return group_weights(self.groups)

    @property
    def sureness(self) -> np.ndarray:
        return np.minimum(self.confidence, self.box_confidence)

    def reasons(self, limits: Limits) -> list[tuple[Reason, ...]]:
        names = [one.name for one in fields(self) if one.name in Evidence._fields]
        rows = zip(*(getattr(self, name).tolist() for name in names), strict=True)
        evidence = (Evidence(**dict(zip(names, row, strict=True))) for row in rows)
        return [review_reasons(one, limits) for one in evidence]

    def accepted(self, limits: Limits) -> np.ndarray:
        return np.array([not reasons for reasons in self.reasons(limits)], bool)


def labels_said(record: Record, classes: list[str]) -> list[str]:
    """Each image's best label. Empty for a model that gives the frame no choice of labels."""
    if record.guesses:
        return [ranked[0][0] for ranked in record.guesses]
    return [classes[number] for number in record.predicted]


def knows_errors(record: Record) -> bool:
    """Version 0.1.0 did not store which of a detector's frames it got wrong."""
    return bool(record.guesses or record.predicted or record.box_confidences)


def frame_answers(calibration: Calibration, record: Record, classes: list[str]) -> Answers:
    """Where `knows_errors` is false, no label counts as wrong."""
    images, scores = calibration.images, record.scores[calibration.policy.score]
    numbers, said = np.arange(len(scores)), labels_said(record, classes)
    given, wrong, says_empty = np.ones(len(scores)), np.zeros(len(scores)), numbers < 0
    good = calibration.good_classes
    is_empty = np.array([not one or names_nothing(one, good) for one in images.labels])
    if said:
        says_empty = np.array([names_nothing(label, good) for label in said])
        wrong = np.array([differ(*pair) for pair in zip(said, images.labels, strict=True)], float)
    elif boxes := record.boxes:
        says_empty = ~np.isin(numbers, boxes.images)
        if boxes.given:
            given = np.where(says_empty, 1.0, boxes.given)
            wrong = np.where(says_empty, ~is_empty, np.array(boxes.wrong, float))
    return Answers(
        score=np.array(scores),
        confidence=np.array(record.confidences or [1.0] * len(scores)),
        crowded=np.isin(numbers, record.crowded),
        damaged=np.isin(numbers, record.damaged),
        says_empty=says_empty,
        box_confidence=np.array(record.box_confidences or [1.0] * len(scores)),
        is_empty=is_empty,
        given=given,
        wrong=wrong,
        groups=np.array(images.groups),
        units=np.array(calibration.units),
    )


def event_answers(calibration: Calibration, record: Record) -> Answers | None:
    """One for each group. None for parts, whose views are never averaged, or with no guesses."""
    if not record.guesses or calibration.good_classes:
        return None
    images, scores = calibration.images, record.scores[calibration.policy.score]
    members: defaultdict[int, list[int]] = defaultdict(list)
    for number, group in enumerate(images.groups):
        members[group].append(number)

    def answer(number: int) -> Answer:
        return Answer(tuple(Guess(*guess) for guess in record.guesses[number]), scores[number])

    events, units = list(members.values()), calibration.units
    pooled = [pool([answer(number) for number in event]) for event in events]
    truths = [event_label([images.labels[number] for number in event]) for event in events]
    return Answers.of(
        [one.evidence for one in pooled],
        is_empty=[names_empty(truth) for truth in truths],
        given=np.ones(len(events)),
        wrong=[float(differ(a.guesses[0].label, b)) for a, b in zip(pooled, truths, strict=True)],
        groups=list(members),
        units=[units[event[0]] for event in events],
    )


def event_label(labels: Sequence[str]) -> str:
    """An event's true label: the commonest of its frames' labels that is not empty."""
    counts = Counter(labels)
    return min(counts, key=lambda label: (names_empty(label), -counts[label], label))


def differ(said: str, truth: str) -> bool:
    """Whether a label is wrong. All the names for `empty` are one."""
    return said != truth and not (names_empty(said) and names_empty(truth))
