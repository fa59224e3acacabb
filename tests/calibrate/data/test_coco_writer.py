import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ood_edge.calibrate.data.formats import has_boxes, read_boxed, read_samples
from ood_edge.calibrate.data.formats.coco_writer import write_coco
from ood_edge.calibrate.data.samples import Box, Sample
from tests.support import encode

SIZE_WH = (120, 80)
DENT, RUST = Box("dent", (0.1, 0.1, 0.5, 0.5)), Box("rust", (0.25, 0.25, 1.0, 1.0))


def write(folder, samples):
    for sample in samples:
        (folder / sample.path).write_bytes(encode(np.zeros(SIZE_WH[::-1], np.uint8)))
    write_coco(folder / "labels.json", [(sample, SIZE_WH) for sample in samples])
    return folder / "labels.json"


def test_pycocotools_evaluates_a_file_with_an_empty_frame(tmp_path):
    samples = [Sample("a.png", "", "visit", boxes=(DENT, RUST)), Sample("b.png", "", "visit")]
    truth = COCO(str(write(tmp_path, samples)))
    assert truth.getAnnIds(imgIds=2) == []
    assert [(a["bbox"], a["area"]) for a in truth.anns.values()] == [
        ([12, 8, 48, 32], 1536),
        ([30, 20, 90, 60], 5400),
    ]
    found = [
        {"image_id": 1, "category_id": 1, "bbox": [12, 8, 48, 32], "score": 0.8},
        {"image_id": 1, "category_id": 2, "bbox": [30, 20, 90, 60], "score": 0.8},
        {"image_id": 2, "category_id": 2, "bbox": [30, 20, 90, 60], "score": 0.9},
    ]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx((1 + 0.5) / 2)


@st.composite
def boxes(draw):
    left, top = draw(st.integers(0, 400_000)), draw(st.integers(0, 400_000))
    right, bottom = draw(st.integers(500_000, 10**6)), draw(st.integers(500_000, 10**6))
    kind = draw(st.sampled_from(["object", "difficult", "crowd"]))
    xyxy = tuple(edge / 10**6 for edge in (left, top, right, bottom))
    return Box(draw(st.sampled_from(["dent", "empty"])), xyxy, kind)


@given(
    st.lists(
        st.tuples(st.sets(boxes(), max_size=2), st.sampled_from([None, "a", "b"]), st.booleans()),
        min_size=1,
        max_size=4,
    )
)
def test_boxes_background_groups_and_review_marks_read_back(tmp_path_factory, frames):
    samples = [
        Sample(f"{number}.png", "", group, boxes=tuple(sorted(drawn)), reviewed=reviewed)
        for number, (drawn, group, reviewed) in enumerate(frames)
    ]
    path = write(tmp_path_factory.mktemp("coco"), samples)
    assert has_boxes(path)
    assert [(s.boxes, s.group, s.reviewed) for s in read_boxed(path, "train")] == [
        (s.boxes, s.group and f"/{s.group}", s.reviewed) for s in samples
    ]


def test_a_classifiers_labels_read_back(tmp_path):
    path = write(tmp_path, [Sample("a.png", "fox", "\udce9"), Sample("b.png", "empty", "b")])
    assert not has_boxes(path)
    assert [sample.label for sample in read_samples(path)] == ["fox", "empty"]


@pytest.mark.parametrize(
    "box",
    [
        {"bbox": [12, 8, 48, 32], "area": 1536, "iscrowd": 0},
        {"bbox_relative": [0.1, 0.1, 0.4, 0.4], "iscrowd": False, "ignore": False},
    ],
)
def test_files_that_show_background_as_the_class_empty_still_read(tmp_path, box):
    path = write(tmp_path, [Sample("a.png", ""), Sample("b.png", "")])
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "seq_id": "visit"} for n in "ab"],
        "annotations": [
            {"image_id": "a", "category_id": 1, **box},
            {"image_id": "b", "category_id": 2},
        ],
        "categories": [{"id": 1, "name": "dent"}, {"id": 2, "name": "empty"}],
    }
    path.write_text(json.dumps(document))
    assert [sample.boxes for sample in read_boxed(path, "train")] == [(DENT,), ()]
