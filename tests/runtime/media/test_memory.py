import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.decoding import memory
from ood_edge.runtime.media.images import Preprocessing, decode
from tests.support import encode

PEAK_GROWTH = """
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ood_edge.runtime.media.images import Preprocessing, decode

def peak_bytes():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

data, before = sys.stdin.buffer.read(), peak_bytes()
with ExitStack() as workers:
    for _ in range(3):
        worker = workers.enter_context(ThreadPoolExecutor(1))
        worker.submit(decode, data, Preprocessing(224)).result()
print(peak_bytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("mode", ["RGBA", "I;16"])
def test_a_large_image_is_held_only_once_and_not_kept_by_its_worker(mode):
    data = encode(Image.new(mode, (8192, 8000)), compress_level=1)
    child = subprocess.run(
        [sys.executable, "-c", PEAK_GROWTH], input=data, capture_output=True, check=True
    )
    pixel_bytes = {"RGBA": 4, "I;16": 2}[mode]
    assert int(child.stdout) < 8192 * 8000 * pixel_bytes + 70 * 10**6


def test_large_decodes_take_turns_and_small_ones_do_not_wait():
    entered = threading.Event()

    def enter():
        with memory.reserve(memory.BUDGET_BYTES * 2 // 3):
            entered.set()

    with ThreadPoolExecutor(8) as pool, memory.reserve(memory.BUDGET_BYTES // 2):
        waiting = [pool.submit(enter) for _ in range(8)]
        assert decode(encode(Image.new("RGB", (64, 64))), Preprocessing(8)).size_wh == (64, 64)
        assert not entered.wait(0.05)
    assert [future.result() for future in waiting] == [None] * 8


def test_a_failed_decode_gives_its_room_back():
    cut = encode(Image.new("1", (10_000, 10_000)))[:200]
    for _ in range(10):
        with pytest.raises(ImageError, match="truncated"):
            decode(cut, Preprocessing(8))


def test_an_image_that_could_never_fit_is_refused_from_its_header():
    data = bytearray(encode(Image.new("RGB", (8, 8)), "WEBP", lossless=True))
    data[21:25] = (9999 | 9999 << 14).to_bytes(4, "little")
    with pytest.raises(ImageError, match=r"would take 16\d\d MB, over the limit of 1500 MB"):
        decode(bytes(data), Preprocessing(8))
