"""What `doctor` advises, on machines that are set up wrongly in the usual ways."""

import platform
import sys

import pytest

from ood_edge.runtime.backends import nvidia, ort
from ood_edge.runtime.backends.trt import library
from ood_edge.runtime.device import doctor

pytestmark = pytest.mark.usefixtures("fake_gpu")


def examine():
    return {one.name: (one.state, one.detail) for one in doctor.examine()}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a package look installed, ahead of any that is."""
    monkeypatch.syspath_prepend(tmp_path)

    def add(name, version):
        folder = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")

    return add


@pytest.fixture
def jetson(tmp_path, monkeypatch):
    (tmp_path / "release").write_text("# R36 (release), REVISION: 4.3, GCID: 38968081")
    (tmp_path / "modes").write_text(
        "< POWER_MODEL ID=0 NAME=15W >\nGPU MAX_FREQ 1\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >\n"
    )
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\nprintf 'NV Power Mode: 15W\\n0\\n'")
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setattr(nvidia, "TEGRA_RELEASE", tmp_path / "release")
    monkeypatch.setattr(doctor, "POWER_MODES", tmp_path / "modes")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("FAKE_GPU_FAULT", "no-cudnn")


def test_wheels_for_cuda_13_on_an_older_driver(install, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_VERSION", "12060")
    install("tensorrt-cu13-libs", "11.4.0")
    found = examine()
    assert found["backend tensorrt"][0] == found["backend cuda"][0] == "problem"
    assert "pip install '.[tensorrt-cu12]'" in found["backend tensorrt"][1]
    assert "'onnxruntime-gpu[cuda,cudnn]<1.27'" in found["backend cuda"][1]


def test_one_gpu_backend_is_enough(install, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_VERSION", "12060")
    install("cuda-bindings", "13.0.1")
    found = examine()
    assert found["backend tensorrt"][1].endswith("with pycuda")
    assert found["backend cuda"][0] == "absent"
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    monkeypatch.setenv("OOD_EDGE_GPU_MEMORY", "cuda-bindings")
    state, advice = examine()["backend tensorrt"]
    assert state == "problem"
    assert "pip install 'cuda-bindings==12.*'" in advice


@pytest.mark.parametrize(("cuda", "extra"), [("12080", "tensorrt-cu12"), ("13010", "tensorrt")])
def test_the_extra_that_is_named_suits_the_driver(monkeypatch, cuda, extra):
    monkeypatch.setenv("FAKE_CUDA_VERSION", cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    state, advice = examine()["backend tensorrt"]
    assert state == "absent"
    assert f"'.[{extra}]'" in advice


def test_a_jetson_in_order(jetson):
    found = examine()
    assert found["JetPack"] == ("ok", "L4T 36.4.3")
    assert found["backend tensorrt"][0] == "ok"
    assert found["power mode"][1].startswith("NV Power Mode: 15W")
    assert "MAXN_SUPER: `sudo nvpmodel -m 2`" in found["power mode"][1]


def test_an_old_jetpack_and_two_onnx_runtimes(jetson, install):
    nvidia.TEGRA_RELEASE.write_text("# R35 (release), REVISION: 4.1, GCID: 33958178")
    install("onnxruntime", "1.23.2")
    install("onnxruntime-gpu", "1.23.0")
    found = examine()
    assert found["JetPack"][0] == found["ONNX Runtime"][0] == "problem"
    assert "overwrite each other" in found["ONNX Runtime"][1]


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (ModuleNotFoundError("No module named 'tensorrt'"), "--system-site-packages"),
        (ImportError("libnvdla_compiler.so: cannot open"), "install nvidia-l4t-dla-compiler"),
        (ImportError("libcudla.so.1: cannot open"), "missing. Run `sudo apt install nvidia-jet"),
    ],
)
def test_each_reason_that_jetpacks_tensorrt_does_not_import(jetson, monkeypatch, error, remedy):
    def fail(name):
        raise error

    monkeypatch.setattr(library, "import_module", fail)
    state, advice = examine()["backend tensorrt"]
    assert state == "problem"
    assert remedy in advice


def test_a_jetson_user_who_may_not_use_the_gpu(jetson, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_FAULT", "no-device")
    state, advice = examine()["GPU"]
    assert state == "problem"
    assert "groups video and render" in advice


@pytest.mark.parametrize(("offline", "state"), [("4-7\n", "absent"), ("\n", "ok")])
def test_an_onnx_runtime_that_aborts_with_cores_off_is_not_loaded(
    jetson, tmp_path, monkeypatch, request, offline, state
):
    (tmp_path / "offline").write_text(offline)
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(ort, "OFFLINE_CORES", tmp_path / "offline")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    ort._crashes_with_cores_off.cache_clear()
    request.addfinalizer(ort._crashes_with_cores_off.cache_clear)
    found = examine()
    assert found["backend cpu"][0] == found["ONNX Runtime"][0] == state
    assert found["backend tensorrt"][0] == "ok"
