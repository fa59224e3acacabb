"""`review`: its speed on large surveys, and how well its groups gather one class. Linux only.

python -m benchmarks.review speed [COUNT...]     synthetic rows, in headless Chromium
python -m benchmarks.review groups RESULTS CSV   keys to label what waits, for each MIN_COSINE
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.commands import PROGRAM
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.review import Filter, Review
from ood_edge.runtime import Detection, Guess, Result
from ood_edge.runtime.media.identity import FileFacts, picture_hash
from ood_edge.runtime.results.appearance import SKETCH_WIDTH, Appearance
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.results.history import path_of
from ood_edge.runtime.results.row import Limits

SPECIES, CAMERAS, FRAMES_A_VISIT, REPEATS = 40, 50, 5, 5
# Each is timed in the page, until the server's answer has been painted.
ACTIONS = {
    "Label": 'document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "e", bubbles: true}))',
    "Undo": 'document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "u", bubbles: true}))',
    "Filter": """{
        const choice = document.querySelector("[name=camera]");
        choice.value = turn + 1;
        choice.dispatchEvent(new Event("change"));
    }""",
}
TIMED = """(turn) => new Promise((done) => {
    const started = performance.now();
    ACTION;
    const watcher = new MutationObserver(() => {
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    });
    watcher.observe(document.querySelector("#tiles"), {childList: true});
})"""

# Until the first tiles have been painted. Playwright's own waits look only twice a second.
OPENED = """async () => {
    while (!document.querySelector(".tile")) await new Promise(requestAnimationFrame);
    await new Promise((done) => setTimeout(done));
}"""


def write_rows(folder: Path, count: int, is_starter: bool) -> Path:
    """Rows with finds, a fifth of them empty. Their files are links to one 1920x1080 JPEG.

    A starter's are all under review. Of a model's, a fifth are, and it decides whole events.
    """
    random = np.random.default_rng(0)
    picture = Image.fromarray(random.integers(256, size=(27, 48, 3), dtype=np.uint8))
    picture.resize((1920, 1080)).save(folder / "one.jpg")
    hashed = picture_hash((folder / "one.jpg").read_bytes())
    looks_of = random.normal(size=(SPECIES, SKETCH_WIDTH))
    with (folder / "results.jsonl").open("wb") as file:
        for number in range(count):
            os.symlink("one.jpg", source := f"{folder}/IMG_{number:07}.JPG")
            visit = number // FRAMES_A_VISIT
            species, is_empty = visit // CAMERAS % SPECIES, random.random() < 0.2
            is_doubted = is_starter or visit % 5 == visit // CAMERAS % 5
            status, score = ("review", 9 + random.random()) if is_doubted else ("accept", 1.0)
            guesses = tuple(
                Guess(f"species {(species + n) % SPECIES}", 0.9 / 20**n) for n in range(3)
            )
            if is_empty or is_starter:
                guesses = (Guess("empty" if is_empty else "animal", 0.9),)
            label, finder = guesses[0].label, Guess("animal", 0.9)
            find = Detection((700, 300, 1100, 700), label, 0.9, score, 0.1, status, guesses, finder)
            sketch = 25 * (looks_of[species] + random.normal(0, 0.5, SKETCH_WIDTH))
            looks = Appearance(sketch.clip(-127, 127).astype(np.int8).tobytes(), random.bytes(256))
            row = Result(
                id=f"{number:032x}",
                source=source,
                root=str(folder),
                file=FileFacts(source, hashed),
                width=1920,
                height=1080,
                status=status,
                reasons=("untrained" if is_starter else "unfamiliar",) if is_doubted else (),
                label=label,
                confidence=0.9,
                top_labels=guesses,
                detections=() if is_empty else (find,),
                ood_score=score,
                threshold=8,
                p_value=0.01,
                looks=looks if is_doubted else None,
                camera=f"camera {visit % CAMERAS}",
                captured_at=(datetime(2026, 1, 1) + timedelta(minutes=9 * visit)).isoformat(),
                event=f"{visit:016x}",
                event_limits=None if is_starter else Limits(8, 0.5),
                processed_at="2026-05-01T08:00:00.000+00:00",
                bundle_id="b" * 16,
                calibration_id="c" * 16,
                backend="cpu",
                graph="cpu/classifier.int8.onnx",
            )
            file.write(msgspec.json.encode(row) + b"\n")
    return folder / "results.jsonl"


def time_page(page: Page, results: Path) -> list[str]:
    """Each time is followed by the work behind it, which other programs cannot inflate."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    command, started = [PROGRAM, "review", results, "--port", "0"], time.perf_counter()
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:

        def busy_s() -> float:
            """The CPU time of the server, and of the page's own thread."""
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            page_s = next(one["value"] for one in metrics if one["name"] == "TaskDuration")
            return sum(server.cpu_times()[:2]) + page_s

        try:
            address = next(line for line in server.stderr if "Listening" in line).split()[-1]
            loading = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.evaluate(OPENED)
            now = time.perf_counter()
            cells = [f"{now - started:.1f} ({busy_s():.1f})", f"{now - loading:.2f}"]
            while server.cpu_percent(1) > 1:  # Its last events are being called.
                pass
            for action in ACTIONS.values():
                times = []
                for turn in range(REPEATS):
                    page.wait_for_selector("body[aria-busy=false]")
                    page.wait_for_timeout(1500)  # A person looks, while the next group is fetched.
                    before = busy_s()
                    answered_ms = page.evaluate(TIMED.replace("ACTION", action), turn)
                    times.append((answered_ms, 1000 * (busy_s() - before)))
                cells.append("{:.0f} ({:.0f})".format(*np.median(times, axis=0)))
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    return [*cells, f"{int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e6:.0f}"]


