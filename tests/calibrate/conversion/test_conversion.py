import csv
import json
import tracemalloc
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from ood_edge.calibrate import Survey, convert
from ood_edge.runtime import Detection, Guess, OodEdgeError, read_results
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from ood_edge.runtime.results.row import Flaw
from tests.runtime.results.test_file import result
from tests.support import ood_edge

GOOD = Detection((20, 10, 120, 60), "dent", 1, -0.5, 0.8, "accept")
DOUBTFUL = Detection((0, 0, 50, 50), "Person", 0.6, 3.0, 0.01, "review")


def row(name, status="accept", **fields):
    place = {"source": f"card/{name}", "root": "card", "width": 200, "height": 100}
    return msgspec.structs.replace(result(name, status), **place | fields)


def labelled(name, label, status="accept"):
    return row(name, status, label=label, top_labels=(Guess(label, 0.7), Guess("animal", 0.3)))


BOXED = [
    row("a/1.jpg", "error", error="cut off"),
    row("a/1.jpg", "review", detections=(GOOD, DOUBTFUL), reasons=("unfamiliar", "damaged")),
    row("b/1.jpg", "review", detections=()),
    row("b/2.jpg", detections=()),
    row("b/3.jpg", "error", error="the file is empty"),
]


def converted(folder, rows, to, **options):
    (folder / "in").write_bytes(b"".join(r.to_json() for r in rows) + b'{"schema": 1, "i')
    convert(folder / "in", to, folder / "out", **options)
    return folder / "out"


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def megadetector(folder, rows):
    """By file: each box's category, place and classifications, by name."""
    document = json.loads(converted(folder, rows, "megadetector").read_text())
    kinds, classes = document["detection_categories"], document["classification_categories"]
    assert not set(kinds.values()) & set(classes.values())
    assert (document["info"]["format_version"], kinds["1"]) == ("1.6", "animal")
    boxes = [box for image in document["images"] for box in image["detections"] or ()]
    assert {type(box["conf"]) for box in boxes} == {float}
    return {
        image["file"]: image.get("failure")
        or [
            (kinds[b["category"]], b["bbox"], [classes[c] for c, _ in b.get("classifications", ())])
            for b in image["detections"]
        ]
        for image in document["images"]
    }


def test_readers_get_the_last_whole_row_of_each_id(tmp_path):
    converted(tmp_path, BOXED, "csv")
    assert list(read_results(tmp_path / "in")) == BOXED[1:]


def test_csv_has_a_row_for_each_box_and_each_boxless_image(tmp_path):
    rows = table(converted(tmp_path, BOXED, "csv"))
    assert [(r["status"], r["box_label"], r["box_right"], r["box_ood_score"]) for r in rows] == [
        ("review", "dent", "120.0", "-0.5"),
        ("review", "Person", "50.0", "3.0"),
        ("review", "", "", ""),
        ("accept", "", "", ""),
        ("error", "", "", ""),
    ]
    assert rows[0]["reasons"] == "unfamiliar damaged"


@given(st.text(' \t\r\n=+-@,"a사', min_size=1))
def test_no_cell_is_a_formula(tmp_path_factory, text):
    rows = [row("x", source=text, label=text, part_id=text)]
    (cells,) = table(converted(tmp_path_factory.mktemp("csv"), rows, "csv"))
    for name in ("source", "label", "part_id"):
        assert cells[name].removeprefix("'") == text
        assert not cells[name].lstrip().startswith(tuple("=+-@"))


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


