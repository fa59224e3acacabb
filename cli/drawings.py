"""Seeded pictures of shapes on rough ground, for the demo."""

import itertools
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw

KNOWN: tuple[str, ...] = ("circle", "square", "triangle")
UNKNOWN: tuple[str, ...] = ("star", "cross")

_PHOTO_WH = (320, 240)
_PART_PX = 128
_CARD_FRAMES = 50
_CARD_STARTS = {"card": datetime(2026, 5, 1, 6), "next-card": datetime(2026, 6, 1, 6)}
_BETWEEN_PHOTOS = timedelta(hours=7, minutes=13)
_QUARTERS = np.array([0.25 + 0.25j, 0.75 + 0.25j, 0.25 + 0.75j, 0.75 + 0.75j])
_CROSS = [(1, 3), (1, 1), (3, 1), (3, -1), (1, -1), (1, -3)]


def _outline(shape: str) -> np.ndarray:
    """Corners as complex numbers, within the unit circle."""
    if shape == "cross":
        half = np.array([complex(x, y) for x, y in _CROSS]) / 3.2
        return np.concatenate([half, -half])
    count = {"circle": 60, "square": 4, "triangle": 3, "star": 10}[shape]
    corners = np.exp(2j * np.pi * np.arange(count) / count)
    return corners * np.resize([1, 0.4], count) if shape == "star" else corners


def _ground(size_wh: tuple[int, int], random: np.random.Generator) -> Image.Image:
    ground = random.normal((95, 110, 80), 6, 3) + random.normal(0, 10, (12, 16, 1))
    return Image.fromarray(ground.clip(0, 255).astype(np.uint8)).resize(size_wh)


def _paint(
    image: Image.Image, shape: str, centre: complex, radius: float, random: np.random.Generator
) -> np.ndarray:
    """Returns the corners, as rows of x and y."""
    corners = centre + _outline(shape) * radius * np.exp(2j * np.pi * random.random())
    colour = tuple(random.integers((200, 150, 60), (255, 230, 140)).tolist())
    ImageDraw.Draw(image).polygon([(c.real, c.imag) for c in corners], fill=colour)
    return np.column_stack([corners.real, corners.imag])


def _photo(shape: str, random: np.random.Generator) -> Image.Image:
    image = _ground(_PHOTO_WH, random)
    centre = complex(random.uniform(110, 210), random.uniform(95, 145))
    _paint(image, shape, centre, random.uniform(60, 85), random)
    return image


def _part(shapes: tuple[str, ...], random: np.random.Generator) -> tuple[Image.Image, str]:
    """A frame with one or two of `shapes`, and its labels as YOLO writes them."""
    image, lines = _ground((_PART_PX, _PART_PX), random), []
    for quarter in random.permutation(_QUARTERS)[: random.integers(1, 3)]:
        shape = str(random.choice(shapes))
        centre = (quarter + complex(*random.uniform(-0.04, 0.04, 2))) * _PART_PX
        radius = random.uniform(0.14, 0.2) * _PART_PX
        corners = _paint(image, shape, centre, radius, random) / _PART_PX
        low, high = corners.min(axis=0), corners.max(axis=0)
        box = " ".join(f"{value:.4f}" for value in np.append((low + high) / 2, high - low))
        lines.append(f"{(KNOWN + UNKNOWN).index(shape)} {box}\n")
    return image, "".join(lines)


def _save(image: Image.Image, path: Path, taken: datetime | None = None) -> None:
    exif = Image.Exif()
    if taken is not None:
        details = {ExifTags.Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
        exif[ExifTags.IFD.Exif] = details
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90, exif=exif)


def _card() -> Iterator[tuple[str, str]]:
    """The file names of a camera's card, and the shape that each shows.

    A new thing turns up now and then, as in the field. A long run of them would be drift.
    """
    shapes = {"known": itertools.cycle(KNOWN), "unknown": itertools.cycle(UNKNOWN)}
    for number in range(1, _CARD_FRAMES + 1):
        side = "unknown" if number % 10 == 0 else "known"
        shape = next(shapes[side])
        yield f"{number:03}_{side}_{shape}.jpg", shape


def draw_photos(root: Path) -> None:
    """For a classifier: class folders in `photos`, `test` and `unknown`, and two cards.

    `next-card` has other pictures under the same names as `card`, as a reformatted card does.
    """
    random = np.random.default_rng(0)
    folders = [("photos", KNOWN, 60), ("test", KNOWN, 15), ("unknown", UNKNOWN, 12)]
    for folder, shapes, count in folders:
        for shape, number in itertools.product(shapes, range(count)):
            _save(_photo(shape, random), root / folder / shape / f"IMG_{number:04}.JPG")
    for card, start in _CARD_STARTS.items():
        for number, (name, shape) in enumerate(_card()):
            _save(_photo(shape, random), root / card / name, start + number * _BETWEEN_PHOTOS)


def draw_parts(root: Path) -> None:
    """For a detector: a `card`, and `parts/data.yaml`, whose test split has unknown shapes."""
    random, parts = np.random.default_rng(3), root / "parts"
    splits = {"train": [KNOWN] * 240, "test": [KNOWN] * 40 + [UNKNOWN] * 24}
    for split, frames in splits.items():
        (parts / split / "labels").mkdir(parents=True)
        for number, shapes in enumerate(frames):
            image, labels = _part(shapes, random)
            _save(image, parts / split / "images" / f"{number:03}.jpg")
            (parts / split / "labels" / f"{number:03}.txt").write_text(labels)
    names = ", ".join(KNOWN + UNKNOWN)
    (parts / "data.yaml").write_text(f"train: train/images\ntest: test/images\nnames: [{names}]\n")
    for name, shape in _card():
        _save(_part((shape,), random)[0], root / "card" / name)
