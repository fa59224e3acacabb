"""What a calibration remembers: its settings, its doubtful frames and its frames' sizes."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from ood_edge.calibrate import CalibrationOptions, calibrate, summarize
from ood_edge.calibrate.frame_sizes import fixed_sizes
from ood_edge.calibrate.workload import measure_workload
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.predictors.decision import DecisionRule
from tests.support import another_score, draw, ood_edge


def test_settings_stay_until_they_are_changed(any_kind):
    folder, classifier, data = any_kind
    own = {
        "animals": {"review_below": 0.7},
        "classifier": {"review_below": 0.7},
        "detector": {"min_confidence": 0.61},
        "good_parts": {},
        "pair": {"review_below": 0.7, "min_confidence": 0.61, "classify": ("red",)},
    }[Bundle.open(folder, classifier).kind]

    def policy(images, *rates, **options):
        options = CalibrationOptions(*rates, **options)
        return calibrate(folder, images, options, classifier=classifier).policy

    first = policy(data / "calibrate", 0.2, 0.9, score=another_score(folder), **own)
    assert (first.review_rate, first.confidence, first.score) == (0.2, 0.9, another_score(folder))
    assert {name: getattr(first, name) for name in own} == own
    assert policy(None) == first
    assert policy(data / "calibrate", backend="cpu") == first
    assert policy(None, 0.3) == replace(first, review_rate=0.3)
    assert policy(None, on_average=True) == replace(first, review_rate=0.3, confidence=None)


def test_the_command_keeps_them_too(bundle_copy):
    calibrate(bundle_copy, options=CalibrationOptions(0.2, 0.9))
    printed = ood_edge("calibrate", bundle_copy).stdout
    assert "At most 20%" in printed
    assert "with 90% confidence" in printed
    assert "on average" in ood_edge("calibrate", bundle_copy, "--on-average").stdout
    with pytest.raises(OodEdgeError, match="only one"):
        CalibrationOptions(confidence=0.9, on_average=True)


def test_the_workload_is_what_run_sends_to_review(bundle_copy, photos, tmp_path):
    held_out = shutil.copytree(photos / "calibrate", tmp_path / "held-out")
    for file in sorted(held_out.glob("*/*"))[::4]:
        data = file.read_bytes()
        file.write_bytes(data[:-2] + b"\x55" * 9000 + data[-2:])
    calibrate(bundle_copy, held_out, CalibrationOptions(review_below=0, backend="cpu"))
    with Scorer(bundle_copy, backend="cpu") as scorer:
        reasons = [row.reasons for row in scorer.score_many(held_out)]
    shares = summarize(bundle_copy).calibration.workload.per_frame
    assert shares.crowded_or_damaged_only > 0.1
    assert shares.review == pytest.approx(np.mean([bool(one) for one in reasons]))


def test_crowded_frames_count_as_work(detector_bundle):
    calibration = Bundle.open(detector_bundle).calibration()
    everything = list(range(len(calibration.images.names)))
    record = replace(calibration.records[0], crowded=everything)
    workload = measure_workload(["green", "red"], calibration, record)
    assert (workload.per_frame.review, workload.objects_unseen) == (1, 0)


def test_a_line_notices_a_new_camera_and_a_survey_does_not(bundle_copy, photos):
    calibration = calibrate(bundle_copy, photos / "calibrate", CalibrationOptions(backend="cpu"))
    usual = draw("red", np.random.default_rng(1))
    larger = usual.repeat(2, axis=0).repeat(2, axis=1)
    with Scorer(bundle_copy, backend="cpu", pass_classes=["red"]) as line:
        assert line.score(usual).verdict == "pass"
        row = line.score(larger)
        assert (row.verdict, row.reasons) == ("review", ("camera_changed",))
        assert "camera_changed" in line.score(np.rot90(usual)).reasons
    with Scorer(bundle_copy, backend="cpu") as survey:
        assert survey.score(larger).status == "accept"

    bundle, record = survey.bundle, calibration.records[0]
    one_class = replace(bundle.manifest, model=replace(bundle.model, classes=["red"]))
    good_parts = Bundle(bundle.path, one_class)
    assert DecisionRule(good_parts, calibration, record, None).judge(row).status == "review"
    sizeless = replace(calibration, images=replace(calibration.images, sizes_wh=[]))
    assert DecisionRule(good_parts, sizeless, record, row.pass_rule).judge(row).verdict == "pass"


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        ([10] * 20, [10]),
        ([10, 20, 30] * 7, [10, 20, 30]),
        ([10] * 19 + [20], [10, 20]),
        ([10] * 16 + [11, 12, 13], []),
        (list(range(10, 30)) * 3, []),
    ],
)
def test_only_a_few_recurring_sizes_are_fixed(widths, expected):
    images = [
        SimpleNamespace(size_wh=(width, 5), group=str(n), sample=SimpleNamespace(crop=None))
        for n, width in enumerate(widths)
    ]
    assert fixed_sizes(images) == [(width, 5) for width in expected]
