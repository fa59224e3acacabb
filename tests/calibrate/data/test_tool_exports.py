"""Each labelling tool's exports, laid out as its documentation or source says."""

import json
from pathlib import Path

import numpy as np
import pytest

from ood_edge.calibrate.data.formats import has_boxes, read_boxed, read_samples
from ood_edge.runtime import OodEdgeError
from tests.support import encode

IMAGE = encode(np.zeros((80, 120, 3), np.uint8))
NAMES = "dent\nrust\n"
YAML_NAMES = "names:\n  0: dent\n  1: rust\n"
# Every image has one box of rust, from (12, 8) to (60, 40).
BOX = "1 0.3 0.3 0.4 0.4\n"
CORNERS = "1 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5\n"
XML = (
    "<annotation><size><width>120</width><height>80</height></size><object><name>rust</name>"
    "<difficult/><bndbox><xmin>13.0</xmin><ymin>9.0</ymin><xmax>60.0</xmax><ymax>40.0</ymax>"
    "</bndbox></object></annotation>"
)
ROBOFLOW_YAML = (
    "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 2\n"
    "names: ['dent', 'rust']\n\nroboflow:\n  project: parts\n  version: 1\n"
)
SPLITS = {"train": "a", "valid": "b", "test": "c"}
CVAT_SUBSETS = {"Train": "a", "Validation": "b", "Test": "c"}


def coco(*file_names):
    images = [
        {"id": number, "file_name": name, "width": 120, "height": 80}
        for number, name in enumerate(file_names)
    ]
    box = {"category_id": 1, "bbox": [12, 8, 48, 32], "iscrowd": 0, "segmentation": []}
    annotations = [{"image_id": image["id"], **box} for image in images]
    categories = [{"id": 0, "name": "_background_"}, {"id": 1, "name": "rust"}]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def each(subsets, files):
    """`files` for every subset, with SET as its name and IMG as its image's."""

    def fill(text, subset, image):
        return text if text is IMAGE else text.replace("SET", subset).replace("IMG", image)

    return {
        fill(name, *subset): fill(content, *subset)
        for subset in subsets.items()
        for name, content in files.items()
    }


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if content is IMAGE else content.encode())
    return root


def read(data, use):
    samples = read_boxed(data, use)
    assert {(box.label, box.xyxy) for s in samples for box in s.boxes} == {
        ("rust", (0.1, 0.1, 0.5, 0.5))
    }
    assert all(sample.boxes for sample in samples)
    return "".join(sorted(Path(sample.path).stem[-1] for sample in samples))


def label_studio_coco(file_name, stored="a.png"):
    return {"result.json": coco(file_name), f"images/{stored}": IMAGE}


def label_studio_yolo(line):
    return {"classes.txt": NAMES, "notes.json": "{}", "images/a.png": IMAGE, "labels/a.txt": line}


