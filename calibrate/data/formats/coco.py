"""COCO Camera Traps JSON (https://lila.science/coco-camera-traps), and plain COCO."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ood_edge.calibrate.data.formats.boxes import WrittenBox, WrittenFrame, place_boxes
from ood_edge.calibrate.data.formats.layouts import locate_files
from ood_edge.calibrate.data.samples import (
    MAX_ROWS,
    BoxKind,
    Sample,
    label_key,
    list_some,
    read_label_file,
)
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.progress import log

MAX_JSON_BYTES = 2**30

_EMPTY = "empty"
_EXPORT_NAMES = ("_annotations.coco.json", "result.json", "annotations.json", "dataset.json")
"""Roboflow's, Label Studio's, and labelme's two converters'."""
_SUBSET_NAME = re.compile(r"(?:instances|person_keypoints)_(.+)")
_FIRST_KEYS = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')


class _Image(msgspec.Struct, gc=False):
    id: str | int
    file_name: str
    width: float | None = None
    height: float | None = None
    seq_id: str | int | None = None
    location: str | int | None = None
    corrupt: bool | None = None
    reviewed: bool = False
    audited: bool = False
    background: bool = False

    @property
    def site(self) -> str | None:
        return None if self.location in (None, "") else str(self.location).strip()

    @property
    def group(self) -> str | None:
        return None if self.seq_id in (None, "") else f"{self.site or ''}/{self.seq_id}"


class _Annotation(msgspec.Struct, gc=False):
    image_id: str | int
    category_id: str | int
    bbox: tuple[float, ...] | None = None
    bbox_relative: tuple[float, ...] | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None

    @property
    def xywh(self) -> tuple[float, ...] | None:
        return self.bbox or self.bbox_relative


class _Category(msgspec.Struct):
    id: str | int
    name: str


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_Marks = list[tuple[int, str, _Annotation]]
"""An image's annotations, each with its place in the file and its class."""


def find_exports(folder: Path) -> list[tuple[str, Path]]:
    """The files that a labelling tool left in `folder`, each with the name of its subset."""
    found = [("default", folder / name) for name in _EXPORT_NAMES]
    files = sorted(folder.glob("annotations/instances_*.json"))
    files = files or sorted(folder.glob("annotations/person_keypoints_*.json"))
    found += [(_subset(file), file) for file in files]
    return [(subset, file) for subset, file in found if file.is_file() and _starts_as_coco(file)]


def _starts_as_coco(file: Path) -> bool:
    with file.open("rb") as opened:
        return _FIRST_KEYS.search(opened.read(4096)) is not None


def _subset(file: Path) -> str:
    match = _SUBSET_NAME.fullmatch(file.stem)
    return match[1] if match else file.stem.rpartition("_")[2]


def has_boxes(path: Path) -> bool:
    """Whether most annotations, those of empty frames aside, have a box."""
    listed = _read(path)
    if any(image.background for image, _ in listed):
        return True
    marks = [mark for _, marks in listed for mark in marks]
    boxed = [bool(a.xywh) for _, name, a in marks if a.xywh or label_key(name) != _EMPTY]
    return 2 * sum(boxed) > len(boxed)


def read_coco(path: Path) -> list[Sample]:
    """Images with exactly one class. The others are left out, and counted in a message."""
    labels, left_out = [], []
    for image, marks in _read(path):
        names = {name for _, name, _ in marks}
        if image.corrupt:
            left_out.append("marked corrupt")
        elif is_video(image.file_name.strip()):
            left_out.append("that are videos")
        elif len(names) != 1:
            left_out.append("with several classes" if names else "with no annotation")
        else:
            labels.append((image, min(names)))
    files = _locate_all(path, [image for image, _ in labels])
    _report(path, left_out)
    return [
        Sample(f, name, i.group, i.site, reviewed=i.reviewed, audited=i.audited)
        for f, (i, name) in zip(files, labels, strict=True)
    ]


def read_coco_boxes(path: Path) -> list[Sample]:
    """Images whose every object has a box, and background images.

    Plain COCO shows background by having no annotation; COCO Camera Traps by the class `empty`,
    since there an image with no annotation is unlabelled. `write_coco` marks it `background`.
    """
    listed = _read(path)
    camera_trap = any(
        image.group or image.site or any(label_key(name) == _EMPTY for _, name, _ in marks)
        for image, marks in listed
    )
    kept, left_out = [], []
    for image, marks in listed:
        if image.corrupt:
            left_out.append("marked corrupt")
        elif camera_trap and not marks and not image.background:
            left_out.append("with no annotation")
        elif _has_unboxed_class(marks):
            left_out.append("with a class but no box")
        else:
            kept.append((image, marks))
    del listed
    files = _locate_all(path, [image for image, _ in kept])
    _report(path, left_out)
    problems: list[str] = []
    return place_boxes(path, _frames(kept, files, problems), problems)


