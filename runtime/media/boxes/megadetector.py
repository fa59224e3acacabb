"""MegaDetector's batch output (https://lila.science/megadetector-output-format)."""

import codecs
import re
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.media.finds import Category, Find, Finds, category_named, surest_first
from ood_edge.runtime.media.regions import Region
from ood_edge.runtime.printable import printable

MAX_BYTES = 2**30
MAX_ENTRIES = 5_000_000

# What MegaDetector itself calls typical. Up to version 4, its confidences ran much higher.
_CUT_OFF, _CUT_OFF_BEFORE_V5 = 0.2, 0.8
_BEFORE_V5 = re.compile(r"(md|megadetector)[ _-]?v[2-4](?!\d)", re.IGNORECASE)
_USUAL = {"1": "animal", "2": "person", "3": "vehicle"}
_LEAST_SIDE = 0.001
_EXPECTED = "Give the JSON file that MegaDetector wrote, with `images` that each have a `file`."

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_FrameNumber = Annotated[int, msgspec.Meta(ge=0)]


class Entry(NamedTuple):
    """What the file says of one photo or video."""

    name: str
    frames: dict[int | None, Finds]
    """Those that the detector looked at. A photo's one frame has no number."""
    failure: str | None = None


class _Detection(msgspec.Struct, gc=False):
    category: str | int
    conf: _Share
    bbox: tuple[float, float, float, float]
    frame_number: _FrameNumber | None = None


class _Image(msgspec.Struct, gc=False):
    file: str
    detections: list[_Detection] | None = None
    failure: str | None = None
    frames_processed: list[_FrameNumber] | None = None


class _Thresholds(msgspec.Struct):
    typical_detection_threshold: _Share | None = None


class _Info(msgspec.Struct):
    detector: str | None = None
    detector_metadata: _Thresholds | None = None


class _Document(msgspec.Struct):
    images: list[msgspec.Raw]
    """Decoded one at a time, since most of a file is faint boxes that are not kept."""
    detection_categories: dict[str, str] = {}
    info: _Info | None = None


def read_megadetector(path: Path) -> tuple[list[Entry], float]:
    """The entries, and the confidence below which boxes were dropped."""
    document = _read_document(path)
    cut_off = _cut_off(document.info or _Info())
    categories = {
        key: category_named(name)
        for key, name in ({"0": "empty"} | (document.detection_categories or _USUAL)).items()
        if name.strip()
    }
    decoder = msgspec.json.Decoder(_Image, strict=False)
    entries = []
    for number, raw in enumerate(document.images, 1):
        try:
            entries.append(_entry(decoder.decode(raw), categories, cut_off))
        except (ValueError, msgspec.DecodeError) as error:
            raise OodEdgeError(
                f"{path}, entry {number} of `images`: {printable(str(error))}. {_EXPECTED}"
            ) from error
    return entries, cut_off


def _read_document(path: Path) -> _Document:
    if not path.is_file():
        raise OodEdgeError(f"--boxes {path} is not a file. {_EXPECTED}")
    too_large = OodEdgeError(
        f"{path} is over the limit of {MAX_BYTES >> 20:,} MiB and {MAX_ENTRIES:,} images. Split "
        "it by folder, with MegaDetector's subset_json_detector_output.py."
    )
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        document = msgspec.json.decode(content, type=_Document, strict=False)
    except OSError as error:
        raise OodEdgeError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise OodEdgeError(
            f"{path} is not MegaDetector's output in UTF-8: {error}. {_EXPECTED}"
        ) from error
    if len(document.images) > MAX_ENTRIES:
        raise too_large
    if not document.images:
        raise OodEdgeError(f"{path} lists no images. {_EXPECTED}")
    return document


def _cut_off(info: _Info) -> float:
    stated = (info.detector_metadata or _Thresholds()).typical_detection_threshold
    if stated is not None:
        return stated
    file_name = re.split(r"[/\\]", info.detector or "")[-1]
    return _CUT_OFF_BEFORE_V5 if _BEFORE_V5.match(file_name) else _CUT_OFF


def _entry(image: _Image, categories: dict[str, Category | None], cut_off: float) -> Entry:
    if image.failure or image.detections is None:
        return Entry(image.file, {}, image.failure or "it has no `detections`")
    numbers = [detection.frame_number for detection in image.detections]
    if not is_video(image.file.strip()):
        frames: dict[int | None, list[Find]] = {None: []}
        numbers = [None] * len(numbers)
    elif None in numbers:
        return Entry(image.file, {}, "its boxes have no `frame_number`")
    else:
        # Older files name only the frames with a box. Every run looks at the first frame.
        frames = {number: [] for number in [*(image.frames_processed or ()), *numbers] or [0]}
    for number, detection in zip(numbers, image.detections, strict=True):
        key = str(detection.category)
        if key not in categories:
            raise ValueError(f"the category {key!r} has no name in `detection_categories`")
        if (category := categories[key]) and detection.conf >= cut_off:
            frames[number].append(Find(category, detection.conf, _region(detection.bbox)))
    return Entry(image.file, {number: surest_first(finds) for number, finds in frames.items()})


def _region(bbox: tuple[float, float, float, float]) -> Region:
    """Rounding may put a box a little outside its frame, or leave it no width."""
    left, top, width, height = bbox
    if not (-1 < left <= 1 and -1 < top <= 1 and 0 <= width <= 2 and 0 <= height <= 2):
        raise ValueError(f"the `bbox` {list(bbox)} is not left, top, width and height in shares")
    x, y = (min(max(0.0, start), 1 - _LEAST_SIDE) for start in (left, top))
    right = min(1.0, max(left + width, x + _LEAST_SIDE))
    bottom = min(1.0, max(top + height, y + _LEAST_SIDE))
    return x, y, round(right, 6), round(bottom, 6)
