"""Fixtures. The tiny models are trained once, from random weights, with no download."""

import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from tests.boxed import draw_frames, write_tiny_resnet, write_voc
from tests.good_parts import write_washers
from tests.support import draw_colours, draw_flat_colours, write_tiny_vit

if "PYTEST_XDIST_WORKER" in os.environ:  # Workers that share their cores all slow down.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported, whatever its seed.
providers.is_local_module_file = lambda path: False


def pytest_addoption(parser):
    parser.addoption("--bundle", type=Path, help="A calibrated bundle for the GPU tests to use.")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left with one at the end."""
    longest = ("test_demo.py", "test_manual.py", "test_real_data.py")
    items.sort(key=lambda item: item.path.name not in longest)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Has `make` write a folder, unless another worker has. It must appear whole or not at all."""
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "models"
    root = Path(os.environ.get("OOD_EDGE_TEST_MODELS") or root)

    def made(name, make):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                make(root / name)
        return root / name

    return made


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("OOD_EDGE_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("OOD_EDGE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("OOD_EDGE_DATA does not name the folder of real images")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    return write_tiny_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders under `train`, `calibrate`, `test`, `more-test` and `unknown`."""
    root = tmp_path_factory.mktemp("photos")
    for seed, (part, count) in enumerate(
        {"train": 70, "calibrate": 30, "test": 40, "more-test": 40}.items()
    ):
        draw_colours(root / part, ("blue", "green", "red"), count, seed)
    draw_colours(root / "unknown", ("stripes",), 20, seed=9)
    return root


@pytest.fixture(scope="session")
def trace_once():
    from tests.quick import tracing_once

    with tracing_once():
        yield


@pytest.fixture(scope="session")
def tiny_options(tiny_vit, trace_once):
    from tests.quick import QuickClassifier

    return QuickClassifier(backbone=str(tiny_vit), epochs=6, cae_epochs=1, device="cpu")


@pytest.fixture(scope="session")
def checkpoint(once, photos, tiny_options):
    from ood_edge.export import train_classifier

    return once("vit/checkpoint", lambda to: train_classifier(photos / "train", to, tiny_options))


def _export(checkpoint, data, folder):
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.export import export

    export(checkpoint, folder, calibrate=data, calibration=CalibrationOptions(backend="cpu"))


@pytest.fixture(scope="session")
def bundle(once, checkpoint, photos):
    """Calibrated on the CPU. Shared, so never change it: use `bundle_copy`."""
    return once("vit/bundle", partial(_export, checkpoint, photos / "calibrate"))


@pytest.fixture
def bundle_copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.fixture(scope="session")
def scorer(bundle):
    from ood_edge.runtime import Scorer

    with Scorer(bundle, backend="cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """VOC folders under `train`, `calibrate`, `test` and `unknown`."""
    root = tmp_path_factory.mktemp("parts")
    for seed, (name, count) in enumerate({"train": 160, "calibrate": 60, "test": 60}.items()):
        write_voc(root / name, draw_frames(("green", "red"), count, seed))
    write_voc(root / "unknown", draw_frames(("stripes",), 20, seed=9, least=1))
    return root


@pytest.fixture(scope="session")
def detector_options(tmp_path_factory, trace_once):
    from tests.quick import QuickDetector

    backbone = write_tiny_resnet(tmp_path_factory.mktemp("resnet"))
    return QuickDetector(backbone=str(backbone), epochs=12, image_size=64, device="cpu")


@pytest.fixture(scope="session")
def detectors(once, parts, detector_options):
    """An architecture -> its checkpoint and its calibrated bundle. Shared: never change them."""
    from ood_edge.export import train_detector

    def make(arch):
        options = replace(detector_options, arch=arch)
        trained = once(
            f"{arch}/checkpoint", lambda to: train_detector(parts / "train", to, options)
        )
        return trained, once(f"{arch}/bundle", partial(_export, trained, parts / "calibrate"))

    return make


@pytest.fixture(scope="session")
def detector_bundle(detectors):
    return detectors("fcos")[1]


@pytest.fixture
def no_gpu(monkeypatch):
    from ood_edge.runtime.backends import nvidia

    def missing():
        raise OSError("libcuda.so.1: cannot open shared object file")

    monkeypatch.setattr(nvidia, "_load_driver", missing)


@pytest.fixture(scope="session")
def pair_bundle(once, detector_bundle, bundle, parts):
    """A detector that is calibrated together with `bundle`. Shared, so never change it."""
    from ood_edge.calibrate import CalibrationOptions, calibrate

    def make(folder):
        staged = shutil.copytree(detector_bundle, folder.with_suffix(".new"), dirs_exist_ok=True)
        calibrate(staged, parts / "calibrate", CalibrationOptions(backend="cpu"), classifier=bundle)
        staged.rename(folder)

    return once("pair/bundle", make)


@pytest.fixture(scope="session")
def washers(tmp_path_factory):
    """Good parts under `train`, `calibrate` and `test`, and stained ones under `unknown`."""
    return write_washers(tmp_path_factory.mktemp("washers"))


@pytest.fixture(scope="session")
def good_parts_options(tiny_vit, tmp_path_factory, trace_once):
    from ood_edge.export import ClassifierOptions

    resnet = write_tiny_resnet(tmp_path_factory.mktemp("resnet"))
    return ClassifierOptions(
        backbone=str(tiny_vit), conv_backbone=str(resnet), image_size=112, device="cpu"
    )


@pytest.fixture(scope="session")
def good_parts_bundle(once, washers, good_parts_options):
    """Built from `washers`, with its checkpoint beside it. Shared, so never change it."""
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.export import build

    on_cpu = CalibrationOptions(backend="cpu")
    return once(
        "good-parts/bundle",
        lambda to: build(washers / "train", to, good_parts_options, calibration=on_cpu),
    )


@pytest.fixture(scope="session")
def first_look_bundle(once, tmp_path_factory, tiny_options, good_parts_options):
    """Of flat colours, with its checkpoint beside it. Shared, so never change it."""
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.export import build

    def make(folder):
        data = draw_flat_colours(tmp_path_factory.mktemp("flat"), 60, seed=0)
        options = replace(tiny_options, conv_backbone=good_parts_options.conv_backbone)
        build(data, folder, options, calibration=CalibrationOptions(backend="cpu"))

    return once("first-look/bundle", make)


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """Drawn visits under `train`, `calibrate`, `test` and `unknown`, with CSVs and `boxes.json`."""
    from tests.animals import write_survey

    return write_survey(tmp_path_factory.mktemp("survey"))


@pytest.fixture(scope="session")
def animal_options(tiny_vit, tmp_path_factory, trace_once):
    from tests.animals import TinyAnimals, write_tiny_head

    head = write_tiny_head(tmp_path_factory.mktemp("head"), tiny_vit)
    return TinyAnimals(backbone=str(tiny_vit), head_file=str(head), image_size=56, device="cpu")


@pytest.fixture(scope="session")
def animal_bundle(once, survey, request):
    """Built from `survey`, with its checkpoint beside it. Shared, so never change it."""
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.export import build

    def make(folder):
        options, on_cpu = (
            request.getfixturevalue("animal_options"),
            CalibrationOptions(backend="cpu"),
        )
        build(survey / "train.csv", folder, options, calibration=on_cpu)

    return once("animals/bundle", make)


@pytest.fixture(scope="session")
def starter_bundle(once, request):
    from ood_edge.export import starter

    def make(folder):
        starter(folder, request.getfixturevalue("animal_options"))

    return once("animals/starter", make)


@pytest.fixture(params=["animals", "classifier", "detector", "good_parts", "pair"])
def any_kind(request, bundle, detector_bundle, pair_bundle, photos, parts, tmp_path):
    """A copy of a calibrated bundle, its classifier or None, and its folder of data."""
    own = {"animals": ("animal_bundle", "survey"), "good_parts": ("good_parts_bundle", "washers")}
    if request.param in own:
        folder, data = map(request.getfixturevalue, own[request.param])
        return shutil.copytree(folder, tmp_path / "bundle"), None, data
    folder, classifier, data = {
        "classifier": (bundle, None, photos),
        "detector": (detector_bundle, None, parts),
        "pair": (pair_bundle, bundle, parts),
    }[request.param]
    return shutil.copytree(folder, tmp_path / "bundle"), classifier, data
