"""A Camtrap DP 1.0 package (https://camtrap-dp.tdwg.org). Nothing is downloaded."""

import codecs
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import msgspec

from ood_edge.calibrate.data.formats.layouts import on_disk
from ood_edge.calibrate.data.formats.mentions import UNIDENTIFIED, Mention, settle
from ood_edge.calibrate.data.formats.table import name_or_none, read_rows
from ood_edge.calibrate.data.samples import (
    MAX_TEXT_BYTES,
    DataSource,
    Sample,
    list_some,
    read_label_file,
)
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.results.categories import EMPTY, PERSON, VEHICLE

T = TypeVar("T")

_DESCRIPTOR = "datapackage.json"
_TABLES = ("deployments", "media", "observations")
_LABELS = {
    "blank": EMPTY,
    "human": PERSON,
    "vehicle": VEHICLE,
    "unknown": UNIDENTIFIED,
    "unclassified": "",
}
_WHERE = (
    "Nothing is downloaded: put the photos in the package's `media` folder, or the package in the "
    "folder that their paths start from."
)
_OUR_TAGS = re.compile(r"status:(accept|review|error)\b")
REPLACED = "Another file has since taken this path."
"""What `convert` notes of a photo whose card was reused."""
_START, _MEDIUM, _END = range(3)
_Zoned = Annotated[datetime, msgspec.Meta(tz=True)]


class _Resource(msgspec.Struct):
    name: str
    path: str | list[str] = []


class _Package(msgspec.Struct):
    resources: list[_Resource]


class _Medium(NamedTuple):
    id: str
    deployment: str
    time: datetime | None
    path: str
    name: str


class _Seen(NamedTuple):
    label: str
    is_guess: bool
    event: str


class _Observation(NamedTuple):
    seen: _Seen
    deployment: str
    medium: str
    span: tuple[datetime, datetime] | None
    """Of an observation of a whole event, which has no medium."""
    is_ours: bool


def find_package(path: Path) -> Path | None:
    """The package's descriptor, given that file or its folder."""
    if not os.path.isdir(path):
        return path if path.name.lower() == _DESCRIPTOR else None
    if not os.path.isfile(path / _DESCRIPTOR):
        return None
    with (path / _DESCRIPTOR).open("rb") as file:  # Other data come with such a file too.
        is_named = b'"observations"' in file.read(MAX_TEXT_BYTES)
    return path / _DESCRIPTOR if is_named or (path / "observations.csv").is_file() else None


def read_package(source: DataSource, labelled: bool) -> list[Sample]:
    """A photo takes its own observations, or else those of the event that it was taken in."""
    tables = _find_tables(Path(source))
    observations = [one for table in tables["observations"] for one in _read_observations(table)]
    # `convert` says of each frame what it shows, so its events would add only empty frames.
    is_ours = any(one.is_ours for one in observations)
    by_time = not is_ours and any(one.span for one in observations)
    media = [one for table in tables["media"] for one in _read_media(table, by_time)]
    sites = dict(one for table in tables["deployments"] for one in _read_sites(table))
    if strays := sorted({medium.deployment for medium in media} - sites.keys()):
        raise OodEdgeError(
            f"{tables['deployments'][0]} lacks deployments that the media name. Add a row for "
            f"each:\n{list_some(strays)}"
        )
    own: defaultdict[str, list[_Seen]] = defaultdict(list)
    for observation in observations:
        own[observation.medium].append(observation.seen)
    of_events = _of_events(media, observations)

    def mentions() -> Iterator[Mention]:
        for medium, file in zip(media, _locate(media, Path(source).parent), strict=True):
            mine, shared = own.get(medium.id, []), of_events.get(medium.id, [])
            event = next((seen.event for seen in (*shared, *mine) if seen.event), None)
            group = event and f"{medium.deployment}/{event}"
            site = sites[medium.deployment]
            for label, is_guess, _ in _about_photo(mine, shared) or [_Seen("", False, "")]:
                yield Mention(Sample(file, label, group, site), is_guess)

    return settle(
        mentions(),
        source,
        keep_unlabelled=not labelled and not any(one.seen.label for one in observations),
        picked_by_doubt=is_ours,
        where_files_go=_WHERE,
    )


def _about_photo(own: list[_Seen], of_event: list[_Seen]) -> list[_Seen]:
    """An event's species may be out of sight, so even a model's `blank` goes before it."""
    own = [seen for seen in own if seen.label]
    if any(not seen.is_guess or seen.label == EMPTY for seen in own):
        return own
    by_people = [seen for seen in of_event if seen.label and not seen.is_guess]
    return by_people or own or of_event