@pytest.fixture
def labels(tmp_path):
    names = ["a\\1.jpg", "b/1.jpg", "b/2.jpg", "b/3.jpg"]
    document = {
        "info": {},
        "images": [{"id": 70 + 5 * n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [],
        "categories": [{"id": 9, "name": "person"}, {"id": 4, "name": "dent"}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(document))
    return tmp_path / "labels.json"


def test_coco_results_load_in_pycocotools_with_the_labels_ids(tmp_path, labels):
    loaded = COCO(labels).loadRes(str(converted(tmp_path, BOXED, "coco", labels=labels)))
    assert [(a["image_id"], a["category_id"], a["bbox"]) for a in loaded.anns.values()] == [
        (70, 4, [20, 10, 100, 50]),
        (70, 9, [0, 0, 50, 50]),
    ]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (row("c/9.jpg", detections=()), "no image for card/c/9.jpg"),
        (row("old/b/2.jpg", detections=()), "image 80 could be"),
        (row("b/2.jpg", detections=(msgspec.structs.replace(GOOD, label="x"),)), "no category x"),
        (labelled("b/2.jpg", "fox"), "a classifier has none"),
        (row("b/2.mp4", frame=0, detections=()), "is a video or a stream"),
    ],
)
def test_coco_results_that_do_not_match_are_refused(tmp_path, labels, extra, cause):
    with pytest.raises(OodEdgeError, match=cause):
        converted(tmp_path, [*BOXED, extra], "coco", labels=labels)
    assert not (tmp_path / "out").exists()


DEPLOYMENTS = """Ridge survey
deploymentID;Folder;latitude;longitude;deploymentStart;deploymentEnd
may;a;-46,5;7,25;2026-05-01 08:00+02:00;2026-05-31T18:00+02:00
june;a;-46,5;7,25;2026-06-01T00:00Z;2026-06-30T18:00Z
rest;.;-46;8;2026-05-01T00:00-05:00;2026-07-01T00:00-05:00
"""
TIMED = [
    msgspec.structs.replace(r, captured_at=time, processed_at="2026-08-01T10:00:00.123+00:00")
    for r, time in (
        (BOXED[1], "2026-06-02T03:04:05"),
        (BOXED[2], "2026-06-02T03:04:05"),
        (BOXED[3], "2026-06-02T03:04:05"),
        (BOXED[4], None),
        (labelled("a/2.JPG", "hiker"), "2026-05-09T12:00:00"),
    )
]


@pytest.fixture
def survey(tmp_path):
    (tmp_path / "d.csv").write_text(DEPLOYMENTS)
    (tmp_path / "n.csv").write_text(
        "label,scientificName,observationType\nDent,Vulpes vulpes\nhiker,,Human"
    )
    return Survey(tmp_path / "d.csv", tmp_path / "n.csv", "Ridge", "Station", "targeted")


def test_camtrap_dp_places_each_image_in_its_deployment(tmp_path, survey, caplog):
    package = converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    columns = ("deploymentID", "eventStart", "observationType", "scientificName", "bboxWidth")
    assert [tuple(r[c] for c in columns) for r in table(package / "observations.csv")] == [
        ("june", "2026-06-02T03:04:05+00:00", "animal", "Vulpes vulpes", "0.5"),
        ("june", "2026-06-02T03:04:05+00:00", "unknown", "", "0.25"),
        ("rest", "2026-06-02T03:04:05-05:00", "unknown", "", ""),
        ("rest", "2026-06-02T03:04:05-05:00", "blank", "", ""),
        ("may", "2026-05-09T12:00:00+02:00", "human", "", ""),
    ]
    assert table(package / "deployments.csv")[0]["latitude"] == "-46.5"
    assert "1 files with no capture time" in caplog.text
    assert "b/3.jpg" in caplog.text


@pytest.mark.real_data
def test_camtrap_dp_passes_its_own_schemas(tmp_path, survey, real_data):
    import frictionless
    import jsonschema

    answer(tmp_path, {"b/1.jpg": {"boxes": (LabelledBox((1, 2, 30, 40), "dent"),)}})
    package = converted(tmp_path, [*TIMED, *VIDEO], "camtrap-dp", survey=survey)
    descriptor = json.loads((package / "datapackage.json").read_text())
    schemas = real_data / "formats/camtrap-dp"
    profile = json.loads((schemas / "camtrap-dp-profile.json").read_text())
    del profile["allOf"][0], profile["allOf"][0]["properties"]["spatial"]["$ref"]  # Both online.
    jsonschema.validate(descriptor, profile)
    del descriptor["profile"]
    for resource in descriptor["resources"]:
        resource["schema"] = json.loads((schemas / resource["schema"].split("/")[-1]).read_text())
    report = frictionless.Package(descriptor, basepath=str(package)).validate()
    assert report.flatten(["message"]) == []
    assert [task.stats["rows"] for task in report.tasks] == [3, 5, 8]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2026-05-01 08:00+02:00", "01/05/2026", "line 3: deploymentStart is '01/05/2026'"),
        ("2026-05-01 08:00+02:00", "2026-05-01 08:00", "line 3: .*offset"),
        (";-46;8;", ";-146;8;", "line 5: latitude"),
        ("june;", "may;", "two deployments"),
        ("june;", "=june;", "formula"),
        ("rest;.", "rest;c", "b/1.jpg, taken 2026-06-02.*in no deployment"),
        ("2026-05-31", "2026-06-20", "a/1.jpg.*in may and june"),
    ],
)
def test_bad_deployments_are_refused(tmp_path, survey, old, new, cause):
    survey.deployments.write_text(DEPLOYMENTS.replace(old, new))
    with pytest.raises(OodEdgeError, match=cause):
        converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    assert not (tmp_path / "out").exists()


