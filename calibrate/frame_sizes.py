"""Whether the calibration frames came from cameras of a few fixed sizes."""

from collections import Counter

from ood_edge.calibrate.data.scan import ScannedImage

MAX_FIXED_SIZES = 8
_STRAY_SHARE = 0.02


def fixed_sizes(images: list[ScannedImage]) -> list[tuple[int, int]]:
    """The frames' sizes, or none if a new frame from the same cameras may well have another.

    That chance is about the share of groups whose size no other group has (Good and Turing).
    """
    if any(image.sample.crop for image in images):
        return []
    groups_by_size = Counter(size for size, _ in {(one.size_wh, one.group) for one in images})
    strays = sum(count == 1 for count in groups_by_size.values())
    groups = sum(groups_by_size.values())
    if len(groups_by_size) > MAX_FIXED_SIZES or strays > max(1, _STRAY_SHARE * groups):
        return []
    return sorted(groups_by_size)
