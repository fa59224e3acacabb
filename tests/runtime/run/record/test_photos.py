"""A result and its label follow the photo, whatever becomes of its file."""

import os
import re
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.calibrate.review import export_labels
from ood_edge.runtime import Scorer, read_results
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from ood_edge.runtime.media.identity import picture_hash
from ood_edge.runtime.results.photos import Photos
from tests.runtime.run.record.support import FIRST_CARD, as_released, seen
from tests.season import MAY, picture, retagged
from tests.spots import find_spots
from tests.support import STORED, answer, draw, encode, exif

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="see .ci/run")


def test_two_cards_under_the_same_names_are_two_visits(season, caplog):
    season.put("1.jpg", picture(3, "red"))
    season.put("2.jpg", picture(4, "blue"))
    season.run()
    second = [("1.jpg", "2026-05-01T09:00:00", "red"), ("2.jpg", "2026-05-01T10:00:00", "blue")]
    assert season.camtrap_dp() == sorted(FIRST_CARD + second)
    assert [row["replaced"] for row in season.csv()] == ["yes", "yes", "", ""]
    assert season.megadetector() == [("1.jpg", "red"), ("2.jpg", "blue")]
    assert re.search(r"Left out photos .* \(2\b", caplog.text)
    assert "(2, 1 with a person's label)" in caplog.text
    season.put("1.jpg", picture(1))
    season.put("2.jpg", picture(2))
    assert season.run() == []
    assert season.megadetector() == [("1.jpg", "elk"), ("2.jpg", "needs_review")]
    assert season.camtrap_dp() == sorted(FIRST_CARD + second)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:1500]),
        lambda path: (path.unlink(), path.symlink_to("nowhere")),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
    ids=["empty", "cut", "link", "pipe"],
)
def test_a_passing_fault_leaves_no_trace(season, spoil, is_released):
    if is_released:
        as_released(season)
    spoil(season.folder / "1.jpg")
    assert [result.status for result in season.run()] == ["error"]
    assert season.run() == []
    assert ("1.jpg", "accept", "human") in seen(season)
    (season.folder / "1.jpg").unlink()
    season.put("1.jpg", picture(1))
    season.run()
    assert seen(season) == [("1.jpg", "accept", "human"), ("2.jpg", "review", "machine")]
    assert season.megadetector() == [("1.jpg", "elk"), ("2.jpg", "needs_review")]


def test_a_broken_photo_on_the_next_card_is_not_taken_for_the_last_cards(season):
    season.put("1.jpg", picture(3)[:1500])
    season.run()
    assert season.megadetector()[0] == ("1.jpg", "failure")
    season.put("1.jpg", picture(4))
    season.run()
    assert [row["status"] for row in season.csv()] == ["accept", "review", "error", "review"]


def test_a_folder_that_can_be_listed_again_is_no_failure(season, monkeypatch):
    season.put("more/3.jpg", picture(3))
    season.run()
    scandir = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda p: scandir("\n" if str(p).endswith("more") else p))
        season.run()
    assert ("more", "error", "machine") in seen(season)
    season.run()
    assert [name for name, _, _ in seen(season)] == ["1.jpg", "2.jpg", "3.jpg"]


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("how", ["rename", "relative", "link", "copy", "swap", "clock", "all"])
def test_a_photo_keeps_its_label_wherever_it_goes(season, how, is_released, monkeypatch, no_model):
    as_released(season) if is_released else no_model()
    source, expected = season.home / "other", list(FIRST_CARD)
    if how in ("clock", "all"):
        season.put("1.jpg", retagged(picture(1), MAY - timedelta(days=1)))
        expected[0] = ("1.jpg", "2026-04-30T06:00:00", "elk")
    if how in ("swap", "all"):
        for old, new in (("1", "x"), ("2", "1"), ("x", "2")):
            (season.folder / f"{old}.jpg").rename(season.folder / f"{new}.jpg")
        expected = [("1.jpg", *expected[1][1:]), ("2.jpg", *expected[0][1:])]
    if how in ("rename", "all"):
        season.folder.rename(source)
    elif how == "link":
        source.symlink_to(season.folder)
    elif how == "copy":
        shutil.copytree(season.folder, source, copy_function=shutil.copy)
    elif how == "relative":
        monkeypatch.chdir(season.folder)
        source = "."
    else:
        source = season.folder
    assert season.run(source) == []
    assert season.camtrap_dp() == expected
    assert {os.path.dirname(row["source"]) for row in season.csv()} == {str(source)}
    before = season.results.read_bytes()
    season.run(source)
    assert season.results.read_bytes() == before
    monkeypatch.chdir("/")
    assert export_labels(season.results, season.home / "reviewed.csv") == 1


@pytest.mark.parametrize("pass_classes", [(), ("red",)])
def test_a_copied_project_has_the_same_photos(empty, pass_classes, monkeypatch):
    empty.put("1.jpg", picture(1, taken=None))
    os.utime(empty.folder / "1.jpg", (1000, 1000))
    monkeypatch.chdir(empty.home)
    empty.run("season", pass_classes=pass_classes)
    empty.label("1.jpg", "elk")
    shutil.copytree(empty.folder, empty.home / "copy/season", copy_function=shutil.copy)
    monkeypatch.chdir(empty.home / "copy")
    assert empty.run("season", pass_classes=pass_classes) == []
    assert empty.megadetector() == [("1.jpg", "elk")]


def test_a_deleted_photo_does_not_change_the_paths_of_a_renamed_folder(season):
    (season.folder / "1.jpg").unlink()
    season.run(season.folder.rename(season.home / "renamed"))
    assert season.megadetector() == [("1.jpg", "elk"), ("2.jpg", "needs_review")]


