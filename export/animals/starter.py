"""A starter's networks: the shipped finder, and the backbone for crops with nothing behind it.

It knows no species, so its one score is the finder's confidence: any animal is a stranger.
"""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ood_edge.export.animals import exporting
from ood_edge.export.animals.finder import Finder
from ood_edge.export.animals.model import AnimalModel
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.training.images import KeptImages
from ood_edge.runtime.bundle.manifest import ModelCard, Precision
from ood_edge.runtime.bundle.probes import probe_image
from ood_edge.runtime.results.categories import ANIMAL, EMPTY

CLASSES = [ANIMAL, EMPTY]
PRESENCE = "presence"

_CHECKED = 8
_FEATURE_LIMITS: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.05}


class _OnlyFinding(nn.Module):
    """As `Finder`, with no refinement and no scene that it knows."""

    def __init__(self, finder: Finder) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, patches: Tensor, cls: Tensor) -> tuple[Tensor, ...]:
        found = self.finder.candidates(patches)
        presence = found.logits.sigmoid()
        surest = presence.amax(dim=1)
        return presence, found.boxes[0], 0 * surest, surest, cls


class _AnyAnimal(nn.Module):
    """As `Species`, but it calls every crop `animal`."""

    def forward(self, find: Tensor) -> tuple[Tensor, Tensor]:
        presence = find[None, -1:]
        return 0 * presence + torch.tensor([float(name == ANIMAL) for name in CLASSES]), presence


def synthetic_images(card: ModelCard) -> KeptImages:
    """Some probes stand in for the user's frames in the checks. They are no use for rounding."""
    assert card.animals is not None
    probes = [Image.fromarray(probe_image(index, 256)) for index in range(_CHECKED)]
    frames, crops = (
        np.stack([np.asarray(probe.resize(size_wh)) for probe in probes])
        for size_wh in (card.preprocessing.size_wh, (card.animals.crop_px,) * 2)
    )
    no_hashes = np.zeros((_CHECKED, 2), np.uint64)
    return KeptImages(np.zeros(0, np.uint64), frames[:0], frames, no_hashes, crops[:0], crops)


def exportable(model: AnimalModel, card: ModelCard, kept: KeptImages) -> Exportable:
    return replace(
        exporting.exportable(model, card, kept),
        heads=_OnlyFinding(model.finder),
        scorer=_AnyAnimal(),
        compare=_compare,
        limits={
            precision: {
                "presence_error": exporting.LIMITS[precision]["presence_error"],
                "feature_error": limit,
            }
            for precision, limit in _FEATURE_LIMITS.items()
        },
    )


def _compare(expected: list[exporting.Answer], actual: list[exporting.Answer]) -> dict[str, float]:
    features = (np.array([one.named.features for one in side]) for side in (expected, actual))
    return {
        "presence_error": exporting.presence_error(expected, actual),
        "feature_error": relative_error(*features),
    }
