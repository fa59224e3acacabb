"""Whether finding and cropping help on the user's data, by cross-validation on a sample of it."""

from statistics import median

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import count_groups
from ood_edge.export.animals.backbones import load_crop_trunk
from ood_edge.export.animals.folds import Folds, thinned
from ood_edge.export.animals.looking import main_animals, search_frames
from ood_edge.export.animals.options import AnimalOptions
from ood_edge.export.animals.survey import Survey, new_finder
from ood_edge.export.training.images import Dataset, at_most
from ood_edge.export.training.job import preprocessing_for
from ood_edge.export.training.loop import pick_device
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty

MOST_CLASSES = 500

_LEAST_SIDE_PX = 128
"""A smaller picture has no detail for a crop to bring out."""
_GLANCED, _TRIED, _OF_EACH_GROUP = 16, 192, 4
_CROP_PX = 168
_SEEN, _LEAST_SEEN = 0.8, 0.3
_MARGIN = 0.02
_FEW_GROUPS = 100


def crops_help(dataset: Dataset, options: AnimalOptions) -> bool:
    images = [image for image in dataset.images if not names_empty(image.sample.label)]
    if len(dataset.classes) > MOST_CLASSES or not images:
        return False
    if median(min(image.size_wh) for image in images) < _LEAST_SIDE_PX:
        return False
    images = at_most(thinned(images, _OF_EACH_GROUP), _TRIED)
    folds, device = Folds.of(images, options.seed), pick_device(options.device)
    trunk, _, finder = new_finder(options, folds.count, len(dataset.classes))
    preprocessing = preprocessing_for(dataset, options, *trunk.size_wh)

    def share_seen(sample: list[ScannedImage]) -> float:
        found, _ = search_frames(trunk.to(device), finder, sample, preprocessing, None)
        return float((found.logits[:, 0].sigmoid() >= _SEEN).float().mean())

    if folds.count < 2 or share_seen(at_most(images, _GLANCED)) < _LEAST_SEEN:
        return False
    log.info("The frames show animals. Trying whether crops name them better than whole frames.")
    found, scenes = search_frames(trunk, finder, images, preprocessing, None)
    animals = main_animals(images, found.logits.sigmoid(), found.boxes, preprocessing)
    survey = Survey(animals, dataset.classes, folds, preprocessing)
    crops, _ = load_crop_trunk(options.finder_source, _CROP_PX)
    _, cropped = survey.fit_crops(crops.to(device), None)
    _, whole = survey.fit(scenes[[animal.frame for animal in animals]])
    log.info(
        f"With each {folds.by} left out, crops got {cropped.accuracy:.0%} right (AUROC "
        f"{100 * cropped.auroc:.0f}), and whole frames {whole.accuracy:.0%} "
        f"({100 * whole.auroc:.0f})."
    )
    return cropped.mean > whole.mean + _margin(dataset)


def _margin(dataset: Dataset) -> float:
    """By how much crops must win."""
    if not any(map(names_empty, dataset.classes)):
        return 2 * _MARGIN  # These may be parts, which the finder can take for animals.
    # With few groups a tie is enough, since only this model both trains and calibrates on each.
    return -_MARGIN if count_groups(dataset.images) < _FEW_GROUPS else _MARGIN
