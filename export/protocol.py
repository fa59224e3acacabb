"""What `train`, `export` and `build` need of a kind of model. `kinds.py` lists the kinds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np
from torch import Tensor, nn

from ood_edge.calibrate.data.samples import Data, Use
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.training.images import Dataset, KeptImages
from ood_edge.export.training.job import Job
from ood_edge.export.training.options import Options
from ood_edge.runtime.bundle.manifest import ModelCard


@dataclass(frozen=True)
class Trained:
    card: ModelCard
    architecture: msgspec.Struct
    """Enough to build the same network again with no download."""
    model: nn.Module
    """On the CPU, in evaluation mode."""
    to_keep: KeptImages | None = field(default=None, kw_only=True)
    """From a kind that chooses for itself which images its checkpoint carries."""


class Kind(Protocol):
    """An argument that is `Any` here has the kind's own type of options, architecture or model."""

    name: str
    """As in `ModelCard.kind` and `--kind`."""
    options_type: type[Options]
    architecture_type: type[msgspec.Struct]
    can_leave_out: bool = False
    """Its predictor can score a training image as a new one, so no image need be held out."""

    def suits(self, data: Data, given: Mapping[str, Any]) -> bool:
        """Whether these labels, with the options `given` by name, ask for this kind."""

    def read(self, data: Data, use: Use, options: Any) -> Dataset: ...

    def examples(self, frames: list[ScannedImage], options: Any) -> list[ScannedImage]:
        """What the model sees of frames, once they are split: each whole, or pieces of it."""
        return frames

    def calibrating(self, images: list[ScannedImage], seed: int) -> list[ScannedImage]:
        """If it `can_leave_out`: those of its training images that are worth scoring."""
        return images

    def train(self, job: Job[Any]) -> Trained:
        """Every stage keeps its progress in `job.work`, and resumes from there."""

    def pack_labels(self, images: list[ScannedImage], classes: list[str]) -> np.ndarray:
        """What `exportable` will find in `KeptImages.validation_labels`."""

    def restore(self, card: ModelCard, architecture: Any, weights: dict[str, Tensor]) -> Trained:
        """Raises `RuntimeError` or `KeyError` if the weights do not fit."""

    def exportable(self, model: Any, card: ModelCard, kept: KeptImages) -> Exportable: ...
