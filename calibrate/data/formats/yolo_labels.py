"""The lines of YOLO's label files: boxes, polygons, poses and turned boxes."""

from collections.abc import Iterator
from pathlib import Path

from ood_edge.calibrate.data.formats.boxes import WrittenBox, WrittenFrame
from ood_edge.calibrate.data.samples import BoxKind, read_label_text
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

_LABEL_FOLDERS = ("labels", "Labels", "labelTxt")


def label_file(image: Path) -> Path:
    """The last `images` folder becomes `labels`. Failing that, the file lies beside the image."""
    parts = list(image.absolute().with_suffix(".txt").parts)
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() == "images":
            for name in _LABEL_FOLDERS:
                if Path(*parts[:index], name).is_dir():
                    return Path(*parts[:index], name, *parts[index + 1 :])
            break
    return Path(*parts)


def read_label_files(
    data: Path, images: list[Path], names: dict[str, str], poses: bool, problems: list[str]
) -> list[WrittenFrame]:
    frames, bare = [], []
    for image in images:
        file = label_file(image)
        if file.is_file():
            boxes = list(_boxes(file, names, poses, problems))
        else:
            boxes = []
            bare.append(file)
        frames.append(WrittenFrame(str(file), str(image), boxes))
    if images and len(bare) == len(images):
        raise OodEdgeError(
            f"{data}: no image has a label file, such as {bare[0].name}. Put them in a `labels` "
            "folder beside the `images` folder."
        )
    if bare:
        log.warning(
            "%s: %d images count as background, for want of a label file such as %s.",
            data,
            len(bare),
            bare[0],
        )
    return frames


def read_single_list(file: Path, names: dict[str, str], problems: list[str]) -> list[WrittenFrame]:
    """YOLO v3 and v4 in Keras and PyTorch: `IMAGE left,top,right,bottom,class ...`, in pixels."""
    frames = []
    for where, (image, *cells) in _lines(file):
        try:
            rows = [cell.split(",") for cell in cells]
            boxes = [
                WrittenBox(where, names[index], tuple(map(float, (x0, y0, x1, y1))), in_pixels=True)
                for x0, y0, x1, y1, index in rows
            ]
            frames.append(WrittenFrame(where, str(file.parent / image), boxes))
        except (ValueError, KeyError):
            problems.append(f"{where}: expected `left,top,right,bottom,class`, of a listed class")
    return frames


def _lines(file: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(read_label_text(file).splitlines(), 1):
        if cells := line.split():
            yield f"{file}, line {number}", cells


def _boxes(
    file: Path, names: dict[str, str], poses: bool, problems: list[str]
) -> Iterator[WrittenBox]:
    for where, cells in _lines(file):
        if file.parent.name == "labelTxt" and len(cells) > 9 and (corners := _numbers(cells[:8])):
            # DOTA's form: four corners in pixels, the class's name, and whether it is difficult.
            kind: BoxKind = "object" if cells[-1] == "0" else "difficult"
            yield WrittenBox(where, " ".join(cells[8:-1]), _around(corners), True, kind)
            continue
        numbers = _numbers(cells)
        xyxy = _edges(numbers[1:], poses)
        if xyxy is None:
            problems.append(f"{where}: expected the five numbers `class x y width height`")
        elif label := names.get(f"{numbers[0]:g}"):
            yield WrittenBox(where, label, xyxy, in_pixels=False)
        else:
            problems.append(f"{where}: class {numbers[0]:g} is not among the {len(names)} `names`")


def _numbers(cells: list[str]) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _edges(values: list[float], poses: bool) -> tuple[float, ...] | None:
    # Every third number after a pose's box is 2 for a visible point, and no corner can be.
    is_pose = len(values) > 4 and (poses or (len(values) % 3 == 1 and 2 in values[6::3]))
    if len(values) in (4, 5) or is_pose:  # A fifth is a confidence, or a track's number.
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) >= 6 and len(values) % 2 == 0:
        return _around(values)
    return None


def _around(polygon: list[float]) -> tuple[float, ...]:
    return min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])
