"""Peak memory of eight threads that decode the largest images allowed. Linux only.

python -m benchmarks.large_images FOLDER

The images are written to FOLDER, and stay there to be given to `run` and `serve`.
"""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from ood_edge.runtime.media.images import Preprocessing, decode, read_file

WORKERS = 8
LARGEST = (12_000, 9_990)
PROGRESSIVE = {"progressive": True, "subsampling": 0}
IMAGES = {
    "rgba.png": ("RGBA", LARGEST, {}),
    "grey-16-bit.png": ("I;16", LARGEST, {}),
    "palette.png": ("P", LARGEST, {"transparency": 0}),
    "progressive.jpg": ("RGB", LARGEST, PROGRESSIVE),
    "progressive-cmyk.jpg": ("CMYK", LARGEST, PROGRESSIVE),
    "one-strip.tif": ("RGBA", LARGEST, {"compression": "tiff_adobe_deflate", "strip_size": 2**30}),
    "lossless.webp": ("RGBA", (10_000, 9_200), {"lossless": True, "method": 1}),
}


def peak_mb(paths: list[Path]) -> int:
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(lambda path: decode(read_file(path), Preprocessing(224)), paths))
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, (mode, size, options) in IMAGES.items():
        if not (folder / name).exists():
            Image.linear_gradient("L").resize(size).convert(mode).save(folder / name, **options)
    cases = {name: [folder / name] * WORKERS for name in IMAGES}
    cases["all, twice"] = [folder / name for name in IMAGES] * 2
    for name, paths in cases.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(f"{name}: {process.submit(peak_mb, paths).result()} MB", flush=True)


if __name__ == "__main__":
    main()
