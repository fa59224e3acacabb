"""A Camtrap DP 1.0.2 package (https://camtrap-dp.tdwg.org), with frames' and events' rows."""

import json
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from ood_edge.calibrate.conversion.archive import Archive, MediaFile
from ood_edge.calibrate.conversion.camtrap_dp.deployments import Deployment, read_deployments
from ood_edge.calibrate.conversion.camtrap_dp.media import Media
from ood_edge.calibrate.conversion.camtrap_dp.observation_rows import (
    event_observations,
    frame_observations,
)
from ood_edge.calibrate.conversion.camtrap_dp.placing import Placing
from ood_edge.calibrate.conversion.camtrap_dp.survey import Meanings, Survey
from ood_edge.calibrate.conversion.camtrap_dp.tables import COLUMNS, Row, open_resource, stamp
from ood_edge.calibrate.conversion.clocks import time_of
from ood_edge.runtime.progress import log

_HOME = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"


def write_camtrap_dp(archive: Archive, folder: Path, survey: Survey) -> None:
    archive.require_files()
    deployments = read_deployments(Path(survey.deployments))
    meanings = Meanings(survey, archive.people)
    placing = Placing(deployments, Path(survey.deployments))
    folder.mkdir()
    media = Media(archive, survey, folder)
    # By a row's index. Each entry is one of `deployments`, or None for a row that is left out.
    placed = np.full(archive.row_count, None, object)
    with open_resource(folder, "observations") as write:
        with open_resource(folder, "media") as write_medium:
            for file in archive.files():
                if place := placing.place(file):
                    deployment, time = place
                    placed[[photo.index for photo in file.photos]] = deployment
                    write_medium(media.row(file, deployment.id, time))
                    _write_frames(write, archive, file, place, meanings)
        placing.report()
        _write_events(write, archive, placed, meanings)
    with open_resource(folder, "deployments") as write:
        for deployment in deployments:
            write(deployment.row(deployment.id in placing.wrong_times))
    text = json.dumps(_package(survey, deployments, meanings.taxa()), indent=2)
    (folder / "datapackage.json").write_text(text, encoding="utf-8")
    media.report()


def _write_frames(
    write: Callable[[Row], None],
    archive: Archive,
    file: MediaFile,
    place: tuple[Deployment, datetime],
    meanings: Meanings,
) -> None:
    deployment, file_time = place
    for photo in file.photos:
        keys = {
            "deploymentID": deployment.id,
            "mediaID": file.photos[0].result.id,
            "eventID": archive.event_of(photo),
        }
        time = deployment.zoned(time_of(photo.result) or file_time)
        for row in frame_observations(photo, time, meanings):
            write(keys | row)


def _write_events(
    write: Callable[[Row], None], archive: Archive, placed: np.ndarray, meanings: Meanings
) -> None:
    in_doubt = 0
    for event in archive.events():
        deployment = next(filter(None, (placed[photo.index] for photo in event.photos)), None)
        if deployment and event.span:
            if event.call.status != "accept":
                in_doubt += 1
            for row in event_observations(event, deployment, meanings):
                write(row)
    if in_doubt:
        log.warning("Events that are under review or unreadable are `unknown` (%d).", in_doubt)


def _package(survey: Survey, deployments: list[Deployment], taxa: list[str]) -> Row:
    # With no `gbifIngestion`, GBIF takes the events' rows, so it counts each visit once.
    return {
        "profile": f"{_HOME}/camtrap-dp-profile.json",
        "created": stamp(datetime.now(timezone.utc)),
        "title": survey.title,
        "contributors": [{"title": survey.contact, "role": "contact"}],
        "project": {
            "title": survey.title,
            "samplingDesign": survey.sampling_design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["media", "event"],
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
            for name in COLUMNS
        ],
    }
