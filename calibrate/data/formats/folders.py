"""Class folders: `DATA/label/**/image`."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from ood_edge.calibrate.data.formats.layouts import split_of
from ood_edge.calibrate.data.samples import Sample, list_some
from ood_edge.calibrate.data.scan import load_frame
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import describe_skipped, find_images
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.progress import log

_MASK_NAME = re.compile(
    r"(?<![a-z])(masks?|gt|ground[ _-]?truths?|seg(mentations?)?|labels?|annotations?)(?![a-z])",
    re.IGNORECASE,
)
_MASKS_CHECKED = 9


def read_folders(folder: Path, labelled: bool) -> list[Sample]:
    skipped: Counter[str] = Counter()
    samples, loose = [], []
    files = list(find_images([folder], skipped))
    masks = _find_masks(folder, [found.path for found in files if not found.problem])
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
    if labelled:
        _refuse_splits(folder, {sample.label for sample in samples})
    if skipped:
        log.info("%s: %s", folder, describe_skipped(skipped))
    return samples


def _refuse_splits(folder: Path, inner: set[str]) -> None:
    """Reading `train` and `test` as one set would train on the test images."""
    splits = {split_of(name): name for name in sorted(inner) if split_of(name)}
    if "train" in splits and (len(inner) == 1 or len(splits) > 1):
        raise OodEdgeError(
            f"The folders in {folder} look like splits, not classes. Give one of them, such as "
            f"{folder / splits['train']}."
        )


def _find_masks(folder: Path, files: list[str]) -> set[str]:
    """Defect masks, which are named as such and look it. `mask` can be a class of photos too."""
    named: defaultdict[str, list[str]] = defaultdict(list)
    for file in files:
        inner = os.path.relpath(file, folder)
        if match := _MASK_NAME.search(inner):
            named[os.path.dirname(inner[: match.end()]) + os.sep + match[0]].append(file)
    masks: list[str] = []
    for alike in named.values():
        checked = alike[:: max(1, len(alike) // _MASKS_CHECKED)]
        if all(map(_looks_like_a_mask, checked)):
            masks += alike
    if len(masks) == len(files):  # With no photos beside them, they are the data.
        return set()
    if masks:
        log.warning("%s: left out %d masks, such as %s.", folder, len(masks), masks[0])
    return set(masks)


def _looks_like_a_mask(file: str) -> bool:
    """Flat areas, with black among them."""
    pixels = load_frame(Sample(file, ""), Preprocessing(size_px=128)).pixels.max(axis=2)
    is_flat = pixels[:, 1:] == pixels[:, :-1]
    return bool(is_flat.mean() > 0.6 and pixels.min() < 8)
