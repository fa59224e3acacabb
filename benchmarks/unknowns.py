"""The default classifier beside pytorch-ood's detectors, on the same backbone and split.

    python -m benchmarks.unknowns DATA WORK [KNOWN...]

DATA holds the folders camera-trap, cifar10, cifar100 and svhn. Ours is the exported graph, through
the installed CLI. The peer gets float32 features of two models: the tuned one, and the untouched
backbone with a linear head. Its best detector is picked on the test images, which flatters it.
Needs pytorch-ood, so run it in an environment of its own. An interrupted run is continued.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pytorch_ood import detector as peer
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from benchmarks.comparing import Contest, default_scores, print_row, write_labels
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier.encoding import EncodedImages
from ood_edge.export.training.images import Dataset, set_validation_aside

UNKNOWNS = {
    "camera-trap": ["camera-trap/unknown"],
    "cifar10": ["cifar100/test", "svhn"],
    "cifar100": ["cifar10/test", "svhn"],
}


def locate(data: Path, part: str) -> Path:
    """The CSV if there is one, since it names the groups."""
    table = data / f"{part}.csv"
    return table if table.exists() else data / part


def both_features(checkpoint: Checkpoint, samples: list[Sample], file: Path) -> Tensor:
    """[2, images, width]: frozen, and tuned. All default models share a trunk, and so `file`."""
    model, preprocessing = checkpoint.model, checkpoint.card.preprocessing
    blocks = model.heads.readout.pretrained, model.heads.readout.last
    chunks = EncodedImages(file, model.trunk, samples, preprocessing).chunks(
        np.arange(len(samples))
    )
    return torch.cat([torch.stack([block(c)[0] for block in blocks]) for c in chunks], dim=1)


def linear_probe(features: Tensor, labels: Tensor) -> nn.Linear:
    fitted = LogisticRegression(max_iter=1000).fit(features.numpy(), labels.numpy())
    head = nn.Linear(*fitted.coef_.T.shape)
    head.weight.copy_(torch.from_numpy(fitted.coef_))
    head.bias.copy_(torch.from_numpy(fitted.intercept_))
    return head


def peer_scores(
    head: nn.Linear, train: Tensor, labels: Tensor, queries: Tensor
) -> Iterator[tuple[str, Tensor]]:
    on_features = {
        "Mahalanobis": peer.Mahalanobis(None),
        "RMD": peer.RMD(None),
        "NNGuide": peer.NNGuide(None, head),
        "fDBD": peer.fDBD(None, head),
        **{f"KNN, k={k}": peer.KNN(None, k) for k in (1, 5, 50)},
        **{f"ViM, d={d}": peer.ViM(None, d, head.weight, head.bias) for d in (16, 64, 128, 256)},
    }
    for name, detector in on_features.items():
        yield name, detector.fit_features(train, labels).predict_features(queries)
    for name in ("MaxSoftmax", "MaxLogit", "EnergyBased", "GEN"):
        yield name, getattr(peer, name)(None).predict_logits(head(queries))


@torch.no_grad()
def compare(data: Path, work: Path, known: str) -> Iterator[dict[str, float]]:
    """Prints a table for each set of unknowns, and yields its AUROCs."""
    folder, stored = work / known, work / "encoded"
    for path in (folder, stored):
        path.mkdir(parents=True, exist_ok=True)
    own = [f"{known}/{part}" for part in ("train", "calibrate", "test")]
    train, calibrate, test = own
    samples = {part: read_samples(locate(data, part)) for part in own + UNKNOWNS[known]}
    unknown = [
        replace(s, label=f"{part}/{s.label}") for part in UNKNOWNS[known] for s in samples[part]
    ]
    listing = write_labels(folder / "unknown.csv", unknown)
    rows = default_scores(*(locate(data, part) for part in own), listing, folder)

    checkpoint = Checkpoint.load(folder / "checkpoint")
    card = checkpoint.card
    trained, _ = set_validation_aside(Dataset(train, scan(samples[train])), card.training.seed)
    samples[train] = [image.sample for image in trained]
    labels = torch.tensor([card.classes.index(sample.label) for sample in samples[train]])
    features = {
        part: both_features(checkpoint, some, stored / f"{part.replace('/', '-')}.bin")
        for part, some in samples.items()
    }
    heads = {
        "frozen": linear_probe(features[train][0], labels),
        "tuned": checkpoint.model.heads.readout.head,
    }
    calibration_groups = [image.group for image in scan(samples[calibrate])]
    for part in UNKNOWNS[known]:
        queries = torch.cat([features[name] for name in (calibrate, test, part)], dim=1)
        theirs, flags = {}, {}
        for index, (model, head) in enumerate(heads.items()):
            for name, scores in peer_scores(head, features[train][index], labels, queries[index]):
                usual, tested = np.split(scores.numpy(), [len(calibration_groups)])
                theirs[f"{name}, {model}"] = tested
                flags[f"{name}, {model}"] = tested > find_threshold(usual, calibration_groups, 0.05)
        print(f"\n{known} against {part}")
        yield report([rows[s.path] for s in samples[test] + samples[part]], theirs, flags)


def report(
    rows: list[dict[str, str]], theirs: dict[str, np.ndarray], flags: dict[str, np.ndarray]
) -> dict[str, float]:
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    contest = Contest(table["kind"] == "unknown", table["group"])
    ours = table["score"].astype(float)
    ranked = sorted(theirs, key=lambda name: -contest.auroc(theirs[name]))
    best = theirs[ranked[0]]
    flagged = contest.flagged(table["unfamiliar"] == "1")
    print_row("Score", "AUROC", "Known / unknown flagged", "Lead over the peer's best")
    print_row("ood-edge", contest.describe(ours), flagged, contest.lead(ours, best))
    for name in (name for name in table if name.startswith("score_")):
        scores = table[name].astype(float)
        print_row(name.removeprefix("score_"), contest.describe(scores), "", "")
    for name in ranked:
        print_row(name, contest.describe(theirs[name]), contest.flagged(flags[name]), "")
    return {name: contest.auroc(scores) for name, scores in {"ood-edge": ours, **theirs}.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("known", nargs="*", default=list(UNKNOWNS))
    args = parser.parse_args()
    rows = [row for known in args.known for row in compare(args.data.absolute(), args.work, known)]
    means = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    print("\nOne detector for every row: the best five")
    for name in sorted(means, key=lambda name: -means[name])[:5]:
        print_row(name, *(f"{100 * v:.1f}" for v in (*(row[name] for row in rows), means[name])))


if __name__ == "__main__":
    main()
