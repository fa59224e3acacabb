"""The `review` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def review(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `run -o` wrote.")],
    root: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Where a SOURCE folder is now, if it has moved. Repeatable."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8001,
    export: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the labels as DATA and stop: .csv for a classifier, .json for a detector.",
        ),
    ] = None,
) -> None:
    """Label and correct results in a browser, and export the labels for the next build."""
    from ood_edge.calibrate.review import export_labels, serve_review
    from ood_edge.runtime.progress import log

    if export is None:
        serve_review(results, roots=root or (), port=port)
    else:
        count = export_labels(results, export, roots=root or ())
        log.info("Wrote %d frames. Next: ood-edge build %s -o BUNDLE", count, export)
        log.info("If you have other labelled data, name it before that file.")
