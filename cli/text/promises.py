"""What a calibration promises about labels, where that holds, and the limits that keep it."""

from ood_edge.calibrate.evaluation.figure_text import rate
from ood_edge.calibrate.limits import sites_needed
from ood_edge.calibrate.summary import CalibrationSummary
from ood_edge.calibrate.thresholds import groups_needed
from ood_edge.cli.text.catching import how_surely
from ood_edge.cli.text.tables import table
from ood_edge.runtime.bundle.limits import Limits


def describe_label_promises(calibration: CalibrationSummary, nothing: str) -> list[str]:
    """`nothing` is from `word_for_nothing`."""
    load, surely = calibration.workload, how_surely(calibration)
    lines = ["Nothing is promised about how many accepted labels are wrong: see --max-error."]
    if calibration.max_error is not None:
        lines = [
            f"At most {rate(calibration.max_error)} of the accepted labels will be wrong, {surely}."
        ]
    if calibration.max_miss is None or not _can_clear(calibration):
        return lines
    lines.append(
        f"At most {rate(calibration.max_miss)} of the frames that are not {nothing} will be "
        f"accepted as {nothing}, {surely}."
    )
    needed = groups_needed(calibration.max_miss, calibration.confidence)
    if load.occupied < needed:
        units = "sites" if calibration.covers == "new_cameras" else "groups"
        lines.append(
            f"So no frame is accepted as {nothing}: that takes {needed} {units} with frames that "
            f"are not {nothing}, and there are {load.occupied}. Add some, or raise --max-miss."
        )
    return lines


def _can_clear(calibration: CalibrationSummary) -> bool:
    return calibration.workload.can_say_empty and not calibration.lacks_empties


def describe_cover(calibration: CalibrationSummary) -> str:
    if calibration.camera is not None:
        return (
            f"This covers only new events at the camera `{calibration.camera}`. It serves the rows "
            "whose `camera` is that, or is a folder whose path ends so."
        )
    cover = _general_cover(calibration)
    if own := ", ".join(calibration.cameras):
        cover += (
            f"\nThese cameras have their own thresholds, which `inspect --camera` shows: {own}."
        )
    return cover


def _general_cover(calibration: CalibrationSummary) -> str:
    sites = calibration.sites
    if calibration.covers == "new_cameras":
        return (
            f"This covers a new camera of the same survey: the images are from {sites} sites, each "
            "new to the model that scored it."
        )
    cover = "This covers only new events at these cameras, in these conditions."
    if sites < 2:
        return cover
    if not calibration.has_new_sites:
        return f"{cover} For a new camera, calibrate on sites that the model did not learn from."
    return (
        f"{cover} Their {sites} sites are new to the model, and a new camera takes "
        f"{sites_needed(calibration)}."
    )


def describe_limits(calibration: CalibrationSummary, nothing: str) -> str:
    """One row for each record, and one for its events if they have limits of their own."""
    load, rows = calibration.workload, []

    def cells(limits: Limits) -> list[str]:
        empty = limits.review_below if limits.clear_from is None else limits.clear_from
        labels = _least("labels", limits.review_below) if limits.review_below else ""
        empties = _least(nothing, empty) if _can_clear(calibration) and empty else ""
        return [f"threshold {limits.threshold:.4g}", labels, empties]

    for record in calibration.records:
        rows.append([record.graph, record.backend, *cells(record.limits)])
        if record.event_limits and load.groups < load.images:
            rows.append(["  for whole events", "", *cells(record.event_limits)])
    return table(rows, "  ")


def _least(what: str, confidence: float) -> str:
    return (
        f"{what} from confidence {confidence:.4g}" if confidence <= 1 else f"{what} never accepted"
    )
