"""Other people's implementations, to check ours against."""

import contextlib
import io


def coco_map50(found, truths):
    return coco_maps(found, truths)[1]


def coco_maps(found, truths):
    """pycocotools' mAP50-95 and mAP50, for each frame's `Detected` and `Truth`."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def rows(frames, **columns):
        return [
            {"image_id": frame, "category_id": int(label), "bbox": [x, y, right - x, bottom - y]}
            | {key: float(getattr(boxes, name)[row]) for key, name in columns.items()}
            for frame, boxes in enumerate(frames)
            for row, (label, (x, y, right, bottom)) in enumerate(
                zip(boxes.labels, boxes.xyxy.tolist(), strict=True)
            )
        ]

    objects = rows(truths, iscrowd="crowd")
    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": frame} for frame in range(len(truths))],
        "categories": [{"id": label} for label in {row["category_id"] for row in objects}],
        "annotations": [row | {"id": number, "area": 1} for number, row in enumerate(objects, 1)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        reference.createIndex()
        evaluation = COCOeval(
            reference, reference.loadRes(rows(found, score="confidences")), "bbox"
        )
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[:2].tolist()
