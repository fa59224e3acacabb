"""Each part on a line gets one verdict, which stands."""

import os
from pathlib import Path

import pytest

from tests.runtime.run.record.support import seen
from tests.season import MAY, picture


def test_identical_parts_are_two_parts_even_when_the_first_has_gone(empty):
    empty.put("a.jpg", picture(1, "red"))
    os.utime(empty.folder / "a.jpg", (1000, 1000))
    empty.run(pass_classes=("red",))
    (empty.folder / "a.jpg").rename(empty.folder / "filed.jpg")
    assert empty.run(pass_classes=("red",)) == []
    (empty.folder / "filed.jpg").unlink()
    empty.put("b.jpg", picture(1, "red"))
    assert [result.verdict for result in empty.run(pass_classes=("red",))] == ["pass"]
    assert [name for name, _, _ in seen(empty)] == ["b.jpg", "filed.jpg"]


@pytest.mark.parametrize("taken", [MAY, None])
def test_a_part_that_was_touched_and_then_filed_keeps_its_one_verdict(empty, taken):
    empty.put("a.jpg", picture(1, "red", taken))
    empty.run(pass_classes=("red",))
    os.utime(empty.folder / "a.jpg", (1000, 1000))
    assert empty.run(pass_classes=("red",)) == []
    os.renames(empty.folder / "a.jpg", empty.folder / "done/a.jpg")
    assert empty.run(pass_classes=("red",)) == []
    assert [row["verdict"] for row in empty.csv()] == ["pass"]


def test_a_verdict_stands_under_another_bundle_or_rule(empty, detector_bundle):
    empty.put("a.jpg", picture(1, "red"))
    empty.run(pass_classes=("red",))
    assert empty.run(pass_classes=("green",)) == empty.run() == []
    empty.bundle = detector_bundle
    empty.put("b.jpg", picture(2))
    assert [Path(result.source).name for result in empty.run(pass_classes=("red",))] == ["b.jpg"]
    assert "1 parts keep the verdict" in empty.last_run.closing_notes()[0]
    assert empty.csv()[0]["verdict"] == "pass"
