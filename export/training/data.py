"""What every training does with its images: split them, load them, and keep a few for export."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from ood_edge.calibrate.data.samples import MAX_CLASSES, Sample, class_counts
from ood_edge.calibrate.data.scan import ScannedImage, crops_of, load_frame
from ood_edge.calibrate.data.splits import count_groups, split
from ood_edge.export.training.options import Options
from ood_edge.export.training.statistics import balanced_subset
from ood_edge.runtime.bundle.manifest import Training
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import sha256_file, short_hash

VALIDATION_SHARE = 0.15
MIN_IMAGES = 10
MAX_VALIDATION_IMAGES = 2000
KEPT_VALIDATION_IMAGES = 256
KEPT_TRAINING_IMAGES = 64
KEPT_PIXELS = 64_000_000
"""Of large inputs, fewer images are kept."""


def load_pixels(samples: list[Sample], preprocessing: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(np.stack([load_frame(one, preprocessing).pixels for one in samples]))


def job_id(images: list[ScannedImage], options: Options) -> str:
    """The same for the same images, labels, groups and options, on any device."""
    weights = Path(options.weights or options.backbone or "no file")
    weights = weights / "model.safetensors" if weights.is_dir() else weights
    return short_hash(
        [
            [(i.hashes[0], i.sample.label, i.sample.boxes, i.group) for i in images],
            asdict(options) | {"device": None},
            sha256_file(weights) if weights.is_file() else None,
        ]
    )


def set_validation_aside(
    images: list[ScannedImage], classes: list[str], name: str, seed: int
) -> tuple[list[ScannedImage], list[ScannedImage]]:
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
    return train, validation


def require_boxes(
    classes: list[str], train: list[ScannedImage], validation: list[ScannedImage], name: str
) -> None:
    lacking = set(classes) - class_counts(image.sample for image in crops_of(train)).keys()
    if lacking or not crops_of(validation):
        raise OodEdgeError(
            f"{name} has too few frames with {', '.join(sorted(lacking)) or 'boxes'} to both train "
            "and validate on. Add frames of separate events or parts."
        )


def make_preprocessing(size_px: int, images: list[ScannedImage], options: Options) -> Preprocessing:
    return Preprocessing(
        size_px, bit_depth=_bit_depth(images, options), ignore_regions=options.ignore_regions
    )


def _bit_depth(images: list[ScannedImage], options: Options) -> int:
    """The user's choice, else the least of 10, 12, 14 and 16 bits that holds every image."""
    used = max((image.bits_used or 0 for image in images), default=0)
    depth = options.bit_depth or (max(10, used + used % 2) if used else 16)
    if used > depth:
        raise OodEdgeError(f"--bit-depth is {depth}, but some images use {used} bits. Raise it.")
    if used:
        log.info("Reading 16-bit grey images as %d-bit data; --bit-depth changes that.", depth)
    return depth


def at_most(images: list[ScannedImage], count: int) -> list[ScannedImage]:
    """Trims the largest classes first."""
    labels = np.unique([image.sample.label for image in images], return_inverse=True)[1]
    return [images[index] for index in balanced_subset(labels, count)]


def keep_samples(
    train: list[ScannedImage], validation: list[ScannedImage], preprocessing: Preprocessing
) -> tuple[list[ScannedImage], dict[str, np.ndarray]]:
    """The validation images that a checkpoint keeps, and all its arrays but their labels."""
    room = max(16, KEPT_PIXELS // preprocessing.size_px**2)
    kept = at_most(validation, min(room, KEPT_VALIDATION_IMAGES))
    ranges = at_most(train, min(room, KEPT_TRAINING_IMAGES))
    held_out, trained = (
        load_pixels([image.sample for image in part], preprocessing).numpy()
        for part in (kept, ranges)
    )
    seen = np.unique(np.array([image.hashes for image in train + validation], np.uint64))
    return kept, {"seen": seen, "validation_pixels": held_out, "training_pixels": trained}


def record_training(
    options: Options,
    recipe: str,
    train: list[ScannedImage],
    validation: list[ScannedImage],
    accuracy: float,
    aurocs: dict[str, float],
    fused: Iterable[str],
) -> Training:
    return Training(
        created_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        preset=options.preset,
        recipe=recipe,
        seed=options.seed,
        train_counts=class_counts(image.sample for image in train),
        validation_counts=class_counts(image.sample for image in validation),
        validation_accuracy=accuracy,
        validation_auroc=aurocs,
        fused_scores=list(fused),
        versions={package: version(package) for package in ("ood-edge", "torch", "timm")},
    )
