"""What every training does with its images: split them, load them, and keep a few for export."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from ood_edge.calibrate.data.given_boxes import images_with_finds
from ood_edge.calibrate.data.samples import MAX_CLASSES, Sample, class_counts
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, load_frame, to_remember
from ood_edge.calibrate.data.splits import count_groups, split
from ood_edge.export.training.statistics import balanced_subset
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.media.images import Preprocessing

VALIDATION_SHARE = 0.15
MIN_IMAGES = 10
MAX_VALIDATION_IMAGES = 2000
KEPT_VALIDATION_IMAGES = 256
KEPT_TRAINING_IMAGES = 64
KEPT_PIXELS = 64_000_000
"""Of large inputs, fewer images are kept."""


@dataclass(frozen=True)
class Dataset:
    name: str
    """Stands for it in messages."""
    images: list[ScannedImage]
    left_out_classes: list[str] = field(default_factory=list)

    @cached_property
    def classes(self) -> list[str]:
        return list(class_counts(samples_of(self.images)))

    def with_finds(self, boxes: GivenBoxes | None) -> "Dataset":
        return replace(self, images=images_with_finds(self.images, boxes, self.name))


def samples_of(images: list[ScannedImage]) -> list[Sample]:
    return [image.sample for image in images]


def hashes_of(images: list[ScannedImage]) -> np.ndarray:
    return np.array([image.hashes for image in images], np.uint64)


def load_pixels(samples: list[Sample], preprocessing: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(np.stack([load_frame(one, preprocessing).pixels for one in samples]))


def at_most(images: list[ScannedImage], count: int) -> list[ScannedImage]:
    """Trims the largest classes first."""
    labels = np.unique([image.sample.label for image in images], return_inverse=True)[1]
    return [images[index] for index in balanced_subset(labels, count)]


def set_validation_aside(
    dataset: Dataset, seed: int
) -> tuple[list[ScannedImage], list[ScannedImage]]:
    name, images, classes = dataset.name, dataset.images, dataset.classes
    if len(classes) > MAX_CLASSES:
        raise OodEdgeError(
            f"{name} has {len(classes)} classes, over the limit of {MAX_CLASSES}. Check that the "
            "labels are class names, not ids."
        )
    share = min(VALIDATION_SHARE, MAX_VALIDATION_IMAGES / len(images))
    train, validation = split(images, share, seed, min_groups=2)
    if len(images) < MIN_IMAGES or len(validation) < 2:
        raise OodEdgeError(
            f"{name} is too small to train on: {len(images)} images in {count_groups(images)} "
            f"groups. Training needs at least {MIN_IMAGES} different images, and classes with "
            "several groups (bursts, events or parts), so that some can be set aside. Add images "
            "of separate events, or name the groups in the labels."
        )
    if any(image.sample.boxes for image in images):
        lacking = set(classes) - class_counts(samples_of(crops_of(train))).keys()
        if lacking or not crops_of(validation):
            raise OodEdgeError(
                f"{name} has too few frames with {', '.join(sorted(lacking)) or 'boxes'} to both "
                "train and validate on. Add frames of separate events or parts."
            )
    return train, validation


@dataclass(frozen=True)
class KeptImages:
    """A checkpoint carries a few preprocessed images, so that export can check itself anywhere."""

    seen: np.ndarray
    """Short hashes of every training and validation image."""
    training_pixels: np.ndarray
    validation_pixels: np.ndarray
    validation_labels: np.ndarray
    """In whatever form the kind of model packs them."""
    training_crops: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    validation_crops: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    """For a model that has a graph for crops: one of each frame."""

    @classmethod
    def choose(
        cls,
        train: list[ScannedImage],
        validation: list[ScannedImage],
        card: ModelCard,
        pack_labels: Callable[[list[ScannedImage], list[str]], np.ndarray],
    ) -> "KeptImages":
        seen = to_remember(train + validation)
        room = max(16, KEPT_PIXELS // math.prod(card.preprocessing.size_wh))
        train = at_most(train, min(room, KEPT_TRAINING_IMAGES))
        validation = at_most(validation, min(room, KEPT_VALIDATION_IMAGES))
        return cls(
            seen,
            load_pixels(samples_of(train), card.preprocessing).numpy(),
            load_pixels(samples_of(validation), card.preprocessing).numpy(),
            pack_labels(validation, card.classes),
        )
