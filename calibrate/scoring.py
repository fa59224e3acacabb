"""Running a bundle's graph over labelled images, with the runtime's own decoding."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ood_edge.calibrate.data.scan import ScannedImage, load_frame
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.outputs import Classified, Detected
from ood_edge.runtime.progress import track

T = TypeVar("T", Classified, Detected)


@dataclass(frozen=True)
class Scored:
    """One entry an image."""

    scores: dict[str, list[float]]
    predicted: list[int]
    confidences: list[float]

    @classmethod
    def of(cls, classified: Iterable[Classified]) -> "Scored":
        scored = cls({}, [], [])
        for outputs in classified:
            for name, value in outputs.scores.items():
                scored.scores.setdefault(name, []).append(value)
            scored.predicted.append(int(outputs.logits.argmax()))
            scored.confidences.append(round(float(outputs.probabilities.max()), 6))
        return scored


def score_images(model: Model, images: list[ScannedImage]) -> Scored:
    return Scored.of(outputs for outputs, _ in run_images(model, model.classify, images))


def detect_images(
    model: Model, images: list[ScannedImage], min_confidence: float
) -> list[Detected]:
    detect = partial(model.detect, min_confidence=min_confidence)
    return [found for found, _ in run_images(model, detect, images)]


def run_images(
    model: Model, compute: Callable[[np.ndarray], T], images: list[ScannedImage]
) -> Iterator[tuple[T, bool]]:
    """Each image's outputs, and whether its file is damaged."""

    def run(image: ScannedImage) -> tuple[T, bool]:
        frame = load_frame(image.sample, model.card.preprocessing)
        outputs = compute(frame.pixels)
        if not outputs.is_finite:
            raise OodEdgeError(
                f"{model.graph.file} gives a non-finite score for {image.sample.path} on "
                f"{model.backend.name}. Export the bundle with --precision fp32."
            )
        return outputs, frame.damaged

    return track(ordered_map(run, images), f"Scoring with {model.graph.file}", len(images))
