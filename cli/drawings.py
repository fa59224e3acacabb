"""Seeded pictures of shapes on rough ground, for the demo."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

KNOWN = ("circle", "square", "triangle")
UNKNOWN = ("star", "cross")

_PHOTO_WH = (320, 240)
_PART_PX = 128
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


def _draw_folders(root: Path, shapes: tuple[str, ...], count: int, seed: int) -> None:
    """`count` JPEGs of each shape, in class folders under `root`."""
    random = np.random.default_rng(seed)
    for shape in shapes:
        (root / shape).mkdir(parents=True)
        for number in range(count):
            image = _ground(_PHOTO_WH, random)
            centre = complex(random.uniform(110, 210), random.uniform(95, 145))
            _paint(image, shape, centre, random.uniform(60, 85), random)
            image.save(root / shape / f"IMG_{number:04}.JPG", quality=90)


def draw_photos(photos: Path, card: Path) -> None:
    """For a classifier."""
    _draw_folders(photos, KNOWN, 60, seed=0)
    _draw_folders(card / "known", KNOWN, 15, seed=1)
    _draw_folders(card / "unknown", UNKNOWN, 8, seed=2)


def _draw_boxed(root: Path, name: str, shapes: tuple[str, ...], count: int, seed: int) -> None:
    """`count` frames with one or two shapes each, in YOLO's layout."""
    random = np.random.default_rng(seed)
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        image, lines = _ground((_PART_PX, _PART_PX), random), []
        for quarter in random.permutation(_QUARTERS)[: random.integers(1, 3)]:
            shape = str(random.choice(shapes))
            centre = (quarter + complex(*random.uniform(-0.04, 0.04, 2))) * _PART_PX
            radius = random.uniform(0.14, 0.2) * _PART_PX
            corners = _paint(image, shape, centre, radius, random) / _PART_PX
            low, high = corners.min(axis=0), corners.max(axis=0)
            box = " ".join(f"{value:.4f}" for value in (*(low + high) / 2, *(high - low)))
            lines.append(f"{(*KNOWN, *UNKNOWN).index(shape)} {box}\n")
        image.save(root / "images" / f"{name}_{number:03}.jpg", quality=90)
        (root / "labels" / f"{name}_{number:03}.txt").write_text("".join(lines))


def draw_parts(root: Path) -> None:
    """For a detector: `data.yaml`, whose `test` split also has unknown shapes."""
    _draw_boxed(root / "train", "known", KNOWN, 240, seed=3)
    _draw_boxed(root / "test", "known", KNOWN, 40, seed=4)
    _draw_boxed(root / "test", "unknown", UNKNOWN, 16, seed=5)
    names = ", ".join((*KNOWN, *UNKNOWN))
    (root / "data.yaml").write_text(f"train: train/images\ntest: test/images\nnames: [{names}]\n")
