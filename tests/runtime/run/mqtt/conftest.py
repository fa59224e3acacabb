import pytest


@pytest.fixture(autouse=True)
def quick_close(monkeypatch):
    """Many tests close a publisher whose broker will never answer."""
    monkeypatch.setattr("ood_edge.runtime.run.mqtt.publisher._LAST_CHANCE_S", 0.1)
