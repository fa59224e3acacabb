"""How a model of animals is exported, and what its graphs must agree with PyTorch on."""

import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ood_edge.calibrate.data.scan import ScannedImage, load_frame, to_remember
from ood_edge.export.animals import finder, species
from ood_edge.export.animals.backbones import Trunk
from ood_edge.export.animals.looking import Animal
from ood_edge.export.animals.model import AnimalModel
from ood_edge.export.graphs.exportable import CropGraph, Exportable
from ood_edge.export.graphs.vit import rewrite_blocks, vit_int8
from ood_edge.export.training.images import KeptImages, hashes_of
from ood_edge.export.training.score_selection import FUSED
from ood_edge.runtime.bundle.manifest import OWN_FINDER, ModelCard, Precision
from ood_edge.runtime.bundle.probes import rank_disagreement
from ood_edge.runtime.predictors.animals import Animals, Named, Searched
from ood_edge.runtime.predictors.known_images import KNOWN_IMAGES

# Both errors are root mean squares: of a probability, and of a score whose spread is 1. Noise of
# 0.3 widens that spread by 4%.
LIMITS: dict[Precision, dict[str, float]] = {
    "fp32": {"presence_error": 0.002, "score_error": 0.01},
    "fp16": {"presence_error": 0.03, "score_error": 0.1},
    "int8": {"presence_error": 0.1, "score_error": 0.3, "confident_labels_changed": 0.03},
}
_CONFIDENT = 0.8
_KEPT = 32
"""For rounding, and as many again for the checks."""


@dataclass(frozen=True)
class Answer:
    searched: Searched
    named: Named

    @property
    def scores(self) -> dict[str, float]:
        return self.named.scores

    @property
    def is_finite(self) -> bool:
        return self.searched.is_finite and self.named.is_finite


def keep_images(images: list[ScannedImage], animals: list[Animal], card: ModelCard) -> KeptImages:
    """Some frames with their crops. The labels are hashes, by which each is left out."""
    assert card.animals is not None
    order = np.random.default_rng(0).permutation(len(animals))[: 2 * _KEPT]
    chosen, preprocessing = [animals[index] for index in order], card.preprocessing
    frames = np.stack([load_frame(one.image.sample, preprocessing).pixels for one in chosen])
    crops = np.stack([one.crop(preprocessing, card.animals.crop_px) for one in chosen])
    hashes = hashes_of([one.image for one in chosen])
    half = len(chosen) // 2
    return KeptImages(
        to_remember(images),
        frames[:half],
        frames[half:],
        hashes[half:],
        crops[:half],
        crops[half:],
    )


def exportable(model: AnimalModel, card: ModelCard, kept: KeptImages) -> Exportable:
    numbers = {pixels.tobytes(): n for n, pixels in enumerate(kept.validation_pixels)}

    def answer(graphs: Animals, pixels: np.ndarray) -> Answer:
        number = numbers[pixels.tobytes()]
        graphs = graphs.without(tuple(kept.validation_labels[number].tolist()))
        return Answer(graphs.search(pixels), graphs.name([kept.validation_crops[number]], [1])[0])

    return Exportable(
        trunk=model.frames,
        rewritten=_rewritten(model.frames),
        links=["patches", "cls"],
        heads=model.finder,
        outputs=finder.OUTPUTS,
        scorer=model.species,
        scorer_file="species.onnx",
        scorer_input=lambda _: {"find": torch.ones(model.crops.vit.embed_dim + 1)},
        scorer_outputs=species.OUTPUTS,
        cpu_int8=partial(vit_int8, model.frames.vit),
        answer=answer,
        compare=compare,
        limits=LIMITS,
        arrays={KNOWN_IMAGES: model.known_images.numpy()},
        crops=CropGraph(model.crops, _rewritten(model.crops), partial(vit_int8, model.crops.vit)),
        given_graphs={OWN_FINDER: model.own_finder.numpy().tobytes()}
        if len(model.own_finder)
        else {},
    )


def compare(expected: list[Answer], actual: list[Answer]) -> dict[str, float]:
    sides = expected, actual
    scores = np.array([[one.scores[FUSED] for one in side] for side in sides])
    probabilities = np.array([[one.named.probabilities for one in side] for side in sides])
    before, after = probabilities.argmax(axis=2)
    confident = probabilities[0].max(axis=1) >= _CONFIDENT
    return {
        "presence_error": presence_error(*sides),
        "score_error": float(np.sqrt(np.mean(np.diff(scores, axis=0) ** 2))),
        "score_rank_disagreement": rank_disagreement(*scores),
        "labels_changed": float(np.mean(before != after)),
        "confident_labels_changed": float(np.mean((before != after) & confident)),
    }


def presence_error(*sides: list[Answer]) -> float:
    presence = np.array([[one.searched.presence.max() for one in side] for side in sides])
    return float(np.sqrt(np.mean(np.diff(presence, axis=0) ** 2)))


def _rewritten(trunk: Trunk) -> Trunk:
    trunk = copy.deepcopy(trunk)
    rewrite_blocks(trunk.vit)
    return trunk
