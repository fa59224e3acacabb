import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.in_process import ood_edge_here
from tests.support import COMMAND, ood_edge, rows


@pytest.fixture
def card(photos, tmp_path):
    """An SD card as they come: equal names, odd names, broken files and clutter."""
    root, good = tmp_path / "card", photos / "test/red/IMG_0000.jpg"
    for name in (
        "100/IMG_1.JPG",
        "101/IMG_1.JPG",
        "101/사슴.jpeg",
        "100/._IMG_1.JPG",
        "$RECYCLE.BIN/old.jpg",
        "100/notes.TXT",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(good, root / name)
    (root / "100/IMG_2.JPG").touch()
    (root / "100/IMG_3.JPG").write_bytes(good.read_bytes()[:-500])
    (root / "101/loop").symlink_to(root)
    os.mkfifo(root / "101/pipe.jpg")
    return root


def snapshot(folder):
    return {
        (top, name): os.stat(f"{top}/{name}").st_mtime_ns
        for top, _, names in os.walk(folder)
        for name in names
    }


def test_a_messy_card(bundle, card):
    before = snapshot(card)
    done = ood_edge("run", bundle, "./card/", cwd=card.parent)
    assert done.returncode == 0
    assert [(row["source"], row["label"] or row["status"]) for row in rows(done.stdout)] == [
        ("./card/100/IMG_1.JPG", "red"),
        ("./card/100/IMG_2.JPG", "error"),
        ("./card/100/IMG_3.JPG", "error"),
        ("./card/101/IMG_1.JPG", "red"),
        ("./card/101/pipe.jpg", "error"),
        ("./card/101/사슴.jpeg", "red"),
    ]
    assert len({row["id"] for row in rows(done.stdout)}) == 6
    assert {row["root"] for row in rows(done.stdout)} == {"./card/"}
    assert "3 error" in done.stderr
    assert "2 hidden or system, 1 .txt" in done.stderr
    assert snapshot(card) == before


def test_a_second_run_scores_only_what_is_new(bundle, card, photos, tmp_path):
    out = tmp_path / "out.jsonl"
    ood_edge("run", bundle, card, "-o", out)
    first = out.read_text()
    shutil.copy(photos / "test/blue/IMG_0000.jpg", card / "100/IMG_1.JPG")
    assert "2 more were already" in ood_edge("run", bundle, card, "-o", out).stderr
    assert [row["label"] for row in rows(out.read_text().removeprefix(first))] == ["blue"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_run_resumes_with_nothing_lost_or_repeated(bundle, photos, tmp_path, stop):
    many, out = tmp_path / "many", tmp_path / "out.jsonl"
    for copy in range(5):
        shutil.copytree(photos / "train", many / str(copy))
    process = subprocess.Popen(
        [*COMMAND, "run", bundle, many, "-o", out],
        stderr=subprocess.PIPE,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not (out.exists() and out.stat().st_size):
        time.sleep(0.002)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    ood_edge("run", bundle, many, "-o", out)
    assert [row["source"] for row in rows(out.read_text())] == sorted(map(str, many.rglob("*.jpg")))


def test_a_full_disk_stops_the_run_and_loses_nothing(bundle, photos, tmp_path):
    command = ("run", bundle, photos / "test", "-o", tmp_path / "out.jsonl")
    done = ood_edge(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    assert done.returncode == 1
    assert "Cannot write" in done.stderr
    assert ood_edge(*command).returncode == 0
    assert len(rows((tmp_path / "out.jsonl").read_text())) == 120


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["card", "-o", "notes.txt/out.jsonl"], "Cannot write in notes.txt"),
        (["card", "-o", "notes.txt"], "not an ood-edge result"),
        (["card", "-o", "card/out.jsonl"], "inputs are never written to"),
        (["card", "--heatmaps", "card/heat"], "inputs are never written to"),
        (["card", "--heatmaps", "notes.txt"], "Cannot write in notes.txt"),
        (["card", "-o", "out.csv"], "JSON Lines, not a table"),
        (["card", "gone"], "gone does not exist"),
        (["empty"], "No images in empty"),
        (["card", "--backend", "tpu", "-o", "out.jsonl"], "Choose from: auto, tensorrt, cuda, cpu"),
    ],
)
def test_refusals_come_before_any_work(bundle, card, tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "empty").mkdir()
    before = snapshot(tmp_path)
    done = ood_edge("run", bundle, *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "Using" not in done.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_memory_does_not_grow_with_the_run(bundle, photos):
    script = """
import itertools, resource, sys
from ood_edge.runtime import Scorer
scorer = Scorer(sys.argv[1], backend="cpu", workers=2)
for count in (500, 5000):
    results = scorer.score_many(itertools.repeat(sys.argv[2], count))
    assert sum(result.status != "error" for result in results) == count
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script, bundle, photos / "test/red/IMG_0000.jpg"]
    )
    small_kb, large_kb = map(int, output.split())
    assert large_kb - small_kb < 3000


def test_inspect_doctor_and_bench(bundle, photos):
    summary = json.loads(ood_edge("inspect", bundle, "--json").stdout)
    assert summary["classes"] == ["blue", "green", "red"]
    assert summary["calibration"]["workload"]["groups"] == 90
    assert summary["backbone"] in ood_edge("inspect", bundle).stdout
    states = {
        finding["name"]: finding["state"]
        for finding in json.loads(ood_edge("doctor", "--json").stdout)
    }
    assert states["backend cpu"] == "ok"
    timings = json.loads(
        ood_edge("bench", bundle, photos / "unknown", "--seconds", 0, "--json").stdout
    )
    assert [(t["plain"], t["graph"], t["error"]) for t in timings if t["backend"] == "cpu"] == [
        (False, "cpu/classifier.int8.onnx", None),
        (True, "cpu/classifier.fp32.onnx", None),
    ]


@pytest.mark.usefixtures("trace_once")
def test_train_export_and_calibrate_as_separate_commands(photos, tiny_vit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    briefly = ("--backbone", tiny_vit / "model.safetensors", "--epochs", 6, "--cae-epochs", 1)
    ood_edge_here("train", "classifier", photos / "more-test", "-o", "ck", *briefly)
    ood_edge_here("export", "ck", "-o", "b", "--target", "cpu", "--precision", "fp32")
    assert "not calibrated" in ood_edge("run", "b", photos / "test").stderr
    printed = ood_edge_here("calibrate", "b", photos / "calibrate", "--confidence", 0.95)
    assert "with 95% confidence" in printed
    assert "More groups (177 or more)" in printed
    found = rows(ood_edge_here("run", "b", photos / "unknown"))
    assert {row["status"] for row in found} == {"review"}
