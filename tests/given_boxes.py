"""Writing files of boxes as MegaDetector does."""

import json

CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}


def box(conf=0.9, bbox=(0.25, 0.25, 0.5, 0.5), category="1", **more):
    return {"category": category, "conf": conf, "bbox": list(bbox), **more}


def write_boxes(path, entries, **fields):
    """`entries` has each file's detections, or else all its fields."""
    images = [
        {"file": str(name)} | (entry if isinstance(entry, dict) else {"detections": entry})
        for name, entry in entries.items()
    ]
    document = {"info": {}, "detection_categories": CATEGORIES, "images": images} | fields
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")
    return path
