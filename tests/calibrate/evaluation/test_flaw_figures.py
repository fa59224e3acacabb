import base64
import io
import json
import re
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate import evaluate
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.scored_flaws import ScoredFlaws
from ood_edge.runtime.predictors.prediction import Prediction
from tests.in_process import ood_edge_here
from tests.spots import find_spots, save_mask, save_part, with_region

LEFT, RIGHT = (10, 8, 30, 24), (50, 32, 70, 48)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Laid out as MVTec's. Each bad part has a white spot and a mask, or lacks one."""
    find_spots(monkeypatch)
    root = tmp_path / "sets/line/part"
    save_part(root / "train/red/000.png")
    for number in range(3):
        save_part(root / f"test/red/{number}.png", seed=number + 1)
    bad = {
        "spot/0": (LEFT, LEFT),
        "spot/1": (RIGHT, RIGHT),
        "spot/unmasked": (LEFT, None),
        "dent/0": (LEFT, RIGHT),
        "dent/1": (None, RIGHT),
    }
    for seed, (name, (spot, truth)) in enumerate(bad.items()):
        save_part(root / f"test/{name}.png", spot, seed + 10)
        if truth:
            save_mask(root / f"ground_truth/{name}_mask.png", truth)
    return root


def test_masks_give_figures_in_text_json_and_the_report(bundle, data, tmp_path):
    command = ("evaluate", bundle, data, "--backend", "cpu")
    found = json.loads(ood_edge_here(*command, "--json"))
    flaws = found["flaws"]
    assert (found["known_images"], list(found["by_unknown_class"])) == (3, ["dent", "spot"])
    assert (flaws["masks"], flaws["missing_masks"], flaws["stopped"]) == (4, 1, 3)
    assert flaws["tight"]["value"] == flaws["on_flaw"]["value"] == pytest.approx(2 / 3)
    assert [kind["tight"]["value"] for kind in flaws["by_unknown_class"].values()] == [0, 1]
    assert flaws["median_iou"] > 0.75
    # Two flaws are found, and the other two tie with the sound pixels.
    assert flaws["pixel_auroc"] == pytest.approx((1 + 0.5) / 2, abs=0.02)
    assert flaws["aupro"] == pytest.approx((1 + 0.15) / 2, abs=0.02)
    assert "1 of 5 unknown images had no mask, such as spot/unmasked.png" in str(found["cautions"])

    text = ood_edge_here(*command, "--report", tmp_path / "report.html")
    assert f"4 masks, and 1 missing: pixel AUROC {100 * flaws['pixel_auroc']:.1f}" in text
    assert re.search(r"all +3 +66.7% +66.7%", text)
    page = (tmp_path / "report.html").read_text()
    assert f"AUPRO: {100 * flaws['aupro']:.1f}" in page
    astray = page.split("no tight box on the flaw: 1")[1]
    labelled, tinted = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))).resize((80, 64)), int)
        for jpeg in re.findall('base64,([^"]+)', astray)[:2]
    )
    assert labelled[16, 20].min() > 240 > 200 > tinted[16, 20, 2]
    assert np.abs(labelled - tinted)[56:, :40].max() < 8


def test_bad_parts_count_once_when_they_are_given_twice(bundle, data):
    found = evaluate(bundle, data / "test", data / "test/spot", backend="cpu")
    assert (found.known_images, found.unknown_images, found.flaws.masks) == (3, 5, 4)


def test_masks_of_no_use_are_counted(bundle, data, caplog):
    (data / "ground_truth/spot/0_mask.png").write_bytes(b"torn")
    save_mask(data / "ground_truth/spot/unmasked_mask.png")
    save_mask(data / "ground_truth/dent/0_mask.png", (0, 0, 0, 0))
    found = evaluate(bundle, data, backend="cpu")
    assert (found.flaws.masks, found.flaws.missing_masks, found.flaws.stopped) == (4, 1, 2)
    assert "1 of 5 unknown images had a mask that cannot be read" in caplog.text
    assert "0_mask.png: not an image" in caplog.text
    assert "1 of 5 unknown images had a mask that marks nothing" in caplog.text


def test_flaws_outside_the_region_are_missed_and_said_to_be(bundle, data, tmp_path):
    left_half = with_region(bundle, tmp_path / "left", (0.05, 0, 0.5, 1))
    found = evaluate(left_half, data, backend="cpu")
    assert (found.flaws.outside_region, found.flaws.stopped) == (3, 2)
    assert found.flaws.by_unknown_class["spot"].median_iou > 0.75
    assert found.flaws.aupro == pytest.approx(1 / 4, abs=0.02)
    assert "3 of 5 unknown images had a flaw wholly outside" in str(found.cautions)


def test_what_is_kept_of_an_image_is_small(tmp_path):
    mask, count = save_mask(tmp_path / "mask.png"), 20
    images = [ScannedImage(Sample("", "", mask=str(mask)), "", (0, 0), None, (320, 256))] * count
    flaws = ScoredFlaws(images, ["unknown"] * count)
    random = np.random.default_rng(0)
    maps = (Prediction(flaw_map=random.normal(0, 4, (100, 100))) for _ in images)
    predictions = flaws.take_maps(maps)
    next(predictions)  # Pillow loads its plugins.
    tracemalloc.start()
    kept = list(predictions)
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert all(image.aim for image in flaws.images)
    assert used < 10_000 * len(kept)