WITH_ONE_SET = {
    "CVAT COCO": {
        "annotations/instances_default.json": coco("line/a.png"),
        "images/default/line/a.png": IMAGE,
    },
    "CVAT COCO keypoints": {
        "annotations/person_keypoints_night_shift.json": coco("a.png"),
        "images/night_shift/a.png": IMAGE,
    },
    "CVAT VOC": {
        "labelmap.txt": "rust:0,0,0::\n",
        "Annotations/line/a.xml": XML,
        "JPEGImages/line/a.png": IMAGE,
        "SegmentationClass/line/a.png": IMAGE,
        "ImageSets/Main/default.txt": "line/a\n",
    },
    "CVAT Ultralytics, with tracks": {
        "data.yaml": YAML_NAMES + "path: .\ndefault: default.txt\n",
        "default.txt": "data/images/default/a.png\n",
        "images/default/a.png": IMAGE,
        "labels/default/a.txt": "1 0.3 0.3 0.4 0.4 7\n",
    },
    "Label Studio COCO": label_studio_coco("images/a.png"),
    "Label Studio COCO, Windows": label_studio_coco("..\\..\\media\\upload\\1\\a.png"),
    "Label Studio COCO, upload": label_studio_coco("/data/upload/1/an%20a.png", "an a.png"),
    "Label Studio COCO, local": label_studio_coco("/data/local-files/?d=a.png"),
    "Label Studio COCO, bucket": label_studio_coco("s3://parts/line/a.png"),
    "Label Studio YOLO": label_studio_yolo(BOX),
    "Label Studio YOLO, turned": label_studio_yolo(CORNERS),
    "Label Studio YOLO, keypoints": label_studio_yolo("1 0.3 0.3 0.4 0.4 .2 .2 2 .4 .4 2\n"),
    "Label Studio VOC": {"Annotations/a.xml": XML, "images/a.png": IMAGE},
    "labelme COCO": {
        "annotations.json": coco("JPEGImages\\a.png"),
        "JPEGImages/a.png": IMAGE,
        "Visualization/a.png": IMAGE,
    },
    "labelme VOC": {
        "class_names.txt": NAMES,
        "Annotations/a.xml": XML,
        "JPEGImages/a.png": IMAGE,
        "AnnotationsVisualization/a.png": IMAGE,
    },
    "Roboflow YOLO, with empty splits": {
        "data.yaml": ROBOFLOW_YAML,
        "train/images/a.png": IMAGE,
        "train/labels/a.txt": BOX,
    },
    "labels beside the images": {"classes.txt": NAMES, "a.png": IMAGE, "a.txt": BOX},
}
WITH_SPLITS = {
    "CVAT COCO": each(
        CVAT_SUBSETS,
        {"annotations/instances_SET.json": coco("IMG.png"), "images/SET/IMG.png": IMAGE},
    ),
    "CVAT VOC": each(
        CVAT_SUBSETS,
        {"Annotations/IMG.xml": XML, "JPEGImages/IMG.png": IMAGE, "ImageSets/Main/SET.txt": "IMG"},
    ),
    "CVAT Darknet": each(
        CVAT_SUBSETS,
        {
            "obj.names": NAMES,
            "obj.data": "classes = 2\nnames = data/obj.names\n",
            "SET.txt": "data/obj_SET_data/IMG.png\n",
            "obj_SET_data/IMG.png": IMAGE,
            "obj_SET_data/IMG.txt": BOX,
        },
    ),
    "CVAT Ultralytics": each(
        CVAT_SUBSETS,
        {
            "data.yaml": YAML_NAMES + "".join(f"{name}: {name}.txt\n" for name in CVAT_SUBSETS),
            "SET.txt": "data/images/SET/IMG.png\n",
            "images/SET/IMG.png": IMAGE,
            "labels/SET/IMG.txt": BOX,
        },
    ),
    "Roboflow COCO": each(
        SPLITS, {"SET/_annotations.coco.json": coco("IMG.png"), "SET/IMG.png": IMAGE}
    ),
    "Roboflow VOC": each(SPLITS, {"SET/IMG.xml": XML, "SET/IMG.png": IMAGE}),
    "Roboflow YOLO": each(
        SPLITS,
        {"data.yaml": ROBOFLOW_YAML, "SET/images/IMG.png": IMAGE, "SET/labels/IMG.txt": CORNERS},
    ),
    "Roboflow YOLO v5, turned": each(
        SPLITS,
        {
            "data.yaml": ROBOFLOW_YAML,
            "SET/images/IMG.png": IMAGE,
            "SET/labelTxt/IMG.txt": "12 8 60 8 60 40 12 40 rust 0\n",
        },
    ),
    "Roboflow Darknet": each(
        SPLITS, {"SET/_darknet.labels": NAMES, "SET/IMG.png": IMAGE, "SET/IMG.txt": BOX}
    ),
    "Roboflow Keras": each(
        SPLITS,
        {
            "SET/_classes.txt": NAMES,
            "SET/_annotations.txt": "IMG.png 12,8,60,40,1\n",
            "SET/IMG.png": IMAGE,
        },
    ),
    "splits that list images": each(
        SPLITS,
        {
            "data.yaml": YAML_NAMES + "Train: [a.png]\nValidation:\n- b.png\ntest: c.png\n",
            "IMG.png": IMAGE,
            "IMG.txt": BOX,
        },
    ),
}


@pytest.mark.parametrize("tool", WITH_ONE_SET)
def test_an_export_is_read_as_it_was_unpacked(tmp_path, tool, caplog):
    data = write(tmp_path, WITH_ONE_SET[tool])
    assert has_boxes(data)
    assert read(data, "build") == read(data, "evaluate") == "a"
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    with pytest.raises(OodEdgeError, match="holds boxes"):
        read_samples(data)


@pytest.mark.parametrize("tool", WITH_SPLITS)
def test_each_command_reads_its_own_splits(tmp_path, tool, caplog):
    data = write(tmp_path, WITH_SPLITS[tool])
    assert has_boxes(data)
    uses = ("build", "train", "calibrate", "evaluate")
    assert [read(data, use) for use in uses] == ["ab", "a", "b", "c"]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("tool", "part", "images"),
    [
        ("CVAT COCO", "annotations/instances_Test.json", "c"),
        ("CVAT Darknet", "obj.data", "ab"),
        ("CVAT Darknet", "obj_Test_data", "c"),
        ("Roboflow COCO", "valid", "b"),
        ("Roboflow YOLO", "valid", "b"),
    ],
)
def test_one_part_of_an_export_can_be_given(tmp_path, tool, part, images):
    data = write(tmp_path, WITH_SPLITS[tool]) / part
    assert has_boxes(data)
    assert read(data, "build") == images


def test_two_paths_are_never_shortened_to_one_file(tmp_path):
    write(tmp_path, {"result.json": coco("north/a.png", "south/a.png"), "images/a.png": IMAGE})
    with pytest.raises(OodEdgeError, match=r"(?s)do not exist.*north/a\.png.*south/a\.png"):
        read_boxed(tmp_path, "train")


def test_a_split_that_is_named_but_missing_is_refused(tmp_path):
    files = label_studio_yolo(BOX) | {"data.yaml": YAML_NAMES + "train: images\nvalid: gone\n"}
    with pytest.raises(OodEdgeError, match="gone, which does not exist"):
        read_boxed(write(tmp_path, files), "build")


def test_yolo_labels_with_no_names_are_not_taken_for_a_class_called_images(tmp_path):
    write(tmp_path, {"images/a.png": IMAGE, "labels/a.txt": BOX})
    assert has_boxes(tmp_path)
    with pytest.raises(OodEdgeError, match=r"add a classes\.txt"):
        read_boxed(tmp_path, "train")
