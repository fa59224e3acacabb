"""The order of training: tune, fit the scores, choose among them, train the CAE."""

from dataclasses import dataclass

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.classifier import selection
from ood_edge.export.classifier.encoding import EncodedImages
from ood_edge.export.classifier.model import Classifier, Heads
from ood_edge.export.classifier.network import Readout, Trunk
from ood_edge.export.classifier.scores import ScoreHeads
from ood_edge.export.classifier.tuning import Tuner, fit_temperature
from ood_edge.export.training.statistics import balanced_subset
from ood_edge.runtime.media.images import Preprocessing

ENCODED = "encoded.bin"
# Past this, more images change little, and memory and time stay flat.
MAX_STATISTICS_IMAGES = 20_000
STATISTICS_PATCHES = 50_000


@dataclass(frozen=True)
class Part:
    """Training or validation images, with their class numbers and their rows among the encoded."""

    images: list[ScannedImage]
    labels: np.ndarray
    rows: np.ndarray

    @property
    def samples(self) -> list[Sample]:
        return [image.sample for image in self.images]

    @property
    def targets(self) -> torch.Tensor:
        return torch.from_numpy(self.labels)

    @property
    def groups(self) -> np.ndarray:
        return np.array([image.group for image in self.images])

    def take(self, indices: np.ndarray) -> "Part":
        return Part([self.images[i] for i in indices], self.labels[indices], self.rows[indices])

    def at_most(self, count: int) -> "Part":
        return self.take(balanced_subset(self.labels, count))


def run_stages(
    tuner: Tuner,
    vit: VisionTransformer,
    trunk: Trunk,
    train: Part,
    validation: Part,
    preprocessing: Preprocessing,
) -> tuple[Classifier, selection.Choice, float]:
    """Returns the model on the CPU, the choice of score, and the validation accuracy."""
    readout = tuner.new_readout(vit, train.labels)
    if tuner.recipe == "full":
        tuner.tune_everything(trunk, readout, train.samples, train.targets, preprocessing)
    encoded = EncodedImages(
        tuner.work / ENCODED, trunk.eval(), train.samples + validation.samples, preprocessing
    )
    heads, attention, choice, accuracy = fit_heads(tuner, readout, encoded, train, validation)
    cae = tuner.train_cae(attention, preprocessing.size_px)
    return Classifier(trunk, heads, cae).cpu().eval(), choice, accuracy


def fit_heads(
    tuner: Tuner, readout: Readout, encoded: EncodedImages, train: Part, validation: Part
) -> tuple[Heads, torch.Tensor, selection.Choice, float]:
    """Also returns training images' attention, and the choice and accuracy of `run_stages`."""
    if tuner.recipe != "full":
        tuner.tune_readout(readout, encoded, train.rows, train.targets)
    held_out = encoded.features(readout, validation.rows)
    fit_temperature(readout, held_out.logits, validation.targets)
    accuracy = float((held_out.logits.argmax(dim=1) == validation.targets).float().mean())

    sample = train.at_most(MAX_STATISTICS_IMAGES)
    features = encoded.features(readout, sample.rows)
    fitting = features, sample.targets, sample.groups
    choice = selection.choose(*fitting, held_out, validation.targets, validation.groups)
    scores = ScoreHeads.fitted(*fitting, patches=not train.labels.any())
    if scores.patch is not None:
        scores.patch.fit(encoded.patches(sample.rows, STATISTICS_PATCHES))
    heads = Heads(readout.cpu(), scores)
    with torch.no_grad():
        scores.fusion.fit(torch.cat([scores(readout(c)) for c in encoded.chunks(validation.rows)]))
    return heads, features.attention, choice, accuracy
