"""Setting images aside without cutting a group."""

import random
from collections import Counter, defaultdict

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.runtime.errors import OodEdgeError

ENOUGH_SITES = 20


def split(
    images: list[ScannedImage],
    fraction: float,
    seed: int,
    min_groups: int = 1,
    min_sites: int | None = None,
) -> tuple[list[ScannedImage], list[ScannedImage]]:
    """Return (kept, held out), holding out whole groups of the `fair_images` at random.

    It takes `fraction` of them, or more to reach `min_groups`, but never so many of a class's
    groups that under half of that class is left to learn from. With `min_sites` it holds out whole
    sites instead, and at least that many if it can.
    """
    images = sorted(images, key=lambda image: image.sample.path)
    fair = fair_images(images)
    if images and not fair:
        raise OodEdgeError(
            "Every image was labelled in review, or shares a group with one that was. Those only "
            "ever train, so none is left to check the model on. Give the original data too."
        )
    unit_of = {image.group: image.group for image in fair}
    if min_sites is not None:
        sites = sites_by_group(images)
        # A site's reviewed frames train, so the model would know that site.
        known = {site for group, site in sites.items() if group not in unit_of}
        unit_of = {group: sites[group] for group in unit_of if sites[group] not in known}
    labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for image in fair:
        if image.group in unit_of:
            labels[unit_of[image.group]][image.sample.label] += 1
    units, sizes = list(labels), Counter(unit_of.values())
    random.Random(seed).shuffle(units)
    totals = Counter(image.sample.label for image in fair)
    spare = Counter({label: count // 2 for label, count in totals.items()})
    held: set[str] = set()
    groups_wanted = max(fraction * count_groups(fair), min_groups)
    for unit in _each_class_first(units, labels):
        if groups_wanted <= 0 and len(held) >= (min_sites or 0):
            break
        if all(count <= spare[label] for label, count in labels[unit].items()):
            held.add(unit)
            spare.subtract(labels[unit])
            groups_wanted -= sizes[unit]
    out = {group for group, unit in unit_of.items() if unit in held}
    return [i for i in images if i.group not in out], [i for i in images if i.group in out]


def fair_images(images: list[ScannedImage]) -> list[ScannedImage]:
    """Those that may be held out. Reviewed frames are odd ones, so their groups only ever train."""
    reviewed = {image.group for image in images if image.sample.reviewed}
    return [image for image in images if image.group not in reviewed]


def has_enough_sites(images: list[ScannedImage]) -> bool:
    """Whether whole sites can be held out, so that the promises cover a new camera."""
    sites = {image.site for image in images}
    return None not in sites and len(sites) >= ENOUGH_SITES


def sites_by_group(images: list[ScannedImage]) -> dict[str, str]:
    """Empty unless every image has a site. A group that joins two sites counts at one of them."""
    pairs = [(image.group, image.site) for image in images if image.site is not None]
    return dict(sorted(pairs)) if len(pairs) == len(images) else {}


def count_groups(images: list[ScannedImage]) -> int:
    return len({image.group for image in images})


def _each_class_first(groups: list[str], labels: dict[str, Counter[str]]) -> list[str]:
    """Move each class's first group to the front, so that few held-out groups cover every class."""
    first: dict[str, str] = {}
    for group in groups:
        commonest, _ = labels[group].most_common(1)[0]
        first.setdefault(commonest, group)
    leading = set(first.values())
    return sorted(groups, key=lambda group: group not in leading)
