"""The model of animals as a `Kind`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.samples import Data, Use, data_name
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.export.animals import exporting, training
from ood_edge.export.animals.folds import Folds, thinned
from ood_edge.export.animals.model import AnimalArchitecture, AnimalModel
from ood_edge.export.animals.options import AnimalOptions
from ood_edge.export.animals.species import SCORE_NAMES
from ood_edge.export.animals.survey import Survey, new_finder
from ood_edge.export.animals.trial import MOST_CLASSES
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.protocol import Kind, Trained
from ood_edge.export.training.images import Dataset, KeptImages, at_most, hashes_of
from ood_edge.export.training.job import Job
from ood_edge.export.training.score_selection import FUSED, Choice
from ood_edge.runtime.bundle.manifest import AnimalFacts, ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty

OF_EACH_GROUP = 10
MOST_FRAMES = 6000


class AnimalKind(Kind):
    name = "animals"
    options_type = AnimalOptions
    architecture_type = AnimalArchitecture
    can_leave_out = True

    def suits(self, data: Data, given: Mapping[str, Any]) -> bool:
        """Otherwise only the pictures can say: see `kinds.settle_options`."""
        return "finder" in given

    def read(self, data: Data, use: Use, options: AnimalOptions) -> Dataset:
        return Dataset(data_name(data), scan(read_samples(data, use)))

    def calibrating(self, images: list[ScannedImage], seed: int) -> list[ScannedImage]:
        checkable = Folds.of(images, seed).checkable(images)
        kept = [image for image, counts in zip(images, checkable, strict=True) if counts]
        return thinned(kept, OF_EACH_GROUP)

    @torch.no_grad()
    def train(self, job: Job[AnimalOptions]) -> Trained:
        every, classes = job.dataset.images, job.classes
        _require_classes(job.dataset)
        folds = Folds.of(every, job.options.seed)
        frames, frame_architecture, finder = new_finder(job.options, folds.count, len(classes))
        preprocessing = job.preprocessing(*frames.size_wh)
        images, own_finder = at_most(thinned(every, OF_EACH_GROUP), MOST_FRAMES), None
        log.info(
            f"This is a model of animals. Learning from {len(images)} frames of {len(classes)} "
            f"classes, on {job.device}, in {folds.count} folds by {folds.by}."
        )
        if job.options.finder:
            own_finder, images = training.with_own_finds(job.options.finder, images, preprocessing)
        job = replace(job, train=images)
        animals = training.fit_finder(job, frames.to(job.device), finder, folds, preprocessing)
        naming = training.fit_naming(job, Survey(animals, classes, folds, preprocessing))

        model = AnimalModel(frames, finder, naming.trunk, naming.species).cpu().eval()
        hashes = hashes_of(every).view(np.int64)
        model.known_images = torch.column_stack([torch.from_numpy(hashes), folds.numbers(every)])
        if own_finder:
            model.own_finder = torch.frombuffer(bytearray(own_finder.graph), dtype=torch.uint8)
        visits = Counter(label for label, _ in {(i.sample.label, i.group) for i in every})
        facts = AnimalFacts(
            naming.trunk.size_wh[0],
            {name: visits[name] for name in classes if not names_empty(name)},
            own_finder.facts if own_finder else None,
        )
        card = replace(job, train=every).card(
            "prototypes",
            naming.merit.accuracy,
            Choice(FUSED, {}),
            SCORE_NAMES[:-1],
            kind=self.name,
            preprocessing=preprocessing,
            scores=SCORE_NAMES,
            animals=facts,
        )
        learnt = msgspec.structs.replace(card.training, left_out_by=folds.by)
        card = msgspec.structs.replace(card, backbone=naming.backbone, training=learnt)
        architecture = AnimalArchitecture(frame_architecture, naming.architecture, folds.count)
        kept = exporting.keep_images(every, animals, card)
        return Trained(card, architecture, model, to_keep=kept)

    def pack_labels(self, images: list[ScannedImage], classes: list[str]) -> np.ndarray:
        return hashes_of(images)

    def restore(
        self, card: ModelCard, architecture: AnimalArchitecture, weights: dict[str, Tensor]
    ) -> Trained:
        model = AnimalModel.blank(architecture, len(card.classes))
        model.known_images, model.own_finder = weights["known_images"], weights["own_finder"]
        model.load_state_dict(weights)
        return Trained(card, architecture, model.eval())

    def exportable(self, model: AnimalModel, card: ModelCard, kept: KeptImages) -> Exportable:
        return exporting.exportable(model, card, kept)


def _require_classes(dataset: Dataset) -> None:
    count = len(dataset.classes)
    if not 2 <= count <= MOST_CLASSES:
        raise OodEdgeError(
            f"{dataset.name} has {count} classes, and a model of animals takes 2 to "
            f"{MOST_CLASSES}. Label empty frames `empty`, or make a classifier with --no-finder."
        )
