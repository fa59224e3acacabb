"""What each graph gives for the calibration images, on one backend."""

from dataclasses import replace

import msgspec
import numpy as np

from ood_edge.calibrate.box_metrics import Matches, Outcome, Truth, named_boxes
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.scoring import predict_images
from ood_edge.runtime.backends import Backend, open_backend
from ood_edge.runtime.bundle.calibration import BoxRecord, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors.loading import bundle_backends
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.progress import log

# A backend that strays this many tolerances from the exported answers is not rounding
# differently: it is computing something else, and thresholds would only hide that.
_BROKEN_SLACK = 25


def record_graphs(
    bundle: Bundle, images: list[ScannedImage], policy: Policy, backend: str, kept: list[Record]
) -> list[Record]:
    """`kept`, with new records of the graphs that `backend` runs, and of any that has none."""
    chosen = next(bundle_backends(bundle, backend))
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
    evidence, predictions = [], []
    with Model(bundle, graph, backend) as model:
        record = _probed(model.parts(policy))
        for prediction in predict_images(model, policy, images):
            for name, value in prediction.scores.items():
                scores.setdefault(name, []).append(value)
            evidence.append(prediction.evidence(policy.score))
            # Their maps and features would fill the memory.
            predictions.append(replace(prediction, features=np.zeros(0), heat=None, flaw_map=None))
    is_detector = bundle.model.detector is not None
    return msgspec.structs.replace(
        record,
        scores=scores,
        guesses=[[(g.label, g.confidence) for g in p.guesses] for p in predictions if p.guesses],
        confidences=[one.confidence for one in evidence],
        box_confidences=[one.box_confidence for one in evidence] if is_detector else [],
        crowded=[index for index, one in enumerate(evidence) if one.crowded],
        damaged=[index for index, one in enumerate(evidence) if one.damaged],
        boxes=_box_record(predictions, images, bundle, policy),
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
    predictions: list[Prediction], images: list[ScannedImage], bundle: Bundle, policy: Policy
) -> BoxRecord | None:
    found = [one.boxes for one in predictions if one.boxes]
    if not found:
        return None
    frames = [number for number, one in enumerate(found) for _ in one.labels]
    scores = {
        name: np.concatenate([one.box_scores[name] for one in found]).tolist()
        for name in found[0].box_scores
    }
    if bundle.model.detector is None:  # The frame's label is what is right or wrong.
        return BoxRecord(frames, scores, None, None)
    labels, samples = bundle.labels(policy), [image.sample for image in images]
    broad = [name for name in bundle.model.classes if name not in labels]
    truths = [Truth.of(sample, labels + broad) for sample in samples]
    pairs = zip(predictions, samples, strict=True)
    named = Matches([named_boxes(*pair, labels + broad, broad) for pair in pairs], truths)
    counted = ~named.having(Outcome.IGNORED)
    given, wrong = (
        np.bincount(named.frames[chosen], minlength=len(images)).tolist()
        for chosen in (counted, counted & ~named.having(Outcome.CORRECT))
    )
    if policy.classify:
        # The labels may be either model's, so precision and recall look at positions alone.
        found = [replace(one, labels=np.zeros_like(one.labels)) for one in found]
        truths = [replace(one, labels=np.zeros_like(one.labels)) for one in truths]
        named = Matches(found, truths)
    return BoxRecord(frames, scores, *named.precision_recall(), given, wrong)
