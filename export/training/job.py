"""One training: what a kind of model is given for it, and the folder that it resumes from."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from statistics import median_low
from typing import Any, Generic, TypeVar

import torch

from ood_edge.calibrate.data.given_boxes import listed_finds
from ood_edge.calibrate.data.samples import class_counts
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.export.training.images import Dataset, samples_of
from ood_edge.export.training.options import Options
from ood_edge.export.training.score_selection import Choice
from ood_edge.runtime.bundle.manifest import ModelCard, Training
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.media.regions import WHOLE, covering_size
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import lock_exclusively, sha256_file, short_hash

_MARK = "ood-edge.lock"

OwnOptions = TypeVar("OwnOptions", bound=Options)


@dataclass(frozen=True)
class Job(Generic[OwnOptions]):
    options: OwnOptions
    dataset: Dataset
    train: list[ScannedImage]
    validation: list[ScannedImage]
    device: torch.device
    work: Path
    """Where each stage keeps its progress."""

    @property
    def classes(self) -> list[str]:
        return self.dataset.classes

    def announce(self, settings: str) -> None:
        log.info(
            f"Training on {len(self.train)} images of {len(self.classes)} classes, on "
            f"{self.device} ({settings}). Validating on {len(self.validation)} images in "
            f"{count_groups(self.validation)} groups."
        )

    def view_size_wh(self) -> tuple[int, int]:
        """The median size, in the originals' pixels, of what the model is shown of an image."""
        sizes = [
            covering_size(image.sample.crop or self.options.roi or WHOLE, image.size_wh)
            for image in self.train
        ]
        width, height = map(median_low, zip(*sizes, strict=True))
        return width, height

    def preprocessing(self, size_px: int, height_px: int | None = None) -> Preprocessing:
        return preprocessing_for(self.dataset, self.options, size_px, height_px)

    def card(
        self,
        recipe: str,
        accuracy: float | None,
        choice: Choice,
        fused: Iterable[str],
        **fields: Any,
    ) -> ModelCard:
        """`fields` are those of the card that only the kind of model knows."""
        options, class_count = self.options, len(self.classes)
        training = Training(
            created_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            preset=options.preset,
            recipe=recipe,
            seed=options.seed,
            train_counts=class_counts(samples_of(self.train)),
            validation_counts=class_counts(samples_of(self.validation)),
            validation_accuracy=accuracy,
            validation_auroc=choice.aurocs,
            fused_scores=list(fused),
            versions={package: version(package) for package in ("ood-edge", "torch", "timm")},
            sites=sorted({short_hash([i.site]) for i in self.train + self.validation if i.site}),
        )
        return ModelCard(
            backbone=Path(options.backbone_name).name,
            classes=self.classes,
            default_score=options.paper_score(class_count) if options.is_paper else choice.score,
            unusable_scores=options.unusable_scores(class_count),
            training=training,
            **fields,
        )


def preprocessing_for(
    dataset: Dataset, options: Options, size_px: int, height_px: int | None
) -> Preprocessing:
    """The bit depth is the user's, else the least of 10, 12, 14 and 16 that holds all."""
    used = max((image.bits_used or 0 for image in dataset.images), default=0)
    enough = max(10, used + used % 2) if used else 16
    depth = options.bit_depth or enough
    if used > depth:
        raise OodEdgeError(f"--bit-depth is {depth}, but some images use {used} bits. Raise it.")
    if used:
        log.info("Reading 16-bit images as %d-bit data; --bit-depth changes that.", depth)
    return Preprocessing(
        size_px,
        height_px=height_px,
        bit_depth=depth,
        ignore_regions=options.ignore_regions,
        roi=options.roi,
    )


def job_id(images: list[ScannedImage], options: Options) -> str:
    """The same for the same images, labels, groups and options, on any device."""
    weights = Path(options.weights or options.backbone or "no file")
    weights = weights / "model.safetensors" if weights.is_dir() else weights
    return short_hash(
        [
            [(i.hashes[0], i.sample.label, i.sample.boxes, i.group) for i in images],
            asdict(options) | {"device": None},
            sha256_file(weights) if weights.is_file() else None,
            *listed_finds(images),
            *map(sha256_file, options.more_files),
        ]
    )


@contextmanager
def workspace(output: Path, job: str) -> Iterator[Path]:
    """Yield `OUTPUT.partial/JOB`, which outlives an interruption so that the job can resume.

    All of `OUTPUT.partial` is deleted once a job succeeds, or stops with no progress in it.
    """
    root = output.absolute().with_name(f"{output.absolute().name}.partial")
    if root.exists() and not (root / _MARK).exists() and (root.is_file() or any(root.iterdir())):
        raise OodEdgeError(
            f"{root} is in the way, and ood-edge did not make it. Move it, "
            "or choose another output."
        )
    root.mkdir(exist_ok=True)
    with (root / _MARK).open("a") as lock:
        lock_exclusively(lock.fileno(), output)
        (root / job).mkdir(exist_ok=True)
        try:
            yield root / job
        except BaseException:
            if not any(root.glob("*/*")):
                shutil.rmtree(root, ignore_errors=True)
            raise
    shutil.rmtree(root)
