"""The `run` command."""

import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ood_edge.cli import options as o


def run(
    bundle: o.BundlePath,
    sources: Annotated[
        list[str], Argument(metavar="SOURCE", help="Image files, and folders to search.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A JSON Lines file to write or resume.  [default: stdout]",
        ),
    ] = None,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="Classifiers: save attention overlays of the reviews."),
    ] = None,
    annotate: Annotated[
        Path | None, Option(metavar="DIR", help="Detectors: save each image with its boxes drawn.")
    ] = None,
    pass_class: o.PassClass = None,
    pass_empty: o.PassEmpty = False,
    backend: o.Backend = "auto",
    workers: o.Workers = None,
) -> None:
    """Score images: known things get a label, others go to review."""
    from ood_edge.runtime import Bundle, OodEdgeError, ResultsFile, Scorer
    from ood_edge.runtime.progress import log, track
    from ood_edge.runtime.sources import describe_skipped, find_images
    from ood_edge.runtime.storage import require_outside
    from ood_edge.runtime.tally import Tally
    from ood_edge.runtime.verdict import make_pass_rule

    opened = Bundle.open(bundle)
    calibration = opened.calibration()
    rule = make_pass_rule(opened, calibration, pass_class or (), pass_empty)
    if output and output.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise OodEdgeError(f"Results are JSON Lines, not a table. Name {output} results.jsonl.")
    skipped: Counter[str] = Counter()
    total = sum(1 for _ in find_images(sources, skipped))
    if not total:
        passed_over = f" {describe_skipped(skipped)}" if skipped else ""
        raise OodEdgeError(
            f"No images in {', '.join(sources)}.{passed_over} Check that the "
            "card or drive is mounted."
        )
    for written in filter(None, (output, heatmaps, annotate)):
        require_outside(written, [bundle, *map(Path, sources)])
    with ExitStack() as stack:
        file = (
            stack.enter_context(ResultsFile(output, opened.manifest.id, calibration.id, rule))
            if output
            else None
        )
        scorer = stack.enter_context(
            Scorer(
                opened,
                backend=backend,
                workers=workers,
                heatmaps=heatmaps,
                annotate=annotate,
                pass_classes=pass_class or (),
                pass_empty=pass_empty,
            )
        )
        tally, started = Tally(), time.monotonic()
        outcomes = scorer.resume(find_images(sources), file.scored if file else ())
        # Rows on a terminal are their own progress, and a bar would garble them.
        for result in (
            outcomes if file is None and sys.stdout.isatty() else track(outcomes, "Scoring", total)
        ):
            tally.add(result)
            if result is not None and file is not None:
                file.append(result)
            elif result is not None:
                sys.stdout.buffer.write(result.to_json())
                sys.stdout.buffer.flush()
        log.info(tally.describe(time.monotonic() - started))
    if tally.already_scored and (heatmaps or annotate):
        log.warning("Images that were already scored get no picture. For those, leave out -o.")
    if skipped:
        log.info(describe_skipped(skipped))
