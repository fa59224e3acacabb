import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import Bundle, Scorer
from ood_edge.runtime.predictors.stored_scores import StoredScores
from tests.support import another_score, draw, encode


def score(any_kind, **options):
    folder, classifier, data = any_kind
    jpeg = encode(draw("red", np.random.default_rng(1)), "JPEG")
    damaged = jpeg[:-2] + b"\x55" * 9000 + jpeg[-2:]
    with Scorer(folder, classifier=classifier, backend="cpu", **options) as scorer:
        rows = list(scorer.score_many([data / "test", data / "unknown", damaged, b"no image"]))
        return rows, StoredScores(scorer.bundle, scorer.calibration, scorer.pass_rule)


@pytest.mark.parametrize(("before", "after"), [(0.05, 0.4), (0.4, 0.05)])
def test_judging_again_equals_scoring_afresh(any_kind, before, after):
    folder, classifier, _ = any_kind
    calibrate(folder, None, CalibrationOptions(before), classifier=classifier)
    classes = Bundle.open(folder).model.classes
    old, _ = score(any_kind, pass_classes=classes[-2:-1])
    labels_matter = classifier or Bundle.open(folder).model.kind == "classifier"
    options = CalibrationOptions(after, review_below=0.9 if labels_matter else None)
    calibrate(folder, None, options, classifier=classifier)
    fresh, stored = score(any_kind, pass_classes=classes[-1:])

    assert [row.status for row in old] != [row.status for row in fresh]
    for was, expected in zip(old, fresh, strict=True):
        looks = was.looks if expected.status == "review" else None
        flaws = was.flaws if expected.status == "review" else expected.flaws
        for row in (was, replace(was, scoring_id=None)):
            assert stored.fits(row)
            assert stored.judge(row) == replace(
                expected, processed_at=was.processed_at, looks=looks, flaws=flaws
            )


def test_scores_that_were_made_otherwise_do_not_fit(any_kind):
    folder, classifier, _ = any_kind
    (row, *_), stored = score(any_kind)
    assert stored.fits(row)
    for field in ("bundle_id", "classifier_id", "graph", "backend"):
        assert not stored.fits(replace(row, **{field: "another"}))
    assert not stored.fits(replace(row, scoring_id=None, threshold=row.threshold + 1e-9))

    options = CalibrationOptions(score=another_score(folder))
    calibration = calibrate(folder, None, options, classifier=classifier)
    assert not StoredScores(Bundle.open(folder, classifier), calibration, None).fits(row)


def test_older_rows_do_not_fit_once_the_cut_off_has_changed(detector_bundle, parts, tmp_path):
    folder = shutil.copytree(detector_bundle, tmp_path / "bundle")
    with Scorer(folder, backend="cpu") as scorer:
        row = scorer.score(np.zeros((64, 64, 3), np.uint8))
    calibrate(folder, parts / "calibrate", CalibrationOptions(min_confidence=0.9, backend="cpu"))
    calibration = calibrate(folder, None, CalibrationOptions(0.1))
    older = replace(row, scoring_id=None, threshold=calibration.records[0].threshold)
    assert not StoredScores(Bundle.open(folder), calibration, None).fits(older)
