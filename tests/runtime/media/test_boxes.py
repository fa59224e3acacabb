import codecs
import json
import pickle
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes, matching, megadetector
from ood_edge.runtime.media.finds import Find
from tests.given_boxes import box, write_boxes


def read(tmp_path, entries, **fields):
    return GivenBoxes([write_boxes(tmp_path / "md/boxes.json", entries, **fields)])


def confidences(boxes, path, frame=None):
    return [find.confidence for find in boxes.finds(str(path), frame)]


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return [str(root / name) for name in names]


def test_a_box_whose_category_has_a_blank_name_is_not_dropped_unsaid(tmp_path):
    with pytest.raises(OodEdgeError, match="'1' has no name"):
        read(tmp_path, {"a.jpg": [box(category="1")]}, detection_categories={"1": " "})


def test_categories_go_by_name_and_the_surest_comes_first(tmp_path):
    names = {"0": "Animal", "1": "Person", "2": "car", "3": "red fox", "4": "empty"}
    found = [box(0.5 + key / 10, (0.1, 0.2, 0.3, 0.4), category=key) for key in range(5)]
    boxes = read(tmp_path, {"a.jpg": found}, detection_categories=names)
    kinds = [(0.8, "animal"), (0.7, "vehicle"), (0.6, "person"), (0.5, "animal")]
    assert boxes.finds("a.jpg") == tuple(Find(k, c, (0.1, 0.2, 0.4, 0.6)) for c, k in kinds)


@pytest.mark.parametrize(
    ("info", "kept"),
    [
        ({}, [0.9, 0.5, 0.25]),
        ({"detector": "C:\\v4\\md_v5a.0.0.pt"}, [0.9, 0.5, 0.25]),
        ({"detector": "MDV6-yolov3"}, [0.9, 0.5, 0.25]),
        ({"detector": "models/md_v4.1.0.pb"}, [0.9]),
        ({"detector": "megadetector_v3"}, [0.9]),
        ({"detector_metadata": {"typical_detection_threshold": 0.3}}, [0.9, 0.5]),
    ],
)
def test_faint_boxes_are_dropped_as_the_detectors_version_needs(tmp_path, info, kept):
    boxes = read(tmp_path, {"a.jpg": [box(c) for c in (0.1, 0.25, 0.5, 0.9)]}, info=info)
    assert confidences(boxes, "a.jpg") == kept


@given(st.tuples(*[st.floats(-0.5, 1)] * 2, *[st.floats(0, 1.5)] * 2))
def test_every_box_has_an_area_inside_the_frame(bbox):
    left, top, right, bottom = megadetector._region(bbox)
    assert 0 <= left < right <= 1
    assert 0 <= top < bottom <= 1


def test_no_answer_is_not_an_empty_frame(tmp_path):
    entries = {"empty.jpg": [], "a.jpg": {"failure": "Failure image access"}, "b.jpg": None}
    boxes = read(tmp_path, entries)
    assert boxes.finds("empty.jpg") == ()
    for path, problem in {
        "a.jpg": "as failed .Failure image access",
        "b.jpg": "as failed",
        "c.jpg": "does not list it",
        None: "this one has none",
    }.items():
        with pytest.raises(ImageError, match=problem):
            boxes.finds(path)


def test_a_video_has_answers_for_the_frames_that_were_looked_at(tmp_path):
    seen = [box(frame_number=10), box(0.01, frame_number=20)]
    boxes = read(
        tmp_path,
        {
            "new.mp4": {"detections": seen, "frames_processed": [0, 10, 20]},
            "old.AVI": seen,
            "older.mp4": [box()],
        },
    )
    assert [confidences(boxes, "new.mp4", frame) for frame in (0, 10, 20)] == [[], [0.9], []]
    assert list(boxes.frame_numbers("old.AVI")) == [10, 20]
    for video in ("new.mp4", "older.mp4", "unlisted.mp4"):
        with pytest.raises(ImageError):
            boxes.finds(video, 5)


@pytest.mark.parametrize(
    "spelling",
    [
        "{}/IMG_1.JPG",
        "./{}/img_1.jpg",
        "{}\\IMG_1.JPG",
        "D:\\Survey 2026\\{}\\IMG_1.JPG",
        "\\\\server\\share\\{}\\IMG_1.JPG",
        "/mnt/other/{}/IMG_1.JPG",
        "../old name/{}/IMG_1.JPG",
    ],
)
def test_each_camera_gets_its_own_boxes_from_any_root(tmp_path, spelling):
    paths = make(tmp_path / "card", "Étang/IMG_1.JPG", "cam2/IMG_1.JPG", "cam3/IMG_1.JPG")
    entries = {spelling.format("E\u0301tang"): [box(0.5)], spelling.format("CAM2"): [box(0.6)]}
    boxes = pickle.loads(pickle.dumps(read(tmp_path, entries)))  # As it reaches Ray's workers.
    assert [confidences(boxes, path) for path in paths[:2]] == [[0.5], [0.6]]
    with pytest.raises(ImageError, match="does not list it"):
        boxes.finds(paths[2])