def test_a_survey_must_name_every_label_and_a_real_design(tmp_path, survey):
    survey.names.write_text("label,scientificName\ndent,Vulpes vulpes")
    with pytest.raises(OodEdgeError, match="has no row for hiker"):
        converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    with pytest.raises(OodEdgeError, match="Choose from: simpleRandom"):
        replace(survey, sampling_design="careful")


def test_the_command_converts_once_and_refuses_other_files(tmp_path, labels):
    converted(tmp_path, BOXED, "csv")
    command = ("convert", "in", "--to", "csv", "-o", "again")
    assert ood_edge(*command, cwd=tmp_path).returncode == 0
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()
    assert "already exists" in ood_edge(*command, cwd=tmp_path).stderr
    refusal = ood_edge("convert", labels, "--to", "csv", "-o", "third", cwd=tmp_path).stderr
    assert "labels.json is not an ood-edge result" in refusal


@pytest.mark.parametrize(
    ("to", "name", "cause"),
    [
        ("csv", "a.xlsx", "Name it .csv"),
        ("coco", "a", "needs --labels"),
        ("camtrap-dp", "a", "needs --dep"),
    ],
)
def test_a_conversion_that_cannot_be_right_is_refused(tmp_path, to, name, cause):
    with pytest.raises(OodEdgeError, match=cause):
        convert(tmp_path / "in", to, tmp_path / name)


def answer(folder, fields_by_id):
    with LabelsFile(folder / "in") as file:
        file.add({key: Label("2026-09-01T10:00:00+00:00", **f) for key, f in fields_by_id.items()})


ANSWERS = {
    "a/1.jpg": {"boxes": (LabelledBox((0, 0, 100, 100), "hiker"),)},
    "b/1.jpg": {"boxes": ()},
    "b/2.jpg": {},
    "a/2.JPG": {"label": "dent"},
}


def test_csv_takes_and_marks_peoples_labels(tmp_path):
    answer(tmp_path, ANSWERS)
    columns = ("labelled_by", "status", "label", "model_label", "box_label", "box_confidence")
    assert [tuple(r[c] for c in columns) for r in table(converted(tmp_path, TIMED, "csv"))] == [
        ("human", "accept", "", "", "hiker", ""),
        ("human", "accept", "", "", "", ""),
        ("human", "review", "", "", "", ""),
        ("machine", "error", "", "", "", ""),
        ("human", "accept", "dent", "hiker", "", ""),
    ]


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


