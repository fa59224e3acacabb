"""`check` and `bench`, on the stand-in GPU."""

import json

import pytest

from ood_edge.runtime import Bundle
from tests.support import ood_edge

pytestmark = pytest.mark.usefixtures("fake_gpu")


def check(bundle, photos, report):
    done = ood_edge("check", bundle, photos / "test/red", "--seconds", 0, "-o", report)
    return done, json.loads(report.read_text())


@pytest.mark.slow
def test_a_sound_machine_passes_and_its_report_is_private(
    bundle, photos, private_cache, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(private_cache.parent))
    done, report = check(bundle, photos, tmp_path / "report.json")
    assert (done.returncode, report["problems"]) == (0, [])
    assert done.stdout.endswith("correctly on: tensorrt, cuda, cpu.\n")
    assert len(report["graphs"]) == 6
    assert all(0 <= graph["probe_error"] <= 1 for graph in report["graphs"])
    assert "WARNING: Tactic skipped" in report["graphs"][0]["build_log"]
    for comparison in report["comparisons"][:2]:
        assert (comparison["images"], comparison["changed_by_company"]) == (40, 0)
        assert comparison["statuses_unlike_cpu"] <= 2
    timed = [t["backend"] for t in report["timings"] if not t["plain"] and t["images_per_s"]]
    assert timed == ["tensorrt", "cuda", "cpu"]
    text = json.dumps(report)
    assert f"~/{private_cache.name}" in text
    assert not [word for word in ("IMG_", '"red"', str(private_cache.parent)) if word in text]


@pytest.mark.slow
def test_a_wrong_engine_fails_and_the_rest_is_still_reported(bundle, photos, tmp_path, monkeypatch):
    tolerances = Bundle.open(bundle).graphs_for("gpu")[0].tolerances
    monkeypatch.setenv("FAKE_GPU_SCORE_ERROR", str(100 * max(tolerances.values())))
    monkeypatch.setenv("FAKE_GPU_FAULT", "no-cudnn")
    done, report = check(bundle, photos, tmp_path / "report.json")
    assert done.returncode == 1
    (problem,) = report["problems"]
    assert problem.startswith("gpu/classifier.fp16.onnx on tensorrt: ")
    assert f"Problem: {problem}" in done.stdout
    assert [graph["error"] is None for graph in report["graphs"]] == [False, True, True, True]
    assert [comparison["backend"] for comparison in report["comparisons"]] == ["cpu"]


def test_a_report_never_replaces_a_file_or_lands_in_an_input(bundle_copy):
    for report, cause in ((bundle_copy / "a.json", "inside the input"), (__file__, "exists")):
        assert cause in ood_edge("check", bundle_copy, "-o", report).stderr
