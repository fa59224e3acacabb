"""Which of a detector's classes are animals, people and vehicles."""

import onnx

from ood_edge.calibrate.data.samples import MAX_CLASSES, label_key
from ood_edge.export.own_finder.wrapping import Unfit, stated
from ood_edge.runtime.media.finds import Category, category_named

MEGADETECTOR: list[Category | None] = ["animal", "person", "vehicle"]

_COCO_ANIMALS = {
    "bird",
    "cat",
    "dog",
    "horse",
    "sheep",
    "cow",
    "elephant",
    "bear",
    "zebra",
    "giraffe",
}
_ONLY_IN_COCO = {"frisbee", "toaster"}


def categories_of(model: onnx.ModelProto) -> list[Category | None]:
    """By class number. It is empty if the file names no classes."""
    names = stated(model, "names") or {}
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(str(number).isdecimal() for number in names):
        raise Unfit("the `names` in its metadata are not names by class number")
    keys = {int(number): label_key(str(name)) for number, name in names.items()}
    count = max(keys, default=-1) + 1
    if count > MAX_CLASSES:
        raise Unfit(f"it has over {MAX_CLASSES} classes")
    is_coco = _ONLY_IN_COCO.issubset(keys.values())
    return [_category(keys.get(number, ""), is_coco) for number in range(count)]


def _category(name: str, is_coco: bool) -> Category | None:
    """Most of COCO's classes are things, where a wildlife detector's are all species."""
    category = category_named(name)
    return None if is_coco and category == "animal" and name not in _COCO_ANIMALS else category
