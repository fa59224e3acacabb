"""The commands that need PyTorch: `train`, `export`, `build` and `starter`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ood_edge.cli import data_options as d
from ood_edge.cli import options as o
from ood_edge.cli.commands.device import engine


def classifier(
    context: Context,
    data: o.TrainingData,
    output: o.NewCheckpoint,
    labels_from: d.LabelsFrom = None,
    trust_guesses: d.TrustGuesses = False,
    boxes: o.Boxes = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    conv_backbone: o.ConvBackbone = None,
    preset: o.Preset = "default",
    recipe: o.Recipe = None,
    crops: o.Crops = False,
    finder: o.Finder = None,
    no_finder: o.NoFinder = False,
    good_class: o.GoodClass = None,
    no_good_class: o.NoGoodClass = False,
    no_prune: o.NoPrune = False,
    epochs: o.Epochs = None,
    cae_epochs: o.CaeEpochs = None,
    image_size: o.ImageSize = None,
    bit_depth: o.BitDepth = None,
    ignore_regions: o.IgnoreRegion = None,
    roi: o.Roi = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
) -> None:
    """Train a ViT, its attention CAE and its feature statistics.

    With one class, this makes a model of good parts instead. From camera-trap photos it makes a
    model of animals, if cross-validation shows that finding them helps.

    If it is interrupted, the same command resumes it.
    """
    _train("animals" if finder else "classifier", data, output, context.params)


def detector(
    context: Context,
    data: o.TrainingData,
    output: o.NewCheckpoint,
    arch: o.Arch = None,
    known: o.Known = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    preset: o.Preset = "default",
    epochs: o.Epochs = None,
    ar_weight: o.ArWeight = None,
    second_backbone: o.SecondBackbone = None,
    image_size: o.ImageSize = None,
    bit_depth: o.BitDepth = None,
    ignore_regions: o.IgnoreRegion = None,
    roi: o.Roi = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
) -> None:
    """Train a detector, its prototypes and its normalizing flow.

    If it is interrupted, the same command resumes it.
    """
    _train("detector", data, output, context.params)


def _train(kind: str, data: list[Path], output: Path, parameters: dict[str, Any]) -> None:
    from ood_edge.export.train import train
    from ood_edge.runtime.progress import log

    how = parameters.get("labels_from"), parameters.get("trust_guesses", False)
    sources = [d.source(path, *how) for path in data]
    train(sources, output, _training_options(kind, data, parameters), parameters.get("boxes"))
    log.info("Wrote %s. Next: ood-edge export %s -o BUNDLE --calibrate DATA", output, output)


def _training_options(name: str | None, data: list[Path], parameters: dict[str, Any]) -> Any:
    """From a command's parameters of the same names. With no `name`, the data picks the kind."""
    from ood_edge.export.kinds import KINDS, kind_for, kind_named
    from ood_edge.export.training.options import parse_region
    from ood_edge.runtime.errors import OodEdgeError

    every = {field.name for kind in KINDS for field in fields(kind.options_type)}
    given = {
        key: value
        for key, value in parameters.items()
        if key in every and value not in (None, ()) and value is not False
    }
    given["ignore_regions"] = tuple(map(parse_region, given.get("ignore_regions", ())))
    if "roi" in given:
        given["roi"] = parse_region(given["roi"], "roi")
    if "known" in given:
        given["known"] = tuple(filter(None, map(str.strip, given["known"].split(","))))
    kind = kind_named(name) if name else kind_for(data, given)
    own = {field.name for field in fields(kind.options_type)}
    if misplaced := sorted(given.keys() - own):
        model = "model of animals" if kind.name == "animals" else kind.name
        raise OodEdgeError(
            f"--{misplaced[0].replace('_', '-')} does not apply to a {model}, which is what "
            f"{data[0]} would give. Leave it out, or choose with --kind."
        )
    if "prune" in own:
        given["prune"] = not parameters["no_prune"]
    return kind.options_type(**given)


