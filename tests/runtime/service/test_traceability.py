"""A request is a part like any other: recorded, kept, watched for drift and published."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ood_edge.calibrate.review.originals import Originals
from ood_edge.runtime import OodEdgeError, Run, RunOptions, read_results
from ood_edge.runtime.results.parts import find_part
from ood_edge.runtime.run import keeping
from ood_edge.runtime.run.keep_folder import KeepFolder
from tests.in_process import ood_edge_here
from tests.live import Broker, Subscriber, wait_until
from tests.runtime.service.clients import ask
from tests.runtime.service.lines import DEFECT, GOOD, STRANGE, Line


def test_every_part_is_recorded_and_each_that_fails_is_kept(bundle, tmp_path):
    images = [GOOD, GOOD, DEFECT, DEFECT, STRANGE, GOOD[:200]]
    with Line(bundle, tmp_path) as line:
        for number, image in enumerate(images):
            answer = line.score(image, f"part_id=A-{number}")[1]
            assert line.rows()[-1] == answer
    results = list(read_results(line.results))
    assert [r.verdict for r in results] == ["pass", "pass", "reject", "reject", "review", "error"]
    assert [r.kept and Path(r.kept).read_bytes() for r in results] == [None, None, *images[2:]]
    assert [bool(r.picture) for r in results] == [False, False, True, True, True, False]
    for result in results[2:5]:
        marked, original = (Image.open(path) for path in (result.picture, result.kept))
        assert np.abs(np.asarray(marked.resize(original.size), int) - original).max() > 20
    assert Originals(line.results).read(results[4]) == STRANGE

    printed = ood_edge_here("find", line.results, "A-2")
    assert printed.startswith("A-2: reject")
    assert results[2].kept in printed
    assert len(list(find_part(line.results, "A-*"))) == 6
    with pytest.raises(OodEdgeError, match="has no part A"):
        list(find_part(line.results, "A"))

    # Far more than the reader takes in at once, so that it reads rows in the middle of its scan.
    long_record = tmp_path / "long.jsonl"
    long_record.write_bytes(Path(line.results).read_bytes() * 500)
    assert len(list(find_part(long_record, "A-0"))) == 500


def test_run_keeps_rejects_too_and_reads_ids_from_names(bundle, photos, tmp_path):
    places = {"output": tmp_path / "out.jsonl", "keep": tmp_path / "kept", "keep_free_mib": 0}
    options = RunOptions(**places, pass_classes=("red",), part_pattern="IMG_{id}")
    with Run(bundle, [photos / "test/blue/IMG_0001.jpg", photos / "test/red"], options) as run:
        reject, *others = run
    assert (reject.verdict, reject.part_id) == ("reject", "0001")
    assert Path(reject.kept).read_bytes() == Path(reject.source).read_bytes()
    assert Path(reject.picture).exists()
    assert all((row.kept is None) == (row.verdict == "pass") for row in others)


@contextmanager
def stuck_disk(monkeypatch):
    save, release = KeepFolder.save, threading.Event()
    monkeypatch.setattr(KeepFolder, "save", lambda *a: release.wait(60) and save(*a))
    try:
        yield
    finally:
        release.set()


def test_a_slow_disk_holds_up_no_verdict_and_loses_no_picture_silently(
    bundle, tmp_path, monkeypatch
):
    monkeypatch.setattr(keeping, "MAX_UNSAVED", 2)
    with Line(bundle, tmp_path) as line, stuck_disk(monkeypatch):
        answers = [line.score(DEFECT)[1] for _ in range(5)]
        assert not list(line.kept.glob("0*"))
        assert 'ood_edge_alarm{name="not_kept"} 1.0' in ask(line.port, "/metrics")[1]
    assert {(a["verdict"], bool(a["kept"]), *a["warnings"]) for a in answers} == {
        ("reject", True),
        ("reject", False, "not_kept"),
    }
    assert all(Path(answer["kept"]).exists() for answer in answers if answer["kept"])


def test_pictures_that_a_kill_cost_are_named_at_the_next_start(bundle, tmp_path, caplog):
    with Line(bundle, tmp_path) as line:
        _, last = (line.score(DEFECT, f"part_id={name}")[1] for name in ("saved", "unsaved"))
    for field in ("kept", "picture"):
        Path(last[field]).unlink()
    with Line(bundle, tmp_path) as line:
        assert "not_kept" in line.station.run.alarms
    assert "before it had saved pictures of: unsaved." in caplog.text
    assert "no longer there" in ood_edge_here("find", line.results, "unsaved")


def test_requests_raise_the_drift_alarm_and_reach_the_broker(bundle, tmp_path):
    with (
        Broker(tmp_path) as broker,
        Subscriber(broker) as heard,
        Line(bundle, tmp_path, mqtt=broker.url, keep=None) as line,
    ):
        answers = [line.score(STRANGE)[1] for _ in range(12)]
        wait_until(lambda: {"state": "online", "faults": ["drift"]} in heard.statuses)
        wait_until(lambda: heard.results == answers)
        assert "unfamiliar than usual" in json.dumps(line.screen()["alarms"])
    assert (answers[0]["warnings"], answers[-1]["warnings"]) == ([], ["drift"])
