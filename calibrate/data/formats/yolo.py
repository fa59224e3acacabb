"""YOLO: a `data.yaml`, and beside each `images` folder a `labels` folder of text files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ood_edge.calibrate.data.formats.boxes import WrittenBox, WrittenFrame, place_boxes
from ood_edge.calibrate.data.samples import Sample, Use, read_label_file, read_label_text
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.progress import log

MAX_YAML_BYTES = 2**20

# For each use, the splits to read: the first choice that the file has.
_SPLITS: dict[Use, list[tuple[str, ...]]] = {
    "build": [("train", "val"), ("train",)],
    "train": [("train",)],
    "calibrate": [("val",), ("train",)],
    "evaluate": [("test",), ("val",), ("train",)],
}
_NOT_LABELS = {"classes.txt", "labels.txt", "readme.txt"}


def read_yolo(path: Path, use: Use) -> list[Sample]:
    config = _read_config(path)
    names = _class_names(path, config)
    splits = next((keys for keys in _SPLITS[use] if all(config.get(k) for k in keys)), None)
    if splits is None:
        raise OodEdgeError(f"{path} has no `train` entry. Add one that names a folder of images.")
    log.info("%s: reading %s.", path, " and ".join(f"`{key}`" for key in splits))
    problems: list[str] = []
    entries = [entry for key in splits for entry in _as_list(config[key])]
    places = dict.fromkeys(_locate(path, config.get("path"), entry) for entry in entries)
    images = dict.fromkeys(image for place in places for image in _images(place, problems))
    frames, bare = [], []
    for image in images:
        file = _label_file(image)
        if not file.is_file():
            bare.append(file)
        rows = _boxes(file, names, "kpt_shape" in config, problems) if file.is_file() else ()
        frames.append(WrittenFrame(str(file), str(image), list(rows)))
    if images and len(bare) == len(images):
        raise OodEdgeError(
            f"{path}: no image has a label file, such as {bare[0].name}. Put them in a `labels` "
            "folder beside the `images` folder."
        )
    samples = place_boxes(path, frames, problems)
    if bare:
        log.warning(
            "%s: %d images count as background, for want of a label file such as %s.",
            *(path, len(bare), bare[0]),
        )
    return samples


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


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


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
    for place in places:
        if place.exists():
            return place
    raise OodEdgeError(f"{path} names {places[0]}, which does not exist. Correct the path.")


def _images(place: Path, problems: list[str]) -> list[Path]:
    """The images in a folder, or in a text file that lists them."""
    if place.is_file():
        lines = [line.strip().replace("\\", "/") for line in read_label_text(place).splitlines()]
        listed = {number: place.parent / line for number, line in enumerate(lines, 1) if line}
        missing = {number: image for number, image in listed.items() if not image.is_file()}
        problems += [f"{place}, line {n}: {image} does not exist" for n, image in missing.items()]
        return [image for number, image in listed.items() if number not in missing]
    images = [Path(found.path) for found in find_images([place])]
    labels, used = _label_file(place / "any").parent, set(map(_label_file, images))
    for found in find_images([labels], suffixes={".txt"}) if labels.is_dir() else ():
        if Path(found.path) not in used and Path(found.path).name.lower() not in _NOT_LABELS:
            problems.append(f"{found.path}: has no image of its name in {place}")
    return images


def _label_file(image: Path) -> Path:
    """The last `images` folder becomes `labels`. Failing that, the file lies beside the image."""
    parts = list(image.absolute().with_suffix(".txt").parts)
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() == "images":
            for name in ("labels", "Labels"):
                if Path(*parts[:index], name).is_dir():
                    return Path(*parts[:index], name, *parts[index + 1 :])
            break
    return Path(*parts)


def _boxes(
    file: Path, names: dict[str, str], keypoints: bool, problems: list[str]
) -> Iterator[WrittenBox]:
    for number, line in enumerate(read_label_text(file).splitlines(), 1):
        where = f"{file}, line {number}"
        if not (cells := line.split()):
            continue
        try:
            index, *values = (float(cell.replace(",", ".")) for cell in cells)
        except ValueError:
            values = []
        if len(values) in (4, 5) or (keypoints and len(values) > 4):  # A fifth is a confidence.
            x, y, width, height = values[:4]
            xyxy = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        elif len(values) >= 6 and len(values) % 2 == 0:  # A polygon.
            xyxy = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        else:
            problems.append(f"{where}: expected the five numbers `class x y width height`")
            continue
        if label := names.get(f"{index:g}"):
            yield WrittenBox(where, label, xyxy, in_pixels=False)
        else:
            problems.append(f"{where}: class {index:g} is not among the {len(names)} `names`")
