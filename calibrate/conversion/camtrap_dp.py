"""A Camtrap DP 1.0.2 package (https://camtrap-dp.tdwg.org), with observations of single images."""

import csv
import json
import mimetypes
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath
from typing import Any

from ood_edge.calibrate.conversion.places import EMPTY_CLASSES, by_relative_path, shares
from ood_edge.calibrate.conversion.spreadsheet import is_formula
from ood_edge.calibrate.conversion.survey import Deployment, Survey
from ood_edge.calibrate.dataset import label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results import Result

Row = dict[str, Any]
Placed = list[tuple[str, Result, Deployment, datetime]]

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


def write_camtrap_dp(results: Iterable[Result], folder: Path, survey: Survey) -> None:
    deployments = survey.read_deployments()
    meanings = dict.fromkeys(EMPTY_CLASSES, ("blank", "")) | survey.read_names()
    placed = _place(by_relative_path(results, lambda result: result), deployments, survey)
    labels = {
        thing.label
        for _, result, _, _ in placed
        for thing in result.detections or [result]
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


def _place(results: dict[str, Result], deployments: list[Deployment], survey: Survey) -> Placed:
    """The innermost folder that has deployments decides, and then the time."""
    by_folder: defaultdict[tuple[str, ...], list[Deployment]] = defaultdict(list)
    for deployment in deployments:
        by_folder[deployment.folder].append(deployment)
    placed, untimed, problems = [], [], []
    for file, result in results.items():
        if (taken := result.captured_at) is None:
            untimed.append(file)
            continue
        folders = (parent.parts for parent in PurePosixPath(file).parents)
        near = next((by_folder[folder] for folder in folders if folder in by_folder), [])
        found = [d for d in near if d.start <= d.clock(taken) <= d.end]
        if len(found) == 1:
            placed.append((file, result, found[0], found[0].clock(taken)))
        else:
            where = " and ".join(d.id for d in found) or "no deployment"
            problems.append(f"{file}, taken {taken}, is in {where}")
    if problems:
        raise OodEdgeError(
            f"Each image needs exactly one deployment. Correct the folders and times in "
            f"{survey.deployments}:\n{list_some(problems)}"
        )
    if not placed:
        raise OodEdgeError("No image has an EXIF time, which Camtrap DP needs. Use --to csv.")
    if untimed:
        log.warning(
            "Left out %d images with no capture time, such as %s.", len(untimed), untimed[0]
        )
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
    for file, result, deployment, time in placed:
        if file.startswith((".", "~")) or ".." in file:
            raise OodEdgeError(f"Camtrap DP forbids the path {file}. Rename it, and run again.")
        yield {
            "mediaID": result.id,
            "deploymentID": deployment.id,
            "timestamp": _stamp(time),
            "filePath": file,
            "filePublic": "false",
            "fileMediatype": mimetypes.guess_type(file)[0] or "image/jpeg",
        }


def _observations(placed: Placed, meanings: dict[str, tuple[str, str]]) -> Iterator[Row]:
    for _, result, deployment, time in placed:
        boxes = result.detections or ()
        things: list[Any] = list(boxes)
        if not any(box.status == result.status for box in boxes):
            things.append(result)  # No box stands for what was decided about the image.
        for number, thing in enumerate(things):
            kind, name = ("unknown", "")
            if thing.status == "accept":
                kind, name = meanings[label_key(thing.label)] if thing.label else ("blank", "")
            score = "" if thing.ood_score is None else f"|oodScore:{thing.ood_score:.6g}"
            yield {
                "observationID": f"{result.id}-{number}",
                "deploymentID": deployment.id,
                "mediaID": result.id,
                "eventStart": _stamp(time),
                "eventEnd": _stamp(time),
                "observationLevel": "media",
                "observationType": kind,
                "scientificName": name,
                "classificationMethod": "machine",
                "classifiedBy": f"ood-edge bundle {result.bundle_id}",
                "classificationTimestamp": _stamp(datetime.fromisoformat(result.processed_at)),
                "classificationProbability": None if kind == "unknown" else thing.confidence,
                "observationTags": f"status:{thing.status}{score}",
            } | ({} if thing is result else dict(zip(_BOX, shares(thing, result), strict=True)))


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
