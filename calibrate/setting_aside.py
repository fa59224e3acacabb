"""Choosing the images that `build` keeps from training, so that the promises can be made."""

from ood_edge.calibrate.data.samples import names_good_parts
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import (
    ENOUGH_SITES,
    count_groups,
    fair_images,
    has_enough_sites,
    split,
)
from ood_edge.calibrate.policy import MAX_MISS, CalibrationOptions
from ood_edge.calibrate.thresholds import groups_needed
from ood_edge.runtime.results.categories import names_empty

Parts = tuple[list[ScannedImage], list[ScannedImage]]

_GROWTH = 1.2
_MOST_SHARE = 0.5


def set_aside(
    images: list[ScannedImage], share: float, groups: int, seed: int, options: CalibrationOptions
) -> Parts:
    """Return (kept, held out). It takes at least `share` and `groups`, if it can.

    It takes more if that gives `--max-miss` enough animals or defects. Taking more of those alone
    would calibrate on a mix that the camera never sees.
    """
    first = parts = _split(images, share, groups, seed, options)
    max_miss = options.changes().get("max_miss", MAX_MISS)
    if max_miss is None or all(map(_is_occupied, images)):
        return first
    needed = groups_needed(max_miss, options.confidence)
    while count_groups([image for image in parts[1] if _is_occupied(image)]) < needed:
        if share >= _MOST_SHARE:
            return first
        share = min(_MOST_SHARE, share * _GROWTH)
        parts = _split(images, share, groups, seed, options)
    return parts


def _is_occupied(image: ScannedImage) -> bool:
    label = image.sample.label
    return bool(label) and not names_empty(label) and not names_good_parts(label)


def _split(
    images: list[ScannedImage], share: float, groups: int, seed: int, options: CalibrationOptions
) -> Parts:
    by_group, fair = split(images, share, seed, groups), fair_images(images)
    if not has_enough_sites(fair):
        return by_group
    # Too few sites to count still set thresholds that suit a new camera better.
    enough = max(ENOUGH_SITES, groups_needed(*options.first_rates))
    can_count = len({image.site for image in fair}) >= 2 * enough
    by_site = split(images, share, seed, groups, min_sites=enough if can_count else 1)
    is_large = count_groups(by_site[1]) >= min(groups, count_groups(by_group[1]))
    return by_site if is_large else by_group
