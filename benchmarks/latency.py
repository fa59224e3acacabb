"""Start-up, one frame at a time, video and Ray.

python -m benchmarks.latency BUNDLE IMAGE
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.commands import PROGRAM
from benchmarks.speed import time_cli
from ood_edge.runtime import Scorer
from tests.live import write_video

FRAMES, RAY_FILES = 200, 1200


def median_seconds(*arguments: object) -> float:
    """To the first line of output."""
    seconds, command = [], [PROGRAM, *map(str, arguments)]
    for _ in range(9):
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            child.stdout.readline()
            seconds.append(time.perf_counter() - started)
            child.communicate()
        if child.returncode:
            raise SystemExit(f"{command} failed.")
    return float(np.median(seconds))


def one_at_a_time(bundle: Path, image: Path) -> list[float]:
    content, milliseconds = image.read_bytes(), []
    with Scorer(bundle, backend="cpu") as scorer:
        for _ in range(FRAMES):
            started = time.perf_counter()
            scorer.score(content)
            milliseconds.append(1000 * (time.perf_counter() - started))
    return np.percentile(milliseconds, [50, 99]).tolist()


def video_rate(bundle: Path, image: Path) -> float:
    picture = np.asarray(Image.open(image).convert("RGB").resize((1920, 1080)))
    with tempfile.TemporaryDirectory() as folder:
        panning = (np.roll(picture, 2 * number, axis=1) for number in range(FRAMES))
        return time_cli(bundle, [str(write_video(Path(folder, "a.mp4"), panning))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    print(f"--help: {median_seconds('--help'):.2f} s")
    print(f"One photo, start to result: {median_seconds('run', args.bundle, args.image):.2f} s")
    print(
        "One at a time: p50 {:.1f} ms, p99 {:.1f} ms".format(
            *one_at_a_time(args.bundle, args.image)
        )
    )
    print(f"1080p H.264: {video_rate(args.bundle, args.image):.1f} frames a second")
    files = [str(args.image)] * RAY_FILES
    local, ray = (time_cli(args.bundle, files, *options) for options in ((), ("--ray", "local")))
    print(f"{RAY_FILES} files: {local:.1f} a second; with --ray local, {ray:.1f}")


if __name__ == "__main__":
    main()
