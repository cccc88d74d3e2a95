"""Servers on one core, and load on them from another. Everything stays on loopback."""

import asyncio
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx
import numpy as np
import uvloop

SECONDS = 4
SERVER_CORE, CLIENT_CORE = (["taskset", "-c", str(end(os.sched_getaffinity(0)))] for end in (min, max))

# wrk sends each of the bodies in turn, and prints the rate, two latencies and the failures.
SCRIPT = """
local requests, turn = {}, 0
init = function(args)
  for number = 3, #args do
    local file = io.open(args[number], "rb")
    local body = file:read("*a")
    file:close()
    requests[#requests + 1] = wrk.format("POST", args[1], {["Content-Type"] = args[2]}, body)
  end
end
request = function() turn = turn % #requests + 1; return requests[turn] end
done = function(run, latency)
  print(run.requests / run.duration * 1e6, latency:percentile(50), latency:percentile(99), run.errors.status)
end
"""


class Load(NamedTuple):
    requests_per_second: float
    median_ms: float
    p99_ms: float


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, probe, **variables):
    """Run a server that takes `--port`. Yields its URL, and the seconds until `probe` first succeeded."""
    port, started = free_port(), time.perf_counter()
    command = [*SERVER_CORE, *map(str, command), "--port", str(port), "--log-level", "warning"]
    with subprocess.Popen(command, env=os.environ | variables) as server, httpx.Client(trust_env=False) as client:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get(f"http://127.0.0.1:{port}{probe}").is_success:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", time.perf_counter() - started
        finally:
            server.terminate()


def closed_loop(url, media_type, bodies, connections, folder, route="/query"):
    """Each connection sends its next request as soon as it has an answer."""
    (folder / "load.lua").write_text(SCRIPT)
    paths = [folder / f"body{number}" for number in range(len(bodies))]
    for path, body in zip(paths, bodies, strict=True):
        path.write_bytes(body)
    wrk = [
        *CLIENT_CORE,
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{SECONDS}s",
        "--timeout",
        "30s",
        "-s",
        folder / "load.lua",
    ]
    printed = subprocess.check_output([*wrk, url, "--", route, media_type, *paths], text=True)
    rate, median, p99, failures = map(float, printed.splitlines()[-1].split())
    if failures or not rate:
        raise AssertionError(f"{failures:.0f} requests failed")
    return Load(rate, median / 1e3, p99 / 1e3)


def open_loop(url, bodies, rate):
    """Requests fall due at a fixed rate, and latency counts from then, so a stall is not hidden."""
    head = b"POST /query HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"

    async def run():
        idle, latencies = asyncio.Queue(), []
        for _ in range(64):
            idle.put_nowait(await asyncio.open_connection("127.0.0.1", httpx.URL(url).port))

        async def ask(body, due):
            reader, writer = connection = await idle.get()
            writer.write(head % len(body) + body)
            await reader.readuntil(b"}")
            latencies.append(time.perf_counter() - due)
            idle.put_nowait(connection)

        async with asyncio.TaskGroup() as requests:
            started = time.perf_counter()
            for number in range(SECONDS * rate):
                while time.perf_counter() < (due := started + number / rate):
                    await asyncio.sleep(0)
                requests.create_task(ask(bodies[number % len(bodies)], due))
        while not idle.empty():
            idle.get_nowait()[1].close()
        return Load(len(latencies) / (time.perf_counter() - started), *np.percentile(latencies, [50, 99]) * 1e3)

    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(everywhere)])
    try:
        return uvloop.run(run())
    finally:
        os.sched_setaffinity(0, everywhere)
