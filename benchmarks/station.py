"""From a PLC's trigger, or a request, to the verdict, and how much of that is not the model.

    python -m benchmarks.station BUNDLE IMAGES --parts 300

IMAGES are good parts, and every fifth gets a scratch drawn on it. The station records each part
and keeps the rejects. The model's time is that of `Scorer.examine` in the same inspection, which
includes decoding a file and resizing. Run it on a quiet machine.
"""

import argparse
import atexit
import http.client
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.rig import Cameras, Plc, StationProcess
from ood_edge.cli import app
from ood_edge.runtime import Scorer
from ood_edge.runtime.media.files import find_images

FPS = 25
SCENES = 20
WARM_UP = 5
REST_S = 0.15
"""Between one verdict and the next part."""


def scratched(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    picture, centre = picture.copy(), np.array(picture.size) / 2
    ends = centre + random.normal(0, 0.08, (3, 2)) * picture.size
    ImageDraw.Draw(picture).line(ends.ravel().tolist(), "white", max(1, picture.width // 128))
    return picture


def timed_station(times_file: str, arguments: list[str]) -> None:
    """`ood-edge`, noting when each frame arrived and how long the model took over it."""
    examine, times = Scorer.examine, []

    def timed(scorer, frame, part_id=None):
        if frame.image is None:
            return examine(scorer, frame, part_id)
        arrived = frame.captured_at.timestamp() if frame.captured_at else time.time()
        frame.image()  # Turning a camera's frame into pixels counts against the station.
        started = time.time()
        answer = examine(scorer, frame, part_id)
        times.append((arrived, time.time() - started))
        return answer

    Scorer.examine = timed
    atexit.register(lambda: Path(times_file).write_text(json.dumps(times)))
    sys.argv[1:] = arguments
    app.main()


def by_trigger(plc: Plc, meanwhile: Callable[[], None] = lambda: None) -> tuple[float, float, str]:
    plc.wait(lambda status: status.ready)
    started = time.time()
    plc.trigger()
    meanwhile()
    verdict = plc.wait(lambda status: status.valid).verdict
    ended = time.time()
    plc.write(acknowledge=1)
    return started, ended, verdict


def measure(way: str, args: argparse.Namespace, pictures: list[Image.Image], folder: Path) -> str:
    files = []
    for picture in pictures:
        picture.save(buffer := io.BytesIO(), "JPEG", quality=95)
        files.append(buffer.getvalue())
    with ExitStack() as stack:
        source = folder / "inbox"
        source.mkdir()
        if way == "camera":
            scenes = [np.asarray(picture) for picture in pictures]
            cameras = stack.enter_context(closing(Cameras(folder / "camera", scenes, FPS, 1)))
            source = f"rtsp://127.0.0.1:{cameras.port}/0"
        command = [sys.executable, "-m", "benchmarks.station", "timed", folder / "times"]
        command += ["serve", args.bundle, source, "-o", folder / "line.jsonl", "--deadline", 30]
        command += ["--keep", folder / "kept", "--keep-free-mib", 0, "--backend", args.backend]
        command += ["--pass-class", args.pass_class] if args.pass_class else []
        station = stack.enter_context(closing(StationProcess(command, folder / "log")))
        plc = stack.enter_context(closing(Plc(station.modbus_port, scan_s=0.001)))
        station.wait_until_ready(plc)
        client = stack.enter_context(
            closing(http.client.HTTPConnection("127.0.0.1", station.http_port))
        )

        def inspect(number: int) -> tuple[float, float, str]:
            scene = number % len(pictures)
            if way == "camera":
                cameras.shown[0] = scene
            time.sleep(REST_S + np.random.default_rng(number).uniform(0, 1 / FPS))
            if way == "camera":
                return by_trigger(plc)
            if way == "folder":
                return by_trigger(plc, lambda: (source / f"{number}.jpg").write_bytes(files[scene]))
            started = time.time()
            client.request("POST", "/score", files[scene])
            answer = client.getresponse().read()
            return started, time.time(), json.loads(answer)["verdict"]

        started, ended, verdicts = zip(*map(inspect, range(WARM_UP + args.parts)), strict=True)
        station.stop()
    arrived, model = np.array(json.loads((folder / "times").read_text())).T
    whole = np.subtract(ended, started)
    waiting = np.zeros_like(whole) if way == "request" else arrived - started
    columns = [1000 * times[WARM_UP:] for times in (whole, waiting, model, whole - waiting - model)]
    cells = [f"{np.median(ms):.1f}, {np.percentile(ms, 99):.1f}" for ms in columns]
    ratio = np.percentile(columns[0], 99) / np.median(columns[0])
    stopped = sum(verdict != "pass" for verdict in verdicts[WARM_UP:])
    return f"| {way} | {' | '.join(cells)} | {ratio:.2f} | {stopped} of {args.parts} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--parts", type=int, default=300)
    parser.add_argument("--pass-class")
    parser.add_argument("--backend", default="cpu")
    args = parser.parse_args()
    random, found = np.random.default_rng(0), list(find_images([args.images]))[:SCENES]
    pictures = [Image.open(file.path).convert("RGB") for file in found]
    pictures[::5] = [scratched(picture, random) for picture in pictures[::5]]
    print("Milliseconds: the median, then the 99th percentile.\n")
    print("| Picture from | To the verdict | Waiting for the picture | Model | Station ", end="")
    print("| p99 / median | NG |\n|---|---|---|---|---|---|---|")
    for way in ("camera", "folder", "request"):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(way, args, pictures, Path(folder)), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["timed"]:
        timed_station(sys.argv[2], sys.argv[3:])
    else:
        main()
