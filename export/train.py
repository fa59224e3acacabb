"""`train`: from labelled images to a checkpoint, by the same steps for every kind of model."""

from pathlib import Path

from ood_edge.calibrate.data.samples import Data, data_paths
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.detector.options import DetectorOptions
from ood_edge.export.kinds import kind_of, settle_options
from ood_edge.export.training.images import Dataset, KeptImages, set_validation_aside
from ood_edge.export.training.job import Job, job_id, workspace
from ood_edge.export.training.loop import pick_device
from ood_edge.export.training.options import Options
from ood_edge.runtime.media.boxes import BoxFiles, open_boxes
from ood_edge.runtime.storage import StrPath, require_new_folder, require_outside


def train_classifier(
    data: Data,
    output: StrPath,
    options: ClassifierOptions | None = None,
    *,
    boxes: BoxFiles | None = None,
) -> Checkpoint:
    """Train on `data` and write a checkpoint folder. After an interruption, call it again."""
    return train(data, output, options or ClassifierOptions(), boxes)


def train_detector(
    data: Data, output: StrPath, options: DetectorOptions | None = None
) -> Checkpoint:
    """Train on `data` and write a checkpoint folder. After an interruption, call it again."""
    return train(data, output, options or DetectorOptions())


def train(
    data: Data, output: StrPath, options: Options, boxes: BoxFiles | None = None
) -> Checkpoint:
    """The type of `options` says which kind of model to train."""
    require_outside(Path(output), data_paths(data))
    require_new_folder(Path(output))
    boxes = open_boxes(boxes)
    dataset = kind_of(options).read(data, "train", options).with_finds(boxes)
    return train_on(dataset, Path(output), settle_options(options, dataset))


def train_on(dataset: Dataset, output: Path, options: Options) -> Checkpoint:
    kind, device = kind_of(options), pick_device(options.device)
    frames = set_validation_aside(dataset, options.seed)
    training, validation = (kind.examples(part, options) for part in frames)
    identity = job_id(dataset.images, options)
    with workspace(output, identity) as work:
        job = Job(options, dataset, training, validation, device, work)
        trained = kind.train(job)
        kept = trained.to_keep or KeptImages.choose(
            training, validation, trained.card, kind.pack_labels
        )
        checkpoint = Checkpoint(trained.card, trained.architecture, trained.model, identity, kept)
        checkpoint.save(output)
    return checkpoint
