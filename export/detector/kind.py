"""The detector as a `Kind`. Its `train` gives the order of the stages."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.box_metrics import Truth
from ood_edge.calibrate.data.formats import has_boxes, read_boxed
from ood_edge.calibrate.data.roi import boxes_as_seen
from ood_edge.calibrate.data.samples import (
    Box,
    Data,
    Use,
    class_counts,
    data_name,
    label_key,
    without_classes,
)
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.export.detector import exporting
from ood_edge.export.detector.architecture import DetectorArchitecture, fit_geometry
from ood_edge.export.detector.finetuning import DetectorJob, train_detection
from ood_edge.export.detector.frame_fitting import fit_frame_score
from ood_edge.export.detector.frame_score import TEXTURE_DEPTHS
from ood_edge.export.detector.model import Detector
from ood_edge.export.detector.options import DetectorOptions
from ood_edge.export.detector.pyramid import load_backbone
from ood_edge.export.detector.score_fitting import fit_scores
from ood_edge.export.detector.scores import FUSED_MEMBERS, SCORE_NAMES
from ood_edge.export.detector.second_backbone import SecondBackbone
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.export.protocol import Kind, Trained
from ood_edge.export.training.images import Dataset, KeptImages
from ood_edge.export.training.pretrained import Pretrained
from ood_edge.runtime.bundle.manifest import DetectorFacts, ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.regions import WHOLE, Region
from ood_edge.runtime.progress import log

_USELESS_MAP = 0.1


class DetectorKind(Kind):
    name = "detector"
    options_type = DetectorOptions
    architecture_type = DetectorArchitecture

    def suits(self, data: Data, given: Mapping[str, Any]) -> bool:
        return has_boxes(data)

    def read(self, data: Data, use: Use, options: DetectorOptions) -> Dataset:
        """The frames that show known classes only."""
        name, frames = data_name(data), read_boxed(data, use, roi=options.roi)
        # Frames with a box wholly under a mask would teach the detector to box plain grey.
        masks = options.ignore_regions
        samples = [one for one in frames if not any(_is_under(box, masks) for box in one.boxes)]
        if lost := len(frames) - len(samples):
            log.info("%s: left out %d frames with a box inside an --ignore-region.", name, lost)
        present = list(class_counts(samples))
        if not present:
            where = " within --roi" if options.roi else ""
            raise OodEdgeError(
                f"{name} has no boxes{where}. Label some, or use `train classifier`."
            )
        known = {label_key(label): label for label in options.known or present}
        left_out = [label for label in present if label_key(label) not in known]
        samples = without_classes(samples, left_out, name)
        if lacking := known.keys() - set(map(label_key, class_counts(samples))):
            raise OodEdgeError(
                f"--known names {', '.join(sorted(known[key] for key in lacking))}, but {name} has "
                "no frame that shows it among known classes only. Choose from: "
                f"{', '.join(present[:50])}."
            )
        return Dataset(name, scan(samples), left_out)

    def examples(self, frames: list[ScannedImage], options: DetectorOptions) -> list[ScannedImage]:
        if options.roi is None:
            return frames
        return [replace(one, sample=boxes_as_seen(one.sample, options.roi)) for one in frames]

    def train(self, job: DetectorJob) -> Trained:
        # Loaded first, so that a wrong name costs no training.
        second = load_second_backbone(job.options, len(job.classes))
        model = _new_detector(job).to(job.device)
        architecture = model.architecture
        arch, strides = architecture.arch, architecture.strides_px
        preprocessing = job.preprocessing(architecture.size_px)
        job.announce(f"{arch}, at {architecture.size_px} pixels with strides {strides}")
        train_detection(job, model, preprocessing)
        cut_off, choice, map50 = fit_scores(job, model, preprocessing)
        fit_frame_score(job, model, preprocessing, second)
        background = sum(not image.sample.boxes for image in job.train)
        facts = DetectorFacts(
            arch,
            strides,
            architecture.max_boxes,
            cut_off,
            job.dataset.left_out_classes,
            background,
            second.architecture.name if second and model.second_backbone else None,
        )
        card = job.card(
            arch,
            map50,
            choice,
            FUSED_MEMBERS,
            kind=self.name,
            preprocessing=preprocessing,
            scores=SCORE_NAMES,
            detector=facts,
        )
        log.info(
            f"Validation mAP50 {map50:.3f}. Confidence cut-off {cut_off:g}. "
            f"Deciding score: {card.default_score}."
        )
        if map50 < _USELESS_MAP:
            log.warning("This detector finds almost nothing. Add frames, or raise --epochs.")
        return Trained(card, model.architecture, model.eval())

    def pack_labels(self, images: list[ScannedImage], classes: list[str]) -> np.ndarray:
        return exporting.pack_truths([Truth.of(image.sample, classes) for image in images])

    def restore(
        self, card: ModelCard, architecture: DetectorArchitecture, weights: dict[str, Tensor]
    ) -> Trained:
        model = Detector(architecture, len(card.classes), fused=card.training.fused_scores)
        model.load_state_dict(weights)
        return Trained(card, architecture, model.eval())

    def exportable(self, model: Detector, card: ModelCard, kept: KeptImages) -> Exportable:
        return exporting.exportable(model, card, kept)


def _is_under(box: Box, masks: tuple[Region, ...]) -> bool:
    left, top, right, bottom = box.xyxy
    return any(
        x0 <= left and y0 <= top and right <= x1 and bottom <= y1 for x0, y0, x1, y1 in masks
    )


def load_second_backbone(options: DetectorOptions, class_count: int) -> SecondBackbone | None:
    name = options.second_backbone_name
    if name is None or class_count < 2:  # With one class, none can be held out to try it.
        return None
    try:
        return SecondBackbone.load(name)
    except OodEdgeError as error:
        if options.second_backbone:
            raise OodEdgeError(
                f"--second-backbone {name} cannot be loaded as a plain ViT. Give a timm name that "
                f"can be downloaded, such as {VIT_BACKBONE}, a local model folder, or none."
            ) from error
        log.warning(
            f"Cannot download {name}, so no second backbone is tried. In varied scenes, fewer "
            "unknowns will be caught. --second-backbone can name a local copy."
        )
        return None


def _new_detector(job: DetectorJob) -> Detector:
    options = job.options
    source = Pretrained.find(options.backbone_name, options.weights, "*res*")
    architecture = DetectorArchitecture(
        **source.architecture_fields(),
        arch=options.arch,
        **fit_geometry(job.train, options.image_size, options.roi or WHOLE),
        **options.head_shape,
        patches=True,
        texture_depths=TEXTURE_DEPTHS,
    )
    backbone = load_backbone(source)
    torch.manual_seed(options.seed)
    model = Detector(architecture, len(job.classes), backbone)
    model.pyramid.freeze_to(options.frozen_stride)
    if architecture.name not in (name.split(".")[0] for name in options.BACKBONES.values()):
        exporting.require_exportable(model)
    return model
