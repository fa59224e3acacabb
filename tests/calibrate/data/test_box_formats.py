import json
import shutil
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_edge.calibrate.data.formats import has_boxes, read_boxed
from ood_edge.runtime import OodEdgeError
from tests.boxed import HEIGHT, WIDTH, draw_frames, write_coco, write_voc, write_yolo
from tests.support import STORED, encode, exif

WRITERS = {
    "coco": write_coco,
    "camera traps": partial(write_coco, camera_traps=True),
    "voc": write_voc,
    "yolo": write_yolo,
}
GREY = np.full((HEIGHT, WIDTH, 3), 120, np.uint8)
BOXES = [[("dent", (12, 8, 60, 40)), ("rust", (30, 20, 120, 80))], [], [("rust", (0, 0, 6, 8))]]
XML, TXT, JSON = "Annotations/000.xml", "labels/train/000.txt", "labels.json"


def in_pixels(samples):
    scale = (WIDTH, HEIGHT) * 2
    return [
        sorted((b.label, tuple(np.multiply(b.xyxy, scale).round(2).tolist())) for b in s.boxes)
        for s in samples
    ]


def written(root, kind, *edits):
    data = WRITERS[kind](root, [(GREY, boxes) for boxes in BOXES])
    for file, old, new in edits:
        text = (root / file).read_text()
        assert old in text
        (root / file).write_bytes(text.replace(old, new).encode())
    return data


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_all_four_formats_give_the_same_boxes(tmp_path_factory, seed):
    frames = [(GREY, BOXES[0]), *draw_frames(("green", "red"), 6, seed)]
    for kind, write in WRITERS.items():
        data = write(tmp_path_factory.mktemp("data"), frames)
        assert has_boxes(data)
        assert in_pixels(read_boxed(data, "train")) == [sorted(b) for _, b in frames], kind


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("voc", (XML, "<filename>000.png", r"<filename>C:\old\other.JPG")),
        ("voc", (XML, "<xmin>13<", "<xmin> 13.0 <")),
        ("voc", (XML, "<width>120", "<width>0")),
        ("voc", (XML, "<annotation>", "\ufeff<annotation verified='yes'>")),
        ("voc", (XML, "<xmax>120", "<xmax>123")),
        ("yolo", (TXT, "\n", "\r\n\r\n")),
        ("yolo", (TXT, " ", "\t")),
        ("yolo", (TXT, ".", ",")),
        ("yolo", (TXT, "0.300000 0.300000 0.400000 0.400000", ".1 .1 .5 .1 .5 .5 .2 .4")),
        ("yolo", ("data.yaml", "train: images", "path: /gone\ntrain: ../images")),
        ("yolo", ("data.yaml", "[dent, rust]", "\n  1: rust\n  0: dent")),
        ("coco", (JSON, '"category_id": 1,', '"category_id": "1",')),
        ("coco", (JSON, "[30, 20, 90, 60]", "[30, 20, 94.5, 61]")),
        ("camera traps", (JSON, '"bbox": [12, 8, 48, 32]', '"bbox_relative": [0.1,0.1,0.4,0.4]')),
    ],
)
def test_labels_as_tools_write_them(tmp_path, kind, edit):
    assert in_pixels(read_boxed(written(tmp_path, kind, edit), "train")) == BOXES


@pytest.mark.parametrize(
    ("kind", "edit", "cause"),
    [
        ("voc", (XML, "<xmax>60", "<xmax>5"), "000.xml, object 1: the box is inverted"),
        ("voc", (XML, "<xmax>60", "<xmax>13"), "000.xml, object 1: the box is empty"),
        ("voc", (XML, "<xmax>120", "<xmax>200"), "object 2: the box lies outside"),
        ("voc", (XML, "<xmax>120", "<xmax>nan"), "object 2: a coordinate is not a finite"),
        ("voc", (XML, "<ymin>9</ymin>", ""), "object 1: <bndbox> needs numbers"),
        ("voc", (XML, "120</width><height>80", "60</width><height>40"), "is 120x80, not 60x40"),
        ("voc", (XML, "</bndbox>", ""), "000.xml: broken XML .*line 2"),
        ("yolo", (TXT, "\n1 ", "\n7 "), "000.txt, line 2: class 7 is not among the 2"),
        ("yolo", (TXT, "0 0.300000", "0 wide"), "000.txt, line 1: expected the five numbers"),
        ("yolo", (TXT, "0 0.300000", "0 36"), "line 1: .*give shares of the frame"),
        ("yolo", ("data.yaml", "rust]", "rust"), "data.yaml is not valid YAML.*line"),
        ("coco", (JSON, "48, 32]", "-4, 32]"), r"annotations\[0\], of 000.png: the box is inv"),
        ("coco", (JSON, "48, 32]", "48]"), r"annotations\[0\].*four numbers"),
        ("coco", (JSON, '"category_id": 1', '"category_id": 9'), r"annotations\[0\]: no named"),
        ("coco", (JSON, '"width": 120', '"width": 240'), "000.png is 120x80, not 240x80"),
    ],
)
def test_a_bad_label_is_named_with_its_place(tmp_path, kind, edit, cause):
    with pytest.raises(OodEdgeError, match=cause):
        read_boxed(written(tmp_path, kind, edit), "train")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_missing_image_is_named(tmp_path, kind):
    data = written(tmp_path, kind)
    next(tmp_path.rglob("002.png")).unlink()
    with pytest.raises(OodEdgeError, match=r"002\.(png|xml|txt)"):
        read_boxed(data, "train")


def test_nothing_is_dropped_or_changed_silently(tmp_path, caplog):
    data = written(tmp_path, "voc", (XML, "<xmax>120", "<xmax>125"))
    shutil.copy(data / "JPEGImages/000.png", data / "JPEGImages/unlabelled.png")
    with caplog.at_level("INFO", "ood_edge"):
        read_boxed(data, "train")
    assert "clamped 1 boxes" in caplog.text
    assert "left out 1 images with no XML" in caplog.text


def test_boxes_belong_to_the_upright_picture(tmp_path):
    data = written(tmp_path, "coco")
    (tmp_path / "images/000.png").write_bytes(encode(STORED[6](GREY), exif=exif(6)))
    assert in_pixels(read_boxed(data, "train")) == BOXES
    (tmp_path / "images/000.png").write_bytes(encode(GREY, exif=exif(6)))
    with pytest.raises(OodEdgeError, match="labelled without its EXIF rotation"):
        read_boxed(data, "train")


def test_a_camera_trap_frame_with_an_unboxed_animal_is_not_background(tmp_path, caplog):
    data = written(tmp_path, "camera traps")
    document = json.loads(data.read_text())
    del document["annotations"][-1]["bbox"]
    data.write_text(json.dumps(document))
    assert in_pixels(read_boxed(data, "train")) == BOXES[:2]
    assert "1 images with a class but no box" in caplog.text
