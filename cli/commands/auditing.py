"""The `audit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ood_edge.cli import options as o


def audit(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `run -o` wrote.")],
    events: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Draw this many events, 200 at first, and at least one a camera. Again, it adds "
            "more, and takes in new rows.",
        ),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Draw a random sample of a run to label in `review`, and state the run's true error."""
    from ood_edge.calibrate.review.audit import DEFAULT_EVENTS, draw_audit, open_audit
    from ood_edge.cli.text.audits import describe_audit
    from ood_edge.cli.text.summaries import to_json
    from ood_edge.runtime.labels import read_labels

    drawn = open_audit(results) if events is None else None
    result = (drawn or draw_audit(results, events or DEFAULT_EVENTS)).result(read_labels(results))
    print(to_json(result) if as_json else describe_audit(result, results))
