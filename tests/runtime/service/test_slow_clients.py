"""Clients that connect and then stall, as over a broken network."""

import re
import resource
import select
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.live import wait_until
from tests.runtime.service.clients import RED, ask, serving
from tests.support import COMMAND

UPLOAD = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
STALLS = {
    "idle": b"",
    "half a line": b"POST /sco",
    "half the headers": b"POST /score HTTP/1.1\r\nHost: loc",
    "half a body": UPLOAD % 1000 + b"half",
    "half a refused body": UPLOAD % 2**30 + b"half",
    "half a second request": HEALTH + b"GET /hea",
}


@pytest.fixture
def send():
    with ExitStack() as stack:

        def connect_and_send(port, data):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        yield connect_and_send


def answer_until_closed(client):
    received = b""
    with suppress(ConnectionResetError):
        while more := client.recv(2**16):
            received += more
    return received


def test_stalled_clients_keep_nobody_out_and_are_closed(scorer, send):
    with serving(scorer, head_s=1, upload_s=2) as port:
        stalled = [(kind, send(port, data)) for kind, data in STALLS.items() for _ in range(40)]
        assert ask(port, "/score", RED)[0] == 200
        answers = {(kind, answer_until_closed(client)[9:12]) for kind, client in stalled}
    assert answers == set(zip(STALLS, (b"", b"", b"", b"408", b"413", b"200"), strict=True))


def test_headers_that_trickle_in_do_not_put_off_the_deadline(scorer, send):
    def is_closed():
        with suppress(ConnectionError):
            client.sendall(b"a")
            return False
        return True

    with serving(scorer, head_s=0.5) as port:
        client = send(port, b"GET /health HTTP/1.1\r\nSlow: ")
        wait_until(is_closed, patience_s=20)


def test_a_slow_result_outlasts_the_deadlines_of_its_connection(scorer, monkeypatch, send):
    score = scorer.examine

    def score_after_a_deadline(*arguments):
        answer_until_closed(send(port, b""))
        return score(*arguments)

    monkeypatch.setattr(scorer, "examine", score_after_a_deadline)
    with serving(scorer, head_s=0.5) as port:
        assert ask(port, "/score", RED)[0] == 200


def test_stalled_uploads_give_up_their_memory_to_others(scorer, send):
    size = len(RED)
    with serving(scorer, queue=2, body_bytes=size, upload_s=600) as port:
        stalled = [send(port, UPLOAD % size + RED[:-1]) for _ in range(10)]
        wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) == 8)
        for _ in range(5):
            assert ask(port, "/score", RED)[0] == 200
        dropped = select.select(stalled, [], [], 0)[0]
        assert [answer_until_closed(client)[9:12] for client in dropped] == [b"408"] * 9
        (survivor,) = set(stalled) - set(dropped)
        survivor.sendall(RED[-1:])
        assert survivor.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    "data",
    [b"GET /" + b"a" * 10**5, b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 200, HEALTH * 1000],
    ids=["long line", "many headers", "many requests"],
)
def test_a_connection_cannot_pile_up_memory(scorer, send, data):
    with serving(scorer, head_s=600) as port:
        assert answer_until_closed(send(port, data)).count(b"HTTP/1.1 200") < 100
        assert ask(port, "/score", RED)[0] == 200


def test_more_idle_connections_than_files_keep_nobody_out(bundle, send, monkeypatch):
    monkeypatch.delenv("OOD_EDGE_TOKEN", raising=False)
    command = [*COMMAND, "serve", bundle, "--port", "0", "--backend", "cpu"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=limit_files
    ) as process:
        try:
            said = next(line for line in process.stderr if "Listening" in line)
            port = int(re.search(r":(\d+)", said)[1])
            for data in list(STALLS.values()) * 100:
                send(port, data)
            assert ask(port, "/score", RED)[0] == 200
        finally:
            process.kill()
        assert not process.stderr.read()
