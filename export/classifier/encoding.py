"""The trunk's output for every image, computed once and kept on disk."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.classifier.vit import Encoded, Features, Readout, Trunk
from ood_edge.export.training.images import load_pixels
from ood_edge.export.training.job import Job
from ood_edge.export.training.loop import low_precision
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import log, track

_BATCH = 8


@dataclass(frozen=True)
class Examples:
    """Some images, as their rows among the encoded ones, their class numbers and their groups."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    @property
    def targets(self) -> torch.Tensor:
        return torch.from_numpy(self.labels)

    def take(self, indices: np.ndarray) -> "Examples":
        return Examples(self.rows[indices], self.labels[indices], self.groups[indices])


def class_numbers(images: list[ScannedImage], classes: list[str]) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[image.sample.label] for image in images])


def examples_of(job: Job) -> tuple[Examples, Examples]:
    """The training and the validation images, which are encoded in that order."""
    images = job.train + job.validation
    rows, groups = np.arange(len(images)), np.array([image.group for image in images])
    every = Examples(rows, class_numbers(images, job.classes), groups)
    return every.take(rows[: len(job.train)]), every.take(rows[len(job.train) :])


class EncodedImages:
    """Fixed-size rows in one file, read a batch at a time. An interrupted file is continued."""

    def __init__(
        self, file: Path, trunk: Trunk, samples: list[Sample], preprocessing: Preprocessing
    ) -> None:
        width = trunk.vit.embed_dim
        patches = trunk.vit.patch_embed.num_patches
        tokens = patches + trunk.vit.num_prefix_tokens
        middle = ("f2", (patches, width)) if trunk.keep_patches else ("f4", (1, width))
        self._file, self.preprocessing = file, preprocessing
        self._row = np.dtype(
            [("cls", "f4", width), ("tokens", "f2", (tokens, width)), ("middle", *middle)]
        )
        self._fill(trunk, samples, preprocessing)

    @torch.no_grad()
    def _fill(self, trunk: Trunk, samples: list[Sample], preprocessing: Preprocessing) -> None:
        device = trunk.mean.device
        # On a CPU, float32 is nearly as quick here, and it is what the graphs will compute.
        dtype = low_precision(device) if device.type == "cuda" else None
        with self._file.open("ab") as file:
            done = file.tell() // self._row.itemsize
            if done < len(samples):
                done -= done % _BATCH
            file.truncate(done * self._row.itemsize)
            needed = (len(samples) - done) * self._row.itemsize
            if needed > shutil.disk_usage(self._file).free:
                raise OodEdgeError(
                    f"Training needs {needed / 2**30:.1f} GiB of scratch space in "
                    f"{self._file.parent}. Free some, or choose an output on a larger disk."
                )
            if 0 < done < len(samples):
                log.info("Encoding images: resuming at image %d of %d.", done, len(samples))
            starts = range(done, len(samples), _BATCH)
            batches = ordered_map(
                lambda i: load_pixels(samples[i : i + _BATCH], preprocessing), starts
            )
            for pixels in track(batches, f"Encoding images, {_BATCH} at a time", len(starts)):
                with torch.autocast(device.type, dtype, enabled=dtype is not None):
                    encoded = trunk(pixels.to(device))
                rows = np.empty(len(pixels), self._row)
                for name, part in encoded._asdict().items():
                    rows[name] = part.cpu().numpy()
                file.write(rows.tobytes())

    def read(self, indices: np.ndarray) -> Encoded:
        rows = np.empty(len(indices), self._row)
        row_bytes = rows.view(np.uint8).reshape(len(rows), -1)
        with self._file.open("rb") as file:
            for target, index in zip(row_bytes, indices, strict=True):
                file.seek(int(index) * self._row.itemsize)
                file.readinto(target.data)
        return Encoded(*(torch.from_numpy(rows[name].copy()).float() for name in Encoded._fields))

    def chunks(self, indices: np.ndarray) -> Iterator[Encoded]:
        return (self.read(indices[start : start + 32]) for start in range(0, len(indices), 32))

    @torch.no_grad()
    def features(self, readout: Readout, indices: np.ndarray) -> Features:
        """On the CPU, whichever device `readout` is on, and with only the mean of `middle`."""
        device = readout.head.weight.device
        pooled = (c._replace(middle=c.middle.mean(1, keepdim=True)) for c in self.chunks(indices))
        parts = [readout(chunk.to(device)) for chunk in pooled]
        return Features(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))

    def patches(self, indices: np.ndarray, about: int) -> torch.Tensor:
        """[count, width]: a random sample of `middle`, with as many from each image."""
        each, generator = math.ceil(about / len(indices)), torch.Generator().manual_seed(0)
        images = (image for chunk in self.chunks(indices) for image in chunk.middle)
        return torch.cat([i[torch.randperm(len(i), generator=generator)[:each]] for i in images])
