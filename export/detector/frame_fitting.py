"""Fit the frame score, and find out whether a second backbone earns its time."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.box_metrics import Truth, areas
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.detector.finetuning import DetectorJob
from ood_edge.export.detector.frame_score import (
    PATCH_DEPTH,
    FrameScore,
    Impression,
    KnownImpressions,
    MomentScore,
    moments,
    texture_impression,
)
from ood_edge.export.detector.model import Detector
from ood_edge.export.detector.neighbours import NEIGHBOUR_RIDGE, LocalNeighbours
from ood_edge.export.detector.score_fitting import MAX_STATISTICS_FRAMES, in_batches
from ood_edge.export.detector.second_backbone import SecondBackbone, object_impression
from ood_edge.export.training.images import at_most, samples_of
from ood_edge.export.training.score_selection import (
    FUSED,
    Choice,
    Contest,
    choose_score,
    classes_and_groups,
)
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.progress import log

KNOWN_FRAMES = 2048
KNOWN_PATCHES = 2048

_TEXTURE_RIDGE = 2.0
"""With much less, INT8's noise at stride 4 reorders faint frames, and the export's check fails."""
_SAMPLED_VALUES = 20_000_000
"""Of all the training frames' patches, from which the known ones are chosen."""
_MOST_CONTESTS = 5
_LEAST_FRAMES = 8
"""To fit on, and on each side of a contest."""
_GAIN_NEEDED = 0.05
"""Of AUROC. A second backbone about doubles the time for a frame."""
_SECOND = "second backbone"


class _Learnt(NamedTuple):
    known: KnownImpressions
    wholes: list[Tensor]
    """For the training frames, and then the validation frames."""
    distances: Tensor
    """Standardised, for the validation frames."""


class Frames(NamedTuple):
    """The training frames, and then the validation frames."""

    training_count: int
    labels: Tensor
    """The class of each one's largest box. An empty frame has a class after the last."""
    shown: np.ndarray
    """[frames, classes]: whether it has a box of that class."""
    groups: np.ndarray

    @classmethod
    def of(
        cls, train: list[ScannedImage], validation: list[ScannedImage], classes: list[str]
    ) -> "Frames":
        truths = [Truth.of(image.sample, classes) for image in train + validation]
        labels = [
            t.labels[areas(t.xyxy).argmax()] if len(t.labels) else len(classes) for t in truths
        ]
        shown = np.array([np.isin(range(len(classes)), truth.labels) for truth in truths])
        groups = np.unique([image.group for image in train + validation], return_inverse=True)[1]
        return cls(len(train), torch.tensor(labels), shown, groups)


@torch.no_grad()
def fit_frame_score(
    job: DetectorJob, model: Detector, preprocessing: Preprocessing, second: SecondBackbone | None
) -> None:
    """Gives `model` its frame score, and `second` if that finds new classes clearly better."""
    train = at_most(job.train, MAX_STATISTICS_FRAMES)
    frames = Frames.of(train, job.validation, job.classes)

    def learn(look: Callable[[Tensor], Impression], title: str, ridge: float) -> _Learnt:
        def impressions(images: list[ScannedImage], title: str) -> Iterator[Impression]:
            for pixels in in_batches(samples_of(images), preprocessing, title):
                wholes, patches = look(pixels.to(job.device))
                yield Impression([whole.cpu() for whole in wholes], patches.cpu())

        return _learn(
            impressions(train, f"Learning {title}"),
            impressions(job.validation, f"Checking {title}"),
            frames,
            ridge,
        )

    pyramid = model.pyramid.to(job.device).eval()
    described = []

    def look_at_textures(pixels: Tensor) -> Impression:
        depths = pyramid.depths(pixels)
        described.append([moments(depth).cpu() for depth in depths])
        return texture_impression(described[-1][: model.architecture.texture_depths], depths)

    textures = learn(look_at_textures, "textures", _TEXTURE_RIDGE)
    by_depth = [torch.cat(parts) for parts in zip(*described, strict=True)]
    held_out = [part[len(train) :] for part in by_depth]
    looks = MomentScore(model.class_count, pyramid.channels)
    looks.fit([part[: len(train)] for part in by_depth], frames.labels[: len(train)], held_out)
    # A tuned depth has learnt the classes that are held out, and would tell them too easily.
    objects, pretrained = None, textures.wholes[: PATCH_DEPTH + 1]
    if second is not None and leaves_room(pretrained, frames):
        second.to(job.device)
        objects = learn(
            lambda pixels: object_impression(*second(pixels)), "objects", NEIGHBOUR_RIDGE
        )
        if not is_clearly_better(objects.wholes, pretrained, frames):
            objects = None
    score = FrameScore(looks, textures.known, objects.known if objects else None)
    distances = [learnt.distances for learnt in (textures, objects) if learnt]
    score.standardise(held_out, *distances)
    model.set_frame_score(score, second if objects else None)
    model.cpu()


