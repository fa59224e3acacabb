"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ood_edge.cli import options as o


def evaluate(
    bundle: o.BundlePath,
    data: o.Data,
    unknown: Annotated[
        Path | None, Option(metavar="DATA", help="Images of things that it was never trained on.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each image's scores to a new file.")
    ] = None,
    backend: o.Backend = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Measure accuracy and every score on test images."""
    from ood_edge import calibrate as library
    from ood_edge.cli.evaluations import describe_evaluation
    from ood_edge.cli.reports import to_json

    evaluation = library.evaluate(bundle, data, unknown, scores=scores, backend=backend)
    print(to_json(evaluation) if as_json else describe_evaluation(evaluation))
