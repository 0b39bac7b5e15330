"""What the two serving benchmarks share: a server in its own process, and clients that keep it busy."""

import argparse
import asyncio
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import Any, NamedTuple
from urllib.request import urlopen

import aiohttp
import orjson
import psutil
import uvloop

from benchmarks import common

CLIENTS = 16
_START_SECONDS = 180


class Server(NamedTuple):
    url: str
    process: psutil.Process


class Load(NamedTuple):
    latencies: list[float]
    """Of the requests that succeeded, in seconds."""
    failures: list[str]
    seconds: float


def parser(description: str | None) -> argparse.ArgumentParser:
    result = common.parser(description)
    result.add_argument("--corpus", default="wiki-100k")
    return result


@contextmanager
def serving(*command: object, **variables: str) -> Iterator[Server]:
    """Runs `command --port N` until it is healthy, and ends it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*map(str, command), "--port", str(port)], env=os.environ | variables) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _healthy(url):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the server did not start: {command}")
                time.sleep(0.05)
            yield Server(url, psutil.Process(process.pid))
        finally:
            process.terminate()


def _healthy(url: str) -> bool:
    with suppress(OSError), urlopen(f"{url}/healthz", timeout=30):
        return True
    return False


def load(
    url: str,
    bodies: Sequence[dict[str, Any]],
    seconds: float,
    *,
    clients: int = CLIENTS,
    busy: Callable[[], bool] = lambda: False,
    inspect: Callable[[bytes], None] = lambda _: None,
) -> Load:
    """Each client posts its next body as soon as it has an answer, for `seconds` and then while `busy`."""
    turns = cycle([orjson.dumps(body) for body in bodies])
    latencies, failures, began = list[float](), list[str](), time.perf_counter()

    async def client(session: aiohttp.ClientSession) -> None:
        while (start := time.perf_counter()) < began + seconds or busy():
            try:
                async with session.post(f"{url}/search", data=next(turns)) as response:
                    content = await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                failures.append(repr(error))
                continue
            if response.ok:
                latencies.append(time.perf_counter() - start)
                inspect(content)
            else:
                failures.append(f"{response.status} {content.decode()}")

    async def all_clients() -> None:
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
            await asyncio.gather(*(client(session) for _ in range(clients)))

    uvloop.run(all_clients())
    return Load(latencies, failures, time.perf_counter() - began)
