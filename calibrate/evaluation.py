"""`evaluate`: every score side by side, on the exported graph."""

import msgspec
import numpy as np

from ood_edge.calibrate.dataset import Sample, list_some
from ood_edge.calibrate.detector_evaluation import DetectorEvaluation, evaluate_detector
from ood_edge.calibrate.formats import has_boxes, read_boxed, read_samples
from ood_edge.calibrate.metrics import auroc, auroc_interval
from ood_edge.calibrate.procedure import model_inputs, read_known
from ood_edge.calibrate.scan import scan
from ood_edge.calibrate.scoring import score_images
from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.runtime.bundle import Bundle, ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.loading import load_calibrated
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


class ScoreReport(msgspec.Struct, frozen=True):
    """Shares from 0 to 1. Those that need unknown images are None without them."""

    known_flagged: float
    """Known images above the threshold that this score would get at the calibrated rate."""
    unknown_flagged: float | None = None
    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    """95%, resampling groups."""


class Evaluation(msgspec.Struct, frozen=True):
    graph: str
    backend: str
    deciding_score: str
    review_rate: float
    known_images: int
    unknown_images: int
    accuracy: float
    scores: dict[str, ScoreReport]


def evaluate(
    bundle: StrPath, data: StrPath, unknown: StrPath | None = None, *, backend: str = "auto"
) -> Evaluation | DetectorEvaluation:
    """Measure a calibrated bundle on known test images and, if given, unknown ones.

    A detector's test frames may also hold objects of unknown classes.
    """
    opened = Bundle.open(bundle)
    calibration, card = opened.calibration(), opened.model
    policy, classes = calibration.policy, card.classes
    known = scan(read_boxed(data, "evaluate", classes) if card.detector else read_known(data, card))
    strange = scan(_read_unknown(unknown, card)) if unknown is not None else []
    known, strange = model_inputs(known, card), model_inputs(strange, card)
    seen = opened.seen_hashes()
    if reused := [i.sample.path for i in known + strange if not seen.isdisjoint(i.hashes)]:
        raise OodEdgeError(
            f"{len(reused)} of these images were used in training, so they would flatter the "
            f"model. Evaluate on held-out images:\n{list_some(reused)}"
        )
    if both := {i.hashes[0] for i in known} & {i.hashes[0] for i in strange}:
        log.warning(
            "%d images are in both DATA and --unknown, which spoils the figures.", len(both)
        )
    model, record = load_calibrated(opened, calibration, backend, with_cae=True)
    with model:
        if card.detector:
            return evaluate_detector(model, policy, record.threshold, known, strange)
        on_known, on_strange = score_images(model, known), score_images(model, strange)
    reports = {}
    for name, values in on_known.scores.items():
        threshold = find_threshold(
            record.scores[name], calibration.images.groups, policy.review_rate, policy.confidence
        )
        flagged = float(np.mean(np.array(values) > threshold))
        if not strange:
            reports[name] = ScoreReport(flagged)
            continue
        others = np.array(on_strange.scores[name])
        interval = auroc_interval(
            values, [i.group for i in known], others, [i.group for i in strange]
        )
        reports[name] = ScoreReport(
            flagged, float(np.mean(others > threshold)), auroc(values, others), interval
        )
    correct = [classes[p] == i.sample.label for p, i in zip(on_known.predicted, known, strict=True)]
    return Evaluation(
        graph=model.graph.file,
        backend=model.backend.name,
        deciding_score=policy.score,
        review_rate=policy.review_rate,
        known_images=len(known),
        unknown_images=len(strange),
        accuracy=float(np.mean(correct)),
        scores=reports,
    )


def _read_unknown(data: StrPath, card: ModelCard) -> list[Sample]:
    if card.detector and has_boxes(data):
        return read_boxed(data, "evaluate", card.classes)
    return read_samples(data, labelled=False)
