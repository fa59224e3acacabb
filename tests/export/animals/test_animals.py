"""A tiny model of animals, from `build` to its rows."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.scan import scan
from ood_edge.export import ExportOptions, build
from ood_edge.runtime import Bundle, Scorer, read_results
from ood_edge.runtime.media.images import decode
from ood_edge.runtime.predictors.known_images import KNOWN_IMAGES, left_out_for
from tests.animals import SIZE_WH, detection, draw_frame, write_boxes
from tests.in_process import ood_edge_here
from tests.onnx_finders import write_finder

LEFT, RIGHT = (0.05, 0.1, 0.3, 0.4), (0.65, 0.6, 0.92, 0.88)


@pytest.fixture(scope="module")
def scorer(animal_bundle):
    with Scorer(animal_bundle, backend="cpu") as opened:
        yield opened


def frame(*animals):
    return np.asarray(draw_frame(99, animals, np.random.default_rng(0)))


def test_it_names_animals_at_new_sites_and_clears_empty_frames(scorer, survey):
    files = sorted(survey.glob("test/*/*.png"))
    rows = list(scorer.score_many(files))
    right = [row.label == file.parent.name for row, file in zip(rows, files, strict=True)]
    assert np.mean(right) >= 0.95
    assert np.mean([row.status == "accept" for row in rows]) >= 0.7
    assert all((row.detections == ()) == (row.label == "empty") for row in rows)


def test_a_new_species_is_unfamiliar_and_never_empty(scorer, survey):
    rows = list(scorer.score_many(survey / "unknown"))
    assert all(row.label != "empty" and row.detections for row in rows)
    assert np.mean(["unfamiliar" in row.reasons for row in rows]) >= 0.9


def test_each_animal_of_a_frame_gets_its_own_box_and_name(scorer):
    row = scorer.score(frame(("fox", LEFT), ("jay", RIGHT)))
    boxes = {box.label: np.divide(box.xyxy_px, SIZE_WH * 2) for box in row.detections}
    assert boxes.keys() == {"fox", "jay"}
    np.testing.assert_allclose([boxes["fox"], boxes["jay"]], [LEFT, RIGHT], atol=0.1)
    assert row.confidence < 0.7 < min(box.confidence for box in row.detections)


def test_a_stranger_beside_a_known_animal_sends_the_frame_to_review(scorer):
    assert "unfamiliar" in scorer.score(frame(("fox", LEFT), ("oriole", RIGHT))).reasons


def test_every_visit_trains_and_calibrates_with_its_site_left_out(scorer, survey):
    bundle, calibration = scorer.bundle, scorer.calibration
    assert sum(bundle.model.training.train_counts.values()) == len(calibration.images.names) == 144
    assert calibration.counts_sites
    images, known = scan(read_samples(survey / "train.csv", "build")), bundle.array(KNOWN_IMAGES)
    folds = {(image.site, left_out_for(known, image.hashes)) for image in images}
    assert len(folds) == 24
    assert min(fold for _, fold in folds) == 0

    def score(image, hashes):
        content = (survey / image.sample.path).read_bytes()
        decoded = decode(content, bundle.model.preprocessing)
        prediction = scorer.model.predict(decoded, content, calibration.policy, hashes=hashes)
        return prediction.scores["mahalanobis"]

    foxes = [image for image in images if image.sample.label == "fox"]
    assert np.mean([score(one, one.hashes) - score(one, None) for one in foxes]) > 0.05


def test_a_run_names_what_it_accepted_and_knows_its_training_photos(
    animal_bundle, survey, tmp_path, capsys
):
    (card := tmp_path / "card").mkdir()
    learnt, new = (sorted(survey.glob(f"{part}/fox/*.png"))[:2] for part in ("train", "test"))
    for number, file in enumerate([*learnt, *new]):
        shutil.copy(file, card / f"{number}.png")
    ood_edge_here("run", animal_bundle, card, "-o", results := tmp_path / "results.jsonl")
    assert [row.trained_on for row in read_results(results)] == [True, True, False, False]
    summary = capsys.readouterr().err
    assert "The model was trained on 2 of these images." in summary
    assert re.search(r"Accepted: \d fox\.", summary)


def test_given_boxes_replace_the_finder_and_people_keep_their_category(
    animal_bundle, survey, tmp_path
):
    bundle = shutil.copytree(animal_bundle, tmp_path / "bundle")
    options = CalibrationOptions(backend="cpu")
    calibrate(bundle, survey / "calibrate.csv", options, boxes=survey / "boxes.json")
    boxes = {
        "a.png": detection(RIGHT),
        "b.png": detection(LEFT, "2"),
        "c.png": detection(LEFT, "3"),
    }
    for name in boxes:
        draw_frame(99, [("fox", LEFT), ("jay", RIGHT)], np.random.default_rng(0)).save(
            tmp_path / name
        )
    entries = [{"file": name, "detections": [box]} for name, box in boxes.items()]
    with Scorer(bundle, backend="cpu", boxes=write_boxes(tmp_path / "b.json", entries)) as scorer:
        rows = [scorer.score(tmp_path / name) for name in boxes]
    assert [row.label for row in rows] == ["jay", "person", "vehicle"]
    assert [row.detections[0].detector.label for row in rows] == ["animal", "person", "vehicle"]


@pytest.mark.slow
def test_the_users_own_detector_goes_into_the_bundle(survey, animal_options, tmp_path):
    finder = write_finder(tmp_path / "red.onnx", "yolo with nms")
    options = replace(animal_options, finder=str(finder))
    build(survey / "train.csv", tmp_path / "bundle", options, ExportOptions("cpu", "fp32"))
    finder.unlink()
    assert Bundle.open(tmp_path / "bundle").model.animals.own_finder.name == "red.onnx"
    with Scorer(tmp_path / "bundle", backend="cpu") as scorer:
        (fox,) = scorer.score(frame(("fox", LEFT), ("jay", RIGHT))).detections
        missed = scorer.score(frame(("jay", RIGHT)))
    assert (fox.label, fox.detector.confidence) == ("fox", pytest.approx(0.9))
    assert missed.status == "review"  # That detector sees only red, but the built-in one doubts.
