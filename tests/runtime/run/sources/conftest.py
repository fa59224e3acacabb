import threading
from contextlib import contextmanager

import pytest

from ood_edge.runtime import Run, RunOptions


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def watch(bundle, inbox, tmp_path):
    """Watches `inbox` and any `more` folders on a thread. It gives the list of new results."""

    @contextmanager
    def watch_inbox(*more, **options):
        found, options = [], {"output": tmp_path / "out.jsonl", "workers": 1} | options

        def collect():
            for result in run:
                found.append(result)

        with Run(bundle, [inbox, *more], RunOptions(watch=True, **options)) as run:
            thread = threading.Thread(target=collect)
            thread.start()
            try:
                yield found
            finally:
                run.stop()
                thread.join()

    return watch_inbox
