"""YOLO: a text file of boxes an image, with the classes in a `data.yaml` or in a list of names."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from ood_edge.calibrate.data.formats.boxes import place_boxes
from ood_edge.calibrate.data.formats.layouts import (
    choose_splits,
    locate_files,
    split_folders,
    split_of,
)
from ood_edge.calibrate.data.formats.yolo_labels import (
    label_file,
    read_label_files,
    read_single_list,
)
from ood_edge.calibrate.data.samples import Sample, Use, read_label_file, read_label_text
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.media.images import SUFFIXES

MAX_YAML_BYTES = 2**20

_CONFIG_NAMES = ("data.yaml", "data.yml", "dataset.yaml")
_CLASS_LISTS = ("*.names", "_darknet.labels", "classes.txt", "_classes.txt", "*/classes.txt")
_SINGLE_LIST = "_annotations.txt"
_NOT_LABELS = re.compile(r"_?classes|labels|readme.*|train|val(id)?|test", re.IGNORECASE)
_LABEL_LINE = re.compile(rb"\s*\d+(\s+[-+.,\deE]+){4}")


def find_config(path: Path) -> Path | None:
    files = [path / name for name in _CONFIG_NAMES] if path.is_dir() else [path]
    return next((f for f in files if f.suffix.lower() in (".yaml", ".yml") and f.is_file()), None)


def is_yolo_folder(folder: Path) -> bool:
    """Whether a folder with no `data.yaml` holds boxes. Class folders may have a list of names."""
    if (folder / _SINGLE_LIST).is_file() or (folder / "labelTxt").is_dir():
        return True
    if not (_find_class_list(folder) or (folder / "labels").is_dir()):
        return False
    files = (Path(found.path) for found in find_images([folder], suffixes={".txt"}))
    for file in islice((file for file in files if file.is_file() and file.stat().st_size), 20):
        with file.open("rb") as opened:
            if _LABEL_LINE.match(opened.readline(200)):
                return True
    return False


def read_yolo(path: Path, use: Use) -> list[Sample]:
    """Read the splits that a `data.yaml` names."""
    config = _read_config(path)
    names = _class_names(path, config)
    subsets = []
    for key, value in config.items():
        # CVAT names a list of images after each subset, whatever its users called it.
        if value and (split_of(key) or str(value).lower() == f"{key}.txt"):
            for entry in value if isinstance(value, list) else [value]:
                subsets.append((key, _locate(path, config.get("path"), entry)))
    if "roboflow" in config:  # It names all three splits, even those that it left empty.
        subsets = [(key, place) for key, place in subsets if place.exists() or key == "train"]
    places = choose_splits(path, subsets, use)
    for place in places:
        if not place.exists():
            raise OodEdgeError(f"{path} names {place}, which does not exist. Correct the path.")
    return _read_places(path, places, names, poses="kpt_shape" in config)


def read_yolo_folder(folder: Path, use: Use) -> list[Sample]:
    """Read a folder that has no `data.yaml`: Darknet's layout, or one split of a larger export."""
    names = _listed_names(folder)
    if (folder / _SINGLE_LIST).is_file():
        problems: list[str] = []
        frames = read_single_list(folder / _SINGLE_LIST, names, problems)
        return place_boxes(folder, frames, problems)
    images = folder / "images" if (folder / "images").is_dir() else folder
    subsets = [(_subset_name(path), path) for path in sorted(folder.glob("obj_*_data"))]
    subsets = subsets or split_folders(images)
    return _read_places(folder, choose_splits(folder, subsets, use) if subsets else [images], names)


def _subset_name(folder: Path) -> str:
    return folder.name.removeprefix("obj_").removesuffix("_data")


def _read_places(
    data: Path, places: list[Path], names: dict[str, str], *, poses: bool = False
) -> list[Sample]:
    problems: list[str] = []
    images = dict.fromkeys(image for place in places for image in _images(data, place, problems))
    frames = read_label_files(data, list(images), names, poses, problems)
    return place_boxes(data, frames, problems)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        # This loader keeps every value as text: it runs nothing, and a class `no` stays "no".
        config = yaml.load(read_label_file(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "").split())
        raise OodEdgeError(f"{path} is not valid YAML: {cause}. Fix it.") from error
    if not isinstance(config, dict):
        raise OodEdgeError(f"{path} is not a YOLO data file. It needs `train` and `names`.")
    return {key.lower(): value for key, value in config.items() if value not in ("null", "~")}


def _class_names(path: Path, config: dict[str, Any]) -> dict[str, str]:
    names, count = config.get("names"), config.get("nc")
    if not names and isinstance(count, str) and count.isdecimal() and len(count) < 6:
        names = [f"class_{number}" for number in range(int(count))]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(n, str) and n for n in names.values()):
        raise OodEdgeError(f"{path} needs `names`: a list of class names, or a map from numbers.")
    if count and count != str(len(names)):
        raise OodEdgeError(f"{path}: `nc` does not match the {len(names)} `names`. Fix one.")
    return names


def _find_class_list(folder: Path) -> Path | None:
    """In the folder or, for one split of an export, beside it."""
    inside = (file for pattern in _CLASS_LISTS for file in sorted(folder.glob(pattern)))
    if file := next(inside, None):
        return file
    if split_of(_subset_name(folder.resolve())):
        parent = folder.resolve().parent
        beside = [parent / name for name in (*_CONFIG_NAMES, "obj.names", "classes.txt")]
        return next((file for file in beside if file.is_file()), None)
    return None


def _listed_names(folder: Path) -> dict[str, str]:
    file = _find_class_list(folder)
    if file is None:
        raise OodEdgeError(
            f"{folder} holds YOLO labels, but no class names. Give its data.yaml, or add a "
            "classes.txt with one name a line."
        )
    if find_config(file):
        return _class_names(file, _read_config(file))
    lines = read_label_text(file).strip().splitlines()
    return {str(number): line.strip() for number, line in enumerate(lines)}


def _locate(path: Path, root: Any, entry: Any) -> Path:
    if not isinstance(entry, str) or not isinstance(root or "", str):
        raise OodEdgeError(f"{path}: `path` and the splits must be paths, or lists of paths.")
    entry, root = entry.replace("\\", "/"), (root or "").replace("\\", "/")
    # `path` is often another machine's, and Roboflow writes `../train` for `train`.
    places = [
        folder / name
        for folder in (path.parent / root, path.parent)
        for name in (entry, entry.removeprefix("../"))
    ]
    return next((place for place in places if place.exists()), places[0])


def _images(data: Path, place: Path, problems: list[str]) -> list[Path]:
    """One image, those in a folder, or those that a text file lists."""
    if place.is_dir():
        images = [Path(found.path) for found in find_images([place])]
        labels, used = label_file(place / "any").parent, set(map(label_file, images))
        for found in find_images([labels], suffixes={".txt"}) if labels.is_dir() else ():
            if Path(found.path) not in used and not _NOT_LABELS.fullmatch(Path(found.path).stem):
                problems.append(f"{found.path}: has no image of its name in {place}")
        return images
    if place.suffix.lower() in SUFFIXES:
        return [place]
    lines = [line.strip() for line in read_label_text(place).splitlines()]
    files = locate_files(filter(None, lines), [place.parent, data.parent])
    for number, line in enumerate(lines, 1):
        if line and line not in files:
            problems.append(f"{place}, line {number}: {line} does not exist")
    return [Path(files[line]) for line in lines if line in files]
