"""The backend runs against the stand-ins, so it uses only their names and parameters. These tests
check those against NVIDIA's real bindings, which they download.

TensorRT's bindings import against placeholder libraries, so no GPU or TensorRT is needed.
"""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY

SYMBOLS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
createNvOnnxParser_INTERNAL createNvOnnxParserRefitter_INTERNAL getBuilderPluginRegistry
getPluginRegistry getNvOnnxParserVersion initLibNvInferPlugins"""

# The product's own logger and monitor on the real base classes, the names that only the real
# compiler's tests reach, and a builder that cannot start.
REAL_CLASSES = """
import pathlib, tensorrt_bindings as api
from ood_edge.runtime.backends.trt import builder
from ood_edge.runtime.backends.trt import library
trt = library.TensorRt(api)
assert isinstance(builder._progress_monitor(api), api.IProgressMonitor)
for owner, names in {
    api.INetworkDefinition: "add_cast get_layer",
    api.ILayer: "get_input get_output num_inputs num_outputs set_input type",
    api.ITensor: "dtype name",
    api.LayerType: "MATRIX_MULTIPLY SHUFFLE SOFTMAX",
    api.DataType: "FLOAT HALF",
    api.OnnxParser: "get_error num_errors",
    api.IProgressMonitor: "phase_finish phase_start step_complete",
}.items():
    assert set(names.split()) <= set(dir(owner)), owner
trt.logger.log(api.ILogger.Severity.ERROR, "CUDA initialization failure")
try:
    builder.build(trt, pathlib.Path(), 1, pathlib.Path())
except library.BackendError as error:
    print(error)
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("cc"),
        reason="needs x86-64 Linux and a C compiler",
    ),
]


def install(requirement, folder):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            folder,
            requirement,
        ],
        check=True,
    )


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=REPOSITORY, env=environment, text=True
    )


def compare(folder, stand_in, real):
    return python(folder, "-m", "tests.runtime.backends.compare_bindings", stand_in, real)


@pytest.mark.parametrize(
    "requirement",
    [
        "tensorrt-cu12-bindings==10.3.0",
        "tensorrt-cu12-bindings==10.16.1.11",
        "tensorrt-cu13-bindings==11.4.0.106",
    ],
)
def test_tensorrt(tmp_path, requirement):
    install(requirement, tmp_path)
    (tmp_path / "null.c").write_text(
        "".join(f"void *{name}(void) {{ return 0; }}\n" for name in SYMBOLS.split())
    )
    for library in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        name = f"lib{library}.so.{requirement.split('==')[1][:2]}"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "null.c", f"-Wl,-soname,{name}", "-o", name],
            cwd=tmp_path,
            check=True,
        )
    assert compare(tmp_path, "tests.doubles.tensorrt", "tensorrt_bindings") == ""
    assert "could not start its builder: CUDA initialization failure" in python(
        tmp_path, "-c", REAL_CLASSES
    )

    (tmp_path / "wrong.py").write_text(
        "class Builder:\n def build_engine(self): ...\n def create_network(self, x): ..."
    )
    assert len(compare(tmp_path, "wrong", "tensorrt_bindings").splitlines()) == 2


@pytest.mark.parametrize("major", [12, 13])
def test_cuda_bindings(tmp_path, major):
    install(f"cuda-bindings=={major}.*", tmp_path)
    assert str(tmp_path) in python(
        tmp_path, "-c", "import cuda.bindings.driver as d; print(d.__file__)"
    )
    assert compare(tmp_path, "tests.doubles.cuda_driver", "cuda.bindings.driver") == ""
