"""How a detector is exported, and what a graph of it must agree with PyTorch on."""

import copy
from functools import partial

import numpy as np
import onnx
import torch

from ood_edge.calibrate.box_metrics import IOU, LOWEST_CONFIDENCE, Matches, Truth, overlaps
from ood_edge.export.detector.heads import Tower
from ood_edge.export.detector.model import SECOND_LINKS, Detector, Heads, Trunk
from ood_edge.export.graphs import rules
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.editing import branch, side_by_side
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.graphs.quantizing import convolutions_int8
from ood_edge.export.graphs.tracing import trace
from ood_edge.export.graphs.vit import rewrite_blocks, vit_int8
from ood_edge.export.training.images import KeptImages
from ood_edge.runtime.bundle.manifest import ModelCard, Precision
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.detector import BOXES_AT_ONCE
from ood_edge.runtime.predictors.prediction import Detected

# The most that each check may reach on the validation frames.
LIMITS: dict[Precision, dict[str, float]] = {
    "fp32": {"confident_boxes_lost": 0.01, "box_score_error": 0.02, "frame_score_error": 0.02},
    "fp16": {
        "confident_boxes_lost": 0.03,
        "map50_lost": 0.01,
        "box_score_error": 0.15,
        "frame_score_error": 0.15,
    },
    "int8": {
        "confident_boxes_lost": 0.03,
        "map50_lost": 0.015,
        "score_rank_disagreement": 0.05,
        "frame_rank_disagreement": 0.05,
    },
}
_WELL_ABOVE = 0.1
"""A box this far above the cut-off is confident."""


def exportable(model: Detector, card: ModelCard, kept: KeptImages) -> Exportable:
    truths = unpack_truths(kept.validation_labels, len(kept.validation_pixels))
    trunk, heads = Trunk(model), Heads(model)
    folded = copy.deepcopy(trunk)
    for tower in [module for module in folded.modules() if isinstance(module, Tower)]:
        tower.fold()
    if folded.second_backbone:
        rewrite_blocks(folded.second_backbone.eye.vit)
    return Exportable(
        trunk=trunk,
        rewritten=folded,
        links=trunk.names,
        heads=heads,
        outputs=heads.names,
        scorer=model.box_scores,
        scorer_file="ccnf.onnx",
        scorer_input=lambda outputs: {"descriptors": outputs["descriptors"][:BOXES_AT_ONCE]},
        scorer_outputs=["scores"],
        cpu_int8=partial(_cpu_int8, trunk),
        answer=lambda graphs, pixels: graphs.detect(pixels, LOWEST_CONFIDENCE),
        compare=partial(compare, card, truths),
        limits=LIMITS,
    )


def _cpu_int8(trunk: Trunk, graph: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    if trunk.second_backbone is None:
        return convolutions_int8(graph, images)
    first = branch(graph, [name for name in trunk.names if name not in SECOND_LINKS])
    second = vit_int8(trunk.second_backbone.eye.vit, branch(graph, SECOND_LINKS), images)
    return side_by_side(convolutions_int8(first, images), second)


def require_exportable(model: Detector) -> None:
    """Refuse now a backbone that export would refuse after training."""
    trunk, side = Trunk(model), model.architecture.size_px
    pixels = torch.zeros(1, side, side, 3, dtype=torch.uint8)
    if broken := rules.violations(trace(trunk, {"pixels": pixels}, trunk.names, "trunk.")):
        raise OodEdgeError(
            f"--backbone {model.architecture.name} would fail the TensorRT graph check: "
            f"{broken[0]}. Choose another, such as resnet34.a1_in1k."
        )


def pack_truths(truths: list[Truth]) -> np.ndarray:
    """One row a box: its frame, corners, label, and whether it is counted or a crowd."""
    rows = [
        np.column_stack([np.full(len(t.labels), frame), t.xyxy, t.labels, t.counted, t.crowd])
        for frame, t in enumerate(truths)
    ]
    return np.concatenate(rows).astype(np.float32)


def unpack_truths(packed: np.ndarray, frames: int) -> list[Truth]:
    by_frame = (packed[packed[:, 0] == frame] for frame in range(frames))
    return [Truth(r[:, 1:5], r[:, 5].astype(int), r[:, 6] > 0, r[:, 7] > 0) for r in by_frame]


def compare(
    card: ModelCard, truths: list[Truth], expected: list[Detected], actual: list[Detected]
) -> dict[str, float]:
    assert card.detector is not None
    cut_off, score = card.detector.min_confidence, card.default_score
    pairs, lost, confident = [], 0, 0
    for before, after in zip(expected, actual, strict=True):
        emitted = before.above(cut_off)
        ious = overlaps(emitted.xyxy, after.xyxy) * (emitted.labels[:, None] == after.labels)
        for row, confidence, value in zip(
            ious, emitted.confidences, emitted.box_scores[score], strict=True
        ):
            twin = row.argmax() if row.max(initial=0) >= IOU else None
            if confidence >= cut_off + _WELL_ABOVE:
                confident += 1
                if twin is None or after.confidences[twin] < cut_off:
                    lost += 1
            if twin is not None:
                pairs.append((value, after.box_scores[score][twin]))
    boxes = np.array(pairs or [(0, 0)], np.float64).T
    frames = [np.array([one.frame_score for one in side]) for side in (expected, actual)]
    before_map, after_map = (Matches(side, truths).map50() for side in (expected, actual))
    # One box is forgiven throughout: a small validation set always has one on the fence.
    one_box = 1 / max(1, sum(len(truth.labels) for truth in truths))
    return {
        "confident_boxes_lost": max(0, lost - 1) / max(1, confident),
        "map50_lost": max(0.0, before_map - after_map - one_box),
        # The median, since a box that a rounding swaps for its neighbour has another score.
        "box_score_error": float(np.median(np.abs(boxes[0] - boxes[1]))),
        "frame_score_error": relative_error(*frames),
        "score_rank_disagreement": rank_disagreement(*boxes),
        "frame_rank_disagreement": rank_disagreement(*frames),
    }
