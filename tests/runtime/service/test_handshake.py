"""The handshake, as a PLC sees it through libmodbus."""

import errno
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.journal import Journal
from ood_edge.runtime.service import Station, StationOptions
from ood_edge.runtime.service.modbus.handshake import Handshake
from ood_edge.runtime.service.modbus.registers import Commands
from ood_edge.runtime.service.modbus.server import MAX_CONNECTIONS
from tests.live import wait_until
from tests.runtime.service.lines import DEFECT, GOOD, STRANGE, Line, photograph


@pytest.fixture
def line(bundle, inbox, tmp_path):
    photograph(inbox / "before.png", GOOD)
    with Line(bundle, tmp_path, inbox, modbus="0", timeout=600) as started:
        yield started


def inspect(line, inbox, image, name="part.png", **trigger):
    number = line.trigger(**trigger)
    photograph(inbox / name, image)
    result = line.plc.result(trigger.get("part_type", 0))
    assert result.result_inspection == number
    return result


def test_each_trigger_gets_the_verdict_of_the_next_file(line, inbox):
    images = GOOD, GOOD, DEFECT, STRANGE
    results = [inspect(line, inbox, image, part_id=f"A-{n}") for n, image in enumerate(images)]
    assert [(r.result_inspection, r.part_id, r.verdict, r.result_class) for r in results] == [
        (1, "A-0", "pass", 3),
        (2, "A-1", "pass", 3),
        (3, "A-2", "reject", 1),
        (4, "A-3", "review", 0),
    ]
    rows = line.rows()
    assert [(row["inspection"], row["part_id"], row["verdict"]) for row in rows] == [
        (r.result_inspection, r.part_id, r.verdict) for r in results
    ]
    assert len({row["id"] for row in rows}) == 4
    assert [r.score for r in results] == pytest.approx([r["ood_score"] for r in rows], abs=1e-3)
    idle = line.plc.read()
    assert (idle.ready, idle.valid, idle.verdict, idle.part_id) == (1, 0, None, "")
    line.plc.wait(lambda status: status.heartbeat != idle.heartbeat)


def test_with_no_picture_the_deadline_gives_an_error(bundle, inbox, tmp_path):
    photograph(inbox / "before.png", GOOD)
    with Line(bundle, tmp_path, inbox, modbus="0", deadline=0.2) as line:
        line.plc.wait(lambda status: status.ready)
        photograph(inbox / "early.png", GOOD)
        (stray,) = wait_until(line.rows)
        line.trigger()
        assert line.plc.result().verdict == "error"
        assert "no picture came" in line.rows()[1]["error"]
    assert (stray["part_id"], stray["verdict"], stray["inspection"]) == ("early", "error", None)
    assert stray["error"] == "no trigger asked for this picture"


def test_a_picture_that_comes_too_late_cannot_pass_the_next_part(line, inbox):
    line.trigger()
    line.run_out_of_time()
    assert line.plc.result().verdict == "error"
    assert inspect(line, inbox, GOOD, "late.png").verdict == "error"
    assert inspect(line, inbox, GOOD, "next.png").verdict == "pass"


def test_an_old_file_that_is_moved_is_not_a_new_picture(line, inbox):
    inspect(line, inbox, GOOD, "first.png")
    line.trigger()
    for name in ("before.png", "first.png"):
        (inbox / name).rename(inbox / f"filed-{name}")
    photograph(inbox / "second.png", DEFECT)
    assert line.plc.result().verdict == "reject"


def test_a_file_that_names_its_part_is_matched_whenever_it_comes(bundle, inbox, tmp_path):
    with Line(bundle, tmp_path, inbox, modbus="0", part_pattern="cam_{id}_*") as line:
        line.trigger(part_id="B")
        photograph(inbox / "cam_C_0930.png", GOOD)
        wait_until(lambda: line.station.run.triggers._strays)
        photograph(inbox / "cam_B_0931.png", DEFECT)
        assert line.plc.result().verdict == "reject"
        line.trigger(part_id="C")
        assert line.plc.result().verdict == "pass"


