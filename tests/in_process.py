"""The command line without a new process, which would spend seconds on importing PyTorch."""

import io
import logging
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from ood_edge.cli.app import main


def ood_edge_here(*arguments):
    """Returns what it printed on stdout. It must succeed."""
    log = logging.getLogger("ood_edge")
    handlers, propagate, level = log.handlers, log.propagate, log.level
    on_sigterm = signal.getsignal(signal.SIGTERM)
    words = ["ood-edge", *map(str, arguments)]
    # `main` wraps a stream that has a buffer, and the wrapper closes that buffer when it goes.
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    failure = None
    with patch.object(sys, "argv", words), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main()
        except SystemExit as stop:
            failure = stop.code
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
            log.handlers, log.propagate = handlers, propagate
            log.setLevel(level)
        sys.stdout.flush()
        printed = stdout.buffer.getvalue().decode()
    sys.stderr.write(stderr.getvalue())
    assert not failure, f"`{' '.join(words)}` failed: {failure}"
    return printed
