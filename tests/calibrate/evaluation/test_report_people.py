import base64
import io

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate.conversion.people import People
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation.report.gallery import choose_galleries
from tests.calibrate.evaluation.scored_sets import classified


def is_sharp(jpeg):
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))).convert("L"), int)
    return np.abs(np.diff(pixels)).mean() > 5


@pytest.mark.parametrize(
    ("action", "sharp_by_image"),
    [
        ("keep", {0: {True}, 1: {True}, 2: {True}, 4: {True}}),
        ("blur", {0: {True}, 1: {False}, 2: {False}, 4: {False}}),
        ("omit", {0: {True}}),
    ],
)
def test_the_report_can_hide_whoever_the_labels_or_the_model_name(tmp_path, action, sharp_by_image):
    path = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8)).save(path)
    labels_and_groups = [("fox", "a"), ("hiker", "b"), ("dog", "c"), ("hiker", "c"), ("fox", "d")]
    samples = [Sample(str(path), label, group) for label, group in labels_and_groups]
    scored = classified(["dog", "fox", "hiker"], samples, [0, 0, 1, 2, 2], [0] * 5)
    wrong = choose_galleries(scored, People(action, ("hiker",)))["wrong"]
    shown = {card.index: set(map(is_sharp, card.pictures.values())) for card in wrong.cards}
    assert (wrong.count, shown) == (4, sharp_by_image)
