"""`starter`: a bundle from no labels and no images, with which to label the first card."""

from pathlib import Path

import torch
from msgspec.structs import replace

from ood_edge.calibrate.policy import CalibrationOptions
from ood_edge.calibrate.starters import store_empty_calibration
from ood_edge.export.animals.backbones import load_crop_trunk
from ood_edge.export.animals.model import AnimalArchitecture, AnimalModel
from ood_edge.export.animals.options import CROP_PX, AnimalOptions
from ood_edge.export.animals.species import Species
from ood_edge.export.animals.starter import CLASSES, PRESENCE, exportable, synthetic_images
from ood_edge.export.animals.survey import new_finder
from ood_edge.export.bundling import ExportOptions, write_bundle
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.training.images import Dataset
from ood_edge.export.training.job import Job
from ood_edge.export.training.score_selection import Choice
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import STARTER, AnimalFacts, Precision, Target
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, atomic_path, require_new_folder


class _Unrounded(ExportOptions):
    """INT8 is fitted to the user's frames, and there are none."""

    def precision_for(self, target: Target) -> Precision:
        return "fp32" if target == "cpu" else "fp16"


class _Untrained(Checkpoint):
    def exportable(self) -> Exportable:
        assert isinstance(self.model, AnimalModel)
        return exportable(self.model, self.card, self.kept)


def starter(
    output: StrPath, options: AnimalOptions | None = None, *, target: str | None = None
) -> Bundle:
    """Make a bundle that finds animals, names none, and sends every frame to review.

    Args:
        target: `cpu` or `gpu`. By default, both.
    """
    options, exporting = options or AnimalOptions(), _Unrounded(target)
    if options.finder:
        raise OodEdgeError(
            "A starter has no frames on which to try a finder of your own. Leave it out, and give "
            "its boxes to `ood-edge run --boxes`."
        )
    require_new_folder(Path(output))
    log.info("Loading the backbone.")
    checkpoint = _untrained(options)
    with atomic_path(Path(output)) as staged:
        bundle = write_bundle(checkpoint, staged, exporting, [], CalibrationOptions())
        store_empty_calibration(bundle)
    return Bundle.open(output)


def _untrained(options: AnimalOptions) -> Checkpoint:
    frames, frame_architecture, finder = new_finder(options, 0, len(CLASSES))
    source = options.crop_source
    crops, crop_architecture = load_crop_trunk(source, options.image_size or CROP_PX)
    model = AnimalModel(frames, finder, crops, Species(0, len(CLASSES), crops.vit.embed_dim))
    job = Job(options, Dataset("nothing", []), [], [], torch.device("cpu"), Path())
    card = job.card(
        STARTER,
        None,
        Choice(PRESENCE, {}),
        [],
        kind="animals",
        preprocessing=job.preprocessing(*frames.size_wh),
        scores=[PRESENCE],
        animals=AnimalFacts(crops.size_wh[0], {}),
    )
    card = replace(card, backbone=source.name, classes=CLASSES)
    architecture = AnimalArchitecture(frame_architecture, crop_architecture, 0)
    return _Untrained(card, architecture, model.eval(), "", synthetic_images(card))
