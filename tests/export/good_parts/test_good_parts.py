"""From a folder of good parts to a bundle that stops bad ones, and says where the flaw is."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ood_edge.calibrate import calibrate, evaluate
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.scan import scan
from ood_edge.export import GoodPartsOptions, build, train_classifier
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.kinds import settle_options
from ood_edge.export.patches import learning
from ood_edge.export.patches.sights import fit_grids
from ood_edge.export.training.images import Dataset
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from tests.good_parts import draw_washer, save_washers, stain_of


@pytest.fixture(scope="module")
def scorer(good_parts_bundle):
    with Scorer(good_parts_bundle, backend="cpu") as scorer:
        yield scorer


def test_one_class_gives_this_kind_with_every_image_and_the_frames_shape(good_parts_bundle):
    bundle = Bundle.open(good_parts_bundle)
    assert (bundle.kind, bundle.model.training.train_counts) == ("good_parts", {"good": 40})
    assert len(bundle.calibration().images.names) == 40
    width, height = bundle.model.preprocessing.size_wh
    assert width / height == pytest.approx(1.5, abs=0.15)
    assert {(graph.target, graph.precision) for graph in bundle.manifest.graphs} == {
        ("cpu", "int8"),
        ("cpu", "fp32"),
        ("gpu", "fp16"),
    }
    graphs = {name for name in bundle.manifest.checksums if name.endswith(".onnx")}
    assert graphs == {"memory.onnx", *(graph.file for graph in bundle.manifest.graphs)}


def test_a_stain_is_stopped_and_boxed(scorer):
    for number in range(12):
        left, top, right, bottom = stain = stain_of(number)
        row = scorer.score(draw_washer(500 + number, stain))
        assert (row.status, row.reasons, row.confidence) == ("review", ("unfamiliar",), None)
        x0, y0, x1, y1 = row.flaws[0].xyxy_px
        assert x0 < (left + right) / 2 < x1
        assert y0 < (top + bottom) / 2 < y1
        assert (x1 - x0) * (y1 - y0) < 6 * (right - left) * (bottom - top)
        assert row.flaws[0].score == pytest.approx(row.ood_score, abs=0.01)


def test_new_good_parts_pass_at_the_promised_rate_and_have_no_flaws(scorer):
    rows = list(scorer.score_many(draw_washer(seed) for seed in range(1000, 1100)))
    passed = [row for row in rows if row.status == "accept"]
    assert len(passed) >= 88
    assert {(row.label, row.flaws) for row in passed} == {("good", ())}


def test_a_training_image_calibrates_as_a_new_one_would(scorer, washers):
    left_out = scorer.calibration.records_of(scorer.model.graph.file, "cpu")[0]
    learnt, new = (
        np.median([row.ood_score for row in scorer.score_many(washers / part)])
        for part in ("train", "test")
    )
    assert learnt + 0.5 < new < np.median(left_out.scores["fused"]) + 0.5


def test_a_copy_in_another_format_is_left_out_too(good_parts_bundle, washers, tmp_path):
    (tmp_path / "good").mkdir()
    for file in (washers / "train/good").iterdir():
        Image.open(file).save(tmp_path / "good" / f"{file.stem}.bmp")
    first, second = (
        evaluate(good_parts_bundle, data, washers / "unknown").scores["fused"]
        for data in (washers / "train", tmp_path)
    )
    assert first == second
    assert first.auroc == 1


def test_the_training_folder_calibrates_again(good_parts_bundle, washers, tmp_path):
    before = Bundle.open(good_parts_bundle).calibration()
    after = calibrate(shutil.copytree(good_parts_bundle, tmp_path / "bundle"), washers / "train")
    assert [r.threshold for r in after.records] == [r.threshold for r in before.records]


def test_train_gives_it_too_and_only_so_many_images_are_learnt(
    washers, good_parts_options, tmp_path, monkeypatch
):
    monkeypatch.setattr(learning, "MOST_IMAGES", 25)
    trained = train_classifier(washers / "train", tmp_path / "out", good_parts_options)
    loaded = Checkpoint.load(tmp_path / "out")
    assert (loaded.card.kind, loaded.card.training.train_counts) == ("good_parts", {"good": 25})
    assert len(loaded.model.known_images) == 40
    for name, value in trained.model.state_dict().items():
        assert value.equal(loaded.model.state_dict()[name])


@given(st.integers(8, 20_000), st.integers(8, 20_000))
def test_any_frame_gets_about_the_same_number_of_patches_in_its_own_shape(width, height):
    for (rows, columns), side in zip(fit_grids((width, height), 448), (56, 16), strict=True):
        assert rows * columns == pytest.approx(side**2, rel=0.05)
        if max(width / height, height / width) < side**2 / 30:
            assert abs(math.log(columns / rows * height / width)) < 0.25


def test_what_needs_several_classes_or_one_is_refused(
    washers, photos, good_parts_options, tmp_path
):
    dataset = Dataset("washers", scan(read_samples(washers / "train")))
    for changed in ({"preset": "paper"}, {"recipe": "full"}):
        with pytest.raises(OodEdgeError, match="ne class"):
            settle_options(replace(good_parts_options, **changed), dataset)
    crops = replace(good_parts_options, crops=True)
    assert settle_options(crops, dataset) is crops
    with pytest.raises(OodEdgeError, match=r"blue, green, red.*only the good parts"):
        build(photos / "calibrate", tmp_path / "bundle", GoodPartsOptions())


def test_too_few_parts_are_refused_before_any_work(good_parts_options, tmp_path):
    save_washers(tmp_path / "data/good", range(12))
    with pytest.raises(OodEdgeError, match=r"too few groups.*at least 19"):
        build(tmp_path / "data", tmp_path / "bundle", good_parts_options)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
