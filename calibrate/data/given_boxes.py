"""Giving labelled images their finds, from `--boxes`."""

from dataclasses import replace

from ood_edge.calibrate.data.samples import Sample, list_some
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.progress import log


def with_finds(samples: list[Sample], boxes: GivenBoxes | None, name: object) -> list[Sample]:
    """Those that `boxes` has an answer for. The others must not pass for frames with no animal."""
    if boxes is None:
        return samples
    boxes.match_all((sample.path for sample in samples), str(name))
    kept, problems = [], []
    for sample in samples:
        try:
            kept.append(replace(sample, finds=boxes.finds(sample.path)))
        except ImageError as error:
            problems.append(f"{sample.path}: {error}")
    if problems and not kept:
        raise OodEdgeError(f"--boxes has no answer for any image in {name}:\n{list_some(problems)}")
    if problems:
        log.warning(
            "%s: left out %d of %d images, for which --boxes has no answer:\n%s",
            name,
            len(problems),
            len(samples),
            list_some(problems),
        )
    return kept


def images_with_finds(
    images: list[ScannedImage], boxes: GivenBoxes | None, name: object
) -> list[ScannedImage]:
    """`with_finds`, for images that are already scanned."""
    kept = {one.path: one for one in with_finds([image.sample for image in images], boxes, name)}
    return [
        replace(image, sample=replace(image.sample, finds=kept[image.sample.path].finds))
        for image in images
        if image.sample.path in kept
    ]


def listed_finds(images: list[ScannedImage]) -> list[object]:
    """To add to a hash of `images`. It is empty without `--boxes`, so that hash stays the same."""
    return [image.sample.finds for image in images if image.sample.finds is not None]
