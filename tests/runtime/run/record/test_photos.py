"""A result and its label follow the photo, whatever becomes of its file."""

import json
import os
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.calibrate.review import Labelling, Originals, ReviewQueue, export_labels
from ood_edge.runtime import Scorer, read_results
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from ood_edge.runtime.media.identity import picture_hash
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.run.record import likeness
from tests.live import scenes, write_video
from tests.season import MAY, Season, picture, retagged
from tests.support import STORED, answer, draw, encode, exif

FIRST_CARD = [("1.jpg", "2026-05-01T07:00:00", "elk"), ("2.jpg", "2026-05-01T08:00:00", "")]
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="see .ci/run")


@pytest.fixture
def empty(tmp_path, bundle_copy):
    return Season(tmp_path, bundle_copy)


@pytest.fixture
def season(empty):
    """Two photos of something unknown, the first of them labelled."""
    empty.put("1.jpg", picture(1))
    empty.put("2.jpg", picture(2))
    empty.run()
    empty.label("1.jpg", "elk")
    return empty


@pytest.fixture
def no_model(monkeypatch):
    return lambda: monkeypatch.setattr(Scorer, "score", lambda *_: pytest.fail("it was scored"))


def seen(season):
    return sorted((Path(r["source"]).name, r["status"], r["labelled_by"]) for r in season.csv())


def as_released(season):
    """Take out of the results what the first release did not write."""
    later = ("file", "repeat", "scoring_id", "earlier_ids")
    rows = [{name: row[name] for name in row if name not in later} for row in season.rows()]
    season.results.write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_two_cards_under_the_same_names_are_two_visits(season, caplog):
    season.put("1.jpg", picture(3, "red"))
    season.put("2.jpg", picture(4, "blue"))
    season.run()
    second = [("1.jpg", "2026-05-01T09:00:00", "red"), ("2.jpg", "2026-05-01T10:00:00", "blue")]
    assert season.camtrap_dp() == sorted(FIRST_CARD + second)
    assert [row["replaced"] for row in season.csv()] == ["yes", "yes", "", ""]
    assert season.megadetector() == [("1.jpg", "red"), ("2.jpg", "blue")]
    assert "Left out 2 photos" in caplog.text
    assert "1 of them have a person's label" in caplog.text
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
    with LabelsFile(season.results) as file:
        assert Labelling(ReviewQueue(season.results), file, Originals(season.results)).waiting == 1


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


def test_rows_lost_to_a_bad_sector_come_back_with_their_labels(season):
    season.results.write_bytes(bytes(512) + season.results.read_bytes()[512:])
    assert [result.sequence for result in season.run()] == [2]
    assert season.camtrap_dp() == FIRST_CARD


def test_a_video_follows_its_file_and_is_reviewed_from_it(empty):
    clip = write_video(empty.folder / "clip.avi", scenes(("red", 10), ("stripes", 20)))
    whole = clip.read_bytes()
    clip.write_bytes(whole[: len(whole) // 2])
    assert empty.run(fps=1)[-1].status == "error"
    clip.write_bytes(whole)
    empty.run(fps=1)
    empty.label("clip.avi", "elk")
    clip.rename(empty.folder / "renamed.avi")
    assert empty.run(fps=1) == []
    found = sorted((int(r["frame"]), Path(r["source"]).name, r["label"]) for r in empty.csv())
    assert [row[:2] for row in found] == [(frame, "renamed.avi") for frame in (0, 10, 20)]
    assert found[2][2] == "elk"
    assert export_labels(empty.results, empty.home / "reviewed.csv") == 1
    (copy,) = (empty.home / "reviewed-images").iterdir()
    stripes = scenes(("red", 10), ("stripes", 20))[20]
    assert np.abs(np.asarray(Image.open(copy), float) - stripes).mean() < 12
    empty.run(fps=1, keep=empty.home / "kept", keep_free_mib=0)
    assert [bool(row["kept"]) for row in empty.csv()] == [False, True, True]


def frames(season):
    rows = [row for row in season.csv() if not row["replaced"]]
    return sorted((Path(r["source"]).name, int(r["frame"]), r["labelled_by"]) for r in rows)


@pytest.fixture
def clip(empty):
    """Its last frame is labelled."""
    path = write_video(empty.folder / "a.avi", scenes(("stripes", 30)))
    empty.run(fps=1)
    empty.label("a.avi", "elk")
    return path


def test_a_video_stays_whole_when_the_row_of_its_first_frame_is_lost(empty, clip):
    before = frames(empty)
    empty.results.write_bytes(bytes(512) + empty.results.read_bytes()[512:])
    assert [result.frame for result in empty.run(fps=1)] == [0]
    assert frames(empty) == before


def test_frames_that_a_run_skips_move_with_their_video(empty, clip):
    clip.rename(empty.folder / "b.avi")
    empty.run(fps=0.1)
    assert frames(empty) == [
        ("b.avi", 0, "machine"),
        ("b.avi", 10, "machine"),
        ("b.avi", 20, "human"),
    ]
    assert [name for name, _ in empty.megadetector()] == ["b.avi"]
    assert export_labels(empty.results, empty.home / "reviewed.csv") == 1


def test_a_video_that_cannot_be_opened_is_not_replaced(empty, clip, monkeypatch):
    before = frames(empty)
    with monkeypatch.context() as patch:
        patch.setattr("av.open", Mock(side_effect=PermissionError(13, "Permission denied")))
        assert [result.status for result in empty.run(fps=1)] == ["error"]
    assert frames(empty) == before
    empty.run(fps=1)
    assert frames(empty) == before


def test_two_videos_that_begin_alike_are_not_mixed(empty, clip):
    first, before = clip.read_bytes(), frames(empty)
    write_video(clip, scenes(("stripes", 10), ("red", 10)))
    empty.run(fps=1)
    assert frames(empty) == [("a.avi", 0, "machine"), ("a.avi", 10, "machine")]
    clip.write_bytes(first)
    assert empty.run(fps=1) == []
    assert frames(empty) == before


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


def test_a_moved_video_stays_one_event_at_another_frame_rate(empty):
    frames = scenes(("stripes", 20))
    write_video(empty.folder / "a.mp4", frames, creation_time="2026-05-01T06:00:00")
    empty.run()
    empty.run(empty.folder.rename(empty.home / "moved"), fps=1)
    events = [row["event"] for row in empty.csv()]
    assert (len(events), len(set(events))) == (20, 1)
