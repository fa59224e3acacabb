"""Listing samples as COCO JSON, for this project's readers and for other tools alike."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ood_edge.calibrate.data.samples import Box, Sample, class_counts
from ood_edge.runtime.storage import atomic_path


def write_coco(path: Path, samples: Sequence[tuple[Sample, tuple[int, int]]]) -> None:
    """Write samples, each with its upright width and height.

    Their paths are written as they are, so they must be absolute or start from `path`'s folder.
    A classifier's labels become annotations with no box, as in COCO Camera Traps.
    """
    classes = class_counts(sample for sample, _ in samples)
    category_ids = {name: number for number, name in enumerate(classes, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (sample, size_wh) in enumerate(samples, 1):
        images.append({"id": image_id, **_image_fields(sample, size_wh)})
        marks = [(box.label, _box_fields(box, size_wh)) for box in sample.boxes]
        if sample.label and not marks:
            marks = [(sample.label, {})]
        for label, fields in marks:
            ids = {"image_id": image_id, "category_id": category_ids[label]}
            annotations.append({"id": len(annotations) + 1, **ids, **fields})
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    with atomic_path(path) as staged:
        staged.write_text(json.dumps(document, indent=1), encoding="utf-8")


def _image_fields(sample: Sample, size_wh: tuple[int, int]) -> dict[str, Any]:
    fields: dict[str, Any] = {"file_name": sample.path, "width": size_wh[0], "height": size_wh[1]}
    if sample.group:
        # A group may be named after a file whose name is not valid UTF-8.
        fields["seq_id"] = sample.group.encode("utf-8", "backslashreplace").decode()
    if sample.site:
        fields["location"] = sample.site
    if sample.reviewed:
        fields["reviewed"] = True
    if sample.audited:
        fields["audited"] = True
    if not sample.labels:
        fields["background"] = True
    return fields


def _box_fields(box: Box, size_wh: tuple[int, int]) -> dict[str, Any]:
    left, top, right, bottom = box.xyxy
    width, height = size_wh
    xywh_px = [left * width, top * height, (right - left) * width, (bottom - top) * height]
    return {
        "bbox": [round(value, 6) for value in xywh_px],
        "area": round(xywh_px[2] * xywh_px[3], 6),
        "iscrowd": int(box.kind == "crowd"),
        "ignore": int(box.kind != "object"),
    }