def test_after_an_overrun_neither_part_passes(line, inbox):
    first = line.trigger()
    second = line.plc.trigger()
    photograph(inbox / "first.png", GOOD)
    result = line.plc.wait(lambda status: status.valid)
    assert (result.overrun, result.verdict, result.result_inspection) == (1, "error", second)
    assert [(r["inspection"], r["verdict"]) for r in line.rows()] == [
        (first, "error"),
        (second, "error"),
    ]
    line.plc.write(acknowledge=1)
    assert not line.plc.read().overrun


def test_a_slow_model_gives_one_error_and_no_late_pass(line, inbox, monkeypatch):
    model = line.engine.part_types.inspectors[0].scorer.model
    predict, entered, release = model.predict, threading.Event(), threading.Event()
    monkeypatch.setattr(
        model, "predict", lambda *a, **k: entered.set() or (release.wait() and predict(*a, **k))
    )
    line.trigger()
    photograph(inbox / "slow.png", GOOD)
    assert entered.wait(60)
    line.run_out_of_time()
    verdict = line.plc.result().verdict
    release.set()
    line.close()
    (row,) = line.rows()
    assert (verdict, row["verdict"], row["part_id"]) == ("error", "error", "slow")
    with open(row["kept"], "rb") as kept:
        assert kept.read() == GOOD


def test_no_pass_is_given_that_the_record_lacks(line, inbox, monkeypatch):
    def full(journal, _):
        raise journal._unwritable(OSError(errno.ENOSPC, "No space left on device"))

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", full)
        assert inspect(line, inbox, GOOD).verdict == "error"
        assert line.score(GOOD)[0] == 507
        status = line.plc.read()
        assert (status.ready, status.alarms, line.screen()["state"]) == (0, 4, "fault")
    assert inspect(line, inbox, GOOD, "next.png").verdict == "pass"
    assert [row["verdict"] for row in line.rows()] == ["error", "error", "pass"]


def test_a_pass_that_a_slow_disk_made_late_is_withdrawn(line, inbox, monkeypatch):
    append = Journal.append

    def slow(journal, row):
        line.station.run.triggers._part.due = 0
        return append(journal, row)

    monkeypatch.setattr(Journal, "append", slow)
    assert inspect(line, inbox, GOOD).verdict == "error"
    assert [row["verdict"] for row in line.rows()] == ["pass", "error"]
    assert line.screen()["counts"] == {"pass": 0, "reject": 0, "review": 0, "error": 1}


def test_a_register_chooses_the_part_type(part_types, inbox, tmp_path):
    with Line(part_types, tmp_path, inbox, modbus="0", pass_empty=True, timeout=0.5) as line:
        assert inspect(line, inbox, GOOD, part_type=1).verdict == "pass"
        line.trigger(2)
        assert (line.screen()["part_type"], line.plc.read().part_type) == ("2-sided", 2)
        photograph(inbox / "top/B.png", GOOD)
        wait_until(lambda: line.station.run.triggers._part.seen)
        assert not line.plc.read().valid
        line.run_out_of_time()
        assert line.plc.result(2).verdict == "error"
        for unknown in (0, 3):
            line.plc.write(part_type=unknown)
            assert not line.plc.read().ready
            line.plc.trigger(unknown)
            assert line.plc.result(unknown).verdict == "error"
    assert [(row["part_type"], row["view"], row["status"]) for row in line.rows()[:3]] == [
        ("1-plain", None, "accept"),
        ("2-sided", "side", "error"),
        ("2-sided", "top", "accept"),
    ]


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), max_size=12))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_whatever_a_plc_writes_it_reads_only_its_latest_triggers_result(line, writes):
    handshake, latest, was_on = Handshake(line.station.run, lambda _: None), 0, False
    for trigger, acknowledge, is_finished in writes:
        handshake.write(Commands(trigger, acknowledge))
        if is_finished and (part := handshake._part):
            line.engine.open_parts.abort(part, "the test is in a hurry")
            part.outcome.result(60)
        status = handshake.read()
        assert (status.inspection > latest) == (trigger and not was_on)
        assert status.result_inspection == (status.inspection if status.result_valid else 0)
        assert bool(status.verdict) == bool(status.result_valid)
        assert not (status.ready and (status.result_valid or trigger))
        latest, was_on = status.inspection, trigger


