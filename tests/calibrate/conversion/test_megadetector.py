import json

import msgspec
import pytest

from ood_edge.runtime import Guess, OodEdgeError
from ood_edge.runtime.labels import LabelledBox, OtherSpecies
from tests.calibrate.conversion.rows import (
    ANSWERS,
    BOXED,
    DOUBTFUL,
    GOOD,
    STREAM,
    TIMED,
    VIDEO,
    answer,
    clip,
    converted,
    document,
    find,
    found,
    labelled,
    row,
    table,
)


def megadetector(folder, rows):
    """By file: each box's category, place and classifications, by name."""
    output = json.loads(converted(folder, rows, "megadetector").read_text())
    kinds, classes = output["detection_categories"], output["classification_categories"]
    assert not set(kinds.values()) & set(classes.values())
    assert (output["info"]["format_version"], kinds["1"]) == ("1.6", "animal")
    boxes = [box for image in output["images"] for box in image["detections"] or ()]
    assert {type(box["conf"]) for box in boxes} == {float}
    return {
        image["file"]: image.get("failure")
        or [
            (kinds[b["category"]], b["bbox"], [classes[c] for c, _ in b.get("classifications", ())])
            for b in image["detections"]
        ]
        for image in output["images"]
    }


def test_a_detector_for_timelapse(tmp_path):
    assert megadetector(tmp_path, BOXED) == {
        "a/1.jpg": [
            ("dent", [0.1, 0.1, 0.5, 0.5], []),
            ("person", [0, 0, 0.25, 0.5], ["needs_review"]),
        ],
        "b/1.jpg": [("whole_frame", [0, 0, 1, 1], ["needs_review"])],
        "b/2.jpg": [],
        "b/3.jpg": "the file is empty",
    }


def test_a_classifier_for_timelapse_keeps_two_cards_apart(tmp_path):
    other = msgspec.structs.replace(labelled("2", "empty", "review"), source="b/1.jpg", root="b")
    assert megadetector(
        tmp_path, [labelled("1.jpg", "fox"), labelled("3.jpg", "Empty"), other]
    ) == {
        "card/1.jpg": [("animal", [0, 0, 1, 1], ["fox", "animal (class)"])],
        "card/3.jpg": [],
        "b/1.jpg": [("animal", [0, 0, 1, 1], ["needs_review", "empty", "animal (class)"])],
    }


def test_megadetector_takes_and_marks_peoples_labels(tmp_path):
    answer(tmp_path, ANSWERS)
    assert megadetector(tmp_path, [*TIMED, labelled("3.jpg", "fox")]) == {
        "a/1.jpg": [("hiker", [0, 0, 0.5, 1], [])],
        "b/1.jpg": [],
        "b/2.jpg": [("whole_frame", [0, 0, 1, 1], ["needs_review"])],
        "b/3.jpg": "the file is empty",
        "a/2.JPG": [("animal", [0, 0, 1, 1], ["dent"])],
        "3.jpg": [("animal", [0, 0, 1, 1], ["fox", "animal (class)"])],
    }
    images = json.loads((tmp_path / "out").read_text())["images"]
    marked = [image["file"] for image in images if image.get("classification_method") == "human"]
    assert marked == list(ANSWERS)
    assert images[0]["detections"][0]["classification_method"] == "human"


def test_a_pair_gives_the_detectors_category_and_the_classifiers_guesses(tmp_path):
    guesses = {"top_labels": (Guess("fox", 0.6), Guess("bird", 0.3)), "label": "fox"}
    sure = msgspec.structs.replace(GOOD, detector=Guess("Animal", 0.8), **guesses)
    odd = msgspec.structs.replace(DOUBTFUL, detector=Guess("bird", 0.4), **guesses)
    drawn = tuple(LabelledBox((0, 0, 200, 100), name) for name in ("marten", "person"))
    answer(tmp_path, {"0.jpg": {"boxes": drawn}})
    rows = [row("0.jpg", "review", detections=()), row("1.jpg", "review", detections=(sure, odd))]
    assert megadetector(tmp_path, rows) == {
        "0.jpg": [("animal", [0, 0, 1, 1], ["marten"]), ("person", [0, 0, 1, 1], [])],
        "1.jpg": [
            ("animal", [0.1, 0.1, 0.5, 0.5], ["fox", "bird (class)"]),
            ("bird", [0, 0, 0.25, 0.5], ["needs_review", "fox", "bird (class)"]),
        ],
    }
    boxes = json.loads((tmp_path / "out").read_text())["images"][1]["detections"]
    assert [box["conf"] for box in boxes] == [0.8, 0.4]


