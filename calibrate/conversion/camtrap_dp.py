"""A Camtrap DP 1.0.2 package (https://camtrap-dp.tdwg.org), with observations of single frames."""

import csv
import json
import mimetypes
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.media_files import MediaFile, Omissions, media_files
from ood_edge.calibrate.conversion.observations import ObservedFrame
from ood_edge.calibrate.conversion.spreadsheet import is_formula
from ood_edge.calibrate.conversion.survey import Deployment, Survey
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.results.categories import EMPTY_CLASSES
from ood_edge.runtime.results.photos import Photos

Row = dict[str, Any]

_HOME = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
# The standard wants every column, in this order.
_COLUMNS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty
        deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight
        cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType
        habitat deploymentGroups deploymentTags deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName
        fileMediatype exifData favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd
        observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior
        individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY
        bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp
        classificationProbability observationTags observationComments""",
}


def write_camtrap_dp(photos: Photos, folder: Path, survey: Survey) -> None:
    deployments = survey.read_deployments()
    meanings = dict.fromkeys(EMPTY_CLASSES, ("blank", "")) | survey.read_names()
    labels: set[str] = set()
    folder.mkdir()
    with _table(folder, "deployments") as write:
        for deployment in deployments:
            write(_deployment(deployment))
    with _table(folder, "media") as write_medium, _table(folder, "observations") as write:
        for file, deployment, time in _place(media_files(photos), deployments, survey):
            write_medium(_medium(file, deployment, time))
            for row in file.frames:
                things = row.boxes or [row.whole]
                labels.update(one.label for one in things if one.status == "accept" and one.label)
                shared = _where_and_when(row, file, deployment, time) | _classifier(row)
                for seen in _seen(row, meanings):
                    write(shared | seen)
    if lacking := sorted(label for label in labels if label_key(label) not in meanings):
        raise OodEdgeError(f"{survey.names} has no row for {', '.join(lacking)}. Add them.")
    taxa = sorted({meanings[label_key(label)][1] for label in labels} - {""})
    text = json.dumps(_package(survey, deployments, taxa), indent=2)
    (folder / "datapackage.json").write_text(text, encoding="utf-8")


def _place(
    files: Iterator[MediaFile], deployments: list[Deployment], survey: Survey
) -> Iterator[tuple[MediaFile, Deployment, datetime]]:
    """The innermost folder that has deployments decides, and then the time."""
    by_folder: defaultdict[tuple[str, ...], list[Deployment]] = defaultdict(list)
    for deployment in deployments:
        by_folder[deployment.folder].append(deployment)
    untimed, misplaced, has_any = Omissions(), Omissions(), False
    for file in files:
        times = (row.result.captured_at for row in file.frames)
        if (taken := next(filter(None, times), None)) is None:
            untimed.add(file.name, any(row.human for row in file.frames))
            continue
        parts = tuple(file.name.split("/"))
        folders = (parts[:depth] for depth in reversed(range(len(parts))))
        near = next((by_folder[folder] for folder in folders if folder in by_folder), [])
        found = [d for d in near if d.start <= d.clock(taken) <= d.end]
        if len(found) == 1:
            has_any = True
            yield file, found[0], found[0].clock(taken)
        else:
            where = " and ".join(d.id for d in found) or "no deployment"
            misplaced.add(f"{file.name}, taken {taken}, is in {where}")
    if misplaced.count:
        raise OodEdgeError(
            f"Each image needs exactly one deployment. Correct the folders and times in "
            f"{survey.deployments}:\n{misplaced.listed()}"
        )
    remedy = "If their names hold it, run again with --time-pattern. Else use --to csv."
    if not has_any:
        raise OodEdgeError(f"No file has a capture time, which Camtrap DP needs. {remedy}")
    untimed.report("files with no capture time", remedy)


def _stamp(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def _deployment(deployment: Deployment) -> Row:
    return {
        "deploymentID": deployment.id,
        "latitude": deployment.latitude,
        "longitude": deployment.longitude,
        "deploymentStart": _stamp(deployment.start),
        "deploymentEnd": _stamp(deployment.end),
    }


def _medium(file: MediaFile, deployment: Deployment, time: datetime) -> Row:
    first = file.frames[0].result
    if file.name.startswith((".", "~")) or ".." in file.name:
        raise OodEdgeError(f"Camtrap DP forbids the path {file.name}. Rename it, and run again.")
    comments = []
    if file.replaced:
        comments.append("Another file has since taken this path.")
    if "time_inferred" in first.warnings:
        comments.append("The timestamp was inferred from the file's modification time.")
    return {
        "mediaID": first.id,
        "deploymentID": deployment.id,
        "timestamp": _stamp(time),
        "filePath": file.name,
        "filePublic": "false",
        "fileMediatype": _media_type(file.name, first.frame is not None),
        "mediaComments": " ".join(comments),
    }


def _media_type(file: str, is_video: bool) -> str:
    guess = mimetypes.guess_type(file)[0] or ""
    kind, usual = ("video/", "mp4") if is_video else ("image/", "jpeg")
    return guess if guess.startswith(kind) else kind + usual


def _where_and_when(
    row: ObservedFrame, file: MediaFile, deployment: Deployment, time: datetime
) -> Row:
    result = row.result
    taken = _stamp(deployment.clock(result.captured_at) if result.captured_at else time)
    return {
        "deploymentID": deployment.id,
        "mediaID": file.frames[0].result.id,
        "eventID": result.event,
        "eventStart": taken,
        "eventEnd": taken,
        "observationLevel": "media",
    }


def _classifier(row: ObservedFrame) -> Row:
    result = row.result
    bundles = " and ".join(filter(None, (result.bundle_id, result.classifier_id)))
    when = row.human.labelled_at if row.human else result.processed_at
    return {
        "classificationMethod": row.method,
        "classifiedBy": None if row.human else f"ood-edge bundle {bundles}",
        "classificationTimestamp": _stamp(datetime.fromisoformat(when)),
    }


def _seen(row: ObservedFrame, meanings: dict[str, tuple[str, str]]) -> Iterator[Row]:
    things = list(row.boxes or ())
    if not any(box.status == row.whole.status for box in things):
        things.append(row.whole)  # No box stands for what was decided about the frame.
    for number, thing in enumerate(things):
        kind, name = ("unknown", "")
        if thing.status == "accept":  # A label with no meaning is refused once all are known.
            kind, name = meanings.get(label_key(thing.label or "blank"), (kind, name))
        score = "" if thing.ood_score is None else f"|oodScore:{thing.ood_score:.6g}"
        frame = "" if row.result.frame is None else f"|frame:{row.result.frame}"
        yield {
            "observationID": f"{row.result.id}-{number}",
            "observationType": kind,
            "scientificName": name,
            "classificationProbability": None if kind == "unknown" else thing.confidence,
            "observationTags": f"status:{thing.status}{score}{frame}",
        } | (dict(zip(_BOX, row.shares(thing), strict=True)) if thing.xyxy_px else {})


@contextmanager
def _table(folder: Path, name: str) -> Iterator[Callable[[Row], None]]:
    path, columns = folder / f"{name}.csv", _COLUMNS[name].split()
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)

        def write(row: Row) -> None:
            # An apostrophe in front would change an id or a path.
            if formula := next(filter(is_formula, row.values()), None):
                raise OodEdgeError(f"A spreadsheet would run {formula} as a formula. Rename it.")
            writer.writerow(map(row.get, columns))

        yield write


def _package(survey: Survey, deployments: list[Deployment], taxa: list[str]) -> Row:
    return {
        "profile": f"{_HOME}/camtrap-dp-profile.json",
        "created": _stamp(datetime.now(timezone.utc)),
        "contributors": [{"title": survey.contact, "role": "contact"}],
        "project": {
            "title": survey.title,
            "samplingDesign": survey.sampling_design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["media"],
        },
        "spatial": {
            "type": "MultiPoint",
            "coordinates": sorted({(d.longitude, d.latitude) for d in deployments}),
        },
        "temporal": {
            "start": min(d.start for d in deployments).date().isoformat(),
            "end": max(d.end for d in deployments).date().isoformat(),
        },
        "taxonomic": [{"scientificName": name} for name in taxa],
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "encoding": "utf-8",
                "schema": f"{_HOME}/{name}-table-schema.json",
            }
            for name in _COLUMNS
        ],
    }
