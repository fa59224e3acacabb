"""What becomes of real JPEGs that lose one sector, and whether whole ones are ever doubted.

python -m benchmarks.damage IMAGES... [--bundle BUNDLE] [--count 200] [--seeds 3]

Each folder gives an equal share of the files. A file that passes is "changed" if its pixels are not
those of the whole file. With a bundle, those are scored, to count the ones that are accepted under
another label.
"""

import argparse
import io
import random
import time
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from ood_edge.runtime import Scorer
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import jpeg
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.media.images import Preprocessing, decode

PREPROCESSING = Preprocessing(224)
OUTCOMES = ("error", "damaged", "same pixels", "changed", "accepted under another label")


def saved_again(data: bytes, masked: bool = False, **options: object) -> bytes:
    image = Image.open(io.BytesIO(data))
    if masked:
        image.paste("black", (0, image.height // 2, image.width, image.height))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, **options)
    return buffer.getvalue()


def padded(data: bytes) -> bytes:
    """Zeros between two segments, before the end marker and after it."""
    end = data.rindex(b"\xff\xd9")
    return (
        data[:2]
        + b"\xff\xfe\x00\x02"
        + bytes(7)
        + data[2:end]
        + bytes(700)
        + data[end:]
        + bytes(4096)
    )


VARIANTS: dict[str, Callable[[bytes], bytes]] = {
    "as it is": lambda data: data,
    "padded": padded,
    "half black, optimised": lambda data: saved_again(data, masked=True, optimize=True),
    "progressive": lambda data: saved_again(data, progressive=True),
    "restart markers": lambda data: saved_again(data, restart_marker_rows=1),
}


def lose_sector(data: bytes, size: int, fill: int, start: int) -> bytes:
    end = min(start + size, len(data))
    return data[:start] + bytes([fill]) * (end - start) + data[end:]


def outcome(data: bytes, whole_pixels: np.ndarray) -> str:
    try:
        decoded = decode(data, PREPROCESSING)
    except ImageError:
        return "error"
    if decoded.damaged:
        return "damaged"
    return "same pixels" if np.array_equal(decoded.pixels, whole_pixels) else "changed"


def try_file(whole: bytes, generator: random.Random, scorer: Scorer | None) -> Counter[str]:
    """Both sector sizes, zeroed and erased, on a sector's boundary and off it."""
    decoded = decode(whole, PREPROCESSING)
    counts = Counter({"whole, but doubted": int(decoded.damaged)})
    for size, fill, aligned in product((512, 4096), (0x00, 0xFF), (True, False)):
        start = generator.randrange(0, len(whole), size if aligned else 1)
        broken = lose_sector(whole, size, fill, start)
        found = outcome(broken, decoded.pixels)
        counts[found] += 1
        if found == "changed" and scorer:
            before, after = scorer.score(whole), scorer.score(broken)
            if after.status == "accept" and after.label != before.label:
                counts["accepted under another label"] += 1
    return counts


def check_whole(paths: list[Path]) -> str:
    doubted, decoding_s, checking_s = 0, 0.0, 0.0
    for path in paths:
        data = path.read_bytes()
        started = time.process_time()
        doubted += decode(data, PREPROCESSING).damaged
        decoded = time.process_time()
        jpeg.has_blank_run(data)
        decoding_s += decoded - started
        checking_s += time.process_time() - decoded
    share = checking_s / decoding_s
    return f"{doubted} of {len(paths)} whole files doubted; the check is {share:.1%} of decoding"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    folders = []
    for folder in args.images:
        if paths := [Path(f.path) for f in find_images([folder], suffixes={".jpg", ".jpeg"})]:
            print(f"{folder}: {check_whole(paths)}", flush=True)
            folders.append(paths)
    scorer = Scorer(args.bundle, backend="cpu") if args.bundle else None
    columns = ("whole, but doubted", *OUTCOMES)
    print(f"\n| File | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, make in VARIANTS.items():
        counts: Counter[str] = Counter()
        for seed in range(args.seeds):
            generator = random.Random(seed)
            for number in range(args.count):
                path = generator.choice(folders[number % len(folders)])
                counts += try_file(make(path.read_bytes()), generator, scorer)
        print(f"| {name} | {' | '.join(str(counts[column]) for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
