"""The model of good parts as a `Kind`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.samples import Data, Use, data_name
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.export.good_parts import exporting
from ood_edge.export.good_parts.model import Eyes, GoodParts, GoodPartsArchitecture
from ood_edge.export.good_parts.options import SCORE_NAMES, GoodPartsOptions
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.patches import learning
from ood_edge.export.patches.eyes import load_conv_eye, load_vit_eye
from ood_edge.export.patches.judging import CONV_STRIDES_PX
from ood_edge.export.patches.sights import (
    SIZE_PX,
    fit_grids,
    structure_sight,
    texture_sight,
)
from ood_edge.export.protocol import Kind, Trained
from ood_edge.export.training.images import Dataset, KeptImages, hashes_of
from ood_edge.export.training.job import Job
from ood_edge.export.training.pretrained import Pretrained
from ood_edge.export.training.score_selection import FUSED, Choice
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log


class GoodPartsKind(Kind):
    name = "good_parts"
    options_type = GoodPartsOptions
    architecture_type = GoodPartsArchitecture
    can_leave_out = True

    def suits(self, data: Data, given: Mapping[str, Any]) -> bool:
        """Only the labels can say, once they are read: see `kinds.settle_options`."""
        return False

    def read(self, data: Data, use: Use, options: GoodPartsOptions) -> Dataset:
        dataset = Dataset(data_name(data), scan(read_samples(data, use)))
        if len(dataset.classes) > 1:
            raise OodEdgeError(
                f"{dataset.name} has the classes {', '.join(dataset.classes[:20])}, and a model of "
                "good parts learns one. Give only the good parts, or leave out --kind."
            )
        return dataset

    def train(self, job: Job[GoodPartsOptions]) -> Trained:
        images = learning.in_learning_order(job.train + job.validation, job.options.seed)
        job = replace(job, train=images[: learning.MOST_IMAGES])
        model = _new_model(job, len(images)).to(job.device).eval()
        width, height = model.architecture.size_wh
        preprocessing = job.preprocessing(width, height)
        log.info(
            f"There is one class, so this is a model of good parts. Learning {len(job.train)} "
            f"images at {width}x{height} pixels, on {job.device}."
        )
        learning.learn(
            model.eyes, model.describer, model.judge, images, preprocessing, job.options.seed
        )
        hashes = self.pack_labels(images, job.classes).view(np.int64)
        known = np.column_stack([hashes, learning.group_numbers(images)])
        model.known_images.copy_(torch.from_numpy(known))
        card = job.card(
            "patches",
            None,
            Choice(FUSED, {}),
            SCORE_NAMES[:-1],
            kind=self.name,
            preprocessing=preprocessing,
            scores=SCORE_NAMES,
        )
        return Trained(card, model.architecture, model.cpu())

    def pack_labels(self, images: list[ScannedImage], classes: list[str]) -> np.ndarray:
        """Their hashes, by which each is left out while it checks a graph."""
        return hashes_of(images)

    def restore(
        self, card: ModelCard, architecture: GoodPartsArchitecture, weights: dict[str, Tensor]
    ) -> Trained:
        model = GoodParts(architecture)
        model.load_state_dict(weights)
        return Trained(card, architecture, model.eval())

    def exportable(self, model: GoodParts, card: ModelCard, kept: KeptImages) -> Exportable:
        return exporting.exportable(model, kept)


def _new_model(job: Job[GoodPartsOptions], given_images: int) -> GoodParts:
    options, count = job.options, len(job.train)
    texture_grid, structure_grid = fit_grids(job.view_size_wh(), options.image_size or SIZE_PX)
    vit_source = Pretrained.find(options.backbone_name, options.weights, "*vit_*")
    vit, vit_architecture = load_vit_eye(vit_source, structure_grid)
    conv, conv_architecture = load_conv_eye(options.conv_backbone, CONV_STRIDES_PX)
    architecture = GoodPartsArchitecture(
        texture_sight(conv_architecture, texture_grid, sum(conv.channels), count),
        structure_sight(vit_architecture, structure_grid, vit.vit.embed_dim, count),
        given_images,
    )
    return GoodParts(architecture, Eyes(conv, vit))
