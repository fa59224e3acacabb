"""`--to folders`, `--with-media`, and people in the pictures."""

import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ood_edge.calibrate.conversion.copies import safe_name
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.media.identity import FileFacts, picture_hash
from ood_edge.runtime.media.images import read_metadata
from ood_edge.runtime.media.video import video_hash
from tests.calibrate.conversion.rows import answer, cells, clip, converted, find, row, visit
from tests.live import scenes, write_video
from tests.support import exif


@pytest.fixture(autouse=True)
def beside_the_card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_card(rows, orientation=1):
    """Give each row a file of noise, which is 200 by 100 when upright."""
    stored = []
    for seed, result in enumerate(rows):
        path, shape = Path(result.source), (100, 200) if orientation == 1 else (200, 100)
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        Image.fromarray(noise).save(path, exif=exif(orientation), comment="a thumbnail")
        os.utime(path, (1e9, 1e9))
        facts = FileFacts.of(str(path), picture_hash(path.read_bytes()))
        stored.append(msgspec.structs.replace(result, file=facts))
    return stored


def video_on_card(*finds_by_frame):
    Path("card/a").mkdir(parents=True, exist_ok=True)
    write_video(Path("card/a/clip.AVI"), scenes(("red", 2)), codec="mjpeg")
    facts = FileFacts.of("card/a/clip.AVI", video_hash("card/a/clip.AVI"))
    return [
        clip(number, detections=(find(label),), file=facts, event=f"part{number}")
        for number, label in enumerate(finds_by_frame)
    ]


