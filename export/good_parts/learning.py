"""How the model learns its good parts. Nothing is trained by gradient."""

import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.good_parts.model import GoodParts
from ood_edge.export.patches.describing import structure_rows, texture_rows
from ood_edge.export.patches.memorising import Memoriser
from ood_edge.export.training.images import load_pixels
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.good_parts import no_approved_patches, pack_question
from ood_edge.runtime.progress import track

MOST_IMAGES = 2000
"""The memory has a fixed size, so more would only take time."""

_SAMPLED_IMAGES = 48
_SAMPLED_PATCHES = 800
"""Of each image."""
_SCALE_IMAGES = 128


def in_learning_order(images: list[ScannedImage], seed: int) -> list[ScannedImage]:
    """Shuffled, so that the first are a fair sample. Reviewed ones follow, but are not cut off."""
    shuffled = random.Random(seed).sample(images, len(images))
    reviewed = [image for image in shuffled if image.sample.reviewed]
    others = [image for image in shuffled if not image.sample.reviewed]
    place = max(_SCALE_IMAGES, MOST_IMAGES - len(reviewed))
    return others[:place] + reviewed + others[place:]


@torch.no_grad()
def learn(
    model: GoodParts, images: list[ScannedImage], preprocessing: Preprocessing, seed: int
) -> None:
    """`images` are `in_learning_order`."""
    owners = np.unique([image.group for image in images], return_inverse=True)[1].tolist()
    hashes = np.array([image.hashes for image in images], np.uint64).view(np.int64)
    model.known_images.copy_(torch.from_numpy(np.column_stack([hashes, owners])))

    images, owners = images[:MOST_IMAGES], owners[:MOST_IMAGES]
    sample = _maps(model, images[:_SAMPLED_IMAGES], preprocessing, "Sampling patches")
    memorisers = _start_memories(model, sample, owners, seed)
    questions: list[tuple[int, list[np.ndarray]]] = []
    every = _maps(model, images, preprocessing, "Learning good parts")
    for image, owner, maps in zip(images, owners, every, strict=True):
        described = model.describer(*maps)[:2]
        for memoriser, patches in zip(memorisers, described, strict=True):
            memoriser.add(patches, owner)
        if len(questions) < _SCALE_IMAGES and not image.sample.reviewed:
            questions.append((owner, [patches.cpu().numpy() for patches in described]))
    for memoriser in memorisers:
        memoriser.finish()

    approved, distances = approved_room(model), []
    for owner, rows in track(questions, "Setting the scale", len(questions)):
        question = torch.from_numpy(pack_question(owner, rows, approved))
        distances.append(model.judge.distances(question.to(model.known_images.device)))
    model.judge.fit(distances)


def approved_room(model: GoodParts) -> list[np.ndarray]:
    """For each sight, the rows that approved patches will take."""
    sights = model.architecture.texture, model.architecture.structure
    return [no_approved_patches((sight.approved_rows, sight.width)) for sight in sights]


def _maps(
    model: GoodParts, images: list[ScannedImage], preprocessing: Preprocessing, title: str
) -> Iterator[tuple[Tensor, ...]]:
    frames = ordered_map(lambda image: load_pixels([image.sample], preprocessing), images)
    for pixels in track(frames, title, len(images)):
        yield model.eyes(pixels.to(model.known_images.device))


def _start_memories(
    model: GoodParts, sample: Iterator[tuple[Tensor, ...]], owners: list[int], seed: int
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
        (textures, model.describer.texture, model.judge.texture),
        (structures, model.describer.structure, model.judge.structure),
    ):
        rows = torch.cat(by_image)
        projection.fit(rows)
        row_owners = rows.new_tensor(owners[: len(by_image)]).repeat_interleave(len(by_image[0]))
        memorisers.append(Memoriser(memory, projection(rows), row_owners, seed))
    return memorisers
