import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from tests.season import picture


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("000000000000007-50-4-05142021061530-SYFW00001.jpg", "%m%d%Y%H%M%S"),
        ("000000000000007-50-4-05142021061530-SYFW00001.jpg", "*-%m%d%Y%H%M%S-*"),
        ("gate_20210514_061530123.jpg", "%Y%m%d_%H%M%S"),
        ("cam (2) 14.05.21 06-15-30.jpg", "%d.%m.%y %H-%M-%S"),
    ],
)
def test_the_time_in_a_name_is_used_where_a_file_has_none(bundle, tmp_path, name, pattern, caplog):
    (tmp_path / name).write_bytes(picture(0, taken=None))
    (tmp_path / f"x-{name}").write_bytes(picture(1))
    (tmp_path / "z.jpg").write_bytes(picture(2, taken=None))
    with Run(bundle, tmp_path, RunOptions(time_pattern=pattern)) as run:
        times = [(result.captured_at, bool(result.event)) for result in run]
    assert times == [("2021-05-14T06:15:30", True), ("2026-05-01T07:00:00", True), (None, False)]
    assert "finds no time in the name z.jpg" in caplog.text


@pytest.mark.parametrize("pattern", ["", "MMDDYYYY", "%Y%m%d", "%Y%m%d%H%M%Q", "%Y%m%d%H%M%m"])
def test_a_pattern_that_is_no_date_and_time_is_refused(bundle, tmp_path, pattern):
    with pytest.raises(OodEdgeError, match="is not a date and time"):
        Run(bundle, tmp_path, RunOptions(time_pattern=pattern))
