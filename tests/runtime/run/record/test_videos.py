"""A video's frames stay together, with their labels."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate.review import export_labels
from tests.live import scenes, write_video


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


def test_a_moved_video_stays_one_event_at_another_frame_rate(empty):
    frames = scenes(("stripes", 20))
    write_video(empty.folder / "a.mp4", frames, creation_time="2026-05-01T06:00:00")
    empty.run()
    empty.run(empty.folder.rename(empty.home / "moved"), fps=1)
    events = [row["event"] for row in empty.csv()]
    assert (len(events), len(set(events))) == (20, 1)
