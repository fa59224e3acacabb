"""A trained model on disk: JSON and safetensors, with no pickle."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from safetensors import numpy as array_files
from safetensors import torch as tensor_files

from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.kinds import kind_named
from ood_edge.export.protocol import Trained
from ood_edge.export.training.images import KeptImages
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    read_document,
    sha256_file,
    write_document,
)

FORMAT_VERSION = 2

_MANIFEST = "checkpoint.json"
_WEIGHTS = "weights.safetensors"
_SAMPLES = "samples.safetensors"
_REMEDY = "Copy the whole checkpoint folder again, or train again."


class _Manifest(msgspec.Struct, frozen=True):
    model: ModelCard
    architecture: Any
    """Its type depends on `model.kind`."""
    job: str
    checksums: dict[str, str]
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Checkpoint(Trained):
    job: str
    """Identifies the data and options that it was trained with."""
    kept: KeptImages

    def exportable(self) -> Exportable:
        return kind_named(self.card.kind).exportable(self.model, self.card, self.kept)

    def save(self, folder: Path) -> None:
        with atomic_path(folder) as staged:
            staged.mkdir()
            weights = {name: value.contiguous() for name, value in self.model.state_dict().items()}
            (staged / _WEIGHTS).write_bytes(tensor_files.save(weights))
            (staged / _SAMPLES).write_bytes(array_files.save(vars(self.kept)))
            checksums = {name: sha256_file(staged / name) for name in (_WEIGHTS, _SAMPLES)}
            manifest = _Manifest(self.card, self.architecture, self.job, checksums)
            write_document(staged / _MANIFEST, manifest)

    @classmethod
    def load(cls, path: StrPath) -> "Checkpoint":
        folder = Path(path)
        manifest = _read_manifest(folder)
        kind, weights = kind_named(manifest.model.kind), tensor_files.load_file(folder / _WEIGHTS)
        try:
            architecture = msgspec.convert(manifest.architecture, kind.architecture_type)
            trained = kind.restore(manifest.model, architecture, weights)
        except (RuntimeError, KeyError, msgspec.ValidationError) as error:
            raise OodEdgeError(
                f"{folder} was trained with another version of ood-edge or timm, and its weights "
                "do not fit this one. Export it where it was trained, or train again."
            ) from error
        kept = KeptImages(**array_files.load_file(folder / _SAMPLES))
        return cls(trained.card, architecture, trained.model, manifest.job, kept)


def _read_manifest(folder: Path) -> _Manifest:
    if not (folder / _MANIFEST).is_file():
        raise OodEdgeError(
            f"{folder} is not a checkpoint: there is no {_MANIFEST} in it. Give the folder "
            "that `ood-edge train` wrote."
        )
    manifest = read_document(folder / _MANIFEST, _Manifest, version=FORMAT_VERSION, remedy=_REMEDY)
    for file in (folder / _WEIGHTS, folder / _SAMPLES):
        if not file.is_file() or sha256_file(file) != manifest.checksums.get(file.name):
            raise OodEdgeError(f"{file} is missing or damaged. {_REMEDY}")
    return manifest
