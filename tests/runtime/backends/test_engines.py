"""Building, caching and checking engines, and every way for that to go wrong."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import BackendError, Bundle, Scorer
from ood_edge.runtime.device.engines import build_engines
from tests.in_process import ood_edge_here
from tests.support import COMMAND, ood_edge, rows

pytestmark = pytest.mark.usefixtures("fake_gpu")

FP16 = "gpu/classifier.fp16.onnx"


def start(bundle, backend="tensorrt"):
    """The backend and graph that a run would use."""
    with Scorer(bundle, backend=backend) as scorer:
        return scorer.model.backend.name, scorer.model.graph.file


def cached(cache):
    return sorted(path.suffix for path in (cache / "engines").iterdir() if path.name != "lock")


def tolerance(bundle):
    opened = Bundle.open(bundle)
    return opened.graphs_for("gpu")[0].tolerances[f"score {opened.model.default_score}"]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("version", ["10.3.0", "11.4.0.106"])
def test_tensorrt_alone_builds_once_and_gives_the_cpus_answers(
    bundle, photos, scorer, fake_gpu, monkeypatch, version
):
    monkeypatch.setenv("FAKE_GPU_FAULT", "no-onnxruntime")
    monkeypatch.setenv("FAKE_TENSORRT_VERSION", version)
    first, second = (
        ood_edge("run", bundle, photos / "test/red", photos / "unknown") for _ in range(2)
    )
    assert "Computing costs, step 1 of 2" in first.stderr
    assert "Checking" in first.stderr
    assert "Checking" not in second.stderr
    assert f"Using {FP16} on tensorrt: TensorRT {version} on Fake Orin" in second.stderr
    assert len(fake_gpu.builds()) == 1
    expected = [
        result.ood_score for result in scorer.score_many([photos / "test/red", photos / "unknown"])
    ]
    assert [row["ood_score"] for row in rows(second.stdout)] == pytest.approx(
        expected, rel=0.1, abs=0.3
    )


def test_engine_builds_every_graph_privately_and_calibration_rebuilds_nothing(
    bundle_copy, fake_gpu, private_cache
):
    paths = dict(line.split() for line in ood_edge("engine", bundle_copy).stdout.splitlines())
    assert paths.keys() == {FP16, "cae.onnx", "cpu/classifier.fp32.onnx"}
    assert all(Path(path).is_file() for path in paths.values())
    assert (private_cache / "engines").stat().st_mode & 0o777 == 0o700
    calibrate(bundle_copy, options=CalibrationOptions(review_rate=0.2, score="cae"))
    start(bundle_copy)
    # The two CAE files are one graph, and each build starts from the timings of the one before.
    assert [build.split(" ")[1] for build in fake_gpu.builds()] == ["", "timings+", "timings++"]


@pytest.mark.slow
def test_export_can_build_the_engines_too(checkpoint, tmp_path, capfd):
    options = ("--target", "gpu", "--precision", "int8", "--tensorrt")
    printed = ood_edge_here("export", checkpoint, "-o", tmp_path / "b", *options)
    engines = dict(line.split() for line in printed.splitlines())
    assert len(engines) == 2
    assert Path(engines["gpu/classifier.int8.onnx"]).is_file()
    assert "gpu/classifier.int8.onnx passes the probe check" in capfd.readouterr().err


def test_two_processes_starting_together_build_once(bundle, photos, fake_gpu, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_FAULT", "slow")
    command = [*COMMAND, "run", bundle, photos / "unknown", "--backend", "tensorrt"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert [len(rows(process.communicate()[0])) for process in processes] == [20, 20]
    assert len(fake_gpu.builds()) == 1


@pytest.mark.parametrize(
    "change", ["cut off", "no note", "another GPU", "foreign", "shared folder", "rejected"]
)
def test_an_engine_in_doubt_is_rebuilt_never_loaded(
    bundle, fake_gpu, private_cache, monkeypatch, change
):
    start(bundle)
    (engine,) = private_cache.glob("engines/*.engine")
    if change == "cut off":
        engine.write_bytes(engine.read_bytes()[:-100])
        next(private_cache.glob("engines/*.timings")).write_bytes(b"junk")
    elif change == "no note":
        engine.with_suffix(".json").unlink()
    elif change == "shared folder":
        engine.parent.chmod(0o777)
    elif change == "rejected":
        monkeypatch.setenv("FAKE_GPU_REJECTS", engine.read_bytes()[:32].hex())
    else:
        monkeypatch.setenv("FAKE_GPU_NAME", "Fake Thor")
    if change == "foreign":
        start(bundle)
        (own,) = set(private_cache.glob("engines/*.engine")) - {engine}
        for suffix in (".engine", ".json"):
            shutil.copy(engine.with_suffix(suffix), own.with_suffix(suffix))
    before = len(fake_gpu.builds())
    assert start(bundle) == ("tensorrt", FP16)
    assert len(fake_gpu.builds()) == before + 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("build-memory", "OutOfMemory.*free memory"),
        ("killed", "killed, most likely for lack of memory"),
        ("crash", "crashed"),
    ],
)
def test_a_failed_build_is_explained_and_remembered(
    bundle, fake_gpu, private_cache, monkeypatch, caplog, fault, message
):
    monkeypatch.setenv("FAKE_GPU_FAULT", fault)
    with pytest.raises(BackendError, match=message):
        start(bundle)
    assert start(bundle, "auto") == ("cuda", FP16)
    assert f"Not using {FP16} on tensorrt" in caplog.text
    assert cached(private_cache) == [".failure", ".failure", ".log", ".log"]
    assert "WARNING: Tactic skipped" in next(private_cache.glob("engines/*.log")).read_text()
    with pytest.raises(BackendError, match=f"{message}.*an earlier build"):
        start(bundle)
    assert len(fake_gpu.builds()) == 2  # The FP16 graph and the float32 one, once each.


@pytest.mark.parametrize("days", [0, 1.1, -1.1])
def test_a_failed_build_is_repeated_on_request_or_on_another_day(
    bundle, private_cache, monkeypatch, days
):
    monkeypatch.setenv("FAKE_GPU_FAULT", "killed")
    with pytest.raises(BackendError, match="killed"):
        start(bundle)
    monkeypatch.delenv("FAKE_GPU_FAULT")
    if days:
        then = time.time() - days * 24 * 3600
        os.utime(next(private_cache.glob("engines/*.failure")), (then, then))
    else:
        build_engines(bundle)
    assert start(bundle) == ("tensorrt", FP16)
    assert ".failure" not in cached(private_cache)


def test_killing_a_run_ends_its_builder_and_the_next_run_recovers(
    bundle, fake_gpu, private_cache, monkeypatch
):
    monkeypatch.setenv("FAKE_GPU_FAULT", "hang")
    process = subprocess.Popen([*COMMAND, "engine", bundle])
    wait_for(fake_gpu.builds)
    process.kill()
    process.wait()
    status = Path("/proc", fake_gpu.builds()[0].split()[0], "stat")
    wait_for(lambda: not status.exists() or ") Z" in status.read_text())
    monkeypatch.delenv("FAKE_GPU_FAULT")
    assert start(bundle) == ("tensorrt", FP16)
    assert cached(private_cache) == [".engine", ".json", ".log", ".timings"]


def test_a_wrong_engine_never_scores_and_cannot_be_calibrated_away(
    bundle_copy, photos, monkeypatch
):
    monkeypatch.setenv("FAKE_GPU_SCORE_ERROR", str(100 * tolerance(bundle_copy)))
    before = (bundle_copy / "calibration.json").read_bytes()
    for attempt in (start, build_engines):
        with pytest.raises(BackendError, match=r"does not reproduce.*--backend tensorrt"):
            attempt(bundle_copy)
    assert start(bundle_copy, "auto") == ("tensorrt", "cpu/classifier.fp32.onnx")
    with pytest.raises(BackendError, match="far beyond rounding"):
        calibrate(bundle_copy, photos / "calibrate", CalibrationOptions(backend="tensorrt"))
    assert (bundle_copy / "calibration.json").read_bytes() == before
    monkeypatch.delenv("FAKE_GPU_SCORE_ERROR")
    build_engines(bundle_copy, rebuild=True)
    assert start(bundle_copy, "auto") == ("tensorrt", FP16)


def test_wrong_fp16_attention_costs_only_the_attention(bundle, fake_gpu, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_SCORE_ERROR", str(100 * tolerance(bundle)))
    monkeypatch.setenv("FAKE_GPU_FAULT", "attention")
    for backend in ("tensorrt", "auto"):
        with Scorer(bundle, backend=backend) as scorer:
            assert scorer.model.graph.file == FP16
            assert scorer.model.backend.details.endswith("with float32 attention")
    assert len(fake_gpu.builds()) == 2


def test_calibrating_on_the_device_absorbs_a_small_shift(
    bundle_copy, photos, monkeypatch, private_cache
):
    shift = 3 * tolerance(bundle_copy)
    monkeypatch.setenv("FAKE_GPU_SCORE_ERROR", str(shift))
    with pytest.raises(BackendError, match="does not reproduce"):
        start(bundle_copy)
    calibration = calibrate(
        bundle_copy, photos / "calibrate", CalibrationOptions(backend="tensorrt")
    )
    thresholds = {r.backend: r.threshold for r in calibration.records if r.graph == FP16}
    assert thresholds["tensorrt"] - thresholds["cpu"] == pytest.approx(shift, rel=0.01)
    assert start(bundle_copy) == ("tensorrt", FP16)
    assert start(bundle_copy, "cpu") == ("cpu", "cpu/classifier.int8.onnx")
    # That record vouches for one build only: the next is checked again.
    monkeypatch.setenv("FAKE_GPU_SCORE_ERROR", str(10 * shift))
    shutil.rmtree(private_cache / "engines")
    with pytest.raises(BackendError, match="does not reproduce"):
        start(bundle_copy)
