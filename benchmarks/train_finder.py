"""Train the built-in finder's heads, and measure each at sites that it was not trained on.

    python -m benchmarks.train_finder DATA WORK

It learns from the training files of two sets, both from LILA BC under CDLA-Permissive 1.0:
Missouri Camera Traps (Zhang, He, Cao and Cao, 2016) and Caltech Camera Traps (Beery, Van Horn and
Perona, 2018). Only the heads' weights are kept. WORK holds the features, so that a second run is
quick.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save, save_file
from torchvision.ops import box_iou

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.scan import load_frame
from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.export.animals.backbones import FINDER_GRID, FrameTrunk, load_trunk
from ood_edge.export.animals.finder_head import HEADS, SHIPPED_HEAD, Committee, train_head
from ood_edge.export.patches.eyes import VIT_BACKBONE
from ood_edge.export.training.pretrained import Pretrained
from ood_edge.runtime.media.boxes import open_boxes
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.predictors.finding import FOUND, read_finds
from ood_edge.runtime.results.categories import names_empty

FILES = ("missouri/train.csv", "night/train.csv", "night/spare.csv")
VIEWS, EPOCHS = 3, 6
CREDIT = (
    "Trained on Missouri Camera Traps (Zhang, He, Cao and Cao, 2016) and Caltech Camera Traps "
    "(Beery, Van Horn and Perona, 2018), from LILA BC, under CDLA-Permissive 1.0."
)


def read_frames(data):
    """A frame that has a species and no box may or may not show an animal, so it is left out."""
    frames = []
    for file in (data / name for name in FILES):
        boxes = open_boxes(file.with_name("boxes.json"))
        frames += with_finds(read_samples(file, "train"), boxes, file)
    return [frame for frame in frames if frame.finds or names_empty(frame.label)]


def view(frame, number, size_wh, random):
    """The frame itself; then mirrored and nearer; then nearer, grey and of another brightness."""
    boxes = np.reshape([find.xyxy for find in frame.finds], (-1, 4))
    if number == 0:
        return load_frame(frame, Preprocessing(size_wh[0], height_px=size_wh[1])).pixels, boxes
    side = random.uniform(0.55, 1)
    first, last = np.full(2, 1 - side), np.full(2, side)
    if len(boxes):
        first, last = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        side = min(1, max(side, *(last - first)))
    low, high = (last - side).clip(0, 1 - side), first.clip(0, 1 - side)
    corner = low + random.random(2) * (high - low)
    picture = Image.open(frame.path).convert("RGB" if number == 1 else "L").convert("RGB")
    region = np.append(corner, corner + side).clip(0, 1) * (picture.size * 2)
    pixels = np.asarray(picture.resize(size_wh, Image.Resampling.BICUBIC, tuple(region)))
    boxes = ((boxes - np.tile(corner, 2)) / side).clip(0, 1)
    if number == 1:
        return pixels[:, ::-1], np.abs([1, 0, 1, 0] - boxes[:, [2, 1, 0, 3]])
    return (255 * (pixels / 255) ** np.exp(random.normal(0, 0.4))).astype(np.uint8), boxes


@torch.no_grad()
def describe(frames, cache):
    """Every frame's first view, then every frame's second, and so on."""
    trunk, _ = load_trunk(FrameTrunk, Pretrained.find(VIT_BACKBONE, None, ""), FINDER_GRID)
    size_wh, random = trunk.vit.patch_embed.img_size[::-1], np.random.default_rng(0)
    views = [view(frame, number, size_wh, random) for number in range(VIEWS) for frame in frames]
    if not cache.exists():
        pixels = torch.from_numpy(np.stack([pixels for pixels, _ in views]))
        save_file({"patches": torch.cat([trunk(few)[0].half() for few in pixels.split(4)])}, cache)
    return load_file(cache)["patches"], [torch.tensor(boxes).float() for _, boxes in views]


@torch.no_grad()
def best_find(head, patches):
    logits, boxes = head(patches[None].float())
    return read_finds(logits[0].sigmoid().numpy(), boxes[0].numpy(), None)[0]


def report(title, finds, boxes):
    presence = np.array([find.confidence for find in finds])
    has_animal = np.array([len(own) > 0 for own in boxes])
    pairs = [(torch.tensor([find.xyxy]), own) for find, own in zip(finds, boxes, strict=True)]
    overlaps = np.array([box_iou(*pair).max() for pair in pairs if len(pair[1])])
    print(
        f"{title}: IoU {overlaps.mean():.2f}, over 0.5 for {np.mean(overlaps > 0.5):.0%}; "
        f"AUROC against empty frames {auroc(presence[~has_animal], presence[has_animal]):.3f}; "
        f"{np.mean(presence[has_animal] < FOUND):.1%} of animals missed, and "
        f"{np.mean(presence[~has_animal] < FOUND):.0%} of empty frames called empty",
        flush=True,
    )


def main(data, work):
    work.mkdir(exist_ok=True)
    frames = read_frames(data)
    patches, boxes = describe(frames, work / "patches.safetensors")
    folds = np.array([zlib.crc32(frame.site.encode()) % HEADS for frame in frames])

    def trained(name, chosen):
        rows = np.flatnonzero(np.tile(chosen, VIEWS))
        own = [boxes[row] for row in rows]
        return train_head(patches[rows], own, FINDER_GRID, EPOCHS, work / f"{name}.safetensors")

    heads = [trained(f"fold-{fold}", folds != fold) for fold in range(HEADS)]
    notes = {"credit": CREDIT, "backbone": VIT_BACKBONE}
    SHIPPED_HEAD.write_bytes(save(Committee(heads).state_dict(), notes))
    finds = [best_find(heads[fold], own) for own, fold in zip(patches, folds, strict=False)]
    report("Each head at the sites that it never saw", finds, boxes[: len(frames)])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
