import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.data.formats import camtrap_dp, has_boxes, read_samples
from ood_edge.runtime import OodEdgeError
from tests.calibrate.data.surveys import labels_of, make_files

FOX, ELK = "animal,Vulpes vulpes", "animal,Cervus elaphus"
TABLES = {
    "deployments": "deploymentID,locationID\nd1,ridge\nd2,ridge\nd3,NA",
    "media": "mediaID,deploymentID,timestamp,filePath,fileName",
    "observations": "deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,"
    "observationType,scientificName,classificationMethod",
}


def photo(number, path=None, deployment="d1", name=""):
    path = path or f"media/{number}.jpg"
    return f"m{number},{deployment},2026-05-01T08:0{number}:00+02:00,{path},{name}"


def of_photo(number, what, by="human", deployment="d1"):
    return f"{deployment},m{number},,,,media,{what},{by}"


def of_event(first, last, what, by="human", deployment="d1"):
    span = f"2026-05-01T06:0{first}:00Z,2026-05-01T06:0{last}:00Z"
    return f"{deployment},,e{first},{span},event,{what},{by}"


def package(root, observations, media=None):
    rows = {"media": media or [photo(number) for number in range(8)], "observations": observations}
    make_files(root, *(f"media/{number}.jpg" for number in range(8)))
    for name, header in TABLES.items():
        (root / f"{name}.csv").write_text("\n".join([header, *rows.get(name, [])]))
    resources = [{"name": name, "path": f"{name}.csv"} for name in TABLES]
    resources.append({"name": "individuals", "data": [{"id": 1}]})
    (root / "datapackage.json").write_text(json.dumps({"resources": resources}))
    return root


def numbered(root, **how):
    return {int(path[0]): label for path, label in labels_of(root, root / "media", **how).items()}


def test_each_photo_takes_its_own_observations(tmp_path, caplog):
    kinds = [
        FOX,
        "blank,",
        "human,Homo sapiens",
        "vehicle,",
        "unknown,",
        "animal,",
        "unclassified,",
        FOX,
    ]
    package(
        tmp_path,
        [*(of_photo(*one) for one in enumerate(kinds)), of_photo(0, FOX), of_photo(7, ELK)],
    )
    assert numbered(tmp_path) == {0: "Vulpes vulpes", 1: "empty", 2: "person", 3: "vehicle"}
    for count in ("2 images that were not", "1 images with no label", "1 images with several"):
        assert f"left out {count}" in caplog.text
    assert not has_boxes(tmp_path)
    assert not has_boxes(tmp_path / "datapackage.json")


def test_an_event_labels_the_photos_of_its_time_and_deployment(tmp_path):
    events = [
        of_event(0, 2, FOX),
        of_event(4, 5, ELK),
        of_event(5, 6, FOX),
        of_event(0, 7, ELK, deployment="d2"),
    ]
    package(tmp_path, [*events, of_photo(1, "blank,"), of_photo(2, "unclassified,")])
    assert [(s.path[-5], s.label[:5], s.group, s.site) for s in read_samples(tmp_path)] == [
        ("0", "Vulpe", "d1/e0", "ridge"),
        ("1", "empty", "d1/e0", "ridge"),
        ("2", "Vulpe", "d1/e0", "ridge"),
        ("4", "Cervu", "d1/e4", "ridge"),
        ("6", "Vulpe", "d1/e4", "ridge"),
    ]


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 3), st.sampled_from("abc"))))
def test_the_one_pass_finds_the_events_that_a_search_would(events):
    seen = [camtrap_dp._Seen(label, False, "") for *_, label in events]
    spans = [(start, start + length) for start, length, _ in events]
    observations = [
        camtrap_dp._Observation(one, "d", "", span, False)
        for one, span in zip(seen, spans, strict=True)
    ]
    found = camtrap_dp._of_events(
        [camtrap_dp._Medium(t, "d", t, "", "") for t in range(1, 13)], observations
    )
    for time, labels in found.items():
        around = {label for start, length, label in events if start <= time <= start + length}
        assert {one.label for one in labels} == around


def test_ids_that_a_spreadsheet_gave_a_point_still_match(tmp_path):
    package(tmp_path, [of_photo(0, FOX).replace("m0", "7.0")], [photo(0).replace("m0", "7")])
    assert numbered(tmp_path) == {0: "Vulpes vulpes"}


def test_a_models_guess_counts_only_when_asked_for(tmp_path, caplog):
    guesses = [of_photo(n, what, "machine") for n, what in enumerate([ELK, ELK, "blank,", ELK])]
    package(
        tmp_path, [*guesses, of_photo(0, FOX), of_event(1, 2, FOX), of_event(4, 4, ELK, "machine")]
    )
    assert numbered(tmp_path) == {0: "Vulpes vulpes", 1: "Vulpes vulpes"}
    assert "left out 3 images that only a model labelled" in caplog.text
    assert list(numbered(tmp_path, trust_guesses=True).values())[2:] == [
        "empty",
        *["Cervus elaphus"] * 2,
    ]
    assert "3 labels are a model's guesses" in caplog.text


def test_hosted_photos_are_looked_for_here_and_never_confused(tmp_path, caplog):
    make_files(tmp_path, "else where/a.jpg", "media/d3/6.jpg")
    media = [
        photo(0, "https://example.org/assets/9f2c/file", name="0.jpg"),
        photo(1, "https://example.org/1.jpg?size=full"),
        photo(2, (tmp_path / "else where/a.jpg").as_uri()),
        photo(3, "https://example.org/north/6.jpg"),
        photo(4, "https://example.org/south/6.jpg", "d3"),
    ]
    package(tmp_path, [of_photo(number, FOX) for number in range(5)], media)
    assert list(labels_of(tmp_path, tmp_path)) == [
        "else where/a.jpg",
        "media/0.jpg",
        "media/1.jpg",
        "media/d3/6.jpg",
    ]
    assert read_samples(tmp_path)[-1].site == "d3"
    assert "left out 1 files that are not there" in caplog.text


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("datapackage.json", "]}", "", "cannot be read"),
        ("datapackage.json", "media.csv", "lost.csv", "no table of media"),
        ("observations.csv", "observationLevel", "sequenceID", "needs a header row"),
        ("observations.csv", "event,animal", "event,fox", "line 2: the observationType 'fox'"),
        ("observations.csv", ":02:00Z", ":02:00", "line 2: the eventEnd .* with its zone"),
        ("deployments.csv", "d1", "d9", "lacks deployments"),
        ("media.csv", ".jpg", ".jpeg", "Nothing is downloaded"),
    ],
)
def test_a_bad_package_names_the_place_and_cause(tmp_path, file, old, new, cause):
    package(tmp_path, [of_event(0, 2, FOX)])
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(OodEdgeError, match=cause):
        read_samples(tmp_path / "datapackage.json")
