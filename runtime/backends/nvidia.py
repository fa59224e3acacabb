"""What the NVIDIA driver says about this machine. Asking is safe when there is none."""

import ctypes
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ood_edge.runtime.errors import BackendError

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
DRIVER_VERSION = Path("/proc/driver/nvidia/version")

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    """The first GPU; `CUDA_VISIBLE_DEVICES` chooses another."""

    name: str
    capability: str
    memory_bytes: int
    driver: str

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability}, {self.driver})"


def l4t_version() -> str | None:
    """A Jetson's system release, such as `36.4.3`."""
    text = TEGRA_RELEASE.read_text() if TEGRA_RELEASE.exists() else ""
    found = re.search(r"R(\d+).*?REVISION: ([\d.]+)", text)
    return f"{found[1]}.{found[2]}" if found else None


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def probe_gpu() -> Gpu:
    """Call this before any GPU library: without a driver, TensorRT can crash the process."""
    try:
        driver = _load_driver()
    except OSError as error:
        raise BackendError(
            "there is no NVIDIA driver. Install one, or run with --backend cpu."
        ) from error

    def call(name: str, *arguments: object) -> None:
        if code := getattr(driver, name)(*arguments):
            raise BackendError(
                f"the NVIDIA driver finds no usable GPU ({name} gave error {code}). Check "
                "`nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --backend cpu."
            )

    device, cuda, major, minor = (ctypes.c_int() for _ in range(4))
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.pointer(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetAttribute", ctypes.pointer(major), _CAPABILITY_MAJOR, device)
    call("cuDeviceGetAttribute", ctypes.pointer(minor), _CAPABILITY_MINOR, device)
    call("cuDeviceTotalMem_v2", ctypes.pointer(memory), device)
    call("cuDriverGetVersion", ctypes.pointer(cuda))
    versions = [f"CUDA {cuda.value // 1000}.{cuda.value % 1000 // 10}"]
    banner = DRIVER_VERSION.read_text() if DRIVER_VERSION.exists() else ""
    if l4t := l4t_version():
        versions.append(f"L4T {l4t}")
    elif found := re.search(r"\d{3}\.[\d.]+", banner):
        versions.append(f"driver {found[0]}")
    capability = f"{major.value}.{minor.value}"
    return Gpu(name.value.decode(), capability, memory.value, ", ".join(versions))
