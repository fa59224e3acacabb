"""What holds for every format."""

import tracemalloc

import pytest

from ood_edge.calibrate import Independence, convert
from ood_edge.runtime import OodEdgeError
from tests.calibrate.conversion.rows import BOXED, cells, converted, visit
from tests.in_process import ood_edge_here
from tests.support import ood_edge


def test_the_command_converts_once_and_refuses_other_files(tmp_path):
    converted(tmp_path, BOXED, "csv")
    command = ("convert", "in", "--to", "csv", "-o", "again")
    assert ood_edge(*command, cwd=tmp_path).returncode == 0
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()
    assert "already exists" in ood_edge(*command, cwd=tmp_path).stderr
    (tmp_path / "labels.json").write_text('{"images": []}')
    with pytest.raises(OodEdgeError, match=r"labels\.json is not an ood-edge result"):
        convert(tmp_path / "labels.json", "csv", tmp_path / "third")


def test_the_command_passes_its_options_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [*visit("a", 0, "fox"), *visit("a", 100, "fox"), *visit("a", 400, "fox")]
    converted(tmp_path, [*rows, *visit("a", 9000, "hiker")], "csv")
    (tmp_path / "clocks.csv").write_text(
        "camera,camera_time,true_time\na,2026-06-01 10:00,2026-06-01 11:00"
    )
    options = "--event-gap 120 --clocks clocks.csv --people omit --person-label hiker"
    options += " --interval 4 --compared-to lastRecord"
    ood_edge_here("convert", "in", "--to", "camtrapR", "-o", "r.csv", *options.split())
    assert cells(tmp_path / "r.csv", "Time delta.time.secs n_images") == [
        ("06:00:00", "0", "2"),
        ("06:06:40", "300", "1"),
    ]


@pytest.mark.parametrize(
    ("to", "options", "cause"),
    [
        ("csv", {"output": "a.xlsx"}, "Name it .csv"),
        ("coco", {}, "needs --labels"),
        ("camtrap-dp", {}, "needs --dep"),
        ("events", {"independence": Independence(30)}, "Only --to camtrapr takes --interval"),
        ("megadetector", {"event_gap_s": 30}, "takes --event-gap"),
        ("events", {"event_gap_s": float("nan")}, "Give a value from 0"),
        ("events", {"people": "blur"}, "give --people omit"),
        ("events", {"people": "hide"}, "Choose from: keep"),
    ],
)
def test_a_conversion_that_cannot_be_right_is_refused(tmp_path, to, options, cause):
    with pytest.raises(OodEdgeError, match=cause):
        converted(tmp_path, BOXED, to, **options)


@pytest.mark.parametrize("to", ["csv", "megadetector", "camtrap-dp", "camtrapr"])
def test_a_million_rows_would_take_under_200_mb(tmp_path, survey, to):
    peaks = []
    for count in (200, 800):
        rows = (visit("b", 100 * number, "fox")[0] for number in range(count))
        (tmp_path / "in").write_bytes(b"".join(one.to_json() for one in rows))
        tracemalloc.start()
        convert(tmp_path / "in", to, tmp_path / str(count), survey=survey if "dp" in to else None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 600 < 200
