"""Class folders: `DATA/label/**/image`, or `DATA/split/label/**/image`."""

import os
from collections import Counter
from pathlib import Path

from ood_edge.calibrate.data.formats.layouts import choose_splits, split_of
from ood_edge.calibrate.data.masks import MASK_NAME, masks_among
from ood_edge.calibrate.data.samples import Sample, Use, label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import describe_skipped, find_images, is_clutter
from ood_edge.runtime.progress import log


def read_folders(folder: Path, use: Use, labelled: bool) -> list[Sample]:
    if not (splits := class_splits(folder)):
        return _read_classes(folder, labelled)
    chosen = sorted(
        choose_splits(folder, splits, use), key=lambda split: split_of(split.name) or ""
    )
    samples, *others = (_read_classes(split, labelled) for split in chosen)
    # Bad parts among the validation images must not turn a model of good parts into a classifier.
    classes = {label_key(sample.label) for sample in samples}
    more = [sample for other in others for sample in other]
    kept = [sample for sample in more if label_key(sample.label) in classes]
    if lost := len(more) - len(kept):
        log.info("%s: left out %d images of classes that `%s` lacks.", folder, lost, chosen[0].name)
    return samples + kept


def class_splits(folder: Path) -> list[tuple[str, Path]]:
    """The folders in `folder` that are splits. None if they are classes, as `train` may be."""
    names = [
        name
        for name in sorted(next(os.walk(folder), ("", [], []))[1])
        if not is_clutter(name) and not MASK_NAME.search(name)
    ]
    splits = [(name, folder / name) for name in names if split_of(name)]
    kinds = {split_of(name) for name, _ in splits}
    if "train" in kinds:
        return splits if len(kinds) > 1 or len(splits) == len(names) else []
    has_classes = all(any(path.is_dir() for path in split.iterdir()) for _, split in splits)
    return splits if "test" in kinds and len(splits) == len(names) and has_classes else []


def _read_classes(folder: Path, labelled: bool) -> list[Sample]:
    skipped: Counter[str] = Counter()
    samples, loose = [], []
    files = list(find_images([folder], skipped))
    masks = masks_among(folder, [found.path for found in files if not found.problem])
    for found in files:
        if found.path in masks:
            continue
        if found.problem:
            raise OodEdgeError(f"{found.path}: {found.problem}. Check its permissions.")
        label, in_a_folder, _ = found.path[len(found.root) :].lstrip(os.sep).partition(os.sep)
        if in_a_folder or not labelled:
            # A name that is not valid UTF-8 could not be stored as a class.
            name = os.fsencode(label).decode(errors="backslashreplace") if in_a_folder else ""
            samples.append(Sample(found.path, name))
        else:
            loose.append(found.path)
    if loose:
        raise OodEdgeError(
            f"{folder} has images outside any class folder. Move each into a folder named after "
            f"its class, or if this is one class's folder, give its parent:\n{list_some(loose)}"
        )
    if masks:
        log.warning("%s: left out %d masks, such as %s.", folder, len(masks), min(masks))
    if skipped:
        log.info("%s: %s", folder, describe_skipped(skipped))
    return samples
