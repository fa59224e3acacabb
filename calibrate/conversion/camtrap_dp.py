"""A Camtrap DP 1.0.2 package (https://camtrap-dp.tdwg.org), with observations of single frames."""

import csv
import json
import mimetypes
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath
from typing import Any

from ood_edge.calibrate.conversion.file_names import by_relative_path
from ood_edge.calibrate.conversion.observations import EMPTY_CLASSES, Judged
from ood_edge.calibrate.conversion.spreadsheet import is_formula
from ood_edge.calibrate.conversion.survey import Deployment, Survey
from ood_edge.calibrate.data.samples import label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

Row = dict[str, Any]
Placed = list[tuple[str, list[Judged], Deployment, datetime]]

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


def write_camtrap_dp(rows: Iterable[Judged], folder: Path, survey: Survey) -> None:
    deployments = survey.read_deployments()
    meanings = dict.fromkeys(EMPTY_CLASSES, ("blank", "")) | survey.read_names()
    placed = _place(by_relative_path(rows, lambda row: row), deployments, survey)
    labels = {
        thing.label
        for _, frames, _, _ in placed
        for row in frames
        for thing in row.boxes or [row.whole]
        if thing.status == "accept" and thing.label
    }
    if lacking := sorted(label for label in labels if label_key(label) not in meanings):
        raise OodEdgeError(f"{survey.names} has no row for {', '.join(lacking)}. Add them.")
    folder.mkdir()
    _write_table(folder, "deployments", map(_deployment, deployments))
    _write_table(folder, "media", _media(placed))
    _write_table(folder, "observations", _observations(placed, meanings))
    taxa = sorted({meanings[label_key(label)][1] for label in labels} - {""})
    text = json.dumps(_package(survey, deployments, taxa), indent=2)
    (folder / "datapackage.json").write_text(text, encoding="utf-8")


def _place(files: dict[str, list[Judged]], deployments: list[Deployment], survey: Survey) -> Placed:
    """The innermost folder that has deployments decides, and then the time."""
    by_folder: defaultdict[tuple[str, ...], list[Deployment]] = defaultdict(list)
    for deployment in deployments:
        by_folder[deployment.folder].append(deployment)
    placed, untimed, problems = [], [], []
    for file, frames in files.items():
        times = (row.result.captured_at for row in frames)
        if (taken := next(filter(None, times), None)) is None:
            untimed.append(file)
            continue
        folders = (parent.parts for parent in PurePosixPath(file).parents)
        near = next((by_folder[folder] for folder in folders if folder in by_folder), [])
        found = [d for d in near if d.start <= d.clock(taken) <= d.end]
        if len(found) == 1:
            placed.append((file, frames, found[0], found[0].clock(taken)))
        else:
            where = " and ".join(d.id for d in found) or "no deployment"
            problems.append(f"{file}, taken {taken}, is in {where}")
    if problems:
        raise OodEdgeError(
            f"Each image needs exactly one deployment. Correct the folders and times in "
            f"{survey.deployments}:\n{list_some(problems)}"
        )
    if not placed:
        raise OodEdgeError("No file has a capture time, which Camtrap DP needs. Use --to csv.")
    if untimed:
        log.warning("Left out %d files with no capture time, such as %s.", len(untimed), untimed[0])
    return placed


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


def _media(placed: Placed) -> Iterator[Row]:
    for file, (first, *_), deployment, time in placed:
        if file.startswith((".", "~")) or ".." in file:
            raise OodEdgeError(f"Camtrap DP forbids the path {file}. Rename it, and run again.")
        yield {
            "mediaID": first.result.id,
            "deploymentID": deployment.id,
            "timestamp": _stamp(time),
            "filePath": file,
            "filePublic": "false",
            "fileMediatype": _media_type(file, first.result.frame is not None),
        }


def _media_type(file: str, is_video: bool) -> str:
    guess = mimetypes.guess_type(file)[0] or ""
    kind, usual = ("video/", "mp4") if is_video else ("image/", "jpeg")
    return guess if guess.startswith(kind) else kind + usual


def _observations(placed: Placed, meanings: dict[str, tuple[str, str]]) -> Iterator[Row]:
    for _, frames, deployment, time in placed:
        for row in frames:
            result = row.result
            taken = deployment.clock(result.captured_at) if result.captured_at else time
            place = {
                "deploymentID": deployment.id,
                "mediaID": frames[0].result.id,
                "eventID": result.event,
                "eventStart": _stamp(taken),
                "eventEnd": _stamp(taken),
                "observationLevel": "media",
            }
            yield from (place | _classifier(row) | seen for seen in _seen(row, meanings))


def _classifier(row: Judged) -> Row:
    result = row.result
    bundles = " and ".join(filter(None, (result.bundle_id, result.classifier_id)))
    when = row.human.labelled_at if row.human else result.processed_at
    return {
        "classificationMethod": row.method,
        "classifiedBy": None if row.human else f"ood-edge bundle {bundles}",
        "classificationTimestamp": _stamp(datetime.fromisoformat(when)),
    }


def _seen(row: Judged, meanings: dict[str, tuple[str, str]]) -> Iterator[Row]:
    things = list(row.boxes or ())
    if not any(box.status == row.whole.status for box in things):
        things.append(row.whole)  # No box stands for what was decided about the frame.
    for number, thing in enumerate(things):
        kind, name = ("unknown", "")
        if thing.status == "accept":
            kind, name = meanings[label_key(thing.label)] if thing.label else ("blank", "")
        score = "" if thing.ood_score is None else f"|oodScore:{thing.ood_score:.6g}"
        frame = "" if row.result.frame is None else f"|frame:{row.result.frame}"
        yield {
            "observationID": f"{row.result.id}-{number}",
            "observationType": kind,
            "scientificName": name,
            "classificationProbability": None if kind == "unknown" else thing.confidence,
            "observationTags": f"status:{thing.status}{score}{frame}",
        } | (dict(zip(_BOX, row.shares(thing), strict=True)) if thing.xyxy_px else {})


def _write_table(folder: Path, name: str, rows: Iterable[Row]) -> None:
    path = folder / f"{name}.csv"
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS[name].split())
        writer.writeheader()
        for row in rows:
            # An apostrophe in front would change an id or a path.
            if formula := next(filter(is_formula, row.values()), None):
                raise OodEdgeError(f"A spreadsheet would run {formula} as a formula. Rename it.")
            writer.writerow(row)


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
