"""Peak memory and time of `ood-edge run` as the number of images grows. Linux only.

python -m benchmarks.memory BUNDLE IMAGES [COUNT...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from benchmarks.commands import PROGRAM
from ood_edge.runtime.media.files import find_images


def measure(bundle: Path, files: list[Path], count: int) -> tuple[float, float, float]:
    """Peak megabytes, seconds and CPU seconds, start-up included, for `count` links to `files`."""
    with tempfile.TemporaryDirectory() as folder:
        card = Path(folder, "card")
        card.mkdir()
        for number, file in enumerate(islice(cycle(files), count)):
            (card / f"IMG_{number:06}{file.suffix}").symlink_to(file.absolute())
        started = time.perf_counter()
        process = subprocess.Popen(
            [PROGRAM, "-q", "run", bundle, card, "-o", f"{folder}/out.jsonl"]
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status or Path(folder, "out.jsonl").read_bytes().count(b"\n") != count:
            sys.exit("The run failed.")
    return usage.ru_maxrss * 1024 / 1e6, seconds, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("counts", type=int, nargs="*", default=[1, 1000, 10_000])
    args = parser.parse_args()
    files = [Path(found.path) for found in find_images([args.images])]
    print("| Images | Peak MB | Seconds | CPU seconds |\n|---|---|---|---|")
    for count in args.counts:
        megabytes, seconds, cpu = measure(args.bundle, files, count)
        print(f"| {count:,} | {megabytes:.0f} | {seconds:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
