"""What each graph gives for the calibration images, on one backend."""

from dataclasses import replace

import msgspec
import numpy as np

from ood_edge.calibrate.box_metrics import Matches, Truth
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.scoring import predict_images
from ood_edge.runtime.backends import Backend, candidate_backends, open_backend
from ood_edge.runtime.bundle.calibration import BoxRecord, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.prediction import Detected
from ood_edge.runtime.progress import log

# A backend that strays this many tolerances from the exported answers is not rounding
# differently: it is computing something else, and thresholds would only hide that.
_BROKEN_SLACK = 25


def record_graphs(
    bundle: Bundle, images: list[ScannedImage], policy: Policy, backend: str, kept: list[Record]
) -> list[Record]:
    """`kept`, with new records of the graphs that `backend` runs, and of any that has none."""
    chosen = next(candidate_backends(backend))
    records = {(record.graph, record.backend): record for record in kept}

    def record_on(backend: Backend, graph: Graph) -> None:
        records[graph.file, backend.name] = _make_record(bundle, graph, backend, images, policy)

    for graph in bundle.manifest.graphs:
        if graph in bundle.graphs_for(chosen.target):
            try:
                record_on(chosen, graph)
            except BackendError as error:
                if backend != "auto" or chosen.name == "cpu":
                    raise
                log.warning("Not calibrating %s on %s: %s", graph.file, chosen.name, error)
        if all(file != graph.file for file, _ in records):
            try:
                record_on(open_backend("cpu"), graph)
            except BackendError as error:
                log.warning("%s stays uncalibrated: %s", graph.file, error)
    if not records:
        raise BackendError(f"No graph of {bundle.path} could be calibrated. Run `ood-edge doctor`.")
    return list(records.values())


def _make_record(
    bundle: Bundle, graph: Graph, backend: Backend, images: list[ScannedImage], policy: Policy
) -> Record:
    """Its threshold is still to be set."""
    scores: dict[str, list[float]] = {}
    evidence, predicted, found = [], [], []
    with Model(bundle, graph, backend) as model:
        record = _probed(model.parts(policy))
        for prediction in predict_images(model, policy, images):
            for name, value in prediction.scores.items():
                scores.setdefault(name, []).append(value)
            evidence.append(prediction.evidence(policy.score))
            if prediction.guesses:
                predicted.append(bundle.model.classes.index(prediction.guesses[0].label))
            if prediction.boxes:
                found.append(prediction.boxes)
    return msgspec.structs.replace(
        record,
        scores=scores,
        predicted=predicted,
        confidences=[one.confidence for one in evidence],
        crowded=[index for index, one in enumerate(evidence) if one.crowded],
        damaged=[index for index, one in enumerate(evidence) if one.damaged],
        boxes=_box_record(found, images, bundle.model.classes, policy) if found else None,
    )


def _probed(parts: list[tuple[Model, str]]) -> Record:
    (model, score), *behind = parts
    graph, backend, probes = model.graph, model.backend, model.probes()
    exported = model.bundle.exported_probes(graph)
    if failures := probe_failures(graph, exported, probes, score, _BROKEN_SLACK):
        raise BackendError(
            f"{backend.name} computes {graph.file} wrongly, far beyond rounding: "
            f"{'; '.join(failures)}. Use another --backend, or export with --precision fp32."
        )
    record = Record(graph.file, backend.name, backend.details, model.fingerprint, {}, probes)
    return msgspec.structs.replace(record, classifier=_probed(behind)) if behind else record


def _box_record(
    found: list[Detected], images: list[ScannedImage], classes: list[str], policy: Policy
) -> BoxRecord:
    truths = [Truth.of(image.sample, classes) for image in images]
    if policy.classify:
        # The labels may be either model's, so precision and recall look at positions alone.
        found = [replace(one, labels=np.zeros_like(one.labels)) for one in found]
        truths = [replace(one, labels=np.zeros_like(one.labels)) for one in truths]
    boxes = Matches(found, truths)
    scores = {name: values.tolist() for name, values in boxes.scores.items()}
    return BoxRecord(boxes.frames.tolist(), scores, *boxes.precision_recall())
