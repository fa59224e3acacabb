"""ONNX Runtime with a pretend CUDA provider. Sessions and I/O binding are the real ones."""

from types import SimpleNamespace

from ood_edge.runtime.backends.ort import import_onnxruntime
from tests.doubles.gpu import GPU, fault

_ort = import_onnxruntime()
_CUDA = "CUDAExecutionProvider"


class _Session(_ort.InferenceSession):
    def __init__(self, path, options, providers):
        super().__init__(path, options, providers=["CPUExecutionProvider"])
        GPU.require(providers[0][0] == _CUDA and providers[0][1]["use_tf32"] == "0", "TF32 is on")
        if fault("no-cudnn"):
            print("EP Error: falling back to the CPU")

    def get_providers(self):
        return [_CUDA] * (not fault("no-cudnn")) + super().get_providers()

    def run(self, *_):
        GPU.require(False, "run without I/O binding")


def _allocate(shape, element_type, device_type, device_id):
    GPU.require(device_type == "cuda", "a bound buffer is not on the GPU")
    return _ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)


ONNXRUNTIME = SimpleNamespace(
    __version__=_ort.__version__,
    SessionOptions=_ort.SessionOptions,
    InferenceSession=_Session,
    OrtValue=SimpleNamespace(ortvalue_from_shape_and_type=_allocate),
    get_available_providers=lambda: [_CUDA, "CPUExecutionProvider"],
    preload_dlls=lambda: print("Failed to load libcudnn.so.9"),
)
