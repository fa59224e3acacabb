"""After the detector is trained: fit its box scores, and choose among them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.box_metrics import (
    LOWEST_CONFIDENCE,
    PAPER_CONFIDENCE,
    Matches,
    Outcome,
    Truth,
)
from ood_edge.calibrate.data.samples import Sample
from ood_edge.export.detector.finetuning import DetectorJob, train_flow
from ood_edge.export.detector.model import BOX_OUTPUTS, BoxHeads, Detector, Trunk, describe
from ood_edge.export.detector.scores import RIDGE, SCORE_NAMES
from ood_edge.export.training.images import at_most, load_pixels, samples_of
from ood_edge.export.training.score_selection import FUSED, Choice, Contest, choose_score
from ood_edge.export.training.statistics import Mahalanobis, balanced_subset
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.prediction import Detected
from ood_edge.runtime.progress import track

# Past this, more change little, and memory and time stay flat.
MAX_STATISTICS_FRAMES = 5000
MAX_STATISTICS_BOXES = 40_000

_COPIES = 3
_JITTER = 0.12
"""Found boxes are never the labelled ones exactly, so copies' sides move by this share."""
_CUT_OFFS = np.arange(5, 96) / 100
_F1_SLACK = 0.01
_LEAST_GROUPS = 20
"""With fewer that have a misclassified box, resampling means nothing."""


def fit_scores(
    job: DetectorJob, model: Detector, preprocessing: Preprocessing
) -> tuple[float, Choice, float]:
    """Returns the cut-off, the choice of score and mAP50. Leaves the model on the CPU."""
    train = samples_of(at_most(job.train, MAX_STATISTICS_FRAMES))
    validation = samples_of(job.validation)
    train_truths = [Truth.of(sample, job.classes) for sample in train]
    truths = [Truth.of(sample, job.classes) for sample in validation]
    maps = _trunk_outputs(model, train, preprocessing, "Describing boxes")
    descriptors, labels = _describe_labelled(model, maps, train_truths, job.options.seed)
    maps = _trunk_outputs(model, validation, preprocessing, "Validating")
    outputs = _describe_found(model, maps)
    scores = model.cpu().box_scores
    _, unit, depths = scores.split(descriptors)
    for distance, features in zip(scores.distances, depths, strict=True):
        assert isinstance(distance, Mahalanobis)
        distance.fit(features, labels, RIDGE)
    scores.projection.fit(unit.flatten(1), labels)
    train_flow(job, scores.flow, scores.projection(unit.flatten(1)), labels)

    with torch.no_grad():
        matches = Matches([_unscored(o) for o in outputs], truths)
        cut_off = choose_cut_off(matches)
        # A frame with no box lends its best guess, so that there is always something to go on.
        counts = [max(1, int((o["probabilities"].amax(dim=1) >= cut_off).sum())) for o in outputs]
        boxed = [i for i, truth in enumerate(truths) if len(truth.labels)]
        scores.standardise([outputs[i]["descriptors"][: counts[i]] for i in boxed])
        table = torch.cat([scores(o["descriptors"]) for o in outputs])
    matches.scores = dict(zip(SCORE_NAMES, table.numpy().T, strict=True))
    unusable = job.options.unusable_scores(model.class_count)
    candidates = [name for name in SCORE_NAMES if name not in unusable]
    choice = choose_by_wrong_boxes(matches, [image.group for image in job.validation], candidates)
    return cut_off, choice, matches.map50()


