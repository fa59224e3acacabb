"""The processor time that one image costs through Python, `run`, HTTP and Modbus. Linux only.

    python -m benchmarks.ways_in BUNDLE IMAGES PASS_CLASS

Start-up and the client's own work are left out, so a busy machine changes the figures little.
"""

import argparse
import http.client
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.commands import PROGRAM
from benchmarks.rig import Plc, StationProcess
from benchmarks.station import by_trigger
from ood_edge.runtime import Run, RunOptions, Scorer
from ood_edge.runtime.media.files import find_images

COUNT = 100


def milliseconds(work: Callable[[], object], pid: int) -> float:
    process = psutil.Process(pid)
    before = sum(process.cpu_times()[:2])
    work()
    return 1000 * (sum(process.cpu_times()[:2]) - before) / COUNT


def in_this_process(bundle: Path, files: list[Path], work: Path) -> dict[str, float]:
    (work / "card").mkdir()
    for number, file in enumerate(files):
        (work / "card" / f"{number}{file.suffix}").symlink_to(file.absolute())
    with Scorer(bundle, backend="cpu") as scorer:
        python = milliseconds(lambda: list(scorer.score_many(files)), os.getpid())
        with Run(scorer, work / "card", RunOptions(output=work / "results.jsonl")) as run:
            return {"Python": python, "`run -o`": milliseconds(lambda: list(run), os.getpid())}


def at_a_station(bundle: Path, files: list[Path], work: Path, passes: str) -> dict[str, float]:
    (inbox := work / "inbox").mkdir()
    command = [PROGRAM, "serve", bundle, inbox, "-o", work / "line.jsonl", "--deadline", 30]
    command += ["--pass-class", passes, "--backend", "cpu"]
    with (
        closing(StationProcess(command, work / "log")) as station,
        closing(Plc(station.modbus_port, scan_s=0.01)) as plc,
        closing(http.client.HTTPConnection("127.0.0.1", station.http_port)) as client,
    ):
        station.wait_until_ready(plc)

        def request(file: Path) -> None:
            client.request("POST", "/score", file.read_bytes())
            with client.getresponse() as answer:
                assert answer.status == 200, answer.read()
                answer.read()

        def trigger(number: int, file: Path) -> None:
            picture = inbox / f"{number}{file.suffix}"
            _, _, verdict = by_trigger(plc, lambda: picture.write_bytes(file.read_bytes()))
            assert verdict != "error"

        pid = station.process.pid
        return {
            "HTTP": milliseconds(lambda: list(map(request, files)), pid),
            "Modbus": milliseconds(lambda: list(map(trigger, range(COUNT), files)), pid),
            "Idle, for each second": milliseconds(lambda: time.sleep(5), pid) * COUNT / 5,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("pass_class")
    args = parser.parse_args()
    files = list(islice(cycle(Path(found.path) for found in find_images([args.images])), COUNT))
    with tempfile.TemporaryDirectory() as work:
        costs = in_this_process(args.bundle, files, Path(work))
        costs |= at_a_station(args.bundle, files, Path(work), args.pass_class)
    print("| Way in | CPU ms an image |\n|---|---|")
    for name, cost in costs.items():
        print(f"| {name} | {cost:.1f} |")


if __name__ == "__main__":
    main()
