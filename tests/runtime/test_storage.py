import os
import subprocess
import sys

import pytest

from ood_edge.runtime.storage import atomic_path

WRITER = """
import sys
from pathlib import Path
from ood_edge.runtime.storage import atomic_path
with atomic_path(Path(sys.argv[1])) as staged:
    if sys.argv[2] == "folder":
        staged.mkdir()
        staged = staged / "graph"
    staged.write_text("half")
    print(flush=True)
    input()
"""


def write(path):
    with atomic_path(path) as staged:
        staged.write_text("whole")


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_partial_is_cleared_once_its_writer_is_dead_and_not_before(tmp_path, kind):
    command = [sys.executable, "-c", WRITER, tmp_path / "out", kind]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write(tmp_path / "other")
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        writer.kill()
        writer.wait()
    write(tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["other", "out"]


def test_old_partials_without_a_lock_go_and_other_files_stay(tmp_path):
    kept = [".notes.partial", "0123456789ab.partial", ".0123456789ab.partial.txt"]
    for name in [*kept, ".0123456789ab.partial"]:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / ".ffffffffffff.partial").touch()
    write(tmp_path / "out")
    assert set(os.listdir(tmp_path)) == {*kept, ".ffffffffffff.partial", "out"}


def test_a_large_folder_is_not_listed_at_every_write(tmp_path, monkeypatch):
    for number in range(2000):
        (tmp_path / str(number)).touch()
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    for number in range(20):
        write(tmp_path / f"{number}.jpg")
    assert listed == [tmp_path]
