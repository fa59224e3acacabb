"""`review`: its speed on large piles, and how well its groups gather one class. Linux only.

python -m benchmarks.review speed [COUNT...]       synthetic rows, in headless Chromium
python -m benchmarks.review groups RESULTS         results of a run on class folders
python -m benchmarks.review cosine BUNDLE CSV      the sweep behind MIN_COSINE, on training data
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.commands import PROGRAM
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.scan import load_frame
from ood_edge.calibrate.review import ReviewQueue
from ood_edge.calibrate.review.clusters import gather
from ood_edge.runtime import Guess, Result, Scorer
from ood_edge.runtime.media.identity import image_id
from ood_edge.runtime.results.appearance import SKETCH_WIDTH, Appearance

SPECIES, BURST, PRESSES = 40, 3, 9
IDLE = "() => document.body.ariaBusy === 'false'"
# Timed in the page: to the server's answer on screen, and to the last thumbnail.
PRESS = """async (key) => {
    const until = async (done) => { while (!done()) await new Promise((go) => setTimeout(go)); };
    const shown = () => document.querySelector("#group-title").textContent;
    const [before, started] = [shown(), performance.now()];
    document.dispatchEvent(new KeyboardEvent("keydown", {key}));
    await until(() => shown() !== before);
    const answered = performance.now() - started;
    await until(() => document.body.ariaBusy === "false");
    return [answered, performance.now() - started];
}"""


def write_rows(folder: Path, count: int) -> Path:
    """Every row is under review. Their files are links to one 1920x1080 JPEG."""
    random = np.random.default_rng(0)
    picture = Image.fromarray(random.integers(256, size=(27, 48, 3), dtype=np.uint8))
    picture.resize((1920, 1080)).save(folder / "one.jpg")
    content, species = (
        (folder / "one.jpg").read_bytes(),
        random.normal(size=(SPECIES, SKETCH_WIDTH)),
    )
    with (folder / "results.jsonl").open("wb") as file:
        for number in range(count):
            (source := folder / f"IMG_{number:07}.JPG").symlink_to("one.jpg")
            sketch = 25 * (species[number // BURST % SPECIES] + random.normal(0, 0.5, SKETCH_WIDTH))
            row = Result(
                id=image_id(str(source), content),
                source=str(source),
                root=str(folder),
                width=1920,
                height=1080,
                status="review",
                reasons=("unfamiliar",),
                label="fox",
                top_labels=(Guess("fox", 0.7), Guess("owl", 0.2), Guess("cat", 0.1)),
                ood_score=8 + random.random(),
                threshold=8,
                p_value=0.01,
                looks=Appearance(
                    sketch.clip(-127, 127).astype(np.int8).tobytes(), random.bytes(256)
                ),
                event=f"{number // BURST:016x}",
                processed_at="2026-05-01T08:00:00.000+00:00",
                bundle_id="b" * 16,
                calibration_id="c" * 16,
                backend="cpu",
                graph="cpu/classifier.int8.onnx",
            )
            file.write(row.to_json())
    return folder / "results.jsonl"


def time_key(page: Page, key: str) -> str:
    times = []
    for _ in range(PRESSES):
        page.wait_for_timeout(1500)  # A person looks first, while the next group is fetched.
        times.append(page.evaluate(PRESS, key))
    return "{:.0f} / {:.0f}".format(*np.median(times, axis=0))


def speed(counts: list[int]) -> None:
    print("| Rows | Start-up (CPU), s | Peak MB | Label, ms | Undo, ms | Next group, ms |")
    print("|---|---|---|---|---|---|")
    for count in counts:
        with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
            command = [PROGRAM, "review", write_rows(Path(folder), count), "--port", "0"]
            started = time.perf_counter()
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
                try:
                    said = next(line for line in server.stderr if "Listening" in line)
                    ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
                    busy_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
                    seconds = f"{time.perf_counter() - started:.1f} ({busy_s:.1f})"
                    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                    page = browser.new_page()
                    page.goto(said.split()[-1])
                    page.wait_for_function(IDLE)
                    keys = " | ".join(time_key(page, key) for key in ("1", "u", "ArrowDown"))
                    status = Path(f"/proc/{server.pid}/status").read_text()
                finally:
                    server.terminate()
        megabytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        print(f"| {count:,} | {seconds} | {megabytes:.0f} | {keys} |", flush=True)


def tally(groups: list[list[str]]) -> str:
    """Leaving a frame out counts as two keys. Typing a new class's name is not counted."""
    sizes = [sorted(Counter(group).values(), reverse=True) for group in groups]
    frames = sum(map(len, groups))
    keys = sum(1 + 2 * sum(own[done:]) for own in sizes for done in range(1, len(own) + 1))
    purity = sum(own[0] for own in sizes) / frames
    return (
        f"{frames} frames, {len(groups)} groups, {purity:.1%} pure, {keys / frames:.2f} keys each"
    )


def groups(results: Path) -> None:
    found = [
        [Path(row.source).parent.name for row in rows] for rows in ReviewQueue(results).clusters
    ]
    print("Grouped:", tally(found), dict(Counter(name for group in found for name in group)))
    shuffled = iter(np.random.default_rng(0).permutation(np.concatenate(found)))
    print("Shuffled:", tally([[next(shuffled) for _ in group] for group in found]))


def cosine(bundle: Path, data: Path) -> None:
    """On two frames of each class in each burst, as if they had no capture times."""
    seen, found = Counter(), []
    with Scorer(bundle) as scorer:
        for sample in read_samples(data):
            seen[sample.group, sample.label] += 1
            if seen[sample.group, sample.label] <= 2:
                frame = load_frame(sample, scorer.bundle.model.preprocessing)
                outputs = scorer.model.predictor.classify(frame.pixels)
                score = outputs.scores[scorer.calibration.policy.score]
                found.append(
                    (
                        score,
                        sample.label,
                        Appearance.of(outputs.features, None).vector(),
                    )
                )
    _, labels, vectors = zip(*sorted(found, key=lambda one: -one[0]), strict=True)
    for least in np.arange(0.5, 0.96, 0.05):
        numbers = gather(np.array(vectors), [None] * len(labels), least)
        print(f"{least:.2f}:", tally([[labels[n] for n in group] for group in numbers]))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=("speed", "groups", "cosine"))
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_args()
    if args.what == "speed":
        speed([int(count) for count in args.arguments] or [10_000, 100_000])
    else:
        {"groups": groups, "cosine": cosine}[args.what](*map(Path, args.arguments))


if __name__ == "__main__":
    main()
