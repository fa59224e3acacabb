"""Class folders: `DATA/label/**/image`, or `DATA/split/label/**/image`."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ood_edge.calibrate.data.formats.layouts import choose_splits, split_of
from ood_edge.calibrate.data.formats.mentions import Filed, Mention, settle
from ood_edge.calibrate.data.formats.own_exports import SORTED, read_sorted
from ood_edge.calibrate.data.formats.stations import read_stations, species_level
from ood_edge.calibrate.data.masks import MASK_NAME, masks_among
from ood_edge.calibrate.data.samples import DataSource, Sample, Use, label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import (
    SourceFile,
    describe_skipped,
    find_images,
    is_clutter,
    is_video,
)
from ood_edge.runtime.media.video import MEDIA_SUFFIXES
from ood_edge.runtime.progress import log


def read_folders(source: DataSource, use: Use, labelled: bool) -> list[Sample]:
    folder = Path(source)
    if not (splits := class_splits(folder)):
        return _read_classes(source, labelled)
    chosen = sorted(
        choose_splits(folder, splits, use), key=lambda split: split_of(split.name) or ""
    )
    samples, *others = (_read_classes(replace(source, path=split), labelled) for split in chosen)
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


def _read_classes(source: DataSource, labelled: bool) -> list[Sample]:
    folder = Path(source)
    files = _list_files(folder)
    if (folder / SORTED).is_file():
        return read_sorted(source, files)
    if level := species_level(files, source, labelled):
        return read_stations(source, files, level)
    images = {path: folders for path, folders in files.items() if not is_video(path)}
    if labelled and (loose := [path for path, folders in images.items() if not folders]):
        raise OodEdgeError(
            f"{folder} has images outside any class folder. Move each into a folder named after "
            f"its class, or if this is one class's folder, give its parent:\n{list_some(loose)}"
        )
    mentions = [Mention(Sample(path, "".join(folders[:1]))) for path, folders in files.items()]
    return settle(mentions, source, keep_unlabelled=not labelled)


def _list_files(folder: Path) -> Filed:
    skipped: Counter[str] = Counter()
    found = list(find_images([folder], skipped, MEDIA_SUFFIXES))
    if problem := next((one for one in found if one.problem), None):
        raise OodEdgeError(f"{problem.path}: {problem.problem}. Check its permissions.")
    masks = masks_among(folder, [one.path for one in found if not is_video(one.path)])
    if masks:
        log.warning("%s: left out %d masks, such as %s.", folder, len(masks), min(masks))
    if skipped:
        log.info("%s: %s", folder, describe_skipped(skipped))
    return {one.path: _folders_of(one) for one in found if one.path not in masks}


def _folders_of(file: SourceFile) -> tuple[str, ...]:
    # A name that is not valid UTF-8 could not be stored as a class.
    inner = os.fsencode(file.path[len(file.root) :]).decode(errors="backslashreplace")
    return tuple(inner.lstrip(os.sep).split(os.sep)[:-1])
