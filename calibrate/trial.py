"""What a calibrated bundle says about each test image. Every figure of `evaluate` comes from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE, UNKNOWN, Truth
from ood_edge.calibrate.dataset import Sample, list_some
from ood_edge.calibrate.formats import has_boxes, read_boxed, read_for_crops, read_samples
from ood_edge.calibrate.procedure import model_inputs, read_known
from ood_edge.calibrate.scan import ScannedImage, scan
from ood_edge.calibrate.scoring import detect_images, score_images
from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.runtime.bundle import Bundle, ModelCard
from ood_edge.runtime.calibration import Policy
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.loading import load_calibrated
from ood_edge.runtime.outputs import Detected
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


@dataclass(frozen=True)
class Trial:
    """Lists and arrays have one entry an image."""

    card: ModelCard
    policy: Policy
    graph: str
    backend: str
    thresholds: dict[str, float]
    """For each score, the threshold that it would get at the calibrated rate."""
    images: list[ScannedImage]
    kinds: np.ndarray
    """`known` or `unknown`. A detector's frame can also hold `both`."""
    scores: dict[str, np.ndarray]
    predicted: list[int]
    confidences: list[float]
    """Classifiers only."""
    found: list[Detected]
    """Detectors only: the boxes down to `LOWEST_CONFIDENCE`."""

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique([image.group for image in self.images], return_inverse=True)[1]

    @cached_property
    def emitted(self) -> list[Detected]:
        return [one.above(self.policy.min_confidence or 0) for one in self.found]

    def flagged(self, score: str) -> np.ndarray:
        return self.scores[score] > self.thresholds[score]


def run_trial(bundle: StrPath, data: StrPath, unknown: StrPath | None, backend: str) -> Trial:
    opened = Bundle.open(bundle)
    calibration, card = opened.calibration(), opened.model
    policy = calibration.policy
    known, strange = _read_held_out(opened, data, unknown)
    images = known + strange
    model, record = load_calibrated(opened, calibration, backend, with_cae=True)
    predicted, confidences, found = [], [], []
    with model:
        if policy.min_confidence is None:
            scored = score_images(model, images)
            scores, predicted, confidences = scored.scores, scored.predicted, scored.confidences
        else:
            found = detect_images(model, images, min(LOWEST_CONFIDENCE, policy.min_confidence))
            frames = [one.above(policy.min_confidence).scores for one in found]
            scores = {name: [frame[name] for frame in frames] for name in card.scores}
    rates = policy.review_rate, policy.confidence
    return Trial(
        card,
        policy,
        model.graph.file,
        model.backend.name,
        {n: find_threshold(record.scores[n], calibration.images.groups, *rates) for n in scores},
        images,
        np.array([_holds(image.sample, card) for image in known] + ["unknown"] * len(strange)),
        {name: np.array(values) for name, values in scores.items()},
        predicted,
        confidences,
        found,
    )


def _read_held_out(
    bundle: Bundle, data: StrPath, unknown: StrPath | None
) -> tuple[list[ScannedImage], list[ScannedImage]]:
    card = bundle.model
    first = read_boxed(data, "evaluate", card.classes) if card.detector else read_known(data, card)
    second = _read_unknown(unknown, card) if unknown is not None else []
    known, strange = model_inputs(scan(first), card), model_inputs(scan(second), card)
    seen = bundle.seen_hashes()
    if reused := [i.sample.path for i in known + strange if not seen.isdisjoint(i.hashes)]:
        raise OodEdgeError(
            f"{len(reused)} of these images were used in training, so they would flatter the "
            f"model. Evaluate on held-out images:\n{list_some(reused)}"
        )
    if both := {i.hashes[0] for i in known} & {i.hashes[0] for i in strange}:
        log.warning(
            "%d images are in both DATA and --unknown, which spoils the figures.", len(both)
        )
    return known, strange


def _read_unknown(data: StrPath, card: ModelCard) -> list[Sample]:
    if card.detector and has_boxes(data):
        return read_boxed(data, "evaluate", card.classes)
    if card.crops and has_boxes(data):
        return read_for_crops(data, "evaluate", card.classes)
    return read_samples(data, labelled=False)


def _holds(sample: Sample, card: ModelCard) -> str:
    unknown = Truth.of(sample, card.classes).labels == UNKNOWN
    return (
        "known"
        if not card.detector or not unknown.any()
        else "unknown"
        if unknown.all()
        else "both"
    )
