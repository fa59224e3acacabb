"""`serve` beside `run`: with just enough clients, and at ten times its capacity.

    python -m benchmarks.service BUNDLE IMAGES

The clients share the machine with the service, so they cost it some speed.
"""

import argparse
import http.client
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.commands import PROGRAM
from benchmarks.speed import time_cli
from ood_edge.runtime.sources import find_images

SECONDS = 8


def client(port: int, images: list[bytes], start: float, gap_s: float) -> list[tuple[int, float]]:
    """Sends a request every `gap_s`, or as soon as it can. Returns each code and latency."""
    connection, answers, due = http.client.HTTPConnection("127.0.0.1", port), [], start
    for image in cycle(images):
        time.sleep(max(0, due - time.perf_counter()))
        if (sent := time.perf_counter()) > start + SECONDS:
            break
        connection.request("POST", "/score", image)
        response = connection.getresponse()
        response.read()
        answers.append((response.status, time.perf_counter() - sent))
        due += gap_s
    return answers


def load(port: int, images: list[bytes], clients: int, gap_s: float) -> str:
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        starts = started + gap_s * np.arange(clients) / clients
        answers = [
            a for own in pool.map(lambda s: client(port, images, s, gap_s), starts) for a in own
        ]
    seconds, codes = time.perf_counter() - started, Counter(code for code, _ in answers)
    refusals = [1000 * latency for code, latency in answers if code == 503]
    median = f"{np.median(refusals):.1f} ms" if refusals else "-"
    return f"{len(answers) / seconds:.0f} | {codes[200] / seconds:.1f} | {dict(codes)} | {median}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    args = parser.parse_args()
    files = [found.path for found in find_images([args.images])]
    images = [Path(file).read_bytes() for file in files]
    rate = time_cli(args.bundle, files * 3)
    print(f"`run` scores {rate:.1f} a second.\n")
    print("| Load | Requests/s | Results/s | Codes | Median 503 |\n|---|---|---|---|---|")
    command = [PROGRAM, "serve", args.bundle, "--port", "0", "--backend", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if "Listening" in line)
            port = int(re.findall(r":(\d+)", said)[-1])
            print(f"| 8 clients | {load(port, images, 8, 0)} |")
            print(f"| Ten times | {load(port, images, 400, 400 / (10 * rate))} |")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
