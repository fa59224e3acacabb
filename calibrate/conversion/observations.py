"""What a frame shows: a person's answer where there is one, else the model's."""

from dataclasses import dataclass

from ood_edge.runtime.labels import Label
from ood_edge.runtime.results.photos import Photo
from ood_edge.runtime.results.row import Detection, Guess, Result, Status


@dataclass(frozen=True, slots=True)
class Observation:
    label: str | None
    status: Status
    confidence: float | None = None
    ood_score: float | None = None
    p_value: float | None = None
    top_labels: tuple[Guess, ...] = ()
    xyxy_px: tuple[float, float, float, float] | None = None
    detector: Guess | None = None

    @classmethod
    def of(cls, scored: Result | Detection) -> "Observation":
        box = scored if isinstance(scored, Detection) else None
        return cls(
            scored.label,
            scored.status,
            scored.confidence,
            scored.ood_score,
            scored.p_value,
            scored.top_labels,
            box.xyxy_px if box else None,
            box.detector if box else None,
        )


@dataclass(frozen=True, slots=True)
class ObservedFrame:
    result: Result
    human: Label | None
    whole: Observation
    """About the frame as a whole."""
    boxes: tuple[Observation, ...] | None
    """None where the frame has one label."""
    replaced: bool

    @property
    def method(self) -> str:
        return "machine" if self.human is None else "human"

    @property
    def others(self) -> list[Observation]:
        """The further species that a person named for the whole frame."""
        named = self.human.others if self.human else ()
        return [Observation(other.label, "accept") for other in named]

    def shares(self, box: Observation) -> list[float]:
        """Left, top, width and height, as shares of the frame."""
        if box.xyxy_px is None:
            return [0.0, 0.0, 1.0, 1.0]
        left, top, right, bottom = box.xyxy_px
        sides = [self.result.width or 1, self.result.height or 1] * 2
        xywh = left, top, right - left, bottom - top
        return [round(value / side, 6) for value, side in zip(xywh, sides, strict=True)]


def observe(photo: Photo) -> ObservedFrame:
    result, human = photo.result, photo.label
    boxes = None
    if human is None:
        whole = Observation.of(result)
        if result.detections is not None:
            boxes = tuple(map(Observation.of, result.detections))
    elif human.decided:
        whole = Observation(human.label, "accept", ood_score=result.ood_score)
        if human.boxes is not None:
            boxes = tuple(Observation(b.label, "accept", xyxy_px=b.xyxy_px) for b in human.boxes)
    else:  # The person could not make it out, so it stays in doubt, without the model's guesses.
        whole = Observation(None, "review", ood_score=result.ood_score)
        if result.detections is not None:
            boxes = ()
    return ObservedFrame(result, human, whole, boxes, photo.replaced)
