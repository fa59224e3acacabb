"""Writes `0.1.0.tar.xz`: what a user of that release has on disk, and the answers that it gave.

It needs that release's code and test helpers, so it runs in a copy of its commit:

    mkdir old && git archive a987121 | tar -x -C old && cd old
    PYTHONPATH=$PWD:$PWD/.typing python ../tests/released/make.py NEW_FOLDER

Never make the archive again to get a test to pass.
"""

import json
import os
import shutil
import sys
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.export import (
    ClassifierOptions,
    DetectorOptions,
    export,
    preparing,
    train_classifier,
    train_detector,
)
from ood_edge.export.classifier import exporting, optimiser
from ood_edge.export.classifier.tuning import Tuner
from ood_edge.runtime import Run, RunOptions, read_results
from ood_edge.runtime.labels import Label, LabelledBox, LabelsFile
from ood_edge.runtime.storage import write_document
from tests.boxed import draw_frames, write_voc
from tests.field.support import write_video
from tests.support import draw, draw_colours, exif

COLOURS = ("blue", "green", "red")
SPECIES = {"green": "frog", "red": "fox"}
ON_CPU = CalibrationOptions(backend="cpu")
NOON = "2026-05-02T12:00:00+00:00"

# Each run's bundle, source and options.
RUNS = {
    "classifier": ("classifier", "card", {"pass_classes": ("green",)}),
    "pruned": ("pruned", "card", {}),
    "smaller": ("smaller", "card", {}),
    "one-class": ("one-class", "card", {"pass_classes": ("green",)}),
    "detector": ("detector", "line", {"pass_empty": True}),
    "pair": ("detector", "line", {"classifier": "crops"}),
}


def keep_the_files_small():
    """The CAE's shape is fixed, and takes 11 MB. With repeating weights it packs to nothing."""
    train_cae = Tuner.train_cae

    def train_repeating_cae(*arguments):
        cae = train_cae(*arguments)
        for weights in cae.parameters():
            start = weights.detach().flatten()[:251].numpy()
            weights.data = torch.from_numpy(np.resize(start, weights.shape))
        return cae

    Tuner.train_cae = train_repeating_cae
    DetectorOptions.head_shape = {"width": 32, "head_depth": 1}
    preparing.KEPT_TRAINING_IMAGES = 8
    preparing.KEPT_VALIDATION_IMAGES = 16


def force_pruning(steps):
    """No real data set kept some of the steps, but a user's may have."""
    optimiser.possible_steps = lambda trunk: steps
    optimiser.groups_needed = lambda limit: 1
    optimiser._is_hopeless = lambda *arguments: False


def write_backbone(folder, name, noise, **arguments):
    torch.manual_seed(0)
    side = arguments.pop("img_size", None)
    sized = {"img_size": side} if side else {}
    weights = timm.create_model(name, **sized, **arguments).state_dict()
    if noise:  # timm's own start is so small that attention is uniform.
        weights = {key: value + noise * torch.randn_like(value) for key, value in weights.items()}
    Path(folder).mkdir(parents=True)
    save_file(weights, f"{folder}/model.safetensors")
    pretrained = {"input_size": [3, side, side]} if side else {}
    config = {"architecture": name, "model_args": arguments, "pretrained_cfg": pretrained}
    Path(folder, "config.json").write_text(json.dumps(config))
    return folder


def make_classifier(name, train, held_out, depth=2, **options):
    shape = {"img_size": 32, "patch_size": 4, "embed_dim": 32, "num_heads": 2, "mlp_ratio": 1}
    backbone = write_backbone(
        f"scratch/{name}-vit",
        "vit_small_patch14_dinov2",
        0.06,
        depth=depth,
        **shape,
        init_values=0.7,
    )
    options = ClassifierOptions(backbone=backbone, epochs=20, cae_epochs=1, device="cpu", **options)
    train_classifier(train, f"{name}.checkpoint", options)
    export(f"{name}.checkpoint", name, calibrate=held_out, calibration=ON_CPU)


def write_species(folder, count, seed):
    frames = [
        (pixels, [(SPECIES[kind], box) for kind, box in boxes])
        for pixels, boxes in draw_frames(tuple(SPECIES), count, seed)
    ]
    return write_voc(Path(folder), frames)


