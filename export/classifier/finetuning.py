"""The three things that are trained by gradient: the whole ViT, its readout, and the CAE."""

from collections.abc import Callable

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.encoding import EncodedImages, Examples, class_numbers
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.classifier.vit import Encoded, Readout, Trunk
from ood_edge.export.training.images import load_pixels
from ood_edge.export.training.job import Job
from ood_edge.export.training.loop import fit
from ood_edge.runtime.media.images import Preprocessing

ClassifierJob = Job[ClassifierOptions]


def _recipe(job: ClassifierJob) -> str:
    return job.options.recipe_for(len(job.classes))


def new_readout(job: ClassifierJob, vit: VisionTransformer) -> Readout:
    readout = Readout(vit, len(job.classes), keep_pretrained=_recipe(job) == "attention")
    return readout.to(job.device).eval()


def tune_whole_vit(
    job: ClassifierJob, trunk: Trunk, readout: Readout, preprocessing: Preprocessing
) -> None:
    labels = torch.from_numpy(class_numbers(job.train, job.classes))
    criterion = _criterion(job, labels)

    def load(batch: np.ndarray, _: int) -> tuple[Tensor, Tensor]:
        return load_pixels([job.train[i].sample for i in batch], preprocessing), labels[batch]

    def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        pixels, targets = (part.to(job.device) for part in batch)
        if not job.options.is_paper:
            mirrored = (torch.rand(len(pixels), 1, 1, 1) < 0.5).to(job.device)
            pixels = torch.where(mirrored, pixels.flip(2), pixels)
        return criterion(readout.logits(trunk(pixels)), targets)

    both = nn.ModuleList([trunk, readout])
    schedule = job.options.classifier_schedule("full", len(labels))
    fit(both, load, loss, schedule, job.work / "vit.safetensors", "Tuning the ViT")


def tune_readout(
    job: ClassifierJob, readout: Readout, encoded: EncodedImages, train: Examples
) -> None:
    """Train the head and, in the `attention` recipe, the last block's attention."""
    if len(job.classes) == 1:
        return
    readout.last.requires_grad_(False)
    if _recipe(job) == "attention":
        # Tuning the block's MLP too overfits: it lost two points of accuracy.
        block = readout.last.block
        for part in (block.attn, block.ls1, block.ls2, block.norm2, readout.last.norm):
            part.requires_grad_(True)
    criterion = _criterion(job, train.targets)

    def load(batch: np.ndarray, _: int) -> tuple[Encoded, Tensor]:
        return encoded.read(train.rows[batch]), train.targets[batch]

    def loss(batch: tuple[Encoded, Tensor]) -> Tensor:
        return criterion(readout.logits(batch[0].to(job.device)), batch[1].to(job.device))

    schedule = job.options.classifier_schedule(_recipe(job), len(train.rows))
    fit(readout, load, loss, schedule, job.work / "readout.safetensors", "Tuning the classifier")


def train_cae(job: ClassifierJob, attention: Tensor, size_px: int) -> AttentionCae:
    torch.manual_seed(job.options.seed)
    cae = AttentionCae(attention.shape[1], size_px).to(job.device)
    fit(
        cae,
        lambda batch, _: attention[batch],
        lambda batch: cae(batch.to(job.device)).mean(),
        job.options.cae_schedule(len(attention)),
        job.work / "cae.safetensors",
        "Training the CAE",
    )
    return cae


def _criterion(job: ClassifierJob, every_label: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Cross-entropy with label smoothing, each image weighted by its class.

    PyTorch's own `weight` also weights the smoothing mass, which hands rare classes a share of
    every image.
    """
    if job.options.is_paper:
        return cross_entropy
    # The square root lifts rare classes without letting a handful of images steer.
    weights = torch.bincount(every_label).float().rsqrt().to(job.device)

    def weighted(logits: Tensor, labels: Tensor) -> Tensor:
        losses = cross_entropy(logits, labels, label_smoothing=0.05, reduction="none")
        return (losses * weights[labels]).sum() / weights[labels].sum()

    return weighted
