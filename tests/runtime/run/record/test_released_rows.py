"""Rows from version 0.1.0 hold no hash of their picture, and are followed all the same."""

from pathlib import Path

import pytest

from ood_edge.calibrate.review import Review
from ood_edge.runtime import read_results
from ood_edge.runtime.run.record import likeness
from tests.runtime.run.record.support import FIRST_CARD, as_released
from tests.season import MAY, picture, retagged


def test_released_results_are_followed_even_by_another_model(season, detector_bundle):
    as_released(season)
    season.bundle, moved = detector_bundle, season.folder.rename(season.home / "moved")
    assert len(season.run(moved)) == 2
    assert {row["label"] for row in season.csv() if row["source"].endswith("1.jpg")} == {"elk"}
    assert len(list(read_results(season.results))) == 2


@pytest.mark.parametrize("then_moved", [False, True])
@pytest.mark.parametrize("how", ["folder renamed", "other path", "clock corrected"])
def test_photos_that_the_release_doubled_become_one_again(season, how, then_moved, monkeypatch):
    first, expected = season.results.read_bytes(), list(FIRST_CARD)
    source = season.folder
    if how == "folder renamed":
        source = season.folder = season.folder.rename(season.home / "renamed")
    elif how == "other path":
        monkeypatch.chdir(season.home)
        source = "season"
    else:
        season.put("1.jpg", retagged(picture(1), MAY))
        expected[0] = ("1.jpg", "2026-05-01T06:00:00", "elk")
    season.results.unlink()
    season.run(source)
    season.results.write_bytes(first + season.results.read_bytes())
    as_released(season)
    assert len(season.csv()) > 2
    if then_moved:
        source = season.folder.rename(season.home / "moved")
    assert season.run(source) == []
    assert season.camtrap_dp() == expected
    season.run(Path(source).rename(season.home / "last"))
    assert season.megadetector() == [("1.jpg", "elk"), ("2.jpg", "needs_review")]
    with Review(season.results) as review:
        assert review.count() == 1


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("taken", [MAY, None])
def test_identical_files_in_released_results_stay_apart(empty, count, taken):
    for number in range(count):
        empty.put(f"{number:02}.jpg", picture(1, taken=taken))
    before = [result.id for result in empty.run()]
    as_released(empty)
    assert empty.run() == empty.run(empty.folder.rename(empty.home / "moved")) == []
    assert [result.id for result in read_results(empty.results)] == before


def test_a_name_that_many_folders_use_costs_no_hashing_for_each(empty, monkeypatch):
    for number in range(5):
        empty.put(f"{number}/IMG_1.jpg", picture(number, taken=None))
    empty.run()
    as_released(empty)
    monkeypatch.setattr(likeness, "holds", lambda *_: pytest.fail("it was hashed again"))
    assert empty.run() == empty.run(empty.folder.rename(empty.home / "moved")) == []
