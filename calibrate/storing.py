"""Writing a calibration. A camera's own is kept inside the one that serves all the others."""

import dataclasses

from msgspec.structs import replace

from ood_edge.calibrate.limits import with_limits
from ood_edge.runtime.bundle.calibration import CALIBRATION_VERSION, Calibration, Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, require_writable, write_document

MAX_CAMERAS = 200
"""Each adds up to a megabyte to the file, which every run reads."""


def store_calibration(
    bundle: Bundle, calibration: Calibration, earlier: Calibration | None
) -> None:
    if bundle.camera is not None:
        general = _general(bundle)
        _write(bundle, replace(general, cameras=general.cameras | {bundle.camera: calibration}))
    else:
        cameras = _kept_cameras(bundle, calibration.policy, earlier) if earlier else {}
        _write(bundle, replace(calibration, cameras=cameras))


def forget_camera(bundle: StrPath, camera: str, *, classifier: StrPath | None = None) -> None:
    """Take a camera's own thresholds away, so that those of the other cameras serve it too."""
    opened = Bundle.open(bundle, classifier, camera=camera)
    require_own_calibration(opened)
    require_writable(opened.path)
    general = _general(opened)
    others = {name: own for name, own in general.cameras.items() if name != camera}
    _write(opened, replace(general, cameras=others))


def require_own_calibration(bundle: Bundle) -> None:
    """If `bundle` was opened for a camera, that must have thresholds of its own."""
    if bundle.camera is not None:
        bundle.require_trained("set for a camera")
    if bundle.camera is not None and bundle.camera not in (own := _general(bundle).cameras):
        raise OodEdgeError(
            f"The camera {bundle.camera!r} has no thresholds of its own in {bundle.path}. Those "
            f"that do: {', '.join(list(own)[:20]) or 'none'}. To give it some, run "
            f"`{bundle.calibrate_command}` with its labelled frames."
        )


def require_shared_scoring(bundle: Bundle, policy: Policy, earlier: Calibration | None) -> None:
    """One run scores every camera's frames in the same way."""
    if bundle.camera is None:
        # Every score is stored, so the choice of the deciding one may change.
        cameras = earlier.cameras if earlier else {}
        if any(
            replace(c.policy, score=policy.score).scoring != policy.scoring
            for c in cameras.values()
        ):
            raise OodEdgeError(
                "The new settings change the scores, and these cameras have thresholds of their "
                f"own: {', '.join(list(cameras)[:20])}. Remove each with --forget-camera first, "
                "and calibrate it again afterwards."
            )
        return
    general = _general(bundle)
    if not bundle.camera.strip():
        raise OodEdgeError(
            "--camera is empty. Give the `camera` of its rows, or its folder's name."
        )
    if policy.scoring != general.policy.scoring:
        raise OodEdgeError(
            "--score, --min-confidence, --classify and --boxes must be the same for every camera. "
            "Calibrate without --camera to change them."
        )
    if len(general.cameras.keys() | {bundle.camera}) > MAX_CAMERAS:
        raise OodEdgeError(
            f"{bundle.path} has thresholds for {MAX_CAMERAS} cameras, which is the most. Remove "
            "one with --forget-camera, or calibrate a copy of the bundle."
        )


def _general(bundle: Bundle) -> Calibration:
    return dataclasses.replace(bundle, camera=None).calibration()


def _kept_cameras(bundle: Bundle, policy: Policy, earlier: Calibration) -> dict[str, Calibration]:
    if not earlier.cameras:
        return {}
    names = ", ".join(list(earlier.cameras)[:20])
    log.info("These cameras keep their own settings, which only --camera changes: %s.", names)
    return {
        name: with_limits(replace(own, policy=replace(own.policy, score=policy.score)), bundle)
        for name, own in earlier.cameras.items()
    }


def _write(bundle: Bundle, calibration: Calibration) -> None:
    policy = calibration.policy
    # Version 0.1.0 would ignore these, and accept what it should not.
    is_new = policy.max_error or policy.max_miss or calibration.counts_sites or calibration.cameras
    calibration = replace(calibration, format_version=CALIBRATION_VERSION if is_new else 1)
    bundle.calibration_file.parent.mkdir(exist_ok=True)
    write_document(bundle.calibration_file, calibration, indent=None)
