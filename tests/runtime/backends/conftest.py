import os

import pytest

from ood_edge.runtime.backends.trt import cuda_bindings_device, library, pycuda_device
from tests.support import REPOSITORY


def forget_libraries():
    for opened in (
        library.import_tensorrt,
        cuda_bindings_device.open_device,
        pycuda_device.open_device,
    ):
        opened.cache_clear()


@pytest.fixture
def fake_gpu(monkeypatch, tmp_path_factory):
    """The stand-in GPU, here and in child processes. Any misuse or leak fails the test."""
    from tests import doubles
    from tests.doubles.gpu import GPU

    builds = tmp_path_factory.mktemp("gpu") / "builds"
    builds.touch()
    GPU.reset()
    GPU.builds = lambda: builds.read_text().splitlines()
    monkeypatch.setenv("FAKE_GPU_BUILDS", str(builds))
    for folder in (REPOSITORY, REPOSITORY / "tests/doubles/site"):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    doubles.install(monkeypatch.setitem, monkeypatch.setattr)
    forget_libraries()
    yield GPU
    forget_libraries()
    assert GPU.misuses + GPU.leaks() == []
