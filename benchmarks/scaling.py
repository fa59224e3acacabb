"""Each command's CPU time and peak memory at one size and at ten times that. Linux only.

    python -m benchmarks.scaling

The models are the tests' tiny ones, so that what grows is ood-edge's own work.
"""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.commands import PROGRAM

SIZES = (300, 3000)
ROWS_AN_IMAGE = 40
COMMANDS = """
train classifier train -o vit --backbone ../vit --epochs 2 --cae-epochs 1
export vit -o classifier --target cpu
calibrate classifier calibrate
evaluate classifier test --report report.html
run classifier test -o results.jsonl
run classifier clip.mp4 -o clip.jsonl
convert many.jsonl --to csv -o many.csv
convert many.jsonl --to megadetector -o many.json
train detector parts -o fcos --backbone ../resnet --epochs 1 --image-size 64
export fcos -o detector --target cpu
calibrate detector other-parts
evaluate detector other-parts
run detector other-parts -o boxes.jsonl
"""


def prepare(work: Path) -> None:
    """In a process of its own: a child's peak memory starts from its parent's."""
    from tests.boxed import draw_frames, write_tiny_resnet, write_voc
    from tests.live import scenes, write_video
    from tests.support import draw_colours, write_tiny_vit

    for name, write in (("vit", write_tiny_vit), ("resnet", write_tiny_resnet)):
        (work / name).mkdir()
        write(work / name)
    for size in SIZES:
        folder = work / str(size)
        for seed, part in enumerate(("train", "calibrate", "test")):
            draw_colours(folder / part, ("blue", "green", "red"), size // 3, seed)
        for seed, part in enumerate(("parts", "other-parts")):
            write_voc(folder / part, draw_frames(("green", "red"), size, seed))
        write_video(folder / "clip.mp4", scenes(("red", size)))


def multiply_results(folder: Path) -> None:
    text = (folder / "results.jsonl").read_text()
    with (folder / "many.jsonl").open("w") as file:
        for copy in range(ROWS_AN_IMAGE):
            file.write(text.replace('"id": "', f'"id": "{copy}').replace("IMG_", f"IMG_{copy}_"))


def measure(command: str, folder: Path) -> tuple[float, float]:
    if "many.jsonl" in command:
        multiply_results(folder)
    process = subprocess.Popen(
        [PROGRAM, "-q", *command.split()], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`{command}` failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    work = Path(tempfile.mkdtemp())
    try:
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, work).result()
        print("| Command | CPU seconds | Peak MB |\n|---|---|---|")
        for command in COMMANDS.strip().splitlines():
            seconds, peaks = zip(*(measure(command, work / str(n)) for n in SIZES), strict=True)
            print(
                "| {} | {:.1f}, {:.1f} | {:.0f}, {:.0f} |".format(command, *seconds, *peaks),
                flush=True,
            )
    finally:
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
