"""The promises about labels, from the options to the rows."""

import csv
import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from ood_edge.calibrate import CalibrationOptions, calibrate, summarize
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.limits import with_limits
from ood_edge.calibrate.listing import list_images
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.bundle.calibration import BoxRecord
from ood_edge.runtime.predictors.decision import DecisionRule
from ood_edge.runtime.predictors.stored_scores import StoredScores
from ood_edge.runtime.results.event_calls import Answer, event_reasons, pool
from ood_edge.runtime.results.row import Detection, Guess
from ood_edge.runtime.storage import short_hash
from tests.in_process import ood_edge_here

ON_CPU = CalibrationOptions(backend="cpu")


def write_labels(path, files, **columns):
    with path.open("w", newline="") as out:
        rows = zip(files, *columns.values(), strict=True)
        csv.writer(out).writerows([("file", *columns), *rows])
    return path


def with_card(bundle, **changes):
    return Bundle(bundle.path, replace(bundle.manifest, model=replace(bundle.model, **changes)))


def test_they_are_on_until_review_below_overrides_them(bundle_copy):
    def after(*options):
        printed = ood_edge_here("calibrate", bundle_copy, *options)
        calibration = Bundle.open(bundle_copy).calibration()
        policy, limits = calibration.policy, calibration.limits(calibration.records[0])
        assert ("Nothing is promised about how" in printed) == (policy.max_error is None)
        return policy.max_error, policy.max_miss, limits.review_below, calibration.format_version

    assert after() == (0.05, 0.05, 0.5, 2)
    assert after("--max-error", "0.001") == (0.001, 0.05, 2, 2)
    assert after("--review-below", "0.7") == (None, None, 0.7, 1)
    assert after("--review-rate", "0.1") == (None, None, 0.7, 1)
    assert after("--review-below", "0.6", "--max-miss", "0.1") == (None, 0.1, 0.6, 2)
    assert after("--max-error", "0.1", "--max-miss", "1") == (0.1, None, 0.5, 2)


@pytest.mark.parametrize("share", [0, -0.1, 5, float("nan")])
@pytest.mark.parametrize("name", ["max_error", "max_miss"])
def test_a_share_must_be_one(name, share):
    with pytest.raises(OodEdgeError, match=name.replace("_", "-")):
        CalibrationOptions(**{name: share})


def test_a_model_of_good_parts_makes_only_the_first_promise(good_parts_bundle):
    assert list(summarize(good_parts_bundle).calibration.promises) == ["review_rate"]
    with pytest.raises(OodEdgeError, match="--catch"):
        calibrate(good_parts_bundle, options=CalibrationOptions(max_miss=0.01))


def test_a_model_that_is_often_wrong_accepts_nothing(bundle_copy, photos, tmp_path):
    files = sorted((photos / "calibrate").glob("*/*"))[::3]
    labels = ["red" if number % 2 else file.parent.name for number, file in enumerate(files)]
    calibrate(bundle_copy, write_labels(tmp_path / "a.csv", files, label=labels), ON_CPU)
    with Scorer(bundle_copy, backend="cpu") as scorer:
        assert all("low_confidence" in row.reasons for row in scorer.score_many(files[::9]))
    assert "labels never accepted" in ood_edge_here("inspect", bundle_copy)


def test_the_figures_are_those_of_a_run_on_the_same_images(bundle_copy, photos, tmp_path):
    files = sorted((photos / "calibrate").glob("*/*"))
    labels = np.array([file.parent.name for file in files])
    labels[:3], events = "red", np.arange(90) // 3
    data = write_labels(tmp_path / "a.csv", files, label=labels, group=events)
    calibrate(bundle_copy, data, dataclasses.replace(ON_CPU, review_rate=0.1, max_error=0.1))
    with Scorer(bundle_copy, backend="cpu") as scorer:
        rows = list(scorer.score_many(files))
    load = summarize(bundle_copy).calibration.workload

    accepted = np.array([row.status == "accept" for row in rows])
    wrong = np.array([row.label for row in rows]) != labels
    assert load.frames.accepted == pytest.approx(accepted.mean())
    assert load.frames.wrong == pytest.approx(wrong[accepted].mean())
    assert 0 < load.frames.wrong < 0.1

    answers = [Answer(row.top_labels, row.ood_score) for row in rows]
    calls = [event_reasons(pool(answers[n : n + 3]), rows[n].event_limits) for n in range(0, 90, 3)]
    assert load.events.accepted == pytest.approx(np.mean([not reasons for reasons in calls]))
    assert sum("unfamiliar" in reasons for reasons in calls) == 2  # (1 + 2) / (30 + 1) <= 0.1
    assert rows[0].event_limits.threshold < rows[0].threshold


