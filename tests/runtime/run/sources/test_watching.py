import json
import os
import resource
import shutil
import socket
import subprocess
import time
from itertools import islice

import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from ood_edge.runtime.run.sources import feeds
from tests.live import Live, scenes, wait_until, write_video
from tests.support import COMMAND, encode, ood_edge, rows


@pytest.fixture
def red(photos):
    return (photos / "test/red/IMG_0000.jpg").read_bytes()


def names(found):
    return sorted(os.path.basename(row["source"]) for row in found)


def test_files_are_scored_once_each_is_whole(bundle, inbox, red, photos, tmp_path):
    (inbox / "before.jpg").write_bytes(red)
    bitmap = encode(scenes(("blue", 1))[0], "BMP")
    with Live(tmp_path / "out.jsonl", bundle, inbox, "--watch", "--timeout", 3) as live:
        live.wait_for(live.rows)
        with (inbox / "slow.jpg").open("wb", 0) as jpeg, (inbox / "slow.bmp").open("wb", 0) as bmp:
            jpeg.write(red[:900])
            bmp.write(bitmap[:9000])
            (inbox / "broken.jpg").write_bytes(red[:900])
            (inbox / "padded.jpg").write_bytes(red + bytes(50))
            (inbox / ".upload.tmp").write_bytes(red)
            write_video(inbox / "clip.mp4", scenes(("green", 2)))
            live.wait_for(lambda: "padded.jpg" in names(live.rows()))
            jpeg.write(red[900:])
            bmp.write(bitmap[9000:])
        (inbox / "new/deeper").mkdir(parents=True)
        (inbox / ".upload.tmp").rename(inbox / "new/deeper/moved.JPG")
        (inbox / "new/loop").symlink_to(inbox)
        (inbox / "before.jpg").touch()
        (inbox / "padded.jpg").chmod(0o600)
        live.wait_for(lambda: len(live.rows()) >= 8)
        shutil.copy(photos / "test/green/IMG_0000.jpg", inbox / "before.jpg")
        live.wait_for(lambda: len(live.rows()) >= 9)
        assert live.stop() == 0
    assert names(live.rows("error")) == ["broken.jpg"]
    assert sorted((os.path.basename(r["source"]), r["label"]) for r in live.rows("scored")) == [
        ("before.jpg", "green"),
        ("before.jpg", "red"),
        ("clip.mp4", "green"),
        ("clip.mp4", "green"),
        ("moved.JPG", "red"),
        ("padded.jpg", "red"),
        ("slow.bmp", "blue"),
        ("slow.jpg", "red"),
    ]
    assert "Scored 9 images" in live.said


def test_a_file_that_goes_back_to_a_bad_picture_ends_on_that(bundle, inbox, red, photos, tmp_path):
    bad = (photos / "unknown/stripes/IMG_0000.jpg").read_bytes()
    with Live(tmp_path / "out", bundle, inbox, "--watch", "--pass-class", "red") as live:
        for count, picture in enumerate((bad, red, bad), 1):
            (inbox / "latest.jpg").write_bytes(picture)
            live.wait_for(lambda count=count: len(live.rows()) == count)
        (inbox / "half.jpg").write_bytes(red[:900])
        (inbox / "next.jpg").write_bytes(red)
        live.wait_for(lambda: len(live.rows()) == 4)
        (inbox / "half.jpg").unlink()
        live.wait_for(lambda: len(live.rows()) == 5)
        found = live.rows()
        live.out.unlink()
        (inbox / "latest.jpg").write_bytes(red)
        assert live.process.wait(60) == 1
    assert [row["verdict"] for row in found] == ["review", "pass", "review", "pass", "error"]
    assert "removed before it could be scored" in found[-1]["error"]
    assert "was moved or deleted" in live.said


def test_a_file_that_fails_the_same_way_twice_ends_on_the_failure(watch, inbox, red):
    with watch(timeout=0.5) as found:
        for count, picture in enumerate((b"", red, b"", red), 1):
            (inbox / ".next").write_bytes(picture)
            (inbox / ".next").replace(inbox / "latest.jpg")
            wait_until(lambda count=count: len(found) == count)
    assert [result.label for result in found] == [None, "red", None, "red"]


def test_a_share_that_hangs_leaves_a_row(monkeypatch):
    monkeypatch.setattr(feeds, "HUNG_AFTER_S", 0.1)
    sources = feeds.Feeds()
    sources.add("share", lambda lane: (lane.pulse(), lane.stopping.wait()), None)
    row = next(filter(None, islice(sources, 50)))
    sources.close()
    assert (row.source, "has not answered" in row.problem) == ("share", True)


