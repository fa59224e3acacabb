"""Thresholds belong to the way that the animals were found: by the bundle, or in given boxes."""

from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.kinds import predictor_type


def require_takes_boxes(kind: str, name: object) -> None:
    if not predictor_type(kind).takes_finds:
        raise OodEdgeError(
            f"--boxes is for a model that looks at each animal, and {name} is a "
            f"{kind.replace('_', '-')} model. Leave it out, or make one with `ood-edge build DATA "
            "--boxes FILE`."
        )


def require_calibrated_way(bundle: Bundle, policy: Policy, has_boxes: bool) -> None:
    if bundle.model.is_starter:  # It has no thresholds.
        return
    if has_boxes:
        require_takes_boxes(bundle.kind, bundle.path)
    if has_boxes and not policy.boxes:
        raise OodEdgeError(
            f"{bundle.path} was calibrated with its own finder, so its thresholds do not hold for "
            f"--boxes. Leave that out, or first run `{bundle.calibrate_command} --boxes FILE`."
        )
    if policy.boxes and not has_boxes:
        raise OodEdgeError(
            f"{bundle.path} was calibrated with --boxes, so its thresholds do not hold for its own "
            f"finder. Give --boxes FILE, or first run `{bundle.calibrate_command}` without it."
        )
