"""The demo, with the real backbones, which it downloads; and the tutorials on its files."""

import csv
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ood_edge.runtime import read_results
from tests.manual.examples import commands_in
from tests.support import REPOSITORY, ood_edge

pytestmark = pytest.mark.slow

# These need a second terminal. test_manual.py follows them.
_SERVERS = re.compile(r"ood-edge (review|serve|plc|find) |--watch")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder that the demo made, and its process."""
    folder = tmp_path_factory.mktemp("demo")
    done = ood_edge("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "ood-edge-demo", done


@pytest.fixture
def demo(finished):
    return finished[0]


def test_it_ends_in_a_few_lines_and_raises_no_alarm(finished):
    _, done = finished
    assert len(done.stdout.strip().splitlines()) < 24
    assert "drift" not in done.stderr.lower()


@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_known_shapes_are_accepted_and_unknown_ones_go_to_review(demo, kind):
    accepted = {"known": [], "unknown": []}
    for row in read_results(demo / kind / "results.jsonl"):
        assert row.status != "error", row.error
        accepted["unknown" if "unknown" in row.source else "known"].append(row.status == "accept")
    assert np.mean(accepted["known"]) >= 0.8
    # The card has only five, so the floor for unknowns is checked on the larger test set below.
    assert np.mean(accepted["unknown"]) < 0.5


def test_most_unknown_test_images_are_caught(finished):
    _, done = finished
    caught = re.findall(r"([\d.]+)% of the unknown images went to a person", done.stdout)
    assert len(caught) == 2
    assert min(map(float, caught)) >= 70


def test_the_classifier_names_what_it_accepts(demo):
    results = read_results(demo / "classifier/results.jsonl")
    right = [Path(row.source).stem.endswith(row.label) for row in results if row.status == "accept"]
    assert np.mean(right) >= 0.9


def test_it_leaves_pictures_and_reports(demo):
    assert any((demo / "classifier/heatmaps").iterdir())
    assert any((demo / "detector/annotated").iterdir())
    for kind in ("classifier", "detector"):
        assert "<html" in (demo / kind / "report.html").read_text(encoding="utf-8")


def follow(page, folder):
    """Give the commands that a tutorial marks with `$`, in order."""
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        if _SERVERS.search(block):
            continue
        for words in commands_in("\n".join(re.findall(r"^\$ (.*)", block, re.MULTILINE))):
            if words[0] == "ood-edge":
                done = ood_edge(*words[1:], cwd=folder)
                assert done.returncode == 0, done.stderr
            else:
                subprocess.run(words, cwd=folder, check=True)


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not on PATH")
def test_the_camera_trap_tutorial_ends_with_each_photo_once(demo):
    follow("camera-traps.md", demo / "classifier")
    table = read_table(demo / "classifier/season.csv")
    times = {row["source"]: row["captured_at"] for row in table}
    assert len(table) == len(times) == 100
    assert times["season/north-ridge/2026-05-20/001_known_circle.jpg"] == "2026-05-01T06:00:00"
    assert times["season/north-ridge/2026-06-20/001_known_circle.jpg"] == "2026-06-01T07:00:00"


def test_the_line_tutorial_ends_with_the_first_verdicts(demo):
    follow("production-lines.md", demo / "classifier")
    table = read_table(demo / "classifier/trial.csv")
    assert len(table) == 50
    assert {row["label"] for row in table if row["verdict"] == "pass"} == {"circle"}
    second = read_results(demo / "classifier/second-trial.jsonl")
    assert {row.label for row in second if row.verdict == "pass"} == {"circle", "square"}