def _frames(
    listed: list[tuple[_Image, _Marks]], files: list[str], problems: list[str]
) -> Iterator[WrittenFrame]:
    """Uses `listed` up, so that a large file's labels are not in memory twice."""
    listed.reverse()
    for file in files:
        image, marks = listed.pop()
        boxes = list(_boxes(image, marks, problems))
        size_wh = (image.width, image.height) if image.width and image.height else None
        where = f"image {image.id}"
        yield WrittenFrame(
            where, file, boxes, size_wh, image.group, image.site, image.reviewed, image.audited
        )


def read_ids(path: Path) -> tuple[dict[str, str | int], dict[str, str | int]]:
    """The ids of images by their `file_name`, and of categories by their `label_key`."""
    document = _decode(path)
    return (
        {image.file_name.strip(): image.id for image in document.images},
        {label_key(category.name): category.id for category in document.categories},
    )


def _decode(path: Path) -> _Document:
    data = read_label_file(path, MAX_JSON_BYTES)
    # Counted first, since short entries take many times their length in memory.
    if max(data.count(key) for key in (b'"file_name"', b'"category_id"', b'"name"')) > MAX_ROWS:
        raise OodEdgeError(
            f"{path} is over the limit of {MAX_ROWS:,} images or annotations. Keep only the "
            "labels that you need."
        )
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(data)[start:], type=_Document, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise OodEdgeError(
            f"{path} is not COCO or COCO Camera Traps JSON: {error}. It must be UTF-8 JSON with "
            "`images`, `annotations` and `categories`."
        ) from error


def _read(path: Path) -> list[tuple[_Image, _Marks]]:
    document = _decode(path)
    for kind, ids in (
        ("images", [str(image.id) for image in document.images]),
        ("categories", [str(category.id) for category in document.categories]),
    ):
        if repeated := [key for key, count in Counter(ids).items() if count > 1]:
            raise OodEdgeError(f"{path}: two {kind} have the id {repeated[0]}. Make ids unique.")
    names = {str(category.id): category.name.strip() for category in document.categories}
    image_ids = {str(image.id) for image in document.images}
    marks: defaultdict[str, _Marks] = defaultdict(list)
    problems = []
    for index, annotation in enumerate(document.annotations):
        if not (name := names.get(str(annotation.category_id))):
            problems.append(f"annotations[{index}]: no named category {annotation.category_id}")
        elif str(annotation.image_id) not in image_ids:
            problems.append(f"annotations[{index}]: no image {annotation.image_id}")
        else:
            marks[str(annotation.image_id)].append((index, name, annotation))
    if problems:
        raise OodEdgeError(
            f"{path} refers to things that it does not list. Add them, or delete these "
            f"annotations:\n{list_some(problems)}"
        )
    return [(image, marks[str(image.id)]) for image in document.images]


def _has_unboxed_class(marks: _Marks) -> bool:
    boxed = {name for _, name, annotation in marks if annotation.xywh}
    return any(name not in boxed and label_key(name) != _EMPTY for _, name, _ in marks)


def _boxes(image: _Image, marks: _Marks, problems: list[str]) -> Iterator[WrittenBox]:
    for index, name, annotation in marks:
        where = f"annotations[{index}], of {image.file_name}"
        if annotation.xywh and len(annotation.xywh) != 4:
            problems.append(f"{where}: a box is the four numbers [x, y, width, height]")
        elif annotation.xywh:
            x, y, width, height = annotation.xywh
            kind: BoxKind = "difficult" if annotation.ignore else "object"
            xyxy, in_pixels = (x, y, x + width, y + height), bool(annotation.bbox)
            yield WrittenBox(where, name, xyxy, in_pixels, "crowd" if annotation.iscrowd else kind)


def _report(path: Path, left_out: list[str]) -> None:
    for reason, count in Counter(left_out).items():
        log.warning("%s: left out %d images %s.", path, count, reason)


def _locate_all(path: Path, images: list[_Image]) -> list[str]:
    folders = [path.parent, path.parent / "images"]
    if path.resolve().parent.name.lower() == "annotations":  # COCO's own layout, and CVAT's.
        root, subset = path.resolve().parent.parent, _subset(path)
        folders += [root / subset, root / "images" / subset, root / "images", root]
    files = locate_files((image.file_name for image in images), folders)
    if missing := [f"image {i.id}: {i.file_name}" for i in images if i.file_name not in files]:
        raise OodEdgeError(
            f"{path} names files that do not exist. Put it in the folder that its paths start "
            f"from, or beside an `images` folder:\n{list_some(missing)}"
        )
    return [files[image.file_name] for image in images]
