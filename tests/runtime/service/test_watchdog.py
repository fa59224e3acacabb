import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.live import wait_until
from tests.runtime.service.clients import RED, ask, serving


@pytest.fixture
def feedings(tmp_path_factory, monkeypatch):
    """A function that says how often the watchdog was fed since it was last called."""
    address = str(tmp_path_factory.mktemp("s") / "notify")
    monkeypatch.setenv("NOTIFY_SOCKET", address)

    def count():
        messages = []
        with suppress(BlockingIOError):
            while True:
                messages.append(systemd.recv(4096))
        return sum(b"WATCHDOG=1" in message for message in messages)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.setblocking(False)
        yield count


@pytest.mark.parametrize("workers", [1, 2])
def test_a_hung_backend_is_not_ready_and_starves_the_watchdog(
    scorer, monkeypatch, feedings, workers
):
    release, score = threading.Event(), scorer.examine

    def hang_on_one_part(frame, part_id=None):
        if frame.image and frame.image() == b"hangs":
            release.wait(60)
        return score(frame, part_id)

    monkeypatch.setattr(scorer, "examine", hang_on_one_part)
    with serving(scorer, workers=workers, hang_s=1) as port, ThreadPoolExecutor() as pool:
        wait_until(feedings)
        hung = pool.submit(ask, port, "/score", b"hangs")
        wait_until(lambda: ask(port, "/ready")[0] == 503)
        feedings()
        assert hung.result()[0] == 500
        assert ask(port, "/score", RED)[0] == {1: 500, 2: 200}[workers]
        time.sleep(0.2)
        assert (ask(port, "/ready")[0], ask(port, "/health")[0], feedings()) == (503, 200, 0)
        release.set()
        wait_until(lambda: ask(port, "/score", RED)[0] == ask(port, "/ready")[0] == 200)
        wait_until(feedings)


def test_the_watchdog_is_fed_when_the_clock_is_set_back(scorer, monkeypatch, feedings):
    wall_clock = time.time
    with serving(scorer) as port:
        wait_until(feedings)
        monkeypatch.setattr(time, "time", lambda: wall_clock() - 600)
        assert ask(port, "/score", RED)[0] == 200
        feedings()
        wait_until(feedings, patience_s=20)
