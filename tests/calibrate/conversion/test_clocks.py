import pytest
from msgspec.structs import replace

from ood_edge.runtime import OodEdgeError
from tests.calibrate.conversion.rows import cells, converted, visit

HEADER = "camera,camera_time,true_time,from,before\n"
RESET = [
    replace(frame, captured_at=f"2000-01-01T00:00:0{second}", warnings=("camera_clock",))
    for second, frame in enumerate(visit("north", 900, "fox", "fox"))
]
ROWS = [*visit("north", 0, "fox"), *RESET, *visit("south/2026-06-20", 0, "fox")]


def corrected(folder, lines, to="csv", **options):
    (folder / "clocks.csv").write_text(HEADER + lines)
    return converted(folder, ROWS, to, clocks=folder / "clocks.csv", **options)


@pytest.mark.parametrize("to", ["csv", "events", "camtrapr", "megadetector"])
def test_a_wrong_clock_is_named(tmp_path, caplog, to):
    converted(tmp_path, ROWS, to)
    assert "card/north (Cam): 2 frames, dated 2000-01-01 to 2000-01-01" in caplog.text
    assert "south" not in caplog.text


@pytest.mark.parametrize("camera", ["north", "north\\", "card/north", "card/north (Cam)"])
def test_a_clock_is_corrected_from_its_reset_on(tmp_path, caplog, camera):
    lines = f"{camera},2000-01-11 12:00,2026:06:20 1:30:00 PM,,2001-01-01\n"
    lines += "south,2026-06-20T12:00,2026-06-20T11:00,2026-06-02 05:00\n"
    assert cells(corrected(tmp_path, lines), "captured_at warnings") == [
        ("2026-06-02T05:00:00", ""),
        ("2026-06-10T01:30:00", ""),
        ("2026-06-10T01:30:01", ""),
        ("2026-06-02T04:00:00", ""),
    ]
    assert "were wrong" not in caplog.text


@pytest.mark.parametrize(
    "line",
    [
        "north,11/01/2000 12:00,20/06/2026 13:30,,02/01/2000",
        "north,1/11/2000 12:00,6/20/2026 1:30 PM,,1/2/2000",
        "north,11.01.2000 12:00:00,20.06.2026 13:30:00,,2.1.2000",
        "north,2000-01-11 12:00,2026-06-20 13:30,,01/01/2001",
    ],
)
def test_a_table_that_a_spreadsheet_saved_again_gives_the_same_times(tmp_path, line):
    times = cells(corrected(tmp_path, line), "captured_at")
    assert times[1:3] == [("2026-06-10T01:30:00",), ("2026-06-10T01:30:01",)]


def test_a_correction_that_goes_too_far_is_reported(tmp_path, caplog):
    corrected(tmp_path, "north,2000-01-11 12:00,2026-06-20 13:30\n")
    assert "card/north (Cam): 1 frames, dated 2052-" in caplog.text


def test_corrected_times_decide_the_events_and_the_deployment(tmp_path, survey):
    line = "north,2000-01-01 00:00:00,2026-06-02 05:00:30,,2001-01-01\n"
    package = corrected(tmp_path, line, "camtrap-dp", survey=survey, event_gap_s=60)
    spans = cells(package / "observations.csv", "observationLevel eventStart eventEnd")
    assert ("event", "2026-06-02T05:00:00-05:00", "2026-06-02T05:00:31-05:00") in spans
    assert set(cells(package / "deployments.csv", "timestampIssues")) == {("false",)}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("nroth,2026-06-01 10:00,2026-06-01 11:00", r"row for nroth(?s:.*)card/north \(Cam\)"),
        ("north,2026-06-01 10:00,2026-06-01 11:00,2030-01-01", "row for north"),
        ("north,01/06/2026 10:00,2026-06-01 11:00", "line 2: camera_time is '01/06/2026 10:00'"),
        ("north,01/06/2026 10:00,02/06/2026 11:00", "whether the day or the month"),
        ("north,20/06/2026 10:00,06/21/2026 11:00", "whether the day or the month"),
        ("north,31/02/2026 10:00,01/03/2026 11:00", "camera_time is '31/02/2026 10:00'; write"),
        ("north,2026-06-01 10:00,2026-06-01", "line 2: true_time"),
        ("north,0001-06-01 10:00,9999-06-01 11:00", "check the years"),
        (".,2026-06-01 10:00,2026-06-01 11:00\nnorth,2026-06-01 10:00,2026-06-01 12:00", "twice"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(tmp_path, lines, cause):
    with pytest.raises(OodEdgeError, match=cause):
        corrected(tmp_path, lines)
    assert not (tmp_path / "out").exists()


def test_a_column_that_is_not_read_is_named(tmp_path, caplog):
    clocks = tmp_path / "clocks.csv"
    clocks.write_text(
        "Camera,Camera time,True time,until\nsouth,2026-06-01 10:00,2026-06-01 11:00,"
    )
    converted(tmp_path, ROWS, "csv", clocks=clocks)
    assert "not reading until, but only" in caplog.text
