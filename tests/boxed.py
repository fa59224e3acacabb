"""Frames with boxes, and each label format as its tools write it."""

import json

import numpy as np
from PIL import Image

from tests.support import draw

WIDTH, HEIGHT = 120, 80


def draw_frames(kinds, count, seed, least=0):
    """Pairs of pixels and [(label, (left, top, right, bottom))]: up to two patches on grey."""
    random = np.random.default_rng(seed)
    frames = []
    for _ in range(count):
        pixels = random.normal(random.uniform(110, 130), 4, (HEIGHT, WIDTH, 3)).astype(np.uint8)
        boxes = []
        for half in random.permutation(2)[: random.choice([least, 1, 1, 2, 2])]:
            width, height = random.integers((28, 22), (48, 40)).tolist()
            left = int(60 * half + random.integers(2, 58 - width))
            top = int(random.integers(2, HEIGHT - height - 2))
            kind = str(random.choice(kinds))
            pixels[top : top + height, left : left + width] = draw(kind, random)[:height, :width]
            boxes.append((kind, (left, top, left + width, top + height)))
        frames.append((pixels, boxes))
    return frames


def _save_images(folder, frames):
    folder.mkdir(parents=True)
    for number, (pixels, _) in enumerate(frames):
        Image.fromarray(pixels).save(folder / f"{number:03}.png")


def _classes(frames):
    return sorted({label for _, boxes in frames for label, _ in boxes})


def write_voc(root, frames):
    _save_images(root / "JPEGImages", frames)
    (root / "Annotations").mkdir()
    for number, (_, boxes) in enumerate(frames):
        objects = "".join(
            f"<object><name>{label}</name><difficult>0</difficult><bndbox><xmin>{left + 1}</xmin>"
            f"<ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
            for label, (left, top, right, bottom) in boxes
        )
        (root / f"Annotations/{number:03}.xml").write_text(
            f"<annotation><filename>{number:03}.png</filename><size><width>{WIDTH}</width>"
            f"<height>{HEIGHT}</height></size>\n{objects}</annotation>"
        )
    return root


def write_yolo(root, frames):
    _save_images(root / "images/train", frames)
    (root / "labels/train").mkdir(parents=True)
    classes = _classes(frames)
    for number, (_, boxes) in enumerate(frames):
        (root / f"labels/train/{number:03}.txt").write_text(
            "".join(
                f"{classes.index(label)} {(x0 + x1) / 2 / WIDTH:.6f} {(y0 + y1) / 2 / HEIGHT:.6f} "
                f"{(x1 - x0) / WIDTH:.6f} {(y1 - y0) / HEIGHT:.6f}\n"
                for label, (x0, y0, x1, y1) in boxes
            )
        )
    (root / "data.yaml").write_text(f"train: images/train\nnames: [{', '.join(classes)}]\n")
    return root / "data.yaml"


def write_coco(root, frames, camera_traps=False):
    _save_images(root / "images", frames)
    names = ["empty", *_classes(frames)]
    images, annotations = [], []
    for number, (_, boxes) in enumerate(frames):
        key = f"frame-{number}" if camera_traps else number
        images.append(
            {"id": key, "file_name": f"{number:03}.png", "width": WIDTH, "height": HEIGHT}
            | ({"seq_id": number // 3, "location": "ridge"} if camera_traps else {})
        )
        annotations += [
            {"image_id": key, "category_id": names.index(label), "bbox": [x, y, x1 - x, y1 - y]}
            for label, (x, y, x1, y1) in boxes
        ] or [{"image_id": key, "category_id": 0}] * camera_traps
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    (root / "labels.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return root / "labels.json"


def write_tiny_resnet(folder):
    """A timm model folder with a narrow ResNet and random weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    arguments = {"channels": [16, 24, 32, 32], "layers": [1, 1, 1, 1], "zero_init_last": False}
    save_file(timm.create_model("resnet18", **arguments).state_dict(), folder / "model.safetensors")
    config = {"architecture": "resnet18", "model_args": arguments, "pretrained_cfg": {}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
