"""Quantising the two sights, and whether a graph gives PyTorch's patch scores and flaw maps."""

from typing import Any

import numpy as np
import onnx

from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.editing import branch, side_by_side
from ood_edge.export.graphs.quantizing import convolutions_int8
from ood_edge.export.graphs.vit import vit_int8
from ood_edge.export.patches.judging import CONV_LINKS
from ood_edge.runtime.bundle.manifest import Precision

# The score is in standard deviations of good parts, and noise of 0.3 widens their spread by 4%.
# A shift is harmless, since each graph gets its own threshold. Even float32 has some noise,
# where rounding breaks a tie between patches.
LIMITS: dict[Precision, dict[str, float]] = {
    "fp32": {"score_noise": 0.1, "flaw_map_error": 0.05},
    "fp16": {"score_noise": 0.15, "flaw_map_error": 0.15},
    "int8": {"score_noise": 0.3, "flaw_map_error": 0.3},
}


def sights_int8(
    vit: Any, vit_links: list[str], trunk: onnx.ModelProto, images: np.ndarray
) -> onnx.ModelProto:
    """For the CPU. `trunk` gives `CONV_LINKS`, and `vit_links` from `vit`."""
    return side_by_side(
        convolutions_int8(branch(trunk, CONV_LINKS), images, pooled=True),
        vit_int8(vit, branch(trunk, vit_links), images),
    )


def compare_patches(scores: np.ndarray, flaw_maps: np.ndarray) -> dict[str, float]:
    """`scores` is [2, images] and `flaw_maps` [2, images, rows, columns], PyTorch's first."""
    before, after = scores
    # An odd part may score 30, and then an error of 0.3 changes nothing.
    moves = (after - before - np.median(after - before)) / np.maximum(1, np.abs(before) / 2)
    return {
        "score_noise": float(np.sqrt(np.mean(moves**2))),
        "flaw_map_error": relative_error(*(flaw_maps - flaw_maps.mean(axis=(2, 3), keepdims=True))),
    }
