"""What one graph gives for the calibration images, on one backend."""

from dataclasses import replace

import msgspec
import numpy as np

from ood_edge.calibrate.box_metrics import Matches, Truth
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.scoring import detect_images, score_images
from ood_edge.runtime.backends import Backend
from ood_edge.runtime.bundle.calibration import BoxRecord, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.bundle.probes import probe_failures, run_probes
from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.media.images import read_file
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.outputs import Detected
from ood_edge.runtime.progress import track

# A backend that strays this many tolerances from the exported answers is not rounding
# differently: it is computing something else, and thresholds would only hide that.
_BROKEN_SLACK = 25


def make_record(
    bundle: Bundle, graph: Graph, backend: Backend, images: list[ScannedImage], policy: Policy
) -> Record:
    """Its threshold is still to be set."""
    with Model(bundle, graph, backend, with_cae=True) as model:
        record = _probed(model, policy.score)
        if policy.min_confidence is None:
            scored = score_images(model, images)
            return msgspec.structs.replace(
                record,
                scores=scored.scores,
                predicted=scored.predicted,
                confidences=scored.confidences,
            )
        found = detect_images(model, images, policy.min_confidence)
        truths = [Truth.of(image.sample, bundle.model.classes) for image in images]
        if model.classifier:
            behind = _probed(model.classifier, str(policy.classifier_score))
            found = _classify_boxes(model, images, found, policy)
            least = [
                min((round(float(c.probabilities.max()), 6) for c in one.crops.values()), default=1)
                for one in found
            ]
            record = msgspec.structs.replace(record, classifier=behind, confidences=least)
            # The labels may be either model's, so precision and recall look at places alone.
            found = [replace(one, labels=np.zeros_like(one.labels)) for one in found]
            truths = [replace(one, labels=np.zeros_like(one.labels)) for one in truths]
    boxes = Matches(found, truths)
    box_scores = {name: values.tolist() for name, values in boxes.scores.items()}
    statistics = [one.scores for one in found]
    return msgspec.structs.replace(
        record,
        scores={name: [frame[name] for frame in statistics] for name in box_scores},
        boxes=BoxRecord(boxes.frames.tolist(), box_scores, *boxes.precision_recall()),
    )


def _probed(model: Model, score: str) -> Record:
    graph, backend = model.graph, model.backend
    probes = run_probes(model.probe, model.card.preprocessing.size_px)
    exported = model.bundle.exported_probes(graph)
    if failures := probe_failures(graph, exported, probes, score, _BROKEN_SLACK):
        raise BackendError(
            f"{backend.name} computes {graph.file} wrongly, far beyond rounding: "
            f"{'; '.join(failures)}. Use another --backend, or export with --precision fp32."
        )
    return Record(graph.file, backend.name, backend.details, model.fingerprint, {}, probes)


def _classify_boxes(
    pair: Model, images: list[ScannedImage], found: list[Detected], policy: Policy
) -> list[Detected]:
    def classify(index: int) -> Detected:
        path = images[index].sample.path
        both = pair.classify_boxes(read_file(path), found[index], policy)
        if not both.is_finite:
            raise OodEdgeError(
                f"The classifier gives a non-finite score for a box of {path} on "
                f"{pair.backend.name}. Export it with --precision fp32."
            )
        return both

    return list(track(ordered_map(classify, range(len(images))), "Classifying boxes", len(images)))
