"""Setting images aside without cutting a group."""

import math
import os
import random
import re
from collections import Counter, defaultdict

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.runtime.progress import log

LONGEST_RUN = 25
_RUNS_WANTED = 20


def split(
    images: list[ScannedImage], fraction: float, seed: int, min_groups: int = 1
) -> tuple[list[ScannedImage], list[ScannedImage]]:
    """Return (kept, held out), holding out whole groups at random.

    It takes `fraction` of them, or more to reach `min_groups`, but never so many of a class's
    groups that under half of that class is left to learn from.
    """
    units = _units(images)
    random.Random(seed).shuffle(units)
    units = _each_class_first(units)
    totals = Counter(image.sample.label for image in images)
    spare = Counter({label: count // 2 for label, count in totals.items()})
    kept: list[ScannedImage] = []
    held: list[ScannedImage] = []
    taken = groups = 0
    for unit in units:
        labels = Counter(image.sample.label for image in unit)
        wanted = taken < fraction * len(units) or groups < min_groups
        if wanted and all(count <= spare[label] for label, count in labels.items()):
            held += unit
            spare.subtract(labels)
            taken += 1
            groups += count_groups(unit)
        else:
            kept += unit
    known = {value for image in kept for value in image.hashes}
    fresh = [image for image in held if known.isdisjoint(image.hashes)]
    if len(fresh) < len(held):
        log.info("Left out %d held-out copies of training images.", len(held) - len(fresh))
    return sorted(kept, key=_path), sorted(fresh, key=_path)


def count_groups(images: list[ScannedImage]) -> int:
    return len({image.group for image in images})


def _each_class_first(units: list[list[ScannedImage]]) -> list[list[ScannedImage]]:
    """Move each class's first unit to the front, so that few held-out units cover every class."""
    first: dict[str, int] = {}
    for index, unit in enumerate(units):
        first.setdefault(Counter(image.sample.label for image in unit).most_common(1)[0][0], index)
    leading = set(first.values())
    return [units[i] for i in sorted(range(len(units)), key=lambda i: i not in leading)]


def _path(image: ScannedImage) -> str:
    return image.sample.path


def _units(images: list[ScannedImage]) -> list[list[ScannedImage]]:
    """Groups, and runs of neighbouring file names among the images that have none.

    Names are compared across class folders: a burst's empty frames are filed apart from the rest.
    """
    groups: defaultdict[str, list[ScannedImage]] = defaultdict(list)
    loose: list[ScannedImage] = []
    for image in sorted(images, key=_path):
        (groups[image.group] if image.grouped else loose).append(image)
    loose.sort(key=_natural_name)
    length = max(1, min(LONGEST_RUN, math.ceil(len(loose) / _RUNS_WANTED)))
    return [*groups.values(), *(loose[i : i + length] for i in range(0, len(loose), length))]


def _natural_name(image: ScannedImage) -> str:
    """Sorts IMG_9 next to IMG_10."""
    name = os.path.basename(image.sample.path).casefold()
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