def _find_tables(descriptor: Path) -> dict[str, list[Path]]:
    remedy = "Give a whole, unpacked Camtrap DP package of version 1."
    content = read_label_file(descriptor, MAX_TEXT_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        package = msgspec.json.decode(content, type=_Package)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise OodEdgeError(f"{descriptor} cannot be read: {error}. {remedy}") from error
    paths = {resource.name: resource.path for resource in package.resources}
    tables = {}
    for name in _TABLES:
        written = paths.get(name, [])
        parts = [written] if isinstance(written, str) else written
        # A published package may name its tables by the URLs that they were downloaded from.
        parts = [part.rpartition("/")[2] if "://" in part else part for part in parts]
        tables[name] = [descriptor.parent / part for part in dict.fromkeys(parts)]
        if not parts or not all(map(os.path.isfile, tables[name])):
            raise OodEdgeError(f"{descriptor} has no table of {name} beside it. {remedy}")
    return tables


def _read_table(
    table: Path,
    required: tuple[str, ...],
    optional: tuple[str, ...],
    parse: Callable[[dict[str, str]], T],
    named: tuple[str, ...] = (),
) -> list[T]:
    """An id is the same in each table, whichever of them a spreadsheet has saved."""
    columns = (*required, *named, *optional)
    ids = [column for column in columns if column.endswith("ID")]

    def with_ids(row: dict[str, str]) -> T:
        return parse(row | {column: name_or_none(row[column]) or "" for column in ids})

    return read_rows(table, columns, required, with_ids, named)


def _read_sites(table: Path) -> list[tuple[str, str]]:
    """Deployments at one location are one site."""
    columns = ("locationID", "locationName", "deploymentID")

    def site(row: dict[str, str]) -> tuple[str, str]:
        return row["deploymentID"], next(filter(None, map(row.__getitem__, columns)), "")

    return _read_table(table, columns[2:], columns[:2], site)


def _read_media(table: Path, by_time: bool) -> list[_Medium]:
    def medium(row: dict[str, str]) -> _Medium:
        time = _time(row, "timestamp") if by_time else None
        path, name = row["filePath"], row["fileName"]
        if REPLACED in row["mediaComments"]:
            path, name = f"{path} (replaced)", ""
        return _Medium(row["mediaID"], row["deploymentID"], time, path, name)

    required = ("mediaID", "deploymentID", "filePath")
    return _read_table(table, required, ("timestamp", "fileName", "mediaComments"), medium)


def _read_observations(table: Path) -> list[_Observation]:
    def observation(row: dict[str, str]) -> _Observation:
        kind, level = row["observationType"].lower(), row["observationLevel"].lower()
        if kind != "animal" and kind not in _LABELS:
            raise ValueError(f"the observationType {kind!r} is not one of Camtrap DP's")
        if level not in ("media", "event") or (level == "media" and not row["mediaID"]):
            raise ValueError("observationLevel must be `event`, or `media` with a mediaID")
        label = _LABELS.get(kind, row["scientificName"] or UNIDENTIFIED)
        is_guess = row["classificationMethod"].lower() == "machine"
        is_ours = _OUR_TAGS.match(row["observationTags"]) is not None
        if level == "media":
            seen = _Seen(label, is_guess, row["eventID"])
            return _Observation(seen, row["deploymentID"], row["mediaID"], None, is_ours)
        span = _time(row, "eventStart"), _time(row, "eventEnd")
        if span[1] < span[0]:
            raise ValueError("eventEnd is before eventStart")
        seen = _Seen(label, is_guess, row["eventID"] or row["eventStart"])
        return _Observation(seen, row["deploymentID"], "", span, is_ours)

    required = ("deploymentID", "observationLevel", "observationType")
    optional = (
        "mediaID",
        "eventID",
        "eventStart",
        "eventEnd",
        "classificationMethod",
        "observationTags",
    )
    return _read_table(table, required, optional, observation, named=("scientificName",))


def _time(row: dict[str, str], column: str) -> datetime:
    try:
        return msgspec.convert(row[column], _Zoned)
    except msgspec.ValidationError:
        raise ValueError(
            f"the {column} {row[column]!r} is not a time with its zone, such as "
            "2026-05-01T06:30:00+02:00"
        ) from None


def _of_events(media: list[_Medium], observations: list[_Observation]) -> dict[str, list[_Seen]]:
    """By medium, enough of what was seen in the events around it. One pass in order of time."""
    moments = [(m.deployment, m.time, _MEDIUM, n) for n, m in enumerate(media) if m.time]
    for number, one in enumerate(observations):
        if one.span:
            moments.append((one.deployment, one.span[0], _START, number))
            moments.append((one.deployment, one.span[1], _END, number))
    found: dict[str, list[_Seen]] = {}
    current: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    event = ""
    for _, _, kind, number in sorted(moments):
        if kind == _MEDIUM:
            found[media[number].id] = [
                _Seen(label, is_guess, event)
                for is_guess, labels in current.items()
                for label in islice(labels, 4)  # Two species, beside `blank` and no label.
            ]
            continue
        seen = observations[number].seen
        event = event if any(current.values()) else seen.event  # Events that overlap are one group.
        labels = current[seen.is_guess]
        labels[seen.label] += 1 if kind == _START else -1
        if not labels[seen.label]:
            del labels[seen.label]
    return found


def _locate(media: list[_Medium], folder: Path) -> list[str]:
    """Each medium's file, or where it was expected. A name that two media share finds neither."""
    names = Counter(name for medium in media for name in _names(medium))
    files = []
    for medium in media:
        written = medium.path.replace("\\", "/")
        if written.lower().startswith("file:"):
            places = [url2pathname(urlsplit(written).path)]
        elif "://" in written:
            places = []
        else:
            starts = (folder, folder / "media", folder.absolute().parent)
            places = [os.path.join(start, written) for start in starts]
        for name in _names(medium):
            places.append(os.path.join(folder, "media", medium.deployment, name))
            if names[name] == 1:
                places.append(os.path.join(folder, "media", name))
        files.append(next(filter(None, map(on_disk, places)), (*places, written)[0]))
    return files


def _names(medium: _Medium) -> list[str]:
    """Under which a hosted file may have been saved."""
    names = medium.name, unquote(medium.path.partition("?")[0].rpartition("/")[2])
    return list(dict.fromkeys(filter(None, names)))
