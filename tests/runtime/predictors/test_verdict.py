import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate import CalibrationOptions, calibrate, summarize
from ood_edge.calibrate.data.formats import read_boxed
from ood_edge.runtime import Bundle, Detection, OodEdgeError, Scorer
from ood_edge.runtime.predictors.verdict import give_verdict, make_pass_rule
from ood_edge.runtime.results.row import PassRule
from tests.boxed import draw_frames, write_voc
from tests.runtime.results.test_file import result
from tests.support import ood_edge, rows

LABELS = st.lists(st.sampled_from("abc"), max_size=3)


@given(st.sampled_from(["accept", "review", "error"]), LABELS, LABELS, st.booleans())
def test_nothing_passes_unless_accepted_and_wholly_good(status, shown, good, empty):
    boxes = tuple(Detection((0, 0, 1, 1), label, 1, 0, 1, "accept") for label in shown)
    row = msgspec.structs.replace(result(0, status), detections=boxes)
    verdict = give_verdict(PassRule(tuple(good), empty), row)
    flawless = all(label in good for label in shown) and bool(shown or empty)
    assert (verdict == "pass") == (status == "accept" and flawless)
    assert (verdict == "error") == (status == "error")


def test_a_classifier_on_a_line(bundle, photos, tmp_path):
    (tmp_path / "cut.jpg").touch()
    sources = (photos / "test", photos / "unknown", tmp_path / "cut.jpg")
    done = ood_edge("run", bundle, *sources, "--pass-class", "GREEN", "--pass-class", "blue")
    seen = {(row["source"].split("/")[-2], row["verdict"]) for row in rows(done.stdout)}
    assert {pair for pair in seen if pair[1] != "review"} == {
        ("green", "pass"),
        ("blue", "pass"),
        ("red", "reject"),
        (tmp_path.name, "error"),
    }
    assert ("stripes", "review") in seen
    assert "Verdicts: " in done.stderr


def test_a_detector_passes_good_parts_only(detector_bundle, parts):
    samples = read_boxed(parts / "test", "evaluate")
    with Scorer(detector_bundle, backend="cpu", pass_empty=True) as scorer:
        passed = np.array([scorer.score(sample.path).verdict == "pass" for sample in samples])
        assert scorer.score(b"", part_id="A-17").part_id == "A-17"
    good = np.array([not sample.boxes for sample in samples])
    assert passed[good].mean() > 0.7
    assert passed[~good].mean() < 0.05


def test_a_blind_detector_passes_defects_only_if_its_promises_are_off(
    detector_bundle, parts, tmp_path
):
    copy = shutil.copytree(detector_bundle, tmp_path / "bundle")
    defective = [s.path for s in read_boxed(parts / "calibrate", "calibrate") if s.boxes]

    def passed():
        with Scorer(copy, backend="cpu", pass_empty=True) as blind:
            share = np.mean([row.verdict == "pass" for row in blind.score_many(defective)])
        assert summarize(copy).calibration.workload.objects_unseen == share
        return share

    calibrate(copy, parts / "calibrate", CalibrationOptions(min_confidence=1, backend="cpu"))
    assert passed() == 0
    calibrate(copy, options=CalibrationOptions(max_error=1, max_miss=0.3))
    assert 0 < passed() <= 0.3
    calibrate(copy, options=CalibrationOptions(max_miss=1))
    assert passed() > 0.8


def test_pass_empty_needs_good_parts_in_training_and_calibration(detector_bundle, tmp_path):
    copy = shutil.copytree(detector_bundle, tmp_path / "bundle")
    defective = write_voc(tmp_path / "data", draw_frames(("red",), 20, seed=60, least=1))
    calibration = calibrate(copy, defective, CalibrationOptions(backend="cpu"))
    with pytest.raises(OodEdgeError, match="calibrated on no defect-free frame"):
        Scorer(copy, pass_empty=True)
    opened, change = Bundle.open(copy), msgspec.structs.replace
    card = change(opened.model, detector=change(opened.model.detector, background_frames=0))
    untaught = replace(opened, manifest=change(opened.manifest, model=card))
    with pytest.raises(OodEdgeError, match="trained on no defect-free frame"):
        make_pass_rule(untaught, calibration, (), True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"pass_classes": ["good"]}, "Choose from: blue"), ({"pass_empty": True}, "is a classifier")],
)
def test_a_rule_that_cannot_apply_is_refused(bundle, options, cause):
    with pytest.raises(OodEdgeError, match=cause):
        Scorer(bundle, **options)
