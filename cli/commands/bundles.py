"""The commands that measure a bundle: `calibrate` and `inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ood_edge.cli import data_options as d
from ood_edge.cli import options as o


def calibrate(
    bundle: o.BundlePath,
    data: Annotated[
        Path | None,
        Argument(
            metavar="DATA",
            help="Held-out known images. Left out, the stored scores are used again.",
        ),
    ] = None,
    unknown: Annotated[
        Path | None,
        Option(metavar="DATA", help="Bad parts or other unknown things, to score and remember."),
    ] = None,
    catch: Annotated[
        float | None,
        Option(metavar="SHARE", help="Stop at least this share of such samples, at any cost."),
    ] = None,
    no_catch: Annotated[
        bool, Option("--no-catch", help="Turn an earlier --catch off again.")
    ] = False,
    review_rate: o.ReviewRate = None,
    max_error: o.MaxError = None,
    max_miss: o.MaxMiss = None,
    confidence: o.Confidence = None,
    on_average: Annotated[
        bool, Option("--on-average", help="Turn an earlier --confidence off again.")
    ] = False,
    score: o.Score = None,
    review_below: o.ReviewBelow = None,
    min_confidence: o.MinConfidence = None,
    backend: o.Backend = "auto",
    labels_from: d.LabelsFrom = None,
    trust_guesses: d.TrustGuesses = False,
    boxes: o.Boxes = None,
    classifier: o.Classifier = None,
    classify: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Give the classifier only these boxes. Repeatable."),
    ] = None,
    camera: Annotated[
        str | None,
        Option(metavar="NAME", help="Set thresholds for this camera or line alone."),
    ] = None,
    forget_camera: Annotated[
        str | None,
        Option(metavar="NAME", help="Take this camera's own thresholds away again."),
    ] = None,
) -> None:
    """Set the thresholds from held-out known images, and from bad samples if you have some.

    A setting that you leave out stays as it was. The defaults are for a first calibration.
    """
    from ood_edge import calibrate as library
    from ood_edge.cli.text.endings import describe_calibrated
    from ood_edge.runtime import OodEdgeError

    options = library.CalibrationOptions(
        review_rate,
        confidence,
        score,
        review_below,
        min_confidence,
        backend,
        tuple(classify or ()),
        on_average,
        catch,
        no_catch,
        max_error,
        max_miss,
    )
    known, others = (d.source(path, labels_from, trust_guesses) for path in (data, unknown))
    if forget_camera is None:
        library.calibrate(
            bundle,
            known,
            options,
            unknown=others,
            classifier=classifier,
            boxes=boxes,
            camera=camera,
        )
    elif data or unknown or boxes or camera or options != library.CalibrationOptions():
        raise OodEdgeError("--forget-camera changes nothing else. Give it in a command of its own.")
    else:
        library.forget_camera(bundle, forget_camera, classifier=classifier)
    print(describe_calibrated(library.summarize(bundle, classifier, camera=camera), bundle))


def approve(
    bundle: o.BundlePath,
    images: Annotated[
        list[Path],
        Argument(metavar="IMAGES...", help="Good parts that it stops: files, or folders of them."),
    ],
    output: o.NewBundle,
    unknown: Annotated[
        Path | None, Option(metavar="DATA", help="Bad parts to score again, as for `calibrate`.")
    ] = None,
) -> None:
    """Copy a model of good parts, and teach the copy to pass these parts too."""
    from ood_edge import calibrate as library
    from ood_edge.cli.text.approvals import describe_approval
    from ood_edge.cli.text.calibrations import describe_calibration
    from ood_edge.runtime.progress import log

    print(describe_approval(library.approve(bundle, images, output, unknown=unknown)))
    if unknown is not None:
        print(f"\n{describe_calibration(library.summarize(output), output)}")
    log.info("Wrote %s. The promise about false rejects still holds.", output)


def inspect(
    bundle: o.BundlePath,
    classifier: o.Classifier = None,
    camera: Annotated[
        str | None, Option(metavar="NAME", help="Show this camera's own calibration.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Verify a bundle, and show what is in it."""
    from ood_edge.calibrate import summarize
    from ood_edge.cli.text.summaries import describe_bundle, to_json

    summary = summarize(bundle, classifier, camera=camera)
    print(to_json(summary) if as_json else describe_bundle(summary, bundle))
