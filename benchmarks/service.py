"""`serve` beside `run`: with just enough clients, and at ten times its capacity.

    python -m benchmarks.service BUNDLE IMAGES

The clients share the machine with the service, so they cost it some speed.
"""

import argparse
import asyncio
import re
import subprocess
import time
from collections import Counter, deque
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.commands import PROGRAM
from benchmarks.speed import time_cli
from ood_edge.runtime.media.files import find_images

SECONDS = 15


class Client(asyncio.Protocol):
    """One connection, with as little work a request as Python allows."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.received = transport, b""

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, found, body = self.received.partition(b"\r\n\r\n")
        if found and len(body) >= int(re.search(rb"content-length: (\d+)", head)[1]):
            self.received = b""
            self.answer.set_result(int(head[9:12]))

    async def ask(self, request: bytes) -> int:
        self.answer = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return await self.answer


async def client(port: int, requests: list[bytes], due: float, gap_s: float, end: float) -> list:
    """Sends a request every `gap_s`, or as soon as it can. Returns each code and latency."""
    _, connection = await asyncio.get_running_loop().create_connection(Client, "127.0.0.1", port)
    answers = []
    for request in cycle(requests):
        if due > end or time.perf_counter() > end:
            break
        await asyncio.sleep(due - time.perf_counter())
        sent = time.perf_counter()
        answers.append((await connection.ask(request), time.perf_counter() - sent))
        due += gap_s
    connection.transport.close()
    return answers


async def load(port: int, images: list[bytes], clients: int, gap_s: float) -> str:
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests = deque(head % len(image) + image for image in images)
    started, running = time.perf_counter(), []
    for number in range(clients):
        requests.rotate()
        due = started + gap_s * number / clients
        running.append(client(port, list(requests), due, gap_s, started + SECONDS))
    answers = [answer for own in await asyncio.gather(*running) for answer in own]
    seconds, codes = time.perf_counter() - started, Counter(code for code, _ in answers)
    refusals = [1000 * latency for code, latency in answers if code == 503]
    median = f"{np.median(refusals):.1f} ms" if refusals else "-"
    return f"{len(answers) / SECONDS:.0f} | {codes[200] / seconds:.1f} | {dict(codes)} | {median}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    args = parser.parse_args()
    files = [found.path for found in find_images([args.images])]
    images = [Path(file).read_bytes() for file in files]
    rate = time_cli(args.bundle, files * 3)
    print(f"`run` scores {rate:.1f} a second.\n")
    print("| Load | Requests/s | Results/s | Codes | Median 503 |\n|---|---|---|---|---|")
    command = [PROGRAM, "serve", args.bundle, "--port", "0", "--backend", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if "Listening" in line)
            port = int(re.findall(r":(\d+)", said)[-1])
            print(f"| 8 clients | {asyncio.run(load(port, images, 8, 0))} |")
            print(f"| Ten times | {asyncio.run(load(port, images, 400, 40 / rate))} |")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