def choose_cut_off(matches: Matches) -> float:
    """The middle one of the cut-offs whose F1 is within a point of the best."""
    precision, recall = np.array([matches.precision_recall(c) for c in _CUT_OFFS]).T
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    good = _CUT_OFFS[f1 >= f1.max() - _F1_SLACK]
    return float(good[len(good) // 2])


def choose_by_wrong_boxes(
    matches: Matches, frame_groups: list[str], candidates: list[str]
) -> Choice:
    """Misclassified boxes play the unknowns."""
    right = matches.having(Outcome.CORRECT, min_confidence=PAPER_CONFIDENCE)
    wrong = matches.having(Outcome.MISCLASSIFIED, min_confidence=PAPER_CONFIDENCE)
    if not (right.any() and wrong.any()):
        return Choice(FUSED, {})
    names, numbers = np.unique(frame_groups, return_inverse=True)
    groups, either = numbers[matches.frames], right | wrong
    scores = np.column_stack([matches.scores[name] for name in candidates])
    contest = Contest(scores[either], wrong[either], groups[either])

    def resample(random: np.random.Generator) -> list[Contest]:
        return [contest.resampled(random.multinomial(len(names), [1 / len(names)] * len(names)))]

    choice = choose_score(candidates, [contest], resample)
    if len(np.unique(groups[wrong])) < _LEAST_GROUPS:
        return Choice(FUSED, choice.aurocs)
    return choice


def in_batches(samples: list[Sample], preprocessing: Preprocessing, title: str) -> Iterator[Tensor]:
    starts = range(0, len(samples), 4)
    batches = ordered_map(
        lambda start: load_pixels(samples[start : start + 4], preprocessing), starts
    )
    return track(batches, f"{title}, 4 frames at a time", len(starts))


@torch.no_grad()
def _trunk_outputs(
    model: Detector, samples: list[Sample], preprocessing: Preprocessing, title: str
) -> Iterator[list[Tensor]]:
    trunk, device = Trunk(model).eval(), model.head.anchors.device
    for pixels in in_batches(samples, preprocessing, title):
        outputs = trunk(pixels.to(device))
        yield from ([part[row : row + 1] for part in outputs] for row in range(len(pixels)))


@torch.no_grad()
def _describe_labelled(
    model: Detector, outputs: Iterator[list[Tensor]], truths: list[Truth], seed: int
) -> tuple[Tensor, Tensor]:
    """The descriptors and labels of the labelled boxes."""
    random = np.random.default_rng(seed)
    every_label = np.concatenate([truth.labels for truth in truths])
    chosen = np.zeros(len(every_label), bool)
    chosen[balanced_subset(every_label, MAX_STATISTICS_BOXES // _COPIES)] = True
    by_frame = np.split(chosen, np.cumsum([len(truth.labels) for truth in truths])[:-1])
    descriptors, labels = [], []
    for (_, _, *maps), truth, used in zip(outputs, truths, by_frame, strict=True):
        xyxy = np.tile(truth.xyxy[used], (_COPIES, 1))
        shake = random.normal(0, _JITTER, xyxy.shape) * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
        boxes = torch.from_numpy((xyxy + shake).clip(0, 1)).float().to(maps[0].device)
        blank = boxes.new_zeros(len(boxes), model.class_count)
        descriptors.append(describe([features[0] for features in maps], boxes, blank).cpu())
        labels.append(torch.from_numpy(np.tile(truth.labels[used], _COPIES)))
    return torch.cat(descriptors), torch.cat(labels)


@torch.no_grad()
def _describe_found(model: Detector, outputs: Iterator[list[Tensor]]) -> list[dict[str, Tensor]]:
    """Each frame's boxes with their descriptors."""
    heads, found = BoxHeads(model), []
    for parts in outputs:
        named = dict(zip(BOX_OUTPUTS, heads(*parts), strict=True))
        count = max(1, int((named["probabilities"].amax(dim=1) >= LOWEST_CONFIDENCE).sum()))
        wanted = ("boxes", "probabilities", "descriptors")
        found.append({name: named[name][:count].cpu().clone() for name in wanted})
    return found


def _unscored(outputs: dict[str, Tensor]) -> Detected:
    confidences, labels = outputs["probabilities"].max(dim=1)
    return Detected(
        outputs["boxes"].numpy(), labels.numpy(), confidences.numpy(), {}, 0, False, True
    )
