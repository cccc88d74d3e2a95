"""Edits over HTTP and on disk, beside Redis, and how soon a replica has them."""

import io
import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil
import pyarrow as pa

from benchmarks.load import CLIENT_CORE, SERVER_CORE, closed_loop, free_port, serving
from benchmarks.report import Table
from geocluster_core import Index, Shapes
from geocluster_service.builds.local import publish
from geocluster_service.store import Store

JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
COUNT, SHAPES = 100_000, "/index/default/shapes"
# Each case: its moves in a request, body, connections, and the CRS.
CASES = {
    "1,000 moves as Arrow": (1000, ARROW, 8, None),
    "1,000 moves as JSON": (1000, JSON, 8, None),
    "1,000 moves as Arrow, on the Earth": (1000, ARROW, 8, "EPSG:4326"),
    "1,000 moves as JSON, on the Earth": (1000, JSON, 8, "EPSG:4326"),
    "One move, 64 clients": (1, JSON, 64, None),
    "One move, one client": (1, JSON, 1, None),
}


def body_of(ids, places, media_type):
    if media_type == JSON:
        pairs = zip(ids.tolist(), places.round(7).tolist(), strict=True)
        return json.dumps({"put": [{"type": "point", "id": id_, "at": at} for id_, at in pairs]}).encode()
    table, buffer = pa.table({"id": ids, "x": places[:, 0], "y": places[:, 1]}), io.BytesIO()
    with pa.ipc.new_stream(buffer, table.schema) as stream:
        stream.write_table(table)
    return buffer.getvalue()


@contextmanager
def fleet_folder(crs=None):
    """A models folder, on the disk that holds the checkout, whose default index has points in the unit square."""
    with TemporaryDirectory(dir=Path(__file__).parent, prefix=".models-") as name:
        shapes = Shapes.points(np.random.default_rng(0).random((COUNT, 2)), crs)
        publish(Store(name), "default", Index.build(shapes, effort="quick", device="cpu"), 0.0)
        yield Path(name)


def server_on(folder, *flags):
    command = [sys.executable, "-m", "geocluster_service", "serve", "--models", folder, "--device", "cpu", *flags]
    return serving(command, "/readyz")


@contextmanager
def redis_server():
    port = free_port()
    command = [*SERVER_CORE, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            yield psutil.Process(server.pid), port
        finally:
            server.terminate()


def _redis_rate():
    """GEOADDs of members that it has, in a square of one degree, for each second of the server's own CPU time."""
    with redis_server() as (server, port):
        requests, rates = 4 * COUNT, []
        load = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-n", requests, "-r", COUNT, "-c", 4]
        load += ["-P", 64, "-q", "GEOADD", "fleet", "__rand_int__e-5", "__rand_int__e-5", "__rand_int__"]
        for _ in range(4):
            before = sum(server.cpu_times()[:2])
            subprocess.run([*CLIENT_CORE, *map(str, load)], check=True, stdout=subprocess.DEVNULL)
            rates.append(requests / (sum(server.cpu_times()[:2]) - before))
        return max(rates[1:])


def _best(url, *arguments, **options):
    """As for Redis: the best of three runs, after one that warms up."""
    return max([closed_loop(url, *arguments, **options) for _ in range(4)][1:])


def _row(name, size, media_type, connections, crs):
    random = np.random.default_rng(1)
    moves = [
        (random.choice(COUNT, size, replace=False), random.random((size, 2))) for _ in range(400 if size > 1 else 4000)
    ]
    with fleet_folder(crs) as folder, server_on(folder) as (url, _):
        load = _best(url, media_type, [body_of(*move, media_type) for move in moves], connections, folder, route=SHAPES)
        (ids, places), rate = moves[-1], load.requests_per_second * size
        with httpx.Client(base_url=url, trust_env=False) as http:
            http.post(SHAPES, content=body_of(ids, places, media_type), headers={"content-type": media_type})
            assert http.post("/query", json={"points": places.tolist()}).json()["ids"] == ids[:, None].tolist()
    if size > 1:
        peer, theirs = "Redis, pipelined", _redis_rate()
    else:
        with fleet_folder(crs) as folder, server_on(folder) as (url, _):
            queries = [json.dumps({"points": places.tolist()}).encode() for _, places in moves[:400]]
            peer, theirs = "Our one-point queries", _best(url, JSON, queries, connections, folder).requests_per_second
    return [name, rate, f"{load.median_ms:.2f} / {load.p99_ms:.2f}", peer, theirs, rate / theirs]


def _lag_row(with_redis):
    """From one replica's acknowledgement until the other, asked over and over, answers with the edit."""
    with ExitStack() as stack:
        folder, lags = stack.enter_context(fleet_folder()), []
        flags = ["--redis", f"redis://127.0.0.1:{stack.enter_context(redis_server())[1]}"] if with_redis else []
        urls = [stack.enter_context(server_on(folder, *flags))[0] for _ in range(2)]
        first, second = (stack.enter_context(httpx.Client(base_url=url, trust_env=False)) for url in urls)
        for number in range(500 if with_redis else 60):
            time.sleep(np.random.default_rng(number).uniform(0, 0.01 if with_redis else 0.5))
            revision = first.put(f"{SHAPES}/{number}", json={"type": "point", "at": [0.5, 0.5]}).json()["revision"]
            started = time.perf_counter()
            while second.post("/query", json={"points": [[0, 0]]}).json()["revision"] < revision:
                time.sleep(0.0005)
            lags.append(1e3 * (time.perf_counter() - started))
    return ["With Redis" if with_redis else "Without", *np.percentile(lags[1:], [50, 99, 100]).tolist()]


def over_http(options):
    rows = [_row(name, *case) for name, case in CASES.items() if not options.only or name in options.only]
    yield Table("live", ["Request", "Moves/s", "Median / p99, ms", "Beside", "Its rate", "Ratio"], rows)
    if not options.only:
        yield Table("lag", ["Replica's lag, ms", "Median", "p99", "Most"], [_lag_row(True), _lag_row(False)])
