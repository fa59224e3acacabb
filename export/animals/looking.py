"""The passes of the two backbones over labelled frames. Each can resume from a folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ood_edge.calibrate.data.scan import ScannedImage, load_frame
from ood_edge.export.animals.backbones import CropTrunk, FrameTrunk
from ood_edge.export.animals.finder import Candidates, Finder
from ood_edge.runtime.media.finds import Find
from ood_edge.runtime.media.images import Preprocessing, read_file
from ood_edge.runtime.media.regions import area
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.finding import cut_out, finds_within, read_finds
from ood_edge.runtime.progress import track
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.storage import atomic_path

_BATCH, _SAVED_AT_ONCE = 4, 32

Item = TypeVar("Item")


class Animal(NamedTuple):
    """The one that a frame's label is about."""

    frame: int
    image: ScannedImage
    find: Find

    def crop(self, preprocessing: Preprocessing, side_px: int) -> np.ndarray:
        original = read_file(self.image.sample.path)
        return cut_out(original, [self.find.xyxy], preprocessing, side_px)[0]


def search_frames(
    trunk: FrameTrunk,
    finder: Finder,
    images: list[ScannedImage],
    preprocessing: Preprocessing,
    work: Path | None,
) -> tuple[Candidates, Tensor]:
    """Each frame's candidates, and the features of the whole frame."""

    def search(pixels: Tensor) -> list[Tensor]:
        patches, cls = trunk(pixels.to(trunk.mean.device))
        found = finder.candidates(patches.cpu())
        return [*found._replace(features=found.features.half()), cls]

    def load(image: ScannedImage) -> np.ndarray:
        return load_frame(image.sample, preprocessing).pixels

    *found, scenes = _in_batches(images, load, search, work, "Finding animals")
    return Candidates(*found), scenes


def main_animals(
    images: list[ScannedImage], presence: Tensor, boxes: Tensor, preprocessing: Preprocessing
) -> list[Animal]:
    """The largest clear animal of each frame that has one: from its given boxes, or else found."""
    animals, roi = [], preprocessing.roi
    for number, image in enumerate(images):
        if names_empty(image.sample.label):
            continue
        finds = finds_within(image.sample.finds or (), roi)
        finds = finds or read_finds(presence[number].numpy(), boxes[number].numpy(), roi)
        if own := [find for find in finds if find.category == "animal"]:
            main = max(own, key=lambda find: find.confidence * area(find.xyxy) ** 0.5)
            animals.append(Animal(number, image, main))
    return animals


def describe_crops(
    trunk: CropTrunk, animals: list[Animal], preprocessing: Preprocessing, work: Path | None
) -> Tensor:
    side_px = trunk.size_wh[0]
    (features,) = _in_batches(
        animals,
        lambda animal: animal.crop(preprocessing, side_px),
        lambda pixels: [trunk(pixels.to(trunk.mean.device))],
        work,
        "Looking at each animal",
    )
    return features


@torch.no_grad()
def _in_batches(
    items: Sequence[Item],
    load: Callable[[Item], np.ndarray],
    compute: Callable[[Tensor], list[Tensor]],
    work: Path | None,
    title: str,
) -> list[Tensor]:
    parts = []
    starts = range(0, len(items), _SAVED_AT_ONCE)
    for start in track(starts, f"{title}, {_SAVED_AT_ONCE} at a time", len(starts)):
        file = work / f"{start}.safetensors" if work else None
        if file and file.exists():
            parts.append([tensor for _, tensor in sorted(load_file(file).items())])
            continue
        pixels = np.stack(list(ordered_map(load, items[start : start + _SAVED_AT_ONCE])))
        batches = map(compute, torch.from_numpy(pixels).split(_BATCH))
        parts.append([torch.cat(column).cpu() for column in zip(*batches, strict=True)])
        if file:
            file.parent.mkdir(exist_ok=True)
            with atomic_path(file) as staged:
                save_file({str(number): part for number, part in enumerate(parts[-1])}, staged)
    return [torch.cat(column) for column in zip(*parts, strict=True)]
