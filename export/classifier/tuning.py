"""The three things that are trained by gradient: the whole ViT, its readout, and the CAE."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from ood_edge.calibrate.data.samples import Sample
from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.encoding import EncodedImages
from ood_edge.export.classifier.network import Encoded, Readout, Trunk
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.training.data import load_pixels
from ood_edge.export.training.loop import fit
from ood_edge.runtime.media.images import Preprocessing


@dataclass(frozen=True)
class Tuner:
    options: ClassifierOptions
    recipe: str
    device: torch.device
    work: Path
    """Where each stage keeps its progress."""

    def new_readout(self, vit: VisionTransformer, labels: np.ndarray) -> Readout:
        readout = Readout(vit, int(labels.max()) + 1, keep_pretrained=self.recipe == "attention")
        return readout.to(self.device).eval()

    def _criterion(self, labels: Tensor) -> nn.Module:
        if self.options.is_paper:
            return nn.CrossEntropyLoss()
        # The square root lifts rare classes without letting a handful of images steer.
        weights = torch.bincount(labels).float().rsqrt()
        return _SmoothedLoss(weights.to(self.device))

    def tune_everything(
        self,
        trunk: Trunk,
        readout: Readout,
        samples: list[Sample],
        labels: Tensor,
        preprocessing: Preprocessing,
    ) -> None:
        criterion = self._criterion(labels)

        def load(batch: np.ndarray, _: int) -> tuple[Tensor, Tensor]:
            return load_pixels([samples[i] for i in batch], preprocessing), labels[batch]

        def loss(batch: tuple[Tensor, Tensor]) -> Tensor:
            pixels, targets = (part.to(self.device) for part in batch)
            if not self.options.is_paper:
                mirrored = (torch.rand(len(pixels), 1, 1, 1) < 0.5).to(self.device)
                pixels = torch.where(mirrored, pixels.flip(2), pixels)
            return criterion(readout.logits(trunk(pixels)), targets)

        fit(
            nn.ModuleList([trunk, readout]),
            load,
            loss,
            len(samples),
            self.options.classifier_schedule(self.recipe, len(samples)),
            seed=self.options.seed,
            state=self.work / "vit.safetensors",
            title="Tuning the ViT",
            mixed_precision=True,
        )

    def tune_readout(
        self, readout: Readout, encoded: EncodedImages, rows: np.ndarray, labels: Tensor
    ) -> None:
        """Train the head and, in the `attention` recipe, the last block's attention, on `rows`."""
        if readout.head.out_features == 1:
            return
        readout.last.requires_grad_(False)
        if self.recipe == "attention":
            # Tuning the block's MLP too overfits: it lost two points of accuracy.
            for part in (
                readout.last.block.attn,
                readout.last.block.ls1,
                readout.last.block.ls2,
                readout.last.block.norm2,
                readout.last.norm,
            ):
                part.requires_grad_(True)
        criterion = self._criterion(labels)

        def loss(batch: tuple[Encoded, Tensor]) -> Tensor:
            return criterion(readout.logits(batch[0].to(self.device)), batch[1].to(self.device))

        fit(
            readout,
            lambda batch, _: (encoded.read(rows[batch]), labels[batch]),
            loss,
            len(rows),
            self.options.classifier_schedule(self.recipe, len(rows)),
            seed=self.options.seed,
            state=self.work / "readout.safetensors",
            title="Tuning the classifier",
        )

    def train_cae(self, attention: Tensor, size_px: int) -> AttentionCae:
        torch.manual_seed(self.options.seed)
        cae = AttentionCae(attention.shape[1], size_px).to(self.device)
        fit(
            cae,
            lambda batch, _: attention[batch],
            lambda batch: cae(batch.to(self.device)).mean(),
            len(attention),
            self.options.cae_schedule(len(attention)),
            seed=self.options.seed,
            state=self.work / "cae.safetensors",
            title="Training the CAE",
            mixed_precision=True,
        )
        return cae.cpu()


class _SmoothedLoss(nn.Module):
    """Cross-entropy with label smoothing, each image weighted by its class.

    PyTorch's own `weight` also weights the smoothing mass, which hands rare classes a share of
    every image.
    """

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = weights

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        losses = nn.functional.cross_entropy(logits, labels, label_smoothing=0.05, reduction="none")
        return (losses * self.weights[labels]).sum() / self.weights[labels].sum()


@torch.no_grad()
def fit_temperature(readout: Readout, logits: Tensor, labels: Tensor) -> None:
    """Scale the head so that confidences match accuracy on held-out `logits`."""
    # Smoothing keeps a small, flawless validation set from asking for certainty.
    smoothing = min(0.5, 2 / len(labels))
    scale = min(
        np.geomspace(0.25, 4, 41).tolist(),
        key=lambda s: float(
            nn.functional.cross_entropy(logits * s, labels, label_smoothing=smoothing)
        ),
    )
    for parameter in readout.head.parameters():
        parameter.mul_(scale)
