"""Pascal VOC: one XML file an image, in `Annotations/` or beside the images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ood_edge.calibrate.data.formats.boxes import WrittenBox, WrittenFrame, place_boxes
from ood_edge.calibrate.data.formats.layouts import choose_splits, split_of
from ood_edge.calibrate.data.samples import Sample, Use, read_label_file, read_label_text
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.progress import log

MAX_XML_BYTES = 16 * 2**20

_LAYOUT_FOLDERS = {"annotations", "jpegimages", "images", "labels", "xml", "xmls"}
_DRAWN_FOLDERS = re.compile(r"segmentation(class|object).*|.*visualization", re.IGNORECASE)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_annotations(folder: Path) -> Iterator[Path]:
    return (Path(found.path) for found in find_images([folder], suffixes={".xml"}))


def is_voc(folder: Path) -> bool:
    """Other XML, such as a camera's sidecar files, does not count."""
    for file in find_annotations(folder):
        if file.is_file():
            with file.open("rb") as opened:
                if b"<annotation" in opened.read(4096).replace(b"\0", b""):
                    return True
    return False


def read_voc(folder: Path, use: Use) -> list[Sample]:
    files = list(find_annotations(folder))
    other_splits = _other_splits(folder, files, use)
    images = _Images(folder)
    frames, problems, named = [], [], set()
    for file in files:
        try:
            root = ElementTree.fromstring(read_label_file(file, MAX_XML_BYTES))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            problems.append(f"{file}: broken XML ({error})")
            continue
        if root.tag != "annotation":
            problems.append(f"{file}: its root is <{root.tag}>, not <annotation>")
        elif len(found := images.named_by(file, _text(root, "filename"))) != 1:
            cause = f"could mean {' or '.join(found)}" if found else "has no image of its name"
            problems.append(f"{file}: {cause}")
        else:
            named.add(found[0])
            if file not in other_splits:
                boxes = list(_boxes(file, root, problems))
                frames.append(WrittenFrame(str(file), found[0], boxes, _stated_size(root)))
    samples = place_boxes(folder, frames, problems)
    if bare := sorted(images.paths - named):
        log.warning(
            "%s: left out %d images with no XML file, such as %s. To use one as background, give "
            "it a file with no <object>.",
            folder,
            len(bare),
            bare[0],
        )
    return samples


def _other_splits(folder: Path, files: list[Path], use: Use) -> set[Path]:
    """The files that `ImageSets` lists only in splits that are not for this use."""
    members = {}
    for listing in sorted(folder.glob("ImageSets/Main/*.txt")):
        if split_of(listing.stem):
            names = (line.strip() for line in read_label_text(listing).splitlines())
            listed = {folder / "Annotations" / f"{name}.xml" for name in names}
            if present := listed.intersection(files):
                members[listing] = present
    if len(members) < 2:
        return set()
    chosen = choose_splits(folder, [(listing.stem, listing) for listing in members], use)
    return set().union(*members.values()).difference(*(members[listing] for listing in chosen))


class _Images:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        self.paths: set[str] = set()
        for found in find_images([folder]):
            if found.problem:
                raise OodEdgeError(f"{found.path}: {found.problem}. Check its permissions.")
            path = Path(found.path)
            if not any(map(_DRAWN_FOLDERS.fullmatch, path.relative_to(folder).parts[:-1])):
                self._by_stem[path.stem.casefold()].append(path)
                self.paths.add(str(path))

    def named_by(self, file: Path, filename: str) -> list[str]:
        """The XML file's own name comes first: `<filename>` is often stale."""
        stated = PureWindowsPath(filename)
        for stem in (file.stem, os.path.splitext(file.stem)[0]):
            found = self._by_stem.get(stem.casefold(), [])
            if len(found) > 1:
                found = [path for path in found if self._place(path) == self._place(file)] or found
            if len(found) > 1:
                found = [path for path in found if path.name == stated.name] or found
            if found and (stem == file.stem or found[0].name.casefold() == file.stem.casefold()):
                return list(map(str, found))
        # An image that has an XML file of its own name is not this one's.
        taken = file.with_name(stated.stem + file.suffix).exists() if stated.stem else True
        return [] if taken else list(map(str, self._by_stem.get(stated.stem.casefold(), [])))

    def _place(self, path: Path) -> list[str]:
        parts = path.relative_to(self._folder).parts[:-1]
        return [part for part in parts if part.lower() not in _LAYOUT_FOLDERS]


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _stated_size(root: ElementTree.Element) -> tuple[float, float] | None:
    try:
        return float(_text(root, "size/width")), float(_text(root, "size/height"))
    except ValueError:
        return None


def _boxes(file: Path, root: ElementTree.Element, problems: list[str]) -> Iterator[WrittenBox]:
    for number, element in enumerate(root.findall("object"), 1):
        where = f"{file}, object {number}"
        try:
            corners = [_text(element, f"bndbox/{name}").replace(",", ".") for name in _CORNERS]
            left, top, right, bottom = map(float, corners)
        except ValueError:
            problems.append(f"{where}: <bndbox> needs numbers for {', '.join(_CORNERS)}")
            continue
        if not (label := _text(element, "name")):
            problems.append(f"{where}: no <name>")
            continue
        # Pixels count from 1, and both ends are inside the box. Equal ends are a stray click.
        start = 1 if left < right and top < bottom else 0
        difficult = _text(element, "difficult").lower() in ("1", "true")
        xyxy = (left - start, top - start, right, bottom)
        yield WrittenBox(where, label, xyxy, True, "difficult" if difficult else "object")
