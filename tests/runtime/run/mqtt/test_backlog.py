"""What a broker's subscribers hear of restarts, moves, rotation and faults."""

import os
import shutil
import socket
import time
from contextlib import closing

import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.run.mqtt.backlog import Backlog
from tests.live import Broker, Live, Subscriber, wait_until
from tests.runtime.results.test_file import LINES, result
from tests.season import Season, picture


def take(file, most=99):
    with closing(Backlog(file, "broker")) as backlog:
        taken = []
        while len(taken) < most and (row := backlog.take()):
            taken.append(row + b"\n")
            backlog.confirm()
        return taken


def test_the_backlog_follows_rotation_and_the_removal_of_old_parts(tmp_path):
    with ResultsFile(tmp_path / "out.jsonl", rotate_bytes=3 * len(LINES[0])) as file:
        for number in range(10):
            file.append(result(number))
        assert take(file, 3) + take(file, 2) + take(file) == LINES[:10]
    for part in tmp_path.glob("out.part*"):
        part.unlink()
    with ResultsFile(tmp_path / "out.jsonl") as file:
        list(file.resume())
        file.append(result(10))
        assert take(file) == [LINES[10]]


def test_old_verdicts_are_not_published_again(bundle, detector_bundle, tmp_path):
    line = Season(tmp_path, bundle)
    line.put("yesterday.jpg", picture(1, "red"))
    with Broker(tmp_path) as broker, Subscriber(broker) as subscriber:
        line.run(pass_classes=("red",), mqtt=broker.url)
        line.bundle, line.folder = detector_bundle, shutil.move(line.folder, tmp_path / "moved")
        (tmp_path / "moved/zz-today.jpg").write_bytes(picture(2))
        line.run(pass_classes=("red",), mqtt=broker.url)
        wait_until(lambda: len(subscriber.results) >= 2)
    names = [os.path.basename(row["source"]) for row in subscriber.results]
    assert names == ["yesterday.jpg", "zz-today.jpg"]


def test_the_status_names_a_silent_folder_until_it_is_heard_from(bundle, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    with Broker(tmp_path) as broker, Subscriber(broker) as subscriber:
        options = ("--watch", "--max-silence", 2, "--mqtt", broker.url)

        def faults():
            return subscriber.statuses and subscriber.statuses[-1]["faults"]

        with Live(tmp_path / "out", bundle, inbox, *options) as live:
            live.wait_for(lambda: faults() == ["silence"])
            (inbox / "1.jpg").write_bytes(picture(1))
            live.wait_for(lambda: faults() == [])
            inbox.rename(tmp_path / "away")
            live.wait_for(lambda: faults() == ["source_down"])


def test_a_run_that_waits_for_its_broker_feeds_the_watchdog(bundle, tmp_path, monkeypatch):
    (tmp_path / "1.jpg").write_bytes(picture(1))
    options = RunOptions(output=tmp_path / "out", mqtt=Broker(tmp_path).url, timeout=0.8)
    monkeypatch.setattr("ood_edge.runtime.systemd._BEAT_EVERY_S", 0.2)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0ood-edge-test-{os.getpid()}-{time.monotonic()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name[1:]}")
        with Run(bundle, tmp_path / "1.jpg", options) as run, pytest.raises(OodEdgeError):
            list(run)
        heard = list(iter(lambda: systemd.recv(999), b"STOPPING=1"))
    assert b"WATCHDOG=1\nSTATUS=1 review" in heard
