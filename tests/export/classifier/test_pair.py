"""A classifier of crops behind a detector. It is trained with a mask, from two sources."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate, evaluate
from ood_edge.export import ClassifierOptions, ExportOptions, build
from ood_edge.export.training.options import parse_region
from ood_edge.runtime import OodEdgeError, Scorer
from tests.boxed import draw_frames, write_voc, write_yolo
from tests.in_process import ood_edge_here
from tests.support import rows

SPECIES = {"green": "frog", "red": "fox"}


def renamed(count, seed):
    frames = draw_frames(("green", "red"), count, seed)
    return [(pixels, [(SPECIES[kind], box) for kind, box in boxes]) for pixels, boxes in frames]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_options, detector_bundle):
    folder = tmp_path_factory.mktemp("pair")
    data = write_voc(folder / "one", renamed(90, 21)), write_yolo(folder / "two", renamed(90, 22))
    options = replace(tiny_options, crops=True, ignore_regions=((0, 0.97, 1, 1),), epochs=20)
    build(data, folder / "classifier", options, ExportOptions("cpu", "fp32"))
    shutil.copytree(detector_bundle, folder / "detector")
    write_voc(folder / "held-out", renamed(120, 23))
    pair = folder / "detector", folder / "held-out", "--classifier", folder / "classifier"
    assert "judges the boxes of: green, red" in ood_edge_here("calibrate", *pair)
    return folder


def test_a_pair_names_each_box_and_keeps_the_review_rate(folder):
    frames = renamed(300, 24)
    with Scorer(folder / "detector", classifier=folder / "classifier", backend="cpu") as pair:
        results = list(pair.score_many(pixels for pixels, _ in frames))
        held_out = list(pair.score_many(pixels for pixels, _ in renamed(120, 23)))
    assert sum("unfamiliar" in result.reasons for result in held_out) == 5  # Of 120, at 5%.
    boxes = [box for result in results for box in result.detections]
    assert len(boxes) > 300
    assert np.mean([box.label == SPECIES[box.detector.label] for box in boxes]) > 0.95
    assert np.mean(["unfamiliar" in result.reasons for result in results]) <= 0.1
    for result in results:
        scores = [result.frame_score, *(box.ood_score for box in result.detections)]
        assert result.ood_score == pytest.approx(max(scores))
        assert result.status == "review" or {d.status for d in result.detections} <= {"accept"}


def test_the_classifier_doubts_boxes_that_the_detector_does_not(folder):
    frames = [pixels for pixels, _ in draw_frames(("red",), 20, 25, least=1)]
    odd = [np.where(p[..., :1] > 150, p + np.uint8([0, 0, 90]), p) for p in frames]
    with (
        Scorer(folder / "detector") as alone,
        Scorer(folder / "detector", classifier=folder / "classifier") as pair,
    ):
        own, joint = (
            np.array([box.ood_score for r in scorer.score_many(odd) for box in r.detections])
            for scorer in (alone, pair)
        )
    assert (joint >= own).all()
    assert np.mean(joint > own) > 0.3


def test_only_chosen_classes_are_classified(folder, tmp_path):
    detector = shutil.copytree(folder / "detector", tmp_path / "detector")
    own = (detector / "calibration.json").read_bytes()
    pair = ("--classifier", folder / "classifier")
    # The labels call the green boxes frogs, so every one that is left unclassified is wrong.
    options = CalibrationOptions(classify=("Red",), backend="cpu", max_error=1)
    calibrate(detector, folder / "held-out", options, classifier=pair[1])
    assert calibrate(
        detector, None, CalibrationOptions(0.1), classifier=pair[1]
    ).policy.classify == ("red",)
    found = rows(ood_edge_here("run", detector, folder / "one", *pair, "--pass-class", "fox"))
    boxes = [box for row in found for box in row["detections"]]
    assert {box["label"] for box in boxes if not box["detector"]} == {"green"}
    assert {box["detector"]["label"] for box in boxes if box["detector"]} == {"red"}
    passed = [row for row in found if row["verdict"] == "pass"]
    assert {box["label"] for row in passed for box in row["detections"]} == {"fox"}
    assert (detector / "calibration.json").read_bytes() == own


def test_evaluate_measures_the_pair_as_it_runs(folder, tmp_path):
    # Ten frames have the two species swapped, so that no label on them can be right.
    other = {"frog": "fox", "fox": "frog"}
    swapped = [(p, [(other[name], box) for name, box in boxes]) for p, boxes in renamed(10, 27)]
    frames = renamed(30, 26) + swapped + draw_frames(("stripes",), 10, 28, least=1)
    data = write_voc(tmp_path / "test", frames)
    table, page = tmp_path / "scores.csv", tmp_path / "report.html"
    options = ["--json", "--scores", table, "--report", page, "--backend", "cpu"]
    printed = ood_edge_here(
        "evaluate", folder / "detector", data, "--classifier", folder / "classifier", *options
    )
    evaluation = json.loads(printed)
    with table.open(encoding="utf-8-sig", newline="") as file:
        scored = list(csv.DictReader(file))
    with Scorer(folder / "detector", classifier=folder / "classifier", backend="cpu") as pair:
        results = list(pair.score_many(row["file"] for row in scored))
    for row, result in zip(scored, results, strict=True):
        assert row["status"] == result.status
        assert row["prediction"] == "; ".join(box.label for box in result.detections)
        assert float(row[f"score_{evaluation['deciding_score']}"]) == result.ood_score
    objects = [sum(len(boxes) for _, boxes in part) for part in (frames[:30], swapped)]
    assert evaluation["recall"] == pytest.approx(objects[0] / sum(objects), abs=0.05)
    assert (set(evaluation["ap50"]), evaluation["unknown_classes"]) == (set(other), ["stripes"])
    assert evaluation["lowest_confidence"] == evaluation["min_confidence"]
    assert f"with the classifier {results[0].classifier_id}" in page.read_text(encoding="utf-8")


def test_objects_with_the_detectors_names_test_no_species(folder, parts):
    evaluation = evaluate(folder / "detector", parts / "test", classifier=folder / "classifier")
    assert evaluation.unknown_images == 0
    assert evaluation.recall == evaluate(folder / "detector", parts / "test").recall > 0.8
    assert any("has no class green, red" in caution for caution in evaluation.cautions)


def test_refusals(folder, bundle):
    with pytest.raises(OodEdgeError, match=r"not calibrated together.*DATA --classifier"):
        Scorer(folder / "detector", classifier=bundle)
    with pytest.raises(OodEdgeError, match="Give a detector, then --classifier"):
        Scorer(folder / "classifier", classifier=folder / "detector")
    with pytest.raises(OodEdgeError, match="used in training"):
        calibrate(folder / "detector", folder / "one", classifier=folder / "classifier")


def test_the_mask_and_both_sources_are_in_the_bundle(folder):
    summary = json.loads(ood_edge_here("inspect", folder / "classifier", "--json"))
    assert summary["preprocessing"]["ignore_regions"] == [[0, 0.97, 1, 1]]
    assert (summary["classes"], summary["crops"]) == (["fox", "frog"], True)
    held_out = (folder / "classifier.checkpoint/held-out.json").read_text()
    assert "/one/" in held_out
    assert "/two/" in held_out
    picture = renamed(1, 0)[0][0]
    stamped = np.concatenate([picture[:-2], 255 - picture[-2:]])
    with Scorer(folder / "classifier") as scorer:
        assert scorer.score(picture).ood_score == scorer.score(stamped).ood_score


@pytest.mark.parametrize("region", ["0,950,1920,1080", "bottom", "0,0,1,1", "0.5,0,0.2,1"])
def test_a_wrong_region_is_explained(region):
    with pytest.raises(OodEdgeError, match="in shares from 0 to 1"):
        ClassifierOptions(ignore_regions=(parse_region(region),))