def export(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="What `train` wrote.")],
    output: o.NewBundle,
    target: o.Target = None,
    precision: o.Precision = None,
    calibrate: Annotated[
        Path | None, Option(metavar="DATA", help="Also calibrate, on these held-out known images.")
    ] = None,
    labels_from: d.LabelsFrom = None,
    trust_guesses: d.TrustGuesses = False,
    boxes: o.Boxes = None,
    review_rate: o.ReviewRate = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    confidence: o.Confidence = None,
    score: o.Score = None,
    review_below: o.ReviewBelow = None,
    min_confidence: o.MinConfidence = None,
    tensorrt: Annotated[
        bool, Option("--tensorrt", help="Also build this machine's TensorRT engines.")
    ] = False,
    no_prune: o.NoPrune = False,
) -> None:
    """Write a bundle of ONNX graphs, each checked against PyTorch."""
    from ood_edge import export as library
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.cli.text.summaries import report_new_bundle
    from ood_edge.runtime import OodEdgeError
    from ood_edge.runtime.backends import open_backend

    calibration = CalibrationOptions(
        review_rate,
        confidence,
        score,
        review_below,
        min_confidence,
        max_error=max_error,
        max_miss=max_miss,
    )
    if calibrate is None and calibration != CalibrationOptions():
        raise OodEdgeError("Calibration options need --calibrate DATA. Add it, or leave them out.")
    options = library.ExportOptions(target, precision, not no_prune)
    if tensorrt:
        open_backend("tensorrt")  # A machine without it is refused before the export, not after.
    data = d.source(calibrate, labels_from, trust_guesses)
    library.export(
        checkpoint, output, options, calibrate=data, calibration=calibration, boxes=boxes
    )
    report_new_bundle(output)
    if tensorrt:
        engine(output)


def build(
    context: Context,
    data: o.TrainingData,
    output: o.NewBundle,
    kind: Annotated[
        str | None,
        Option(metavar="animals|classifier|detector", help="[default: as the data suggests]"),
    ] = None,
    labels_from: d.LabelsFrom = None,
    trust_guesses: d.TrustGuesses = False,
    boxes: o.Boxes = None,
    review_rate: o.ReviewRate = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    confidence: o.Confidence = None,
    score: o.Score = None,
    review_below: o.ReviewBelow = None,
    min_confidence: o.MinConfidence = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
    conv_backbone: o.ConvBackbone = None,
    preset: o.Preset = "default",
    recipe: o.Recipe = None,
    crops: o.Crops = False,
    finder: o.Finder = None,
    no_finder: o.NoFinder = False,
    good_class: o.GoodClass = None,
    no_good_class: o.NoGoodClass = False,
    no_prune: o.NoPrune = False,
    arch: o.Arch = None,
    known: o.Known = None,
    ar_weight: o.ArWeight = None,
    second_backbone: o.SecondBackbone = None,
    epochs: o.Epochs = None,
    cae_epochs: o.CaeEpochs = None,
    image_size: o.ImageSize = None,
    bit_depth: o.BitDepth = None,
    ignore_regions: o.IgnoreRegion = None,
    roi: o.Roi = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    target: o.Target = None,
    precision: o.Precision = None,
) -> None:
    """Split, train, export and calibrate in one step.

    If it is interrupted, the same command resumes it.
    """
    from ood_edge import export as library
    from ood_edge.calibrate import CalibrationOptions
    from ood_edge.cli.text.summaries import report_new_bundle

    if kind == "classifier":
        context.params["no_finder"] = True
    library.build(
        [d.source(path, labels_from, trust_guesses) for path in data],
        output,
        _training_options(kind, data, context.params),
        library.ExportOptions(target, precision, not no_prune),
        CalibrationOptions(
            review_rate,
            confidence,
            score,
            review_below,
            min_confidence,
            max_error=max_error,
            max_miss=max_miss,
        ),
        boxes=boxes,
    )
    report_new_bundle(output)


def starter(
    context: Context,
    output: o.NewBundle,
    backbone: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="vit_small_patch14_dinov2.lvd142m.safetensors, so that nothing is downloaded.",
        ),
    ] = None,
    ignore_regions: o.IgnoreRegion = None,
    roi: o.Roi = None,
    target: o.Target = None,
) -> None:
    """Make a first bundle from no labels: it finds animals, and sends every frame to review."""
    from ood_edge.runtime.progress import log

    # Before the import, which is silent and can itself take half a minute.
    log.info("Making a starter, which takes a minute or two. Loading PyTorch.")
    from ood_edge import export as library
    from ood_edge.cli.text.summaries import starter_steps

    library.starter(output, _training_options("animals", [], context.params), target=target)
    print(starter_steps(output))
