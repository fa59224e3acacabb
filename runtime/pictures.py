"""Pictures for the reviewer: where a classifier looked, and what a detector boxed."""

from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.images import Preprocessing, decode
from ood_edge.runtime.looks import heat_levels
from ood_edge.runtime.results import Result
from ood_edge.runtime.storage import atomic_path

_LONG_SIDE_PX = 768
_HEAT_STOPS = (0.0, 0.5, 1.0)
_HEAT_RGB = ((90, 235, 255), (0, 60, 235), (160, 40, 60))  # One row a channel: violet, red, yellow.
_COLOURS = {"accept": (70, 190, 255), "review": (255, 150, 0)}  # Apart for colour-blind eyes too.
_DASH_PX = 10
_TEXT_PX = 16


def save_heatmap(
    image: bytes | np.ndarray, preprocessing: Preprocessing, attention: np.ndarray, path: Path
) -> None:
    """Save the image as a JPEG, tinted by `attention` ([rows, columns], any positive scale)."""
    picture = _background(image, preprocessing)
    heat = Image.fromarray(heat_levels(attention)).resize(picture.size)
    levels = np.linspace(0, 1, 256)
    tint = Image.merge(
        "RGB", [heat.point(np.interp(levels, _HEAT_STOPS, c).round().tolist()) for c in _HEAT_RGB]
    )
    _save(Image.composite(tint, picture, heat.point(lambda level: level * 0.4)), path)


def save_boxes(
    image: bytes | np.ndarray, preprocessing: Preprocessing, result: Result, path: Path
) -> None:
    """Accepted boxes are solid blue, doubtful ones dashed orange. A tag marks a review."""
    picture = _background(image, preprocessing)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(_TEXT_PX)
    scale = np.divide(picture.size, (result.width or 1, result.height or 1))

    tags = []

    def write(text: str, x: float, y: float, status: str) -> None:
        width = pen.textlength(text, font) + 8
        x, y = max(0, min(x, picture.width - width)), max(0, y - _TEXT_PX - 6)
        pen.rectangle((x, y, x + width, y + _TEXT_PX + 6), _COLOURS[status])
        pen.text((x + 4, y + 1), text, "black", font)

    for box in reversed(result.detections or ()):  # The most confident ends up on top.
        left, top, right, bottom = (np.reshape(box.xyxy_px, (2, 2)) * scale).ravel().tolist()
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        doubtful = box.status == "review"
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            dashes = 1 + int(np.abs(end - start).max() / _DASH_PX / 2) if doubtful else 1
            for dash in np.linspace(start, end, 2 * dashes).reshape(dashes, 4):
                pen.line(dash.tolist(), _COLOURS[box.status], width=3)
        label = " ".join(box.label.split())
        tags.append((f"{label}{'?' * doubtful} {box.confidence:.2f}", left, top, box.status))
    for tag in tags:  # After every outline, so that none crosses a tag.
        write(*tag)
    if result.reasons:
        write(f"review: {', '.join(result.reasons)}", 0, picture.height, "review")
    _save(picture, path)


def _background(image: bytes | np.ndarray, preprocessing: Preprocessing) -> Image.Image:
    side = max(_LONG_SIDE_PX, preprocessing.size_px)
    frame = decode(image, msgspec.structs.replace(preprocessing, size_px=side))
    width, height = (max(1, length * side // max(frame.size_wh)) for length in frame.size_wh)
    return Image.fromarray(frame.pixels).resize((width, height))


def _save(picture: Image.Image, path: Path) -> None:
    try:
        with atomic_path(path) as staged:
            picture.save(staged, "JPEG", quality=88)
    except OSError as error:
        raise OodEdgeError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another folder."
        ) from error
