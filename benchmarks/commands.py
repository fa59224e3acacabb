"""Running the installed command."""

import subprocess
import sys
import time
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("ood-edge")


def ood_edge(*arguments: object) -> str:
    """Returns what it printed on stdout."""
    return subprocess.check_output([PROGRAM, *map(str, arguments)], text=True)


def timed(*arguments: object) -> float:
    """Returns the seconds that it took."""
    started = time.perf_counter()
    print(ood_edge(*arguments), end="", flush=True)
    return time.perf_counter() - started
