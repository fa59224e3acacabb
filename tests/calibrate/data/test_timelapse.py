import shutil

import pytest

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.runtime import OodEdgeError
from tests.calibrate.data.surveys import labels_of, make_files
from tests.in_process import ood_edge_here

FILES = ["North/Spring/1.JPG", "North/Autumn/1.JPG", "South/DCIM/100RECNX/1.JPG", "South/2.JPG"]


@pytest.fixture
def root(tmp_path):
    make_files(tmp_path / "survey", *FILES, "South/3.AVI")
    return tmp_path / "survey"


def export(root, columns, cells, files=FILES, name="TimelapseData.csv"):
    """As Timelapse writes it, with a space before each time."""
    lines = [f"RootFolder,File,RelativePath,DateTime,DeleteFlag,{columns}"]
    for file, own in zip(files, cells, strict=False):
        folder, _, file = file.replace("/", "\\").rpartition("\\")
        lines.append(f"{root.name},{file},{folder}, 2026-04-01 05:30:00,false,{own}")
    (root / name).write_text("\r\n".join(lines) + "\r\n", encoding="utf-8-sig", newline="")
    return root / name


def test_stations_are_sites_and_episodes_are_groups(root):
    table = export(root, "Species,Episode", ["Deer,1:1|2", "deer,1:2|2", "Fox,2:1|1", "Fox,"])
    assert [(s.label, s.site, s.group) for s in read_samples(table)] == [
        ("Deer", "North", "North/1"),
        ("Deer", "North", "North/1"),
        ("Fox", "South", None),
        ("Fox", "South", "South/2"),
    ]
    table = export(root, "Species,Station", ["Deer,A", "Deer,B"])
    assert [sample.site for sample in read_samples(table)] == ["B", "A"]


def test_the_root_folder_stands_for_its_table_which_may_also_lie_above_or_below(root):
    table, expected = export(root, "Species", ["Deer"]), {FILES[0]: "Deer"}
    assert labels_of(root, root) == expected
    for folder in (root.parent, root / "North"):
        assert labels_of(shutil.copy(table, folder), root) == expected
    with pytest.raises(OodEdgeError, match=r"(?s)Put it in Timelapse's root.*not there"):
        read_samples(shutil.copy(table, root / "North/Spring"))


@pytest.mark.parametrize(
    ("columns", "cells", "named", "labels"),
    [
        ("Analyst,Species,Count", ["Ann,okapi,1", "Ann,,0"], None, ["okapi"]),
        ("Species", ["12", "7"], None, ["12", "7"]),
        (
            "animal,empty,person,Species",
            ["true,false,false,elk", "false,true,false,"],
            None,
            ["elk", "empty"],
        ),
        ("Species,person", ["Human,true", ",true", "dog,true"], None, ["Human", "person"]),
        (
            "Species1,Species 2",
            ["elk,", "elk,fox", ",fox", "fox,Fox"],
            None,
            ["elk", None, "fox", "fox"],
        ),
        ("What,Weather,Notes", ["Red Deer,rain,a fox?", "Okapi,sun,"], None, ["Red Deer", "Okapi"]),
        (
            "Deer,Goats,Temperature",
            ["2,0,5", "0,1 200,6", "1,1,7", "0,0,7"],
            None,
            ["Deer", "Goats"],
        ),
        (
            "Species",
            ['"elk,fox"', '"Deer, mule"', "Deer", "None"],
            None,
            [None, "Deer, mule", "Deer", "empty"],
        ),
        ("Species", ["elk", "fox", "elk and fox", "Unidentifiable"], None, ["elk", "fox"]),
        ("AI_Species,Art,Wetter", ["fox,Reh,Regen"], "art", ["Reh"]),
        ("Reh,Luchs", ["true,false", "false,true"], "Reh,Luchs", ["Reh", "Luchs"]),
    ],
)
def test_the_users_own_template(root, columns, cells, named, labels):
    expected = {file: label for file, label in zip(FILES, labels, strict=False) if label}
    assert labels_of(export(root, columns, cells), root, labels_from=named) == expected


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("Art,Wetter", ["Reh,Regen"]),
        ("First,Checked", ["fox,elk"]),
        ("AI_Species,Species", ["fox,"]),
    ],
)
def test_it_asks_when_the_column_is_not_clear(root, columns, cells):
    table = export(root, columns, cells)
    with pytest.raises(OodEdgeError, match=f"--labels-from COLUMN.*: {columns.split(',')[0]}"):
        read_samples(table)
    assert len(read_samples(table, labelled=False)) == 1


def test_what_cannot_be_learnt_from_is_counted(root, caplog):
    files = [*FILES, FILES[0], FILES[1], "South/3.AVI", "South/deleted.JPG"]
    cells = ["elk", "elk", "", "Unknown", "elk", "fox", "elk", "elk"]
    assert labels_of(export(root, "Species", cells, files), root) == {FILES[0]: "elk"}
    for reason in ("with several", "with no label", "that were not identified"):
        assert f"left out 1 images {reason}" in caplog.text
    assert "left out 1 videos" in caplog.text
    assert "left out 1 files that are not there" in caplog.text


def test_a_path_is_found_however_its_accents_are_spelt(root):
    make_files(root, "S\u00fcd/1.JPG")
    assert labels_of(export(root, "Species", ["elk"], ["Su\u0308d/1.JPG"]), root) == {
        "S\u00fcd/1.JPG": "elk"
    }


def test_a_command_takes_the_column(bundle, photos, tmp_path):
    root = shutil.copytree(photos / "test/red", tmp_path / "survey/cam").parent
    table = export(root, "Farbe", ["red"] * 3, [f"cam/IMG_000{n}.jpg" for n in range(3)])
    ood_edge_here(
        "evaluate", bundle, table, "--labels-from", "Farbe", "--scores", tmp_path / "s.csv"
    )
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 4
