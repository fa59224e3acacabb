"""A CSV for spreadsheets: one row a box, or an image that has none."""

import csv
from collections.abc import Iterable
from pathlib import Path

from ood_edge.runtime.results import Result

_IMAGE = (
    *("source", "status", "verdict", "label", "confidence", "ood_score", "threshold", "p_value"),
    *("reasons", "error", "part_id", "captured_at", "processed_at", "width", "height", "id"),
    *("bundle_id", "calibration_id"),
)
_BOX = ("label", "confidence", "ood_score", "p_value", "status")
_SIDES = ("left", "top", "right", "bottom")


def write_csv(results: Iterable[Result], path: Path) -> None:
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_IMAGE, *(f"box_{name}" for name in (*_BOX, *_SIDES))])
        for result in results:
            image = [getattr(result, name) for name in _IMAGE]
            boxes = [[*(getattr(d, n) for n in _BOX), *d.xyxy_px] for d in result.detections or ()]
            for box in boxes or [[None] * len(_BOX + _SIDES)]:
                writer.writerow(map(_cell, (*image, *box)))


def _cell(value: object) -> object:
    """An apostrophe keeps as text what a spreadsheet would run as a formula."""
    if isinstance(value, tuple):
        value = " ".join(value)
    return f"'{value}" if is_formula(value) else value


def is_formula(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
