import threading
from contextlib import ExitStack

import pytest
import uvicorn

from ood_edge.calibrate.review import Review
from ood_edge.calibrate.review.app import create_app
from ood_edge.runtime.service import listen
from tests.calibrate.review.cards import Card


@pytest.fixture
def card(tmp_path):
    return Card(tmp_path)


@pytest.fixture
def serve():
    """A results file -> the address of its page."""
    with ExitStack() as stack:

        def start(results, roots=()):
            app = create_app(stack.enter_context(Review(results, roots=roots)))
            listener = stack.enter_context(listen("127.0.0.1", 0, None))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start
