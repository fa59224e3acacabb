"""The long trials of an unattended `run`. Linux only; `disk` needs root, to mount a small drive.

    python -m benchmarks.field BUNDLE IMAGES [kills] [soak] [disk]

They try everything but the model, so a tiny bundle is best: it leaves the rest no slack.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.commands import PROGRAM
from ood_edge.runtime.media.files import find_images
from tests.live import Broker, Camera, Live, scenes, write_video

KILLS, FRAMES = 100, 100_000


def fill(folder: Path, images: list[Path], count: int, start: int = 0) -> Path:
    folder.mkdir(exist_ok=True)
    for number, image in zip(range(start, start + count), cycle(images)):
        shutil.copy(image, folder / f"{number:07}{image.suffix}")
    return folder


def kills(bundle: Path, images: list[Path], work: Path) -> None:
    card = fill(work / "card", images, 6000)
    write_video(card / "0003000.mp4", scenes(("red", 500), ("stripes", 500)))
    clean, killed, chance = work / "clean.jsonl", work / "killed.jsonl", random.Random(0)
    command = [PROGRAM, "-q", "run", bundle, card, "-o"]
    subprocess.run([*command, clean], check=True, capture_output=True)
    writing = 0
    for _ in range(KILLS):
        size = killed.stat().st_size if killed.exists() else 0
        with subprocess.Popen([*command, killed], stderr=subprocess.DEVNULL) as process:
            if chance.random() < 0.2:  # While it starts or resumes.
                time.sleep(chance.uniform(0, 1.5))
            else:
                while process.poll() is None and (
                    not killed.exists() or killed.stat().st_size <= size
                ):
                    time.sleep(0.002)
                time.sleep(chance.uniform(0, 0.1))
                writing += process.poll() is None
            process.kill()
    subprocess.run([*command, killed], check=True, capture_output=True)
    rows = [
        [json.loads(line) | {"processed_at": None} for line in file.read_text().splitlines()]
        for file in (clean, killed)
    ]
    print(
        f"{KILLS} kills, {writing} while writing: {len(rows[1])} rows; equal: {rows[0] == rows[1]}"
    )


def soak(bundle: Path, images: list[Path], work: Path) -> None:
    """A watched folder, a camera and a broker at once. Both servers restart at each report."""
    inbox, out = fill(work / "inbox", images, 0), work / "out.jsonl"
    footage = write_video(work / "camera.mp4", scenes(("red", 25), ("stripes", 5)) * 300, rate=25)
    with Camera(footage) as camera, Broker(work) as broker:
        options = ("--watch", "--mqtt", broker.url, "--keep", work / "kept", "--keep-max-mib", 2)
        with Live(out, bundle, inbox, camera.url, *options) as live:
            live.wait_for(out.exists)
            with out.open("rb") as written:
                rows, files, unfinished = 0, 0, b""
                for start in range(0, FRAMES, 1000):
                    fill(inbox, images, 1000, start)
                    while files < start + 1000:
                        time.sleep(0.1)
                        *lines, unfinished = (unfinished + written.read()).split(b"\n")
                        rows += len(lines)
                        files += sum(json.loads(line)["root"] == str(inbox) for line in lines)
                    for file in inbox.iterdir():
                        file.unlink()
                    if (start + 1000) % (FRAMES // 10) == 0:
                        print(f"{rows:,} rows: {resources(live.process.pid)}", flush=True)
                        for server in (camera, broker):
                            server.stop()
                            server.start()
            print(f"Exit code {live.stop()}.")


def resources(pid: int) -> str:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    megabytes, files = int(status["VmRSS"].split()[0]) * 1024 / 1e6, os.listdir(f"/proc/{pid}/fd")
    return f"{megabytes:.1f} MB, {len(files)} open files, {status['Threads'].strip()} threads"


def disk(bundle: Path, images: list[Path], work: Path) -> None:
    """A real full drive under the results, and a real unmount under the source."""
    drive, inbox = work / "drive", work / "inbox"
    drive.mkdir()
    inbox.mkdir()
    card = fill(work / "card", images, 200)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", drive], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", inbox], check=True)
    try:
        (drive / "ballast").write_bytes(bytes(2**21 - 2**16))
        shutil.copytree(card, inbox, dirs_exist_ok=True)
        with Live(drive / "out.jsonl", bundle, inbox, "--watch", "--keep", drive / "kept") as live:
            live.wait_for(lambda: "Waiting until" in live.said)
            (drive / "ballast").unlink()
            live.wait_for(lambda: len(live.rows()) == 200)
            subprocess.run(["umount", inbox], check=True)
            live.wait_for(lambda: live.rows("error"))
            subprocess.run(["mount", "-t", "tmpfs", "none", inbox], check=True)
            shutil.copytree(fill(card, images, 50, 200), inbox, dirs_exist_ok=True)
            live.wait_for(lambda: len(live.rows("scored")) == 250)
            print(f"Exit code {live.stop()}, {len(live.rows())} rows. It said:\n{live.said}")
    finally:
        subprocess.run(["umount", drive, inbox], check=False)


def main() -> None:
    trials = {trial.__name__: trial for trial in (kills, soak, disk)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("trials", nargs="*", default=list(trials))
    args = parser.parse_args()
    images = [Path(found.path) for found in find_images([args.images])]
    random.Random(0).shuffle(images)
    for name in args.trials:
        with tempfile.TemporaryDirectory() as work:
            trials[name](args.bundle, images, Path(work))


if __name__ == "__main__":
    main()
