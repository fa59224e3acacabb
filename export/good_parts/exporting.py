"""How a model of good parts is exported, and what its graphs must agree with PyTorch on."""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ood_edge.export.good_parts.model import OUTPUTS, VIT_LINKS, GoodParts
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.graphs.vit import rewrite_blocks
from ood_edge.export.patches.exporting import LIMITS, compare_patches, sights_int8
from ood_edge.export.patches.judging import CONV_LINKS, Judged
from ood_edge.export.training.images import KeptImages
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.predictors import good_parts as predictor
from ood_edge.runtime.predictors.good_parts import Inspected
from ood_edge.runtime.predictors.known_images import KNOWN_IMAGES


def exportable(model: GoodParts, kept: KeptImages) -> Exportable:
    rewritten = copy.deepcopy(model.eyes)
    rewrite_blocks(rewritten.vit.vit)
    sights = model.architecture.texture, model.architecture.structure
    approved = [predictor.no_approved_patches((one.approved_rows, one.width)) for one in sights]
    pairs = zip(kept.validation_pixels, kept.validation_labels.tolist(), strict=True)
    hashes = {pixels.tobytes(): tuple(own) for pixels, own in pairs}

    def question(outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        patches = [outputs[name].numpy() for name in predictor.SIGHTS]
        return {"question": torch.from_numpy(predictor.pack_question(0, patches, approved))}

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
        cpu_int8=partial(sights_int8, model.eyes.vit.vit, VIT_LINKS),
        answer=lambda graphs, pixels: graphs.without(hashes[pixels.tobytes()]).inspect(pixels),
        compare=compare,
        limits=LIMITS,
        arrays={
            KNOWN_IMAGES: model.known_images.numpy(),
            **dict(zip(predictor.APPROVED, approved, strict=True)),
        },
    )


def compare(expected: list[Inspected], actual: list[Inspected]) -> dict[str, float]:
    sides = expected, actual
    scores = np.array([[one.scores[FUSED] for one in side] for side in sides])
    flaw_maps = np.array([[one.flaw_map for one in side] for side in sides])
    checks = compare_patches(scores, flaw_maps)
    return checks | {"score_rank_disagreement": rank_disagreement(*scores)}
