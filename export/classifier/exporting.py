"""How a classifier is exported, and what a graph of it must agree with PyTorch on."""

from functools import partial

import numpy as np

from ood_edge.export.classifier.model import OUTPUTS, Classifier
from ood_edge.export.classifier.network import Encoded
from ood_edge.export.classifier.pruning import PrunedTrunk
from ood_edge.export.classifier.rewriting import for_export
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.fusing import fuse_attention, fuse_gelu
from ood_edge.export.graphs.parts import Parts
from ood_edge.export.graphs.quantizing import dynamic_int8
from ood_edge.runtime.bundle.manifest import ModelCard, Precision
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.predictors.model import Graphs
from ood_edge.runtime.predictors.outputs import Classified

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
_CONFIDENT = 0.8


def parts(model: Classifier, card: ModelCard, labels: np.ndarray) -> Parts:
    # A rounding can swap which token is dropped. That shows in the heatmap, which decides nothing.
    waived = "attention_error" if isinstance(model.trunk, PrunedTrunk) else None
    limits = {p: {k: v for k, v in own.items() if k != waived} for p, own in LIMITS.items()}
    heads = model.trunk.vit.blocks[0].attn.num_heads
    return Parts(
        trunk=model.trunk,
        rewritten=for_export(model.trunk),
        links=list(Encoded._fields),
        heads=model.heads,
        outputs=OUTPUTS,
        scorer=model.cae,
        scorer_file="cae.onnx",
        scorer_names=("attention", "score"),
        scorer_rows=1,
        cpu_int8=lambda trunk, images: fuse_gelu(
            fuse_attention(dynamic_int8(trunk, images), heads)
        ),
        answer=Graphs.classify,
        compare=partial(compare, card.default_score, labels),
        limits=limits,
    )


def compare(
    score: str, labels: np.ndarray, expected: list[Classified], actual: list[Classified]
) -> dict[str, float]:
    logits, attention, scores = (
        [np.array([pick(outputs) for outputs in side], np.float64) for side in (expected, actual)]
        for pick in (lambda o: o.logits, lambda o: o.attention, lambda o: o.scores[score])
    )
    before, after = (side.argmax(axis=1) for side in logits)
    confident = np.array([outputs.probabilities.max() >= _CONFIDENT for outputs in expected])
    # One image is forgiven: a small validation set always has some that sit on the fence.
    lost = max(0, int(np.sum(before == labels) - np.sum(after == labels)) - 1)
    return {
        "logit_error": relative_error(*logits),
        "attention_error": relative_error(*attention),
        "score_error": relative_error(*scores),
        "score_rank_disagreement": rank_disagreement(*scores),
        "labels_changed": float(np.mean(before != after)),
        "confident_labels_changed": float(np.mean((before != after) & confident)),
        "accuracy_lost": lost / len(labels),
    }
