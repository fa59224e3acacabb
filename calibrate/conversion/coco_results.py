"""COCO's results format, with the ids of the user's own COCO file."""

import json
from pathlib import Path, PureWindowsPath

from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.data.formats.coco import read_ids
from ood_edge.calibrate.data.samples import label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_stream
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.photos import Photos


def write_coco_results(photos: Photos, path: Path, labels: Path) -> None:
    files, categories = read_ids(labels)
    images = {PureWindowsPath(name).parts: key for name, key in files.items()}
    sources: dict[str | int, str | None] = {}
    boxes: dict[str | int, list[dict[str, object]]] = {}
    problems: dict[str, None] = {}
    replaced = Omissions()
    for photo in photos:
        result = photo.result
        if photo.replaced:
            replaced.add(str(result.source))
            continue
        if result.label is not None and result.detections is None:
            raise OodEdgeError("COCO results are boxes, and a classifier has none. Use --to csv.")
        if result.frame is not None or is_stream(result.source):
            raise OodEdgeError(
                f"{result.source} is a video or a stream, and COCO lists images. Use --to csv."
            )
        parts = PureWindowsPath(result.source or "").parts
        key = next((images[parts[i:]] for i in range(len(parts)) if parts[i:] in images), None)
        if key is None:
            problems[f"no image for {result.source}"] = None
            continue
        if sources.setdefault(key, result.source) != result.source:
            problems[f"image {key} could be {sources[key]} or {result.source}"] = None
        if result.error:
            log.warning("%s has no boxes, because it failed: %s", result.source, result.error)
        boxes[key] = []
        for box in result.detections or ():
            if label_key(box.label) not in categories:
                problems[f"no category {box.label}"] = None
            left, top, right, bottom = box.xyxy_px
            boxes[key].append(
                {
                    "image_id": key,
                    "category_id": categories.get(label_key(box.label)),
                    "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                    "score": box.confidence,
                    "ood_score": box.ood_score,
                    "status": box.status,
                }
            )
    if problems:
        raise OodEdgeError(
            f"{labels} does not match the results. Give the labels of these very images:\n"
            f"{list_some(problems)}"
        )
    replaced.report("photos whose names now belong to others", "--to csv keeps them.")
    if not any(boxes.values()):
        log.warning("There are no boxes, and pycocotools cannot load an empty list.")
    path.write_text(json.dumps([box for own in boxes.values() for box in own]), encoding="utf-8")