def speed(counts: list[int]) -> None:
    titles = ["Rows", "Command to page, s (CPU)", "Page alone, s"]
    titles += [*(f"{name}, ms (CPU)" for name in ACTIONS), "Peak MB"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in counts:
            for kind in ("starter", "model"):
                with tempfile.TemporaryDirectory() as folder:
                    results = write_rows(Path(folder), count, kind == "starter")
                    page = browser.new_page(viewport={"width": 1366, "height": 768})
                    cells = time_page(page, results)
                print(f"| {count:,} of a {kind} |", " | ".join(cells), "|", flush=True)


def keys_for(groups: list[list[str]]) -> int:
    """Leaving a visit out counts as two keys. Typing a new class's name is not counted."""
    sizes = [sorted(Counter(group).values(), reverse=True) for group in groups]
    return sum(1 + 2 * sum(own[done:]) for own in sizes for done in range(1, len(own) + 1))


def tally(groups: list[list[str]]) -> str:
    visits, keys = sum(map(len, groups)), keys_for(groups)
    purity = sum(max(Counter(group).values()) for group in groups) / visits
    return (
        f"{visits} visits, {len(groups)} groups, {purity:.1%} pure, {keys / visits:.2f} keys each"
    )


def groups(results: Path, data: Path) -> None:
    truth = {os.path.abspath(sample.path): sample.label for sample in read_samples(data)}
    with Review(results) as review:
        visits = review.visits()

        def species(visit: int) -> str:
            rows = map(review.frames.row, visits.members(visit))
            labels = Counter(truth[path_of(row)] for row in rows)
            return max(labels, key=lambda label: (not names_empty(label), labels[label]))

        for least in np.arange(0.3, 0.96, 0.05):
            seen, found = [], []
            while group := visits.group(Filter(), seen, least):
                seen += group
                found.append(list(map(species, group)))
            print(f"{least:.2f}:", tally(found))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=("speed", "groups"))
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_args()
    if args.what == "speed":
        speed([int(count) for count in args.arguments] or [100_000])
    else:
        groups(*map(Path, args.arguments))


if __name__ == "__main__":
    main()
