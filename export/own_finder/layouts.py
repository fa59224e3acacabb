"""Telling detectors' outputs apart, by their shapes and by what they give for real frames."""

import numpy as np
from msgspec.structs import replace

from ood_edge.export.own_finder.wrapping import Unfit
from ood_edge.runtime.backends.base import Outputs
from ood_edge.runtime.bundle.own_finder import FinderLayout, Scores
from ood_edge.runtime.predictors.own_finder import as_rows, read_rows

_APART = ("boxes", "scores", "labels")
_LISTED_COLUMNS = 6
_TELLING_CONFIDENCE = 0.1
"""Fainter rows are often padding, or boxes that lie anywhere."""
_SHARES_END = 2
_OVERHANG = 0.1
_NEARLY_ALL = 0.9


def choose_outputs(outputs: Outputs) -> dict[str, str]:
    """The names that the runtime reads, each with the detector's own."""
    arrays = {name: one for name, one in outputs.items() if isinstance(one, np.ndarray)}
    apart = {own: name for own in _APART for name in arrays if name.lower().endswith(own)}
    if len(apart) == len(_APART):
        boxes, scores, labels = (arrays[name].size for name in apart.values())
        if boxes == 4 * scores == 4 * labels:
            return apart
    # Older YOLOv5 exports also give each level's grid, which has five dimensions.
    tables = [n for n, one in arrays.items() if one.ndim in (2, 3) and one.shape[:-2] in ((), (1,))]
    if len(tables) != 1:
        shapes = ", ".join(f"{name} {list(one.shape)}" for name, one in arrays.items())
        raise Unfit(f"it gives {shapes}, and not one table of boxes")
    return {"rows": tables[0]}


def find_layout(trials: list[Outputs], class_count: int, takes_size: bool) -> FinderLayout:
    """`trials` are its outputs for frames with animals. See `take_pixels` for `takes_size`."""
    rows, columns = as_rows(trials[0], transposed=False).shape
    transposed = columns > max(rows, _LISTED_COLUMNS) and rows > 4
    table = np.concatenate([as_rows(trial, transposed) for trial in trials])
    if not np.isfinite(table).all():
        raise Unfit("it gives numbers that are not finite")
    scores = _scores(table, class_count)
    layout = FinderLayout("corners", False, scores, transposed)
    _, confidences, classes = read_rows(table, layout, (1, 1))
    is_telling = confidences >= _TELLING_CONFIDENCE
    if not is_telling.any():
        raise Unfit(f"it finds nothing in {len(trials)} frames that are labelled with an animal")
    if classes[is_telling].max() >= class_count:
        raise Unfit(_unnamed(f"it gives the class {classes[is_telling].max()}", class_count))

    telling = table[is_telling]
    layout = replace(layout, in_pixels=bool(telling[:, :4].max() > _SHARES_END))
    centres = replace(layout, boxes="centres")
    if scores != "class_number":
        options = [centres]
    elif layout.in_pixels or takes_size or "rows" not in trials[0]:
        options = [layout]
    else:
        # Corners that are read as centres hang out of the frame; the reverse is not so sure.
        options = [centres, layout]
    for option in options:
        if _are_boxes(read_rows(telling, option, (1, 1)).xyxy, option.in_pixels):
            return option
    raise Unfit("the first four numbers of its rows are not boxes in a form that is known")


def _scores(table: np.ndarray, class_count: int) -> Scores:
    columns = table.shape[1]
    kind: Scores
    if columns == _LISTED_COLUMNS and (table[:, 5] == table[:, 5].round()).all():
        kind, chances = "class_number", table[:, 4]
    elif columns - class_count in (4, 5):
        kind, chances = "by_class" if columns - class_count == 4 else "objectness", table[:, 4:]
    else:
        raise Unfit(_unnamed(f"it gives {columns} numbers for each box", class_count))
    if ((chances < 0) | (chances > 1.001)).any():
        raise Unfit("its scores are not from 0 to 1")
    return kind


def _are_boxes(xyxy: np.ndarray, in_pixels: bool) -> bool:
    fits = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    if not in_pixels:
        fits &= ((xyxy > -_OVERHANG) & (xyxy < 1 + _OVERHANG)).all(axis=1)
    return bool(fits.mean() >= _NEARLY_ALL)


def _unnamed(problem: str, class_count: int) -> str:
    return (
        f"{problem}, which does not fit {class_count} classes. Unless they are animal, person and "
        "vehicle, its metadata must have their `names`"
    )
