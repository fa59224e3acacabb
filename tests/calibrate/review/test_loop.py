"""From labels to training data, and on to the next model."""

import csv
import os
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ood_edge.calibrate import calibrate
from ood_edge.calibrate.data.formats import has_boxes, read_boxed, read_samples
from ood_edge.calibrate.review import Answer, Review, export_labels
from ood_edge.runtime import OodEdgeError, Scorer
from ood_edge.runtime.labels import LabelledBox
from tests.calibrate.review.cards import Card
from tests.support import draw_colours, ood_edge

AWKWARD = st.text("=+-@'\",;|\\/ #\ufeff<a사", min_size=1).filter(lambda name: name == name.strip())


@settings(max_examples=20)
@given(AWKWARD)
@example("=1+1")
@example("'=quoted")
@example("no")
@example("-")
@example("NA")
def test_any_label_reads_back_exactly_and_is_no_formula(tmp_path_factory, name):
    card = Card(tmp_path_factory.mktemp("export"))
    card.add(' =a\\,"\udcff.jpg ', event=f"{name}e")
    card.label(' =a\\,"\udcff.jpg ', name)
    output = card.results.with_name("=out.csv")
    assert export_labels(card.results, output) == 1
    (sample,) = read_samples(output)
    assert (sample.label, sample.group, sample.reviewed) == (name, f"{name}e", False)
    with output.open(encoding="utf-8-sig", newline="") as file:
        header, cells = csv.reader(file)
    assert header[:4] == ["file", "label", "group", "reviewed"]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_an_export_holds_the_pictures_that_were_labelled_and_no_others(card, tmp_path):
    for name in ("good.jpg", "reused.jpg", "unsure.jpg", "waiting.jpg"):
        card.add(name)
    card.label("good.jpg", "fox")
    card.label("reused.jpg", "owl")
    card.label("unsure.jpg")
    good = (card.folder / "good.jpg").read_bytes()
    (card.folder / "reused.jpg").write_bytes(good)
    moved = card.folder.rename(tmp_path / "moved")
    for output, roots, cause in (
        ("out.csv", [], "None of the labelled pictures"),
        ("out.json", [moved], "are a classifier's"),
        ("out.txt", [moved], r"\.csv for a classifier"),
        ("moved/out.csv", [moved], "inside the input"),
        ("out.csv", [tmp_path / "nowhere"], "is not a folder"),
    ):
        with pytest.raises(OodEdgeError, match=cause):
            export_labels(card.results, tmp_path / output, roots=roots)
    assert sorted(os.listdir(tmp_path)) == ["moved", "results.jsonl", "results.labels.jsonl"]

    done = ood_edge("review", card.results, "--root", moved, "--export", tmp_path / "a/out.csv")
    assert "reused.jpg: The file has changed" in done.stderr
    with pytest.raises(OodEdgeError, match="already exists"):
        export_labels(card.results, tmp_path / "a/out.csv")
    shutil.rmtree(moved)
    (sample,) = read_samples((tmp_path / "a").rename(tmp_path / "b") / "out.csv")
    with open(sample.path, "rb") as file:
        assert (sample.label, file.read()) == ("fox", good)


def test_boxes_and_empty_frames_read_back(card, tmp_path):
    card.add("a.jpg", detections=(), event="e")
    card.add("b.jpg", detections=(), frame=5, source="v.mp4", kept=str(card.folder / "b.jpg"))
    card.label("a.jpg", boxes=(LabelledBox((20, 10, 120, 60), "여우"),))
    card.label("b.jpg", boxes=())
    card.add("waiting.jpg", detections=())
    export_labels(card.results, output := tmp_path / "out.json")
    assert has_boxes(output)
    assert [
        (s.group, s.reviewed, [(box.label, box.xyxy) for box in s.boxes])
        for s in read_boxed(output, "train")
    ] == [("/e", True, [("여우", (0.1, 0.1, 0.6, 0.6))]), ("/v.mp4", True, [])]
    truth = COCO(output)
    assert [box["bbox"] for box in truth.anns.values()] == [[20, 10, 100, 50]]
    found = {"image_id": 1, "category_id": 1, "bbox": [20, 10, 100, 50], "score": 0.5}
    stray = found | {"image_id": 2, "score": 0.9}
    scoring = COCOeval(truth, truth.loadRes([found, stray]), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(0.5)


def review_all(bundle, images, folder, answer, name):
    """Run, give all but one of the frames under review the same answer, and export."""
    results = folder / "results.jsonl"
    with Scorer(bundle, backend="cpu") as scorer:
        results.write_bytes(b"".join(row.to_json() for row in scorer.score_many(images)))
    with Review(results) as review:
        # A run that is labelled in full would be fair data.
        passed = [review.next_group()[-1].id]
        while group := review.next_group(seen=passed):
            review.label({visit.id: answer for visit in group})
    assert export_labels(results, folder / name) >= 10
    return folder / name


def test_a_reviewed_unknown_is_a_class_of_the_next_bundle(bundle, photos, tiny_options, tmp_path):
    from ood_edge.export import ExportOptions, build

    answer = Answer(label="zebra")
    reviewed = review_all(bundle, photos / "unknown", tmp_path, answer, "reviewed.csv")
    build(
        [photos / "test", reviewed], tmp_path / "next", tiny_options, ExportOptions("cpu", "fp32")
    )
    held_out = read_samples(tmp_path / "next.checkpoint/held-out.json")
    assert {sample.label for sample in held_out} == {"blue", "green", "red"}
    with pytest.raises(OodEdgeError, match="were labelled in review"):
        calibrate(tmp_path / "next", reviewed)
    draw_colours(tmp_path / "later", ("stripes",), 10, seed=77)
    with Scorer(tmp_path / "next", backend="cpu") as scorer:
        later = [(row.status, row.label) for row in scorer.score_many(tmp_path / "later")]
    assert later.count(("accept", "zebra")) >= 8, later


def test_reviewed_boxes_join_a_detectors_data(detector_bundle, parts, detector_options, tmp_path):
    from ood_edge.export.detector.kind import DetectorKind

    answer = Answer(boxes=(LabelledBox((8, 8, 40, 40), "red"),))
    reviewed = review_all(detector_bundle, parts / "unknown", tmp_path, answer, "reviewed.json")
    with pytest.raises(OodEdgeError, match="were labelled in review"):
        calibrate(shutil.copytree(detector_bundle, tmp_path / "bundle"), reviewed)
    images = DetectorKind().read([parts / "test", reviewed], "build", detector_options).images
    assert {(name, image.sample.reviewed) for image in images for name in image.sample.labels} == {
        ("green", False),
        ("red", False),
        ("red", True),
    }
