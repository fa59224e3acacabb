"""The user's table of where and when each camera stood."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ood_edge.calibrate.conversion.camtrap_dp.tables import COLUMNS, Row, stamp
from ood_edge.calibrate.conversion.paths import Folder, folder_of
from ood_edge.calibrate.data.formats.table import other_columns, read_rows
from ood_edge.calibrate.data.samples import list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

_REQUIRED = ("deploymentID", "folder", "latitude", "longitude", "deploymentStart", "deploymentEnd")
_OPTIONAL = tuple(column for column in COLUMNS["deployments"] if column not in _REQUIRED)
_WHOLE_NUMBERS = {
    "coordinateUncertainty": (1, math.inf),
    "cameraDelay": (0, math.inf),
    "cameraTilt": (-90, 90),
    "cameraHeading": (0, 360),
}
_METRES = ("cameraHeight", "cameraDepth", "detectionDistance")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), "true")
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0"), "false")
_FEATURES = """roadPaved roadDirt trailHiking trailGame roadUnderpass roadOverpass roadBridge
    culvert burrow nestSite carcass waterSource fruitingTree""".split()  # noqa: SIM905
_CHOICES = {
    "timestampIssues": _TRUTH,
    "baitUse": _TRUTH,
    "featureType": {name.lower(): name for name in _FEATURES},
}


@dataclass(frozen=True)
class Deployment:
    id: str
    folder: Folder
    latitude: float
    longitude: float
    start: datetime
    end: datetime
    details: Row
    """The standard's other columns."""

    def zoned(self, camera_time: datetime) -> datetime:
        return camera_time.replace(tzinfo=self.start.tzinfo)

    def spans(self, camera_time: datetime) -> bool:
        return self.start <= self.zoned(camera_time) <= self.end

    def row(self, has_wrong_times: bool) -> Row:
        """The user's own `timestampIssues` stands."""
        return {
            "deploymentID": self.id,
            "latitude": self.latitude,
            "longitude": self.longitude,
            "deploymentStart": stamp(self.start),
            "deploymentEnd": stamp(self.end),
            "timestampIssues": str(has_wrong_times).lower(),
        } | self.details


def read_deployments(path: Path) -> list[Deployment]:
    own = other_columns(path, (*_REQUIRED, *_OPTIONAL), _REQUIRED)
    misfits: list[str] = []

    def parse(row: dict[str, str]) -> Deployment:
        start, end = _time(row, "deploymentStart"), _time(row, "deploymentEnd")
        if end < start:
            raise ValueError("it ends before it starts; correct the times")
        place = _degrees(row, "latitude", 90), _degrees(row, "longitude", 180)
        details = {name: _standard(name, row[name]) for name in _OPTIONAL if row[name]}
        unfit = [name for name, value in details.items() if value is None]
        misfits.extend(f"{row['deploymentID']}: {name} is {row[name]!r}" for name in unfit)
        tags = [f"{name}:{row[name]}".replace("|", "/") for name in (*unfit, *own) if row[name]]
        details["deploymentTags"] = "|".join(filter(None, (row["deploymentTags"], *tags)))
        details = {name: value for name, value in details.items() if value is not None}
        return Deployment(
            row["deploymentID"], folder_of(row["folder"]), *place, start, end, details
        )

    found = read_rows(path, (*_REQUIRED, *_OPTIONAL, *own), _REQUIRED, parse)
    if not found:
        raise OodEdgeError(f"{path} lists no deployment. Add a row for each.")
    name, count = Counter(deployment.id for deployment in found).most_common(1)[0]
    if count > 1:
        raise OodEdgeError(f"{path} has two deployments {name}. Rename one.")
    if misfits:
        log.warning(
            "Camtrap DP does not allow these values of %s, so they went into deploymentTags:\n%s",
            path,
            list_some(misfits),
        )
    return found


def _standard(column: str, text: str) -> str | float | None:
    """The cell as the standard wants it, or None if it cannot be."""
    if column in _CHOICES:
        return _CHOICES[column].get(text.lower())
    if column in _METRES:
        metres = _number(text)
        return metres if 0 <= metres < math.inf else None
    if column in _WHOLE_NUMBERS:
        least, most = _WHOLE_NUMBERS[column]
        # 1,000 and 1.000 may be one or a thousand.
        is_whole = re.fullmatch(r"[-+\N{MINUS SIGN}]?\d{1,9}([.,]00?)?", text)
        return int(_number(text)) if is_whole and least <= _number(text) <= most else None
    return text


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _degrees(row: dict[str, str], column: str, most: int) -> float:
    if not abs(degrees := _number(row[column])) <= most:
        raise ValueError(f"{column} is {row[column]!r}; give decimal degrees within ±{most}")
    return degrees


def _time(row: dict[str, str], column: str) -> datetime:
    problem = ValueError(
        f"{column} is {row[column]!r}; give the time with its offset: 2026-05-01T08:00+02:00"
    )
    try:
        time = datetime.fromisoformat(row[column].replace("Z", "+00:00"))
    except ValueError:
        raise problem from None
    if time.tzinfo is None:
        raise problem
    return time
