"""The limits that an MQTT 5 broker may set, against Mosquitto."""

import signal
from contextlib import closing

import pytest

from ood_edge.runtime.results.file import ResultsFile
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run import mqtt
from tests.live import Broker, Relay, Subscriber, wait_until
from tests.support import rows


@pytest.fixture
def file(tmp_path):
    with ResultsFile(tmp_path / "out.jsonl") as opened:
        yield opened


def add(file, count=1, **fields):
    common = dict.fromkeys(("source", "root", "processed_at", "backend", "graph"), "x")
    common |= {"bundle_id": "bundle", "calibration_id": "calibration", "threshold": 1.0}
    for _ in range(count):
        identifier = f"{file.end:032x}"
        file.append(Result(id=identifier, status="accept", verdict="reject", **common | fields))


def written(file):
    return rows(file.path.read_text())


def publishing(url, file):
    return closing(mqtt.Publisher(mqtt.Broker(url, None), file))


@pytest.mark.parametrize(
    "settings",
    [
        ["retain_available false"],
        ["max_qos 0"],
        ["max_inflight_messages 1"],
        ["retain_available false", "max_qos 0", "max_inflight_messages 2", "max_packet_size 9999"],
    ],
    ids=" ".join,
)
def test_a_limited_broker_gets_every_row_once(file, tmp_path, caplog, settings):
    add(file, 50)
    with Broker(tmp_path, *settings) as broker, Subscriber(broker) as subscriber:
        with publishing(broker.url, file) as publisher:
            assert publisher.drain(20)
        wait_until(lambda: {"state": "stopped"} in subscriber.statuses)
    assert subscriber.results == written(file)
    assert subscriber.statuses == [{"state": "online", "faults": []}, {"state": "stopped"}]
    assert "Cannot publish" not in caplog.text


@pytest.mark.parametrize("maximum", [1, 3])
def test_no_more_messages_await_an_answer_than_the_broker_allows(file, tmp_path, maximum):
    add(file, 40)
    with (
        Broker(tmp_path, f"max_inflight_messages {maximum}") as broker,
        Relay(broker) as relay,
        publishing(relay.url, file) as publisher,
    ):
        publisher.announce(["drift"])
        assert publisher.drain(20)
    assert 0 < relay.most_unanswered <= maximum


def test_rows_sent_at_qos_0_to_a_broker_that_dies_are_sent_again(file, tmp_path):
    with Broker(tmp_path, "max_qos 0") as broker:
        add(file)
        with publishing(broker.url, file) as publisher:
            assert publisher.drain(20)
            broker.process.send_signal(signal.SIGSTOP)
            add(file, 3)
            assert not publisher.drain(0.5)
            broker.stop(signal.SIGKILL)
        broker.start()
        with Subscriber(broker) as subscriber, publishing(broker.url, file):
            wait_until(lambda: len(subscriber.results) == 3)
    assert subscriber.results == written(file)[1:]


@pytest.mark.parametrize("setting", ["max_packet_size 2000", "message_size_limit 2000"])
def test_a_row_over_the_packet_limit_goes_in_short(file, tmp_path, caplog, setting):
    add(file)
    add(file, error="e" * 3000, part_id="A7")
    add(file, source="s" * 3000)
    add(file)
    with (
        Broker(tmp_path, setting) as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, file) as publisher,
    ):
        assert publisher.drain(20)
        wait_until(lambda: written(file)[3] in subscriber.results)
        wait_until(lambda: {"state": "online", "faults": ["packet_limit"]} in subscriber.statuses)
    arrived = {row["id"]: row for row in subscriber.results}
    first, wordy, long_named, _ = (arrived[row["id"]] for row in written(file))
    assert first == written(file)[0]
    assert (wordy["verdict"], wordy["part_id"], wordy["shortened"]) == ("reject", "A7", True)
    assert long_named == {
        "id": written(file)[2]["id"],
        "status": "accept",
        "verdict": "reject",
        "shortened": True,
    }
    assert "over the packet limit" in caplog.text
    assert "password" not in caplog.text


def test_rows_are_whole_up_to_the_very_byte_of_the_limit(file, tmp_path, caplog):
    add(file, error="")
    limit = 1200
    headers = 1 + 2 + 2 + len("line/results") + 2 + 1
    room = limit - headers - (file.end - len(b"\n"))
    for extra in (0, 1):
        add(file, error="e" * (room + extra))
    with (
        Broker(tmp_path, f"max_packet_size {limit}") as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, file),
    ):
        wait_until(lambda: len(subscriber.results) == 3)
    assert ["shortened" in row for row in subscriber.results] == [False, False, True]


def test_a_row_that_cannot_be_sent_at_all_is_reported(file, tmp_path, caplog):
    add(file, 30)
    with (
        Broker(tmp_path, "max_packet_size 90") as broker,
        Subscriber(broker) as subscriber,
        publishing(broker.url, file) as publisher,
    ):
        assert publisher.drain(20)
        wait_until(lambda: {"state": "online", "faults": ["packet_limit"]} in subscriber.statuses)
    assert not subscriber.results
    assert caplog.text.count("cannot be sent at all") == 1


def test_the_caller_is_called_while_an_absent_broker_is_awaited(file, tmp_path, caplog):
    add(file)
    broker, calls = Broker(tmp_path), []

    def start_broker_late():
        calls.append(None)
        if "Cannot publish" in caplog.text and broker.process is None:
            broker.start()

    with publishing(broker.url, file) as publisher:
        assert publisher.drain(30, start_broker_late)
    broker.stop()
    assert len(calls) > 1
    assert "that the broker is running" in caplog.text
    assert "password" not in caplog.text
