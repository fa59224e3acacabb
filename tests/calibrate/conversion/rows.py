"""Rows as each kind of model writes them, and converting them."""

import csv
import json
from datetime import datetime, timedelta

from msgspec.structs import replace

from ood_edge.calibrate import convert
from ood_edge.runtime import Detection, Guess
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from tests.runtime.results.test_file import result

GOOD = Detection((20, 10, 120, 60), "dent", 1, -0.5, 0.8, "accept")
DOUBTFUL = Detection((0, 0, 50, 50), "Person", 0.6, 3.0, 0.01, "review")
LIMITS = Limits(threshold=1.0, review_below=0.6, clear_from=0.9)
LABELLED_AT = "2026-09-01T10:00:00+00:00"
DAWN = datetime(2026, 6, 2, 5)


def row(name, status="accept", **fields):
    usual = {"source": f"card/{name}", "root": "card", "width": 200, "height": 100}
    usual["processed_at"] = "2026-08-01T10:00:00.123+00:00"
    return replace(result(name, status), **usual | fields)


def labelled(name, label, status="accept", confidence=0.7, **fields):
    """A classifier's."""
    guesses = Guess(label, confidence), Guess("animal", round(1 - confidence, 6))
    return row(name, status, label=label, confidence=confidence, top_labels=guesses, **fields)


def find(label, status="accept", confidence=0.9, xyxy_px=(20, 10, 120, 60)):
    category = label if label in ("person", "vehicle") else "animal"
    guesses = (Guess(label, confidence),)
    return Detection(xyxy_px, label, confidence, 0.0, 0.5, status, guesses, Guess(category, 0.8))


def found(name, *finds, **fields):
    """The row of a model that finds animals. It has the first one's label, and all their boxes."""
    boxes = tuple(find(one) if isinstance(one, str) else one for one in finds)
    guesses = boxes[0].top_labels if boxes else (Guess("empty", 0.95),)
    own = {
        "status": "review" if any(box.status == "review" for box in boxes) else "accept",
        "label": guesses[0].label,
        "confidence": guesses[0].confidence,
        "top_labels": guesses,
        "detections": boxes,
        "ood_score": 0.0,
        "event_limits": LIMITS,
    }
    return row(name, **own | fields)


def visit(folder, start_s, *frames):
    """One event, with a frame each second. Each of `frames` is a find, several, or `()`."""
    return [
        found(
            f"{folder}/{start_s + second:07}.jpg",
            *(finds if isinstance(finds, tuple) else (finds,)),
            camera=f"card/{folder} (Cam)",
            event=f"{folder}{start_s}",
            captured_at=(DAWN + timedelta(seconds=start_s + second)).isoformat(),
        )
        for second, finds in enumerate(frames)
    ]


def clip(number, status="accept", **fields):
    usual = {
        "id": f"v{number}",
        "frame": number,
        "frame_rate": 25.0,
        "event": "clip",
        "captured_at": None if status == "error" else f"2026-06-02T03:04:0{number // 25}.500",
    }
    return row("a/clip.AVI", status, **usual | fields)


BOXED = [
    row("a/1.jpg", "error", error="cut off"),
    row("a/1.jpg", "review", detections=(GOOD, DOUBTFUL), reasons=("unfamiliar", "damaged")),
    row("b/1.jpg", "review", detections=()),
    row("b/2.jpg", detections=()),
    row("b/3.jpg", "error", error="the file is empty"),
]
TIMED = [
    *(replace(one, captured_at="2026-06-02T03:04:05") for one in BOXED[1:4]),
    BOXED[4],
    labelled("a/2.JPG", "hiker", captured_at="2026-05-09T12:00:00"),
]
VIDEO = [clip(0, detections=()), clip(50, detections=(GOOD,)), clip(60, "error", error="cut")]
ANSWERS = {
    "a/1.jpg": {"boxes": (LabelledBox((0, 0, 100, 100), "hiker"),)},
    "b/1.jpg": {"boxes": ()},
    "b/2.jpg": {},
    "a/2.JPG": {"label": "dent"},
}
STREAM = [
    row("s1", source="rtsp://camera/1", root="rtsp://camera/1", frame=7, detections=()),
    row("s2", "error", source="/dev/video0", root="/dev/video0", error="the camera is down"),
]


def converted(folder, rows, to, output="out", **options):
    (folder / "in").write_bytes(b"".join(r.to_json() for r in rows) + b'{"schema": 1, "i')
    convert(folder / "in", to, folder / output, **options)
    return folder / output


def answer(folder, fields_by_id):
    with LabelsFile(folder / "in") as file:
        file.add({key: Label(LABELLED_AT, **fields) for key, fields in fields_by_id.items()})


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def cells(path, columns):
    return [tuple(line[name] for name in columns.split()) for line in table(path)]


def document(path):
    return json.loads(path.read_text(encoding="utf-8"))
