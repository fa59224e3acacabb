import os

import pytest
import ray
from ray._private.node import Node

from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.run.local_cluster import start_local


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


def test_ray_starts_without_the_process_that_asks_where_it_runs(monkeypatch):
    started = []
    monkeypatch.setattr(Node, "start_api_server", lambda *_: started.append("api server"))
    monkeypatch.setattr(ray, "init", lambda *_, **__: Node.start_api_server(None))
    start_local(1)
    assert not started
    Node.start_api_server(None)
    assert started == ["api server"]


def test_a_ray_that_starts_its_processes_another_way_is_refused(monkeypatch):
    monkeypatch.setattr(Node, "start_head_processes", lambda self: self.start_dashboard())
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with pytest.raises(OodEdgeError, match="off the network"):
        start_local(1)