def test_a_video_is_one_megadetector_entry(tmp_path):
    replaced = [clip(number, id=f"old{number}", detections=(GOOD,)) for number in (0, 200)]
    broken = row("bad.mp4", "error", frame=0, error="no video")
    assert megadetector(tmp_path, [*replaced, *VIDEO, broken, *STREAM]) == {
        "a/clip.AVI": [
            ("dent", [0.1, 0.1, 0.5, 0.5], []),
            ("whole_frame", [0, 0, 1, 1], ["needs_review"]),
        ],
        "bad.mp4": "no video",
    }
    video, failed = json.loads((tmp_path / "out").read_text())["images"]
    assert (video["frame_rate"], video["frames_processed"]) == (25, [0, 50, 60])
    assert [box["frame_number"] for box in video["detections"]] == [50, 60]
    assert failed["frame_rate"] == 0


def test_streams_go_to_csv_only(tmp_path):
    with pytest.raises(OodEdgeError, match=r"from streams.*--to csv"):
        converted(tmp_path, STREAM, "megadetector")
    rows = table(converted(tmp_path, STREAM, "csv"))
    assert [(r["frame"], r["error"]) for r in rows] == [("7", ""), ("", "the camera is down")]


def test_people_and_vehicles_keep_their_categories(tmp_path):
    answer(tmp_path, {"4.jpg": {"label": "Human", "others": (OtherSpecies("dog"),)}})
    rows = [
        found("1.jpg", "dog", "person", find("vehicle", "review")),
        labelled("2.jpg", "person"),
        found("3.jpg"),
        found("4.jpg", "bear"),
    ]
    names = {
        file: [(b[0], b[2]) for b in own] for file, own in megadetector(tmp_path, rows).items()
    }
    assert names == {
        "1.jpg": [("animal", ["dog"]), ("person", []), ("vehicle", ["needs_review"])],
        "2.jpg": [("person", ["person (class)", "animal (class)"])],
        "3.jpg": [],
        "4.jpg": [("person", ["Human"]), ("animal", ["dog"])],
    }


def test_a_name_has_the_same_number_in_every_export(tmp_path):
    numbers = []
    for card, species in enumerate(["fox elk", "owl elk fox", "elk"]):
        rows = [labelled(f"{name}.jpg", name) for name in species.split()]
        boxes = [msgspec.structs.replace(GOOD, label=f"{name} dent") for name in species.split()]
        rows.append(row("boxes.jpg", detections=tuple(boxes)))
        output = document(converted(tmp_path, rows, "megadetector", f"{card}.json"))
        numbers += [
            *output["classification_categories"].items(),
            *output["detection_categories"].items(),
        ]
    assert len(set(numbers)) == len(dict(numbers)) == len({name for _, name in numbers}) == 11
    assert all(0 <= int(number) < 2**31 for number, _ in numbers)


def test_timelapse_would_keep_every_review(tmp_path):
    """It drops boxes under 0.03, and keeps the surest class, the later on a tie."""
    faint = msgspec.structs.replace(DOUBTFUL, confidence=0.01)
    rows = [
        labelled("1.jpg", "fox", "review", 1.0),
        labelled("2.jpg", "empty", "review", 1.0),
        row("3.jpg", "review", detections=(faint,)),
        row("4.jpg", "review", detections=()),
    ]
    output = document(converted(tmp_path, rows, "megadetector"))
    for (box,) in (image["detections"] for image in output["images"]):
        kept, _ = max(reversed(box["classifications"]), key=lambda pair: pair[1])
        assert output["classification_categories"][kept] == "needs_review"
        assert (
            box["conf"] > output["info"]["detector_metadata"]["typical_detection_threshold"] >= 0.03
        )


def test_a_whole_frames_confidence_is_that_an_animal_is_there(tmp_path):
    guesses = Guess("fox", 0.5), Guess("empty", 0.25), Guess("elk", 0.125)
    rows = [
        row("1.jpg", label="fox", top_labels=guesses),
        labelled("2.jpg", "empty", "review", 0.8),
    ]
    images = document(converted(tmp_path, rows, "megadetector"))["images"]
    assert [image["detections"][0]["conf"] for image in images] == [0.625, 0.2]


def test_timelapse_would_seek_to_the_right_time_in_a_video_with_skipped_frames(tmp_path):
    frames = [
        clip(0, detections=(), frame_time_s=0.0),
        clip(10, detections=(GOOD,), frame_time_s=2.0),
        clip(11, "error", error="cut"),
    ]
    (video,) = document(converted(tmp_path, frames, "megadetector"))["images"]
    assert video["frames_processed"] == [0, 50, 51]
    assert video["detections"][0]["frame_number"] / video["frame_rate"] == 2
