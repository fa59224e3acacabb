"""The command line without a new process, which would spend seconds on importing PyTorch."""

import io
import logging
import signal
import sys
from contextlib import redirect_stdout
from unittest.mock import patch

from ood_edge.cli.app import main


def ood_edge_here(*arguments):
    """Returns what it printed on stdout. It must succeed."""
    log = logging.getLogger("ood_edge")
    handlers, propagate, level = log.handlers, log.propagate, log.level
    on_sigterm = signal.getsignal(signal.SIGTERM)
    words = ["ood-edge", *map(str, arguments)]
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    failure = None
    try:
        with patch.object(sys, "argv", words), redirect_stdout(stdout):
            main()
    except SystemExit as stop:
        failure = stop.code
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)
    assert not failure, f"`{' '.join(words)}` failed: {failure}"
    return stdout.buffer.getvalue().decode()