def make_models():
    for seed, (part, count) in enumerate({"train": 40, "held-out": 20}.items()):
        draw_colours(Path("scratch", part), COLOURS, count, seed)
        draw_colours(Path("scratch", f"good-{part}"), ("green",), 2 * count, 10 + seed)
    colours = ("scratch/train", "scratch/held-out")
    make_classifier("classifier", *colours, prune=False, ignore_regions=((0, 0.9, 1, 1),))
    make_classifier("one-class", "scratch/good-train", "scratch/good-held-out")

    force_pruning(["smaller input"])
    make_classifier("smaller", *colours)
    force_pruning(["smaller input", "dropped tokens", "fewer blocks"])
    exporting.LIMITS["int8"]["score_rank_disagreement"] = 0.2  # It is noisy on 16 images.
    make_classifier("pruned", *colours, depth=6)

    resnet = {"channels": [8, 16, 16, 16], "layers": [1, 1, 1, 1], "zero_init_last": False}
    backbone = write_backbone("scratch/resnet", "resnet18", 0, **resnet)
    boxed = write_voc(Path("scratch/boxed"), draw_frames(tuple(SPECIES), 160, 0))
    held_out = write_voc(Path("scratch/boxed-held-out"), draw_frames(tuple(SPECIES), 60, 1))
    options = DetectorOptions(backbone=backbone, epochs=20, image_size=64, device="cpu")
    train_detector(boxed, "detector.checkpoint", options)
    export("detector.checkpoint", "detector", calibrate=held_out, calibration=ON_CPU)

    held_out = write_species("scratch/species-held-out", 60, 3)
    make_classifier("crops", write_species("scratch/species", 90, 2), held_out, crops=True)
    calibrate("detector", held_out, ON_CPU, classifier="crops")


def write_source(folder, stills, frames):
    """Stills in bursts of two, a video, and a file that cannot be read."""
    Path(folder).mkdir()
    for number, pixels in enumerate(stills):
        taken = f"2026:05:01 {6 + number // 2:02}:30:0{number % 2}"
        Image.fromarray(pixels).save(
            f"{folder}/IMG_{number:04}.JPG", quality=95, exif=exif(taken=taken)
        )
    write_video(Path(folder, "VID_0001.MP4"), frames, creation_time="2026-05-01T20:30:00Z")
    Path(folder, "IMG_0099.JPG").write_bytes(b"")


def make_sources():
    random = np.random.default_rng(7)
    stills = [draw(kind, random) for kind in (*COLOURS, "stripes") for _ in range(4)]
    write_source("card", stills, [draw("red", random)] * 10 + [draw("stripes", random)] * 10)
    known = [pixels for pixels, _ in draw_frames(tuple(SPECIES), 13, 8)]
    unknown = [pixels for pixels, _ in draw_frames(("stripes",), 5, 9, least=1)]
    write_source("line", known[:12] + unknown[:4], [known[12]] * 10 + [unknown[4]] * 10)


def score(bundle, source, output, **options):
    with Run(bundle, [source], RunOptions(output=output, fps=1, **options)) as run:
        list(run)
    # `kept` is an absolute path, which would hold on this machine only.
    Path(output).write_text(Path(output).read_text().replace(f"{Path.cwd()}/", ""))


def without_int8(bundle):
    """A copy that falls back on float32, as on a processor that fails the probes."""
    copy = shutil.copytree(bundle, Path("scratch/float32", bundle), dirs_exist_ok=True)
    for file in [copy / "calibration.json", *copy.glob("pairs/*.json")]:
        document = json.loads(file.read_text())
        document["records"] = [r for r in document["records"] if "int8" not in r["graph"]]
        write_document(file, document)
    return copy


def make_results():
    Path("float32").mkdir()
    for name, (bundle, source, options) in RUNS.items():
        score(bundle, source, f"{name}.jsonl", keep=f"{name}-kept", backend="cpu", **options)
        score(without_int8(bundle), source, f"float32/{name}.jsonl", **options)


def make_labels(name, first, second, mistake):
    """Of the unknown things: two labels, one "cannot tell", one undone, and a video's frame."""
    results = Path(f"{name}.jsonl")
    ids = {(Path(row.source).stem, row.frame): row.id for row in read_results(results)}
    with LabelsFile(results) as labels:
        labels.add({ids["IMG_0012", None]: first, ids["IMG_0013", None]: first})
        labels.add({ids["IMG_0013", None]: second})
        labels.add({ids["IMG_0014", None]: Label(NOON)})
        labels.add({ids["IMG_0012", None]: mistake, ids["IMG_0015", None]: mistake})
        labels.undo()
        labels.add({ids["VID_0001", 10]: first})


def boxed_label(label):
    return Label(NOON, boxes=(LabelledBox((10, 20, 50, 60), label),))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


def pack(archive):
    files = sorted(path for path in Path().rglob("*") if path.is_file())
    folders = [Path.cwd(), Path.home(), Path(sys.prefix), Path(preparing.__file__).parents[2]]
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        for file in files:
            if file.parts[0] != "scratch":
                content = file.read_bytes()
                assert not any(bytes(folder) + b"/" in content for folder in folders), file
                tar.add(file, filter=anonymous)


def main(folder):
    archive = Path(__file__).resolve().with_name("0.1.0.tar.xz")
    folder.mkdir()
    os.chdir(folder)
    keep_the_files_small()
    make_models()
    make_sources()
    make_results()
    make_labels("classifier", *map(partial(Label, NOON), ("zebra", "red", "mistake")))
    for name in ("detector", "pair"):
        make_labels(name, boxed_label("zebra"), Label(NOON, boxes=()), boxed_label("mistake"))
    pack(archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
