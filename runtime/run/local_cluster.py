"""The Ray cluster of `--ray local`."""

import logging
import os
import secrets

from ood_edge.runtime.errors import OodEdgeError

_STORE_BYTES = 2**31


def start_local(workers: int) -> None:
    """An embedded cluster on loopback, with a token of its own, that talks to nobody else."""
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Despite its name, this means loopback anywhere.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    import ray
    from ray._private.node import Node

    # Even with no dashboard and no usage statistics, Ray starts an "API server", which asks the
    # cloud providers' metadata addresses where it is running. No option of Ray's prevents that.
    start_head = getattr(Node, "start_head_processes", None)
    if start_head is None or "start_api_server" not in start_head.__code__.co_names:
        raise OodEdgeError(
            f"--ray local cannot keep Ray {ray.__version__} off the network. Install Ray 2.61, or "
            "start a cluster with `ray start --head` and give its address."
        )
    start_api_server = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        ray.init(
            "local",
            num_cpus=workers,
            resources={"TPU": 0},  # On finding one, Ray would ask Google's metadata address.
            include_dashboard=False,
            object_store_memory=_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    finally:
        Node.start_api_server = start_api_server  # type: ignore[method-assign]
