import json
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from ood_edge.calibrate.conversion.people import People
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.labels import LabelledBox, OtherSpecies
from tests.calibrate.conversion.rows import (
    ANSWERS,
    STREAM,
    TIMED,
    VIDEO,
    answer,
    cells,
    converted,
    document,
    find,
    found,
    table,
    visit,
)


def observations(package, level="media"):
    return [r for r in table(package / "observations.csv") if r["observationLevel"] == level]


def test_camtrap_dp_places_each_image_in_its_deployment(tmp_path, survey, caplog):
    package = converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    columns = ("deploymentID", "eventStart", "observationType", "scientificName", "bboxWidth")
    assert [tuple(r[c] for c in columns) for r in observations(package)] == [
        ("june", "2026-06-02T03:04:05+00:00", "animal", "Vulpes vulpes", "0.5"),
        ("june", "2026-06-02T03:04:05+00:00", "unknown", "", "0.25"),
        ("rest", "2026-06-02T03:04:05-05:00", "unknown", "", ""),
        ("rest", "2026-06-02T03:04:05-05:00", "blank", "", ""),
        ("may", "2026-05-09T12:00:00+02:00", "human", "", ""),
    ]
    assert table(package / "deployments.csv")[0]["latitude"] == "-46.5"
    assert "files with no capture time (1)" in caplog.text
    assert "b/3.jpg" in caplog.text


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
    survey.deployments.write_text(survey.deployments.read_text().replace(old, new))
    with pytest.raises(OodEdgeError, match=cause):
        converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    assert not (tmp_path / "out").exists()


def test_a_survey_must_name_every_label_and_a_real_design(tmp_path, survey):
    survey.names.write_text("label,scientificName\ndent,Vulpes vulpes")
    with pytest.raises(OodEdgeError, match="has no row for hiker"):
        converted(tmp_path, TIMED, "camtrap-dp", survey=survey)
    with pytest.raises(OodEdgeError, match="Choose from: simpleRandom"):
        replace(survey, sampling_design="careful")


def test_the_table_of_names_may_spell_a_label_as_the_review_page_allows(tmp_path, survey):
    survey.names.write_text(
        "label,scientificName,observationType\nRed fox,Vulpes vulpes\nField-worker,,human"
    )
    rows = visit("a", 0, find("red_fox")) + visit("a", 3600, find("field_worker"))
    package = converted(tmp_path, rows, "camtrap-dp", survey=survey)
    meanings = [(r["observationType"], r["scientificName"]) for r in observations(package)]
    assert meanings == [("animal", "Vulpes vulpes"), ("human", "")]
    assert People(labels=tuple(survey.labels_of_people())).are_among(["field_worker"])


def test_camtrap_dp_takes_and_marks_peoples_labels(tmp_path, survey):
    answer(tmp_path, ANSWERS)
    rows = observations(converted(tmp_path, TIMED, "camtrap-dp", survey=survey))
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


def test_a_video_is_one_camtrap_dp_medium(tmp_path, survey, caplog):
    package = converted(tmp_path, [*VIDEO, *STREAM], "camtrap-dp", survey=survey)
    (medium,) = table(package / "media.csv")
    assert (medium["fileName"], medium["fileMediatype"][:6]) == ("clip.AVI", "video/")
    rows = observations(package)
    assert {(r["mediaID"], r["eventID"]) for r in rows} == {(medium["mediaID"], "clip")}
    assert [(r["eventStart"][11:19], r["observationType"]) for r in rows] == [
        ("03:04:00", "blank"),
        ("03:04:02", "animal"),
        ("03:04:00", "unknown"),
    ]
    assert "Left out results that have no file (2)" in caplog.text


VISITS = [
    *visit("b", 0, (), "fox", ("fox", "fox", "deer")),
    *visit("b", 100, (), ()),
    *visit("b", 200, find("fox", "review", 0.4)),
    *visit("b", 300, "fox", ()),
    *visit("b", 400, "person"),
]
COUNTED = {"label": "deer", "count": 7, "others": (OtherSpecies("hiker"),)}
VISIT_LABELS = {VISITS[6].id: COUNTED, VISITS[7].id: COUNTED | {"unseen": True}}


