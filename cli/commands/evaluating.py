"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ood_edge.cli import data_options as d
from ood_edge.cli import options as o


def evaluate(
    bundle: o.BundlePath,
    data: o.Data,
    unknown: Annotated[
        Path | None, Option(metavar="DATA", help="Images of things that it was never trained on.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that explains the figures.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each image's scores.")
    ] = None,
    people: o.People = "keep",
    person_label: o.PersonLabels = None,
    labels_from: d.LabelsFrom = None,
    trust_guesses: d.TrustGuesses = False,
    boxes: o.Boxes = None,
    classifier: o.Classifier = None,
    backend: o.Backend = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Measure on test images what the model gets wrong, and how much goes to review."""
    from ood_edge import calibrate as library
    from ood_edge.cli.text.evaluations import describe_evaluation
    from ood_edge.cli.text.summaries import to_json

    evaluation = library.evaluate(
        bundle,
        d.source(data, labels_from, trust_guesses),
        d.source(unknown, labels_from, trust_guesses),
        classifier=classifier,
        boxes=boxes,
        report=report,
        scores=scores,
        people=people,
        person_labels=person_label or (),
        backend=backend,
    )
    print(to_json(evaluation) if as_json else describe_evaluation(evaluation))