def _learn(
    train: Iterator[Impression], validation: Iterator[Impression], frames: Frames, ridge: float
) -> _Learnt:
    random, wholes, sampled = torch.Generator().manual_seed(0), [], []
    for impression in train:
        wholes.append(impression.wholes)
        rows = impression.patches.permute(0, 2, 3, 1).flatten(0, 2)
        share = len(impression.patches) / frames.training_count
        count = math.ceil(share * _SAMPLED_VALUES / rows.shape[1])
        sampled.append(rows[torch.randperm(len(rows), generator=random)[:count]])
    patches, labels = torch.cat(sampled), frames.labels[: frames.training_count]
    groups = torch.from_numpy(frames.groups[: frames.training_count])
    widths = [whole.shape[1] for whole in wholes[0]]
    known = KnownImpressions(frames.shown.shape[1], widths, patches.shape[1])
    for neighbours, parts in zip(known.wholes, zip(*wholes, strict=True), strict=True):
        assert isinstance(neighbours, LocalNeighbours)
        neighbours.fit(torch.cat(parts), labels, groups, KNOWN_FRAMES, ridge)
    known.patches.remember(patches, labels.new_zeros(len(patches)), KNOWN_PATCHES)
    measured = []
    for impression in validation:
        wholes.append(impression.wholes)
        measured.append(known.measure(impression)[0])
    distances = torch.cat(measured)
    known.scales.fit(distances)
    joined = [torch.cat(parts) for parts in zip(*wholes, strict=True)]
    return _Learnt(known, joined, known.scales(distances))


def leaves_room(textures: list[Tensor], frames: Frames) -> bool:
    """Whether any second backbone could be shown to be clearly better."""
    aurocs = _hold_classes_out({FUSED: textures}, frames).aurocs
    if not aurocs:
        log.info("No second backbone: too few frames or classes to hold any out as unknowns.")
    elif aurocs[FUSED] >= 1 - _GAIN_NEEDED:
        log.info(f"No second backbone is needed: AUROC {aurocs[FUSED]:.1%} on held-out classes.")
    return aurocs.get(FUSED, 1) < 1 - _GAIN_NEEDED


def is_clearly_better(objects: list[Tensor], textures: list[Tensor], frames: Frames) -> bool:
    winner, aurocs = _hold_classes_out({FUSED: textures, _SECOND: objects}, frames)
    log.info(
        f"{'Keeping the' if winner == _SECOND else 'No'} second backbone: AUROC on held-out "
        f"classes is {aurocs[_SECOND]:.1%} with it, and {aurocs[FUSED]:.1%} without."
    )
    return winner == _SECOND


def _hold_classes_out(candidates: dict[str, list[Tensor]], frames: Frames) -> Choice:
    """In each contest, some classes play the unknowns. No frame that shows one is learnt."""
    class_count = frames.shown.shape[1]
    count, contests = min(_MOST_CONTESTS, class_count), []
    is_training = np.arange(len(frames.labels)) < frames.training_count
    for start in range(count if count > 1 else 0):
        unknown = frames.shown[:, start::count].sum(axis=1) > 0
        learnt = is_training & ~unknown
        if min(learnt.sum(), unknown.sum(), (~learnt & ~unknown).sum()) < _LEAST_FRAMES:
            continue
        rows = torch.from_numpy(learnt)
        labels, groups, columns = frames.labels[rows], torch.from_numpy(frames.groups[learnt]), []
        for wholes in candidates.values():
            fitted = (
                LocalNeighbours(class_count + 1, w.shape[1]).fit(
                    w[rows], labels, groups, KNOWN_FRAMES
                )
                for w in wholes
            )
            distances = [known(w[~rows]) for known, w in zip(fitted, wholes, strict=True)]
            columns.append(torch.stack(distances).mean(dim=0).numpy())
        contests.append(Contest(np.column_stack(columns), unknown[~learnt], frames.groups[~learnt]))
    if not contests:
        return Choice(FUSED, {})
    resample = classes_and_groups(contests, frames.groups.max() + 1)
    return choose_score(list(candidates), contests, resample, _GAIN_NEEDED)
