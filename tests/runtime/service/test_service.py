import json
import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from ood_edge.runtime import BackendError, OodEdgeError
from ood_edge.runtime.service import listen
from tests.runtime.service.clients import RED, TOKEN, ask, serving
from tests.support import COMMAND


def test_the_command_serves_verdicts_and_stops_cleanly(bundle, scorer):
    command = [*COMMAND, "serve", bundle, "--port", "0", "--pass-class", "red", "--backend", "cpu"]
    environment = {k: v for k, v in os.environ.items() if k != "OOD_EDGE_TOKEN"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = next(line for line in process.stderr if "Listening" in line)
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", said)[1])
            good, bad = ask(port, "/score?part_id=A%2017", RED), ask(port, "/score", RED[:200])
            schema = json.loads(ask(port, "/openapi.json")[1])
            metrics = ask(port, "/metrics")[1]
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    row = json.loads(good[1])
    assert (good[0], row["verdict"], row["part_id"]) == (200, "pass", "A 17")
    assert row["ood_score"] == scorer.score(RED).ood_score
    assert (bad[0], json.loads(bad[1])["verdict"]) == (422, "error")
    jsonschema.validate(row, schema | {"$ref": "#/components/schemas/Result"})
    assert 'ood_edge_verdicts_total{verdict="pass"} 1.0' in metrics
    assert 'ood_edge_results_total{status="error"} 1.0' in metrics


def test_overload_is_refused_at_once_and_loses_nothing(scorer, monkeypatch):
    release, score = threading.Event(), scorer.examine
    monkeypatch.setattr(scorer, "examine", lambda *a: release.wait(60) and score(*a))
    with serving(scorer, queue=3) as port, ThreadPoolExecutor(30) as pool:
        asked = [pool.submit(ask, port, f"/score?part_id={n}", RED) for n in range(30)]
        while sum(future.done() for future in asked) < 27:
            time.sleep(0.01)
        assert "ood_edge_queue_depth 3.0" in ask(port, "/metrics")[1]
        release.set()
        answers = dict(enumerate(future.result() for future in asked))
        assert ask(port, "/score", RED)[0] == 200
    assert sorted(code for code, _ in answers.values()) == [200] * 3 + [503] * 27
    assert all(json.loads(t)["part_id"] == str(n) for n, (c, t) in answers.items() if c == 200)


def test_bad_requests_are_refused_and_free_their_place(scorer):
    with serving(scorer, queue=1, body_bytes=len(RED), upload_s=0.5) as port:
        assert ask(port, "/score", RED + b"!")[0] == 413
        assert ask(port, "/score", iter([RED, b"!"]))[0] == 413
        assert ask(port, f"/score?part_id={'x' * 257}", RED)[0] == 400
        assert ask(port, "/score", RED, **{"Content-Type": "multipart/form-data"})[0] == 415
        assert ask(port, "/score", b"half", **{"Content-Length": "9"})[0] == 408
        assert ask(port, "/score", RED)[0] == 200


def test_a_failing_backend_is_not_ready_until_it_recovers(scorer, monkeypatch):
    def fail(*_, **__):
        raise BackendError("the GPU fell off the bus")

    with serving(scorer) as port:
        with monkeypatch.context() as patch:
            patch.setattr(scorer.model, "predict", fail)
            assert ask(port, "/score", RED)[0] == 500
        assert (ask(port, "/ready")[0], ask(port, "/health")[0]) == (503, 200)
        assert (ask(port, "/score", RED)[0], ask(port, "/ready")[0]) == (200, 200)


def test_who_may_ask(scorer):
    with serving(scorer) as port:
        for header in ({"Host": "rebound.example"}, {"Origin": "https://page.example"}):
            assert ask(port, "/score", RED, **header)[0] == 403
    with serving(scorer, TOKEN) as port:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}0", f"Basic {TOKEN}", "Bearer é"):
            assert ask(port, "/score", RED, Authorization=wrong)[0] == 401
        assert (ask(port, "/metrics")[0], ask(port, "/health")[0]) == (401, 200)
        assert ask(port, "/score", RED, Authorization=f"Bearer {TOKEN}", Host="line-3")[0] == 200


def test_unsafe_or_taken_addresses_are_refused():
    with pytest.raises(OodEdgeError, match="Set a token"):
        listen("0.0.0.0", 0, None)
    with pytest.raises(OodEdgeError, match="under 16 characters"):
        listen("127.0.0.1", 0, "")
    with listen("localhost", 0, None) as first, pytest.raises(OodEdgeError, match="another --port"):
        listen("127.0.0.1", first.getsockname()[1], None)


def test_a_query_that_would_be_ignored_is_refused(scorer):
    complaints = {
        "/score?recipe=x&camera=y": "'recipe'",
        "/score?part_id=1&PART_ID=2": "'PART_ID'",
        "/score?part_id=1&strict": "'strict'",
        "/score?part_id=1&part_id=1": "more than once",
        "/ready?camera=2": "'camera'",
        "/metrics?part_id=2": "'part_id'",
    }
    with serving(scorer) as port:
        for path, said in complaints.items():
            code, text = ask(port, path, RED if "score" in path else None)
            assert (code, said in text) == (400, True), path
