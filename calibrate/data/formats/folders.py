"""Class folders: `DATA/label/**/image`."""

import os
from collections import Counter
from pathlib import Path

from ood_edge.calibrate.data.samples import Sample, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import describe_skipped, find_images
from ood_edge.runtime.progress import log

_SPLIT_NAMES = {"train", "val", "valid", "validation", "calibrate", "test"}


def read_folders(folder: Path, labelled: bool) -> list[Sample]:
    skipped: Counter[str] = Counter()
    samples, loose = [], []
    for found in find_images([folder], skipped):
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
        refuse_splits(folder, {sample.label for sample in samples})
    if skipped:
        log.info("%s: %s", folder, describe_skipped(skipped))
    return samples


def refuse_splits(folder: Path, inner: set[str]) -> None:
    """Reading `train` and `test` as one set would train on the test images."""
    names = {name.lower(): name for name in inner}
    if "train" in names and (len(names) == 1 or len(names.keys() & _SPLIT_NAMES) > 1):
        raise OodEdgeError(
            f"The folders in {folder} look like splits, not classes. Give one of them, such as "
            f"{folder / names['train']}."
        )
