"""A folder of photos, with the results, labels and exports that a user makes of it."""

import csv
import io
import itertools
import json
import shutil
import struct
from datetime import datetime, timedelta

import numpy as np

from ood_edge.calibrate import Survey, convert
from ood_edge.runtime import Run, RunOptions, read_results
from ood_edge.runtime.labels import Label, LabelsFile
from tests.support import draw, encode, exif, rows

MAY = datetime(2026, 5, 1, 6)


def picture(seed, kind="stripes", taken=MAY):
    """A JPEG, taken `seed` hours after `taken`."""
    content = encode(draw(kind, np.random.default_rng(seed)), "JPEG", quality=95)
    return retagged(content, taken + timedelta(hours=seed)) if taken else content


def retagged(content, taken, orientation=1):
    """The same JPEG with another EXIF segment, as a metadata editor leaves it."""
    if content[2:4] == b"\xff\xe1":
        content = content[:2] + content[4 + struct.unpack(">H", content[4:6])[0] :]
    tags = exif(orientation, taken.strftime("%Y:%m:%d %H:%M:%S")).tobytes()
    return b"\xff\xd8\xff\xe1" + struct.pack(">H", len(tags) + 2) + tags + content[2:]


class Season:
    def __init__(self, home, bundle):
        self.home, self.bundle = home, bundle
        self.folder, self.results = home / "season", home / "results.jsonl"
        self.folder.mkdir()

    def put(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)

    def run(self, source=None, most=None, **options):
        """The new results. With `most`, the run is abandoned after that many files."""
        options = RunOptions(output=self.results, backend="cpu", **options)
        with Run(self.bundle, source or self.folder, options) as run:
            self.last_run = run
            return list(filter(None, itertools.islice(run.steps(), most)))

    def rows(self):
        return rows(self.results.read_text())

    def label(self, name, label, **fields):
        row = [row for row in read_results(self.results) if row.source.endswith(name)][-1]
        with LabelsFile(self.results) as file:
            file.add({row.id: Label("2026-09-01T10:00:00+00:00", label, **fields)})

    def _convert(self, to, **options):
        shutil.rmtree(self.home / "exports", ignore_errors=True)
        convert(self.results, to, self.home / "exports/out", **options)
        return self.home / "exports/out"

    def csv(self):
        return _table(self._convert("csv"))

    def megadetector(self):
        """Each file's name, with its first class or `failure`."""
        document = json.loads(self._convert("megadetector").read_text())
        names = document["classification_categories"]
        return sorted(
            (image["file"], names[image["detections"][0]["classifications"][0][0]])
            if image["detections"]
            else (image["file"], "failure")
            for image in document["images"]
        )

    def camtrap_dp(self, species=("elk",)):
        """Each observation's file, time and species."""
        (self.home / "deployments.csv").write_text(
            "deploymentID,folder,latitude,longitude,deploymentStart,deploymentEnd\n"
            "all,.,1,1,2020-01-01T00:00Z,2030-01-01T00:00Z\n"
        )
        names = "".join(f"{name},{name}\n" for name in (*species, "red", "green", "blue"))
        (self.home / "names.csv").write_text(f"label,scientificName\n{names}")
        survey = Survey(
            self.home / "deployments.csv", self.home / "names.csv", "T", "C", "targeted"
        )
        package = self._convert("camtrap-dp", survey=survey)
        files = {row["mediaID"]: row["fileName"] for row in _table(package / "media.csv")}
        return sorted(
            (files[row["mediaID"]], row["eventStart"][:19], row["scientificName"])
            for row in _table(package / "observations.csv")
            if row["observationLevel"] == "media"
        )


def _table(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"), newline="")))
