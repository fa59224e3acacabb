"""What every backend must do. On a device with no PyTorch:

pytest tests/runtime/backends -m gpu --bundle BUNDLE
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ood_edge.runtime import BackendError, Bundle, Scorer
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.bundle.probes import probe_failures, probe_image
from ood_edge.runtime.predictors.model import Model

GPU_BACKENDS = ["tensorrt/cuda-bindings", "tensorrt/pycuda", "cuda"]
FIXTURES = {
    "classifier": "bundle",
    "detector": "detector_bundle",
    "good_parts": "good_parts_bundle",
}


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """One cache for all these tests, since a real build takes minutes."""
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(
    params=[
        "cpu",
        *(f"fake {name}" for name in GPU_BACKENDS),
        *(pytest.param(f"real {name}", marks=pytest.mark.gpu) for name in GPU_BACKENDS),
    ]
)
def backend(request, monkeypatch, engines):
    kind, _, name = request.param.rpartition(" ")
    name, _, memory = name.partition("/")
    monkeypatch.setenv("OOD_EDGE_CACHE", str(engines))
    monkeypatch.setenv("OOD_EDGE_GPU_MEMORY", memory)
    if kind == "fake":
        request.getfixturevalue("fake_gpu")
    try:
        return open_backend(name)
    except BackendError as error:
        if kind != "real":
            raise
        pytest.skip(str(error))


@pytest.fixture(
    params=["classifier", "detector", pytest.param("good_parts", marks=pytest.mark.slow)]
)
def opened(request, backend):
    fixture = FIXTURES[request.param]
    bundle = Bundle.open(request.config.getoption("--bundle") or request.getfixturevalue(fixture))
    if bundle.model.kind != request.param:
        pytest.skip(f"--bundle is not a {request.param}")
    return bundle


@pytest.fixture
def session(opened, backend):
    file = opened.graphs_for(backend.target)[0].file
    loaded = backend.load(opened.path / file, opened.manifest.checksums[file])
    yield loaded
    loaded.close()


def images(opened, count):
    width, height = opened.model.preprocessing.size_wh
    return [probe_image(n, max(width, height))[None, :height, :width].copy() for n in range(count)]


def test_both_graphs_and_every_score_match_the_export(opened, backend):
    """The ViT with its attention map and CAE; the detector with its prototypes and flow."""
    for graph in opened.graphs_for(backend.target):
        with Model(opened, graph, backend) as model:
            actual = model.probes()
        expected = opened.exported_probes(graph)
        for score in model.predictor.score_names(opened.model):
            assert not probe_failures(graph, expected, actual, score), graph.file
        # The check can fail: the answers to other images do not pass it.
        assert probe_failures(
            graph, expected, {name: rows[::-1] for name, rows in actual.items()}, "cae"
        )


def test_outputs_belong_to_the_caller_and_threads_do_not_mix(opened, session):
    inputs = images(opened, 12)
    one_by_one = [session.run(image) for image in inputs]
    assert len({outputs["features"].tobytes() for outputs in one_by_one}) == 12
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(session.run, inputs * 4))
    for first, second in zip(one_by_one * 4, together, strict=True):
        assert first.keys() == second.keys()
        for name in first:
            assert second[name].dtype == np.float32
            np.testing.assert_allclose(second[name], first[name], rtol=1e-4, atol=1e-6)


def test_a_batch_gives_each_image_exactly_what_it_gets_alone(opened, session):
    inputs = images(opened, 11)
    alone = [session.run(image) for image in inputs]
    orders = [[], [3], list(range(11)), [10, 2, 2, 7, 0], list(range(11))[::-1]]
    with ThreadPoolExecutor(3) as pool:
        batches = pool.map(session.run_many, [[inputs[n] for n in order] for order in orders])
        for order, batch in zip(orders, batches, strict=True):
            np.testing.assert_equal(batch, [alone[n] for n in order])


@pytest.mark.parametrize(
    "spoil", [lambda a: a.astype(np.float32), lambda a: a[:, :1]], ids=["dtype", "shape"]
)
def test_a_wrong_input_is_refused_and_does_no_harm(opened, session, spoil):
    (image,) = images(opened, 1)
    before = session.run(image)["features"]
    with pytest.raises(BackendError):
        session.run_many([image, spoil(image), image])
    np.testing.assert_allclose(session.run(image)["features"], before, rtol=1e-4)


def test_closing_is_final_and_harmless_twice(opened, session):
    session.close()
    session.close()
    with pytest.raises(BackendError, match="closed"):
        session.run(images(opened, 1)[0])


def test_the_calibration_made_on_a_cpu_holds(opened, backend):
    with Scorer(opened, backend=backend.name) as scorer:
        result = scorer.score(images(opened, 1)[0][0])
    assert (result.backend, result.graph) == (
        backend.name,
        opened.graphs_for(backend.target)[0].file,
    )
    assert np.isfinite(result.ood_score)
