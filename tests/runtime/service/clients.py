"""A service on a thread, and requests to it."""

import http.client
import threading
from contextlib import closing, contextmanager

import numpy as np

from ood_edge.runtime.service import Limits, Station, listen
from tests.support import draw, encode

RED = encode(draw("red", np.random.default_rng(1)))
TOKEN = "0123456789abcdef"


@contextmanager
def running(station, token=None):
    """Gives the station's HTTP port."""
    with station, listen("127.0.0.1", 0, token) as listener:
        thread = threading.Thread(target=station.serve, args=(listener,))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            station.stop()
            thread.join()


def serving(scorer, token=None, **limits):
    return running(Station(scorer, token=token, limits=Limits(**limits)), token)


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60))


def ask(port, path, body=None, **headers):
    with connect(port) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
