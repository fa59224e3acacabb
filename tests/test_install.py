"""Plain installs, in new environments outside the checkout. These need a package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, rows

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def python_310():
    found = [shutil.which("python3.10"), *Path.home().glob(".pyenv/versions/3.10*/bin/python")]
    for python in filter(None, found):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.skip("Python 3.10 is not installed")


@pytest.fixture
def source(tmp_path):
    """The working tree, as a git repository of its own."""
    folder = tmp_path / "source"
    for name in ("runtime", "calibrate", "export", "cli"):
        shutil.copytree(
            REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m",
        "test",
        cwd=folder,
    )
    return folder


@pytest.mark.parametrize("way", ["wheel on Python 3.10 with numpy 1", "git URL"])
def test_a_plain_install_runs_and_calibrates_without_torch(
    way, source, bundle_copy, scorer, photos, tmp_path
):
    run(sys.executable if way == "git URL" else python_310(), "-m", "venv", tmp_path / "env")
    python, program = tmp_path / "env/bin/python", tmp_path / "env/bin/ood-edge"
    if way == "git URL":
        run(python, "-m", "pip", "install", "--no-compile", f"git+{source.as_uri()}")
    else:
        run(python, "-m", "pip", "wheel", "--no-deps", source, "-w", tmp_path)
        run(python, "-m", "pip", "install", "--no-compile", *tmp_path.glob("*.whl"), "numpy<2")
    shutil.rmtree(source)
    absent = "import importlib.util as u; assert not any(map(u.find_spec, ['torch', 'runtime']))"
    run(python, "-c", absent, cwd=tmp_path)

    sources = [photos / "test", photos / "unknown"]
    found = rows(run(program, "run", bundle_copy, *sources, "--heatmaps", "heat", cwd=tmp_path))
    expected = list(scorer.score_many(sources))
    assert [row["label"] for row in found][:120] == [result.label for result in expected][:120]
    assert (
        sum(row["status"] != result.status for row, result in zip(found, expected, strict=True))
        <= 2
    )
    assert "Calibrated on 90 images" in run(
        program, "calibrate", bundle_copy, photos / "calibrate", cwd=tmp_path
    )
    refusal = subprocess.run(
        [program, "build", photos / "train", "-o", tmp_path / "b"], capture_output=True, text=True
    )
    assert refusal.stderr.startswith("Error: Training and export need torch")
    assert "pip install '.[train]'" in refusal.stderr
    shutil.rmtree(tmp_path / "env")
