"""Images a second, ood-edge beside other ways to run the same network on the same files.

    python -m benchmarks.speed BUNDLE IMAGES --peers PYTHON [--checkpoint CHECKPOINT]

PYTHON is that of an environment with ood-edge, pytorch-ood and openvino, and for a model of good
parts, anomalib and nncf. Run this with it too.
Each pipeline runs in a process of its own, in turn, for several rounds. Decoding is timed and
start-up is not.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import classifier_peers, detector_peers, good_parts_peers
from benchmarks.commands import PROGRAM
from benchmarks.limit import describe_limit
from benchmarks.peers import CORES, Pipeline
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends.cpu import describe_cpu
from ood_edge.runtime.media.files import find_images

PEERS = {"classifier": classifier_peers, "detector": detector_peers, "good_parts": good_parts_peers}
CLI = "`ood-edge run`"
SECONDS = 3


def time_pipeline(run: Pipeline, files: list[str]) -> float:
    """One pass warms it up, and tells how many passes fill the time."""
    started = time.perf_counter()
    run(files)
    many = files * math.ceil(SECONDS / (time.perf_counter() - started))
    started = time.perf_counter()
    run(many)
    return len(many) / (time.perf_counter() - started)


def time_cli(bundle: Path, files: list[str], *options: str) -> float:
    """By the run's own summary, writing a results file."""
    with tempfile.TemporaryDirectory() as folder:
        card, results = Path(folder, "card"), Path(folder, "results.jsonl")
        card.mkdir()
        for number, file in enumerate(files):
            (card / f"{number}{Path(file).suffix}").symlink_to(os.path.abspath(file))
        command = [PROGRAM, "run", bundle, card, "-o", results, "--backend", "cpu", *options]
        summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"([\d.]+) a second", summary)[0])


def print_rates(rates: dict[str, list[float]]) -> None:
    print(f"{describe_cpu()}, {CORES} cores, median of {len(rates[CLI])} rounds\n")
    print("| Pipeline | Images/s | Range | `run` is faster by |\n|---|---|---|---|")
    for name, values in rates.items():
        median = statistics.median(values)
        ratio = statistics.median(rates[CLI]) / median
        print(f"| {name} | {median:.1f} | {min(values):.1f} to {max(values):.1f} | {ratio:.2f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--checkpoint", type=Path, help="a detector's, for the PyTorch peer")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the pipelines to time")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    bundle, files = Bundle.open(args.bundle), [found.path for found in find_images([args.images])]
    peers = PEERS[bundle.kind]
    if args.one:
        print(time_pipeline(peers.PIPELINES[args.one[0]](bundle, Path(args.one[1])), files))
        return
    chosen = [name for name in peers.PIPELINES if re.search(args.only, name)]
    rates: dict[str, list[float]] = {name: [] for name in (*chosen, CLI)}
    again = [args.peers, "-m", "benchmarks.speed", args.bundle, args.images, "--one"]
    with tempfile.TemporaryDirectory() as work:
        peers.prepare(bundle, Path(work), args.checkpoint)
        for _ in range(args.rounds):
            for name in chosen:
                rates[name].append(float(subprocess.check_output([*again, name, work])))
            passes = math.ceil(SECONDS * rates[name][-1] / len(files))
            rates[CLI].append(time_cli(args.bundle, files * passes))
    print_rates(rates)
    if bundle.kind != "good_parts" and bundle.float_graph:  # The limit counts that graph only.
        print(f"\n{describe_limit(bundle, files)}")


if __name__ == "__main__":
    main()
