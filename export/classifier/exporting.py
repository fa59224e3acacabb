"""How a classifier is exported, and what a graph of it must agree with PyTorch on."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from ood_edge.export.classifier.first_look import OUTPUTS as FIRST_LOOK_OUTPUTS
from ood_edge.export.classifier.model import OUTPUTS, Classifier, HeadsWithPatches
from ood_edge.export.classifier.patch_score import VIT_LINKS, TrunkWithEye
from ood_edge.export.classifier.vit import Encoded, Trunk
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.exportable import Exportable, FloatGraph
from ood_edge.export.graphs.vit import rewrite_blocks, vit_int8
from ood_edge.export.patches.exporting import LIMITS as PATCH_LIMITS
from ood_edge.export.patches.exporting import compare_patches, sights_int8
from ood_edge.export.patches.judging import CONV_LINKS
from ood_edge.export.training.images import KeptImages
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.bundle.manifest import FIRST_LOOK, ModelCard, Precision
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.predictors import classifier as predictor
from ood_edge.runtime.predictors.classifier import Classified

# The most that each check may reach on the validation images. For normally distributed scores,
# noise that costs 0.03 of rank correlation costs less than one point of AUROC.
LIMITS: dict[Precision, dict[str, float]] = {
    "fp32": {"logit_error": 0.002, "attention_error": 0.002, "score_error": 0.01},
    "fp16": {"logit_error": 0.05, "attention_error": 0.1, "score_error": 0.1},
    "int8": {
        "accuracy_lost": 0.01,
        "confident_labels_changed": 0.01,
        "score_rank_disagreement": 0.03,
    },
}
FIRST_LOOK_LIMITS = {"first_look_logit_error": 0.002, "first_look_score_error": 0.01}
_CONFIDENT = 0.8


def exportable(model: Classifier, card: ModelCard, kept: KeptImages) -> Exportable:
    plain = Exportable(
        trunk=model.trunk,
        rewritten=for_export(model.trunk),
        links=list(Encoded._fields),
        heads=model.heads,
        outputs=OUTPUTS,
        scorer=model.cae,
        scorer_file="cae.onnx",
        scorer_input=lambda outputs: {"attention": outputs["attention"]},
        scorer_outputs=["score"],
        cpu_int8=partial(vit_int8, model.trunk.vit),
        answer=predictor.Classifier.classify,
        compare=partial(compare, card.default_score, kept.validation_labels),
        limits=LIMITS,
    )
    if card.first_look.gate and model.first_look:
        return replace(
            plain,
            first_look=FloatGraph(FIRST_LOOK, model.first_look, FIRST_LOOK_OUTPUTS),
            limits={precision: own | FIRST_LOOK_LIMITS for precision, own in LIMITS.items()},
        )
    if model.eye is None or model.patch_score is None:
        return plain

    return replace(
        plain,
        trunk=TrunkWithEye(model.trunk, model.eye),
        rewritten=TrunkWithEye(for_export(model.trunk), model.eye),
        links=CONV_LINKS + VIT_LINKS,
        heads=HeadsWithPatches(model.heads, model.patch_score),
        outputs=[*OUTPUTS, "flaw_map"],
        cpu_int8=partial(sights_int8, model.trunk.vit, VIT_LINKS),
        compare=partial(compare_with_patches, kept.validation_labels),
        limits={precision: own | PATCH_LIMITS[precision] for precision, own in LIMITS.items()},
    )


def compare(
    score: str, labels: np.ndarray, expected: list[Classified], actual: list[Classified]
) -> dict[str, float]:
    logits = np.array([[one.logits for one in side] for side in (expected, actual)], float)
    attention = np.array([[one.attention for one in side] for side in (expected, actual)], float)
    scores = np.array([[one.scores[score] for one in side] for side in (expected, actual)], float)
    before, after = logits.argmax(axis=2)
    confident = np.array([outputs.probabilities.max() >= _CONFIDENT for outputs in expected])
    # One image is forgiven: a small validation set always has some that sit on the fence.
    lost = max(0, int(np.sum(before == labels) - np.sum(after == labels)) - 1)
    return _compare_first_looks(expected, actual) | {
        "logit_error": relative_error(*logits),
        "attention_error": relative_error(*attention),
        "score_error": relative_error(*scores),
        "score_rank_disagreement": rank_disagreement(*scores),
        "labels_changed": float(np.mean(before != after)),
        "confident_labels_changed": float(np.mean((before != after) & confident)),
        "accuracy_lost": lost / len(labels),
    }


def _compare_first_looks(expected: list[Classified], actual: list[Classified]) -> dict[str, float]:
    sides = [[one.glance for one in side if one.glance] for side in (expected, actual)]
    if not sides[0]:
        return {}
    logits = np.array([[one.logits for one in side] for side in sides], float)
    scores = np.array([[one.score for one in side] for side in sides])
    return {
        "first_look_logit_error": relative_error(*logits),
        "first_look_score_error": relative_error(*scores),
    }


def compare_with_patches(
    labels: np.ndarray, expected: list[Classified], actual: list[Classified]
) -> dict[str, float]:
    """The deciding score jumps where a label changes, so its two parts are compared instead."""
    sides = expected, actual
    scores = np.array([[one.scores[predictor.PATCH] for one in side] for side in sides])
    flaw_maps = np.array([[one.flaw_map for one in side] for side in sides])
    return compare(FUSED, labels, expected, actual) | compare_patches(scores, flaw_maps)


def for_export(trunk: Trunk) -> Trunk:
    """A copy that computes the same, in the forms that ONNX Runtime and TensorRT run best."""
    trunk = copy.deepcopy(trunk)
    rewrite_blocks(trunk.vit)
    return trunk
