"""A memory card of full-size photos, made from small ones, to time whole runs on.

    python -m benchmarks.card FOLDER OUTPUT

Each image is enlarged to 2048x1536 and given grain, so that its file is as large, and as slow to
decode, as a camera's: about 0.6 MB. The grain is seeded, so the card is the same each time.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from ood_edge.runtime.media.files import find_images

SIZE_WH = (2048, 1536)
GRAIN = 5.0
"""Its standard deviation, in grey levels."""
QUALITY = 85


def enlarged(path: Path, seed: int) -> Image.Image:
    picture = Image.open(path).convert("RGB").resize(SIZE_WH, Image.Resampling.BICUBIC)
    grain = np.random.default_rng(seed).standard_normal((*SIZE_WH[::-1], 1), np.float32)
    pixels = np.asarray(picture) + (GRAIN * grain).round().astype(np.int16)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True)
    sizes = []
    for seed, path in enumerate(sorted(Path(found.path) for found in find_images([args.folder]))):
        photo = args.output / path.relative_to(args.folder).with_suffix(".jpg")
        photo.parent.mkdir(parents=True, exist_ok=True)
        # Nearly every camera trap halves the colour's width only.
        enlarged(path, seed).save(photo, quality=QUALITY, subsampling="4:2:2")
        sizes.append(photo.stat().st_size)
    print(f"{len(sizes)} photos, of {np.mean(sizes) / 1e6:.2f} MB on average.")


if __name__ == "__main__":
    main()
