import csv
import json
import shutil

import msgspec
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, roc_auc_score

from ood_edge.calibrate import CalibrationOptions, DetectorEvaluation, calibrate, evaluate
from ood_edge.calibrate.data.formats import read_boxed
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation import measure
from ood_edge.cli.text.evaluations import describe_evaluation
from ood_edge.runtime import Scorer
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import MANIFEST
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.classifier import Classifier
from ood_edge.runtime.storage import write_document
from tests.boxed import draw_frames, write_voc
from tests.calibrate.evaluation.scored_sets import classified, detected, random_set
from tests.support import ood_edge


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, head, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([head.split(","), *rows])
    return path


def assert_run_agrees(bundle, rows):
    with Scorer(bundle, backend="cpu") as scorer:
        results = [scorer.score(row["file"]) for row in rows]
    assert [row["status"] for row in rows] == [result.status for result in results]
    return results


def test_the_scores_file_holds_what_run_says(bundle_copy, photos, tmp_path):
    calibrate(bundle_copy, options=CalibrationOptions(review_below=0.9999999))
    path = tmp_path / "scores.csv"
    evaluation = evaluate(
        bundle_copy, photos / "test", photos / "unknown", scores=path, backend="cpu"
    )
    rows = read_rows(path)
    results = assert_run_agrees(bundle_copy, rows)
    assert ("low_confidence",) in [result.reasons for result in results]
    deciding = [float(row[f"score_{evaluation.deciding_score}"]) for row in rows]
    assert deciding == [result.ood_score for result in results]
    for name, report in evaluation.scores.items():
        values = [float(row[f"score_{name}"]) for row in rows]
        unknown = [row["kind"] == "unknown" for row in rows]
        assert report.auroc == pytest.approx(roc_auc_score(unknown, values))


