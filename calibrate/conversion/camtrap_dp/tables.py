"""The package's three CSV files. The standard wants every column, in this order."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.spreadsheet import as_cell, is_formula
from ood_edge.runtime.errors import OodEdgeError

Row = dict[str, Any]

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
COLUMNS = {name: tuple(text.split()) for name, text in _COLUMNS.items()}

_KEYS = ("deploymentID", "scientificName")
"""Other files refer to these, so no apostrophe may go in front."""


@contextmanager
def open_resource(folder: Path, name: str) -> Iterator[Callable[[Row], None]]:
    path, columns = folder / f"{name}.csv", COLUMNS[name]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)

        def write(row: Row) -> None:
            if formula := next(filter(is_formula, map(row.get, _KEYS)), None):
                raise OodEdgeError(f"A spreadsheet would run {formula} as a formula. Rename it.")
            cells = {column: as_cell(value) for column, value in row.items()}
            writer.writerow(map(cells.get, columns))

        yield write


def stamp(time: datetime) -> str:
    return time.isoformat(timespec="seconds")
