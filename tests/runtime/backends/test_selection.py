"""Which backend is used, and what happens when one is missing or fails while running."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ood_edge.runtime import BackendError, Scorer
from ood_edge.runtime.backends import candidate_backends, nvidia, open_backend
from ood_edge.runtime.parallel import MAX_DEFAULT_WORKERS
from tests.boxed import draw_frames
from tests.support import ood_edge, rows

IMAGE = np.zeros((60, 60, 3), np.uint8)


@pytest.mark.parametrize(
    ("faults", "used", "said"),
    [
        ("", "tensorrt", "Using gpu/"),
        ("no-tensorrt", "cuda", "TensorRT cannot be imported"),
        ("no-tensorrt,no-cudnn", "cpu", "cannot start its CUDAExecutionProvider"),
        ("no-device", "cpu", "finds no usable GPU"),
    ],
)
def test_auto_takes_the_fastest_that_works_and_says_why(
    bundle, photos, fake_gpu, monkeypatch, faults, used, said
):
    monkeypatch.setenv("FAKE_GPU_FAULT", faults)
    done = ood_edge("run", bundle, photos / "unknown")
    assert {row["backend"] for row in rows(done.stdout)} == {used}
    assert said in done.stderr


@pytest.mark.parametrize("name", ["tensorrt", "cuda"])
def test_without_a_driver_a_named_backend_stops_before_its_library_is_imported(
    bundle, no_gpu, monkeypatch, name
):
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    monkeypatch.setattr("ood_edge.runtime.backends.trt.backend.import_tensorrt", pytest.fail)
    with pytest.raises(
        BackendError, match=f"{name} backend is unavailable.*no NVIDIA driver.*--backend cpu"
    ):
        Scorer(bundle, backend=name)


@pytest.mark.parametrize(
    ("vendor", "is_jetson", "said"),
    [("0x8086", False, False), ("0x10de", False, True), ("0x8086", True, True)],
)
def test_a_missing_driver_is_only_mentioned_where_there_is_a_gpu(
    no_gpu, monkeypatch, tmp_path, caplog, vendor, is_jetson, said
):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/vendor").write_text(f"{vendor}\n")
    if is_jetson:
        (tmp_path / "release").touch()
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(nvidia, "TEGRA_RELEASE", tmp_path / "release")
    with caplog.at_level(logging.INFO, "ood_edge"):
        assert next(candidate_backends("auto")).name == "cpu"
    assert ("Not using tensorrt or cuda: there is no NVIDIA driver" in caplog.text) == said


def test_the_real_onnx_runtime_is_caught_falling_back_to_the_cpu(monkeypatch, capfd):
    from tests.doubles.gpu import Driver

    try:
        nvidia.probe_gpu()
        pytest.skip("this machine has a GPU")
    except BackendError:
        monkeypatch.setattr(nvidia, "_load_driver", Driver)
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: None)
    with pytest.raises(BackendError, match="CUDA"):
        open_backend("cuda")
    assert capfd.readouterr().out == ""


def test_an_old_tensorrt_and_a_missing_memory_library_give_remedies(fake_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["tensorrt"], "__version__", "8.6.2")
        with pytest.raises(BackendError, match=r"8\.6\.2 is too old"):
            open_backend("tensorrt")
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert open_backend("tensorrt").memory_library == "pycuda"
    monkeypatch.setenv("OOD_EDGE_GPU_MEMORY", "cuda-bindings")
    with pytest.raises(BackendError, match="pip install 'cuda-bindings==13"):
        open_backend("tensorrt")


@pytest.mark.parametrize(
    ("backend", "obstacle"), [("tensorrt", "capture"), ("cuda", "capture"), ("cuda", "cpu-node")]
)
def test_cuda_graphs_are_replayed_where_they_can_be_captured(
    bundle, fake_gpu, monkeypatch, backend, obstacle
):
    scores, replays = [], []
    for faults in (obstacle, ""):
        monkeypatch.setenv("FAKE_GPU_FAULT", faults)
        with Scorer(bundle, backend=backend) as scorer:
            scores.append(scorer.score(IMAGE).ood_score)
        replays.append(fake_gpu.replays)
    assert scores[0] == scores[1]
    assert replays[0] == 0 < replays[1]


@pytest.mark.parametrize("memory", ["cuda-bindings", "pycuda"])
def test_gpu_faults_stop_the_run_and_leak_nothing(bundle, fake_gpu, monkeypatch, memory):
    monkeypatch.setenv("OOD_EDGE_GPU_MEMORY", memory)
    for fault, message in (
        ("allocation", "GPU is out of memory"),
        ("enqueue", "run the engine: .*Cask"),
    ):
        monkeypatch.setenv("FAKE_GPU_FAULT", fault)
        with pytest.raises(BackendError, match=message):
            Scorer(bundle, backend="tensorrt")
        assert fake_gpu.leaks() == []
    monkeypatch.delenv("FAKE_GPU_FAULT")
    with Scorer(bundle, backend="tensorrt") as scorer:
        monkeypatch.setenv("FAKE_GPU_FAULT", "launch")
        with pytest.raises(BackendError, match="CUDA failed"):
            list(scorer.score_many([IMAGE] * 9))


def test_a_model_can_be_loaded_on_cuda_while_another_is_scoring(bundle, fake_gpu):
    with Scorer(bundle, backend="cuda") as first, ThreadPoolExecutor(3) as pool:
        loading = pool.submit(Scorer, bundle, backend="cuda")
        scores = set()
        while not (scores and loading.done()):
            scores |= {result.ood_score for result in pool.map(first.score, [IMAGE] * 4)}
        with loading.result() as second:
            assert scores == {second.score(IMAGE).ood_score}


def test_a_frames_crops_are_on_the_gpu_together(pair_bundle, bundle, fake_gpu):
    with Scorer(pair_bundle, classifier=bundle, backend="tensorrt") as scorer:
        for pixels, _ in draw_frames(("green", "red"), 20, seed=40):
            fake_gpu.most_at_once = 0
            boxes = scorer.score(pixels).detections
            assert fake_gpu.most_at_once == min(max(len(boxes), 1), 4)
            if len(boxes) > 1:
                return
    pytest.fail("no frame had two boxes")


def test_with_a_gpu_there_are_threads_to_wait_for_it_besides_those_that_decode(bundle, fake_gpu):
    with Scorer(bundle, backend="cpu") as on_cpu, Scorer(bundle, backend="cuda") as on_gpu:
        assert on_gpu.workers == min(on_cpu.workers + 4, MAX_DEFAULT_WORKERS)


def test_a_scorer_that_is_dropped_frees_the_gpu(bundle, fake_gpu):
    scorer = Scorer(bundle, backend="tensorrt")
    assert fake_gpu.leaks()
    del scorer
    assert not fake_gpu.leaks()