def test_frames_from_another_camera_are_work_for_a_good_parts_model(
    bundle_copy, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(Classifier, "knows_only_good_parts", classmethod(lambda *_: True))
    calibrate(bundle_copy, photos / "calibrate", CalibrationOptions(backend="cpu"))
    (tmp_path / "larger/red").mkdir(parents=True)
    for path in sorted((photos / "test/red").iterdir())[:5]:
        Image.open(path).resize((160, 128)).save(tmp_path / "larger/red" / path.name)
    evaluation = evaluate(
        bundle_copy, tmp_path / "larger", scores=tmp_path / "s.csv", backend="cpu"
    )
    results = assert_run_agrees(bundle_copy, read_rows(tmp_path / "s.csv"))
    assert ("camera_changed",) in [result.reasons for result in results]
    assert evaluation.review_work.count == 5


def test_each_setting_is_what_calibrating_at_that_rate_gives(bundle_copy, photos):
    setting = evaluate(bundle_copy, photos / "test").settings[-1]
    calibrate(bundle_copy, options=CalibrationOptions(setting.review_rate))
    known = evaluate(bundle_copy, photos / "test").known
    assert setting.known_review == known.sent_to_review / known.images > 0.05


def test_the_command_on_a_detector(detector_bundle, parts, tmp_path):
    page, table = tmp_path / "new/report.html", tmp_path / "scores.csv"
    done = ood_edge(
        *("evaluate", detector_bundle, parts / "test", "--unknown", parts / "unknown/JPEGImages"),
        *("--json", "--report", page, "--scores", table, "--backend", "cpu"),
    )
    evaluation = msgspec.convert(json.loads(done.stdout), DetectorEvaluation)
    assert evaluation.unknown.review.value >= 0.95
    assert evaluation.frame_scores[evaluation.deciding_score].auroc == pytest.approx(
        evaluation.frame_auroc
    )
    assert evaluation.map50 > evaluation.map50_95 > 0.3
    assert_run_agrees(detector_bundle, read_rows(table))
    assert "were found and rightly named" in page.read_text(encoding="utf-8")


def test_a_classifiers_figures_from_known_values():
    cat, dog = Sample("1", "cat", "burst", "north"), Sample("2", "dog", site="south")
    samples = [cat, cat, cat, dog, Sample("3", "dog", site="south"), *[Sample("4", "fox")] * 4]
    scored = classified(
        ["cat", "dog", "elk"],
        samples,
        guesses=[0, 0, 1, 1, 0, 1, 1, 0, 0],
        scores=[0, 0, 2, 0, 0, 0, 0, 2, 0],
        unsure=[8],
    )
    evaluation = measure(scored)
    assert evaluation.accuracy == 3 / 5
    assert evaluation.accuracy_accepted.value == 3 / 4
    assert evaluation.accuracy_accepted_with_unknown.value == 3 / 6
    assert evaluation.scores["s"].known_flagged == 1 / 5
    assert evaluation.known.unfamiliar.value == pytest.approx(1 / 9)
    assert (
        evaluation.by_class["cat"].unfamiliar.value
        == evaluation.by_site["north"].unfamiliar.value
        == 1 / 3
    )
    assert evaluation.by_site["south"].accuracy == 1 / 2
    fox = evaluation.by_unknown_class["fox"]
    assert (fox.unfamiliar, fox.review.value, fox.taken_for) == (1 / 4, 2 / 4, "dog")
    assert any("No known image shows elk" in caution for caution in evaluation.cautions)
    assert any("only 1 group " in caution for caution in evaluation.cautions)


def test_the_confusion_matrix_agrees_with_scikit_learn():
    classes = list("abcd")
    scored = random_set(classes, 300, unknown=0)
    evaluation = measure(scored).confusion
    expected = confusion_matrix(
        [image.sample.label for image in scored.images], [scored.said(i)[0] for i in range(300)]
    )
    assert [[evaluation[truth].get(guess, 0) for guess in classes] for truth in classes] == (
        expected.tolist()
    )


def test_only_the_site_that_breaks_the_promise_is_marked():
    scored = random_set(["a", "b"], 900, unknown=0, sites=3, drift=1)
    evaluation = measure(scored)
    assert [name for name, site in evaluation.by_site.items() if site.above_promise] == ["site 2"]
    marked = [
        line for line in describe_evaluation(evaluation).splitlines() if "above the rate" in line
    ]
    assert any("site 2" in line for line in marked)


def test_a_detectors_figures_from_known_values():
    frames = [
        ([("cat", 0), ("dog", 1)], [("cat", 0, 0), ("dog", 1, 0)]),
        ([("cat", 0), ("dog", 1)], [("dog", 0, 3), ("cat", 5, 0)]),
        ([], []),
        ([("fox", 0), ("fox", 1), ("fox", 2)], [("dog", 0, 2), ("dog", 1, -2)]),
    ]
    scored = detected(["cat", "dog"], frames)
    evaluation = measure(scored)
    assert evaluation.confusion == {
        "": {"cat": 1},
        "cat": {"cat": 1, "dog": 1},
        "dog": {"": 1, "dog": 1},
        "fox": {"": 1, "dog": 2},
    }
    assert scored.is_wrong.tolist() == [False, True, False, True]
    assert (evaluation.precision, evaluation.recall, evaluation.accuracy_accepted.value) == (
        1 / 2,
        1 / 2,
        1,
    )
    assert (evaluation.unknown_objects, evaluation.unknown_boxed.value) == (3, 2 / 3)
    assert (
        evaluation.correct_boxes,
        evaluation.misclassified_boxes,
        evaluation.boxes_on_unknown,
    ) == (2, 3, 2)
    assert (evaluation.scores["s"].auroc, evaluation.scores["s"].unknown_auroc) == (
        pytest.approx(2 / 3),
        0.5,
    )
    assert evaluation.scores["s"].caught == [2 / 3] * 3
    assert {name: report.images for name, report in evaluation.by_class.items()} == (
        {"": 1, "cat": 2, "dog": 2}
    )


def test_unknown_frames_that_pass_as_empty_are_named_so():
    frames = [([("fox", 0)], [("cat", 0, 0)] * 3), ([("fox", 0)], []), ([("fox", 0)], [])]
    evaluation = measure(detected(["cat"], frames))
    assert evaluation.unknown.taken_for == ""
    assert "(no box)" in describe_evaluation(evaluation)


def test_the_papers_precision_after_setting_a_tenth_aside():
    wrong = {0, 19}
    frames = [([("fox" if i in wrong else "cat", 0)], [("cat", 0, i)]) for i in range(20)]
    report = measure(detected(["cat"], frames)).scores["s"]
    assert (report.precision_kept, report.precision_doubted) == (17 / 18, 1 / 2)


def test_unfair_images_get_a_caution(bundle, photos, tmp_path):
    test, used = (sorted((photos / part / "red").iterdir()) for part in ("test", "calibrate"))
    rows = [(path, "red", number < 3) for number, path in enumerate(test[:8] + used[:2])]
    data = write_table(tmp_path / "data.csv", "file,label,reviewed", rows)
    unknown = write_table(tmp_path / "unknown.csv", "file,label", [(test[0], "RED")])
    text = "\n".join(evaluate(bundle, data, unknown, backend="cpu").cautions)
    assert "3 of the images were labelled in review" in text
    assert "2 of the images set the threshold" in text
    assert "1 of the images are in both" in text
    assert "1 of the images in --unknown are labelled with classes that the model knows" in text
    assert evaluate(bundle, photos / "test", photos / "unknown").cautions == []


def test_a_renamed_calibration_image_is_no_test_either(bundle, photos, tmp_path):
    (tmp_path / "red").mkdir()
    original = min((photos / "calibrate" / "red").iterdir())
    shutil.copy(original, tmp_path / "red" / f"renamed{original.suffix}")
    cautions = evaluate(bundle, tmp_path, backend="cpu").cautions
    assert any(one.startswith("1 of the images set the threshold") for one in cautions)


def test_names_stay_text_in_a_spreadsheet(bundle, photos, tmp_path):
    image = next((photos / "test/red").iterdir())
    data = write_table(tmp_path / "data.csv", "file,label,site", [(image, "red", "=1+1")])
    shutil.copytree(photos / "unknown/stripes", tmp_path / "odd/@SUM(A1)")
    evaluate(bundle, data, tmp_path / "odd", scores=tmp_path / "scores.csv")
    known, unknown, *_ = read_rows(tmp_path / "scores.csv")
    assert (known["site"], unknown["label"]) == ("'=1+1", "'@SUM(A1)")


def test_outputs_are_refused_before_any_work(photos, tmp_path):
    (tmp_path / "old.html").write_text("mine")
    for outputs, message in (
        ({"report": tmp_path / "old.html"}, "never overwritten"),
        ({"scores": photos / "test/scores.csv"}, "inside the input folder"),
        ({"scores": tmp_path / "old.html/scores.csv"}, "Cannot write"),
        ({"report": tmp_path / "x.html", "scores": tmp_path / "x.html"}, "its own file"),
        ({"report": tmp_path / "x.pdf"}, "is a web page"),
    ):
        with pytest.raises(OodEdgeError, match=message):
            evaluate(tmp_path / "no-bundle", photos / "test", **outputs)
    assert (tmp_path / "old.html").read_text() == "mine"


def test_a_classifier_of_crops_is_measured_on_boxes(bundle_copy, photos, parts, tmp_path):
    manifest = Bundle.open(bundle_copy).manifest
    card = msgspec.structs.replace(manifest.model, crops=True)
    write_document(bundle_copy / MANIFEST, msgspec.structs.replace(manifest, model=card))
    calibrate(bundle_copy, photos / "calibrate", CalibrationOptions(backend="cpu"))
    known, unknown = parts / "test", parts / "unknown"
    evaluation = evaluate(bundle_copy, known, unknown, report=tmp_path / "report.html")
    boxes = [sum(len(s.boxes) for s in read_boxed(data, "evaluate")) for data in (known, unknown)]
    assert [evaluation.known_images, evaluation.unknown_images] == boxes
    assert evaluation.accuracy > 0.9
    assert list(evaluation.by_unknown_class) == ["stripes"]
    assert "cut out of its frame" in (tmp_path / "report.html").read_text(encoding="utf-8")
    mixed = write_voc(tmp_path / "mixed", draw_frames(("red", "stripes"), 10, seed=40, least=1))
    whole = evaluate(bundle_copy, mixed, unknown / "JPEGImages")
    assert (list(whole.by_class), list(whole.by_unknown_class)) == (["red"], ["", "stripes"])
    assert any("scored whole" in caution for caution in whole.cautions)
    with pytest.raises(OodEdgeError, match="no boxes of other classes"):
        evaluate(bundle_copy, mixed, known)
    with pytest.raises(OodEdgeError, match="no boxes of the model's classes"):
        evaluate(bundle_copy, unknown)
