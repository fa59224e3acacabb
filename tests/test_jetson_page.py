"""The Jetson page's commands, on what JetPack 6 has. These need a package index.

The Python is 3.10, with Ubuntu 22.04's pip, setuptools and numpy among its system packages. It
says that it is on an Orin, so pip picks a Jetson's requirements, but the wheels are this machine's.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.examples import manual_examples
from tests.support import REPOSITORY, rows
from tests.test_install import python_310, run, source  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

INSTALLERS = {"pip": "22.0.2", "setuptools": "59.6.0"}
AS_AN_ORIN = """
import platform, sys
platform.release = lambda: "5.15.148-tegra"
platform.machine = lambda: "aarch64"
if "pip" not in " ".join(sys.orig_argv[:3]) and "ood" in " ".join(sys.orig_argv[1:3]):
    sys.path.append({repository!r})
    import tests.doubles.site.sitecustomize
"""
# JetPack 6 has glibc 2.35.
ARM_PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(17, 36))]


@pytest.fixture
def jetpack(tmp_path):
    """A folder like `/usr`: a Python 3.10 that has system packages of its own."""
    python = Path(run(python_310(), "-c", "import sys; print(sys.executable)").strip()).resolve()
    library = Path(run(python, "-c", "import os; print(os.__file__)").strip()).parent
    usr = tmp_path / "usr"
    own = usr / "lib/python3.10"
    for folder in (usr / "bin", own):
        folder.mkdir(parents=True)
    shutil.copy(python, usr / "bin/python3")
    for entry in (*library.iterdir(), *library.parent.glob("libpython*")):
        if entry.name not in ("site-packages", "ensurepip", "sitecustomize.py", "__pycache__"):
            (usr / "lib" / entry.relative_to(library.parent)).symlink_to(entry)

    # What `venv` puts into a new environment.
    ensurepip = shutil.copytree(library / "ensurepip", own / "ensurepip")
    text = (ensurepip / "__init__.py").read_text()
    for name, version in INSTALLERS.items():
        text = re.sub(rf'(_{name.upper()}_VERSION = )".*"', rf'\1"{version}"', text)
    (ensurepip / "__init__.py").write_text(text)
    pins = [f"{name}=={version}" for name, version in INSTALLERS.items()]
    run(sys.executable, "-m", "pip", "download", *pins, "-d", ensurepip / "_bundled")

    packages, pip = own / "site-packages", next(ensurepip.glob("_bundled/pip-22*")) / "pip"
    system = *pins, "wheel==0.37.1", "numpy==1.21.5"
    run(usr / "bin/python3", pip, "install", "--no-compile", *system, "--target", packages)
    (packages / "sitecustomize.py").write_text(AS_AN_ORIN.format(repository=str(REPOSITORY)))
    return usr


def test_the_commands_install_check_and_run(jetpack, source, bundle, photos, tmp_path):  # noqa: F811
    (steps,) = [
        example.text.splitlines()
        for example in manual_examples()
        if example.place.startswith("jetson.md") and "-m venv" in example.text
    ]
    script = "\n".join(step for step in steps if not step.startswith("sudo apt "))
    script = script.replace("/media/card", str(photos / "test/red"))
    script = script.replace("check bundle", "check bundle --seconds 0")
    shutil.copytree(bundle, source / "bundle")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": f"{jetpack / 'bin'}:/usr/bin:/bin",
        "PIP_NO_COMPILE": "0",  # pip's odd way to say `--no-compile`.
        "FAKE_CUDA_VERSION": "12060",
        "FAKE_GPU_BUILDS": str(tmp_path / "builds"),
    }
    subprocess.run(["bash", "-ex", "-c", script], cwd=source, env=environment, check=True)

    results = rows((source / "results.jsonl").read_text())
    assert {(row["backend"], row["label"]) for row in results} >= {("tensorrt", "red")}
    assert len(results) == 40
    report = json.loads(next(source.glob("check-*.json")).read_text())
    assert [comparison["backend"] for comparison in report["comparisons"]] == ["tensorrt", "cpu"]

    pip, resolved = source / ".venv/bin/pip", tmp_path / "resolved.json"
    platforms = [f"--platform={name}" for name in ARM_PLATFORMS]
    dry = "--dry-run", "--target", tmp_path / "nowhere", "--only-binary=:all:", "--report", resolved
    run(pip, "install", *dry, *platforms, ".[mqtt,serve,video]", cwd=source, env=environment)
    wheels = {
        one["metadata"]["name"].lower(): one["download_info"]["url"].rpartition("/")[2]
        for one in json.loads(resolved.read_text())["install"]
    }
    assert not [name for name in wheels if "gpu" in name or "tensorrt" in name]
    for name, start in {"numpy": "1.", "cuda-bindings": "12.", "onnxruntime": "1."}.items():
        assert wheels[name].split("-")[1].startswith(start)
        assert wheels[name].endswith("aarch64.whl")
    shutil.rmtree(source / ".venv")
