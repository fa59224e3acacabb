"""A CSV for spreadsheets: one row a box, or an image that has none."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ood_edge.calibrate.conversion.observations import Observation, ObservedFrame
from ood_edge.runtime.labels import Label
from ood_edge.runtime.predictors.words import words_for_row
from ood_edge.runtime.results.row import Result

_FRAME = """source frame status verdict label labelled_by model_label confidence ood_score threshold
    p_value reasons error part_id event captured_at processed_at labelled_at width height kept id
    bundle_id calibration_id""".split()  # noqa: SIM905
_PART = ["part_type", "view", "inspection"]
_COUNTED = ["count", "others", "unseen"]
_BOX = ["label", "confidence", "ood_score", "p_value", "status"]
_BOX_COLUMNS = [*_BOX, "left", "top", "right", "bottom", "detector_label", "detector_confidence"]
_FLAW = ["flaw_count", "flaw_score", "flaw_left", "flaw_top", "flaw_right", "flaw_bottom"]


def write_csv(rows: Iterable[ObservedFrame], path: Path) -> None:
    box_columns = [f"box_{name}" for name in _BOX_COLUMNS]
    columns = [*_FRAME, *box_columns, "camera", "warnings", "replaced", *_FLAW, *_PART, *_COUNTED]
    with open_table(path, columns) as write:
        for row in rows:
            frame = _frame(row)
            notes: list[object] = [row.result.camera, row.result.warnings]
            notes.append("yes" if row.replaced else None)
            notes += _first_flaw(row.result)
            notes += [getattr(row.result, name) for name in _PART]
            notes += _counted(row.human)
            for box in map(_box, row.boxes) if row.boxes else [[None] * len(_BOX_COLUMNS)]:
                write(frame + box + notes)


@contextmanager
def open_table(
    path: Path, columns: list[str], encoding: str = "utf-8-sig"
) -> Iterator[Callable[[Iterable[object]], object]]:
    """Yield what writes one row. The byte order mark is what makes Excel read UTF-8."""
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda row: writer.writerow(map(as_cell, row))


def _frame(row: ObservedFrame) -> list[object]:
    own = {
        "status": row.whole.status,
        "label": row.whole.label,
        "confidence": row.whole.confidence,
        "labelled_by": row.method,
        "labelled_at": row.human.labelled_at if row.human else None,
        "model_label": row.result.label,
    }
    if not words_for_row(row.result).has_labels:
        # Its one class is no answer for a part that it stopped, and its confidence is always 1.
        own["confidence"] = None
        if row.result.status != "accept":
            own |= {"model_label": None, "label": row.whole.label if row.human else None}
    return [own[name] if name in own else getattr(row.result, name) for name in _FRAME]


def _box(box: Observation) -> list[object]:
    first = (box.detector.label, box.detector.confidence) if box.detector else (None, None)
    return [*(getattr(box, name) for name in _BOX), *(box.xyxy_px or ()), *first]


def _first_flaw(result: Result) -> list[object]:
    if not result.flaws:
        return [None if result.flaws is None else 0, *[None] * (len(_FLAW) - 1)]
    return [len(result.flaws), result.flaws[0].score, *result.flaws[0].xyxy_px]


def _counted(said: Label | None) -> list[object]:
    if said is None:
        return [None] * len(_COUNTED)
    others = (f"{one.label}:{one.count}" if one.count else one.label for one in said.others)
    return [said.count, "|".join(others), "yes" if said.unseen else None]


def as_cell(value: object) -> object:
    """An apostrophe keeps as text what a spreadsheet would run as a formula."""
    if isinstance(value, tuple):
        value = " ".join(value)
    return f"'{value}" if is_formula(value) else value


def is_formula(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
