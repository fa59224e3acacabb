"""What a calibrated bundle says about each test image. Every figure of `evaluate` comes from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from ood_edge.calibrate.answers import differ
from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.images import (
    read_test_images,
    spot_calibration_images,
    spot_catch_samples,
)
from ood_edge.calibrate.evaluation.pixel_metrics import PixelCounts
from ood_edge.calibrate.evaluation.scored_boxes import ScoredBoxes
from ood_edge.calibrate.evaluation.scored_flaws import MappedImage, ScoredFlaws
from ood_edge.calibrate.limits import lacks_empties
from ood_edge.calibrate.promises import Promise, list_promises
from ood_edge.calibrate.scoring import predict_images
from ood_edge.calibrate.thresholds import find_threshold, groups_needed, with_threshold
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.media.boxes import BoxFiles, open_boxes
from ood_edge.runtime.predictors.decision import DecisionRule
from ood_edge.runtime.predictors.given_boxes import require_calibrated_way
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.predictors.words import Words, words_for
from ood_edge.runtime.results.reasons import Evidence, review_reasons
from ood_edge.runtime.results.row import Guess, Reason, Result
from ood_edge.runtime.storage import StrPath

OTHER_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True, kw_only=True)
class ScoredSet:
    """From `images` on, lists and arrays have one entry an image."""

    bundle_name: str
    bundle_id: str
    classifier_id: str | None
    card: ModelCard
    classes: list[str]
    """Every label that can be right."""
    broad_classes: list[str]
    """Those of `classes` that only a pair's detector gives, such as `animal`."""
    policy: Policy
    promises: dict[str, Promise]
    limits: Limits
    event_limits: Limits | None
    review_rate: float
    """The one in force, which is not the policy's if `--catch` overruled that."""
    graph: str
    backend: str
    calibration_groups: int
    lacks_empties: bool = False
    thresholds: dict[str, float]
    """For each score, the threshold that it would get under the policy."""
    rate_thresholds: dict[float, float]
    """The deciding score's, at the calibrated rate and those of `OTHER_RATES` within reach."""
    cautions: list[str]
    """Why these images may be no fair test."""
    images: list[ScannedImage]
    contents: np.ndarray
    """`known` or `unknown`. A frame with boxes can also hold `both`."""
    predictions: list[Prediction]
    """Without their features and flaw maps."""
    evidence: list[Evidence]
    mapped: list[MappedImage] = field(default_factory=list)
    """Empty if the model gives no flaw map."""
    pixels: PixelCounts = field(default_factory=PixelCounts)
    """Of all the images together."""

    @property
    def words(self) -> Words:
        return words_for(self.card)

    @cached_property
    def known(self) -> np.ndarray:
        return self.contents == "known"

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique([image.group for image in self.images], return_inverse=True)[1]

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return {
            name: np.array([prediction.scores[name] for prediction in self.predictions])
            for name in self.thresholds
        }

    @property
    def score(self) -> np.ndarray:
        return self.scores[self.policy.score]

    @property
    def threshold(self) -> float:
        return self.thresholds[self.policy.score]

    def reasons_at(self, threshold: float) -> list[tuple[Reason, ...]]:
        """Why `run` would send each image to review, if it had this threshold."""
        limits = msgspec.structs.replace(self.limits, threshold=threshold)
        return [review_reasons(one, limits) for one in self.evidence]

    @cached_property
    def _reasons(self) -> list[tuple[Reason, ...]]:
        return self.reasons_at(self.threshold)

    def row(self, index: int) -> Result:
        """As much of the row that `run` would write as an event's call needs."""
        blank = Result(
            id=str(index),
            source=None,
            root=None,
            status="review" if self.review[index] else "accept",
            threshold=self.threshold,
            processed_at="",
            event_limits=self.event_limits,
            bundle_id=self.bundle_id,
            calibration_id="",
            backend=self.backend,
            graph=self.graph,
        )
        row = self.predictions[index].fill(blank, self.policy.score, self.images[index].size_wh)
        return msgspec.structs.replace(row, reasons=self._reasons[index])

    @cached_property
    def review(self) -> np.ndarray:
        return np.array([bool(reasons) for reasons in self._reasons])

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return np.array(["unfamiliar" in reasons for reasons in self._reasons])

    @cached_property
    def doubted(self) -> np.ndarray:
        """Sent to review at any threshold."""
        return np.array([reasons not in ((), ("unfamiliar",)) for reasons in self._reasons])

    @cached_property
    def boxes(self) -> ScoredBoxes | None:
        """None if the frame's label is what counts, as for a model that finds animals."""
        if self.predictions[0].boxes is None or self.predictions[0].guesses:
            return None
        samples = [image.sample for image in self.images]
        cut_off = self.policy.min_confidence or 0
        return ScoredBoxes(self.predictions, samples, self.classes, self.broad_classes, cut_off)

    @property
    def can_mislabel(self) -> bool:
        """With one class and no boxes, accuracy says nothing."""
        return self.boxes is not None or len(self.classes) > 1

    def guesses(self, index: int) -> list[Guess]:
        """The labels that `run` would give: the whole image's, or one for each box."""
        prediction = self.predictions[index]
        return list(prediction.guesses[:1]) or [label.best for label in prediction.box_labels]

    def said(self, index: int) -> list[str]:
        if not self.words.has_labels:
            return self.classes
        return [guess.label for guess in self.guesses(index)]

    @cached_property
    def labels_given(self) -> np.ndarray:
        """How many labels the model gave: one, or one for each box that counts."""
        return self.boxes.count_given() if self.boxes else np.ones(len(self.images), int)

    @cached_property
    def labels_right(self) -> np.ndarray:
        if self.boxes:
            return self.boxes.count_right()
        pairs = ((self.said(i)[0], image.sample.label) for i, image in enumerate(self.images))
        same = [not differ(*pair) for pair in pairs]
        return (np.array(same) & self.known).astype(int)

    @cached_property
    def labels_wanted(self) -> np.ndarray:
        """How many labels a perfect model would give: one for each known thing."""
        return self.boxes.count_objects() if self.boxes else self.known.astype(int)

    @cached_property
    def is_wrong(self) -> np.ndarray:
        """It holds something unknown, or got a wrong label, or lacks a right one."""
        most = np.maximum(self.labels_given, self.labels_wanted)
        return ~self.known | (self.labels_right < most)


