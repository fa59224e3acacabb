"""What a calibrated bundle says about each test image. Every figure of `evaluate` comes from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE, UNKNOWN, Matches, Outcome, Truth
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.images import read_trial_images, spot_calibration_images
from ood_edge.calibrate.scoring import Scored, run_images
from ood_edge.calibrate.thresholds import find_threshold, groups_needed
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.outputs import Classified, Detected
from ood_edge.runtime.results.appearance import heat_levels
from ood_edge.runtime.storage import StrPath

OTHER_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True, kw_only=True)
class ScoredSet:
    """Lists and arrays have one entry an image."""

    bundle_name: str
    bundle_id: str
    card: ModelCard
    policy: Policy
    graph: str
    backend: str
    calibration_groups: int
    thresholds: dict[str, float]
    """For each score, the threshold that it would get at the calibrated rate."""
    rate_thresholds: dict[float, float]
    """The deciding score's, at the calibrated rate and those of `OTHER_RATES` within reach."""
    cautions: list[str]
    """Why these images may be no fair test."""
    images: list[ScannedImage]
    kinds: np.ndarray
    """`known` or `unknown`. A detector's frame can also hold `both`."""
    scores: dict[str, np.ndarray]
    doubted: np.ndarray
    """Sent to review at any threshold: `low_confidence`, `damaged` or `crowded`."""
    predicted: list[int] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    heat: list[np.ndarray] = field(default_factory=list)
    """These three are a classifier's."""
    found: list[Detected] = field(default_factory=list)
    """A detector's boxes, down to `LOWEST_CONFIDENCE`."""

    @cached_property
    def known(self) -> np.ndarray:
        return self.kinds == "known"

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique([image.group for image in self.images], return_inverse=True)[1]

    @property
    def score(self) -> np.ndarray:
        return self.scores[self.policy.score]

    @property
    def threshold(self) -> float:
        return self.thresholds[self.policy.score]

    @property
    def can_mislabel(self) -> bool:
        """A classifier of one class cannot, so its accuracy says nothing."""
        return self.card.detector is not None or len(self.card.classes) > 1

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return self.score > self.threshold

    @cached_property
    def review(self) -> np.ndarray:
        """Where `run` would say `review`."""
        return self.unfamiliar | self.doubted

    @cached_property
    def emitted(self) -> list[Detected]:
        return [one.above(self.policy.min_confidence or 0) for one in self.found]

    @cached_property
    def truths(self) -> list[Truth]:
        return [Truth.of(image.sample, self.card.classes) for image in self.images]

    @cached_property
    def matches(self) -> Matches:
        return Matches(self.emitted, self.truths)

    def guesses(self, index: int) -> list[str]:
        """A classifier's label, or those of a detector's boxes, the surest first."""
        labels = self.emitted[index].labels if self.card.detector else [self.predicted[index]]
        return [self.card.classes[label] for label in labels]

    @cached_property
    def answers(self) -> np.ndarray:
        """How many labels the model gave: one, or one for each box that counts."""
        if not self.card.detector:
            return np.ones(len(self.images), int)
        return self._a_frame(self.matches.frames[~self.matches.having(Outcome.IGNORED)])

    @cached_property
    def right(self) -> np.ndarray:
        """How many of `answers` are right."""
        if self.card.detector:
            return self._a_frame(self.matches.frames[self.matches.having(Outcome.CORRECT)])
        same = [self.guesses(i) == [image.sample.label] for i, image in enumerate(self.images)]
        return (np.array(same) & self.known).astype(int)

    @cached_property
    def objects(self) -> np.ndarray:
        """How many known objects a detector should find."""
        truth = self.matches.truth
        return self._a_frame(self.matches.truth_frames[truth.counted & (truth.labels != UNKNOWN)])

    @cached_property
    def mistakes(self) -> np.ndarray:
        """Wrong answers, and a detector's known objects that got no right box."""
        return self.answers - self.right + (self.objects - self.right if self.card.detector else 0)

    def _a_frame(self, frames: np.ndarray) -> np.ndarray:
        return np.bincount(frames, minlength=len(self.images))


def score_set(bundle: StrPath, data: StrPath, unknown: StrPath | None, backend: str) -> ScoredSet:
    opened = Bundle.open(bundle)
    calibration, card = opened.calibration(), opened.model
    policy, groups = calibration.policy, calibration.images.groups
    images, kinds, cautions = read_trial_images(opened, data, unknown)
    model, record = load_calibrated(opened, calibration, backend, with_cae=True)
    with model:
        outputs = (_detect if card.detector else _classify)(model, policy, images)

    def threshold(score: str, rate: float) -> float:
        return find_threshold(record.scores[score], groups, rate, policy.confidence)

    count, deciding = len(set(groups)), outputs["scores"][policy.score]
    rates = [rate for rate in OTHER_RATES if groups_needed(rate, policy.confidence) <= count]
    reused = spot_calibration_images(images, deciding, calibration, record)
    if model.graph.pruned:
        cautions.append(
            f"These figures are for a pruned graph, which runs only while `{policy.score}` "
            "decides. To choose among the scores, evaluate a bundle exported with --no-prune."
        )
    return ScoredSet(
        bundle_name=opened.path.resolve().name,
        bundle_id=opened.manifest.id,
        card=card,
        policy=policy,
        graph=model.graph.file,
        backend=model.backend.name,
        calibration_groups=count,
        thresholds={name: threshold(name, policy.review_rate) for name in outputs["scores"]},
        rate_thresholds={
            rate: threshold(policy.score, rate) for rate in sorted({*rates, policy.review_rate})
        },
        cautions=cautions + reused,
        images=images,
        kinds=np.array(kinds),
        **outputs,
    )


def _classify(model: Model, policy: Policy, images: list[ScannedImage]) -> dict[str, Any]:
    heat, damaged = [], []

    def classified() -> Iterator[Classified]:
        for outputs, broken in run_images(model, model.classify, images):
            heat.append(heat_levels(outputs.attention))
            damaged.append(broken)
            yield outputs

    scored = Scored.of(classified())
    return {
        "scores": {name: np.array(values) for name, values in scored.scores.items()},
        "doubted": np.array(damaged) | (np.array(scored.confidences) < policy.review_below),
        "predicted": scored.predicted,
        "confidences": scored.confidences,
        "heat": heat,
    }


def _detect(model: Model, policy: Policy, images: list[ScannedImage]) -> dict[str, Any]:
    cut_off = policy.min_confidence or 0

    def detect(pixels: np.ndarray) -> Detected:
        found = model.detect(pixels, min(LOWEST_CONFIDENCE, cut_off))
        # `crowded` is wanted at the cut-off. Only a list that is full above it can be.
        full = found.crowded and (found.confidences >= cut_off).all()
        crowded = bool(full and model.detect(pixels, cut_off).crowded)
        return replace(found, crowded=crowded, features=np.zeros(0))

    outcomes = list(run_images(model, detect, images))
    frames = [found.above(cut_off).scores for found, _ in outcomes]
    return {
        "scores": {name: np.array([frame[name] for frame in frames]) for name in frames[0]},
        "doubted": np.array([found.crowded or damaged for found, damaged in outcomes]),
        "found": [found for found, _ in outcomes],
    }
