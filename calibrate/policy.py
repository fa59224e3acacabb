"""What the user asks of a calibration, checked against what the model can do."""

from dataclasses import dataclass, replace

import msgspec

from ood_edge.calibrate.data.samples import label_key
from ood_edge.calibrate.thresholds import check_rates
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError, require_range

REVIEW_BELOW = 0.5


@dataclass(frozen=True)
class CalibrationOptions:
    review_rate: float = 0.05
    """The most that known frames of a new event may be called `unfamiliar`."""
    confidence: float | None = None
    """Makes `review_rate` a bound that holds with this probability, not just on average."""
    score: str | None = None
    """The deciding score; by default the one that training chose."""
    review_below: float | None = None
    """Classifiers: a label with less confidence (by default 0.5) goes to review."""
    min_confidence: float | None = None
    """Detectors: a box with less confidence is dropped. By default, what training chose."""
    backend: str = "auto"
    classify: tuple[str, ...] = ()
    """Pairs: the detector's classes whose boxes go to the classifier. By default, all."""

    def __post_init__(self) -> None:
        check_rates(self.review_rate, self.confidence)
        require_range("review-below", self.review_below, 0, 1)
        require_range("min-confidence", self.min_confidence, 0.01, 1)

    def require_kind(self, kind: str) -> None:
        if kind == "detector" and self.review_below is not None:
            raise OodEdgeError("--review-below is for classifiers. Use --min-confidence.")
        if kind == "classifier" and self.min_confidence is not None:
            raise OodEdgeError("--min-confidence is for detectors. Use --review-below.")


def make_policy(card: ModelCard, options: CalibrationOptions) -> Policy:
    options.require_kind(card.kind)
    score = options.score or card.default_score
    require_usable(score, card.all_scores, card.unusable_scores)
    rates = options.review_rate, options.confidence
    if card.detector:
        return Policy(score, *rates, 0, options.min_confidence or card.detector.min_confidence)
    return Policy(
        score, *rates, REVIEW_BELOW if options.review_below is None else options.review_below
    )


def policy_for(bundle: Bundle, options: CalibrationOptions) -> Policy:
    """`make_policy` for a bundle, which may be a pair."""
    if (classifier := bundle.classifier) is None:
        if options.classify:
            raise OodEdgeError(
                "--classify is for a pair. Add --classifier BUNDLE, or leave it out."
            )
        return make_policy(bundle.model, options)
    classes = {label_key(name): name for name in bundle.model.classes}
    if strangers := [name for name in options.classify if label_key(name) not in classes]:
        raise OodEdgeError(
            f"--classify {strangers[0]} is not a class of {bundle.path}. Choose from: "
            f"{', '.join(bundle.model.classes[:50])}."
        )
    # Pruning was checked for the default score only.
    may_choose = classifier.is_calibrated and not any(g.pruned for g in classifier.manifest.graphs)
    own = classifier.calibration().policy.score if may_choose else None
    return msgspec.structs.replace(
        make_policy(bundle.model, replace(options, review_below=None)),
        review_below=REVIEW_BELOW if options.review_below is None else options.review_below,
        classify=tuple(sorted({classes[label_key(name)] for name in options.classify or classes})),
        classifier_score=own or classifier.model.default_score,
    )


def require_usable(score: str, scores: list[str], unusable: dict[str, str]) -> None:
    if score in unusable:
        raise OodEdgeError(f"--score {score} is refused: {unusable[score]}")
    if score not in scores:
        usable = [name for name in scores if name not in unusable]
        raise OodEdgeError(f"Unknown --score {score!r}. Choose from: {', '.join(usable)}.")
