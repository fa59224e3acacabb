import shutil

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate, summarize
from ood_edge.runtime import Bundle, OodEdgeError, Scorer


@pytest.fixture
def no_scoring(monkeypatch):
    monkeypatch.setattr(
        "ood_edge.calibrate.records.Model", lambda *_, **__: pytest.fail("a graph was loaded")
    )


@pytest.fixture
def held_out(photos, tmp_path):
    return shutil.copytree(photos / "calibrate", tmp_path / "held-out")


def test_every_graph_is_calibrated_with_the_runtimes_own_scores(bundle, scorer, photos):
    opened = Bundle.open(bundle)
    calibration = opened.calibration()
    assert [record.graph for record in calibration.records] == [
        g.file for g in opened.manifest.graphs
    ]
    scores = [result.ood_score for result in scorer.score_many(photos / "calibrate")]
    assert calibration.records[0].scores[calibration.policy.score] == scores


def test_a_new_rate_rebuilds_nothing(bundle_copy, photos, no_scoring):
    before = Bundle.open(bundle_copy).calibration()
    after = calibrate(bundle_copy, options=CalibrationOptions(review_rate=0.3))
    assert (after.bundle_id, after.images) == (before.bundle_id, before.images)
    assert after.id != before.id
    with Scorer(bundle_copy, backend="cpu") as scorer:
        assert (
            0.15
            < np.mean([r.status == "review" for r in scorer.score_many(photos / "test")])
            < 0.45
        )


@pytest.mark.parametrize("disguise", ["renamed", "metadata edited"])
def test_training_images_are_refused(bundle_copy, photos, held_out, no_scoring, disguise):
    data = (photos / "train/red/IMG_0003.jpg").read_bytes()
    comment = b"\xff\xfe\x00\x05fox" if disguise == "metadata edited" else b""
    (held_out / "red/other.jpg").write_bytes(data[:2] + comment + data[2:])
    with pytest.raises(OodEdgeError, match=r"(?s)1 of the images.*used in training.*other\.jpg"):
        calibrate(bundle_copy, held_out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"review_rate": 0.01}, r"too few groups: 90.*at least 99.*--review-rate 0\.011 "),
        ({"review_rate": 0.02, "confidence": 0.95}, "at least 149"),
        ({"review_rate": 5}, "0.05 for 5%"),
        ({"review_rate": float("nan")}, "between 0 and 1"),
        ({"score": "odin"}, "Choose from: mahalanobis"),
    ],
)
def test_refusals_come_first_and_change_nothing(bundle_copy, held_out, no_scoring, options, cause):
    before = (bundle_copy / "calibration.json").read_bytes()
    with pytest.raises(OodEdgeError, match=cause):
        calibrate(bundle_copy, held_out, CalibrationOptions(**options))
    assert (bundle_copy / "calibration.json").read_bytes() == before


def test_unknown_classes_cannot_calibrate(bundle_copy, photos, no_scoring):
    with pytest.raises(OodEdgeError, match="not trained on: stripes"):
        calibrate(bundle_copy, photos / "unknown")


def test_a_mislabelled_image_and_a_missing_class_are_named(bundle_copy, held_out, photos):
    shutil.rmtree(held_out / "blue")
    (held_out / "red").rename(held_out / "RED")
    Image.open(photos / "unknown/stripes/IMG_0000.jpg").save(held_out / "RED/odd.png")
    calibrate(bundle_copy, held_out)
    workload = summarize(bundle_copy).calibration.workload
    assert workload.missing_classes == ["blue"]
    assert workload.threshold_images[0].name == "RED/odd.png"
    assert workload.per_frame.unfamiliar == pytest.approx(2 / 61)


def test_real_unknowns_separate(bundle, photos):
    evaluation = evaluate(bundle, photos / "test", photos / "unknown")
    report = evaluation.scores[evaluation.deciding_score]
    assert evaluation.accuracy == 1
    assert report.auroc > 0.99
    assert report.unknown_flagged == 1
    assert report.known_flagged < 0.15


def test_known_images_passed_off_as_unknown_score_at_chance(bundle, photos):
    scores = evaluate(bundle, photos / "test", photos / "more-test").scores
    assert "cae" in scores
    for name, report in scores.items():
        assert report.auroc == pytest.approx(0.5, abs=0.1), name


def test_training_images_cannot_be_evaluated(bundle, photos):
    with pytest.raises(OodEdgeError, match="used in training"):
        evaluate(bundle, photos / "train")
