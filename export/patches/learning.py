"""How a memory learns its good parts. Nothing is trained by gradient."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.patches.describing import structure_rows, texture_rows
from ood_edge.export.patches.judging import Describer, Judge
from ood_edge.export.patches.memorising import Memoriser
from ood_edge.export.training.images import load_pixels
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track

MOST_IMAGES = 2000
"""The memory has a fixed size, so more would only take time."""

_SAMPLED_IMAGES = 48
_SAMPLED_PATCHES = 800
"""Of each image."""
_SCALE_IMAGES = 128
_SCALE_GROUPS = 20
"""With this many, one image of each sets the scale, so that a large group counts once."""

See = Callable[[Tensor], Sequence[Tensor]]
"""uint8 pixels [1, height, width, 3] -> the maps that a `Describer` takes."""


def in_learning_order(images: list[ScannedImage], seed: int) -> list[ScannedImage]:
    """Shuffled, so that the first are a fair sample. Reviewed ones follow, but are not cut off."""
    shuffled = random.Random(seed).sample(images, len(images))
    reviewed = [image for image in shuffled if image.sample.reviewed]
    others = [image for image in shuffled if not image.sample.reviewed]
    place = max(_SCALE_IMAGES, MOST_IMAGES - len(reviewed))
    return others[:place] + reviewed + others[place:]


def group_numbers(images: list[ScannedImage]) -> list[int]:
    return np.unique([image.group for image in images], return_inverse=True)[1].tolist()


@torch.no_grad()
def learn(
    see: See,
    describer: Describer,
    judge: Judge,
    images: list[ScannedImage],
    preprocessing: Preprocessing,
    seed: int,
) -> None:
    """`images` are `in_learning_order`. Their `group_numbers` own the memory's rows."""
    device = judge.texture.rows.device

    def maps_of(some: list[ScannedImage], title: str) -> Iterator[Sequence[Tensor]]:
        frames = ordered_map(lambda image: load_pixels([image.sample], preprocessing), some)
        return (see(pixels.to(device)) for pixels in track(frames, title, len(some)))

    images, owners = images[:MOST_IMAGES], group_numbers(images)[:MOST_IMAGES]
    sample = maps_of(images[:_SAMPLED_IMAGES], "Sampling patches")
    memorisers = _start_memories(describer, judge, sample, owners, seed)
    for_scale: list[tuple[int, list[Tensor]]] = []
    taken: Counter[int] = Counter()
    most_of_a_group = math.ceil(_SCALE_GROUPS / len(set(owners)))
    every = maps_of(images, "Learning good parts")
    for image, owner, maps in zip(images, owners, every, strict=True):
        described = describer(*maps)[:2]
        for memoriser, patches in zip(memorisers, described, strict=True):
            memoriser.add(patches, owner)
        taken[owner] += 1
        is_fair = taken[owner] <= most_of_a_group and not image.sample.reviewed
        if is_fair and len(for_scale) < _SCALE_IMAGES:
            for_scale.append((owner, [patches.cpu() for patches in described]))
    for memoriser in memorisers:
        memoriser.finish()

    distances = []
    for owner, by_sight in track(for_scale, "Setting the scale", len(for_scale)):
        left_out = torch.tensor([owner], device=device)
        distances.append(judge.distances([rows.to(device) for rows in by_sight], left_out))
    judge.fit(distances)


def _start_memories(
    describer: Describer,
    judge: Judge,
    sample: Iterator[Sequence[Tensor]],
    owners: list[int],
    seed: int,
) -> list[Memoriser]:
    """Fit each sight's projection and outline."""
    generator = torch.Generator().manual_seed(seed)

    def some(rows: Tensor) -> Tensor:
        return rows[torch.randperm(len(rows), generator=generator)[:_SAMPLED_PATCHES]]

    textures, structures = [], []
    for fine, coarse, tokens in sample:
        textures.append(some(texture_rows(fine, coarse)))
        structures.append(some(structure_rows(tokens)))
    memorisers = []
    for by_image, projection, memory in (
        (textures, describer.texture, judge.texture),
        (structures, describer.structure, judge.structure),
    ):
        rows = torch.cat(by_image)
        projection.fit(rows)
        row_owners = rows.new_tensor(owners[: len(by_image)]).repeat_interleave(len(by_image[0]))
        memorisers.append(Memoriser(memory, projection(rows), row_owners, seed))
    return memorisers
