"""What this machine can do."""

import platform
import subprocess
from importlib import metadata
from typing import Literal

import msgspec

from ood_edge.runtime.backends import BACKENDS, open_backend
from ood_edge.runtime.backends.nvidia import l4t_version, probe_gpu
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import usable_cores
from ood_edge.runtime.storage import cache_dir, require_writable

_OLDEST_L4T = (36, 4)  # JetPack 6.1
_ORT_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
_TRAINING_PACKAGES = ("torch", "timm", "onnx", "onnxscript", "scikit-learn")


class Diagnosis(msgspec.Struct, frozen=True):
    name: str
    state: Literal["ok", "absent", "problem"]
    """`absent` is for what is optional."""
    detail: str


def examine() -> list[Diagnosis]:
    libraries = ", ".join(f"{name} {_version(name)}" for name in ("numpy", "pillow", "simplejpeg"))
    versions = f"{_version('ood-edge')}, Python {platform.python_version()}, {libraries}"
    return [
        Diagnosis("ood-edge", "ok", versions),
        Diagnosis("machine", "ok", f"{platform.platform()}, {usable_cores()} cores"),
        *_jetson(),
        _gpu(),
        _onnxruntime(),
        *_backends(),
        _training(),
        _cache(),
    ]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _ask(*command: str) -> str:
    """What a system tool prints, on one line; empty if it is missing or fails."""
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return " ".join(done.stdout.split())


def _jetson() -> list[Diagnosis]:
    l4t = l4t_version()
    if l4t is None:
        return [Diagnosis("JetPack", "absent", "This is not a Jetson.")]
    package = _ask("dpkg-query", "--show", "--showformat=${Version}", "nvidia-jetpack")
    release = f"JetPack {package}, L4T {l4t}" if package else f"L4T {l4t}"
    jetpack = Diagnosis("JetPack", "ok", release)
    if tuple(int(part) for part in l4t.split(".")[:2]) < _OLDEST_L4T:
        remedy = "Install JetPack 6.1 or newer."
        jetpack = Diagnosis("JetPack", "problem", f"{release} is too old. {remedy}")
    if power := _ask("nvpmodel", "-q"):
        return [jetpack, Diagnosis("power mode", "ok", power)]
    return [jetpack, Diagnosis("power mode", "absent", "`nvpmodel -q` gave no answer.")]


def _gpu() -> Diagnosis:
    try:
        gpu = probe_gpu()
    except OodEdgeError as error:
        return Diagnosis("GPU", "absent", str(error))
    return Diagnosis("GPU", "ok", f"{gpu}, {gpu.memory_bytes / 2**30:.0f} GiB")


def _onnxruntime() -> Diagnosis:
    installed = [f"{name} {version}" for name in _ORT_PACKAGES if (version := _version(name))]
    if len(installed) > 1:
        clash = f"{' and '.join(installed)} overwrite each other's files."
        return Diagnosis("ONNX Runtime", "problem", f"{clash} Uninstall all, then install one.")
    try:
        providers = ", ".join(import_onnxruntime().get_available_providers())
    except OodEdgeError as error:
        return Diagnosis("ONNX Runtime", "problem" if installed else "absent", str(error))
    return Diagnosis("ONNX Runtime", "ok", f"{''.join(installed)}, built with {providers}")


def _backends() -> list[Diagnosis]:
    diagnoses = []
    for name in BACKENDS:
        try:
            backend = open_backend(name)
        except OodEdgeError as error:
            diagnoses.append(Diagnosis(f"backend {name}", "absent", str(error.__cause__)))
        else:
            memory = getattr(backend, "memory_library", None)
            detail = f"{backend.details}, with {memory}" if memory else backend.details
            diagnoses.append(Diagnosis(f"backend {name}", "ok", detail))
    if all(one.state != "ok" for one in diagnoses):
        diagnoses.append(Diagnosis("run", "problem", "No backend works. Fix one of those above."))
    return diagnoses


def _training() -> Diagnosis:
    versions = {name: _version(name) for name in _TRAINING_PACKAGES}
    if all(versions.values()):
        return Diagnosis("training", "ok", ", ".join(f"{name} {v}" for name, v in versions.items()))
    advice = "Not needed to run or calibrate. To train: pip install '.[train]'"
    return Diagnosis("training", "absent", advice)


def _cache() -> Diagnosis:
    try:
        require_writable(cache_dir())
    except OodEdgeError:
        remedy = "Set OOD_EDGE_CACHE to another folder."
        return Diagnosis("cache", "problem", f"Cannot write in {cache_dir()}. {remedy}")
    return Diagnosis("cache", "ok", str(cache_dir()))
