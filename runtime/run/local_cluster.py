"""The Ray cluster of `--ray local`."""

import logging
import os
import secrets
from unittest import mock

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

    # Without a dashboard, that process only gathers usage statistics. It asks the cloud
    # providers' metadata addresses where it is running even when they are turned off.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(
            "local",
            num_cpus=workers,
            include_dashboard=False,
            object_store_memory=_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