def test_numbers_are_not_used_again_after_a_restart(bundle, inbox, tmp_path):
    numbers = []
    for _ in range(2):
        with Line(bundle, tmp_path, inbox, modbus="0") as line:
            numbers.append(inspect(line, inbox, GOOD).result_inspection)
            counts = line.screen()["counts"]
    assert (numbers, counts["pass"]) == ([1, 1001], 2)
    line.results.write_text(line.results.read_text().splitlines(keepends=True)[0])  # As by a kill.
    with Line(bundle, tmp_path, inbox, modbus="0") as line:
        assert line.trigger() == 2001


def test_only_the_commands_can_be_written(line):
    if not shutil.which("mbpoll"):
        pytest.skip("mbpoll is not installed: see .ci/run")

    def mbpoll(*options, values=()):
        port = str(line.station.modbus_port)
        command = ["mbpoll", "-1", "-0", "-o", "10", "-p", port, *options, "127.0.0.1", *values]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "Illegal data address" in mbpoll("-r", "109", values=["1"])
    assert "Illegal data address" in mbpoll("-r", "50")
    assert "Illegal function" in mbpoll("-t", "0", "-r", "0", values=["1"])
    assert mbpoll("-t", "3", "-r", "100", "-c", "31") == mbpoll("-r", "0", values=["1"]) == ""
    assert line.plc.read().inspection == 1


def test_idle_connections_cannot_push_the_plc_out(line):
    line.plc.read()
    with ExitStack() as stack:
        address = "127.0.0.1", line.station.modbus_port
        for _ in range(MAX_CONNECTIONS):
            last = stack.enter_context(socket.create_connection(address, 60))
        assert last.recv(1) == b""
        line.plc.read()


def test_it_listens_only_when_asked_and_on_loopback(bundle, inbox):
    def listening():
        connections = psutil.Process().net_connections()
        return {one.laddr for one in connections if one.status == psutil.CONN_LISTEN}

    before, asked = listening(), StationOptions(modbus="0", pass_classes=("red",))
    with closing(Station(bundle, [inbox])):
        assert listening() == before
    with Station(bundle, [inbox], asked) as station:
        assert listening() - before == {("127.0.0.1", station.modbus_port)}
        taken = StationOptions(modbus=str(station.modbus_port), pass_classes=("red",))
        with pytest.raises(OodEdgeError, match="Cannot listen for Modbus"):
            Station(bundle, [inbox], taken)


CAMERA = "rtsp://127.0.0.1:1/live"


@pytest.mark.parametrize(
    ("sources", "options", "complaint"),
    [
        ([CAMERA], {"pass_classes": ()}, "No part could pass"),
        ([], {}, "A trigger needs a picture"),
        ([CAMERA, f"{CAMERA}2"], {}, "Several sources could answer"),
        ([], {"views": (f"top={CAMERA}",)}, "No bundle is for the view top"),
        ([], {"views": ("top=inbox",)}, "takes a name and a camera"),
        ([CAMERA], {"modbus": "plc"}, r"not \[HOST:\]PORT"),
        ([CAMERA], {"shifts": ("6",)}, "time of day"),
    ],
)
def test_a_station_that_could_not_work_is_refused(bundle, sources, options, complaint):
    options = {"modbus": "0", "pass_classes": ("red",)} | options
    with pytest.raises(OodEdgeError, match=complaint):
        Station(bundle, sources, StationOptions(**options))
