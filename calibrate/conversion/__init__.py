"""`convert`: results for other tools. Each format has a module, and reads an `Archive`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from ood_edge.calibrate.conversion.archive import Archive
from ood_edge.calibrate.conversion.camtrap_dp import write_camtrap_dp
from ood_edge.calibrate.conversion.camtrap_dp.survey import SURVEY_OPTIONS, Survey
from ood_edge.calibrate.conversion.coco_results import write_coco_results
from ood_edge.calibrate.conversion.event_table import write_events
from ood_edge.calibrate.conversion.folders import write_folders
from ood_edge.calibrate.conversion.megadetector import write_megadetector
from ood_edge.calibrate.conversion.observations import observe
from ood_edge.calibrate.conversion.people import People
from ood_edge.calibrate.conversion.record_table import Independence, write_record_table
from ood_edge.calibrate.conversion.spreadsheet import write_csv
from ood_edge.runtime.errors import OodEdgeError, require_choice, require_range
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    require_absent,
    require_outside,
    require_writable,
)

FORMATS = ("csv", "events", "camtrapr", "camtrap-dp", "folders", "megadetector", "coco")

_OF_SURVEYS = FORMATS[:-1]
_WITH_EVENTS = FORMATS[:-2]
_LONGEST_GAP_S = 24 * 3600


def convert(
    results: StrPath,
    to: str,
    output: StrPath,
    *,
    labels: StrPath | None = None,
    survey: Survey | None = None,
    independence: Independence | None = None,
    event_gap_s: float | None = None,
    clocks: StrPath | None = None,
    people: str = "keep",
    person_labels: Sequence[str] = (),
) -> None:
    """Write a results file in another format, with any labels that `review` saved beside it.

    Args:
        labels: for `coco`, the COCO file whose ids to keep.
        survey: for `camtrap-dp`, what the images cannot tell.
        independence: for `camtrapr`, how far apart two records of a species must be.
        event_gap_s: group the frames again, with this idle time between events.
        clocks: a CSV of corrections to cameras' clocks.
        people: `keep` or `omit` the events that show people, or `blur` them in copies.
        person_labels: the survey's own labels for people.
    """
    target = Path(output)
    require_choice("to", to, FORMATS)
    for name, options, given in (
        ("coco", "--labels", labels),
        ("camtrap-dp", SURVEY_OPTIONS, survey),
    ):
        if to == name and given is None:
            raise OodEdgeError(f"--to {name} needs {options}. Add what is missing.")
        _require_format(to, (name,), options, given)
    _require_format(to, ("camtrapr",), "--interval and --compared-to", independence)
    _require_format(to, _WITH_EVENTS, "--event-gap", event_gap_s)
    _require_format(to, _OF_SURVEYS, "--clocks", clocks)
    _require_format(to, _OF_SURVEYS, "--people", None if people == "keep" else people)
    require_range("event-gap", event_gap_s, 0, _LONGEST_GAP_S)
    makes_copies = to == "folders" or (survey is not None and survey.with_media)
    if people == "blur" and not makes_copies:
        raise OodEdgeError(
            "--people blur needs pictures to blur, which only --to folders and --with-media copy. "
            "To leave people out of a table, give --people omit."
        )
    if target.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise OodEdgeError(f"{target} would not be a workbook. Name it .csv, which Excel opens.")
    require_absent(target)
    who = People(people, (*person_labels, *(survey.labels_of_people() if survey else ())))
    gap = None if event_gap_s is None else timedelta(seconds=event_gap_s)

    with Photos(results) as photos:
        if labels is None:  # COCO results are for scoring a model, which labels would flatter.
            photos.with_labels()
        archive = Archive(photos, who, gap, None if clocks is None else Path(clocks))
        if makes_copies:  # The next run would take the copies for new photos.
            require_outside(target, list(map(Path, archive.paths.sources)))
        require_writable(target.absolute().parent)
        with atomic_path(target) as staged:
            if labels is not None:
                write_coco_results(photos, staged, Path(labels))
            else:
                _write(archive, to, staged, survey, independence or Independence())
        archive.report()


def _require_format(to: str, formats: Sequence[str], options: str, given: object) -> None:
    if given is not None and to not in formats:
        raise OodEdgeError(f"Only --to {', '.join(formats)} takes {options}. Leave that out.")


def _write(
    archive: Archive, to: str, path: Path, survey: Survey | None, independence: Independence
) -> None:
    if survey is not None:
        write_camtrap_dp(archive, path, survey)
    elif to == "events":
        write_events(archive, path)
    elif to == "camtrapr":
        write_record_table(archive, path, independence)
    elif to == "folders":
        write_folders(archive, path)
    elif to == "megadetector":
        write_megadetector(archive, path)
    else:
        write_csv(map(observe, archive), path)
