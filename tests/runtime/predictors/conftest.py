import shutil

import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate


@pytest.fixture(scope="session")
def pair_bundle(once, detector_bundle, bundle, parts):
    """A detector that is calibrated together with `bundle`. Shared, so never change it."""

    def make(folder):
        staged = shutil.copytree(detector_bundle, folder.with_suffix(".new"), dirs_exist_ok=True)
        calibrate(staged, parts / "calibrate", CalibrationOptions(backend="cpu"), classifier=bundle)
        staged.rename(folder)

    return once("pair/bundle", make)


@pytest.fixture(params=["classifier", "detector", "pair"])
def any_kind(request, bundle, detector_bundle, pair_bundle, photos, parts, tmp_path):
    """A copy of a calibrated bundle, its classifier or None, and its folder of data."""
    folder, classifier, data = {
        "classifier": (bundle, None, photos),
        "detector": (detector_bundle, None, parts),
        "pair": (pair_bundle, bundle, parts),
    }[request.param]
    return shutil.copytree(folder, tmp_path / "bundle"), classifier, data
