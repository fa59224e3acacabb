"""Each command's CPU time and peak memory at one size and at ten times that. Linux only.

    python -m benchmarks.scaling [GROUP...] [--size 300]

The models are the tests' tiny ones, so that what grows is ood-edge's own work.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.commands import PROGRAM

ROWS_AN_IMAGE = 20
TRAIN_ANIMALS = "train animals"
"""No option gives the command a tiny finder, so this one is a call from Python."""
GROUPS = {
    "classifier": """
        train classifier train -o vit --backbone ../vit --epochs 2 --cae-epochs 1
        export vit -o classifier --target cpu
        calibrate classifier calibrate
        evaluate classifier test --report report.html
        run classifier test -o results.jsonl
        run classifier clip.mp4 -o clip.jsonl
    """,
    "detector": """
        train detector parts -o fcos --backbone ../resnet --epochs 1 --image-size 64
        export fcos -o detector --target cpu
        calibrate detector other-parts
        evaluate detector other-parts
        run detector other-parts -o boxes.jsonl
    """,
    "animals": f"""
        {TRAIN_ANIMALS}
        export finder -o animals --target cpu
        calibrate animals visits.csv
        evaluate animals other-visits.csv
        run animals visits -o animals.jsonl
    """,
    "good-parts": """
        train classifier washers -o memory --backbone ../vit --conv-backbone ../resnet \
            --image-size 112
        export memory -o good-parts --target cpu
        calibrate good-parts washers
        evaluate good-parts other-washers
        run good-parts washers -o washers.jsonl
    """,
    "records": """
        audit rows/results.jsonl
        review rows/results.jsonl --export labels.csv
        convert rows/results.jsonl --to csv -o rows.csv
        convert rows/results.jsonl --to events -o events.csv
        convert rows/results.jsonl --to camtrapr -o records.csv
        convert rows/results.jsonl --to megadetector -o rows.json
    """,
}

_TRAINING = """
from ood_edge.export.train import train
from tests.animals import TinyAnimals
head = "../head/head.safetensors"
train("visits.csv", "finder", TinyAnimals(backbone="../vit", head_file=head, image_size=56))
"""


def prepare(work: Path, groups: list[str], sizes: tuple[int, int]) -> None:
    """In a process of its own: a child's peak memory starts from its parent's."""
    from tests.animals import KNOWN, write_tiny_head, write_visits
    from tests.boxed import draw_frames, write_tiny_resnet, write_voc
    from tests.good_parts import save_washers
    from tests.live import scenes, write_video
    from tests.support import draw_colours, write_tiny_vit

    for name in ("vit", "resnet", "head", *map(str, sizes)):
        (work / name).mkdir()
    write_tiny_vit(work / "vit")
    write_tiny_resnet(work / "resnet")
    if "animals" in groups:
        write_tiny_head(work / "head", work / "vit")
    for size in sizes:
        folder = work / str(size)
        if "classifier" in groups:
            for seed, part in enumerate(("train", "calibrate", "test")):
                draw_colours(folder / part, ("blue", "green", "red"), size // 3, seed)
            write_video(folder / "clip.mp4", scenes(("red", size)))
        if "detector" in groups:
            for seed, part in enumerate(("parts", "other-parts")):
                write_voc(folder / part, draw_frames(("green", "red"), size, seed))
        if "animals" in groups:
            write_visits(folder, "visits", KNOWN, range(24), size // 2, seed=0)
            write_visits(folder, "other-visits", KNOWN, range(24, 48), size // 2, seed=1)
        if "good-parts" in groups:
            save_washers(folder / "washers/good", range(size))
            save_washers(folder / "other-washers/good", range(size, 2 * size))
        if "records" in groups:
            write_labelled_rows(folder / "rows", ROWS_AN_IMAGE * size)


def write_labelled_rows(folder: Path, count: int) -> None:
    """A person has labelled one row in a hundred."""
    from benchmarks.review import write_rows
    from ood_edge.runtime import read_results
    from ood_edge.runtime.labels import Label, LabelsFile

    folder.mkdir()
    results = write_rows(folder, count, is_starter=False)
    rows = list(read_results(results))[::100]
    with LabelsFile(results) as labels:
        labels.add({row.id: Label("2026-06-01T08:00:00+00:00", row.label) for row in rows})


def measure(words: list[str], folder: Path) -> tuple[float, float]:
    command = [PROGRAM, "-q", *words]
    if words == TRAIN_ANIMALS.split():
        command = [sys.executable, "-c", f"import sys; sys.path += {sys.path[:1]}{_TRAINING}"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`{' '.join(words)}` failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--size", type=int, default=300, help="the smaller number of images")
    args = parser.parse_args()
    groups, sizes = args.groups or list(GROUPS), (args.size, 10 * args.size)
    commands = [line.split() for group in groups for line in GROUPS[group].strip().splitlines()]
    with tempfile.TemporaryDirectory() as work:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, Path(work), groups, sizes).result()
        print("| Command | CPU seconds | Peak MB |\n|---|---|---|")
        for words in commands:
            seconds, peaks = zip(*(measure(words, Path(work, str(n))) for n in sizes), strict=True)
            cells = "{:.1f}, {:.1f} | {:.0f}, {:.0f}".format(*seconds, *peaks)
            print(f"| {' '.join(words)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
