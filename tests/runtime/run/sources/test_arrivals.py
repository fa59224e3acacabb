"""Every picture that is written to a watched name is accounted for, and none is read by halves."""

import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from ood_edge.runtime import OodEdgeError, Scorer, read_results
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.run.sources import arrivals, watching
from tests.live import wait_until
from tests.season import MAY, picture, retagged
from tests.support import draw, encode

KINDS = ["red", "green", "blue"] * 2


def bitmap(kind, seed=0):
    return encode(draw(kind, np.random.default_rng(seed)), "BMP")


def write(path, content, how):
    if how == "rename":
        path.with_name(".next").write_bytes(content)
        path.with_name(".next").replace(path)
        return
    if how == "delete":
        path.unlink(missing_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize("how", ["in place", "rename", "delete"])
@pytest.mark.parametrize("kinds", [KINDS, ["red"] * 6], ids=["different", "identical"])
def test_each_part_under_one_name_gets_a_row(watch, tmp_path, monkeypatch, how, kinds):
    monkeypatch.setattr(arrivals, "SETTLE_S", 600)  # A whole file must not wait for this.
    with watch(pass_classes=("red",), timeout=600) as found:
        for count, kind in enumerate(kinds, 1):
            write(tmp_path / "inbox/part.bmp", bitmap(kind), how)
            wait_until(lambda count=count: len(found) == count)
    assert [result.label for result in read_results(tmp_path / "out.jsonl")] == kinds


def test_identical_parts_are_counted_with_no_verdicts_and_no_file(watch, tmp_path):
    with watch(output=None) as found:
        for count in (1, 2, 3):
            write(tmp_path / "inbox/part.bmp", bitmap("red"), "rename")
            wait_until(lambda count=count: len(found) == count)
    assert len({result.id for result in found}) == 3


def test_parts_are_not_lost_behind_a_backlog(watch, tmp_path, monkeypatch):
    free, score = threading.Event(), Scorer.examine
    monkeypatch.setattr(Scorer, "examine", lambda *given: free.wait() and score(*given))
    begin, noticed = arrivals.Arrival._begin, set()
    monkeypatch.setattr(
        arrivals.Arrival, "_begin", lambda one, at: noticed.add(at.st_ctime_ns) or begin(one, at)
    )
    for number in range(40):
        (tmp_path / f"inbox/old-{number}.bmp").write_bytes(bitmap("blue", number))
    with watch() as found:
        for kind in KINDS:
            write(tmp_path / "inbox/part.bmp", bitmap(kind), "rename")
            wait_until(lambda: (tmp_path / "inbox/part.bmp").stat().st_ctime_ns in noticed)
            time.sleep(0.3)
        free.set()
        wait_until(lambda: len(found) == 46)
    parts = [result for result in found if result.source.endswith("part.bmp")]
    assert len(parts) == 6
    assert all(p.label == k or "overwritten" in p.error for p, k in zip(parts, KINDS, strict=True))
    assert len(list(read_results(tmp_path / "out.jsonl"))) == 46


@pytest.mark.parametrize("how", ["length first", "over the last"])
def test_a_file_of_the_right_length_is_not_read_by_halves(watch, tmp_path, monkeypatch, how):
    monkeypatch.setattr(arrivals, "SETTLE_S", 600)
    path, content = tmp_path / "inbox/part.bmp", bitmap("green")
    path.write_bytes(bitmap("red"))
    with watch(timeout=600) as found:
        wait_until(lambda: found)
        with path.open("wb" if how == "length first" else "r+b", 0) as file:
            file.truncate(len(content))
            for start in range(0, len(content), 4000):
                file.write(content[start : start + 4000])
                time.sleep(0.15)
        wait_until(lambda: len(found) > 1)
    assert [result.label for result in found] == ["red", "green"]


@pytest.mark.parametrize("kind", ["black", "plain between two spots"])
def test_a_picture_that_looks_unfinished_is_never_dropped(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(arrivals, "QUIET_S", 0)
    pictures = np.full((3, 64, 80, 3), 200, np.uint8)
    pictures[0, 40], pictures[2, 10] = 90, 90
    if kind == "black":
        pictures[1] = 0
    path, earlier = tmp_path / "part.bmp", None
    for number, pixels in enumerate(pictures):
        path.write_bytes(encode(pixels, "BMP"))
        os.utime(path, (0, number))
        if number < 2:
            arrival = arrivals.Arrival(SourceFile(str(path), str(tmp_path)), path.stat(), earlier)
        found = [frame.problem for frame in arrival.poll(path.stat(), None, 600)]
        earlier = arrival.version
        assert found[:1] == [[None], [], [arrivals.OVERWRITTEN]][number]


def test_touching_a_part_gives_it_no_second_verdict(watch, inbox, tmp_path):
    (inbox / "a.bmp").write_bytes(bitmap("red"))
    with watch(pass_classes=("red",)) as found:
        wait_until(lambda: found)
        (inbox / "a.bmp").touch()
        wait_until(lambda: (tmp_path / "out.jsonl").read_bytes().count(b"\n") == 2)
    (inbox / "b.bmp").write_bytes(bitmap("green"))
    with watch(pass_classes=("red",)) as found:
        wait_until(lambda: any(result.label == "green" for result in found))
    assert [row.verdict for row in read_results(tmp_path / "out.jsonl")] == ["pass", "reject"]


def test_new_metadata_gives_a_part_no_second_verdict(watch, tmp_path):
    path = tmp_path / "inbox/1.jpg"
    for number, content in enumerate([picture(1), retagged(picture(1), MAY)]):
        path.write_bytes(content)
        (tmp_path / f"inbox/next-{number}.bmp").write_bytes(bitmap("red", number))
        with watch(pass_classes=("red",)) as found:
            wait_until(lambda: any("next" in result.source for result in found))
    times = [row.captured_at for row in read_results(tmp_path / "out.jsonl")]
    assert times == [None, MAY.isoformat(), None]


def test_a_picture_that_cannot_be_read_is_reported(watch, tmp_path):
    with watch(timeout=0.5) as found:
        (tmp_path / "inbox/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
        wait_until(lambda: found)
    assert (found[0].status, "HEI" in found[0].error) == ("error", True)


def test_a_live_run_rotates_and_resumes_across_the_parts(watch, tmp_path):
    for number in range(20):
        (tmp_path / f"inbox/{number:02}.bmp").write_bytes(bitmap("red", number))
    with watch(rotate_mib=0.005) as found:
        wait_until(lambda: len(found) == 20)
    assert max(map(os.path.getsize, parts := list(tmp_path.glob("out*.jsonl")))) < 8000
    assert len(parts) > 3
    (tmp_path / "inbox/new.bmp").write_bytes(bitmap("green"))
    with watch(rotate_mib=0.005) as found:
        wait_until(lambda: found)
    assert [row.sequence for row in read_results(tmp_path / "out.jsonl")] == list(range(21))
    with pytest.raises(OodEdgeError, match=r"Give out\.jsonl"):
        read_results(tmp_path / "out.part000000.jsonl")


def test_a_backlog_is_read_no_faster_than_memory_allows(watch, tmp_path, monkeypatch):
    free, score, read = threading.Event(), Scorer.examine, []
    monkeypatch.setattr(Scorer, "examine", lambda *given: free.wait() and score(*given))
    monkeypatch.setattr(watching, "_MOST_BYTES", 2.5 * len(bitmap("red")))
    monkeypatch.setattr(arrivals, "read_file", lambda p: read.append(p) or Path(p).read_bytes())
    for number in range(12):
        (tmp_path / f"inbox/{number}.bmp").write_bytes(bitmap("red", number))
    with watch() as found:
        wait_until(lambda: len(read) >= 3)
        time.sleep(0.3)
        read_early = len(read)
        free.set()
        wait_until(lambda: len(found) == 12)
    assert read_early == 3
