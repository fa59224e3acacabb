"""The detector's peers. They find the same boxes, and compute no OOD score."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import Pipeline, in_batches, on_onnxruntime, on_openvino, pixels, python_api
from ood_edge.runtime import Bundle, Scorer
from ood_edge.runtime.predictors.prediction import BoxLabel, Detected, Prediction
from ood_edge.runtime.results.row import Guess


def prepare(bundle: Bundle, work: Path, checkpoint: Path | None) -> None:
    from onnx.utils import extract_model

    if checkpoint is None:
        sys.exit("PyTorch needs the detector's weights: give --checkpoint.")
    if bundle.float_graph is None:
        sys.exit("The plain exports need the float32 graph: export without --target.")
    shutil.copytree(checkpoint, work / "checkpoint")
    for name, graph in (("plain", bundle.float_graph), ("bare", bundle.graphs_for("cpu")[0])):
        source, target = str(bundle.path / graph.file), str(work / f"{name}.onnx")
        extract_model(source, target, ["pixels"], ["boxes", "probabilities"], check_model=False)


def pytorch(bundle: Bundle, work: Path) -> Pipeline:
    """With torchvision's NMS on the confident boxes only, as its own detectors do."""
    import torch
    from torchvision.ops import batched_nms

    from ood_edge.export.checkpoint import Checkpoint
    from ood_edge.export.detector import heads

    model = Checkpoint.load(work / "checkpoint").model
    cut_off = bundle.calibration().policy.min_confidence

    def select(xyxy: Any, probabilities: Any) -> Any:
        confidences, labels = probabilities.max(dim=1)
        rows = torch.cat([torch.nonzero(confidences >= cut_off)[:, 0], confidences.argmax()[None]])
        rows = rows[batched_nms(xyxy[rows], confidences[rows], labels[rows], heads.NMS_IOU)]
        return heads.Selected(xyxy[rows], probabilities[rows], confidences[0])

    def detect(batch: Any) -> None:
        _, levels = model.pyramid(batch)
        for row, (logits, offsets) in enumerate(zip(*model.head(levels), strict=True)):
            model.head.find([level[row] for level in levels], logits, offsets, torch.zeros(0, 4))

    model.head._select = select
    return in_batches(partial(pixels, bundle=bundle), detect)


def plain(bundle: Bundle, work: Path) -> Pipeline:
    return on_onnxruntime(work / "plain.onnx", partial(pixels, bundle=bundle))


def openvino(bundle: Bundle, work: Path) -> Pipeline:
    return on_openvino(work / "plain.onnx", partial(pixels, bundle=bundle))


def without_scores(bundle: Bundle, work: Path) -> Pipeline:
    """ood-edge itself, with every OOD score cut out of its graphs."""
    scorer = Scorer(bundle, backend="cpu")
    session = scorer.model.backend.load(work / "bare.onnx", "")

    def predict(pixels: np.ndarray, original: bytes, policy: Any, faint: None) -> Prediction:
        raw = session.run(pixels[None])
        kept = raw["probabilities"].max(axis=1) >= policy.min_confidence
        labels, sure = raw["probabilities"][kept].argmax(1), raw["probabilities"][kept].max(1)
        zeros = {policy.score: np.zeros(len(labels))}
        boxes = Detected(raw["boxes"][kept], labels, sure, zeros, 0, False, True)
        named = tuple(
            BoxLabel(Guess(bundle.model.classes[label], float(confidence)))
            for label, confidence in zip(labels, sure, strict=True)
        )
        return Prediction(scores=boxes.scores, features=np.ones(1), boxes=boxes, box_labels=named)

    scorer.model.predictor.predict = predict
    return lambda files: list(scorer.score_many(files))


PIPELINES = {
    "PyTorch float32, batch 8": pytorch,
    "Plain export, ONNX Runtime": plain,
    "Plain export, OpenVINO": openvino,
    "ood-edge, Python, without OOD scores": without_scores,
    "ood-edge, Python": python_api,
}
