"""Pictures for the reviewer: where a classifier looked, and what a detector boxed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import Preprocessing, Region, decode
from ood_edge.runtime.results.appearance import heat_levels
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import atomic_path

_LONG_SIDE_PX = 768
_HEAT_STOPS = (0.0, 0.5, 1.0)
_HEAT_RGB = ((90, 235, 255), (0, 60, 235), (160, 40, 60))  # One row a channel: violet, red, yellow.
_COLOURS = {  # Apart for colour-blind eyes too.
    "accept": (70, 190, 255),
    "review": (255, 150, 0),
    "truth": (255, 255, 255),
}
_DASH_PX = 10
_TEXT_PX = 16


class Mark(NamedTuple):
    """A box to draw. Accepted ones are solid blue, doubtful ones dashed orange, true ones white."""

    xyxy: Region
    text: str
    style: Literal["accept", "review", "truth"]

    @classmethod
    def of_box(cls, xyxy: Region, label: str, confidence: float, doubtful: bool) -> "Mark":
        if doubtful:
            return cls(xyxy, f"{label}? {confidence:.2f}", "review")
        return cls(xyxy, f"{label} {confidence:.2f}", "accept")


def heatmap_picture(
    image: bytes | np.ndarray, preprocessing: Preprocessing, heat: np.ndarray
) -> Image.Image:
    """The image, tinted by `heat` ([rows, columns], any positive scale)."""
    return draw_heat(_background(image, preprocessing), heat_levels(heat))


def boxes_picture(
    image: bytes | np.ndarray, preprocessing: Preprocessing, result: Result
) -> Image.Image:
    """The image with the boxes of `result`. A tag marks a review."""
    sides = np.tile((result.width or 1, result.height or 1), 2)
    marks = [
        Mark.of_box(tuple(box.xyxy_px / sides), box.label, box.confidence, box.status == "review")
        for box in result.detections or ()
    ]
    picture = draw_marks(_background(image, preprocessing), marks)
    if result.reasons:
        _write(picture, f"review: {', '.join(result.reasons)}", 0, picture.height, "review")
    return picture


def open_picture(
    image: bytes | np.ndarray,
    preprocessing: Preprocessing,
    side_px: int,
    crop: Region | None = None,
) -> Image.Image:
    """What the model sees of the image or its `crop`, in its own shape, `side_px` at the most."""
    square = msgspec.structs.replace(preprocessing, size_px=side_px, height_px=None)
    frame = decode(image, square, crop)
    shares = (crop[2] - crop[0], crop[3] - crop[1]) if crop else (1, 1)
    sides = [max(1, round(side)) for side in np.multiply(frame.size_wh, shares)]
    width, height = (max(1, length * side_px // max(sides)) for length in sides)
    return Image.fromarray(frame.pixels).resize((width, height))


def draw_heat(picture: Image.Image, levels: np.ndarray) -> Image.Image:
    """A copy of `picture`, tinted by a uint8 grid from `heat_levels`."""
    heat = Image.fromarray(levels).resize(picture.size)
    shares = np.linspace(0, 1, 256)
    tint = Image.merge(
        "RGB", [heat.point(np.interp(shares, _HEAT_STOPS, c).round().tolist()) for c in _HEAT_RGB]
    )
    return Image.composite(tint, picture, heat.point(lambda level: level * 0.4))


def draw_marks(picture: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    """A copy of `picture` with `marks` on it, the first on top."""
    picture = picture.copy()
    pen, tags = ImageDraw.Draw(picture), []
    for mark in reversed(marks):
        left, top, right, bottom = (np.reshape(mark.xyxy, (2, 2)) * picture.size).ravel().tolist()
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        doubtful = mark.style == "review"
        if mark.style == "truth":  # White alone is lost on bright metal or snow.
            pen.line([*corners.ravel().tolist(), left, top], "black", width=5)
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            dashes = 1 + int(np.abs(end - start).max() / _DASH_PX / 2) if doubtful else 1
            for dash in np.linspace(start, end, 2 * dashes).reshape(dashes, 4):
                pen.line(dash.tolist(), _COLOURS[mark.style], width=3)
        tags.append((" ".join(mark.text.split()), left, top, mark.style))
    for tag in tags:  # After every outline, so that none crosses a tag.
        _write(picture, *tag)
    return picture


def _write(picture: Image.Image, text: str, x: float, y: float, style: str) -> None:
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(_TEXT_PX)
    width = pen.textlength(text, font) + 8
    x, y = max(0, min(x, picture.width - width)), max(0, y - _TEXT_PX - 6)
    pen.rectangle((x, y, x + width, y + _TEXT_PX + 6), _COLOURS[style])
    pen.text((x + 4, y + 1), text, "black", font)


def _background(image: bytes | np.ndarray, preprocessing: Preprocessing) -> Image.Image:
    return open_picture(image, preprocessing, max(_LONG_SIDE_PX, preprocessing.size_px))


def save_picture(picture: Image.Image, path: Path) -> None:
    try:
        with atomic_path(path) as staged:
            picture.save(staged, "JPEG", quality=88)
    except OSError as error:
        raise OodEdgeError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another folder."
        ) from error
