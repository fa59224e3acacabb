"""Reading `DATA`: one module a format."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ood_edge.calibrate.data.formats import camtrap_dp, coco, voc, yolo
from ood_edge.calibrate.data.formats.folders import class_splits, read_folders
from ood_edge.calibrate.data.formats.label_tables import read_labels
from ood_edge.calibrate.data.formats.layouts import choose_splits, split_folders, split_of
from ood_edge.calibrate.data.formats.timelapse import EXPORT_NAME
from ood_edge.calibrate.data.roi import clip_boxes
from ood_edge.calibrate.data.samples import (
    FIRST_FOLDER,
    LAST_FOLDER,
    Data,
    DataSource,
    Sample,
    Use,
    data_name,
    data_paths,
    data_sources,
    list_some,
    unify_labels,
)
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.regions import Region
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

_EXPECTED = (
    "Give a folder of class folders, a CSV with `file,label`, Timelapse's CSV, an unpacked Camtrap "
    "DP package, or COCO Camera Traps JSON."
)
_BOXES_EXPECTED = "Give COCO JSON, a YOLO data.yaml, or the folder of a COCO, VOC or YOLO export."


def has_boxes(data: Data) -> bool:
    """Whether the labels, or the first of several, are a detector's."""
    path = _darknet_folder(data_paths(data)[0])
    if camtrap_dp.find_package(path):
        return False
    if not path.is_dir():
        is_json = path.is_file() and path.suffix.lower() == ".json"
        return coco.has_boxes(path) if is_json else yolo.find_config(path) is not None
    in_splits = any(_is_coco_or_yolo(split) for _, split in split_folders(path))
    return in_splits or _is_coco_or_yolo(path) or voc.is_voc(path)


def is_split(data: StrPath) -> bool:
    """Whether it is class folders under split folders, or is one of those split folders."""
    path = Path(data).absolute()
    return path.is_dir() and bool(
        class_splits(path) or (split_of(path.name) and class_splits(path.parent))
    )


def read_samples(data: Data, use: Use = "train", *, labelled: bool = True) -> list[Sample]:
    """List the images that `data` names, in path order, each once.

    Args:
        labelled: False where labels do not matter, so that a plain folder of images will do.
    """
    samples = [sample for one in data_sources(data) for sample in _read_whole(one, use, labelled)]
    return _each_once(data_name(data), unify_labels(samples))


def read_boxed(
    data: Data, use: Use, classes: Iterable[str] = (), roi: Region | None = None
) -> list[Sample]:
    """Like `read_samples`, for boxes. Classes are spelled as in `classes`, where they are there.

    Each frame's `label` is its rarest class, so that splits can look after those.
    """
    samples = [sample for path in data_paths(data) for sample in _read_boxes(path, use)]
    samples = unify_labels(samples, classes)
    if roi:
        samples = clip_boxes(samples, roi, data_name(data))
    counts = Counter(box.label for sample in samples for box in sample.boxes)
    rarest = (min((b.label for b in s.boxes), key=counts.__getitem__, default="") for s in samples)
    labelled = [replace(s, label=label) for s, label in zip(samples, rarest, strict=True)]
    return _each_once(data_name(data), labelled)


def read_for_crops(
    data: Data, use: Use, classes: Iterable[str] = (), roi: Region | None = None
) -> list[Sample]:
    """`read_boxed`, for data that must have something to crop."""
    frames = read_boxed(data, use, classes, roi)
    kinds = Counter(box.kind for frame in frames for box in frame.boxes)
    if not kinds["object"]:
        where = " within --roi" if roi else ""
        raise OodEdgeError(f"{data_name(data)} has no boxes to crop{where}. {_BOXES_EXPECTED}")
    if unclear := kinds.total() - kinds["object"]:
        log.info("%s: %d difficult or crowd boxes give no crop.", data_name(data), unclear)
    return frames


