"""A station under a PLC's triggers, with changeovers, new calibrations, camera faults and kills.

    python -m benchmarks.soak BUNDLE GOOD BAD --pass-class CLASS --triggers 20000

GOOD is a picture that the bundle passes, and BAD one of the same size that it does not. Part type
1 has one camera and type 2 has two. The kills come in the first fifth, so that memory can be
followed through the rest. SIGTERM ends it early, with its report. It exits 1 if any check fails.
"""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.rig import Cameras, Network, Plc, StationProcess
from ood_edge.calibrate import CalibrationOptions, calibrate

GOOD, BAD = 0, 1
FPS = 30
SETTLE_S = 4 / FPS
"""As on a real line, a part stands still for the camera's own delay before its trigger."""
DEADLINE_S = 1
VIEWS = {1: ["top"], 2: ["side", "top"]}
FAULTS = ("held_back", "frozen", "unplugged", "overrun", "new_calibration")


@dataclass
class Trigger:
    part_id: str
    part_type: int
    may_pass: bool
    """It is good, its cameras could see it, and the PLC kept to the handshake."""
    inspection: int | None = None
    verdict: str | None = None
    """None if the PLC lost its connection, which it can see."""


class Soak(ExitStack):
    def __init__(self, bundle: Path, scenes: list[np.ndarray], folder: Path, options: list[str]):
        super().__init__()
        self.triggers: list[Trigger] = []
        self.done: Counter[str] = Counter()
        self.memory_mib: list[float] = []
        self.is_stopped = False
        self._folder, self._random, self._part_type = folder, random.Random(0), 1
        for place in ("1-plain/top", "2-sided/top", "2-sided/side"):
            shutil.copytree(bundle, folder / "line" / place)
        self._cameras = self.enter_context(closing(Cameras(folder / "cameras", scenes, FPS, 2)))
        self._network = self.enter_context(closing(Network(self._cameras.port)))
        command = [sys.executable, "-m", "ood_edge.cli", "serve", folder / "line", *options]
        command += ["-o", folder / "line.jsonl", "--keep", folder / "kept", "--keep-free-mib", 0]
        command += ["--deadline", DEADLINE_S, "--timeout", 5, "--backend", "cpu"]
        for number, view in enumerate(("top", "side")):
            command += ["--view", f"{view}=rtsp://127.0.0.1:{self._network.port}/{number}"]
        self.station = self.enter_context(closing(StationProcess(command, folder / "log")))
        self._plc = self.enter_context(closing(Plc(self.station.modbus_port)))

    def run(self, count: int, kills: int, each_fault: int) -> None:
        events = [(self._random.randrange(count // 5), "kill") for _ in range(kills)]
        events += [(self._random.randrange(count), fault) for fault in each_fault * FAULTS]
        events += [(at, "changeover") for at in range(10, count, min(100, count // 8))]
        events.sort(reverse=True)
        while (len(self.triggers) < count or events) and not self.is_stopped:
            if events and events[-1][0] <= len(self.triggers):
                self.done[event := events.pop()[1]] += 1
                getattr(self, f"_{event}")()
                continue
            if self._random.random() < max(0.05, 20 / count):
                self._show(*(self._random.choices((GOOD, BAD), (3, 1), k=2)))
            self._wait_until_ready()
            self._finish(self._begin())
            if len(self.triggers) % 1000 == 0:
                print(f"{len(self.triggers)} triggers", file=sys.stderr)
            if len(self.triggers) > count // 5 and len(self.triggers) % 10 == 0:
                self.memory_mib.append(
                    psutil.Process(self.station.process.pid).memory_info().rss / 2**20
                )
        assert self.station.stop() == 128 + signal.SIGTERM

    def _wait_until_ready(self) -> None:
        self.station.wait_until_ready(self._plc, self._part_type)

    def _show(self, top: int, side: int) -> None:
        self._cameras.shown[:] = bytes([top, side])
        time.sleep(SETTLE_S)

    def _begin(self, *, can_pass: bool = True) -> Trigger:
        is_good = BAD not in self._cameras.shown[: len(VIEWS[self._part_type])]
        trigger = Trigger(f"P-{len(self.triggers)}", self._part_type, is_good and can_pass)
        self.triggers.append(trigger)
        trigger.inspection = self._plc.trigger(trigger.part_type, trigger.part_id)
        return trigger

    def _finish(self, trigger: Trigger) -> None:
        result = self._plc.result(trigger.part_type)
        assert (result.result_inspection, result.part_id) == (trigger.inspection, trigger.part_id)
        trigger.verdict = result.verdict

    def _show_a_good_part(self) -> None:
        self._show(GOOD, GOOD)
        self._wait_until_ready()

    def _changeover(self) -> None:
        self._part_type = 3 - self._part_type

    def _new_calibration(self) -> None:
        rate = 0.04 + 0.0001 * self.done["new_calibration"]
        calibrate(self._folder / "line/2-sided/top", None, CalibrationOptions(review_rate=rate))

    def _held_back(self) -> None:
        """Frames of a good part are stuck in the network, and arrive after a bad one's trigger."""
        self._show_a_good_part()
        self._network.is_open.clear()
        time.sleep(0.3)
        self._show(BAD, BAD)
        trigger = self._begin()
        self._network.is_open.set()
        self._finish(trigger)

    def _frozen(self) -> None:
        self._show_a_good_part()
        self._cameras.process.send_signal(signal.SIGSTOP)
        time.sleep(SETTLE_S)
        self._finish(self._begin(can_pass=False))
        self._plc.wait(lambda status: status.alarms & 1 and not status.ready)
        self._cameras.process.send_signal(signal.SIGCONT)

    def _unplugged(self) -> None:
        self._show_a_good_part()
        self._cameras.close()
        time.sleep(SETTLE_S)
        self._finish(self._begin(can_pass=False))
        self._cameras.start()

    def _overrun(self) -> None:
        """The first part's result is never read. Only the record can say what it was."""
        self._show_a_good_part()
        first = self._begin()
        first.verdict = "unread"
        second = self._begin(can_pass=False)
        assert self._plc.read().overrun
        self._finish(second)

    def _kill(self) -> None:
        self._wait_until_ready()
        trigger = self._begin()
        time.sleep(self._random.uniform(0, 1.5 / FPS))
        status = self._plc.read()
        self.station.close()
        trigger.verdict = status.verdict
        self.station.start()

    def check(self) -> dict[str, int]:
        """How often each thing that must never happen did."""
        rows = defaultdict(list)
        for file in sorted(self._folder.glob("line*.jsonl"), key=lambda f: "part" not in f.name):
            for row in map(json.loads, file.read_text().splitlines()):
                rows[row["inspection"]].append(row)
        rows.pop(None, None)  # The cameras' own faults.
        numbers = Counter(trigger.inspection for trigger in self.triggers)
        log, found = self.station.log.read_text(), Counter[str]()
        lost = " ".join(line for line in log.splitlines() if "before it had saved" in line)
        for trigger in self.triggers:
            own = rows.get(trigger.inspection, [])
            has_passed = any(row["verdict"] == "pass" for row in own)
            before, views = found.total(), len(VIEWS[trigger.part_type])
            if any("the disk was slow" in (row["error"] or "") for row in own):
                self.done["withdrawn as late"] += 1  # The second rows stand, as the manual says.
                own = own[views:]
            verdicts = {row["verdict"] for row in own}
            wanted = [(trigger.part_id, view) for view in VIEWS[trigger.part_type]]
            is_whole = [(row["part_id"], row["view"]) for row in own] == wanted
            found["a bad or unseen part passed"] += has_passed and not trigger.may_pass
            if trigger.verdict is not None:
                found["no verdict, or several"] += not is_whole or len(verdicts) != 1
            if trigger.verdict not in (None, "unread"):
                found["the PLC's verdict is not the record's"] += verdicts != {trigger.verdict}
            for row in own:
                is_due = row["verdict"] != "pass" and row["source"] is not None
                is_there = row["kept"] is not None and Path(row["kept"]).exists()
                is_reported = "not_kept" in row["warnings"] or row["part_id"] in lost
                found["a picture was lost unreported"] += is_due and not (is_there or is_reported)
            if found.total() > before:
                print(trigger, *rows.get(trigger.inspection, []), sep="\n", file=sys.stderr)
        found["a number was given twice"] = sum(count > 1 for count in numbers.values())
        found["a verdict had no trigger"] = len(rows.keys() - numbers.keys())
        found["a traceback"] = log.count("Traceback")
        self.calibrations = {row["calibration_id"] for own in rows.values() for row in own}
        return dict(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "good", "bad"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--pass-class")
    parser.add_argument("--triggers", type=int, default=20_000)
    args = parser.parse_args()
    scenes = [np.asarray(Image.open(path).convert("RGB")) for path in (args.good, args.bad)]
    options = ["--pass-class", args.pass_class] if args.pass_class else []
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        Soak(args.bundle, scenes, Path(folder), options) as soak,
    ):
        signal.signal(signal.SIGTERM, lambda *_: setattr(soak, "is_stopped", True))
        soak.run(args.triggers, kills=5, each_fault=5)
        failures = soak.check()
    print(f"{len(soak.triggers)} triggers in {time.monotonic() - started:.0f} s: {dict(soak.done)}")
    for may_pass, title in ((True, "Good parts"), (False, "Bad or unseen parts")):
        verdicts = Counter(t.verdict or "killed" for t in soak.triggers if t.may_pass == may_pass)
        print(f"{title}: {dict(verdicts)}")
    print(f"Calibrations used: {len(soak.calibrations)}")
    medians = [f"{np.median(part):.1f}" for part in np.array_split(soak.memory_mib, 6)]
    print(f"MiB in each sixth of the time after the kills: {', '.join(medians)}")
    for failure, count in failures.items():
        print(f"{count:6} times {failure}")
    sys.exit(any(failures.values()))


if __name__ == "__main__":
    main()
