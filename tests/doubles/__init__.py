"""Stand-ins for the GPU libraries, so that the backends' own code runs with no GPU."""

import sys


def install(set_item, set_attribute):
    from ood_edge.runtime.backends import nvidia, ort_cuda
    from tests.doubles import cuda_driver, gpu, pycuda_driver, tensorrt
    from tests.doubles.ort_cuda import ONNXRUNTIME

    set_item(sys.modules, "tensorrt", None if gpu.fault("no-tensorrt") else tensorrt)
    set_item(sys.modules, "cuda.bindings.driver", cuda_driver)
    set_item(sys.modules, "cuda.bindings.runtime", None)  # PyTorch would import it.
    set_item(sys.modules, "pycuda.driver", pycuda_driver)
    set_attribute(nvidia, "_load_driver", gpu.Driver)
    set_attribute(ort_cuda, "import_onnxruntime", lambda: ONNXRUNTIME)
    if gpu.fault("no-onnxruntime"):  # As on a Jetson. The stand-ins have their own reference.
        set_item(sys.modules, "onnxruntime", None)
