"""Whether a part on a production line may pass."""

from collections.abc import Iterable

from ood_edge.runtime.bundle.calibration import Calibration
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.results.row import PassRule, Result, Verdict


def make_pass_rule(
    bundle: Bundle, calibration: Calibration, classes: Iterable[str], empty: bool
) -> PassRule | None:
    """None if nothing may pass, so that no verdict is wanted."""
    card, labels = bundle.model, bundle.labels(calibration.policy)
    spellings = {name.casefold(): name for name in labels}
    wanted = [classes] if isinstance(classes, str) else list(classes)
    if strangers := [name for name in wanted if name.casefold() not in spellings]:
        raise OodEdgeError(
            f"--pass-class {strangers[0]} is not a class of {bundle.path}. Choose from: "
            f"{', '.join(labels[:50])}."
        )
    background_frames = predictor_type(bundle.kind).background_frames(card)
    if empty and background_frames is None:
        raise OodEdgeError(f"{bundle.path} is a {card.kind}. Use --pass-class, not --pass-empty.")
    if empty and background_frames == 0:
        raise _no_good_parts(bundle, "trained", "Build it again")
    if empty and "" not in calibration.images.labels:
        raise _no_good_parts(bundle, "calibrated", "Calibrate it again")
    chosen = tuple(sorted({spellings[name.casefold()] for name in wanted}))
    return PassRule(chosen, empty) if chosen or empty else None


def _no_good_parts(bundle: Bundle, step: str, remedy: str) -> OodEdgeError:
    return OodEdgeError(
        f"--pass-empty is refused: {bundle.path} was {step} on no defect-free frame, so to it a "
        f"frame with no box is a missed defect. {remedy} with frames of good parts too."
    )


def gravity(verdict: Verdict | None) -> int:
    """A part with several views gets the gravest of their verdicts."""
    return (None, "pass", "review", "reject", "error").index(verdict)


def give_verdict(rule: PassRule, result: Result) -> Verdict:
    """Only an `accept` can pass, and only if all that it shows may pass."""
    if result.status != "accept":
        return result.status
    shown = {result.label} if result.detections is None else {d.label for d in result.detections}
    if not shown:
        return "pass" if rule.empty else "review"
    return "pass" if shown <= set(rule.classes) else "reject"
