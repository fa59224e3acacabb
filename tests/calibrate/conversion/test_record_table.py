from pathlib import Path

import pytest
from msgspec.structs import replace

from ood_edge.calibrate import Independence
from tests.calibrate.conversion.rows import answer, cells, converted, find, found, row, table, visit


def test_the_table_has_camtraprs_columns_and_order(tmp_path):
    rows = [
        *visit("south", 0, "fox"),
        *visit("north/DCIM/100RECNX", 0, "fox", ("fox", "deer", "deer")),
        *visit("north/DCIM/100RECNX", 500, ()),
        *visit("north/2026-07-01", 90000, "elk"),
    ]
    answer(tmp_path, {rows[-1].id: {"label": "Fox", "count": 4}})
    path = converted(tmp_path, rows, "camtrapr")
    assert path.read_bytes().startswith(b"Station,Species,DateTimeOriginal,Date,Time,delta.time.s")
    assert cells(path, "Station Species DateTimeOriginal n_images count labelled_by") == [
        ("north", "Fox", "2026-06-02 05:00:00", "2", "1", "machine"),
        ("north", "Fox", "2026-06-03 06:00:00", "1", "4", "human"),
        ("north", "deer", "2026-06-02 05:00:00", "2", "2", "machine"),
        ("south", "Fox", "2026-06-02 05:00:00", "1", "1", "machine"),
    ]
    later = list(table(path)[1].values())
    assert later[3:9] == ["2026-06-03", "06:00:00", "90000", "1500.0", "25.0", "1.0"]
    assert Path(*later[9:11]) == Path(rows[-1].source).absolute()


@pytest.mark.parametrize(
    ("independence", "expected"),
    [
        (None, [("0", "1", "1"), ("1200", "2", "2"), ("600", "1", "1"), ("1800", "1", "1")]),
        (Independence(30), [("0", "3", "2"), ("1800", "1", "1"), ("1800", "1", "1")]),
        (Independence(30, "lastRecord"), [("0", "4", "2"), ("1800", "1", "1")]),
    ],
)
def test_a_visit_that_comes_too_soon_joins_the_last_record(tmp_path, independence, expected):
    visits = {3600: ["fox"], 0: ["fox"], 1200: ["fox", ("fox", "fox")], 1800: ["fox"], 900: ["owl"]}
    rows = [frame for start_s, frames in visits.items() for frame in visit("a", start_s, *frames)]
    path = converted(tmp_path, rows, "camtrapr", independence=independence)
    assert cells(path, "delta.time.secs n_images count") == [*expected, ("0", "1", "1")]


def test_what_is_no_record_is_reported(tmp_path, caplog):
    rows = [
        *visit("a", 0, find("fox", "review", 0.4)),
        found("a/undated.jpg", "fox"),
        row("b/1.jpg", "error", error="the file is empty"),
    ]
    assert table(converted(tmp_path, rows, "camtrapr")) == []
    for kind in ("that are still under review", "with no capture time", "that could not be read"):
        assert f"Left out events {kind} (1)" in caplog.text


def test_one_cameras_folder_names_the_station(tmp_path):
    rows = [replace(visit("DCIM/100RECNX", 0, "fox")[0], warnings=("camera_clock",))]
    path = converted(tmp_path, rows, "camtrapr")
    assert cells(path, "Station warnings") == [("card", "camera_clock")]
