"""On PYTHONPATH, this gives child processes the stand-ins, and fails them on a leak."""

import atexit
import operator
import os

from tests import doubles
from tests.doubles.gpu import GPU


@atexit.register
def _check():
    if problems := GPU.misuses + GPU.leaks():
        os.write(2, f"Traceback from the stand-in GPU: {problems}\n".encode())
        os._exit(70)


doubles.install(operator.setitem, setattr)
