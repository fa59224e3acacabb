"""The `convert` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def convert(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `run -o` wrote.")],
    to: Annotated[
        str, Option(metavar="FORMAT", help="megadetector (for Timelapse), camtrap-dp, coco or csv.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The file or package to create.")
    ],
    labels: Annotated[
        Path | None, Option(metavar="JSON", help="coco: the COCO file whose ids to keep.")
    ] = None,
    deployments: Annotated[
        Path | None,
        Option(metavar="CSV", help="camtrap-dp: each camera's folder, place and times."),
    ] = None,
    names: Annotated[
        Path | None, Option(metavar="CSV", help="camtrap-dp: each label's scientificName.")
    ] = None,
    title: Annotated[str | None, Option(help="camtrap-dp: the project's title.")] = None,
    contact: Annotated[str | None, Option(help="camtrap-dp: who to ask about the data.")] = None,
    sampling_design: Annotated[
        str | None, Option(metavar="NAME", help="camtrap-dp: such as targeted or simpleRandom.")
    ] = None,
) -> None:
    """Write results for other tools: Timelapse, Camtrap DP, pycocotools or a spreadsheet."""
    from ood_edge import calibrate as library
    from ood_edge.runtime.progress import log

    survey = None
    if deployments and names and title and contact and sampling_design:
        survey = library.Survey(deployments, names, title, contact, sampling_design)
    library.convert(results, to.lower(), output, labels=labels, survey=survey)
    log.info("Wrote %s.", output)
