"""After the detector is trained: fit its scores, then make its choices on the validation frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE, Matches, Truth
from ood_edge.calibrate.data.samples import Sample
from ood_edge.export.detector.model import OUTPUTS, Detector, Heads, Trunk, describe
from ood_edge.export.detector.options import DetectorOptions
from ood_edge.export.detector.scores import RIDGE, SCORE_NAMES, FrameScore
from ood_edge.export.detector.selection import choose_cut_off, choose_score
from ood_edge.export.detector.tuning import train_flow
from ood_edge.export.training.data import load_pixels
from ood_edge.export.training.statistics import Mahalanobis, balanced_subset
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.outputs import Detected
from ood_edge.runtime.progress import track

# Past this, more change little, and memory and time stay flat.
MAX_STATISTICS_FRAMES = 5000
MAX_STATISTICS_BOXES = 40_000

_COPIES = 3
_JITTER = 0.12
"""Found boxes are never the labelled ones exactly, so copies' sides move by this share."""


@dataclass(frozen=True)
class Frames:
    samples: list[Sample]
    truths: list[Truth]
    groups: list[str]


@dataclass(frozen=True)
class Choices:
    min_confidence: float
    score: str
    aurocs: dict[str, float]
    map50: float


def fit_scores(
    model: Detector,
    train: Frames,
    validation: Frames,
    preprocessing: Preprocessing,
    options: DetectorOptions,
    work: Path,
) -> Choices:
    """Leaves the model on the CPU."""
    frames, descriptors, labels = _describe_labelled(model, train, preprocessing, options.seed)
    outputs, held_out = _describe_found(model, validation, preprocessing)
    scores = model.cpu().box_scores
    _, unit, depths = scores.split(descriptors)
    for distance, features in zip(scores.distances, depths, strict=True):
        assert isinstance(distance, Mahalanobis)
        distance.fit(features, labels, RIDGE)
    scores.projection.fit(unit.flatten(1), labels)
    train_flow(scores.flow, scores.projection(unit.flatten(1)), labels, options, work)
    model.frame_score.fit(frames, _frame_classes(train.truths, model.class_count), held_out)

    with torch.no_grad():
        matches = Matches([_unscored(o) for o in outputs], validation.truths)
        cut_off = choose_cut_off(matches)
        # A frame with no box lends its best guess, so that there is always something to go on.
        counts = [max(1, int((o["probabilities"].amax(dim=1) >= cut_off).sum())) for o in outputs]
        boxed = [i for i, truth in enumerate(validation.truths) if len(truth.labels)]
        scores.standardise([outputs[i]["descriptors"][: counts[i]] for i in boxed])
        table = torch.cat([scores(o["descriptors"]) for o in outputs])
    matches.scores = dict(zip(SCORE_NAMES, table.numpy().T, strict=True))
    usable = [
        name for name in SCORE_NAMES if name not in options.unusable_scores(model.class_count)
    ]
    score, aurocs = choose_score(matches, np.array(validation.groups), usable)
    return Choices(cut_off, score, aurocs, matches.map50())


def _frame_classes(truths: list[Truth], background: int) -> Tensor:
    """The class of each frame's largest box."""
    areas = [(truth.xyxy[:, 2:] - truth.xyxy[:, :2]).prod(axis=1) for truth in truths]
    return torch.tensor(
        [t.labels[a.argmax()] if len(a) else background for t, a in zip(truths, areas, strict=True)]
    )


@torch.no_grad()
def _trunk_outputs(
    model: Detector, samples: list[Sample], preprocessing: Preprocessing, title: str
) -> Iterator[list[Tensor]]:
    trunk, device = Trunk(model).eval(), model.head.anchors.device
    starts = range(0, len(samples), 4)
    batches = ordered_map(
        lambda start: load_pixels(samples[start : start + 4], preprocessing), starts
    )
    for pixels in track(batches, title, len(starts)):
        outputs = trunk(pixels.to(device))
        yield from ([part[row : row + 1] for part in outputs] for row in range(len(pixels)))


@torch.no_grad()
def _describe_labelled(
    model: Detector, frames: Frames, preprocessing: Preprocessing, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's description, and the descriptors and labels of the labelled boxes."""
    random = np.random.default_rng(seed)
    every_label = np.concatenate([truth.labels for truth in frames.truths])
    chosen = np.zeros(len(every_label), bool)
    chosen[balanced_subset(every_label, MAX_STATISTICS_BOXES // _COPIES)] = True
    by_frame = np.split(chosen, np.cumsum([len(truth.labels) for truth in frames.truths])[:-1])
    described, descriptors, labels = [], [], []
    outputs = _trunk_outputs(
        model, frames.samples, preprocessing, "Describing boxes, 4 frames at a time"
    )
    for (_, _, *maps), truth, used in zip(outputs, frames.truths, by_frame, strict=True):
        described.append(FrameScore.describe(maps[-len(model.pyramid.channels) :]).cpu())
        xyxy = np.tile(truth.xyxy[used], (_COPIES, 1))
        shake = random.normal(0, _JITTER, xyxy.shape) * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
        boxes = torch.from_numpy((xyxy + shake).clip(0, 1)).float().to(maps[0].device)
        blank = boxes.new_zeros(len(boxes), model.class_count)
        descriptors.append(describe([features[0] for features in maps], boxes, blank).cpu())
        labels.append(torch.from_numpy(np.tile(truth.labels[used], _COPIES)))
    return torch.cat(described), torch.cat(descriptors), torch.cat(labels)


@torch.no_grad()
def _describe_found(
    model: Detector, frames: Frames, preprocessing: Preprocessing
) -> tuple[list[dict[str, Tensor]], Tensor]:
    """Each frame's boxes with their descriptors, and its description."""
    heads, found, described = Heads(model), [], []
    for parts in _trunk_outputs(
        model, frames.samples, preprocessing, "Validating, 4 frames at a time"
    ):
        named = dict(zip(OUTPUTS, heads(*parts), strict=True))
        count = max(1, int((named["probabilities"].amax(dim=1) >= LOWEST_CONFIDENCE).sum()))
        found.append(
            {
                name: named[name][:count].cpu().clone()
                for name in ("boxes", "probabilities", "descriptors")
            }
        )
        described.append(FrameScore.describe(parts[-len(model.pyramid.channels) :]).cpu())
    return found, torch.cat(described)


def _unscored(outputs: dict[str, Tensor]) -> Detected:
    confidences, labels = outputs["probabilities"].max(dim=1)
    return Detected(
        outputs["boxes"].numpy(), labels.numpy(), confidences.numpy(), {}, 0, False, True
    )