def test_camtrap_dp_takes_and_marks_peoples_labels(tmp_path, survey):
    answer(tmp_path, ANSWERS)
    rows = table(converted(tmp_path, TIMED, "camtrap-dp", survey=survey) / "observations.csv")
    assert [(r["observationType"], r["scientificName"], r["bboxWidth"]) for r in rows] == [
        ("human", "", "0.5"),
        ("blank", "", ""),
        ("unknown", "", ""),
        ("animal", "Vulpes vulpes", ""),
    ]
    columns = ("Method", "Timestamp", "Probability")
    assert {(r["classifiedBy"], *(r[f"classification{c}"] for c in columns)) for r in rows} == {
        ("", "human", "2026-09-01T10:00:00+00:00", "")
    }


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


def frame(number, status="accept", **fields):
    usual = {
        "id": f"v{number}",
        "frame": number,
        "frame_rate": 25.0,
        "event": "clip",
        "processed_at": "2026-08-01T10:00:00+00:00",
        "captured_at": None if status == "error" else f"2026-06-02T03:04:0{number // 25}.500",
    }
    return row("a/clip.AVI", status, **usual | fields)


VIDEO = [frame(0, detections=()), frame(50, detections=(GOOD,)), frame(60, "error", error="cut")]
STREAM = [
    row("s1", source="rtsp://camera/1", root="rtsp://camera/1", frame=7, detections=()),
    row("s2", "error", source="/dev/video0", root="/dev/video0", error="the camera is down"),
]


def test_a_video_is_one_megadetector_entry(tmp_path):
    replaced = [frame(number, id=f"old{number}", detections=(GOOD,)) for number in (0, 200)]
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


def test_a_video_is_one_camtrap_dp_medium(tmp_path, survey, caplog):
    package = converted(tmp_path, [*VIDEO, *STREAM], "camtrap-dp", survey=survey)
    (medium,) = table(package / "media.csv")
    assert (medium["filePath"], medium["fileMediatype"][:6]) == ("a/clip.AVI", "video/")
    rows = table(package / "observations.csv")
    assert {(r["mediaID"], r["eventID"]) for r in rows} == {(medium["mediaID"], "clip")}
    assert [(r["eventStart"][11:19], r["observationType"]) for r in rows] == [
        ("03:04:00", "blank"),
        ("03:04:02", "animal"),
        ("03:04:00", "unknown"),
    ]
    assert "Left out 2 results that have no file" in caplog.text


def test_streams_go_to_csv_only(tmp_path):
    with pytest.raises(OodEdgeError, match=r"from streams.*--to csv"):
        converted(tmp_path, STREAM, "megadetector")
    rows = table(converted(tmp_path, STREAM, "csv"))
    assert [(r["frame"], r["error"]) for r in rows] == [("7", ""), ("", "the camera is down")]


@pytest.mark.parametrize("to", ["csv", "megadetector", "camtrap-dp"])
def test_a_million_rows_would_take_under_200_mb(tmp_path, survey, to):
    peaks = []
    for count in (500, 2500):
        names = (f"a/{number}.jpg" for number in range(count))
        rows = (
            msgspec.structs.replace(TIMED[-1], id=name, source=f"card/{name}") for name in names
        )
        (tmp_path / "in").write_bytes(b"".join(one.to_json() for one in rows))
        tracemalloc.start()
        convert(tmp_path / "in", to, tmp_path / str(count), survey=survey if "dp" in to else None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 2000 < 200


def test_the_csv_has_the_first_flaw(tmp_path):
    flaws = (Flaw((1, 2, 30, 40), 7.5), Flaw((50, 50, 60, 60), 2.5))
    rows = [row("1.jpg", "review", flaws=flaws), row("2.jpg", flaws=()), row("3.jpg")]
    columns = [f"flaw_{name}" for name in ("count", "score", "left", "top", "right", "bottom")]
    cells = [[r[c] for c in columns] for r in table(converted(tmp_path, rows, "csv"))]
    assert cells == [["2", "7.5", "1.0", "2.0", "30.0", "40.0"], ["0", *[""] * 5], [""] * 6]
