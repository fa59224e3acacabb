"""What this machine can do."""

import platform
import re
import subprocess
from pathlib import Path
from typing import Literal

import msgspec

from ood_edge.runtime.backends import BACKENDS, open_backend
from ood_edge.runtime.backends.nvidia import OldDriver, installed_version, l4t_version, probe_gpu
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import usable_cores
from ood_edge.runtime.storage import cache_dir, require_writable

POWER_MODES = Path("/etc/nvpmodel.conf")

_OLDEST_L4T = (36, 4)  # JetPack 6.1
_ORT_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
_TRAINING_PACKAGES = ("torch", "timm", "onnx", "onnxscript", "scikit-learn")

State = Literal["ok", "absent", "problem"]


class Diagnosis(msgspec.Struct, frozen=True):
    name: str
    state: State
    """`absent` is for what is optional."""
    detail: str


def examine() -> list[Diagnosis]:
    libraries = ", ".join(
        f"{name} {installed_version(name)}" for name in ("numpy", "pillow", "simplejpeg")
    )
    versions = f"{installed_version('ood-edge')}, Python {platform.python_version()}, {libraries}"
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
    return [jetpack, _power_mode()]


def _power_mode() -> Diagnosis:
    if not (current := _ask("nvpmodel", "-q")):
        return Diagnosis("power mode", "absent", "`nvpmodel -q` gave no answer.")
    # A mode's number differs from one board to the next.
    modes = POWER_MODES.read_text(errors="replace") if POWER_MODES.exists() else ""
    fastest = re.search(r"^< POWER_MODEL ID=(\d+) NAME=(MAXN\w*)", modes, re.MULTILINE)
    if fastest and fastest[2] not in current:
        current += f". The fastest is {fastest[2]}: `sudo nvpmodel -m {fastest[1]}`."
    return Diagnosis("power mode", "ok", current)


def _gpu() -> Diagnosis:
    try:
        gpu = probe_gpu()
    except OodEdgeError as error:
        return Diagnosis("GPU", "problem" if l4t_version() else "absent", str(error))
    return Diagnosis("GPU", "ok", f"{gpu}, {gpu.memory_bytes / 2**30:.0f} GiB")


def _onnxruntime() -> Diagnosis:
    installed = [
        f"{name} {version}" for name in _ORT_PACKAGES if (version := installed_version(name))
    ]
    if len(installed) > 1:
        clash = f"{' and '.join(installed)} overwrite each other's files."
        return Diagnosis("ONNX Runtime", "problem", f"{clash} Uninstall all, then install one.")
    try:
        providers = ", ".join(import_onnxruntime().get_available_providers())
    except OodEdgeError as error:
        is_broken = installed and isinstance(error.__cause__, ImportError)
        return Diagnosis("ONNX Runtime", "problem" if is_broken else "absent", str(error))
    return Diagnosis("ONNX Runtime", "ok", f"{''.join(installed)}, built with {providers}")


def _backends() -> list[Diagnosis]:
    details, failures = {}, {}
    for name in BACKENDS:
        try:
            backend = open_backend(name)
        except OodEdgeError as error:
            failures[name] = error.__cause__
        else:
            memory = getattr(backend, "memory_library", None)
            details[name] = f"{backend.details}, with {memory}" if memory else backend.details
    diagnoses = []
    for name in BACKENDS:
        if name in details:
            diagnoses.append(Diagnosis(f"backend {name}", "ok", details[name]))
            continue
        is_meant_to_work = isinstance(failures[name], OldDriver) or (
            name == "tensorrt" and l4t_version() is not None
        )
        is_problem = is_meant_to_work and details.keys() <= {"cpu"}
        state: State = "problem" if is_problem else "absent"
        diagnoses.append(Diagnosis(f"backend {name}", state, str(failures[name])))
    if not details:
        diagnoses.append(Diagnosis("run", "problem", "No backend works. Fix one of those above."))
    return diagnoses


def _training() -> Diagnosis:
    versions = {name: installed_version(name) for name in _TRAINING_PACKAGES}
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
