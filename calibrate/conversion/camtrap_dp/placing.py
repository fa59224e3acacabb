"""Which deployment each file belongs to. One camera's wrong clock must not stop the others."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path

from ood_edge.calibrate.conversion.archive import MediaFile
from ood_edge.calibrate.conversion.camtrap_dp.deployments import Deployment
from ood_edge.calibrate.conversion.clocks import time_of
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.conversion.paths import Folder, folders_holding
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

_REMEDY = "Correct the deployment's times, or the camera's clock with --clocks."


class Placing:
    """The innermost folder that has deployments decides. If it has several, the time does.

    Attributes:
        wrong_times: the ids of the deployments that hold a file whose time cannot be right.
    """

    def __init__(self, deployments: list[Deployment], path: Path) -> None:
        self._path = path
        self._by_folder: defaultdict[Folder, list[Deployment]] = defaultdict(list)
        for deployment in deployments:
            self._by_folder[deployment.folder].append(deployment)
        self.wrong_times: set[str] = set()
        self._untimed, self._misplaced = Omissions(), Omissions()
        self._between, self._outside = Omissions(), Omissions()
        self._placed = 0

    def place(self, file: MediaFile) -> tuple[Deployment, datetime] | None:
        """With the file's time in that deployment's zone. None if the file is left out."""
        times = (time_of(photo.result) for photo in file.photos)
        if (taken := next(filter(None, times), None)) is None:
            self._untimed.add(file.name, file.is_labelled)
            return None
        folders = (folder for folder in folders_holding(file.name) if folder in self._by_folder)
        near = next((self._by_folder[folder] for folder in folders), [])
        found = [deployment for deployment in near if deployment.spans(taken)]
        described = f"{file.name}, taken {taken}"
        if not near or len(found) > 1:
            where = " and ".join(deployment.id for deployment in found) or "no deployment"
            self._misplaced.add(f"{described}, is in {where}")
            return None
        if not found and len(near) > 1:
            self._between.add(described, file.is_labelled)
            return None
        deployment = (found or near)[0]
        if not found:
            self._outside.add(f"{described}, in {deployment.id}")
        if not found or "camera_clock" in file.photos[0].result.warnings:
            self.wrong_times.add(deployment.id)
        self._placed += 1
        return deployment, deployment.zoned(taken)

    def report(self) -> None:
        if self._misplaced.count:
            raise OodEdgeError(
                f"Each image needs exactly one deployment. Correct the folders and times in "
                f"{self._path}:\n{self._misplaced.listed()}"
            )
        self._between.report("files whose times fit none of their folder's deployments", _REMEDY)
        if self._outside.count:
            log.warning(
                "%d files are dated outside their deployment, which is marked with "
                "timestampIssues. %s\n%s",
                self._outside.count,
                _REMEDY,
                self._outside.listed(),
            )
        remedy = "If their names hold it, run again with --time-pattern. Else use --to csv."
        if not self._placed and self._between.count:
            raise OodEdgeError(f"No file fits a deployment of {self._path}. {_REMEDY}")
        if not self._placed and self._untimed.count:
            raise OodEdgeError(f"No file has a capture time, which Camtrap DP needs. {remedy}")
        self._untimed.report("files with no capture time", remedy)
