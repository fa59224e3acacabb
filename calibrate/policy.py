"""What the user asks of a calibration, checked against what the model can do."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ood_edge.calibrate.data.samples import label_key
from ood_edge.calibrate.thresholds import check_rates
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.errors import OodEdgeError, require_range
from ood_edge.runtime.predictors.base import REVIEW_RATE
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.progress import log

MAX_ERROR = MAX_MISS = 0.05

# The settings that only some kinds of model have, each with its refusal for the others.
_REFUSALS = {
    "review_below": "--review-below is for classifiers. Use --min-confidence.",
    "min_confidence": "--min-confidence is for detectors. Use --review-below.",
    "classify": "--classify is for a pair. Add --classifier BUNDLE, or leave it out.",
}


@dataclass(frozen=True)
class CalibrationOptions:
    """A setting that is left out stays as the bundle has it. The defaults are a new bundle's."""

    review_rate: float | None = None
    """The most that known frames of a new event may be called `unfamiliar`; by default 0.05."""
    confidence: float | None = None
    """Makes each promise a bound that holds with this probability, not just on average."""
    score: str | None = None
    """The deciding score; by default the one that training chose."""
    review_below: float | None = None
    """Classifiers: a label with less confidence goes to review.

    It turns `max_error` off, and `max_miss` too unless that is given with it.
    """
    min_confidence: float | None = None
    """Detectors: a box with less confidence is dropped. By default, what training chose."""
    backend: str = "auto"
    classify: tuple[str, ...] = ()
    """Pairs: the detector's classes whose boxes go to the classifier. By default, all."""
    on_average: bool = False
    """Takes an earlier `confidence` away again."""
    catch: float | None = None
    """The least share of frames like the `unknown` samples to call `unfamiliar`.

    It can only make the threshold stricter, and then it overrules `review_rate`.
    """
    no_catch: bool = False
    """Takes an earlier `catch` away again. The samples' scores stay."""
    max_error: float | None = None
    """The most that accepted labels may be wrong; by default 0.05. 1 turns it off."""
    max_miss: float | None = None
    """The most that animals or defects may be accepted as empty or good. Likewise."""

    def __post_init__(self) -> None:
        check_rates(*self.first_rates)
        require_range("review-below", self.review_below, 0, 1)
        require_range("min-confidence", self.min_confidence, 0.01, 1)
        if self.on_average and self.confidence is not None:
            raise OodEdgeError("--on-average turns --confidence off. Give only one of them.")
        if self.catch is not None and not 0 < self.catch <= 1:
            raise OodEdgeError(
                f"--catch is {self.catch:g}. Give a share above 0 and at most 1, such as 0.95 for "
                "95%. --no-catch turns it off."
            )
        for option, share in {"max-error": self.max_error, "max-miss": self.max_miss}.items():
            if share is not None and not 0 < share <= 1:
                raise OodEdgeError(
                    f"--{option} is {share:g}. Give a share above 0, such as 0.05 for 5%, or 1 to "
                    "turn it off."
                )
        if self.review_below is not None and self.max_error not in (None, 1):
            log.warning("--review-below overrides --max-error, which is not promised.")
        if self.no_catch and self.catch is not None:
            raise OodEdgeError("--no-catch turns --catch off. Give only one of them.")

    @property
    def first_rates(self) -> tuple[float, float | None]:
        """The `review_rate` and `confidence` that a new bundle gets."""
        return REVIEW_RATE if self.review_rate is None else self.review_rate, self.confidence

    def changes(self) -> dict[str, Any]:
        """The fields of `Policy` that these options set."""
        given = {name: getattr(self, name, None) for name in Policy.__struct_fields__}
        changes = {name: value for name, value in given.items() if value not in (None, ())}
        if self.on_average:
            changes["confidence"] = None
        if self.no_catch:
            changes["catch"] = None
        if self.review_below is not None:
            changes |= {"max_error": None, "max_miss": self.max_miss}
        changes |= {name: None for name in ("max_error", "max_miss") if changes.get(name) == 1}
        return changes

    def require_kind(self, kind: str) -> None:
        for name, refusal in _REFUSALS.items():
            if name in self.changes() and name not in predictor_type(kind).settings:
                raise OodEdgeError(refusal)

    def require_no_label_promises(self) -> None:
        if self.changes().get("max_error") or self.changes().get("max_miss"):
            raise OodEdgeError(
                "--max-error and --max-miss need known defects, and this model knows only good "
                "parts. To limit escapes, use `ood-edge calibrate BUNDLE --unknown BAD_PARTS "
                "--catch 0.95`."
            )


def make_policy(card: ModelCard, options: CalibrationOptions) -> Policy:
    """The policy of a model that has no calibration yet."""
    return _changed(_first_policy(card.kind, card), options, card.kind, card)


def policy_for(bundle: Bundle, options: CalibrationOptions, stored: Policy | None) -> Policy:
    """The `stored` policy, or else the default one, as `options` change it."""
    start = stored or _first_policy(bundle.kind, bundle.model)
    policy = _changed(start, options, bundle.kind, bundle.model)
    return replace(
        policy,
        classify=_spelt_as_classes(policy.classify, bundle),
        classifier_score=bundle.classifier_score(),
    )


def _first_policy(kind: str, card: ModelCard) -> Policy:
    policy = predictor_type(kind).default_policy(card)
    if predictor_type(kind).knows_only_good_parts(card):
        return policy
    return replace(policy, max_error=MAX_ERROR, max_miss=MAX_MISS)


def _changed(policy: Policy, options: CalibrationOptions, kind: str, card: ModelCard) -> Policy:
    options.require_kind(kind)
    policy = replace(policy, **options.changes())
    if predictor_type(kind).knows_only_good_parts(card):
        options.require_no_label_promises()
    require_usable(policy.score, predictor_type(kind).score_names(card), card.unusable_scores)
    return policy


def _spelt_as_classes(names: tuple[str, ...], bundle: Bundle) -> tuple[str, ...]:
    classes = {label_key(name): name for name in bundle.model.classes}
    if strangers := [name for name in names if label_key(name) not in classes]:
        raise OodEdgeError(
            f"--classify {strangers[0]} is not a class of {bundle.path}. Choose from: "
            f"{', '.join(bundle.model.classes[:50])}."
        )
    return tuple(sorted({classes[label_key(name)] for name in names}))


def require_usable(score: str, scores: list[str], unusable: dict[str, str]) -> None:
    if score in unusable:
        raise OodEdgeError(f"--score {score} is refused: {unusable[score]}")
    if score not in scores:
        usable = [name for name in scores if name not in unusable]
        raise OodEdgeError(f"Unknown --score {score!r}. Choose from: {', '.join(usable)}.")
