"""What release 0.1.0 left on a user's disk. `make.py` says how it was made.

    NAME, NAME.checkpoint    classifier, pruned, smaller, one-class, detector and crops
    card, line               16 stills, a video and an empty file each
    RUN.jsonl, RUN-kept      from the INT8 graphs, for each of `RUNS`
    float32/RUN.jsonl        from the float32 graphs
    RUN.labels.jsonl         for classifier, detector and pair

The tests use only the command line and the Python names that the manual shows.
"""

import tarfile
from pathlib import Path

from tests.support import rows

RUNS = {
    "classifier": "classifier card --pass-class green",
    "pruned": "pruned card",
    "smaller": "smaller card",
    "one-class": "one-class card --pass-class green",
    "detector": "detector line --pass-empty",
    "pair": "detector line --classifier crops",
}


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def run_command(name):
    return ["run", *RUNS[name].split(), "--fps", "1"]


def stored_rows(file):
    return rows(Path(file).read_text(encoding="utf-8"))