def score_set(
    bundle: Bundle,
    data: StrPath,
    unknown: StrPath | None,
    backend: str,
    boxes: BoxFiles | None = None,
) -> ScoredSet:
    bundle.require_trained("evaluate")
    calibration = bundle.calibration()
    policy, groups = calibration.policy, calibration.units
    require_calibrated_way(bundle, policy, bool(boxes))
    test = read_test_images(bundle, policy, data, unknown, open_boxes(boxes))
    model, record = load_calibrated(bundle, calibration, backend, every_score=True)
    flaws = ScoredFlaws(test.images, test.contents)
    with model:
        predictions = [
            replace(prediction, features=np.zeros(0))  # They would fill most of the memory.
            for prediction in flaws.take_maps(
                predict_images(model, policy, test.images, LOWEST_CONFIDENCE)
            )
        ]
    rule = DecisionRule(bundle, calibration, record, pass_rule=None)
    evidence = [
        rule.evidence(prediction, image.size_wh)
        for prediction, image in zip(predictions, test.images, strict=True)
    ]

    group_count = len(set(groups))
    rates = {rate for rate in OTHER_RATES if groups_needed(rate, policy.confidence) <= group_count}
    by_rate = {
        rate: find_threshold(record.scores[policy.score], groups, rate, policy.confidence)
        for rate in rates | {policy.review_rate}
    }
    by_rate[calibration.rate_in_force(record)] = record.threshold
    deciding = [one.score for one in evidence]
    cautions = test.cautions + spot_calibration_images(test.images, deciding, calibration, record)
    cautions += spot_catch_samples(test.images, calibration)
    if model.graph.pruned:
        cautions.append(
            f"These figures are for a pruned graph, which runs only while `{policy.score}` "
            "decides. To choose among the scores, evaluate a bundle exported with --no-prune."
        )
    return ScoredSet(
        bundle_name=bundle.path.resolve().name,
        bundle_id=bundle.manifest.id,
        classifier_id=bundle.classifier_id,
        card=bundle.model,
        classes=test.classes,
        broad_classes=test.broad_classes,
        policy=policy,
        promises=list_promises(calibration, record),
        limits=rule.limits,
        event_limits=rule.event_limits,
        review_rate=calibration.rate_in_force(record),
        graph=model.graph.file,
        backend=model.backend.name,
        calibration_groups=group_count,
        lacks_empties=lacks_empties(bundle.model, calibration),
        thresholds={
            name: with_threshold(record, calibration, name).threshold
            for name in predictions[0].scores
        },
        rate_thresholds=dict(sorted(by_rate.items())),
        cautions=cautions,
        images=test.images,
        contents=np.array(test.contents),
        predictions=predictions,
        evidence=evidence,
        mapped=flaws.images,
        pixels=flaws.pixels,
    )
