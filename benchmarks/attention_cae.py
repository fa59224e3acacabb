"""The attention CAE under `--preset paper`, other readings of it, and its ablation without tuning.

    python -m benchmarks.attention_cae TRAIN TEST UNKNOWN WORK [--backbone NAME] [--epochs N]
        [--cae-epochs N] [--train-images N] [--test-images N] [--boxes FILE.json]

Training goes through the installed CLI; scores are computed in float32 PyTorch. With no options,
it has the paper's backbone and schedules, which need a GPU. With `--boxes`, each frame that has one
is first cropped to its largest animal.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.commands import timed
from benchmarks.comparing import Contest, print_row, write_labels
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import scan
from ood_edge.export import ClassifierOptions
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.encoding import EncodedImages
from ood_edge.export.classifier.vit import Features, Readout, Trunk, load_backbone
from ood_edge.export.training.images import Dataset, at_most, set_validation_aside
from ood_edge.export.training.loop import fit, pick_device
from ood_edge.runtime.media.boxes import open_boxes
from ood_edge.runtime.media.regions import area, covering
from ood_edge.runtime.predictors.finding import crop_around


class GreyLevelCae(AttentionCae):
    def heatmap(self, attention: Tensor) -> Tensor:
        return (255 * super().heatmap(attention)).round()


def shifted(attention: Tensor) -> Tensor:
    """The authors' code skips one token too many, and fills the last cell from an earlier one."""
    cells = attention.flatten(1)[:, 1:]
    filler = cells[:, cells.shape[1] * 165 // 195, None]
    return torch.cat([cells, filler], dim=1).reshape(attention.shape)


def two_levels(attention: Tensor) -> Tensor:
    """What is left of a heatmap from 0 to 1 that is saved as an 8-bit picture."""
    return (attention / attention.amax(dim=(1, 2), keepdim=True)).round()


def cropped(samples: list[Sample], folder: Path) -> list[Sample]:
    folder.mkdir(exist_ok=True)
    crops = []
    for number, sample in enumerate(sample for sample in samples if sample.finds):
        picture, file = Image.open(sample.path), folder / f"{number}.png"
        box = max((find.xyxy for find in sample.finds or ()), key=area)
        picture.crop(covering(crop_around(box, picture.size), picture.size)).save(file)
        crops.append(replace(sample, path=str(file), finds=None))
    return crops


@torch.no_grad()
def errors(cae: AttentionCae, attention: Tensor) -> np.ndarray:
    device = cae.enlarge.device
    return torch.cat([cae(batch.to(device)).cpu() for batch in attention.split(8)]).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "unknown", "work", "--boxes"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--backbone")
    for name in ("--epochs", "--cae-epochs", "--train-images", "--test-images"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    work, device = args.work, pick_device("auto")
    work.mkdir(parents=True, exist_ok=True)
    given = {name: getattr(args, name) for name in ("backbone", "epochs", "cae_epochs")}
    options = ClassifierOptions(preset="paper", **given)

    def read(data: Path, most: int | None) -> list[Sample]:
        samples = read_samples(data)
        if args.boxes:
            samples = cropped(with_finds(samples, open_boxes(args.boxes), data), work / data.stem)
        images = scan(samples)
        return [image.sample for image in at_most(images, most or len(images))]

    listing = write_labels(work / "train.csv", read(args.train, args.train_images))
    if not (work / "checkpoint").exists():
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value]
        timed("train", "classifier", listing, "-o", work / "checkpoint", "--preset=paper", *flags)
    checkpoint = Checkpoint.load(work / "checkpoint")
    model, card = checkpoint.model, checkpoint.card
    trained, _ = set_validation_aside(Dataset("", scan(read_samples(listing))), options.seed)
    test, unknown = (read(data, args.test_images) for data in (args.test, args.unknown))
    samples, count = [image.sample for image in trained] + test + unknown, len(trained)

    def encode(name: str, trunk: Trunk, readout: Readout) -> Features:
        stored = EncodedImages(work / f"{name}.bin", trunk.to(device), samples, card.preprocessing)
        return stored.features(readout.to(device), np.arange(len(samples)))

    def retrained(name: str, maps: Tensor, kind: Callable = AttentionCae) -> np.ndarray:
        torch.manual_seed(options.seed)
        cae = kind(maps.shape[1], card.preprocessing.size_px).to(device)
        fit(
            cae,
            lambda batch, _: maps[batch],
            lambda batch: cae(batch.to(device)).mean(),
            replace(options.cae_schedule(count), mixed_precision=False),
            work / f"{name}.safetensors",
            f"Training the CAE ({name})",
        )
        return errors(cae, maps[count:])

    groups = np.array([sample.group or sample.path for sample in samples])
    strange = np.arange(len(samples)) >= count + len(test)
    contest = Contest(strange[count:], groups[count:])
    tuned = encode("tuned", model.trunk, model.heads.readout)
    guesses = tuned.logits[count : count + len(test)].argmax(dim=1)
    right = [card.classes[guess] == s.label for guess, s in zip(guesses, test, strict=True)]
    print(f"{count} to train, {len(test)} known ({np.mean(right):.1%} right), {len(unknown)} not.")
    table = model.heads.scores(tuned.take(slice(count, None))).detach().numpy()
    for name in ("max_softmax", "fused"):
        print_row(name, contest.describe(table[:, card.scores.index(name)]))
    built = errors(model.cae, tuned.attention)
    print_row("CAE", contest.describe(built[count:]))
    seen = strange | (np.arange(len(samples)) < count)
    print_row(
        "CAE, training images as known", Contest(strange[seen], groups[seen]).describe(built[seen])
    )
    sides = (built[count:][side] for side in (~contest.unknown, contest.unknown))
    fours = [side[: len(side) // 4 * 4].reshape(-1, 4).mean(axis=1) for side in sides]
    means = np.concatenate(fours)
    in_fours = Contest(np.arange(len(means)) >= len(fours[0]), np.arange(len(means)))
    print_row("CAE, means of four images", f"{100 * in_fours.auroc(means):.1f}")

    vit, architecture = load_backbone(options.backbone_name, None, None)
    untuned = encode("untuned", Trunk(vit, architecture), Readout(vit, 1, keep_pretrained=False))
    readings = {
        "no tuning": (untuned.attention,),
        "shifted, 0 to 255": (shifted(tuned.attention), GreyLevelCae),
        "shifted, 0 or 1": (two_levels(shifted(tuned.attention)),),
    }
    for name, reading in readings.items():
        print_row(f"CAE, {name}", contest.describe(retrained(name, *reading)))


if __name__ == "__main__":
    main()
