"""Tints, boxes and tags on a picture."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from ood_edge.runtime.media.regions import WHOLE, Region, covering, overlap
from ood_edge.runtime.results.appearance import heat_levels

Style = Literal["accept", "review", "truth", "flaw", "region"]

_HEAT_STOPS = (0.0, 0.5, 1.0)
_HEAT_RGB = ((90, 235, 255), (0, 60, 235), (160, 40, 60))  # One row a channel: violet, red, yellow.
_OPACITY = 0.4
_FLAW_OPAQUE_LEVEL = 64
"""That of a score of 2, which is about where thresholds lie."""
_COLOURS = {  # Apart for colour-blind eyes too.
    "accept": (70, 190, 255),
    "review": (255, 150, 0),
    "truth": (255, 255, 255),
    "flaw": (255, 110, 200),
    "region": (255, 255, 255),
}
_DASH_PX = 10
_TEXT_PX = 16
_FLAW_MARGIN_PX = 4
"""Keeps the outline off a small flaw."""


class Mark(NamedTuple):
    """A box to draw. Accepted ones are solid blue, doubtful ones dashed orange, true ones white.

    Flaws are pink, and the region that the model sees has thin black and white dashes.
    """

    xyxy: Region
    text: str
    style: Style

    @classmethod
    def of_box(cls, xyxy: Region, label: str, confidence: float, doubtful: bool) -> "Mark":
        if doubtful:
            return cls(xyxy, f"{label}? {confidence:.2f}", "review")
        return cls(xyxy, f"{label} {confidence:.2f}", "accept")


def draw_heat(picture: Image.Image, heat: np.ndarray, region: Region = WHOLE) -> Image.Image:
    """A copy of `picture`, with `region` tinted by a grid on any positive scale."""
    return _tinted(picture, heat_levels(heat), region, 255)


def draw_flaw_map(picture: Image.Image, levels: np.ndarray, region: Region) -> Image.Image:
    """A copy of `picture`, with `region` tinted by `flaw_levels`. Ordinary places stay clear."""
    return _tinted(picture, levels, region, _FLAW_OPAQUE_LEVEL)


def flaw_tint(levels: np.ndarray) -> Image.Image:
    """What `draw_flaw_map` lays over a picture, with a pixel for each cell."""
    return _tint(Image.fromarray(levels), _FLAW_OPAQUE_LEVEL)


def _tinted(
    picture: Image.Image, levels: np.ndarray, region: Region, opaque_level: int
) -> Image.Image:
    left, top, right, bottom = covering(region, picture.size)
    tint = _tint(Image.fromarray(levels).resize((right - left, bottom - top)), opaque_level)
    picture = picture.copy()
    picture.paste(tint, (left, top), tint)
    return picture


def _tint(levels: Image.Image, opaque_level: int) -> Image.Image:
    every = np.arange(256)
    tables = [np.interp(every / 255, _HEAT_STOPS, channel) for channel in _HEAT_RGB]
    tables.append(np.interp(every, (0, opaque_level), (0, 255 * _OPACITY)))
    return Image.merge("RGBA", [levels.point(table.round().tolist()) for table in tables])


def draw_mask(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    """A copy of `picture`, with a line around what `mask`, which is of the same size, marks."""
    picture = picture.copy()
    inner, *rings = (
        Image.fromarray(mask).convert("L").filter(ImageFilter.MaxFilter(side)) for side in (5, 9, 7)
    )
    for ring, colour in zip(rings, ("black", "white"), strict=True):
        picture.paste(colour, mask=ImageChops.subtract(ring, inner))
    return picture


def draw_marks(picture: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    """A copy of `picture` with `marks` on it, the first on top."""
    picture = picture.copy()
    placed = [(mark, _place(mark, picture.size)) for mark in reversed(marks)]
    for mark, xyxy_px in placed:
        _outline(ImageDraw.Draw(picture), xyxy_px, mark.style)
    flaws = [xyxy_px for mark, xyxy_px in placed if mark.style == "flaw"]
    for mark, xyxy_px in placed:  # After every outline, so that none crosses a tag.
        if mark.text:
            write_tag(picture, " ".join(mark.text.split()), xyxy_px, mark.style, flaws)
    return picture


def _place(mark: Mark, size_wh: tuple[int, int]) -> Region:
    sides = np.tile(size_wh, 2)
    margin = np.array([-1, -1, 1, 1]) * (_FLAW_MARGIN_PX if mark.style == "flaw" else 0)
    return tuple((mark.xyxy * sides + margin).clip(0, sides - 1).tolist())


def _outline(pen: ImageDraw.ImageDraw, xyxy_px: Region, style: Style) -> None:
    left, top, right, bottom = xyxy_px
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    width = {"region": 1, "flaw": 2}.get(style, 3)
    if style in ("truth", "region"):  # White alone is lost on bright metal or snow.
        pen.line([*corners.ravel().tolist(), left, top], "black", 5 if style == "truth" else 1)
    dashed = style in ("review", "region")
    for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        dashes = 1 + int(np.abs(end - start).max() / _DASH_PX / 2) if dashed else 1
        for dash in np.linspace(start, end, 2 * dashes).reshape(dashes, 4):
            pen.line(dash.tolist(), _COLOURS[style], width)


def write_tag(
    picture: Image.Image, text: str, xyxy_px: Region, style: Style, spared: Sequence[Region] = ()
) -> None:
    """Above the box if that hides none of the `spared` boxes, else below or beside it."""
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(_TEXT_PX)
    width, height = pen.textlength(text, font) + 8, _TEXT_PX + 6
    left, top, right, bottom = xyxy_px
    places = []
    for x, y in (left, top - height), (left, bottom), (right, top), (left - width, top):
        x, y = max(0, min(x, picture.width - width)), max(0, min(y, picture.height - height))
        places.append((x, y, x + width, y + height))
    free = (place for place in places if not any(overlap(place, box) for box in spared))
    place = next(free, places[0])
    pen.rectangle(place, _COLOURS[style])
    pen.text((place[0] + 4, place[1] + 1), text, "black", font)
