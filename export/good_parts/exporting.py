"""How a model of good parts is exported, and what its graphs must agree with PyTorch on."""

import copy

import numpy as np
import onnx
import torch
from torch import Tensor

from ood_edge.export.good_parts.learning import approved_room
from ood_edge.export.good_parts.model import CONV_LINKS, OUTPUTS, VIT_LINKS, GoodParts, Judged
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.editing import branch, side_by_side
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.graphs.quantizing import convolutions_int8
from ood_edge.export.graphs.vit import rewrite_blocks, vit_int8
from ood_edge.export.training.images import KeptImages
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.bundle.manifest import Precision
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.predictors import good_parts as predictor
from ood_edge.runtime.predictors.good_parts import Inspected

# The score is in standard deviations of good parts, and noise of 0.3 widens their spread by 4%.
# A shift is harmless, since each graph gets its own threshold.
LIMITS: dict[Precision, dict[str, float]] = {
    "fp32": {"score_noise": 0.02, "flaw_map_error": 0.05},
    "fp16": {"score_noise": 0.15, "flaw_map_error": 0.15},
    "int8": {"score_noise": 0.3, "flaw_map_error": 0.3},
}


def exportable(model: GoodParts, kept: KeptImages) -> Exportable:
    rewritten = copy.deepcopy(model.eyes)
    rewrite_blocks(rewritten.vit.vit)
    approved = approved_room(model)
    pairs = zip(kept.validation_pixels, kept.validation_labels.tolist(), strict=True)
    hashes = {pixels.tobytes(): tuple(own) for pixels, own in pairs}

    def question(outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        patches = [outputs[name].numpy() for name in predictor.SIGHTS]
        return {"question": torch.from_numpy(predictor.pack_question(0, patches, approved))}

    def cpu_int8(trunk: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
        return side_by_side(
            convolutions_int8(branch(trunk, CONV_LINKS), images),
            vit_int8(model.eyes.vit.vit, branch(trunk, VIT_LINKS), images),
        )

    return Exportable(
        trunk=model.eyes,
        rewritten=rewritten,
        links=CONV_LINKS + VIT_LINKS,
        heads=model.describer,
        outputs=OUTPUTS,
        scorer=model.judge,
        scorer_file="memory.onnx",
        scorer_input=question,
        scorer_outputs=list(Judged._fields),
        cpu_int8=cpu_int8,
        answer=lambda graphs, pixels: graphs.without(hashes[pixels.tobytes()]).inspect(pixels),
        compare=compare,
        limits=LIMITS,
        arrays={
            predictor.KNOWN_IMAGES: model.known_images.numpy(),
            **dict(zip(predictor.APPROVED, approved, strict=True)),
        },
    )


def compare(expected: list[Inspected], actual: list[Inspected]) -> dict[str, float]:
    sides = expected, actual
    before, after = (np.array([one.scores[FUSED] for one in side]) for side in sides)
    maps = [np.array([one.flaw_map - one.flaw_map.mean() for one in side]) for side in sides]
    # An odd part may score 30, and then an error of 0.3 changes nothing.
    moves = (after - before - np.median(after - before)) / np.maximum(1, np.abs(before) / 2)
    return {
        "score_noise": float(np.sqrt(np.mean(moves**2))),
        "score_rank_disagreement": rank_disagreement(before, after),
        "flaw_map_error": relative_error(*maps),
    }
