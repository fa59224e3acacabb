"""The `convert` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ood_edge.cli import options as o


def convert(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `run -o` wrote.")],
    to: Annotated[
        str,
        Option(
            metavar="FORMAT",
            help="csv, events, camtrapr, camtrap-dp, folders, megadetector (Timelapse) or coco.",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The file or folder to create.")
    ],
    event_gap: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Group frames again, with this idle time between events."),
    ] = None,
    clocks: Annotated[
        Path | None, Option(metavar="CSV", help="Each wrong clock's camera_time and true_time.")
    ] = None,
    people: o.People = "keep",
    person_label: o.PersonLabels = None,
    interval: Annotated[
        float | None,
        Option(metavar="MINUTES", help="camtrapr: the least time between independent records."),
    ] = None,
    compared_to: Annotated[
        str | None,
        Option(metavar="NAME", help="camtrapr: lastIndependentRecord (the default) or lastRecord."),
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
    with_media: Annotated[
        bool, Option("--with-media", help="camtrap-dp: copy the photos into the package.")
    ] = False,
    media_url: Annotated[
        str | None, Option(metavar="URL", help="camtrap-dp: where the photos' folder is online.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="JSON", help="coco: the COCO file whose ids to keep.")
    ] = None,
) -> None:
    """Write results for other tools: a spreadsheet, R, Camtrap DP, Timelapse or pycocotools."""
    from ood_edge import calibrate as library
    from ood_edge.runtime.errors import OodEdgeError
    from ood_edge.runtime.progress import log

    to, survey, independence = to.lower(), None, None
    if deployments and names and title and contact and sampling_design:
        survey = library.Survey(
            deployments, names, title, contact, sampling_design, with_media, media_url
        )
    elif (with_media or media_url) and to != "camtrap-dp":
        raise OodEdgeError("Only --to camtrap-dp takes --with-media or --media-url. Leave it out.")
    if interval is not None or compared_to is not None:
        usual = library.Independence()
        independence = library.Independence(interval or 0, compared_to or usual.compared_to)
    library.convert(
        results,
        to,
        output,
        labels=labels,
        survey=survey,
        independence=independence,
        event_gap_s=event_gap,
        clocks=clocks,
        people=people,
        person_labels=person_label or (),
    )
    log.info("Wrote %s.", output)