@pytest.mark.parametrize("ending", ["IMG_1.JPG", "DCIM/100RECNX/IMG_1.JPG"])
def test_one_cameras_file_is_not_taken_for_another_cameras(tmp_path, ending):
    own, other = make(tmp_path / "card", f"cam1/{ending}", f"cam2/{ending}")
    boxes = read(tmp_path, {f"D:/survey/cam1/{ending}": [box()]})
    with pytest.raises(OodEdgeError, match="lists none of the images in cam2"):
        boxes.match_all([other], "cam2")
    assert confidences(boxes, own) == [0.9]


def test_a_file_in_a_renamed_folder_is_about_that_folder(tmp_path):
    (path,) = make(tmp_path / "md", "IMG_1.JPG")
    assert confidences(read(tmp_path, {"D:/old/IMG_1.JPG": [box()]}), path) == [0.9]


def test_two_seasons_are_told_apart_or_refused(tmp_path):
    first, second = make(tmp_path, "2025/cam1/IMG_1.JPG", "2026/cam1/IMG_1.JPG")
    with pytest.raises(OodEdgeError, match="also fits"):
        read(tmp_path, {"cam1/IMG_1.JPG": []}).match_all([first, second], "both")
    inside = write_boxes(tmp_path / "2026/md.json", {"cam1/IMG_1.JPG": [box()]})
    for boxes in (read(tmp_path, {"E:/2026/cam1/IMG_1.JPG": [box()]}), GivenBoxes([inside])):
        boxes.match_all([first, second], "both")
        assert confidences(boxes, second) == [0.9]
        with pytest.raises(ImageError):
            boxes.finds(first)
    both = GivenBoxes([write_boxes(tmp_path / "2025/md.json", {"cam1/IMG_1.JPG": []}), inside])
    copy = shutil.copytree(tmp_path / "2026/cam1", tmp_path / "copy") / "IMG_1.JPG"
    assert [confidences(both, path) for path in (first, second, copy)] == [[], [0.9], [0.9]]


def test_two_entries_for_one_image_must_agree_unless_one_failed(tmp_path):
    entries = {"a.jpg": {"failure": "no"}, "./a.jpg": [box()], "b.jpg": [], "./b.jpg": [box()]}
    boxes = read(tmp_path, entries | {"c.jpg": [], "C.jpg": [box()]})
    assert [confidences(boxes, name) for name in ("a.jpg", "c.jpg", "C.jpg")] == [[0.9], [], [0.9]]
    with pytest.raises(ImageError, match="two different answers"):
        boxes.finds("b.jpg")


def test_equal_names_at_many_cameras_are_each_compared_once(tmp_path, monkeypatch):
    names = [f"site{number}/cam/IMG_1.JPG" for number in range(300)]
    boxes, compared = read(tmp_path, {name: [] for name in names}), []
    monkeypatch.setattr(matching, "_camera_depth", lambda parts: compared.append(parts) or 2)
    boxes.match_all(names, "survey")
    assert len(compared) == len(names)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "is not MegaDetector's output"),
        (b'{"images": [{"file": "a.jpg", "detections": [', "is not MegaDetector's output"),
        ("{}".encode("utf-16"), "in UTF-8"),
        (b"[" * 100_000, "is not MegaDetector's output"),
        (b'{"images": []}', "lists no images"),
        (b'{"images": [{"file_name": "a.jpg"}]}', "entry 1 of `images`: .* `file`"),
        (b'{"images": [{"file": "\xe9.jpg"}]}', "MegaDetector"),
        (box(bbox=(120, 80, 40, 30)), "in shares"),
        (box(conf=91), "conf"),
        (box(category="7"), "has no name in `detection_categories`"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, problem):
    if isinstance(content, dict):
        content = json.dumps({"images": [{"file": "a.jpg", "detections": [content]}]}).encode()
    (tmp_path / "md.json").write_bytes(content)
    with pytest.raises(OodEdgeError, match=problem):
        GivenBoxes([tmp_path / "md.json"])


def test_a_byte_order_mark_is_read_and_a_huge_file_is_not(tmp_path, monkeypatch):
    file = write_boxes(tmp_path / "md.json", {"a.jpg": [box()]})
    file.write_bytes(codecs.BOM_UTF8 + file.read_bytes())
    assert confidences(GivenBoxes([file]), "a.jpg") == [0.9]
    monkeypatch.setattr(megadetector, "MAX_BYTES", 10)
    with pytest.raises(OodEdgeError, match="over the limit"):
        GivenBoxes([file])


@pytest.mark.real_data
def test_a_real_file_with_failed_and_empty_entries(real_data):
    boxes = GivenBoxes([real_data / "formats/megadetector/megadetector_output.json"])
    assert boxes.finds("/x/to/example.jpg") == (Find("animal", 0.915, (0, 0.2311, 0.1422, 0.4743)),)
    assert boxes.finds("/x/to/empty_image.jpg") == ()
    with pytest.raises(ImageError, match="as failed"):
        boxes.finds("/x/to/corrupted_image_2.jpg")
