"""Released results and labels open whole."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

from ood_edge.runtime import read_results
from ood_edge.runtime.labels import read_labels
from tests.in_process import ood_edge_here
from tests.released.archive import RUNS, run_command, stored_rows

LABELLED = ("classifier", "detector", "pair")
ZEBRA_XYXY_PX = [10, 20, 50, 60]


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def place(source, frame=None):
    """`IMG_0001` for a still, and `VID_0001 10` for a video's frame."""
    stem = Path(source).stem
    return stem if frame in (None, "") else f"{stem} {frame}"


def old_fields(new, old):
    """`new` without the fields that have been added since `old` was written, at any depth."""
    if isinstance(old, dict):
        return {name: old_fields(new[name], value) for name, value in old.items()}
    if isinstance(old, list):
        return [old_fields(*pair) for pair in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize("name", RUNS)
def test_every_field_of_every_row_is_read(name):
    stored = stored_rows(f"{name}.jsonl")
    assert {row["status"] for row in stored} == {"accept", "review", "error"}
    found = [json.loads(result.to_json()) for result in read_results(f"{name}.jsonl")]
    assert old_fields(found, stored) == stored


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_resumes_with_no_new_row(name):
    results = Path(f"{name}.jsonl")
    before = results.read_bytes()
    ood_edge_here(*run_command(name), "-o", results)
    assert results.read_bytes() == before


def test_a_new_photo_adds_one_row():
    results = Path("classifier.jsonl")
    before, count = results.read_bytes(), len(stored_rows(results))
    Image.new("RGB", (80, 64), "red").save("card/IMG_0050.JPG")
    ood_edge_here(*run_command("classifier"), "-o", results)
    assert results.read_bytes().startswith(before)
    added = stored_rows(results)[count:]
    assert [(row["source"], row["sequence"]) for row in added] == [("card/IMG_0050.JPG", count)]


@pytest.mark.parametrize("name", LABELLED)
def test_the_labels_that_stand_are_read(name):
    results = Path(f"{name}.jsonl")
    places = {row["id"]: place(row["source"], row["frame"]) for row in stored_rows(results)}
    labels = {places[key]: label for key, label in read_labels(results).items()}
    assert labels.keys() == {"IMG_0012", "IMG_0013", "IMG_0014", "VID_0001 10"}
    assert (labels["IMG_0014"].label, labels["IMG_0014"].boxes) == (None, None)
    if name == "classifier":
        assert (labels["IMG_0012"].label, labels["IMG_0013"].label) == ("zebra", "red")
    else:
        (box,) = labels["IMG_0012"].boxes
        assert (box.label, list(box.xyxy_px)) == ("zebra", ZEBRA_XYXY_PX)
        assert labels["IMG_0013"].boxes == ()


@pytest.mark.parametrize("name", LABELLED)
def test_the_csv_has_every_frame_with_its_label(name):
    ood_edge_here("convert", f"{name}.jsonl", "--to", "csv", "-o", "out.csv")
    found = {}
    for line in read_csv("out.csv"):
        found.setdefault(place(line["source"], line["frame"]), []).append(line)
    stored = {place(row["source"], row["frame"]): row for row in stored_rows(f"{name}.jsonl")}
    assert found.keys() == stored.keys()

    second = "red" if name == "classifier" else ""
    by_people = {"IMG_0012": "zebra", "IMG_0013": second, "VID_0001 10": "zebra"}
    for key, row in stored.items():
        first = found[key][0]
        labels = [line["box_label"] or line["label"] for line in found[key]]
        assert first["verdict"] == (row["verdict"] or "")
        if key in by_people:
            assert labels == [by_people[key]]
            assert (first["status"], first["labelled_by"]) == ("accept", "human")
        elif key == "IMG_0014":
            assert (labels, first["status"]) == ([""], "review")
        else:
            boxes = [box["label"] for box in row["detections"] or ()]
            assert labels == (boxes or [row["label"] or ""])
            assert first["status"] == row["status"]


@pytest.mark.parametrize("name", LABELLED)
def test_megadetector_output_has_every_file_with_its_label(name):
    ood_edge_here("convert", f"{name}.jsonl", "--to", "megadetector", "-o", "out.json")
    document = read_json("out.json")
    files = {Path(row["source"]).name for row in stored_rows(f"{name}.jsonl")}
    assert sorted(image["file"] for image in document["images"]) == sorted(files)
    images = {place(image["file"]): image for image in document["images"]}

    def name_of(box):
        if not box.get("classifications"):
            return document["detection_categories"][box["category"]]
        return document["classification_categories"][box["classifications"][0][0]]

    assert [name_of(box) for box in images["IMG_0012"]["detections"]] == ["zebra"]
    assert [name_of(box) for box in images["IMG_0014"]["detections"]] == ["needs_review"]
    assert images["IMG_0099"]["failure"]
    video = images["VID_0001"]
    assert video["frames_processed"] == [0, 10]
    assert [name_of(box) for box in video["detections"] if box["frame_number"] == 10] == ["zebra"]


@pytest.mark.parametrize("name", LABELLED)
def test_a_camtrap_dp_package_has_every_dated_file_with_its_label(name):
    Path("deployments.csv").write_text(
        "deploymentID,folder,latitude,longitude,deploymentStart,deploymentEnd\n"
        "ridge,.,46.5,7.4,2026-04-01T08:00+02:00,2026-06-01T18:00+02:00\n"
    )
    labels = ("blue", "green", "red", "frog", "fox", "zebra")
    Path("names.csv").write_text(
        "label,scientificName\n" + "".join(f"{label},Genus {label}\n" for label in labels)
    )
    survey = (
        "--deployments deployments.csv --names names.csv --title Ridge --contact Station "
        "--sampling-design targeted"
    )
    ood_edge_here("convert", f"{name}.jsonl", "--to", "camtrap-dp", "-o", "out", *survey.split())
    media = read_csv("out/media.csv")
    dated = {place(row["source"]) for row in stored_rows(f"{name}.jsonl") if row["captured_at"]}
    assert sorted(place(line["filePath"]) for line in media) == sorted(dated)
    places = {line["mediaID"]: place(line["filePath"]) for line in media}
    zebras = [
        (places[line["mediaID"]], line["classificationMethod"])
        for line in read_csv("out/observations.csv")
        if line["scientificName"] == "Genus zebra" and line["observationLevel"] == "media"
    ]
    assert sorted(zebras) == [("IMG_0012", "human"), ("VID_0001", "human")]


def test_coco_results_have_the_models_boxes():
    stills = [row for row in stored_rows("detector.jsonl") if row["frame"] is None and row["width"]]
    Path("stills.jsonl").write_text("".join(json.dumps(row) + "\n" for row in stills))
    categories = {"green": 1, "red": 2}
    instances = {
        "images": [{"id": n, "file_name": row["source"]} for n, row in enumerate(stills)],
        "annotations": [],
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
    }
    Path("ids.json").write_text(json.dumps(instances))
    ood_edge_here("convert", "stills.jsonl", "--to", "coco", "--labels", "ids.json", "-o", "o.json")
    expected = [
        (number, categories[box["label"]], box["confidence"])
        for number, row in enumerate(stills)
        for box in row["detections"]
    ]
    assert len(expected) > 10
    assert [(b["image_id"], b["category_id"], b["score"]) for b in read_json("o.json")] == expected


def test_a_classifiers_labels_export_with_their_pictures():
    ood_edge_here("review", "classifier.jsonl", "--export", "reviewed.csv")
    lines = read_csv("reviewed.csv")
    assert sorted(line["label"] for line in lines) == ["red", "zebra", "zebra"]
    pictures = {Path(line["file"]).read_bytes(): line["label"] for line in lines}
    assert pictures[Path("card/IMG_0012.JPG").read_bytes()] == "zebra"
    assert pictures[Path("card/IMG_0013.JPG").read_bytes()] == "red"


@pytest.mark.parametrize("name", ["detector", "pair"])
def test_boxes_export_with_their_pictures(name):
    ood_edge_here("review", f"{name}.jsonl", "--export", "reviewed.json")
    document = read_json("reviewed.json")
    names = {category["id"]: category["name"] for category in document["categories"]}
    boxes = {Path(image["file_name"]).read_bytes(): [] for image in document["images"]}
    files = {image["id"]: Path(image["file_name"]) for image in document["images"]}
    for box in document["annotations"]:
        if names[box["category_id"]] != "empty":
            boxes[files[box["image_id"]].read_bytes()].append(
                (names[box["category_id"]], box["bbox"])
            )
    assert len(boxes) == 3
    assert boxes[Path("line/IMG_0012.JPG").read_bytes()] == [("zebra", [10, 20, 40, 40])]
    assert boxes[Path("line/IMG_0013.JPG").read_bytes()] == []
