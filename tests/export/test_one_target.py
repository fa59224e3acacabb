"""A bundle for one target has no float32 graph to fall back on."""

from types import SimpleNamespace

import pytest

from ood_edge.export import ExportOptions, export
from ood_edge.runtime import Bundle, Scorer
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors import loading


@pytest.fixture(scope="module")
def bundles(checkpoint, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    return {
        target: export(
            checkpoint, folder / target, ExportOptions(target), calibrate=photos / "calibrate"
        )
        for target in ("cpu", "gpu")
    }


@pytest.mark.parametrize(("target", "precision"), [("cpu", "int8"), ("gpu", "fp16")])
def test_it_has_one_graph_which_a_cpu_runs(bundles, bundle, photos, target, precision):
    graph = f"{target}/classifier.{precision}.onnx"
    assert [one.file for one in bundles[target].manifest.graphs] == [graph]
    assert len(Bundle.open(bundle).manifest.graphs) == 3
    with Scorer(bundles[target], backend="cpu") as scorer:
        rows = list(scorer.score_many(photos / "test" / "red"))
    assert {(row.graph, row.label) for row in rows} == {(graph, "red")}


def test_a_gpu_passes_over_a_bundle_for_the_cpu(bundles, monkeypatch):
    backends = [SimpleNamespace(name="cuda", target="gpu"), open_backend("cpu")]
    monkeypatch.setattr(loading, "candidate_backends", lambda name: iter(backends))
    with Scorer(bundles["cpu"]) as scorer:
        assert scorer.model.backend.name == "cpu"
    with pytest.raises(BackendError, match=r"for a CPU only.*--target gpu"):
        Scorer(bundles["cpu"], backend="cuda")
