import os
import shutil

import pytest

from tests.released.archive import unpack


def _copy(source, target):
    """Weights are large and only ever read."""
    if source.endswith((".onnx", ".safetensors")):
        os.link(source, target)
    else:
        shutil.copy2(source, target)


@pytest.fixture(scope="session")
def _unpacked(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture(autouse=True)
def released(_unpacked, tmp_path, monkeypatch):
    """A copy of the archive, as the current folder: its results hold relative paths."""
    folder = shutil.copytree(_unpacked, tmp_path / "released", copy_function=_copy)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    yield folder
    shutil.rmtree(folder)
