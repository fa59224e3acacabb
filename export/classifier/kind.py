"""The classifier as a `Kind`. Its `train` gives the order of the stages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from torch import Tensor

from ood_edge.calibrate.data.formats import has_boxes, read_for_crops, read_samples
from ood_edge.calibrate.data.samples import Data, Use, data_name
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, scan
from ood_edge.export.classifier import exporting, finetuning
from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.encoding import EncodedImages, class_numbers, examples_of
from ood_edge.export.classifier.first_look import FirstLook
from ood_edge.export.classifier.first_look_fitting import try_first_look
from ood_edge.export.classifier.model import Classifier, Heads
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.classifier.patch_fitting import (
    add_patch_score,
    learn_patches,
    plan_patches,
    with_patch_scores,
)
from ood_edge.export.classifier.score_fitting import fit_heads
from ood_edge.export.classifier.scores import PATCH, ScoreHeads
from ood_edge.export.classifier.vit import Readout, Trunk, VitArchitecture, load_backbone
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.patches.eyes import ConvEye
from ood_edge.export.protocol import Kind, Trained
from ood_edge.export.training.images import Dataset, KeptImages, samples_of
from ood_edge.export.training.job import Job
from ood_edge.runtime.bundle.first_look import FirstLookFacts
from ood_edge.runtime.bundle.manifest import ModelCard, Pruning
from ood_edge.runtime.progress import log


class ClassifierKind(Kind):
    name = "classifier"
    options_type = ClassifierOptions
    architecture_type = VitArchitecture

    def suits(self, data: Data, given: Mapping[str, Any]) -> bool:
        return "crops" in given or not has_boxes(data)

    def read(self, data: Data, use: Use, options: ClassifierOptions) -> Dataset:
        if options.crops:
            samples = read_for_crops(data, use, roi=options.roi)
        else:
            samples = read_samples(data, use)
        return Dataset(data_name(data), scan(samples))

    def examples(
        self, frames: list[ScannedImage], options: ClassifierOptions
    ) -> list[ScannedImage]:
        return crops_of(frames) if options.crops else frames

    def train(self, job: Job[ClassifierOptions]) -> Trained:
        options, recipe = job.options, job.options.recipe_for(len(job.classes))
        vit, architecture = load_backbone(
            options.backbone_name, options.weights, options.image_size
        )
        side_px = architecture.arguments["img_size"]
        plan = plan_patches(job, architecture, vit.patch_embed.grid_size, vit.embed_dim)
        preprocessing = job.preprocessing(*plan.sights.size_wh if plan else [side_px])
        job.announce(f"recipe: {recipe}")
        trunk = Trunk(vit, architecture, keep_patches=len(job.classes) == 1).to(job.device)
        readout = finetuning.new_readout(job, vit)
        if recipe == "full":
            finetuning.tune_whole_vit(job, trunk, readout, preprocessing)
        samples = samples_of(job.train + job.validation)
        encoded = EncodedImages(job.work / "encoded.bin", trunk.eval(), samples, preprocessing)
        train, validation = examples_of(job)
        if recipe != "full":
            finetuning.tune_readout(job, readout, encoded, train)
        fitted = fit_heads(readout, encoded, train, validation)
        cae = finetuning.train_cae(job, fitted.attention, side_px)
        model = Classifier(trunk, fitted.heads, cae).to(job.device).eval()
        if plan:
            learn_patches(job, plan, model, encoded, validation)
            architecture = replace(architecture, sights=plan.sights)
            first_look = FirstLookFacts(note="it would miss small flaws")
        else:
            first_look, model.first_look, eye = try_first_look(job, encoded, fitted)
            architecture = replace(architecture, first_look=eye)
        card = job.card(
            recipe,
            fitted.accuracy,
            fitted.choice,
            model.heads.scores.fusion.members,
            kind=self.name,
            preprocessing=preprocessing,
            scores=model.heads.scores.names,
            crops=options.crops,
            first_look=first_look,
        )
        if plan:
            card = with_patch_scores(card, plan.good_classes)
        log.info(
            f"Validation accuracy {fitted.accuracy:.1%}. Deciding score: {card.default_score}."
        )
        return Trained(card, architecture, model.cpu())

    def pack_labels(self, images: list[ScannedImage], classes: list[str]) -> np.ndarray:
        return class_numbers(images, classes)

    def restore(
        self, card: ModelCard, architecture: VitArchitecture, weights: dict[str, Tensor]
    ) -> Trained:
        if card.pruning.steps:
            log.warning(
                "This version does not prune, so it exports the whole model, without: %s. Train "
                "again to get a first look instead.",
                ", ".join(card.pruning.steps),
            )
            card = replace(card, pruning=Pruning())
            weights = {k: v for k, v in weights.items() if not k.startswith("pruned_heads.")}
        vit, count = architecture.create(), len(card.classes)
        patches = count == 1 and PATCH in card.scores
        heads = Heads(
            Readout(vit, count, keep_pretrained=card.training.recipe == "attention"),
            ScoreHeads(count, vit.embed_dim, weights["heads.scores.knn.bank"].shape[1], patches),
        )
        cae = AttentionCae(vit.patch_embed.grid_size[0], architecture.arguments["img_size"])
        model = Classifier(Trunk(vit, architecture, patches), heads, cae)
        if architecture.first_look:
            model.first_look = FirstLook.blank(ConvEye(architecture.first_look), count)
        if sights := architecture.sights:
            good = [card.classes.index(name) for name in card.good_classes]
            add_patch_score(model, ConvEye(sights.texture.backbone), sights, good)
        model.load_state_dict(weights)
        return Trained(card, architecture, model.eval())

    def exportable(self, model: Classifier, card: ModelCard, kept: KeptImages) -> Exportable:
        return exporting.exportable(model, card, kept)