@pytest.mark.parametrize("count", [3, 80])
def test_identical_files_stay_apart_and_each_keeps_its_own_label(empty, count):
    for number in range(count):
        empty.put(f"{number:02}.jpg", picture(1))
    assert len({result.id for result in empty.run()}) == count
    empty.label(labelled := f"{count // 2:02}.jpg", "elk")
    empty.put("zz.jpg", picture(1))
    moved = empty.folder.rename(empty.home / "moved")
    assert [Path(result.source).name for result in empty.run(moved)] == ["zz.jpg"]
    assert len(empty.csv()) == count + 1
    assert [name for name, label in empty.megadetector() if label == "elk"] == [labelled]


@pytest.mark.parametrize("is_released", [False, True])
def test_a_new_review_rate_needs_no_inference(empty, photos, is_released, no_model):
    before = empty.run(photos / "test")
    if is_released:
        as_released(empty)
    calibrate(empty.bundle, options=CalibrationOptions(review_rate=0.4))
    with Scorer(empty.bundle, backend="cpu") as scorer:
        afresh = list(scorer.score_many(photos / "test"))
    no_model()
    empty.run(photos / "test")
    after = list(read_results(empty.results))
    assert list(map(answer, after)) == list(map(answer, afresh)) != list(map(answer, before))
    assert [result.id for result in after] == [result.id for result in before]


def test_a_frame_that_only_now_goes_to_review_gets_its_flaws(empty, monkeypatch):
    find_spots(monkeypatch)
    empty.put("1.jpg", picture(1, "red"))
    assert [(row.status, row.flaws) for row in empty.run()] == [("accept", ())]
    calibrate(empty.bundle, options=CalibrationOptions(review_below=1))
    monkeypatch.setattr("ood_edge.runtime.results.reasons._is_sure", lambda *_: False)
    (row,) = empty.run()
    assert row.flaws
    assert row.looks.flaw_map


def test_rows_lost_to_a_bad_sector_come_back_with_their_labels(season):
    season.results.write_bytes(bytes(512) + season.results.read_bytes()[512:])
    assert [result.sequence for result in season.run()] == [2]
    assert season.camtrap_dp() == FIRST_CARD


@pytest.mark.parametrize(("before", "after"), [(1, 6), (6, 1), (8, 3), (5, 2), (4, 7)])
def test_boxes_stay_on_their_objects_when_the_orientation_is_corrected(empty, before, after):
    stored = np.zeros((64, 80, 3), np.uint8)
    stored[8:24, 16:56] = 255

    def box(orientation):
        turns = (np.rot90(side, k) for side in (stored, np.fliplr(stored)) for k in range(4))
        upright = next(one for one in turns if np.array_equal(STORED[orientation](one), stored))
        rows, columns = np.nonzero(upright[..., 0])
        return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1

    empty.put("1.jpg", retagged(encode(stored, "JPEG"), MAY, before))
    (result,) = empty.run()
    boxes = (LabelledBox(tuple(map(float, box(before))), "elk"),)
    with LabelsFile(empty.results) as file:
        file.add({result.id: Label("", boxes=boxes, orientation=result.file.orientation)})
    empty.put("1.jpg", retagged(encode(stored, "JPEG"), MAY, after))
    empty.run()
    with Photos(empty.results) as photos:
        (photo,) = photos.with_labels()
    assert photo.label.boxes[0].xyxy_px == box(after)


@needs_exiftool
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF"])
def test_no_edit_by_exiftool_changes_a_pictures_hash(tmp_path, kind):
    pixels, path = draw("red", np.random.default_rng(0)), tmp_path / f"a.{kind.lower()}"
    path.write_bytes(original := encode(pixels, kind, exif=exif(taken="2026:05:01 06:00:00")))
    for edit in (["-AllDates=2020:01:01 10:00:00", "-Subject=elk", "-Orientation#=6"], ["-all="]):
        subprocess.run(["exiftool", "-q", "-q", "-overwrite_original", *edit, path], check=True)
        assert path.read_bytes() != original
        assert picture_hash(path.read_bytes()) == picture_hash(original)
    assert picture_hash(encode(pixels[::-1].copy(), kind)) != picture_hash(original)


@pytest.mark.parametrize("restored", [MAY + timedelta(hours=1), MAY], ids=["as it was", "retimed"])
def test_a_photo_that_was_broken_when_it_moved_is_one_photo_once_mended(season, restored):
    season.put("1.jpg", picture(1)[:1500])
    season.folder = season.folder.rename(season.home / "moved")
    season.run()
    season.put("1.jpg", retagged(picture(1), restored))
    season.run()
    assert season.camtrap_dp() == [("1.jpg", restored.isoformat(), "elk"), FIRST_CARD[1]]


@pytest.mark.parametrize("deleted", ["north", "copy"])
def test_a_copy_that_is_deleted_again_leaves_one_photo_with_its_label(empty, deleted):
    empty.put("north/1.jpg", picture(1))
    empty.run()
    empty.label("1.jpg", "elk")
    shutil.copytree(empty.folder / "north", empty.folder / "copy")
    empty.run()
    assert len(empty.csv()) == 2
    shutil.rmtree(empty.folder / deleted)
    assert empty.run() == []
    (row,) = empty.csv()
    assert (row["label"], os.path.exists(row["source"])) == ("elk", True)


def test_paths_have_one_top_folder_when_the_whole_project_has_moved(season):
    season.put("south/3.jpg", picture(3))
    (season.folder / "1.jpg").rename(season.folder / "0.jpg")
    season.run()
    season.run(season.folder / "south")
    season.folder.rename(season.home / "elsewhere")
    assert [name for name, _ in season.megadetector()] == ["0.jpg", "2.jpg", "south/3.jpg"]
