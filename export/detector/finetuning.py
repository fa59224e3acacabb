"""The two things that are trained by gradient: the detector with its prototypes, and the flow."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import normalize

from ood_edge.calibrate.box_metrics import Truth, areas
from ood_edge.export.detector.boxes import pool
from ood_edge.export.detector.food_id import Flow
from ood_edge.export.detector.heads import Targets
from ood_edge.export.detector.model import Detector
from ood_edge.export.detector.options import DetectorOptions
from ood_edge.export.training.images import load_pixels, samples_of
from ood_edge.export.training.job import Job
from ood_edge.export.training.loop import fit
from ood_edge.runtime.media.images import Preprocessing

DetectorJob = Job[DetectorOptions]

PROTOTYPES_FROM = 0.25
"""The share of training after which prototypes are stored. Their loss starts an epoch later."""

_LOG_ZOOMS = (-0.3, 0.2)
_LOG_STRETCH = 0.15
_SHIFT = 0.1
_LEAST_VISIBLE = 0.25
_LIGHT_CHANGE = 0.25


def augment(
    pixels: np.ndarray, xyxy: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Move, zoom, mirror and relight. Returns the pixels, the boxes, and which still show."""
    side = len(pixels)
    size = np.exp(random.uniform(*_LOG_ZOOMS) + random.uniform(-_LOG_STRETCH, _LOG_STRETCH, 2))
    corner = (1 - size) * random.random(2) + random.uniform(-_SHIFT, _SHIFT, 2)
    window = Image.fromarray(pixels).transform(
        (side, side),
        Image.Transform.EXTENT,
        (np.concatenate([corner, corner + size]) * side).tolist(),
        Image.Resampling.BICUBIC,
        fillcolor=tuple(pixels[::4, ::4].mean(axis=(0, 1)).astype(int).tolist()),
    )
    view = np.asarray(window, np.float32)
    moved = (xyxy - np.tile(corner, 2)) / np.tile(size, 2)
    inside = moved.clip(0, 1)
    visible = areas(inside) >= _LEAST_VISIBLE * areas(moved)
    if random.random() < 0.5:
        view, inside = view[:, ::-1], inside[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
    brightness, contrast = (1 + random.uniform(-_LIGHT_CHANGE, _LIGHT_CHANGE, 2)).tolist()
    view = (view * contrast + view.mean() * (brightness - contrast)).clip(0, 255).round()
    return view.astype(np.uint8), inside, visible


def train_detection(job: DetectorJob, model: Detector, preprocessing: Preprocessing) -> None:
    options, device, side = job.options, job.device, preprocessing.size_px
    samples = samples_of(job.train)
    truths = [Truth.of(sample, job.classes) for sample in samples]
    schedule, prototypes = options.schedule(len(samples)), model.box_scores.prototypes
    store_from = int(PROTOTYPES_FROM * schedule.steps)
    epoch = math.ceil(len(samples) / schedule.batch_size)
    pull_from = store_from + min(epoch, schedule.steps // 4)

    def load(batch: np.ndarray, step: int) -> tuple[Tensor, Targets, int]:
        random = np.random.default_rng([options.seed, step])
        views, targets = [], []
        frames = load_pixels([samples[index] for index in batch], preprocessing)
        for index, pixels in zip(batch, frames, strict=True):
            view, xyxy, visible = augment(pixels.numpy(), truths[index].xyxy, random)
            kept = visible & ~truths[index].crowd
            boxes = torch.from_numpy(xyxy[kept] * side).float()
            views.append(torch.from_numpy(view))
            targets.append({"boxes": boxes, "labels": torch.from_numpy(truths[index].labels[kept])})
        return torch.stack(views), targets, step

    def loss(batch: tuple[Tensor, Targets, int]) -> Tensor:
        pixels, targets, step = batch
        targets = [{key: value.to(device) for key, value in target.items()} for target in targets]
        _, levels = model.pyramid(pixels.to(device))
        logits, offsets = model.head(levels)
        with torch.autocast(device.type, enabled=False):
            levels = [level.float() for level in levels]
            total = model.head.loss(levels, logits.float(), offsets.float(), targets)
            labels = torch.cat([target["labels"] for target in targets])
            if step < store_from or not len(labels):
                return total
            features = _pool_targets(levels, [target["boxes"] / side for target in targets])
            if step >= pull_from and options.ar_weight:
                total = total + options.ar_weight * prototypes.loss(features, labels)
            prototypes.update(features, labels)
        return total

    trained = nn.ModuleList([model.pyramid, model.head, prototypes])
    fit(trained, load, loss, schedule, job.work / "detector.safetensors", "Training the detector")


def _pool_targets(levels: list[Tensor], boxes: list[Tensor]) -> Tensor:
    """Unit features [levels, boxes, width], for each image's boxes."""
    pooled = [
        torch.cat([pool(*pair) for pair in zip(level.unbind(), boxes, strict=True)])
        for level in levels
    ]
    return normalize(torch.stack(pooled), dim=2)


def train_flow(job: DetectorJob, flow: Flow, x: Tensor, labels: Tensor) -> None:
    flow.start_from(x, labels)
    fit(
        flow,
        lambda batch, _: (x[batch], labels[batch]),
        lambda batch: flow.loss(*batch),
        job.options.flow_schedule(len(x)),
        job.work / "flow.safetensors",
        "Training the flow",
    )