def _read_whole(source: DataSource, use: Use, labelled: bool) -> list[Sample]:
    path = Path(source)
    if not path.exists():
        raise OodEdgeError(f"{path} does not exist. {_EXPECTED}")
    voc_layout = any((path / name).is_dir() for name in ("Annotations", "annotations"))
    if labelled and (_is_coco_or_yolo(_darknet_folder(path)) or (voc_layout and voc.is_voc(path))):
        raise OodEdgeError(
            f"{path} holds boxes, which are for a detector, or for a classifier trained with "
            f"--crops. {_EXPECTED}"
        )
    by_folder = source.labels_from in (FIRST_FOLDER, LAST_FOLDER) and path.is_dir()
    if not by_folder and (package := camtrap_dp.find_package(path)):
        samples = camtrap_dp.read_package(replace(source, path=package), labelled)
    elif not by_folder and (path / EXPORT_NAME).is_file():  # Its folders are cameras, not classes.
        samples = read_labels(replace(source, path=path / EXPORT_NAME), labelled)
    elif path.is_dir():
        samples = read_folders(source, use, labelled)
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        samples = read_labels(source, labelled)
    elif path.suffix.lower() == ".json":
        samples = coco.read_coco(path)
    else:
        raise OodEdgeError(f"{path} is not in a format that ood-edge reads. {_EXPECTED}")
    if not samples:
        raise OodEdgeError(f"{path} holds no labelled images. {_EXPECTED}")
    return samples


def _read_boxes(path: Path, use: Use) -> list[Sample]:
    if not path.exists():
        raise OodEdgeError(f"{path} does not exist. {_BOXES_EXPECTED}")
    samples = _read_export(_darknet_folder(path), use)
    if not samples:
        raise OodEdgeError(f"{path} holds no images with boxes. {_BOXES_EXPECTED}")
    return samples


def _read_export(path: Path, use: Use) -> list[Sample]:
    if config := yolo.find_config(path):
        return yolo.read_yolo(config, use)
    if not path.is_dir():
        return coco.read_coco_boxes(path) if path.suffix.lower() == ".json" else []
    subsets = coco.find_exports(path)
    if len(subsets) == 1:
        return coco.read_coco_boxes(subsets[0][1])
    subsets = subsets or [(name, split) for name, split in split_folders(path) if has_boxes(split)]
    if subsets:
        chosen = choose_splits(path, subsets, use)
        return [sample for subset in chosen for sample in _read_export(subset, use)]
    if voc.is_voc(path) or not yolo.is_yolo_folder(path):
        return voc.read_voc(path, use) if any(voc.find_annotations(path)) else []
    return yolo.read_yolo_folder(path, use)


def _darknet_folder(path: Path) -> Path:
    """`obj.data` stands for the export that it lies in."""
    return path.parent if path.suffix.lower() == ".data" and path.is_file() else path


def _is_coco_or_yolo(path: Path) -> bool:
    if yolo.find_config(path):
        return True
    return path.is_dir() and (
        any(coco.has_boxes(file) for _, file in coco.find_exports(path))
        or yolo.is_yolo_folder(path)
    )


def _each_once(data: str, samples: list[Sample]) -> list[Sample]:
    unique: dict[str, Sample] = {}
    conflicts = []
    for sample in samples:
        first = unique.setdefault(os.path.abspath(sample.path), sample)
        if first.boxes != sample.boxes:
            conflicts.append(f"{sample.path}: two sets of boxes")
        elif first.label != sample.label:
            conflicts.append(f"{sample.path}: {first.label} and {sample.label}")
    if conflicts:
        raise OodEdgeError(
            f"{data} gives some images two labels. Keep one for each:\n{list_some(conflicts)}"
        )
    if len(unique) < len(samples):
        log.info("%s repeats %d rows; each image counts once.", data, len(samples) - len(unique))
    return sorted(unique.values(), key=lambda sample: sample.path)
