"""Whatever is done to a folder between runs, every export has each photo once, with its label."""

import random
import re
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import read_results
from ood_edge.runtime.labels import Label, LabelsFile
from tests.season import MAY, Season, picture, retagged

NAMES = [f"{camera}/{number}.jpg" for camera in ("north", "south") for number in range(3)]


@dataclass
class Truth:
    seed: int
    taken: datetime
    """Its day says which photo it is, and retagging changes only its hour."""
    label: str | None = None
    was_scored: bool = False

    @property
    def content(self):
        kind = ("red", "green", "stripes")[self.seed % 3]
        return retagged(picture(self.seed, kind), self.taken)


class User:
    def __init__(self, season, seed, caplog):
        self.season, self.random, self.caplog = season, random.Random(seed), caplog
        self.photos, self.present, self.unreadable = [], {}, set()
        self.never_read, self.failed = set(), {}
        self.add_or_overwrite()

    def _place(self, name, photo):
        (self.season.folder / name).unlink(missing_ok=True)
        self.season.put(name, photo.content)
        self.present[name] = photo
        self.unreadable.discard(name)

    def _readable_name(self):
        return self.random.choice(sorted(self.present.keys() - self.unreadable) or [None])

    def _photo_taken(self, time):
        return self.photos[(datetime.fromisoformat(time) - MAY).days]

    def add_or_overwrite(self):
        self.photos.append(Truth(len(self.photos), MAY + timedelta(days=len(self.photos))))
        self._place(self.random.choice(NAMES), self.photos[-1])

    def put_back(self):
        if gone := [photo for photo in self.photos if photo not in self.present.values()]:
            self._place(self.random.choice(NAMES), self.random.choice(gone))

    def move(self):
        old, new = self._readable_name(), self.random.choice(NAMES)
        if old and new not in self.unreadable:
            (self.season.folder / new).parent.mkdir(exist_ok=True)
            (self.season.folder / old).replace(self.season.folder / new)
            self.present[new] = self.present.pop(old)

    def rename_folder(self):
        name = f"season-{self.random.getrandbits(32)}"
        self.season.folder = self.season.folder.rename(self.season.home / name)

    def retag(self):
        if name := self._readable_name():
            photo = self.present[name]
            photo.taken = photo.taken.replace(hour=self.random.randrange(6, 24))
            self._place(name, photo)

    def make_unreadable(self):
        if name := self._readable_name():
            (self.season.folder / name).unlink()
            if self.random.random() < 0.5:
                (self.season.folder / name).symlink_to("nowhere")
            else:
                self.season.put(name, self.random.randbytes(self.random.randrange(50)))
            self.unreadable.add(name)

    def restore(self):
        for name in sorted(self.unreadable):
            self._place(name, self.present[name])

    def label(self):
        if not any(photo.was_scored for photo in self.photos):
            return
        row = self.random.choice([r for r in read_results(self.season.results) if not r.error])
        photo = self._photo_taken(row.captured_at)
        photo.label = f"species-{self.random.randrange(1000)}"
        with LabelsFile(self.season.results) as file:
            file.add({row.id: Label("2026-09-01T10:00:00+00:00", photo.label)})

    def recalibrate(self):
        rate = self.random.choice([0.05, 0.2, 0.5])
        calibrate(self.season.bundle, options=CalibrationOptions(review_rate=rate))

    def run_and_kill(self):
        """A kill leaves any part of what the run had to write."""
        results = self.season.results
        before = len(self._whole_lines())
        self._run()
        written = results.read_bytes()
        results.write_bytes(written[: self.random.randint(before, len(written))])
        if any(photo.was_scored for photo in self.photos):
            self.check(is_up_to_date=False)

    def _whole_lines(self):
        text = self.season.results.read_bytes() if self.season.results.exists() else b""
        return text[: text.rfind(b"\n") + 1]

    def _run(self):
        self.season.run()
        rows = self.season.rows()
        read = {(row["source"], row["captured_at"][:10]) for row in rows if not row["error"]}
        for name in self.unreadable:
            path = str(self.season.folder / name)
            self.failed[path] = self.present[name]
            if (path, self.present[name].taken.date().isoformat()) not in read:
                self.never_read.add(path)

    def run(self):
        self._run()
        for name in self.present.keys() - self.unreadable:
            self.present[name].was_scored = True
        if any(photo.was_scored for photo in self.photos):
            self.check(is_up_to_date=True)

    def check(self, is_up_to_date):
        table = self.season.csv()
        scored = [row for row in table if row["status"] != "error"]
        by_seed = {self._photo_taken(row["captured_at"]).seed: row for row in scored}
        assert len(by_seed) == len(scored)
        assert by_seed.keys() >= {photo.seed for photo in self.photos if photo.was_scored}
        for seed, row in by_seed.items():
            human = row["label"] if row["labelled_by"] == "human" else None
            assert human == self.photos[seed].label
        labels = {photo.label for photo in self.photos} - {None}
        observations = self.season.camtrap_dp(labels)
        expected = [(r["captured_at"], r["label"] * (r["status"] == "accept")) for r in scored]
        assert sorted(row[1:] for row in observations) == sorted(expected)
        self.caplog.clear()
        entries = self.season.megadetector()
        assert len(dict(entries)) == len(entries)
        left_out = sum(map(int, re.findall(r"Left out .*? \((\d+)", self.caplog.text)))
        assert len(entries) + left_out == len(table)
        if is_up_to_date:
            self.check_present(by_seed, entries, table)

    def check_present(self, by_seed, entries, table):
        folder = self.season.folder
        top = next(r.args[0] for r in self.caplog.records if r.msg.startswith("Paths start"))
        entries = {Path(top, name): label for name, label in entries}
        for name, photo in self.present.items():
            if name in self.unreadable:
                assert entries[folder / name] == "failure"
                continue
            row = by_seed[photo.seed]
            assert (row["source"], row["captured_at"]) == (
                str(folder / name),
                photo.taken.isoformat(),
            )
            label = row["label"] if row["status"] == "accept" else "needs_review"
            assert entries[folder / name] == label
        # A failure stays if nothing shows where its file went: it was never read, or is gone.
        gone = {path for path, photo in self.failed.items() if photo not in self.present.values()}
        failures = {row["source"] for row in table if row["status"] == "error"}
        assert (
            failures - self.never_read - gone
            == {str(folder / name) for name in self.unreadable} - self.never_read
        )


STEPS = {
    User.add_or_overwrite: 4,
    User.put_back: 2,
    User.move: 3,
    User.rename_folder: 1,
    User.retag: 2,
    User.make_unreadable: 2,
    User.restore: 2,
    User.label: 3,
    User.recalibrate: 0.5,
    User.run_and_kill: 1,
    User.run: 3,
}


@pytest.mark.parametrize("seed", [*range(7), 30])
def test_every_export_has_each_photo_once_with_its_label(bundle, tmp_path, caplog, seed):
    caplog.set_level("INFO", "ood_edge")
    user = User(Season(tmp_path, shutil.copytree(bundle, tmp_path / "bundle")), seed, caplog)
    for step in user.random.choices(list(STEPS), list(STEPS.values()), k=50):
        step(user)
    user.restore()
    user.run()
