import json

import msgspec
import pytest
from pycocotools.coco import COCO

from ood_edge.runtime import OodEdgeError
from tests.calibrate.conversion.rows import BOXED, GOOD, converted, found, labelled, row


@pytest.fixture
def labels(tmp_path):
    names = ["a\\1.jpg", "b/1.jpg", "b/2.jpg", "b/3.jpg"]
    document = {
        "info": {},
        "images": [{"id": 70 + 5 * n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [],
        "categories": [{"id": 9, "name": "person"}, {"id": 4, "name": "dent"}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(document))
    return tmp_path / "labels.json"


def test_coco_results_load_in_pycocotools_with_the_labels_ids(tmp_path, labels):
    loaded = COCO(labels).loadRes(str(converted(tmp_path, BOXED, "coco", labels=labels)))
    assert [(a["image_id"], a["category_id"], a["bbox"]) for a in loaded.anns.values()] == [
        (70, 4, [20, 10, 100, 50]),
        (70, 9, [0, 0, 50, 50]),
    ]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (row("c/9.jpg", detections=()), "no image for card/c/9.jpg"),
        (row("old/b/2.jpg", detections=()), "image 80 could be"),
        (row("b/2.jpg", detections=(msgspec.structs.replace(GOOD, label="x"),)), "no category x"),
        (labelled("b/2.jpg", "fox"), "a classifier has none"),
        (row("b/2.mp4", frame=0, detections=()), "is a video or a stream"),
    ],
)
def test_coco_results_that_do_not_match_are_refused(tmp_path, labels, extra, cause):
    with pytest.raises(OodEdgeError, match=cause):
        converted(tmp_path, [*BOXED, extra], "coco", labels=labels)
    assert not (tmp_path / "out").exists()


def test_a_row_with_a_label_and_boxes_gives_its_boxes(tmp_path, labels):
    path = converted(
        tmp_path, [found("b/1.jpg", "person"), found("b/2.jpg")], "coco", labels=labels
    )
    assert [(box["image_id"], box["category_id"]) for box in json.loads(path.read_text())] == [
        (75, 9)
    ]
