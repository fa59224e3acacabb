"""Running a bundle's graph over labelled images, with the runtime's own decoding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ood_edge.calibrate.scan import ScannedImage, load_frame
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.model import Model
from ood_edge.runtime.outputs import Classified, Detected
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track

T = TypeVar("T", Classified, Detected)


@dataclass(frozen=True)
class Scored:
    """One entry an image."""

    scores: dict[str, list[float]]
    predicted: list[int]
    confidences: list[float]


def score_images(model: Model, images: list[ScannedImage]) -> Scored:
    scored = Scored({}, [], [])
    for outputs in _run(model, model.classify, images):
        for name, value in outputs.scores.items():
            scored.scores.setdefault(name, []).append(value)
        scored.predicted.append(int(outputs.logits.argmax()))
        scored.confidences.append(round(float(outputs.probabilities.max()), 6))
    return scored


def detect_images(
    model: Model, images: list[ScannedImage], min_confidence: float
) -> list[Detected]:
    return list(_run(model, lambda pixels: model.detect(pixels, min_confidence), images))


def _run(
    model: Model, compute: Callable[[np.ndarray], T], images: list[ScannedImage]
) -> Iterator[T]:
    def run(image: ScannedImage) -> T:
        outputs = compute(load_frame(image.sample, model.card.preprocessing).pixels)
        if not outputs.is_finite:
            raise OodEdgeError(
                f"{model.graph.file} gives a non-finite score for {image.sample.path} on "
                f"{model.backend.name}. Export the bundle with --precision fp32."
            )
        return outputs

    return track(ordered_map(run, images), f"Scoring with {model.graph.file}", len(images))
