"""A file's row in `media.csv`. Its `filePath` must be a URL, or lie inside the package."""

import mimetypes
import os
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from ood_edge.calibrate.conversion.archive import Archive, MediaFile
from ood_edge.calibrate.conversion.camtrap_dp.survey import Survey
from ood_edge.calibrate.conversion.camtrap_dp.tables import Row, stamp
from ood_edge.calibrate.conversion.copies import Copier
from ood_edge.calibrate.data.formats.camtrap_dp import REPLACED
from ood_edge.runtime.progress import log


class Media:
    def __init__(self, archive: Archive, survey: Survey, folder: Path) -> None:
        self._archive, self._is_on_the_web = archive, survey.media_url is not None
        self._copier = Copier(archive, folder) if survey.with_media else None
        self._url = (survey.media_url or Path(archive.paths.top).as_uri()).removesuffix("/")

    def row(self, file: MediaFile, deployment_id: str, time: datetime) -> Row:
        first = file.photos[0].result
        comments = []
        if file.replaced:
            comments.append(REPLACED)
        if "time_inferred" in first.warnings:
            comments.append("The timestamp was inferred from the file's modification time.")
        copy = self._copier.copy(file.photos, f"media/{file.name}") if self._copier else None
        # The standard forbids two dots in a row anywhere.
        url = f"{self._url}/{quote(os.fsencode(file.name))}".replace("..", "%2E%2E")
        is_public = self._is_on_the_web and not self._archive.is_near_people(file.photos[0])
        return {
            "mediaID": first.id,
            "deploymentID": deployment_id,
            "timestamp": stamp(time),
            "filePath": copy or url,
            "filePublic": str(is_public and not file.replaced).lower(),
            "fileName": file.name.rpartition("/")[2],
            "fileMediatype": _media_type(copy or file.name, first.frame is not None),
            "mediaComments": " ".join(comments),
        }

    def report(self) -> None:
        if self._copier:
            self._copier.report()
        elif not self._is_on_the_web:
            log.info(
                "The package points to the files on this machine. To publish them too, add "
                "--with-media or --media-url."
            )


def _media_type(name: str, is_video: bool) -> str:
    guess = mimetypes.guess_type(name)[0] or ""
    kind, usual = ("video/", "mp4") if is_video else ("image/", "jpeg")
    return guess if guess.startswith(kind) else kind + usual
