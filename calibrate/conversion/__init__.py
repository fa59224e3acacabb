"""`convert`: results for other tools, one module a format."""

from pathlib import Path

from ood_edge.calibrate.conversion.camtrap_dp import write_camtrap_dp
from ood_edge.calibrate.conversion.coco_results import write_coco_results
from ood_edge.calibrate.conversion.megadetector import write_megadetector
from ood_edge.calibrate.conversion.observations import observe
from ood_edge.calibrate.conversion.spreadsheet import write_csv
from ood_edge.calibrate.conversion.survey import SURVEY_OPTIONS, Survey
from ood_edge.runtime.errors import OodEdgeError, require_choice
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.storage import StrPath, atomic_path, require_absent, require_writable

FORMATS = ("megadetector", "camtrap-dp", "coco", "csv")


def convert(
    results: StrPath,
    to: str,
    output: StrPath,
    *,
    labels: StrPath | None = None,
    survey: Survey | None = None,
) -> None:
    """Write a results file in another format, with any labels that `review` saved beside it.

    Args:
        labels: for `coco`, the COCO file whose ids to keep.
        survey: for `camtrap-dp`, what the images cannot tell.
    """
    target = Path(output)
    require_choice("to", to, FORMATS)
    for name, options, given in (
        ("coco", "--labels", labels),
        ("camtrap-dp", SURVEY_OPTIONS, survey),
    ):
        if to == name and given is None:
            raise OodEdgeError(f"--to {name} needs {options}. Add what is missing.")
        if to != name and given is not None:
            raise OodEdgeError(f"Only --to {name} takes {options}. Leave that out.")
    if target.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise OodEdgeError(f"{target} would not be a workbook. Name it .csv, which Excel opens.")
    require_absent(target)
    require_writable(target.absolute().parent)
    with Photos(results) as photos, atomic_path(target) as staged:
        if labels is not None:
            # This format is for scoring a model, which people's boxes would flatter.
            write_coco_results(photos, staged, Path(labels))
        elif survey is not None:
            write_camtrap_dp(photos.with_labels(), staged, survey)
        elif to == "megadetector":
            write_megadetector(photos.with_labels(), staged)
        else:
            write_csv(map(observe, photos.with_labels()), staged)
