"""The commands that measure a bundle: `calibrate` and `inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    review_rate: o.ReviewRate = None,
    confidence: o.Confidence = None,
    on_average: Annotated[
        bool, Option("--on-average", help="Turn an earlier --confidence off again.")
    ] = False,
    score: o.Score = None,
    review_below: o.ReviewBelow = None,
    min_confidence: o.MinConfidence = None,
    backend: o.Backend = "auto",
    classifier: o.Classifier = None,
    classify: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Give the classifier only these boxes. Repeatable."),
    ] = None,
) -> None:
    """Set the thresholds from held-out known images.

    A setting that you leave out stays as it was. The defaults are for a first calibration.
    """
    from ood_edge import calibrate as library
    from ood_edge.cli.text.summaries import describe_calibration

    options = library.CalibrationOptions(
        review_rate,
        confidence,
        score,
        review_below,
        min_confidence,
        backend,
        tuple(classify or ()),
        on_average,
    )
    library.calibrate(bundle, data, options, classifier=classifier)
    print(describe_calibration(library.summarize(bundle, classifier)))


def inspect(
    bundle: o.BundlePath, classifier: o.Classifier = None, as_json: o.AsJson = False
) -> None:
    """Verify a bundle, and show what is in it."""
    from ood_edge.calibrate import summarize
    from ood_edge.cli.text.summaries import describe_bundle, to_json

    summary = summarize(bundle, classifier)
    print(to_json(summary) if as_json else describe_bundle(summary))
