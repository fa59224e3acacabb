"""The README's first command, with the real backbones, which it downloads."""

from pathlib import Path

import numpy as np
import pytest

from ood_edge.runtime import read_results
from tests.support import ood_edge

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = ood_edge("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "ood-edge-demo"


@pytest.mark.parametrize("kind", ["classifier", "detector"])
def test_known_shapes_are_accepted_and_unknown_ones_go_to_review(demo, kind):
    accepted = {"known": [], "unknown": []}
    for row in read_results(demo / kind / "results.jsonl"):
        assert row.status != "error", row.error
        accepted["unknown" if "unknown" in row.source else "known"].append(row.status == "accept")
    assert np.mean(accepted["known"]) >= 0.8
    assert np.mean(accepted["unknown"]) <= 0.3


def test_the_classifier_names_what_it_accepts(demo):
    results = read_results(demo / "classifier/results.jsonl")
    right = [Path(row.source).stem.endswith(row.label) for row in results if row.status == "accept"]
    assert np.mean(right) >= 0.9


def test_it_leaves_pictures_and_a_report(demo):
    assert any((demo / "classifier/heatmaps").iterdir())
    assert any((demo / "detector/annotated").iterdir())
    assert "<html" in (demo / "classifier/report.html").read_text(encoding="utf-8")
