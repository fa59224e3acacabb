"""What the NVIDIA driver says about this machine. Asking is safe when there is none."""

import ctypes
import re
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ood_edge.runtime.errors import BackendError

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
DRIVER_VERSION = Path("/proc/driver/nvidia/version")
PCI_DEVICES = Path("/sys/bus/pci/devices")

_NVIDIA_VENDOR = "0x10de"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_BLOCKING_SYNC = 4  # CUctx_flags


class NoGpu(BackendError):
    """There is neither a driver nor a sign of NVIDIA hardware, so nothing is amiss."""


class OldDriver(BackendError):
    """An installed library was built for a newer CUDA than the driver has."""


@dataclass(frozen=True)
class Gpu:
    """The first GPU; `CUDA_VISIBLE_DEVICES` chooses another."""

    name: str
    capability: str
    memory_bytes: int
    driver: str
    cuda_major: int
    """The newest CUDA that the driver runs."""

    @property
    def slot_count(self) -> int:
        """Two let one compute while the other copies. More fill a large GPU, but take memory."""
        return min(max(round(self.memory_bytes / 2**31), 2), 8)

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability}, {self.driver})"


def l4t_version() -> str | None:
    """A Jetson's system release, such as `36.4.3`."""
    text = TEGRA_RELEASE.read_text() if TEGRA_RELEASE.exists() else ""
    found = re.search(r"R(\d+).*?REVISION: ([\d.]+)", text)
    return f"{found[1]}.{found[2]}" if found else None


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def require_driver(gpu: Gpu, library: str, built_for: str, remedy: str) -> None:
    """`built_for` is the version of CUDA. Within a major version, any driver will do."""
    if (major := int(built_for.split(".")[0])) > gpu.cuda_major:
        raise OldDriver(
            f"{library} needs a driver for CUDA {major}, but this one is for CUDA "
            f"{gpu.cuda_major}. {remedy} Or update the driver."
        )


def sleep_while_waiting() -> None:
    """By default, a thread that waits for the GPU spins on a core that decoding needs.

    All the GPU libraries share the primary context, so this holds for each. Call `probe_gpu`
    first. A refusal costs only speed.
    """
    _load_driver().cuDevicePrimaryCtxSetFlags_v2(0, _BLOCKING_SYNC)


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _has_nvidia_hardware() -> bool:
    """Linux lists a card even with no driver, and even in a container that was not given it."""
    vendors = (file.read_text().strip() for file in PCI_DEVICES.glob("*/vendor"))
    return TEGRA_RELEASE.exists() or _NVIDIA_VENDOR in vendors


def probe_gpu() -> Gpu:
    """Call this before any GPU library: without a driver, TensorRT can crash the process."""
    try:
        driver = _load_driver()
    except OSError as error:
        fault = BackendError if _has_nvidia_hardware() else NoGpu
        raise fault("there is no NVIDIA driver. Install one, or run with --backend cpu.") from error

    def call(name: str, *arguments: object) -> None:
        if code := getattr(driver, name)(*arguments):
            advice = (
                "Add this user to the groups video and render and log in again"
                if l4t_version()
                else "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
            )
            raise BackendError(
                f"the NVIDIA driver finds no usable GPU ({name} gave error {code}). {advice}, "
                "or use --backend cpu."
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
    return Gpu(
        name.value.decode(), capability, memory.value, ", ".join(versions), cuda.value // 1000
    )
