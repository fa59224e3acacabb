"""Tiny stand-ins, in the current folder, for the files that the manual's reader would have."""

import csv
import json
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ood_edge.runtime import read_results
from tests.boxed import draw_frames, write_coco, write_voc, write_yolo
from tests.good_parts import draw_washer, save_washers, stain_of
from tests.in_process import ood_edge_here
from tests.support import draw, exif

COLOURS = ("blue", "green", "red")
BOXED = ("green", "red")
NEW_CLASS = "elk"
VERDICTS = {
    "001_known_circle.jpg": "pass",
    "002_known_square.jpg": "reject",
    "010_unknown_star.jpg": "review",
    "good.png": "pass",
    "scratched.png": "review",
}
"""What the manual shows for these pictures, and so what their stand-ins must get."""


class StandIns:
    def __init__(self, fixture, for_detector):
        """`fixture` gives one of pytest's by name, so that only the models in use are trained."""
        self._fixture, self._for_detector = fixture, for_detector

    @cached_property
    def makers(self):
        """By the name in the manual. Each writes the path that it is given."""
        return {
            "bundle": self._bundle,
            "inspector": lambda path: shutil.copytree(self._fixture("good_parts_bundle"), path),
            "starter": lambda path: shutil.copytree(self._fixture("starter_bundle"), path),
            "approved": lambda path: save_washers(path, range(3), flawed=True),
            "checkpoint": lambda path: shutil.copytree(self._fixture("checkpoint"), path),
            "photos": self._class_folders,
            "parts": self._parts,
            "parts/data.yaml": lambda path: write_yolo(path.parent, draw_frames(BOXED, 160, 0)),
            "boxes.json": lambda path: self._coco(path, draw_frames(BOXED, 160, 0)),
            "instances.json": self._instances,
            "test-parts": lambda path: write_voc(path, draw_frames(BOXED, 20, 2)),
            "train.csv": lambda path: self._table(path, "train"),
            "labelled.csv": lambda path: self._table(path, "train"),
            "calibrate.csv": lambda path: self._table(path, "calibrate"),
            "held-out.csv": lambda path: self._table(path, "calibrate"),
            "test.csv": lambda path: self._table(path, "test"),
            "test": lambda path: shutil.copytree(self._fixture("photos") / "test", path),
            "strangers": self._unknowns,
            "unknown": self._unknowns,
            "card": self._card,
            "season": self._card,
            "inbox": self._card,
            "line-camera": self._card,
            "IMG_0001.JPG": self._photo,
            "part.jpg": self._photo,
            **dict.fromkeys(VERDICTS, self._judged_part),
            "good.png": lambda path: Image.fromarray(draw_washer(1)).save(path),
            "scratched.png": lambda path: Image.fromarray(draw_washer(2, stain_of(0))).save(path),
            "samples": lambda path: shutil.copytree(self._fixture("washers") / "train", path),
            "results.jsonl": self._results,
            "season.jsonl": self._results,
            "line.jsonl": self._results,
            "trial.jsonl": self._results,
            "deployments.csv": self._deployments,
            "names.csv": self._names,
            "clocks.csv": lambda path: path.write_text(
                "camera,camera_time,true_time\n.,2026-06-20 09:15:00,2026-06-20 10:15:00\n"
            ),
        }

    def knows(self, name):
        return name in self.makers or Path(name).name in self.makers

    def provide(self, name):
        """Unless an earlier command has written it."""
        path = Path(name)
        if path.exists():
            return
        if not self.knows(name):
            pytest.fail(
                f"The manual reads `{name}`, which no earlier command of its block writes. Add a "
                "stand-in for it to `makers` in tests/manual/stand_ins.py."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        make = self.makers.get(name) or self.makers[path.name]
        make(path)

    def label(self, results):
        """As a person would in the browser."""
        answer = {"label": NEW_CLASS}
        if self._for_detector:
            answer = {"boxes": [{"xyxy_px": [10, 20, 50, 60], "label": NEW_CLASS}]}
        answer["labelled_at"] = "2026-05-02T08:00:00+00:00"
        labels = {row.id: answer for row in read_results(results) if row.status == "review"}
        line = json.dumps({"schema": 1, "labels": labels})
        Path(results).with_suffix(".labels.jsonl").write_text(line + "\n")

    def inspect_part(self, results, part_id):
        self._photo(Path(f"{part_id}.jpg"))
        ood_edge_here("run", "bundle", f"{part_id}.jpg", "--part-pattern", "{id}", "-o", results)

    def _bundle(self, path):
        shutil.copytree(self._fixture("detector_bundle" if self._for_detector else "bundle"), path)

    def _class_folders(self, path):
        shutil.copytree(self._fixture("photos") / "train", path)

    def _unknowns(self, path):
        shutil.copytree(self._fixture("photos") / "unknown", path)

    def _parts(self, path):
        if self._for_detector:
            write_voc(path, draw_frames(BOXED, 160, 0))
        else:
            self._class_folders(path)

    def _coco(self, path, frames):
        write_coco(path.parent, frames).rename(path)

    def _instances(self, path):
        self.provide("card")
        images = [{"id": n, "file_name": f.name} for n, f in enumerate(Path("card").iterdir())]
        categories = [{"id": number, "name": name} for number, name in enumerate(BOXED)]
        path.write_text(json.dumps({"images": images, "annotations": [], "categories": categories}))

    def _table(self, path, part):
        files = sorted((self._fixture("photos") / part).glob("*/*.jpg"))
        with path.open("w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([("file", "label"), *((f, f.parent.name) for f in files)])

    def _card(self, path):
        """Known things and then unknown ones, an hour apart."""
        if self._for_detector:
            frames = draw_frames(BOXED, 6, 40) + draw_frames(("stripes",), 6, 41, least=1)
            pictures = [pixels for pixels, _ in frames]
        else:
            random = np.random.default_rng(40)
            pictures = [draw(kind, random) for kind in 2 * COLOURS + 6 * ("stripes",)]
        path.mkdir()
        for hour, pixels in enumerate(pictures):
            taken = exif(taken=f"2026:05:02 {hour:02}:00:00")
            Image.fromarray(pixels).save(path / f"IMG_{hour:04}.JPG", quality=95, exif=taken)

    def _photo(self, path):
        Image.fromarray(draw("green", np.random.default_rng(42))).save(path, quality=95)

    def _judged_part(self, path):
        kind = {"pass": "green", "reject": "red", "review": "stripes"}[VERDICTS[path.name]]
        Image.fromarray(draw(kind, np.random.default_rng(42))).save(path, quality=95)

    def _results(self, path):
        self.provide("bundle")
        self.provide("card")
        ood_edge_here("run", "bundle", "card", "-o", path)

    def _deployments(self, path):
        path.write_text(
            "deploymentID,folder,latitude,longitude,deploymentStart,deploymentEnd\n"
            "north-1,.,46.51,7.42,2026-05-01T08:00+02:00,2026-06-01T18:00+02:00\n"
        )

    def _names(self, path):
        lines = [f"{label},Genus {label}\n" for label in (*COLOURS, NEW_CLASS)]
        path.write_text("label,scientificName\n" + "".join(lines))
