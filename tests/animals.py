"""A drawn survey, and a tiny finder for it: coloured animals before each site's own scenery."""

import csv
import json
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from ood_edge.export import AnimalOptions
from ood_edge.export.animals.backbones import FrameTrunk, load_trunk
from ood_edge.export.animals.finder_head import HEADS, Committee, train_head

COATS = {
    "fox": (235, 30, 30),
    "frog": (30, 220, 30),
    "jay": (30, 30, 235),
    "oriole": (235, 225, 20),
}
KNOWN = ("fox", "frog", "jay", "empty")
SIZE_WH = (224, 168)
GRID = (6, 8)


@dataclass(frozen=True, kw_only=True)
class TinyAnimals(AnimalOptions):
    head_file: str

    @property
    def finder_source(self):
        return self.crop_source

    @property
    def finder_grid(self):
        return GRID

    @property
    def finder_head(self):
        return Path(self.head_file)


def draw_frame(site, animals, random):
    """`animals` are each a name and a box in shares."""
    scenery = np.random.default_rng(site).integers(70, 150, (5, 6), np.uint8)
    grey = np.asarray(Image.fromarray(scenery).resize(SIZE_WH, Image.Resampling.BICUBIC))
    grain = random.integers(0, 6, (*grey.shape, 3), np.uint8)
    picture = Image.fromarray(grey[..., None] + grain)
    for name, box in animals:
        ImageDraw.Draw(picture).ellipse(tuple(np.multiply(box, SIZE_WH * 2)), COATS[name])
    return picture


def random_box(random):
    sides = random.uniform(0.22, 0.3, 2)
    corner = random.random(2) * (1 - sides)
    return np.append(corner, corner + sides).tolist()


def write_visits(root, part, names, sites, visits, seed):
    """Class folders under `part`, with `part`.csv beside them. Returns MegaDetector's entries."""
    random, rows, entries = np.random.default_rng(seed), [], []
    for visit in range(visits):
        site, name = sites[visit % len(sites)], names[(visit + visit // len(sites)) % len(names)]
        for frame in range(2):
            file = f"{part}/{name}/{visit}-{frame}.png"
            animals = [] if name == "empty" else [(name, random_box(random))]
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            draw_frame(site, animals, random).save(root / file, compress_level=1)
            rows.append((file, name, f"{part}-{visit}", site))
            entries.append({"file": file, "detections": [detection(box) for _, box in animals]})
    with (root / f"{part}.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("file", "label", "group", "site"), *rows])
    return entries


def detection(box, category="1"):
    left, top, right, bottom = box
    return {"category": category, "conf": 0.95, "bbox": [left, top, right - left, bottom - top]}


def write_boxes(path, entries):
    categories = {"1": "animal", "2": "person", "3": "vehicle"}
    path.write_text(json.dumps({"detection_categories": categories, "images": entries}))
    return path


def write_survey(root):
    entries = [
        *write_visits(root, "train", KNOWN, range(24), 72, seed=0),
        *write_visits(root, "calibrate", KNOWN, range(30, 54), 24, seed=1),
        *write_visits(root, "test", KNOWN, range(60, 72), 24, seed=2),
        *write_visits(root, "unknown", ["oriole"], range(60, 72), 8, seed=3),
    ]
    write_boxes(root / "boxes.json", entries)
    return root


def write_tiny_head(folder, backbone):
    """Trained as the shipped one was, on other sites, and on animals of every coat."""
    options = TinyAnimals(backbone=str(backbone), head_file="")
    trunk, _ = load_trunk(FrameTrunk, options.finder_source, GRID)
    random, names = np.random.default_rng(9), list(COATS)
    frames = [[(names[n % 4], random_box(random)) for _ in range(n % 3)] for n in range(300)]
    pictures = [draw_frame(100 + n, own, random) for n, own in enumerate(frames)]
    pixels = np.stack([picture.resize(trunk.size_wh) for picture in pictures])
    with torch.no_grad():
        patches, _ = trunk(torch.from_numpy(pixels))
    boxes = [torch.tensor([box for _, box in own]).reshape(-1, 4) for own in frames]
    head = train_head(patches, boxes, GRID, 12, folder / "state.safetensors")
    save_file(
        Committee([deepcopy(head) for _ in range(HEADS)]).state_dict(), folder / "head.safetensors"
    )
    return folder / "head.safetensors"
