"""What Camtrap DP needs that images cannot tell: where the cameras stood, and what labels mean."""

import re
from dataclasses import dataclass
from pathlib import Path

from ood_edge.calibrate.conversion.people import People
from ood_edge.calibrate.data.formats.table import read_rows
from ood_edge.calibrate.data.samples import loose_key
from ood_edge.runtime.errors import OodEdgeError, require_choice
from ood_edge.runtime.results.categories import ANIMAL, EMPTY_CLASSES, VEHICLE
from ood_edge.runtime.storage import StrPath

SURVEY_OPTIONS = "--deployments, --names, --title, --contact and --sampling-design"

Meaning = tuple[str, str]
"""An observation type, and a scientific name or ""."""

_DESIGNS = (
    "simpleRandom",
    "systematicRandom",
    "clusteredRandom",
    "experimental",
    "targeted",
    "opportunistic",
)
_TYPES = ("animal", "human", "vehicle", "blank")
_USUAL = {ANIMAL: ("animal", "Animalia"), VEHICLE: ("vehicle", "")}
_USUAL |= dict.fromkeys(EMPTY_CLASSES, ("blank", ""))
_PLAIN_URL = re.compile(r"https?://[^\s@?#/]+(/[^\s?#]*)?")


@dataclass(frozen=True)
class Survey:
    deployments: StrPath
    names: StrPath
    """CSV files, as `docs/converting.md` describes them."""
    title: str
    contact: str
    sampling_design: str
    with_media: bool = False
    """Copy the photos and videos into the package."""
    media_url: str | None = None
    """Or where their top folder is on the web."""

    def __post_init__(self) -> None:
        require_choice("sampling-design", self.sampling_design, _DESIGNS)
        if self.media_url is None:
            return
        if self.with_media:
            raise OodEdgeError("A file has one path. Give --with-media or --media-url, not both.")
        if not _PLAIN_URL.fullmatch(self.media_url) or ".." in self.media_url:
            raise OodEdgeError(
                "--media-url must be a folder's address, such as https://example.org/photos, with "
                "no password or query."
            )

    def read_names(self) -> dict[str, Meaning]:
        """By `loose_key`."""
        columns = ("label", "scientificName", "observationType")
        meanings: dict[str, Meaning] = {}

        def note(row: dict[str, str]) -> None:
            kind = row["observationType"].lower() or "animal"
            name = " ".join(row["scientificName"].split())  # Web pages give no-break spaces.
            if kind not in _TYPES:
                raise ValueError(f"observationType is {kind!r}; choose from {', '.join(_TYPES)}")
            if kind == "animal" and not name:
                raise ValueError("no scientificName; give one, such as Animalia")
            if meanings.setdefault(loose_key(row["label"]), (kind, name)) != (kind, name):
                raise ValueError(f"{row['label']} has another meaning above; keep one")

        read_rows(Path(self.names), columns, columns[:1], note)
        return meanings

    def labels_of_people(self) -> list[str]:
        meanings = self.read_names().items()
        return [
            label
            for label, (kind, name) in meanings
            if kind == "human" or People().are_among([name])
        ]


class Meanings:
    """It remembers what it was asked, so that one message can name every label that is lacking."""

    def __init__(self, survey: Survey, people: People) -> None:
        self._path, self._people = survey.names, people
        self._known = _USUAL | survey.read_names()
        self._asked: dict[str, Meaning | None] = {}

    def of(self, label: str) -> Meaning:
        if label not in self._asked:
            unlisted = ("human", "") if self._people.are_among([label]) else None
            self._asked[label] = self._known.get(loose_key(label), unlisted)
        return self._asked[label] or ("unknown", "")

    def taxa(self) -> list[str]:
        if lacking := sorted(label for label, meaning in self._asked.items() if meaning is None):
            raise OodEdgeError(f"{self._path} has no row for {', '.join(lacking)}. Add them.")
        return sorted({meaning[1] for meaning in self._asked.values() if meaning} - {""})