def test_each_event_has_a_row_for_each_species_with_its_count(tmp_path, survey, caplog):
    answer(tmp_path, VISIT_LABELS)
    package = converted(tmp_path, VISITS, "camtrap-dp", survey=survey)
    events = observations(package, "event")
    columns = ("eventID", "observationType", "scientificName", "count", "classificationMethod")
    assert [tuple(r[c] for c in columns) for r in events] == [
        ("b0", "animal", "Vulpes vulpes", "2", "machine"),
        ("b0", "animal", "Cervus elaphus", "1", "machine"),
        ("b100", "blank", "", "", "machine"),
        ("b200", "unknown", "", "", "machine"),
        ("b300", "animal", "Cervus elaphus", "7", "human"),
        ("b300", "human", "", "1", "human"),
        ("b400", "human", "", "1", "machine"),
    ]
    assert [events[0][c] for c in ("eventStart", "eventEnd", "mediaID")] == [
        "2026-06-02T05:00:00-05:00",
        "2026-06-02T05:00:02-05:00",
        "",
    ]
    of_frames = [r["observationType"] for r in observations(package) if r["eventID"] == "b300"]
    assert of_frames == ["animal", "human", "unclassified"]
    assert "event" in document(package / "datapackage.json")["project"]["observationLevel"]
    assert "are `unknown` (1)" in caplog.text


WIDE = """deploymentID,folder,latitude,longitude,deploymentStart,deploymentEnd,Location Name,\
cameraHeight,cameraTilt,baitUse,featureType,cameraDelay,deploymentTags,lock code,deploymentComments
one,a,1,2,2026-05-01T00:00Z,2026-07-01T00:00Z,Ridge,"0,5",-10,Yes,TRAILGAME,"1,000",area:n,4|2,- wet
two,.,1,2,2026-05-01T00:00Z,2026-07-01T00:00Z,,50 cm,95,,,30.0,,,
"""


def test_the_users_other_deployment_columns_are_kept(tmp_path, survey, caplog):
    survey.deployments.write_text(WIDE)
    path = converted(tmp_path, VISITS, "camtrap-dp", survey=survey) / "deployments.csv"
    assert cells(path, "locationName cameraHeight cameraTilt baitUse featureType cameraDelay") == [
        ("Ridge", "0.5", "-10", "true", "trailGame", ""),
        ("", "", "", "", "", "30"),
    ]
    assert cells(path, "deploymentTags deploymentComments") == [
        ("area:n|cameraDelay:1,000|lock code:4/2", "'- wet"),
        ("cameraHeight:50 cm|cameraTilt:95", ""),
    ]
    assert "two: cameraHeight is '50 cm'" in caplog.text


def test_a_wrong_clock_does_not_block_the_other_cameras(tmp_path, survey, caplog):
    survey.deployments.write_text(
        survey.deployments.read_text() + "lone;c;1;2;2026-05-01T00:00Z;2026-07-01T00:00Z\n"
    )
    reset = {"captured_at": "2000-01-01T00:00:00", "warnings": ("camera_clock",)}
    rows = [found("a/1.jpg", "fox", **reset), found("c/1.jpg", "fox", **reset), *VISITS[:3]]
    package = converted(tmp_path, rows, "camtrap-dp", survey=survey)
    assert dict(cells(package / "deployments.csv", "deploymentID timestampIssues")) == {
        "may": "false",
        "june": "false",
        "rest": "false",
        "lone": "true",
    }
    assert [r["deploymentID"] for r in observations(package, "event")] == ["rest", "rest", "lone"]
    assert "fit none of their folder's deployments (1)" in caplog.text
    assert "c/1.jpg, taken 2000-01-01 00:00:00, in lone" in caplog.text


def test_a_files_path_is_a_url(tmp_path, survey):
    rows = [msgspec.structs.replace(VISITS[1], source="card/b/=1 é..jpg"), VISITS[-1]]
    here = converted(tmp_path, rows, "camtrap-dp", survey=survey) / "media.csv"
    url = f"{Path('card').absolute().as_uri()}/b/%3D1%20%C3%A9%2E%2Ejpg"
    assert cells(here, "filePath filePublic fileName")[0] == (url, "false", "'=1 é..jpg")
    hosted = replace(survey, media_url="https://example.org/p/")
    there = converted(tmp_path, rows, "camtrap-dp", "hosted", survey=hosted) / "media.csv"
    assert cells(there, "filePath filePublic") == [
        ("https://example.org/p/b/%3D1%20%C3%A9%2E%2Ejpg", "true"),
        ("https://example.org/p/b/0000400.jpg", "false"),
    ]
    with pytest.raises(OodEdgeError, match="no password"):
        replace(survey, media_url="https://me:secret@example.org")


@pytest.mark.real_data
def test_camtrap_dp_passes_its_own_schemas(tmp_path, survey, real_data):
    import frictionless
    import jsonschema

    survey.deployments.write_text(WIDE)
    answer(tmp_path, {"b/1.jpg": {"boxes": (LabelledBox((1, 2, 30, 40), "dent"),)}} | VISIT_LABELS)
    package = converted(tmp_path, [*TIMED, *VIDEO, *VISITS], "camtrap-dp", survey=survey)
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
    assert [task.stats["rows"] for task in report.tasks] == [2, 14, 32]
