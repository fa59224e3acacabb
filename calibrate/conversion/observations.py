"""What a frame shows: a person's answer where there is one, else the model's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ood_edge.runtime.labels import Label
from ood_edge.runtime.results.row import Guess, Result, Status

EMPTY_CLASSES = ("empty", "blank")


@dataclass(frozen=True, slots=True)
class Finding:
    label: str | None
    status: Status
    confidence: float | None = None
    ood_score: float | None = None
    p_value: float | None = None
    top_labels: tuple[Guess, ...] = ()
    xyxy_px: tuple[float, float, float, float] | None = None
    detector: Guess | None = None


@dataclass(frozen=True, slots=True)
class Judged:
    result: Result
    human: Label | None
    whole: Finding
    """About the frame as a whole."""
    boxes: tuple[Finding, ...] | None
    """None for a classifier."""

    @property
    def method(self) -> str:
        return "machine" if self.human is None else "human"

    def shares(self, box: Finding) -> list[float]:
        """Left, top, width and height, as shares of the frame."""
        if box.xyxy_px is None:
            return [0.0, 0.0, 1.0, 1.0]
        left, top, right, bottom = box.xyxy_px
        sides = [self.result.width or 1, self.result.height or 1] * 2
        xywh = left, top, right - left, bottom - top
        return [round(value / side, 6) for value, side in zip(xywh, sides, strict=True)]


def judge(results: Iterable[Result], labels: dict[str, Label]) -> Iterator[Judged]:
    for result in results:
        human = None if result.status == "error" else labels.get(result.id)
        yield _by_model(result) if human is None else _by_person(result, human)


def _by_model(result: Result) -> Judged:
    whole = Finding(
        *(result.label, result.status, result.confidence),
        *(result.ood_score, result.p_value, result.top_labels),
    )
    boxes = tuple(
        Finding(
            b.label,
            b.status,
            b.confidence,
            b.ood_score,
            b.p_value,
            b.top_labels,
            b.xyxy_px,
            b.detector,
        )
        for b in result.detections or ()
    )
    return Judged(result, None, whole, None if result.detections is None else boxes)


def _by_person(result: Result, human: Label) -> Judged:
    """A frame that the person could not make out stays in doubt, without the model's guesses."""
    whole = Finding(human.label, "accept" if human.decided else "review", None, result.ood_score)
    boxes = tuple(Finding(box.label, "accept", xyxy_px=box.xyxy_px) for box in human.boxes or ())
    boxed = human.boxes is not None or (not human.decided and result.detections is not None)
    return Judged(result, human, whole, boxes if boxed else None)
