"""Resuming and converting a very long results file: CPU time and peak memory.

python -m benchmarks.records BUNDLE IMAGE
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

COMMAND = [sys.executable, "-m", "ood_edge.cli", "-q"]
BURST = 5


def write_rows(results: Path, count: int) -> None:
    """Copies of the file's first row, as different photos in bursts at 100 cameras."""
    row = json.loads(results.read_text().splitlines()[0])
    with results.open("a") as file:
        for number in range(count):
            camera = f"survey/{number * 100 // count}"
            source = f"{camera}/IMG_{number}.JPG"
            taken = datetime(2026, 1, 1) + timedelta(minutes=2 * (number // BURST))
            facts = {"path": str(results.parent / source), "picture": f"{number:032x}"}
            own = {
                "id": f"{number:032}",
                "sequence": number + 1,
                "source": source,
                "root": "survey",
                "file": row["file"] | facts,
                "captured_at": taken.isoformat(),
                "camera": camera,
                "event": f"{number // BURST:016x}",
            }
            file.write(json.dumps(row | own) + "\n")


def measure(title: str, *arguments: object) -> None:
    _, status, usage = os.wait4(subprocess.Popen([*COMMAND, *map(str, arguments)]).pid, 0)
    if status:
        sys.exit(f"{title} failed.")
    seconds, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{title}: {seconds:.1f} CPU seconds, {peak_mb:.0f} MB", flush=True)


def trial(bundle: Path, image: Path, count: int, work: Path) -> None:
    results, deployments, names = (work / name for name in ("results.jsonl", "d.csv", "n.csv"))
    measure("A fresh run on one image", "run", bundle, image, "-o", results)
    label = json.loads(results.read_text())["label"]
    write_rows(results, count)
    measure(f"Resuming over {count:,} rows", "run", bundle, image, "-o", results)
    deployments.write_text(
        "deploymentID,folder,latitude,longitude,deploymentStart,deploymentEnd\n"
        "all,.,0,0,1990-01-01T00:00Z,2090-01-01T00:00Z\n"
    )
    names.write_text(f"label,scientificName\n{label},Animalia\n")
    survey = ["--deployments", deployments, "--names", names, "--title", "T", "--contact", "C"]
    survey += ["--sampling-design", "targeted"]
    survey += ["--event-gap", "90"]
    for to in ("csv", "events", "camtrapr", "megadetector", "camtrap-dp"):
        options = survey if to == "camtrap-dp" else []
        measure(f"  to {to}", "convert", results, "--to", to, "-o", work / to, *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    args = parser.parse_args()
    for count in args.rows:
        with tempfile.TemporaryDirectory() as work:
            trial(args.bundle, args.image, count, Path(work))


if __name__ == "__main__":
    main()
