"""Adding approved parts to a model of good parts."""

import shutil

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, approve, calibrate, summarize
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from tests.good_parts import draw_washer, save_washers
from tests.in_process import ood_edge_here

STAMP, BLUE = (52, 12, 64, 24), (30, 60, 220)


def stamped(seed):
    return draw_washer(seed, STAMP, BLUE)


@pytest.fixture(scope="module")
def new_lot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lot")
    for seed in range(12):
        Image.fromarray(stamped(seed)).save(folder / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def approved(good_parts_bundle, new_lot, tmp_path_factory):
    folder = tmp_path_factory.mktemp("approved") / "bundle"
    return folder, ood_edge_here("approve", good_parts_bundle, new_lot, "-o", folder)


def score(bundle, images):
    with Scorer(bundle, backend="cpu") as scorer:
        return list(scorer.score_many(images))


def test_the_approved_parts_pass_and_bad_ones_are_still_stopped(
    good_parts_bundle, approved, new_lot, washers
):
    folder, printed = approved
    assert {row.status for row in score(good_parts_bundle, new_lot)} == {"review"}
    assert {row.status for row in score(folder, new_lot)} == {"accept"}
    assert {row.status for row in score(folder, washers / "unknown")} == {"review"}
    assert "Of these 12 parts" in printed
    more = [stamped(seed) for seed in range(700, 720)]
    before, after = ([r.ood_score for r in score(b, more)] for b in (good_parts_bundle, folder))
    assert np.median(after) < np.median(before) / 3


def test_no_score_rises_and_the_graphs_and_thresholds_stay(good_parts_bundle, approved, washers):
    bundles = Bundle.open(good_parts_bundle), Bundle.open(approved[0])
    before, after = (score(one, [washers / "test", washers / "unknown"]) for one in bundles)
    for old, new in zip(before, after, strict=True):
        assert new.ood_score <= old.ood_score + 1e-4
        assert (new.threshold, new.graph) == (old.threshold, old.graph)
        assert new.bundle_id != old.bundle_id
    old_sums, new_sums = (one.manifest.checksums for one in bundles)
    assert not [name for name in old_sums if old_sums[name] != new_sums[name] and "onnx" in name]


def test_approved_parts_never_calibrate(approved, new_lot, washers, tmp_path):
    data = shutil.copytree(washers / "calibrate", tmp_path / "data")
    shutil.copytree(new_lot, data / "good", dirs_exist_ok=True)
    with pytest.raises(OodEdgeError, match="used in training"):
        calibrate(shutil.copytree(approved[0], tmp_path / "bundle"), data)


def test_a_catch_is_proved_again(good_parts_bundle, new_lot, washers, tmp_path):
    folder, bad = shutil.copytree(good_parts_bundle, tmp_path / "bundle"), washers / "unknown"
    calibrate(folder, None, CalibrationOptions(catch=0.8), unknown=bad)
    with pytest.raises(OodEdgeError, match="again with --unknown"):
        approve(folder, new_lot / "0.png", tmp_path / "new")
    approve(folder, new_lot / "0.png", tmp_path / "new", unknown=bad)
    assert summarize(tmp_path / "new").calibration.unknown.caught == 12
    assert Bundle.open(tmp_path / "new").calibration().policy.catch == 0.8


def test_images_that_are_filed_as_defects_are_never_approved(good_parts_bundle, tmp_path):
    bad = save_washers(tmp_path / "sorted/stain", range(3), flawed=True)
    with pytest.raises(OodEdgeError, match="filed under stain"):
        approve(good_parts_bundle, bad.parent, tmp_path / "new")
    save_washers(tmp_path / "sorted/Good", range(900, 902))
    assert len(approve(good_parts_bundle, bad.parent, tmp_path / "new").parts) == 2
    assert {row.status for row in score(tmp_path / "new", bad)} == {"review"}


def test_what_cannot_be_approved_writes_nothing(good_parts_bundle, bundle, new_lot, tmp_path):
    with pytest.raises(OodEdgeError, match="no memory of good parts"):
        approve(bundle, new_lot, tmp_path / "new")
    Image.fromarray(stamped(0)).resize((60, 60)).save(tmp_path / "small.png")
    with pytest.raises(OodEdgeError, match="another size"):
        approve(good_parts_bundle, tmp_path / "small.png", tmp_path / "new")
    (tmp_path / "noise").mkdir()
    for seed in range(60):
        noise = np.random.default_rng(seed).integers(256, size=(10, 15, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((120, 80)).save(tmp_path / f"noise/{seed}.png")
    with pytest.raises(OodEdgeError, match="would still be stopped"):
        approve(good_parts_bundle, tmp_path / "noise", tmp_path / "new")
    assert not (tmp_path / "new").exists()