def test_an_unplugged_folder_and_downtime_lose_nothing(bundle, watch, inbox, red, tmp_path):
    other, out = tmp_path / "other", tmp_path / "out.jsonl"
    other.mkdir()
    (inbox / "1.jpg").write_bytes(red)
    with Live(out, bundle, inbox, other, "--watch") as live:
        live.wait_for(live.rows)
        inbox.rename(tmp_path / "away")
        (failure,) = live.wait_for(lambda: live.rows("error"))
        (other / "2.jpg").write_bytes(red)
        live.wait_for(lambda: len(live.rows("scored")) == 2, "the other source to go on")
        (tmp_path / "away/3.jpg").write_bytes(red)
        (tmp_path / "away").rename(inbox)
        live.wait_for(lambda: len(live.rows("scored")) == 3)
    assert (failure["source"], "folder is gone" in failure["error"]) == (str(inbox), True)
    (inbox / "4.jpg").write_bytes(red)
    with watch(max_silence=0.5, pass_classes=("red",)):
        wait_until(lambda: len(live.rows("error")) == 2 and len(live.rows("scored")) == 6)
    assert live.rows("error")[1]["verdict"] == "error"
    assert "nothing has arrived" in live.rows("error")[1]["error"]
    assert [row["sequence"] for row in live.rows()] == list(range(8))


def test_a_live_run_outlasts_a_full_disk(bundle, inbox, red, tmp_path):
    for number in range(12):
        (inbox / f"{number:02}.jpg").write_bytes(red)
    with Live(tmp_path / "out.jsonl", bundle, inbox, "--watch") as live:
        resource.prlimit(live.process.pid, resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
        live.wait_for(lambda: "Waiting until it can be written" in live.said)
        assert 0 < len(live.rows()) < 12
        resource.prlimit(live.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        live.wait_for(lambda: len(live.rows()) == 12)
        assert live.stop() == 0
    assert names(live.rows("scored")) == sorted(os.listdir(inbox))
    assert "can be written again" in live.said


def test_a_card_pulled_mid_run_is_a_failure_not_a_thousand_rows(bundle, photos, tmp_path):
    card, options = (
        shutil.copytree(photos / "test", tmp_path / "card"),
        RunOptions(output=tmp_path / "out"),
    )
    with Run(bundle, card, options) as run:
        results = iter(run)
        next(results)
        card.rename(tmp_path / "away")
        with pytest.raises(OodEdgeError, match="card went away"):
            list(results)
    (tmp_path / "away").rename(card)
    with Run(bundle, card, options) as run:
        list(run)
    assert [row["error"] for row in rows(options.output.read_text())] == [None] * 120


@pytest.mark.skipif(not shutil.which("faketime"), reason="faketime is not installed: see .ci/run")
def test_a_clock_in_1970_is_flagged_and_changes_no_decision(bundle, photos):
    wrong = subprocess.run(
        [
            "faketime",
            "--exclude-monotonic",
            "1970-01-02",
            *COMMAND,
            "run",
            bundle,
            photos / "unknown",
        ],
        capture_output=True,
        text=True,
    )
    assert wrong.stderr.count("clock says 1970-01-02") == 1
    with Run(bundle, photos / "unknown") as run:
        late, right = rows(wrong.stdout), [json.loads(result.to_json()) for result in run]
    assert {(r["processed_at"][:4], r["warnings"][-1]) for r in late} == {("1970", "clock")}
    timeless = {"processed_at": None, "warnings": None}
    assert [row | timeless for row in late] == [row | timeless for row in right]


def test_a_config_file_and_systemd(bundle, inbox, red, tmp_path):
    (tmp_path / "line.toml").write_text(
        f"\ufeffbundle = '{bundle}'\r\nsources = 'inbox'\r\nWatch = true\r\n"
        "pass_class = ['red']\r\noutput = 'overridden.jsonl'\r\nworkers = 1\r\n"
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0ood-edge-test-{os.getpid()}-{time.monotonic()}")
        systemd.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": f"@{name[1:]}"}
        with Live(tmp_path / "out", "--config", tmp_path / "line.toml", env=environment) as live:
            assert systemd.recv(999) == b"READY=1"
            assert systemd.recv(999) == b"WATCHDOG=1\nSTATUS=No results yet"
            (inbox / "part.jpg").write_bytes(red)
            live.wait_for(lambda: systemd.recv(999) == b"WATCHDOG=1\nSTATUS=1 accept")
    assert [(r["source"], r["verdict"]) for r in live.rows()] == [(f"{inbox}/part.jpg", "pass")]
    assert not (tmp_path / "overridden.jsonl").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wacth = true", "choose from: watch"),
        ("[run]\nwatch = true", "Use no [tables]"),
        ("workers = 'many'", "`workers`: "),
        ("fps = [1, 2]", "`fps`: give one plain value"),
        ("output = results.jsonl", "is not TOML"),
    ],
)
def test_a_wrong_config_is_named(tmp_path, text, cause):
    (tmp_path / "line.toml").write_text(text)
    done = ood_edge("run", "--config", "line.toml", cwd=tmp_path)
    assert done.returncode == 1
    assert "line.toml" in done.stderr
    assert cause in done.stderr
