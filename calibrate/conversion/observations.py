"""What a frame shows: a person's answer where there is one, else the model's."""

from dataclasses import dataclass

from ood_edge.runtime.labels import Label
from ood_edge.runtime.results.photos import Photo
from ood_edge.runtime.results.row import Detection, Guess, Result, Status

EMPTY_CLASSES = ("empty", "blank")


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
        box = (scored.xyxy_px, scored.detector) if isinstance(scored, Detection) else ()
        return cls(
            scored.label,
            scored.status,
            scored.confidence,
            scored.ood_score,
            scored.p_value,
            scored.top_labels,
            *box,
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
    if human is None:
        whole = Observation.of(result)
        boxes = tuple(map(Observation.of, result.detections or ()))
        is_boxed = result.detections is not None
    else:
        # A frame that the person could not make out stays in doubt, without the model's guesses.
        status: Status = "accept" if human.decided else "review"
        whole = Observation(human.label, status, ood_score=result.ood_score)
        boxes = tuple(Observation(b.label, "accept", xyxy_px=b.xyxy_px) for b in human.boxes or ())
        is_boxed = (human.boxes if human.decided else result.detections) is not None
    return ObservedFrame(result, human, whole, boxes if is_boxed else None, photo.replaced)