def test_good_parts_wait_until_there_are_enough_defects_to_count_misses_on(bundle, scorer, photos):
    opened = with_card(Bundle.open(bundle), good_classes=["blue", "green"])
    draft = opened.calibration()
    rows = list(scorer.score_many(sorted((photos / "test").glob("*/*"))[::10]))

    def accepted(max_miss):
        asked = replace(draft, policy=replace(draft.policy, max_miss=max_miss))
        calibration = with_limits(asked, opened)
        rule = DecisionRule(opened, calibration, calibration.records[0], None)
        assert rule.event_limits is None
        return {row.label for row in map(rule.judge, rows) if row.status == "accept"}

    assert accepted(0.05) == {"blue", "green", "red"}
    assert accepted(0.02) == {"red"}  # That takes 49, and 30 are red.


def test_a_frame_with_finds_is_judged_by_its_own_label(bundle, scorer, photos):
    opened, draft = Bundle.open(bundle), scorer.calibration
    record, score = draft.records[0], draft.policy.score
    guesses = [[("person", 0.6)]] * 10 + [[("red", 0.9)]] * 50 + [[("empty", 0.8)]] * 30
    record = replace(
        record,
        guesses=guesses,
        confidences=[ranked[0][1] for ranked in guesses],
        boxes=BoxRecord(list(range(60)), {score: record.scores[score][:60]}, None, None),
    )
    images = replace(draft.images, labels=["red"] * 60 + ["blank"] * 30)
    calibration = with_limits(replace(draft, images=images, records=[record]), opened)
    rule = DecisionRule(opened, calibration, calibration.records[0], None)
    row = replace(scorer.score(next((photos / "test").glob("*/*"))), ood_score=-99.0)
    unsure = Guess("red", 0.3)
    find = Detection((0, 0, 1, 1), "red", 0.3, -99, 0, "accept", (unsure,), Guess("animal", 0.2))

    def judged(label, confidence, *finds):
        return rule.judge(replace(row, top_labels=(Guess(label, confidence),), detections=finds))

    assert judged("empty", 0.8).status == "accept"
    assert judged("person", 0.6, find).reasons == ("low_confidence",)
    sure = judged("red", 0.9, find)
    assert (sure.status, sure.detections[0].status) == ("accept", "review")


def test_an_older_row_with_no_box_is_scored_again(detector_bundle, parts):
    with Scorer(detector_bundle, backend="cpu") as scorer:
        rows = scorer.score_many(parts / "test")
        empty = next(row for row in rows if row.detections == ())
    stored = StoredScores(scorer.bundle, scorer.calibration, None)
    assert 1 - scorer.calibration.policy.min_confidence < empty.empty_confidence < 1
    assert stored.fits(empty)
    assert not stored.fits(replace(empty, empty_confidence=None))


@pytest.mark.parametrize(
    ("sites", "learnt", "left_out_by", "is_training_image", "covers"),
    [
        (30, ["elsewhere"], None, False, True),
        (19, ["elsewhere"], None, False, False),
        (30, [], None, False, False),
        (30, ["site 3"], None, False, False),
        (30, ["site 3"], "group", True, False),
        (30, ["site 3"], "site", False, False),
        (30, ["site 3"], "site", True, True),
    ],
)
def test_only_enough_new_sites_cover_a_new_camera(
    bundle, sites, learnt, left_out_by, is_training_image, covers
):
    opened = Bundle.open(bundle)
    hashed = [short_hash([site]) for site in learnt]
    training = replace(opened.model.training, sites=hashed, left_out_by=left_out_by)
    opened, draft = with_card(opened, training=training), opened.calibration()
    seen = min(opened.seen_hashes()) if is_training_image else 0
    images = [
        ScannedImage(
            Sample(f"{n}.jpg", label), str(n), (n, seen), 8, (8, 8), site=f"site {n % sites}"
        )
        for n, label in enumerate(draft.images.labels)
    ]
    listing = list_images(images, draft.policy, opened)
    calibration = with_limits(replace(draft, images=listing), opened)
    assert len(set(calibration.units)) == (sites if covers else 90)
    assert (calibration.records[0].threshold > draft.records[0].threshold) == covers
