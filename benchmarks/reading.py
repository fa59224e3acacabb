"""The processor time that photos and videos cost before any model sees them.

python -m benchmarks.reading IMAGES
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from ood_edge.runtime.media.files import SourceFile, find_images
from ood_edge.runtime.media.finds import Find
from ood_edge.runtime.media.frames import read_still
from ood_edge.runtime.media.images import Preprocessing, decode, open_original, read_file
from ood_edge.runtime.media.video.frames import video_frames
from ood_edge.runtime.predictors.finding import cut_out, nearer_view

PHOTOS = 30
CLASSIFIER, FINDER, CROP_PX = Preprocessing(224), Preprocessing(280, height_px=210), 224
DOUBTED = Find("animal", 0.6, (0.4, 0.4, 0.6, 0.6))
SECONDS, RATE = 4, 30
VIDEOS = {
    "Motion JPEG": ("a.avi", "mjpeg", {"b": "30M"}),
    "H.264": ("b.mp4", "libx264", {"preset": "superfast", "g": "30", "bf": "0"}),
    "H.264, a key frame every 8 s": ("c.mp4", "libx264", {"preset": "superfast", "g": "240"}),
}


def milliseconds(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    started = time.process_time()
    for item in items:
        work(item)
    return 1000 * (time.process_time() - started) / len(items)


def look_at_an_animal(content: bytes) -> None:
    original = open_original(content, FINDER)
    decode(original, FINDER)
    nearer_view(DOUBTED, original, FINDER)
    cut_out(original, [DOUBTED.xyxy], FINDER, CROP_PX)


def write_pan(path: Path, codec: str, options: dict[str, str], content: bytes) -> SourceFile:
    picture = decode(content, Preprocessing(1280, height_px=720)).pixels
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, RATE, options=options)
        stream.width, stream.height = 1280, 720
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(SECONDS * RATE):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, number, 1))))
        container.mux(stream.encode())
    return SourceFile(str(path), str(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    files = list(find_images([parser.parse_args().images]))
    files = files[:: max(1, len(files) // PHOTOS)]
    contents = [read_file(file.path) for file in files]
    print(f"Reading and hashing: {milliseconds(read_still, files):.1f} ms a photo")
    print(f"For a classifier: {milliseconds(lambda one: decode(one, CLASSIFIER), contents):.1f} ms")
    print(f"For a doubted animal: {milliseconds(look_at_an_animal, contents):.1f} ms\n")
    print("| CPU ms for a second of 720p | Every frame | One frame a second |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for name, (file, codec, options) in VIDEOS.items():
            video = write_pan(Path(work, file), codec, options, contents[0])
            every, one = (
                milliseconds(lambda given: sum(1 for _ in video_frames(*given)), [(video, fps)])
                / SECONDS
                for fps in (None, 1)
            )
            print(f"| {name} | {every:.0f} | {one:.0f} |")


if __name__ == "__main__":
    main()
