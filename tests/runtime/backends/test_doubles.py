"""The stand-in GPU is only worth having if it fails on what a real one would."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from ood_edge.runtime import Bundle
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.backends.nvidia import probe_gpu
from ood_edge.runtime.backends.trt.device import open_device
from ood_edge.runtime.backends.trt.library import import_tensorrt
from tests.doubles.gpu import Misuse


@pytest.fixture(params=["cuda-bindings", "pycuda"])
def rig(request, fake_gpu, bundle, monkeypatch):
    """The CAE's engine, a context and a stream, used by hand."""
    monkeypatch.setenv("OOD_EDGE_GPU_MEMORY", request.param)
    checksum = Bundle.open(bundle).manifest.checksums["cae.onnx"]
    plan = open_backend("tensorrt").engines.get(bundle / "cae.onnx", checksum).plan
    trt, (_, device) = import_tensorrt(probe_gpu()), open_device(probe_gpu())
    with device.active():
        runtime = trt.api.Runtime(trt.logger)
        engine = runtime.deserialize_cuda_engine(plan)
        yield SimpleNamespace(
            gpu=fake_gpu, context=engine.create_execution_context(), stream=device.new_stream()
        )
    fake_gpu.reset()


def enqueue(rig, dtype=np.float32, shape=(1, 4, 4)):
    buffers = {
        "attention": rig.stream.allocate(shape, np.dtype(dtype)),
        "score": rig.stream.allocate((1,), np.dtype("f4")),
    }
    for name, buffer in buffers.items():
        rig.context.set_tensor_address(name, buffer.address)
    buffers["attention"].host[...] = 1
    rig.stream.upload(buffers["attention"])
    rig.context.execute_async_v3(rig.stream.handle)
    rig.stream.download(buffers["score"])
    return buffers


def test_a_read_before_synchronising_and_a_leak_show(rig):
    score = enqueue(rig)["score"].host
    assert np.isnan(score).all()
    rig.stream.synchronize()
    assert np.isfinite(score).all()
    assert {"device memory", "pinned memory", "streams", "ICudaEngine"} <= set(rig.gpu.leaks())


def test_misuse_is_caught(rig):
    def fails(cause):
        for pending in rig.gpu.streams.values():
            with pytest.raises(Misuse, match=cause):
                rig.stream.synchronize()
            pending.clear()
        rig.context._state["busy"] = False

    with pytest.raises(Misuse, match="unset address"):
        rig.context.execute_async_v3(rig.stream.handle)
    enqueue(rig, dtype=np.float16)
    fails("wrong size")
    enqueue(rig, shape=(1, 4, 5))
    fails("wrong size")
    enqueue(rig)["attention"].host[...] = 2
    fails("overwritten before synchronising")
    rig.gpu.free(rig.gpu.memory, enqueue(rig)["score"].address)
    fails("freed")
    with pytest.raises(Misuse, match="default stream"):
        rig.context.execute_async_v3(0)
    other = threading.Thread(target=pytest.raises, args=(Misuse, rig.stream.synchronize))
    other.start()
    other.join()
    assert "wrong context" in rig.gpu.misuses[-1]
