"""A bundle's CPU graphs on JetPack 6's aarch64 wheels, under emulation. It says nothing of speed.

    python -m benchmarks.arm BUNDLE WORK [IMAGES...] [--probes N] [--cores-off]

It needs qemu-aarch64 (Debian's qemu-user) and micromamba. With all 32 probes, `run` scores IMAGES
on both processors, which includes the check that a device makes. With fewer, only those probes are
compared. `--cores-off` shows what `doctor` says in a power mode that has four of eight cores on.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import tomli
from packaging.requirements import Requirement

from ood_edge.runtime import Bundle
from ood_edge.runtime.bundle.probes import PROBE_COUNT, SCORE

REPOSITORY = Path(__file__).parent.parent
JETPACK_6 = {
    "platform_machine": "aarch64",
    "platform_release": "5.15.148-tegra",
    "python_version": "3.10",
    "sys_platform": "linux",
}
PROBING = """
import json, sys
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.bundle import probes
from ood_edge.runtime.predictors.model import Model
probes.PROBE_COUNT = int(sys.argv[2])
bundle, backend = Bundle.open(sys.argv[1]), open_backend("cpu")
with Model(bundle, bundle.graphs_for("cpu")[0], backend) as model:
    print(json.dumps([backend.details, model.probes()]))
"""


def install(work: Path) -> None:
    if not (work / "python").exists():
        create = ["micromamba", "create", "-qy", "-p", work / "python", "-c", "conda-forge"]
        packages = ["python=3.10", "sysroot_linux-aarch64=2.34", "libstdcxx"]
        subprocess.run([*create, "--platform", "linux-aarch64", *packages], check=True)
    if not (work / "wheels").exists():
        project = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
        wanted = [
            f"{one.name}{one.specifier}"
            for one in map(Requirement, project["dependencies"])
            if one.marker is None or one.marker.evaluate(JETPACK_6)
        ]
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 35))]
        options = ["--python-version=3.10", "--only-binary=:all:", f"--target={work / 'wheels'}"]
        options += [f"--platform={tag}_aarch64" for tag in tags]
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
        subprocess.run([*pip, *options, *wanted], check=True)


def describe_cores(root: Path, online: int) -> None:
    """An Orin NX's eight Cortex-A78AE. The emulator looks for each file under `root` first."""
    files = {"kernel_max": "255", "possible": "0-7", "present": "0-7", "online": f"0-{online - 1}"}
    files["offline"] = f"{online}-7" if online < 8 else ""
    for core in range(8):
        files[f"cpu{core}/cpufreq/cpuinfo_max_freq"] = "1420800"
        if core < online:
            files[f"cpu{core}/topology/physical_package_id"] = "0"
            files[f"cpu{core}/topology/core_siblings_list"] = files["online"]
    shutil.rmtree(root / "sys", ignore_errors=True)
    for name, text in files.items():
        path = root / "sys/devices/system/cpu" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    facts = (
        "Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp\n"
        "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd42\n"
    )
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(
        "".join(f"processor\t: {n}\n{facts}\n" for n in range(online))
    )


def emulated_python(work: Path, online_cores: int) -> Path:
    """A script that Python takes for itself, so that its own child processes are emulated too."""
    python = work / "python"
    root = python / "aarch64-conda-linux-gnu/sysroot"
    describe_cores(root, online_cores)
    script = python / "bin/emulated"
    script.write_text(
        f"#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L '{root}' -0 '{script}' "
        f"-E 'LD_LIBRARY_PATH={python}/lib' -E 'PYTHONPATH={work}/wheels:{REPOSITORY}/.typing' "
        f"'{python}/bin/python3.10' \"$@\"\n"
    )
    script.chmod(0o755)
    return script


def compare_probes(python: Path, folder: Path, count: int) -> None:
    bundle = Bundle.open(folder)
    graph = bundle.graphs_for("cpu")[0]
    printed = subprocess.check_output([python, "-c", PROBING, folder, str(count)])
    details, actual = json.loads(printed)
    print(f"{graph.file} with {details}, on {count} probes:")
    for name, rows in bundle.exported_probes(graph).items():
        if name == SCORE + bundle.model.default_score or not name.startswith(SCORE):
            gap = np.abs(np.array(actual[name]) - rows[:count]).mean()
            print(f"  {name}: off by {gap / np.std(rows):.2%} of its spread over all the probes")


def compare_runs(python: Path, folder: Path, images: list[Path]) -> None:
    def score(program: Path | str) -> list[dict]:
        command = [program, "-m", "ood_edge.cli", "run", folder, *images, "--backend", "cpu"]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    pairs = list(zip(score(python), score(sys.executable), strict=True))
    for field in ("graph", "status", "label"):
        same = sum(arm[field] == here[field] for arm, here in pairs)
        print(f"The same {field} on {same} of {len(pairs)} images.")
    gap = max(abs(arm["ood_score"] - here["ood_score"]) for arm, here in pairs)
    print(f"Scores differ by up to {gap:.3g}. The threshold is {pairs[0][0]['threshold']:.3g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("images", type=Path, nargs="*")
    parser.add_argument("--probes", type=int, default=PROBE_COUNT)
    parser.add_argument("--cores-off", action="store_true")
    args = parser.parse_args()
    work = args.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    os.environ["OOD_EDGE_CACHE"] = str(work / "cache")
    install(work)
    python = emulated_python(work, 4 if args.cores_off else 8)
    if args.cores_off:
        subprocess.run([python, "-m", "ood_edge.cli", "doctor"])
    elif args.images and args.probes == PROBE_COUNT:
        compare_runs(python, args.bundle, args.images)
    else:
        compare_probes(python, args.bundle, args.probes)


if __name__ == "__main__":
    main()
