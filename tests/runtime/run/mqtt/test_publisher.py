import shutil
import signal
import subprocess

import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from tests.live import Broker, Live, Subscriber, wait_until
from tests.support import rows


def publish(bundle, source, **options):
    with Run(bundle, source, RunOptions(backend="cpu", **options)) as run:
        return [result.id for result in run]


def test_every_result_arrives_through_outages_and_a_kill(bundle, photos, tmp_path):
    inbox, out = shutil.copytree(photos / "test/red", tmp_path / "inbox"), tmp_path / "out.jsonl"
    with Broker(tmp_path) as broker, Subscriber(broker) as subscriber:
        arguments = (out, bundle, inbox, "--watch", "--mqtt", broker.url)

        def arrived():
            return {row["id"]: row for row in subscriber.results}

        with Live(*arguments) as live:
            live.wait_for(lambda: len(arrived()) == 40)
            broker.process.send_signal(signal.SIGSTOP)
            shutil.copytree(photos / "test/green", inbox / "green", copy_function=shutil.copyfile)
            live.wait_for(lambda: len(live.rows()) == 80, "scoring to go on beside a hung broker")
            broker.process.send_signal(signal.SIGCONT)
            broker.stop()
            shutil.copytree(photos / "test/blue", inbox / "blue", copy_function=shutil.copyfile)
            live.wait_for(lambda: len(live.rows()) == 120)
            broker.start()
            live.wait_for(lambda: len(arrived()) == 120)
        wait_until(lambda: subscriber.statuses[-1] == {"state": "offline"}, "the last will")
        assert "Cannot publish" in live.said
        shutil.copytree(photos / "unknown", inbox / "unknown", copy_function=shutil.copyfile)
        with Live(*arguments) as live:
            live.wait_for(lambda: len(arrived()) == 140)
            assert live.stop() == 0
        wait_until(lambda: subscriber.statuses[-1] == {"state": "stopped"}, "the farewell")
    assert sorted(arrived().values(), key=lambda row: row["sequence"]) == live.rows()


def test_a_later_run_sends_what_is_owed_and_no_more(bundle, photos, tmp_path):
    broker = Broker(tmp_path)
    options = {"output": tmp_path / "out.jsonl", "mqtt": broker.url}
    with pytest.raises(OodEdgeError, match="has not taken them all"):
        publish(bundle, photos / "unknown", timeout=0.5, **options)
    with broker, Subscriber(broker) as subscriber:
        assert publish(bundle, photos / "unknown", **options) == []
        publish(bundle, photos / "test/red", **options)
        first = rows(options["output"].rename(tmp_path / "old.jsonl").read_text())
        publish(bundle, photos / "test", **options)
        wait_until(lambda: len(subscriber.results) >= 180)
    assert subscriber.results == first + rows(options["output"].read_text())


def test_a_broker_that_throws_results_away_is_not_believed(bundle, photos, tmp_path, caplog):
    (tmp_path / "rules").write_text("topic readwrite line/status\n")
    with (
        Broker(tmp_path, f"acl_file {tmp_path}/rules") as broker,
        pytest.raises(OodEdgeError, match="has not taken them all"),
    ):
        publish(bundle, photos / "unknown", output=tmp_path / "out", mqtt=broker.url, timeout=1)
    assert "refuses results (Not authorized)" in caplog.text
    assert not (tmp_path / "out.mqtt").exists()


def test_tls_checks_the_broker_and_sends_the_password(bundle, photos, tmp_path, caplog):
    key, certificate, users = tmp_path / "key.pem", tmp_path / "ca.pem", tmp_path / "users"
    settings = f"certfile {certificate}", f"keyfile {key}", f"password_file {users}"
    broker = Broker(tmp_path, *settings)
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    where = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *where], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", users, "trap", "p@ss/#1"], check=True)
    url = broker.url.replace("mqtt://", "mqtts://trap:p@ss/#1@")
    arguments, out = (bundle, photos / "unknown"), tmp_path / "out"
    with broker, Subscriber(broker, certificate) as subscriber:
        for wrong, ca_file in ((url, None), (url.replace("#1", "#2"), certificate)):
            with pytest.raises(OodEdgeError, match="has not taken them all"):
                publish(*arguments, output=out, mqtt=wrong, mqtt_ca=ca_file, timeout=0.5)
        assert not subscriber.results
        publish(*arguments, output=out, mqtt=url, mqtt_ca=certificate)
        wait_until(lambda: len(subscriber.results) == 20)
    assert "certificate verify failed" in caplog.text
    assert "Not authorized" in caplog.text
    assert "p@ss" not in caplog.text + (tmp_path / "out.mqtt").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mqtt": "localhost"}, "starts with mqtt:// or mqtts://"),
        ({"mqtt": "mqtt://127.0.0.1:port"}, "is not an address"),
        ({"mqtt": "mqtt://127.0.0.1/line/#"}, "no wildcard"),
        ({"mqtt": "mqtt://me:${NOT_SET_HERE}@127.0.0.1"}, "NOT_SET_HERE, which is not set"),
        ({"mqtt": "mqtt://127.0.0.1", "mqtt_ca": "ca.pem"}, "is for TLS"),
        ({"mqtt": "mqtts://127.0.0.1", "mqtt_ca": "gone.pem"}, "gone.pem cannot be read"),
        ({"mqtt": "mqtt://127.0.0.1", "output": None}, "--mqtt needs --output"),
    ],
)
def test_a_wrong_address_is_refused_first(bundle, photos, tmp_path, options, cause):
    with pytest.raises(OodEdgeError, match=cause):
        publish(bundle, photos / "unknown", **{"output": tmp_path / "out", **options})
    assert not (tmp_path / "out").exists()
