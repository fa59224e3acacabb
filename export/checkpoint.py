"""A trained model on disk: JSON and safetensors, with no pickle."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from safetensors import numpy as array_files
from safetensors import torch as tensor_files

from ood_edge.export.classifier import exporting as classifier_exporting
from ood_edge.export.classifier.backbone import Architecture
from ood_edge.export.classifier.model import Classifier
from ood_edge.export.detector import exporting as detector_exporting
from ood_edge.export.detector.design import Design
from ood_edge.export.detector.model import Detector
from ood_edge.export.graphs.parts import Parts
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    read_document,
    sha256_file,
    write_document,
)

FORMAT_VERSION = 1

_MANIFEST = "checkpoint.json"
_WEIGHTS = "weights.safetensors"
_SAMPLES = "samples.safetensors"
_ARRAYS = ("seen", "validation_pixels", "validation_labels", "training_pixels")
_REMEDY = "Copy the whole checkpoint folder again, or train again."


class _Manifest(msgspec.Struct, frozen=True):
    model: ModelCard
    architecture: Architecture | Design
    job: str
    checksums: dict[str, str]
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Checkpoint:
    """It carries a few preprocessed images, so that export can check itself on any machine."""

    card: ModelCard
    architecture: Architecture | Design
    job: str
    """Identifies the data and options that it was trained with."""
    model: Classifier | Detector
    seen: np.ndarray
    """Short hashes of every training and validation image."""
    validation_pixels: np.ndarray
    validation_labels: np.ndarray
    """Class numbers, or for a detector, a table of boxes."""
    training_pixels: np.ndarray

    def parts(self, pruned: bool = False) -> Parts:
        labels = self.validation_labels
        if isinstance(self.model, Classifier):
            model = self.model.pruned(self.card.pruning.steps) if pruned else self.model
            return classifier_exporting.parts(model, self.card, labels)
        return detector_exporting.parts(self.model, self.card, labels, len(self.validation_pixels))

    def save(self, folder: Path) -> None:
        with atomic_path(folder) as staged:
            staged.mkdir()
            weights = {name: value.contiguous() for name, value in self.model.state_dict().items()}
            (staged / _WEIGHTS).write_bytes(tensor_files.save(weights))
            (staged / _SAMPLES).write_bytes(
                array_files.save({name: getattr(self, name) for name in _ARRAYS})
            )
            checksums = {name: sha256_file(staged / name) for name in (_WEIGHTS, _SAMPLES)}
            write_document(
                staged / _MANIFEST, _Manifest(self.card, self.architecture, self.job, checksums)
            )

    @classmethod
    def load(cls, path: StrPath) -> "Checkpoint":
        folder = Path(path)
        if not (folder / _MANIFEST).is_file():
            raise OodEdgeError(
                f"{folder} is not a checkpoint: there is no {_MANIFEST} in it. Give the folder "
                "that `ood-edge train` wrote."
            )
        manifest = read_document(
            folder / _MANIFEST, _Manifest, version=FORMAT_VERSION, remedy=_REMEDY
        )
        for name in (_WEIGHTS, _SAMPLES):
            if not (folder / name).is_file() or sha256_file(
                folder / name
            ) != manifest.checksums.get(name):
                raise OodEdgeError(f"{folder / name} is missing or damaged. {_REMEDY}")
        card, architecture = manifest.model, manifest.architecture
        weights = tensor_files.load_file(folder / _WEIGHTS)
        model = (
            Detector(architecture, len(card.classes))
            if isinstance(architecture, Design)
            else Classifier.shaped_like(architecture, card, weights)
        ).eval()
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise OodEdgeError(
                f"{folder} was trained with another version of ood-edge or timm, and its weights "
                "do not fit this one. Export it where it was trained, or train again."
            ) from error
        return cls(
            card, architecture, manifest.job, model, **array_files.load_file(folder / _SAMPLES)
        )