def contents(folder):
    files = (
        path for path in Path(folder).rglob("*") if path.is_file() and path.name != "sorted.csv"
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_files_are_copied_by_their_events_call(tmp_path, caplog):
    rows = on_card(
        [
            *visit("a", 0, (), ("fox", "deer"), "fox"),
            *visit("b", 0, ()),
            *visit("b", 100, find("fox", "review", 0.4)),
            *visit("b", 200, "fox"),
        ]
    )
    rows += [*video_on_card("owl", "owl"), row("b/bad.jpg", "error", error="the file is empty")]
    answer(tmp_path, {rows[2].id: {"label": "empty"}})
    Path(rows[5].source).write_bytes(Path(rows[0].source).read_bytes())  # The card was reused.
    before = contents("card")
    copies = contents(converted(tmp_path, rows, "folders"))
    assert set(copies) == {
        *(f"{species}/a/000000{number}.jpg" for species in ("fox", "deer") for number in (0, 1)),
        "empty/a/0000002.jpg",
        "empty/b/0000000.jpg",
        "needs_review/b/0000100.jpg",
        "owl/a/clip.AVI",
    }
    assert all(before[name.partition("/")[2]] == content for name, content in copies.items())
    assert contents("card") == before
    copy = os.stat("out/fox/a/0000000.jpg")
    assert (copy.st_mtime, copy.st_nlink) == (1e9, 1)
    assert "Left out files that are gone, changed or unreadable (1)" in caplog.text
    assert "Left out files that could not be read (1)" in caplog.text


def test_no_label_or_name_leads_outside_or_onto_another_file(tmp_path):
    labels = ["../../up", "a/b", "a:b", "needs_review", "CON", "empty.", "a/b"]
    rows = [visit("c", 100 * number, label)[0] for number, label in enumerate(labels)]
    rows[1] = msgspec.structs.replace(rows[1], source="card/c/x?.jpg")
    rows[6] = msgspec.structs.replace(rows[6], source="card/c/x*.jpg")
    assert set(contents(converted(tmp_path, on_card(rows), "folders"))) == {
        "____up/c/0000000.jpg",
        "a_b/c/x_.jpg",
        "a_b/c/x_-2.jpg",
        "a_b_/c/0000200.jpg",
        "needs_review_/c/0000300.jpg",
        "CON_/c/0000400.jpg",
        "empty_/c/0000500.jpg",
    }


@given(
    st.text(st.sampled_from('./\\ :*?"<|\0\x1b\u202e\udcffaé사') | st.characters()), st.booleans()
)
def test_a_safe_name_is_one_plain_name(text, is_long):
    name = safe_name(text * 200 if is_long else text)
    assert PureWindowsPath(name).parts == (name,)
    assert name.isprintable()
    assert name == name.strip(". ")
    assert ".." not in name
    assert 0 < len(name.encode()) < 220


def test_copies_never_go_among_the_originals_and_there_must_be_some(tmp_path):
    rows = on_card(visit("a", 0, "fox"))
    with pytest.raises(OodEdgeError, match="inside the input folder"):
        converted(tmp_path, rows, "folders", "card/new/sorted")
    assert os.listdir("card") == ["a"]
    os.remove(rows[0].source)
    with pytest.raises(OodEdgeError, match="no file to copy"):
        converted(tmp_path, rows, "folders")


def test_a_package_can_hold_its_media(tmp_path, survey):
    rows = on_card([*visit("b", 0, "fox"), *visit("b", 100, "hiker"), *visit("b", 200, ())])
    rows[2] = msgspec.structs.replace(rows[2], status="error")  # Nobody knows who is in it.
    survey = replace(survey, with_media=True)
    package = converted(tmp_path, rows, "camtrap-dp", survey=survey, people="omit")
    assert cells(package / "media.csv", "filePath") == [
        ("media/b/0000000.jpg",),
        (Path(rows[2].source).absolute().as_uri(),),
    ]
    assert contents(package / "media") == {"b/0000000.jpg": Path(rows[0].source).read_bytes()}


@pytest.mark.parametrize("to", ["csv", "events", "camtrapr", "megadetector", "folders"])
def test_an_event_with_anyone_in_it_can_be_left_out(tmp_path, caplog, to):
    rows = [
        *visit("walk", 0, (), ("dog", find("person", "review"))),
        *visit("walk", 100, "fox"),
        *visit("walk", 200, "Hiker"),
        *visit("wood", 0, "person"),
    ]
    answer(tmp_path, {rows[2].id: {"label": "human"}, rows[4].id: {"label": "bear"}})
    output = converted(tmp_path, on_card(rows), to, people="omit", person_labels=["hiker"])
    text = " ".join(contents(output)) if to == "folders" else output.read_text(encoding="utf-8")
    assert "bear" in text
    assert "walk/" not in text
    assert "card/walk" not in text
    assert "Left out frames of events that show people (4)" in caplog.text


def detail(path, box=None):
    upright = ImageOps.exif_transpose(Image.open(path)).convert("L")
    assert upright.size == (200, 100)
    return np.abs(np.diff(np.asarray(upright.crop(box), int))).mean()


@pytest.mark.parametrize("orientation", [1, 6])
def test_people_are_blurred_in_the_copies(tmp_path, caplog, orientation):
    box = 20, 10, 80, 60
    stills = [
        *visit("b", 0, (find("dog", xyxy_px=(150, 0, 200, 50)), find("person", xyxy_px=box)), ()),
        *visit("b", 100, "dog"),
        *visit("b", 200, find("person", xyxy_px=box)),
    ]
    answer(tmp_path, {stills[3].id: {"label": "dog"}})
    rows = [*on_card(stills, orientation), *video_on_card("dog", "person")]
    converted(tmp_path, rows, "folders", people="blur")
    boxed, missed, alone, overruled = (Path(r.source.replace("card", "out/dog")) for r in stills)
    assert detail(boxed, box) < 2 < 50 < detail(boxed, (110, 0, 200, 100))
    assert detail(overruled, box) < 2
    assert detail(missed) < 2
    assert alone.read_bytes() == Path(stills[2].source).read_bytes()
    assert b"a thumbnail" not in boxed.read_bytes()
    assert read_metadata(boxed.read_bytes()).captured_at.isoformat() == stills[0].captured_at
    assert not list(Path("out").rglob("*.AVI"))
    assert "videos that show people" in caplog.text

    converted(tmp_path, rows, "folders", "as-they-are")
    assert "of the copies are of events that show people" in caplog.text
