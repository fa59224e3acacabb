"""What Camtrap DP needs that images cannot tell: where the cameras stood, and what labels mean."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PureWindowsPath

from ood_edge.calibrate.data.formats.table import read_rows
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.errors import OodEdgeError, require_choice
from ood_edge.runtime.storage import StrPath

SURVEY_OPTIONS = "--deployments, --names, --title, --contact and --sampling-design"

_DESIGNS = (
    "simpleRandom",
    "systematicRandom",
    "clusteredRandom",
    "experimental",
    "targeted",
    "opportunistic",
)
_DEPLOYMENT = (
    "deploymentID",
    "folder",
    "latitude",
    "longitude",
    "deploymentStart",
    "deploymentEnd",
)
_TYPES = ("animal", "human", "vehicle", "blank")


@dataclass(frozen=True)
class Deployment:
    id: str
    folder: tuple[str, ...]
    latitude: float
    longitude: float
    start: datetime
    end: datetime

    def clock(self, captured_at: str) -> datetime:
        return datetime.fromisoformat(captured_at).replace(tzinfo=self.start.tzinfo)


@dataclass(frozen=True)
class Survey:
    deployments: StrPath
    names: StrPath
    """CSV files, as `docs/converting.md` describes them."""
    title: str
    contact: str
    sampling_design: str

    def __post_init__(self) -> None:
        require_choice("sampling-design", self.sampling_design, _DESIGNS)

    def read_deployments(self) -> list[Deployment]:
        found = read_rows(Path(self.deployments), _DEPLOYMENT, _DEPLOYMENT, _deployment)
        if not found:
            raise OodEdgeError(f"{self.deployments} lists no deployment. Add a row for each.")
        name, count = Counter(deployment.id for deployment in found).most_common(1)[0]
        if count > 1:
            raise OodEdgeError(f"{self.deployments} has two deployments {name}. Rename one.")
        return found

    def read_names(self) -> dict[str, tuple[str, str]]:
        """By `label_key`: the observation type and the scientific name."""
        columns = ("label", "scientificName", "observationType")
        meanings: dict[str, tuple[str, str]] = {}

        def note(row: dict[str, str]) -> None:
            kind, name = row["observationType"].lower() or "animal", row["scientificName"]
            if kind not in _TYPES:
                raise ValueError(f"observationType is {kind!r}; choose from {', '.join(_TYPES)}")
            if kind == "animal" and not name:
                raise ValueError("no scientificName; give one, such as Animalia")
            if meanings.setdefault(label_key(row["label"]), (kind, name)) != (kind, name):
                raise ValueError(f"{row['label']} has another meaning above; keep one")

        read_rows(Path(self.names), columns, columns[:1], note)
        return meanings


def _deployment(row: dict[str, str]) -> Deployment:
    start, end = _time(row, "deploymentStart"), _time(row, "deploymentEnd")
    if end < start:
        raise ValueError("it ends before it starts; correct the times")
    place = _degrees(row, "latitude", 90), _degrees(row, "longitude", 180)
    return Deployment(row["deploymentID"], PureWindowsPath(row["folder"]).parts, *place, start, end)


def _degrees(row: dict[str, str], column: str, most: int) -> float:
    problem = ValueError(f"{column} is {row[column]!r}; give decimal degrees within ±{most}")
    try:
        value = float(row[column].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise problem from None
    if not abs(value) <= most:
        raise problem
    return value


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
