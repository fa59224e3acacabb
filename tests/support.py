"""Drawing test images, and running the command line."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

REPOSITORY = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "ood_edge.cli"]

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
_COLOURS = {"red": (190, 60, 60), "green": (60, 190, 60), "blue": (60, 60, 190)}


def draw(kind, random):
    if kind == "stripes":
        return np.tile(255 * (np.arange(80) // 5 % 2)[None, :, None], (64, 1, 3)).astype(
            np.uint8
        ) ^ random.integers(32, size=(64, 80, 3), dtype=np.uint8)
    blotches = random.normal(_COLOURS[kind], 12, 3) + random.normal(
        0, random.uniform(15, 70), (8, 10, 3)
    )
    return np.asarray(Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize((80, 64)))


def draw_colours(root, kinds, count, seed):
    random = np.random.default_rng(seed)
    for kind in kinds:
        (root / kind).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(draw(kind, random)).save(
                root / kind / f"IMG_{number:04}.jpg", quality=95
            )


def draw_flat_colours(root, count, seed):
    """Four classes that any network tells apart."""
    random = np.random.default_rng(seed)
    for name, colour in (_COLOURS | {"grey": (120, 120, 120)}).items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.normal(random.normal(colour, random.uniform(1, 10)), 1, (16, 16, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                root / name / f"{number}.png"
            )
    return root


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def exif(orientation=1, taken=None, camera="Trail"):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    tags[ExifTags.Base.Model] = camera
    if taken:
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    return tags


def write_tiny_vit(folder):
    """A timm model folder with DINOv2's structure and random weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    name = "vit_small_patch14_dinov2"
    arguments = {"embed_dim": 48, "depth": 3, "num_heads": 3, "init_values": 0.7}
    weights = timm.create_model(name, img_size=56, **arguments).state_dict()
    # timm's own start is so small that attention is uniform, and biases are zero.
    save_file(
        {k: v + 0.06 * torch.randn_like(v) for k, v in weights.items()},
        folder / "model.safetensors",
    )
    config = {
        "architecture": name,
        "model_args": arguments,
        "pretrained_cfg": {"input_size": [3, 56, 56]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def ood_edge(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def interrupt_after(monkeypatch, module, title, count):
    def track(items, description, total):
        for done, item in enumerate(items):
            if description.startswith(title) and done == count:
                raise KeyboardInterrupt
            yield item

    monkeypatch.setattr(module, "track", track)


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def answer(result):
    """The fields of a result that must depend on its pixels alone."""
    return result.status, result.top_labels, result.ood_score, result.p_value, result.reasons


def another_score(bundle):
    """One that the bundle has, and that is not its default."""
    from ood_edge.runtime import Bundle

    return "texture" if Bundle.open(bundle).kind == "good_parts" else "mahalanobis"
