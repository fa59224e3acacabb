import shutil

import pytest

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.runtime import OodEdgeError
from tests.calibrate.data.surveys import labels_of, make_files


def tree(root, folders):
    names = [f"{folder}/{number}.jpg" for number, folder in enumerate(folders.split(","))]
    make_files(root, *names)
    return names


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ("north/deer,north/okapi,south/deer", "deer,okapi,deer"),
        ("Bear Creek/RedFox,Ridge/Elk,Marsh/okapi", "RedFox,Elk,okapi"),
        ("StationA/PBE,StationA/TRA,StationB/PBE", "PBE,TRA,PBE"),
        ("GIG-01/Reh,GIG-01/leer,GIG-02/Reh", "Reh,leer,Reh"),
        ("A/Cam1/deer,A/Cam2/fox,B/left/deer,B/left", "deer,fox,deer,"),
        ("A/Cam1/deer,A/Cam2/fox,B/deer,C/Cam1", "deer,fox,deer,"),
        ("A/deer,A/deer/male,A/fox,B/Cam1/fox,B,B/NO_ID", "deer,deer,fox,fox,,"),
    ],
)
def test_stations_hold_species(tmp_path, folders, labels):
    names = tree(tmp_path, folders)
    expected = {name: label for name, label in zip(names, labels.split(","), strict=True) if label}
    assert labels_of(tmp_path, tmp_path) == expected
    assert [s.site for s in read_samples(tmp_path)] == [n.split("/")[0] for n in sorted(expected)]


@pytest.mark.parametrize(
    "folders",
    [
        "deer/north,deer/south,fox/north",
        "deer/Bear Creek,okapi/Bear Creek,fox/Elk Ridge",
        "fox/2026,fox/2027,okapi/2026",
        "PBE/StationA,TRA/StationA,PBE/StationB",
        "class1/steel,class1/brass,class2/steel",
        "M6/top,M6/side,M8/top",
        "good/cat,dented/cat,dented/dog",
        "n01/images,n02/images",
        "okapi,okapi,okapi/with bird,bongo",
    ],
)
def test_class_folders_with_subfolders_stay_classes(tmp_path, folders):
    names = tree(tmp_path, folders)
    assert labels_of(tmp_path, tmp_path) == {name: name.split("/")[0] for name in names}


def test_camtraprs_file_names_decide_and_so_does_the_option(tmp_path):
    plain, renamed = "north/PBE/1.JPG", "north/PBE/north__2009-04-21__00-40-00(1).JPG"
    make_files(tmp_path / "a", plain)
    make_files(tmp_path / "b", renamed)
    assert labels_of(tmp_path / "a", tmp_path / "a") == {plain: "north"}
    assert labels_of(tmp_path / "b", tmp_path / "b") == {renamed: "PBE"}
    assert labels_of(tmp_path / "a", tmp_path / "a", labels_from="last-folder") == {plain: "PBE"}
    assert labels_of(tmp_path / "b", tmp_path / "b", labels_from="first-folder") == {
        renamed: "north"
    }
    with pytest.raises(OodEdgeError, match="no folders of species"):
        labels_of(tmp_path / "a/north", tmp_path, labels_from="last-folder")


def test_a_photo_in_two_species_folders_is_left_out(tmp_path, caplog):
    make_files(tmp_path, "A/elk/1.jpg", "A/fox/1.jpg", "A/elk/2.jpg", "A/elk/3.mp4")
    shutil.copy(tmp_path / "A/elk/2.jpg", tmp_path / "A/fox")
    assert labels_of(tmp_path, tmp_path) == {"A/elk/1.jpg": "elk", "A/fox/1.jpg": "fox"}
    assert "left out 1 images with several species" in caplog.text
    assert "left out 1 videos" in caplog.text
