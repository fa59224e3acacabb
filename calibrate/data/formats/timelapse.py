"""Timelapse's CSV export (https://timelapse.ucalgary.ca).

Only the columns that name the file are Timelapse's own. The rest come from the user's template.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ood_edge.calibrate.data.formats.layouts import on_disk
from ood_edge.calibrate.data.formats.mentions import Mention, settle
from ood_edge.calibrate.data.formats.species_columns import find_species_columns
from ood_edge.calibrate.data.formats.table import column_key, name_or_none, read_rows
from ood_edge.calibrate.data.samples import MAX_CLASSES, DataSource, Sample
from ood_edge.runtime.media.files import camera_name

COLUMNS = ("RelativePath", "File")
EXPORT_NAME = "TimelapseData.csv"

_STANDARD = {"rootfolder", "folder", "relativepath", "file", "datetime", "date", "time"} | {
    *("utcoffset", "imagequality", "deleteflag")
}
_SITES = ("site", "station", "stationid", "stationname", "cameralocation", "location")
_EPISODE = re.compile(r"(\d+):\d+\|\d+")
"""`25:2|8` is the second of the eight files in episode 25."""
_FILES_TRIED = 200


def read_timelapse(
    source: DataSource, header: list[str], named: str | None, labelled: bool
) -> list[Sample]:
    path = Path(source)
    keys = Counter(map(column_key, header))
    own = [n for n in header if n and keys[column_key(n)] == 1 and column_key(n) not in _STANDARD]
    species = find_species_columns(path, _values(path, own), named, labelled)
    episodes = [name for name in own if "episode" in column_key(name)][:1]

    def parse(row: dict[str, str]) -> tuple[str, str, list[str], str | None, str | None]:
        file = row["File"].replace("\\", "/")
        folder = "" if "/" in file else row["RelativePath"].replace("\\", "/").strip("/")
        site = next(filter(None, (name_or_none(row[name]) for name in _SITES)), None)
        episode = _EPISODE.fullmatch("".join(row[name] for name in episodes))
        group = episode[1] if episode else name_or_none(row["group"])
        return os.path.join(folder, file), row["RootFolder"], species.labels(row), site, group

    columns = (*COLUMNS, "RootFolder", "group", *_SITES, *episodes, *species.names)
    rows = read_rows(path, columns, ("File",), parse, named=COLUMNS)
    root = _find_root(path, [row[:2] for row in rows if row[2] or not species.names])
    stations = _stations([row[0] for row in rows])

    def mentions() -> Iterator[Mention]:
        for (file, _, labels, site, group), station in zip(rows, stations, strict=True):
            site = site or station
            for label in labels or [""]:
                yield Mention(
                    Sample(os.path.join(root, file), label, group and f"{site or ''}/{group}", site)
                )

    return settle(
        mentions(),
        source,
        keep_unlabelled=not labelled and not any(row[2] for row in rows),
        where_files_go="Put it in Timelapse's root folder, where each `RelativePath` starts.",
    )


def _values(path: Path, columns: list[str]) -> dict[str, set[str]]:
    """Each column's distinct cells, or as many as show that they are no species."""
    values: dict[str, set[str]] = {name: set() for name in columns}

    def note(row: dict[str, str]) -> None:
        for name, seen in values.items():
            if row[name] and len(seen) <= MAX_CLASSES:
                seen.add(row[name])

    read_rows(path, ("File", *columns), ("File",), note, named=COLUMNS)
    return values


def _find_root(path: Path, files: list[tuple[str, str]]) -> Path:
    """Timelapse saves the CSV in its root folder. People move it a folder up or down."""
    tried = files[:: max(1, len(files) // _FILES_TRIED)]
    names = {os.path.basename(root) for _, root in tried if root}
    folders = [
        path.parent,
        *(path.parent / name for name in sorted(names)),
        path.absolute().parent.parent,
    ]
    return max(folders, key=lambda one: sum(bool(on_disk(str(one / file))) for file, _ in tried))


def _stations(files: list[str]) -> list[str | None]:
    """The first folder in which the paths differ. Those below it are often its deployments."""
    cameras = [tuple(Path(camera_name(file, "")).parts) for file in files]
    distinct = {camera for camera in cameras if camera}
    depth = 1
    while len({camera[:depth] for camera in distinct}) == 1 < len(distinct):
        depth += 1
    return [camera[:depth][-1] if camera else None for camera in cameras]
