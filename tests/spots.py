"""A stand-in for a model with a flaw map, which finds white spots, and bundles with a region."""

import shutil
from dataclasses import replace

import msgspec
import numpy as np
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import MANIFEST
from ood_edge.runtime.predictors.classifier import Classifier
from ood_edge.runtime.storage import write_document
from tests.support import draw, draw_colours


def find_spots(monkeypatch):
    """Every classifier gets a map that is 9 on white, and calls a frame with any unfamiliar."""
    predict = Classifier.predict

    def with_map(self, pixels, *arguments):
        prediction, is_white = predict(self, pixels, *arguments), pixels.min(axis=2) > 230
        scores = {name: 1e6 if is_white.any() else -1e6 for name in prediction.scores}
        return replace(prediction, flaw_map=np.where(is_white, 9.0, -3.0), scores=scores)

    monkeypatch.setattr(Classifier, "predict", with_map)


def save_part(path, spot=None, seed=0):
    """A red part, 80 by 64, with white from `spot`'s left and top to its right and bottom."""
    pixels = draw("red", np.random.default_rng(1000 + seed)).clip(0, 180)
    if spot:
        pixels[spot[1] : spot[3], spot[0] : spot[2]] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def save_mask(path, spot=(20, 10, 40, 30)):
    mask = Image.new("L", (80, 64))
    mask.paste(255, spot)
    path.parent.mkdir(parents=True, exist_ok=True)
    mask.save(path)
    return path


def with_region(bundle, folder, roi, data=None):
    """A copy of `bundle`, as if it had been trained with `--roi`, and calibrated."""
    if data is None:
        draw_colours(data := folder.with_name("for calibration"), ("red",), 20, seed=77)
    shutil.copytree(bundle, folder)
    manifest = Bundle.open(folder).manifest
    change = msgspec.structs.replace
    card = change(manifest.model, preprocessing=change(manifest.model.preprocessing, roi=roi))
    write_document(folder / MANIFEST, change(manifest, model=card))
    calibrate(folder, data, CalibrationOptions(backend="cpu"))
    return folder
