"""Drawn washers for a model of good parts."""

import numpy as np
from PIL import Image, ImageDraw

SIZE_WH = (120, 80)


def draw_washer(seed, flaw=None, colour=(200, 40, 40)):
    """`flaw` is the left, top, right and bottom of a stain."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", SIZE_WH, (70, 75, 80))
    x, y = random.uniform(-3, 3, 2)
    grey = (int(random.uniform(165, 185)),) * 3
    ImageDraw.Draw(picture).ellipse((22 + x, 10 + y, 98 + x, 70 + y), outline=grey, width=18)
    if flaw:
        picture.paste(colour, flaw)
    noisy = np.asarray(picture) + random.normal(0, 3, (*SIZE_WH[::-1], 3))
    return noisy.clip(0, 255).astype(np.uint8)


def stain_of(number):
    left, top = 26 + 7 * (number % 9), 16 + 9 * (number % 5)
    return left, top, left + 10, top + 10


def save_washers(folder, seeds, flawed=False, **options):
    folder.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        pixels = draw_washer(seed, stain_of(number) if flawed else None, **options)
        Image.fromarray(pixels).save(folder / f"{number:03}.png")
    return folder


def write_washers(root):
    save_washers(root / "train/good", range(40))
    save_washers(root / "calibrate/good", range(100, 130))
    save_washers(root / "test/good", range(200, 230))
    save_washers(root / "unknown/stain", range(300, 312), flawed=True)
    return root
