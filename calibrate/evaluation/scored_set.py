"""What a calibrated bundle says about each test image. Every figure of `evaluate` comes from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE, UNKNOWN, Matches, Outcome, Truth
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.images import read_trial_images, spot_calibration_images
from ood_edge.calibrate.scoring import predict_images
from ood_edge.calibrate.thresholds import find_threshold, groups_needed
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.predictors.decision import review_reasons
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.prediction import Detected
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
    model, record = load_calibrated(opened, calibration, backend, every_score=True)
    with model:
        outputs = _predict(model, policy, images)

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


def _predict(model: Model, policy: Policy, images: list[ScannedImage]) -> dict[str, Any]:
    predictions = list(predict_images(model, policy, images, LOWEST_CONFIDENCE))
    evidence = [one.evidence(policy.score) for one in predictions]
    guesses = [one.guesses[0] for one in predictions if one.guesses]
    return {
        "scores": {
            name: np.array([one.scores[name] for one in predictions])
            for name in predictions[0].scores
        },
        "doubted": np.array(
            [bool(review_reasons(one, np.inf, policy.review_below)) for one in evidence]
        ),
        "predicted": [model.card.classes.index(guess.label) for guess in guesses],
        "confidences": [guess.confidence for guess in guesses],
        "heat": [heat_levels(one.heat) for one in predictions if one.heat is not None],
        "found": [one.faint_boxes for one in predictions if one.faint_boxes],
    }
